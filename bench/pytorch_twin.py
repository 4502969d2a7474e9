#!/usr/bin/env python3
"""PyTorch's side of the benchmark: the workloads of workloads.cpp, in three configurations.

It reads a workload's name from each line of standard input and answers with a line of JSON,
milliseconds a step by configuration. Staying alive between rounds, it compiles each model once.
"""

import argparse
import ctypes
import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.utils import cpp_extension

Step = Callable[[], object]


@dataclass(frozen=True)
class Configuration:
    name: str
    tuned: bool  # channels-last memory and a fused optimizer
    compiled: bool


CONFIGURATIONS = (
    Configuration("default", tuned=False, compiled=False),
    Configuration("tuned", tuned=True, compiled=False),
    Configuration("compiled", tuned=True, compiled=True),
)


def training_step(
    loss: Callable[[], Tensor], optimizer: torch.optim.Optimizer, configuration: Configuration
) -> Step:
    if configuration.compiled:
        loss = torch.compile(loss)

    def step() -> None:
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return step


def classifier_step(
    model: nn.Module,
    input_shape: tuple[int, ...],
    make_optimizer: Callable[..., torch.optim.Optimizer],
    configuration: Configuration,
) -> Step:
    inputs = torch.randn(input_shape)
    labels = torch.randint(10, (input_shape[0],))
    if configuration.tuned and inputs.dim() == 4:
        inputs = inputs.to(memory_format=torch.channels_last)
        model.to(memory_format=torch.channels_last)
    optimizer = make_optimizer(model.parameters(), fused=configuration.tuned)
    return training_step(lambda: nn.functional.cross_entropy(model(inputs), labels), optimizer, configuration)


def conv_norm(inputs: int, outputs: int, size: int, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False), nn.BatchNorm2d(outputs)]


def mlp(configuration: Configuration) -> Step:
    model = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10))
    return classifier_step(model, (64, 784), functools.partial(torch.optim.Adam, lr=1e-3), configuration)


def cnn(configuration: Configuration) -> Step:
    model = nn.Sequential()
    for inputs, outputs in ((1, 32), (32, 64)):
        model.extend([*conv_norm(inputs, outputs, 3), nn.ReLU(), nn.MaxPool2d(2)])
    model.extend([nn.Flatten(), nn.Linear(3136, 128), nn.ReLU(), nn.Dropout(0.25), nn.Linear(128, 10)])
    adam = functools.partial(torch.optim.Adam, lr=1e-3)
    return classifier_step(model, (64, 1, 28, 28), adam, configuration)


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        first, second = conv_norm(inputs, outputs, 3, stride), conv_norm(outputs, outputs, 3)
        self.body = nn.Sequential(*first, nn.ReLU(), *second)
        self.skip = nn.Sequential(*(conv_norm(inputs, outputs, 1, stride) if inputs != outputs else []))

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.body(x) + self.skip(x))


def resnet(configuration: Configuration) -> Step:
    model = nn.Sequential(*conv_norm(3, 16, 3), nn.ReLU())
    channels = 16
    for width in (16, 16, 16, 32, 32, 32, 64, 64, 64):
        model.append(Residual(channels, width))
        channels = width
    model.extend([nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10)])
    sgd = functools.partial(torch.optim.SGD, lr=0.01, momentum=0.9, weight_decay=1e-4)
    return classifier_step(model, (64, 3, 32, 32), sgd, configuration)


