"""The arguments of a call as plain data, and their JSON form."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

Number = bool | int | float
Shape = list[int]

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
DTYPES = [torch.bool, *INTEGERS, *FLOATS]
FORMATS = [torch.contiguous_format, torch.preserve_format, torch.channels_last]


def name_of(constant: object) -> str:
    return str(constant).removeprefix("torch.")


# What JSON has no literal for travels as one of these words.
WORDS: dict[str, Any] = {name_of(constant): constant for constant in DTYPES + FORMATS}
WORDS |= {"nan": math.nan, "inf": math.inf, "-inf": -math.inf, "...": Ellipsis}


@dataclass
class Input:
    """A tensor argument. `values` is its whole storage; without `strides` it is contiguous."""

    dtype: torch.dtype
    sizes: Shape
    values: list[Number]
    strides: Shape | None = None
    offset: int = 0
    grad: bool = False


@dataclass
class Options:
    """LibTorch's TensorOptions."""

    dtype: torch.dtype | None = None
    requires_grad: bool = False


@dataclass
class Seeded:
    """A generator."""

    seed: int


Argument = Any  # a number, string, dtype, memory format, slice, None, one of the above, or a list of these


def inputs_of(argument: Argument) -> Iterator[Input]:
    """The tensors among the arguments, in the order in which a case numbers them."""
    if isinstance(argument, Input):
        yield argument
    elif isinstance(argument, list):
        for item in argument:
            yield from inputs_of(item)


def to_json(argument: Argument) -> object:
    if isinstance(argument, float) and not math.isfinite(argument):
        return str(argument)
    if argument is None or isinstance(argument, bool | int | float | str):
        return argument
    if isinstance(argument, list):
        return [to_json(item) for item in argument]
    if isinstance(argument, slice):
        return {"slice": [argument.start, argument.stop, argument.step]}
    if isinstance(argument, Input | Options | Seeded):
        return {name: to_json(value) for name, value in vars(argument).items() if value or value == []}
    return "..." if argument is Ellipsis else name_of(argument)


def from_json(data: object) -> Argument:
    if isinstance(data, str):
        return WORDS.get(data, data)
    if isinstance(data, list):
        return [from_json(item) for item in data]
    if not isinstance(data, dict):
        return data
    if "slice" in data:
        return slice(*data["slice"])
    fields = {name: from_json(value) for name, value in data.items()}
    return (Input if "values" in data else Seeded if "seed" in data else Options)(**fields)
