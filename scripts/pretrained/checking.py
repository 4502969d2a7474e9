"""What the comparisons with PyTorch share."""

import math
import re
import subprocess
import sys
from collections.abc import Callable

import torch

THREADS = 2
failures: list[str] = []


def run_tenon(program: str, *flags: object) -> str:
    command = [program, f"--threads={THREADS}", *map(str, flags)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.decode(errors="replace")


def numbers(pattern: str, output: str) -> list[float]:
    return [float(number) for number in re.findall(pattern.replace("#", r"([\d.]+)"), output)]


def check(passed: bool, text: str) -> None:
    print("ok    " if passed else "FAILED", text, flush=True)
    if not passed:
        failures.append(text)


def check_logits(name: str, ours: torch.Tensor, theirs: torch.Tensor) -> None:
    gap = (ours - theirs).abs().max().item()
    check(gap <= 1e-3, f"{name}: the logits differ by at most {gap:.1e}")


def check_speed(name: str, ours: float, theirs: float) -> None:
    check(ours >= theirs, f"{name}: Tenon {ours:.1f}, PyTorch {theirs:.1f}, ratio {ours / theirs:.2f}")


def check_losses(ours: list[float], theirs: list[float]) -> None:
    """The two draw other batches, so Tenon must gain at least nine tenths of what PyTorch gains."""
    text = f"held-out loss: Tenon {ours[0]:.4f} to {ours[1]:.4f}, PyTorch {theirs[0]:.4f} to {theirs[1]:.4f}"
    check(theirs[1] < theirs[0] and ours[1] <= theirs[1] + 0.1 * (theirs[0] - theirs[1]), text)


def warmup_cosine(steps: int) -> Callable[[int], float]:
    warmup = steps // 10

    def factor(step: int) -> float:
        if step < warmup:
            return (step + 1) / warmup
        return (1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2

    return factor


def finish() -> None:
    sys.exit(f"{len(failures)} checks failed" if failures else 0)
