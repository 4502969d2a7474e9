"""The side of transformers and peft. It takes the arguments of tenon_bench_lm, and prints the same JSON."""

import json
import resource
import sys
import time
from pathlib import Path

import peft
import torch
import transformers

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness import Figures, Step, keep_freed_memory

PROMPT, GENERATED = 256, 32
FOLDER, TEXT, DTYPE, TASK, DEVICE, WINDOWS = sys.argv[1:]


def best_rate(tokens: int, runs: int, work: Step) -> float:
    best = 0.0
    for _ in range(runs if DEVICE == "cpu" else 2 * runs):
        start = time.perf_counter()
        work()
        if DEVICE == "cuda":
            torch.cuda.synchronize()
        best = max(best, tokens / (time.perf_counter() - start))
    return best


def time_inference(model: transformers.PreTrainedModel, batch: torch.Tensor) -> Figures:
    def continuation(prompt: torch.Tensor, length: int) -> Step:
        return lambda: model.generate(prompt, min_new_tokens=length, max_new_tokens=length, do_sample=False)

    return {
        "prompt": best_rate(PROMPT, 3, continuation(batch[:1], 1)),
        "generate": best_rate(GENERATED, 3, continuation(batch[:1, :1], GENERATED)),
    }


def time_lora(model: transformers.PreTrainedModel, batch: torch.Tensor, task: str) -> Figures:
    config = peft.LoraConfig(r=8, lora_alpha=16, target_modules=["q_proj", "k_proj", "v_proj", "o_proj"])
    if task == "lora_all" and any(weight.dim() == 3 for weight in model.parameters()):
        config.target_parameters = ["experts.gate_up_proj", "experts.down_proj"]
    elif task == "lora_all":
        config.target_modules = "all-linear"
    adapted = peft.get_peft_model(model, config).train()
    optimizer = torch.optim.AdamW([p for p in adapted.parameters() if p.requires_grad], 1e-4, fused=True)

    def step() -> None:
        optimizer.zero_grad()
        adapted(batch, labels=batch, use_cache=False).loss.backward()
        optimizer.step()

    return {task: best_rate(batch.numel(), 2, step)}


def main() -> None:
    keep_freed_memory()
    model = transformers.AutoModelForCausalLM.from_pretrained(FOLDER, dtype=getattr(torch, DTYPE)).to(DEVICE)
    tokens = transformers.AutoTokenizer.from_pretrained(FOLDER)(
        Path(TEXT).read_text(), verbose=False
    ).input_ids
    batch = torch.tensor(tokens[: int(WINDOWS) * PROMPT], device=DEVICE).view(int(WINDOWS), PROMPT)
    figures = time_inference(model, batch) if TASK == "inference" else time_lora(model, batch, TASK)
    resident = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak = resident if DEVICE == "cpu" else torch.cuda.max_memory_allocated()
    print(json.dumps(figures | {"peak_mib": peak / 2**20}))


if __name__ == "__main__":
    main()
