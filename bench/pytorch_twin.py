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
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from harness import Step, keep_freed_memory, median_ms
from pytorch_models import Gpt, MoE, from_experts, make_cnn, make_mlp, make_resnet, to_experts
from torch import Tensor, nn
from torch.utils import cpp_extension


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
    loss: Callable[[], Tensor],
    optimizer: torch.optim.Optimizer,
    configuration: Configuration,
    mode: str = "default",
) -> Callable[[], Tensor]:
    if configuration.compiled:
        loss = torch.compile(loss, mode=mode)

    def step() -> Tensor:
        optimizer.zero_grad()
        value = loss()
        value.backward()
        optimizer.step()
        return value

    return step


def in_mixed_precision(loss: Callable[[], Tensor]) -> Callable[[], Tensor]:
    device_type = torch.get_default_device().type

    def mixed() -> Tensor:
        with torch.autocast(device_type, torch.bfloat16):
            return loss()

    return mixed


def inputs_for(model: nn.Module, shape: tuple[int, ...], configuration: Configuration) -> Tensor:
    """When tuned, images and the model become channels-last."""
    if not configuration.tuned or len(shape) != 4:
        return torch.randn(shape)
    model.to(memory_format=torch.channels_last)
    return torch.randn(shape).to(memory_format=torch.channels_last)


def classifier_step(
    model: nn.Module,
    input_shape: tuple[int, ...],
    make_optimizer: Callable[..., torch.optim.Optimizer],
    configuration: Configuration,
) -> Step:
    inputs = inputs_for(model, input_shape, configuration)
    labels = torch.randint(10, (input_shape[0],))
    optimizer = make_optimizer(model.parameters(), fused=configuration.tuned)
    return training_step(lambda: nn.functional.cross_entropy(model(inputs), labels), optimizer, configuration)


def with_adam(model: nn.Module, input_shape: tuple[int, ...], configuration: Configuration) -> Step:
    return classifier_step(model, input_shape, functools.partial(torch.optim.Adam, lr=1e-3), configuration)


def resnet(batch: int, side: int, channels: int, configuration: Configuration) -> Step:
    sgd = functools.partial(torch.optim.SGD, lr=0.01, momentum=0.9, weight_decay=1e-4)
    return classifier_step(make_resnet(channels), (batch, 3, side, side), sgd, configuration)


def gpt(batch: int, length: int, width: int, heads: int, configuration: Configuration) -> Step:
    model = Gpt(65, length, width, heads)
    ids, labels = torch.randint(65, (batch, length)), torch.randint(65, (batch * length,))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, fused=configuration.tuned)
    return training_step(
        lambda: nn.functional.cross_entropy(model(ids).flatten(0, 1), labels), optimizer, configuration
    )


def moe(tokens: int, width: int, hidden: int, experts: int, k: int, configuration: Configuration) -> Step:
    model = MoE(width, hidden, experts, k)
    x, target = torch.randn(tokens, width, requires_grad=True), torch.randn(tokens, width)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=configuration.tuned)
    return training_step(lambda: nn.functional.mse_loss(model(x), target), optimizer, configuration)


def inference(model: nn.Module, input_shape: tuple[int, ...], configuration: Configuration) -> Step:
    inputs = inputs_for(model.eval(), input_shape, configuration)
    forward = torch.compile(model) if configuration.compiled else model

    def step() -> object:
        with torch.inference_mode():
            return forward(inputs)

    return step


def fusion(side: int, configuration: Configuration) -> Step:
    def eager(x: Tensor, y: Tensor) -> Tensor:
        return x * torch.sigmoid(y) - y * torch.tanh(x)

    function = torch.compile(eager) if configuration.compiled else eager
    variables = [torch.randn(side, side, requires_grad=True) for _ in range(2)]
    upstream = torch.randn(side, side)
    return lambda: torch.autograd.grad(function(*variables), variables, upstream)


def permute(
    tokens: int, width: int, experts: int, k: int, dtype: torch.dtype, configuration: Configuration
) -> Step:
    x = torch.randn(tokens, width, dtype=dtype, requires_grad=True)
    probs = torch.rand(tokens, k, dtype=dtype, requires_grad=True)
    choices, upstream = torch.rand(tokens, experts).topk(k).indices, torch.randn_like(x)
    # Compiled apart, since experts would run in between.
    there = torch.compile(to_experts) if configuration.compiled else to_experts
    back: Callable[..., Tensor] = torch.compile(from_experts) if configuration.compiled else from_experts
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


WORKLOADS: dict[str, Callable[[Configuration], Step]] = {
    "mlp": lambda c: with_adam(make_mlp(784, 256, 128), (64, 784), c),
    "cnn": lambda c: with_adam(make_cnn(32, 3), (64, 1, 28, 28), c),
    "resnet": lambda c: resnet(64, 32, 16, c),
    "gpt": lambda c: gpt(16, 128, 128, 4, c),
    "moe": lambda c: moe(2048, 256, 128, 32, 4, c),
    "permute": lambda c: permute(4096, 1024, 32, 4, torch.float32, c),
    "fusion": lambda c: fusion(2048, c),
    **{workload.__name__: workload for workload in (overhead, layout, knn)},
    "mlp_odd": lambda c: with_adam(make_mlp(501, 333, 77), (37, 501), c),
    "cnn_odd": lambda c: with_adam(make_cnn(21, 3), (37, 1, 28, 28), c),
    "cnn_5x5": lambda c: with_adam(make_cnn(32, 5), (64, 1, 28, 28), c),
    "resnet_odd": lambda c: resnet(23, 35, 20, c),
    "gpt_odd": lambda c: gpt(7, 99, 150, 5, c),
    "gpt_long": lambda c: gpt(2, 1024, 128, 4, c),
    "moe_few": lambda c: moe(1000, 256, 768, 4, 2, c),
    "mlp_infer": lambda c: inference(make_mlp(784, 256, 128), (1, 784), c),
    "cnn_infer": lambda c: inference(make_cnn(32, 3), (1, 1, 28, 28), c),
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


@functools.lru_cache(maxsize=len(CONFIGURATIONS))
def prepared_step(name: str, configuration: Configuration, device: str) -> Step:
    torch.manual_seed(0)
    if configuration.compiled:
        torch.compiler.reset()  # or a model met at a second size is compiled for any size, which is slower
    with torch.device(device):
        step = WORKLOADS[name](configuration)
    return step if device == "cpu" else lambda: (step(), torch.cuda.synchronize())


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