class Block(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.out = nn.Linear(width, width)
        widen, narrow = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)
        self.mlp = nn.Sequential(nn.LayerNorm(width), widen, nn.GELU("tanh"), narrow)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.project(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4).unbind()
        mixed = nn.functional.scaled_dot_product_attention(*parts, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        return x + self.mlp(x)


def gpt(
    configuration: Configuration, batch: int = 16, length: int = 128, width: int = 128, heads: int = 4
) -> Step:
    token, position = nn.Embedding(65, width), nn.Embedding(length, width)
    body = nn.Sequential(*(Block(width, heads) for _ in range(4)), nn.LayerNorm(width), nn.Linear(width, 65))
    ids, labels = torch.randint(65, (batch, length)), torch.randint(65, (batch * length,))
    parameters = nn.ModuleList([token, position, body]).parameters()

    def loss() -> Tensor:
        return nn.functional.cross_entropy(body(token(ids) + position.weight).flatten(0, 1), labels)

    return training_step(loss, torch.optim.AdamW(parameters, 1e-3, fused=configuration.tuned), configuration)


def to_experts(tokens: Tensor, choices: Tensor) -> tuple[Tensor, Tensor]:
    slots = choices.view(-1).argsort(stable=True)
    return tokens.index_select(0, slots // choices.size(1)), slots


def from_experts(rows: Tensor, slots: Tensor, probs: Tensor) -> Tensor:
    sums = rows.new_zeros(probs.size(0), rows.size(1))
    return sums.index_add_(0, slots // probs.size(1), rows * probs.view(-1)[slots].unsqueeze(1))


def moe(
    configuration: Configuration,
    tokens: int = 2048,
    width: int = 256,
    hidden: int = 128,
    experts: int = 32,
    k: int = 4,
) -> Step:
    router = nn.Linear(width, experts, bias=False)
    ups = [nn.Linear(width, 2 * hidden, bias=False) for _ in range(experts)]
    downs = [nn.Linear(hidden, width, bias=False) for _ in range(experts)]
    x, target = torch.randn(tokens, width, requires_grad=True), torch.randn(tokens, width)
    parameters = nn.ModuleList([router, *ups, *downs]).parameters()

    def expert(index: int, rows: Tensor) -> Tensor:
        gate, up = ups[index](rows).chunk(2, 1)
        return downs[index](nn.functional.silu(gate) * up)

    def loss() -> Tensor:
        best, choices = router(x).topk(k)
        rows, slots = to_experts(x, choices)
        groups = rows.split(choices.view(-1).bincount(minlength=experts).tolist())
        results = torch.cat([expert(index, group) for index, group in enumerate(groups)])
        return nn.functional.mse_loss(from_experts(results, slots, best.softmax(1)), target)

    return training_step(loss, torch.optim.AdamW(parameters, 1e-4, fused=configuration.tuned), configuration)


def permute(configuration: Configuration) -> Step:
    x, probs = torch.randn(4096, 1024, requires_grad=True), torch.rand(4096, 4, requires_grad=True)
    choices, upstream = torch.rand(4096, 32).topk(4).indices, torch.randn(4096, 1024)
    # Compiled apart, since experts would run in between.
    there, back = (torch.compile(f) if configuration.compiled else f for f in (to_experts, from_experts))
    return lambda: torch.autograd.grad(back(*there(x, choices), probs), (x, probs), upstream)


def overhead(_configuration: Configuration) -> Step:
    """It measures the cost of a call, so it is never compiled: that would leave no calls."""
    x = torch.ones(4, requires_grad=True)
    w = torch.full((4,), 0.5, requires_grad=True)

    def step() -> object:
        y = functools.reduce(lambda y, _: y * w + x, range(500), x)
        return torch.autograd.grad(y.sum(), (x, w))

    return step


def compiled_if_asked(step: Step, configuration: Configuration) -> Step:
    result: Step = torch.compile(step) if configuration.compiled else step
    return result


def layout(configuration: Configuration) -> Step:
    heads = torch.randn(16, 512, 12, 64)
    square = torch.randn(2048, 2048)

    def step() -> object:
        return heads.permute(0, 2, 1, 3).contiguous(), square.t().contiguous()

    return compiled_if_asked(step, configuration)


def knn(configuration: Configuration) -> Step:
    candidates = torch.randint(30, (64, 12, 198, 100))
    k, dilation = 5, 3

    def step() -> object:
        matches = candidates % dilation == torch.arange(198).unsqueeze(1) % dilation
        seen = matches.cumsum(-1)
        slots = torch.where(matches & (seen <= k), seen - 1, k)
        return candidates.new_zeros(64, 12, 198, k + 1).scatter_(-1, slots, candidates)[..., :k]

    return compiled_if_asked(step, configuration)


WORKLOADS = {
    workload.__name__: workload for workload in (mlp, cnn, resnet, gpt, moe, permute, overhead, layout, knn)
}


@functools.cache
def libtorch_twin(folder: str) -> Path:
    """Builds `overhead` in C++, the one workload on which LibTorch beats every configuration in Python."""
    program = Path(folder, "libtorch_twin")
    sources = [Path(__file__).with_name(name) for name in ("libtorch_twin.cc", "timing.cpp")]
    flags = [f"-I{path}" for path in cpp_extension.include_paths()]
    for path in (*cpp_extension.library_paths(), Path(sys.prefix, "lib")):
        flags += [f"-L{path}", f"-Wl,-rpath,{path}"]
    flags.append("-Wl,--disable-new-dtags")  # so that LibTorch finds its own dependencies there too
    libraries = ["-ltorch", "-ltorch_cpu", "-lc10"]
    subprocess.run(
        [os.environ["CXX"], "-std=c++20", "-O2", *sources, *flags, *libraries, "-o", program], check=True
    )
    return program


@functools.cache
def prepared_step(name: str, configuration: Configuration, device: str) -> Step:
    torch.manual_seed(0)
    with torch.device(device):
        step = WORKLOADS[name](configuration)
    return step if device == "cpu" else lambda: (step(), torch.cuda.synchronize())


def median_ms(step: Step, seconds: float) -> float:
    for _ in range(3):
        step()
    durations: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(durations) < 5 or time.perf_counter() < deadline:
        before = time.perf_counter()
        step()
        durations.append(time.perf_counter() - before)
    return statistics.median(durations) * 1e3


def keep_freed_memory() -> None:
    """Stops glibc from returning large blocks, so that PyTorch pays no page faults that Tenon does not."""
    mallopt = ctypes.CDLL(None).mallopt
    trim_threshold, most_mappings = -1, -4
    mallopt(trim_threshold, 2**31 - 1)
    mallopt(most_mappings, 0)


def ensure_vectorised_compiler() -> None:
    """conda-forge's build keeps SLEEF in its own library, without which torch.compile emits scalar code."""
    sleef = next(Path(sys.prefix, "lib").glob("libsleef.so*"), None)
    if sleef is not None:
        ctypes.CDLL(str(sleef), mode=ctypes.RTLD_GLOBAL)
        os.environ["TORCHINDUCTOR_VEC_ISA_OK"] = "1"
    os.environ.setdefault("CXX", "g++")
    from torch._inductor import cpu_vec_isa

    if not cpu_vec_isa.pick_vec_isa():
        sys.exit("torch.compile found no vector instructions, so the comparison would be unfair")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--device", required=True)
    arguments = parser.parse_args()
    keep_freed_memory()
    if arguments.device == "cpu":
        ensure_vectorised_compiler()
    torch.set_num_threads(arguments.threads)
    with tempfile.TemporaryDirectory() as folder:
        for name in map(str.strip, sys.stdin):
            configurations = CONFIGURATIONS[:1] if name == "overhead" else CONFIGURATIONS
            times = {
                c.name: median_ms(prepared_step(name, c, arguments.device), arguments.seconds)
                for c in configurations
            }
            if name == "overhead" and arguments.device == "cpu":
                command = [str(libtorch_twin(folder)), str(arguments.seconds), str(arguments.threads)]
                times["libtorch"] = float(subprocess.check_output(command))
            print(json.dumps(times), flush=True)


if __name__ == "__main__":
    main()
