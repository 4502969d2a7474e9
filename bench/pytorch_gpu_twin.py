#!/usr/bin/env python3
"""PyTorch's side of gpu_workloads.cpp. It answers as pytorch_twin.py does.

`tuned` is eager, with channels-last memory, a fused optimizer and bfloat16 autocast. Only the Mixture of
Experts has a `default`: the same, with a loop over the experts in place of the grouped product.
"""

import argparse
import functools
import json
import sys
from collections.abc import Callable

import torch
from harness import Step, median_ms
from pytorch_gpu_models import Gpt2, GroupedMoE, make_resnet18
from pytorch_models import MoE, make_cnn
from pytorch_twin import CONFIGURATIONS, Configuration, fusion, in_mixed_precision, permute, training_step
from torch import Tensor, nn


def classification(model: nn.Module, image_shape: tuple[int, ...], classes: int) -> Callable[[], Tensor]:
    model.to(memory_format=torch.channels_last)
    images = torch.randn(image_shape).to(memory_format=torch.channels_last)
    labels = torch.randint(classes, (image_shape[0],))
    return lambda: nn.functional.cross_entropy(model(images), labels)


def cnn(configuration: Configuration) -> Step:
    """In float32, and with CUDA graphs when it is compiled."""
    model = make_cnn(32, 3)
    loss = classification(model, (64, 1, 28, 28), 10)
    optimizer = torch.optim.Adam(model.parameters(), 1e-3, fused=True)
    return training_step(loss, optimizer, configuration, mode="reduce-overhead")


def resnet18(batch: int, side: int, channels: int, configuration: Configuration) -> Step:
    model = make_resnet18(channels, 1000)
    loss = classification(model, (batch, 3, side, side), 1000)
    optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9, weight_decay=1e-4, fused=True)
    return training_step(in_mixed_precision(loss), optimizer, configuration)


def gpt2(batch: int, length: int, width: int, symbols: int, configuration: Configuration) -> Step:
    model = Gpt2(symbols, length, width)
    ids, labels = torch.randint(symbols, (batch, length)), torch.randint(symbols, (batch * length,))
    loss = in_mixed_precision(lambda: nn.functional.cross_entropy(model(ids).flatten(0, 1), labels))
    return training_step(loss, torch.optim.AdamW(model.parameters(), 1e-4, fused=True), configuration)


def moe(tokens: int, width: int, configuration: Configuration) -> Step:
    model = (GroupedMoE if configuration.tuned else MoE)(width, width // 2, 64, 8)
    x, target = torch.randn(tokens, width, requires_grad=True), torch.randn(tokens, width)
    loss = in_mixed_precision(lambda: nn.functional.mse_loss(model(x), target))
    return training_step(loss, torch.optim.AdamW(model.parameters(), 1e-4, fused=True), configuration)


def workloads(tiny: bool) -> dict[str, Callable[[Configuration], Step]]:
    tokens, width = (128, 32) if tiny else (16384, 2048)
    return {
        "gpu_cnn": cnn,
        "resnet18": lambda c: resnet18(2, 64, 8, c) if tiny else resnet18(256, 224, 64, c),
        "gpt2": lambda c: gpt2(2, 16, 64, 128, c) if tiny else gpt2(16, 1024, 768, 50304, c),
        "gpu_moe": lambda c: moe(tokens, width, c),
        "gpu_permute": lambda c: permute(tokens, width, 64, 8, torch.bfloat16, c),
        "gpu_fusion": lambda c: fusion(64 if tiny else 8192, c),
    }


@functools.lru_cache(maxsize=len(CONFIGURATIONS))
def prepared_step(name: str, configuration: Configuration, device: str, tiny: bool) -> Step:
    torch.manual_seed(0)
    if configuration.compiled:
        torch.compiler.reset()
    with torch.device(device):
        step = workloads(tiny)[name](configuration)
    return step if device == "cpu" else lambda: (step(), torch.cuda.synchronize())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--device", required=True)
    parser.add_argument("--tiny", action="store_true")
    parser.add_argument("--only", choices=[c.name for c in CONFIGURATIONS], help="run one configuration")
    arguments = parser.parse_args()
    torch.set_num_threads(arguments.threads)
    torch.backends.cudnn.benchmark = True
    for name in map(str.strip, sys.stdin):
        times = {
            c.name: median_ms(prepared_step(name, c, arguments.device, arguments.tiny), arguments.seconds)
            for c in CONFIGURATIONS
            if arguments.only in (None, c.name) and (c.tuned or name == "gpu_moe")
        }
        torch.cuda.empty_cache()  # Tenon's turn is next
        print(json.dumps(times), flush=True)


if __name__ == "__main__":
    main()
