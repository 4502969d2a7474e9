#!/usr/bin/env python3
"""Compares the resnet example with timm on real weights: logits, classes, fine-tuning and speed."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import timm
import torch
from checking import (
    THREADS,
    check,
    check_logits,
    check_losses,
    check_speed,
    finish,
    numbers,
    run_tenon,
    warmup_cosine,
)
from PIL import Image
from safetensors.torch import load_file
from torch.utils.data import DataLoader, Subset
from torchvision import datasets, transforms

BATCH, LR, EPOCHS = 32, 1e-3, 3


def load_model(folder: Path, **options: int) -> torch.nn.Module:
    return timm.create_model(f"local-dir:{folder}", pretrained=True, **options).eval()


def preparation(model: torch.nn.Module) -> transforms.Compose:
    return timm.data.create_transform(**timm.data.resolve_data_config(model=model))


def check_classes(program: str, folder: Path, scratch: Path, images: list[Path]) -> None:
    run_tenon(program, "--model", folder, "--dump", scratch / "dump", *images)
    dump, model = load_file(scratch / "dump"), load_model(folder)
    for i, path in enumerate(images):
        with torch.no_grad():
            check_logits(path.name, dump[f"{i}.logits"], model(dump[f"{i}.input"][None])[0])
            # Decoding and resizing round differently, so from the file itself only the class must agree.
            prepared = preparation(model)(Image.open(path).convert("RGB"))
            same = model(prepared[None]).argmax() == dump[f"{i}.logits"].argmax()
        gap = (prepared - dump[f"{i}.input"]).abs().mean()
        check(same, f"{path.name}: the same class from Pillow's pixels, which differ by {gap:.4f} on average")


def split(samples: list[tuple[str, int]]) -> tuple[list[int], list[int]]:
    first = {label: i for i, (_, label) in reversed(list(enumerate(samples)))}
    held_out = [i for i, (_, label) in enumerate(samples) if (i - first[label]) % 5 == 1]
    return sorted(set(range(len(samples))) - set(held_out)), held_out


def held_out_loss(model: torch.nn.Module, data: Path) -> float:
    images = datasets.ImageFolder(data, preparation(model))
    held_out = Subset(images, split(images.samples)[1])
    with torch.no_grad():
        losses = [
            torch.nn.functional.cross_entropy(model.eval()(x), y, reduction="none")
            for x, y in DataLoader(held_out, BATCH)
        ]
    return float(torch.cat(losses).mean())


def check_fine_tuning(program: str, folder: Path, scratch: Path, data: Path) -> None:
    output = run_tenon(program, "--model", folder, "--data", data, "--save", scratch / "tuned")
    config = load_model(folder).pretrained_cfg
    augmentation = [
        transforms.RandomResizedCrop(
            config["input_size"][1], (0.35, 1), interpolation=Image.Resampling.BICUBIC
        ),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize(config["mean"], config["std"]),
    ]
    images = datasets.ImageFolder(data, transforms.Compose(augmentation))
    model = load_model(folder, num_classes=len(images.classes)).to(memory_format=torch.channels_last)
    before = held_out_loss(model, data)
    training = Subset(images, split(images.samples)[0])
    loader = DataLoader(training, BATCH, shuffle=True, drop_last=True, num_workers=1, persistent_workers=True)
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=LR, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, warmup_cosine(EPOCHS * len(loader)))
    rates = []
    for _ in range(EPOCHS):
        start = time.perf_counter()
        for x, y in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x.to(memory_format=torch.channels_last)), y).backward()
            optimizer.step()
            schedule.step()
        rates.append(BATCH * len(loader) / (time.perf_counter() - start))
    ours = numbers(r"held-out loss \w+ #", output)
    check_losses(ours, [before, held_out_loss(model, data)])
    our_rate = statistics.median(numbers("# images/s", output))
    check_speed("fine-tuning, images/s", our_rate, statistics.median(rates))
    loss = held_out_loss(load_model(scratch / "tuned"), data)
    check(abs(loss - ours[1]) < 0.02, f"timm loads Tenon's result, and finds a loss of {loss:.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", type=Path, nargs="+", help="photographs to classify")
    parser.add_argument("--program", default="build/examples/resnet")
    parser.add_argument("--model", type=Path, required=True, help="the folder of resnet18.a1_in1k")
    parser.add_argument("--data", type=Path, help="a folder of classes to fine-tune on")
    arguments = parser.parse_args()
    torch.set_num_threads(THREADS)
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as scratch:
        check_classes(arguments.program, arguments.model, Path(scratch), arguments.images)
        if arguments.data:
            check_fine_tuning(arguments.program, arguments.model, Path(scratch), arguments.data)
    finish()


if __name__ == "__main__":
    main()
