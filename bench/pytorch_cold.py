#!/usr/bin/env python3
"""Trains on $TENON_DATA/mnist until the test accuracy is 99%. compare.py times the process.

It is eager, since compiling would take longer than the training.
"""

import argparse
import gzip
import math
import os
import sys
from pathlib import Path

import torch
from pytorch_models import make_cnn
from torch import Tensor, nn

EPOCHS = 3
WARMUP_STEPS = 100


def read_idx(stem: str, rank: int) -> Tensor:
    folder = Path(os.environ["TENON_DATA"], "mnist")
    path = next(path for path in folder.glob(f"{stem}[-.]idx{rank}-ubyte*") if path.is_file())
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return torch.frombuffer(bytearray(content[4 + 4 * rank :]), dtype=torch.uint8)


def load(split: str, device: str, tiny: bool) -> tuple[Tensor, Tensor]:
    images, labels = read_idx(f"{split}-images", 3).view(-1, 1, 28, 28), read_idx(f"{split}-labels", 1)
    count = 2560 if tiny else len(labels)
    return images[:count].to(device) / 255, labels[:count].to(device).long()


def accuracy(model: nn.Module, images: Tensor, labels: Tensor) -> float:
    model.eval()
    with torch.no_grad():
        guesses = torch.cat([model(batch).argmax(1) for batch in images.split(1000)])
    model.train()
    return int((guesses == labels).sum()) / len(labels)


def rate_factor(step: int, steps: int) -> float:
    if step < WARMUP_STEPS:
        return (step + 1) / WARMUP_STEPS
    return (1 + math.cos(math.pi * (step - WARMUP_STEPS) / (steps - WARMUP_STEPS))) / 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--device", required=True)
    parser.add_argument("--tiny", action="store_true")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    images, labels = load("train", arguments.device, arguments.tiny)
    test = load("t10k", arguments.device, arguments.tiny)

    torch.manual_seed(0)
    model = make_cnn(32, 3).to(arguments.device, memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=True)
    steps = EPOCHS * math.ceil(len(labels) / 64)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: rate_factor(step, steps))
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(labels), device=arguments.device).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()
            schedule.step()
        reached = accuracy(model, *test)
        if reached >= (0.5 if arguments.tiny else 0.99):
            return
    sys.exit(f"cold: the accuracy reached only {reached}")


if __name__ == "__main__":
    main()
