"""The list of overloads: how to draw the arguments of each, and how PyTorch answers it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

import torch
from calls import Argument, Options
from draw import ANY, Draw
from typing_extensions import Unpack

Drawer = Callable[[Draw], list[Argument]]
Oracle = Callable[..., Any]

# What the tolerance of a floating-point output is relative to:
#   exact     nothing: it moves or picks values
#   relative  the element, however small
#   close     the element, or 1 if that is more: terms may cancel
#   summed    the largest element, or 1 if that is more: many terms may cancel
Accuracy = Literal["exact", "relative", "close", "summed"]


@dataclass(frozen=True)
class Range:
    """All that is known of a random or uninitialised result. Both ends are included."""

    low: float | None = None
    high: float | None = None
    distinct: bool = False  # along the last dimension


@dataclass(frozen=True)
class Overload:
    key: str  # ATen's name for it, such as "add.Tensor"
    draw: Drawer
    oracle: Oracle
    accuracy: Accuracy
    dtypes: list[torch.dtype]
    defaults: int = 0  # how many trailing arguments LibTorch lets a caller leave out
    extremes: bool = True  # whether huge values have an answer that does not hang on the order of a sum
    random: Callable[..., Range | None] | None = None
    sets_layout: bool = False  # whether the strides of a result that is no view are promised too
    weight: int = 1  # its share of the random cases

    @property
    def name(self) -> str:
        return self.key.partition(".")[0]

    @property
    def in_place(self) -> bool:
        return self.name.endswith("_")


class Traits(TypedDict, total=False):
    defaults: int
    extremes: bool
    random: Callable[..., Range | None]
    sets_layout: bool
    weight: int


OVERLOADS: dict[str, Overload] = {}


def aten(key: str) -> Oracle:
    """Calls the overload as LibTorch does: with positional arguments, and none of Python's conversions."""

    def call(*arguments: Argument) -> object:
        name, _, variant = key.partition(".")
        overload = getattr(getattr(torch.ops.aten, name), variant or "default")
        in_options = ("layout", "device", "pin_memory")
        names = [each.name for each in overload._schema.arguments if each.name not in in_options]
        named = dict(zip(names, arguments, strict=False))
        if not isinstance(named.get("dtype"), Options):
            return overload(**named)
        options = named.pop("dtype")
        result = overload(**named, dtype=options.dtype) if options.dtype else overload(**named)
        return result.requires_grad_(options.requires_grad)

    return call


def declare(
    keys: str,
    accuracy: Accuracy,
    draw: Drawer,
    dtypes: list[torch.dtype] = ANY,
    oracle: Oracle | None = None,
    **traits: Unpack[Traits],
) -> None:
    """Adds the overloads that `keys` lists. "add[_].Tensor" stands for add.Tensor and add_.Tensor."""
    for pattern in keys.split():
        for key in {pattern.replace("[_]", ""), pattern.replace("[_]", "_")}:
            assert key not in OVERLOADS, key
            OVERLOADS[key] = Overload(key, draw, oracle or aten(key), accuracy, dtypes, **traits)


def draws(
    keys: str,
    accuracy: Accuracy,
    dtypes: list[torch.dtype] = ANY,
    oracle: Oracle | None = None,
    **traits: Unpack[Traits],
) -> Callable[[Drawer], Drawer]:
    """`declare` as a decorator."""

    def decorate(draw: Drawer) -> Drawer:
        declare(keys, accuracy, draw, dtypes, oracle, **traits)
        return draw

    return decorate
