#!/usr/bin/env python3
"""Compares the lm program with transformers and peft.

With --model it checks a published model's logits and greedy text, and with --data also its fine-tuning.
Without --model it checks, on tiny models of all eight types, that peft and transformers load Tenon's files.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import peft
import torch
from checking import THREADS, check, check_logits, check_losses, finish, numbers, run_tenon, warmup_cosine
from safetensors.torch import load_file
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedModel

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "tests/fixtures"))
from make_lm_fixtures import CORPUS, MODELS, save_model, save_tokenizer

QUESTIONS = ("What is a tenon?", "Translate 「木工は楽しい」 🙂 into French,\n\tplease.")
TOKENS, HELD_OUT, LR = 24, 8, 2e-4
ATTENTION = ["q_proj", "k_proj", "v_proj", "o_proj"]


def load(folder: Path) -> PreTrainedModel:
    return AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval().requires_grad_(False)


def check_answers(program: str, folder: Path, scratch: Path) -> None:
    model, tokenizer = load(folder), AutoTokenizer.from_pretrained(folder)
    for question in QUESTIONS:
        flags = ["--dtype=float32", "--temperature=0", "--tokens", TOKENS, "--dump", scratch / "dump"]
        output = run_tenon(program, "--model", folder, "--prompt", question, *flags)
        dump = load_file(scratch / "dump")
        chat = [{"role": "user", "content": question}]
        encoded = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
        length = encoded.input_ids.size(1)
        answer = model.generate(**encoded, max_new_tokens=TOKENS, do_sample=False)[0, length:]
        name = f"{folder.name}, a chat of {length} tokens"
        check(dump["prompt"].equal(encoded.input_ids[0]), f"{name}: the same prompt")
        text = tokenizer.decode(answer, skip_special_tokens=True)
        check(dump["generated"].equal(answer) and text in output, f"{name}: the same greedy text")
        check_logits(name, dump["logits"], model(dump["prompt"].unsqueeze(0)).logits[0])


def check_saved_files(program: str, name: str, scratch: Path) -> None:
    folder, adapter, merged = scratch / name, scratch / f"{name}-adapter", scratch / f"{name}-merged"
    save_model(name, folder, vocab_size=340)
    save_tokenizer("granite", folder)
    (scratch / "text").write_text("".join(CORPUS))
    has_experts = any("expert" in key for key in MODELS[name])
    for targets in (
        ["all-linear,gate", "q_proj,gate_up_proj", "v_proj,gate_proj,up_proj"]
        if has_experts
        else ["all-linear,lm_head"]
    ):
        flags = ["--dtype=float32", "--steps=5", "--lr=0.02", "--lora-dropout=0.1", "--targets", targets]
        probe = ["--complete", "--prompt=A tenon fits", "--tokens=0", "--dump", scratch / "dump"]
        run_tenon(
            program,
            "--model",
            folder,
            "--data",
            scratch / "text",
            *flags,
            "--save",
            adapter,
            "--merge",
            merged,
            *probe,
        )
        dump = load_file(scratch / "dump")
        tokens = dump["prompt"].unsqueeze(0)
        check(
            not load(folder)(tokens).logits[0].allclose(dump["logits"], atol=0.01),
            f"{name}: {targets} trained",
        )
        adapted = peft.PeftModel.from_pretrained(load(folder), adapter)
        check_logits(f"{name}, peft with the adapter", dump["logits"], adapted(tokens).logits[0])
        check_logits(
            f"{name}, transformers with the merged model", dump["logits"], load(merged)(tokens).logits[0]
        )


def check_fine_tuning(arguments: argparse.Namespace, scratch: Path) -> None:
    steps, context, batch = arguments.steps, arguments.context, arguments.batch_size
    flags = [
        "--steps",
        steps,
        "--context",
        context,
        "--batch-size",
        batch,
        "--held-out",
        HELD_OUT,
        "--lr",
        LR,
    ]
    output = run_tenon(
        arguments.program,
        "--model",
        arguments.model,
        "--data",
        arguments.data,
        *flags,
        "--save",
        scratch / "adapter",
    )
    ours = numbers(r"held-out loss \w+ #", output)
    tokens = (
        Tokenizer.from_file(str(arguments.model / "tokenizer.json")).encode(arguments.data.read_text()).ids
    )
    windows = [window.unsqueeze(0) for window in torch.tensor(tokens).split(context) if len(window) > 1]
    training, held_out = torch.cat(windows[:-HELD_OUT]), windows[-HELD_OUT:]

    def held_out_loss(model: peft.PeftModel) -> float:
        with torch.no_grad():
            total = sum(model.eval()(w, labels=w).loss.item() * (w.numel() - 1) for w in held_out)
        return float(total / sum(w.numel() - 1 for w in held_out))

    model = peft.get_peft_model(
        load(arguments.model), peft.LoraConfig(r=8, lora_alpha=16, target_modules=ATTENTION)
    )
    before = held_out_loss(model)
    parameters = [parameter for parameter in model.train().parameters() if parameter.requires_grad]
    optimizer = torch.optim.AdamW(parameters, lr=LR, weight_decay=0)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, warmup_cosine(steps))
    for _ in range(steps):
        chosen = training[torch.randint(len(training), (batch,))]
        optimizer.zero_grad()
        model(chosen, labels=chosen, use_cache=False).loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1)
        optimizer.step()
        schedule.step()
    check_losses(ours, [before, held_out_loss(model)])
    loss = held_out_loss(peft.PeftModel.from_pretrained(model.unload(), scratch / "adapter"))
    check(abs(loss - ours[1]) < 0.02, f"peft loads Tenon's adapter, and finds a loss of {loss:.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/examples/lm")
    parser.add_argument("--model", type=Path, help="the folder of a published chat model")
    parser.add_argument("--data", type=Path, help="a plain text to fine-tune on")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--context", type=int, default=256)
    parser.add_argument("--batch-size", type=int, default=2)
    arguments = parser.parse_args()
    torch.set_num_threads(THREADS)
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        for name in [] if arguments.model else MODELS:
            check_saved_files(arguments.program, name, Path(scratch))
        if arguments.model:
            check_answers(arguments.program, arguments.model, Path(scratch))
        if arguments.model and arguments.data:
            check_fine_tuning(arguments, Path(scratch))
    finish()


if __name__ == "__main__":
    main()
