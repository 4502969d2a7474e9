#!/usr/bin/env python3
"""Loads the weights that `mnist --save` wrote into PyTorch, and prints their accuracy there."""

import argparse
import gzip
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn


def make_cnn() -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in ((1, 32), (32, 64)):
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2)]
    head = [nn.Flatten(), nn.Linear(64 * 7 * 7, 128), nn.ReLU(), nn.Dropout(0.25), nn.Linear(128, 10)]
    return nn.Sequential(*layers, *head)


def make_mlp() -> nn.Sequential:
    hidden = [nn.Linear(28 * 28, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU()]
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(128, 10))


def read_idx(folder: Path, stem: str, rank: int) -> Tensor:
    path = next(path for path in folder.glob(f"{stem}[-.]idx{rank}-ubyte*") if path.is_file())
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return torch.frombuffer(bytearray(content[4 + 4 * rank :]), dtype=torch.uint8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    parser.add_argument("data", type=Path, help="the folder with the IDX files")
    arguments = parser.parse_args()

    state = load_file(arguments.weights)
    model = make_cnn() if "0.weight" in state else make_mlp()
    model.load_state_dict(state)
    model.eval()
    images = read_idx(arguments.data, "t10k-images", 3).view(-1, 1, 28, 28) / 255
    labels = read_idx(arguments.data, "t10k-labels", 1)
    with torch.no_grad():
        predictions = torch.cat([model(batch).argmax(1) for batch in images.split(500)])
    print(f"test accuracy {(predictions == labels).double().mean():.2%}")


if __name__ == "__main__":
    main()
