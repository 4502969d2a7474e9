"""What the peers' processes share: reading the task that Tenon saved, and answering compare_models.py."""

import argparse
import json
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from harness import Step, keep_freed_memory, median_ms
from safetensors import safe_open

MOMENTUM = 0.9

# The MobileNet's stages, as in vision.cpp: expansion, width in units, filter size, stride and activation.
MOBILENET_STAGES = (
    *((*stage, "relu6") for stage in ((4, 3, 3, 2), (3, 3, 3, 1), (3, 5, 5, 2), (3, 5, 5, 1))),
    *((*stage, "hardswish") for stage in ((6, 10, 3, 2), (3, 10, 3, 1), (6, 14, 3, 1))),
    *((*stage, "hardswish") for stage in ((6, 20, 5, 2), (6, 20, 5, 1))),
)
# The ResNet's blocks: the width as a multiple of the first block's, and the stride.
RESNET_BLOCKS = ((1, 1), (1, 1), (2, 2), (2, 1), (4, 2), (4, 1), (8, 2), (8, 1))


@dataclass(frozen=True)
class Task:
    """The tensors are NumPy arrays, in PyTorch's shapes."""

    model: str
    dtype: str
    threads: int
    device: str
    state: dict[str, Any]
    batch: dict[str, Any]
    sizes: dict[str, int]
    uses_sgd: bool
    learning_rate: float


@dataclass(frozen=True)
class Training:
    """`step` returns its loss. `gradient_norm` is valid between the first step and the second."""

    step: Callable[[], Any]
    gradient_norm: Callable[[], float]


def read_task() -> Task:
    """Reads the task that the command line names."""
    parser = argparse.ArgumentParser()
    for name in ("file", "model", "dtype", "threads", "device"):
        parser.add_argument(name)
    arguments = parser.parse_args()
    with safe_open(arguments.file, "numpy") as file:
        names, metadata = file.keys(), file.metadata()
        tensors = {name: file.get_tensor(name) for name in names}

    def under(prefix: str, entries: dict[str, Any]) -> dict[str, Any]:
        return {key.removeprefix(prefix): value for key, value in entries.items() if key.startswith(prefix)}

    return Task(
        model=arguments.model,
        dtype=arguments.dtype,
        threads=int(arguments.threads),
        device=arguments.device,
        state=under("state/", tensors),
        batch=under("batch/", tensors),
        sizes={name: int(size) for name, size in under("sizes/", metadata).items()},
        uses_sgd=metadata["optimizer"] == "sgd",
        learning_rate=float(metadata["learning_rate"]),
    )


def serve(prepare: Callable[[str, str], Training]) -> None:
    """Answers each line of "PEER LAYOUT SECONDS" with the same figures as tenon_bench_models prints.

    A training is prepared once and kept, so later rounds compile nothing.
    """
    keep_freed_memory()
    prepared: dict[tuple[str, str], tuple[Step, dict[str, float]]] = {}
    for peer, layout, seconds in map(str.split, sys.stdin):
        if (peer, layout) not in prepared:
            training = prepare(peer, layout)
            first = {"first_loss": training.step().item(), "gradient_norm": training.gradient_norm()}
            prepared[peer, layout] = training.step, first | {"second_loss": training.step().item()}
        step, figures = prepared[peer, layout]
        print(json.dumps(figures | {"ms": median_ms(step, float(seconds))}), flush=True)
