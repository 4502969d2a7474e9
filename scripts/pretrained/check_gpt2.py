#!/usr/bin/env python3
"""Compares the gpt2 example with transformers on real weights: tokens, logits, fine-tuning and speed."""

import argparse
import random
import statistics
import tempfile
import time
from pathlib import Path

import torch
from checking import (
    THREADS,
    check,
    check_losses,
    check_speed,
    finish,
    numbers,
    run_tenon,
    warmup_cosine,
)
from safetensors.torch import load_file
from transformers import AutoTokenizer, GPT2LMHeadModel

PROMPTS = (
    "The best way to join two pieces of wood is",
    "It's 12:45 in Zürich,   and we'll say 「こんにちは」 🙂\r\n\tTHEY'RE<|endoftext|> done\u00a0\u2003 now ",
    "def fibonacci(n):\n    if n < 2:\n        return n\n" * 12,
)
TOKENS, CONTEXT, BATCH, LR, HELD_OUT_WINDOWS = 50, 128, 4, 1e-4, 32


def check_distances(name: str, ours: torch.Tensor, theirs: torch.Tensor, exact: torch.Tensor) -> None:
    """GPT-2's logits reach hundreds, so two right float32 results differ by more than a fixed bound."""
    our_error, their_error = ((side - exact).abs().max().item() for side in (ours, theirs))
    text = f"{name}: Tenon is {our_error:.1e} from float64, and PyTorch {their_error:.1e}"
    check(our_error <= 2 * their_error, text)


def check_generation(program: str, folder: Path, scratch: Path, prompts: tuple[str, ...]) -> None:
    model, tokenizer = GPT2LMHeadModel.from_pretrained(folder).eval(), AutoTokenizer.from_pretrained(folder)
    exact_model = GPT2LMHeadModel.from_pretrained(folder).eval().double()
    ours, theirs = [], []
    for prompt in prompts:
        output = run_tenon(program, "--model", folder, "--prompt", prompt, "--dump", scratch / "dump")
        dump, encoded = load_file(scratch / "dump"), tokenizer(prompt, return_tensors="pt")
        with torch.inference_mode():
            logits, exact = model(**encoded).logits[0], exact_model(**encoded).logits[0]
            model.generate(**encoded, max_new_tokens=2, pad_token_id=0)
            start = time.perf_counter()
            tokens = model.generate(**encoded, max_new_tokens=TOKENS, do_sample=False, pad_token_id=0)[0]
            theirs.append((len(tokens) - len(logits)) / (time.perf_counter() - start))
        ours += numbers("at # tokens/s", output)
        name = f"{folder.name}, a prompt of {len(logits)} tokens"
        text = prompt + tokenizer.decode(tokens[len(logits) :], skip_special_tokens=True)
        same = torch.cat([dump["prompt"], dump["generated"]]).equal(tokens) and text in output
        check(same, f"{name}: the same tokens and greedy text")
        check_distances(name, dump["logits"], logits, exact)
    check_speed("generation, tokens/s", statistics.geometric_mean(ours), statistics.geometric_mean(theirs))


def check_tokenizer(program: str, folder: Path, scratch: Path) -> None:
    """On random words from the blocks that Unicode had filled by its version 14."""
    blocks = [(1, 0x7F)] * 6 + [(0x80, 0x7FF), (0x1680, 0x1AAF), (0x2000, 0x2BFF), (0x3000, 0x9FA5)]
    blocks += [(0xFE00, 0xFFFF), (0x1F300, 0x1F6FF)]
    pieces = [" ", "  ", "\n", "'s", "'LL", " the", "<|endoftext|>", "aaaaaaaaaaa"]
    draw = random.Random(0)
    text = "".join(
        draw.choice(pieces) if draw.random() < 0.3 else chr(draw.randint(*draw.choice(blocks)))
        for _ in range(200_000)
    )
    (scratch / "text").write_bytes(text.encode())
    flags = ["--steps=1", "--context=2", "--held-out-windows=1", "--tokens=0", "--dump", scratch / "dump"]
    run_tenon(program, "--model", folder, "--data", scratch / "text", *flags)
    expected = AutoTokenizer.from_pretrained(folder)(text, verbose=False).input_ids
    check(
        load_file(scratch / "dump")["data"].tolist() == expected, f"{len(expected)} tokens of random Unicode"
    )


def loss_of(model: GPT2LMHeadModel, windows: torch.Tensor) -> torch.Tensor:
    logits = model(windows[:, :-1], use_cache=False).logits
    return torch.nn.functional.cross_entropy(logits.flatten(0, 1), windows[:, 1:].flatten())


def held_out_loss(model: GPT2LMHeadModel, tokens: torch.Tensor) -> float:
    windows = tokens.unfold(0, CONTEXT + 1, CONTEXT)[:HELD_OUT_WINDOWS]
    with torch.no_grad():
        total = sum(loss_of(model.eval(), batch).item() * len(batch) for batch in windows.split(BATCH))
    return float(total / len(windows))


def check_fine_tuning(program: str, folder: Path, scratch: Path, data: Path, steps: int) -> None:
    flags = ["--steps", steps, "--save", scratch / "tuned", "--dump", scratch / "dump"]
    output = run_tenon(program, "--model", folder, "--data", data, "--tokens=0", *flags)
    encoded = AutoTokenizer.from_pretrained(folder)(data.read_bytes().decode(), verbose=False)
    tokens = torch.tensor(encoded.input_ids)
    check(load_file(scratch / "dump")["data"].equal(tokens), f"{len(tokens)} tokens of {data.name}")
    training, held_out = tokens[: -(len(tokens) // 10)], tokens[-(len(tokens) // 10) :]

    model = GPT2LMHeadModel.from_pretrained(folder)
    before = held_out_loss(model, held_out)
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=LR, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, warmup_cosine(steps))
    windows, rates = training.unfold(0, CONTEXT + 1, 1), []
    for _ in range(steps):
        start = time.perf_counter()
        optimizer.zero_grad()
        loss_of(model, windows[torch.randint(len(windows), (BATCH,))]).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        schedule.step()
        rates.append(BATCH * CONTEXT / (time.perf_counter() - start))
    ours = numbers(r"held-out loss \w+ #", output)
    check_losses(ours, [before, held_out_loss(model, held_out)])
    our_rate = statistics.median(numbers("  # tokens/s", output))
    check_speed("fine-tuning, tokens/s", our_rate, statistics.median(rates))

    tuned, report = GPT2LMHeadModel.from_pretrained(scratch / "tuned", output_loading_info=True)
    loss = held_out_loss(tuned, held_out)
    fits = not any(report.values()) and abs(loss - ours[1]) < 1e-3
    check(fits, f"transformers loads Tenon's result, and finds a loss of {loss:.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="build/examples/gpt2")
    parser.add_argument("--model", type=Path, required=True, help="the folder of gpt2 or distilgpt2")
    parser.add_argument("--data", type=Path, help="a text to fine-tune on")
    parser.add_argument("--steps", type=int, default=40)
    arguments = parser.parse_args()
    torch.set_num_threads(THREADS)
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        check_generation(arguments.program, arguments.model, Path(scratch), PROMPTS)
        check_tokenizer(arguments.program, arguments.model, Path(scratch))
        if arguments.data:
            check_fine_tuning(
                arguments.program, arguments.model, Path(scratch), arguments.data, arguments.steps
            )
    finish()


if __name__ == "__main__":
    main()
