"""Sorting and searching. Of equal values the lowest index comes first, so the oracles sort stably."""

import math

import torch
from calls import INTEGERS, Argument, Input, Shape
from draw import REAL, Draw, size_at
from family_reductions import along_one
from overloads import aten, declare, draws
from torch import Tensor


def stable_sort(x: Tensor, dim: int = -1, descending: bool = False) -> tuple[Tensor, Tensor]:
    values, indices = torch.sort(x, stable=True, dim=dim, descending=descending)
    return values, indices


def stable_topk(x: Tensor, k: int, dim: int = -1, largest: bool = True, _: bool = True) -> list[Tensor]:
    unordered = aten("topk")(x, k, dim, largest)
    if x.dim() == 0:
        return list(unordered)
    return [part.narrow(dim, 0, k).clone() for part in stable_sort(x, dim, largest)]


def ordered(d: Draw) -> list[Argument]:
    return [*along_one(d), d.flag()]


def ordered_stably(d: Draw) -> list[Argument]:
    x, dim, descending = ordered(d)
    return [x, d.flag(), dim, descending]


declare("sort", "exact", ordered, oracle=stable_sort, defaults=2, weight=2)
declare("argsort", "exact", ordered, oracle=lambda *call: stable_sort(*call)[1], defaults=2)
declare("sort.stable", "exact", ordered_stably, oracle=lambda x, _, *rest: stable_sort(x, *rest), defaults=2)
declare(
    "argsort.stable", "exact", ordered_stably, oracle=lambda x, _, *rest: stable_sort(x, *rest)[1], defaults=2
)
declare("median", "exact", lambda d: [d.tensor()], weight=2)
# PyTorch reads out of bounds along a stride of 0.
declare(
    "median.dim", "exact", ordered, oracle=lambda x, *rest: x.contiguous().median(*rest), defaults=1, weight=2
)


@draws("topk", "exact", oracle=stable_topk, defaults=3, weight=3)
def topk(d: Draw) -> list[Argument]:
    x, dim = along_one(d)
    size = size_at(x.sizes, dim)
    return [x, d.usually(d.between(1, size), 0, -1, size + 1), dim, d.flag(), d.flag()]


def share(d: Draw) -> float:
    return d.usually(d.pick([0.0, 0.25, 0.5, 0.5, 1.0, 0.3, 0.87]), -0.1, 1.5, math.nan)


def quantile(d: Draw, q: Input | float) -> list[Argument]:
    x, dim = along_one(d)
    rule = d.usually(d.pick(["linear", "linear", "lower", "higher", "midpoint", "nearest"]), "cubic")
    return [x, q, d.maybe(dim), d.flag(), rule]


WIDE = [torch.float32, torch.float64]
declare(
    "quantile.scalar", "summed", lambda d: quantile(d, share(d)), WIDE, defaults=3, extremes=False, weight=2
)


@draws("quantile", "summed", WIDE, defaults=3, extremes=False, weight=2)
def quantiles(d: Draw) -> list[Argument]:
    return quantile(d, d.tensor(d.nearly(d.pick([[], [d.size(3)]])), d.other_dtype(), lambda: share(d)))


def unique_values(
    x: Tensor, is_sorted: bool = True, inverse: bool = False, counts: bool = False, dim: int | None = None
) -> object:
    return torch.unique(x, is_sorted, inverse, counts, dim)


@draws("unique", "exact", oracle=unique_values, defaults=4, weight=4)
def unique(d: Draw) -> list[Argument]:
    x, dim = along_one(d)
    return [x, d.flag(), d.flag(), d.flag(), dim if d.chance(0.4) else None]


def searchable(d: Draw, shape: Shape) -> tuple[Input, Input | None]:
    """A sequence whose rows are in order, or one with the indices that put them in order."""
    rows, length = math.prod(shape[:-1]), size_at(shape, -1)
    values = torch.tensor([d.element(d.dtype) for _ in range(rows * length)], dtype=d.dtype).view(shape)
    values = values.nan_to_num(0, math.inf, -math.inf)  # a sequence with NaN has no order
    in_order, indices = stable_sort(values)

    def as_input(tensor: Tensor) -> Input:
        elements = tensor.flatten().to(torch.int64 if tensor.dtype == torch.bool else tensor.dtype).tolist()
        return Input(tensor.dtype, shape, elements)

    if d.left_out or d.chance(0.6):
        return as_input(in_order), None
    return as_input(values), as_input(d.usually(indices, indices + length, indices.int()))


def search(d: Draw, shape: Shape, sought: Argument) -> list[Argument]:
    sequence, sorter = searchable(d, shape)
    side = d.usually(d.pick([None, None, "left", "right"]), "middle")
    return [sequence, sought, d.flag(), d.flag(), side, sorter]


@draws("searchsorted.Tensor", "exact", defaults=4, weight=3)
def search_tensor(d: Draw) -> list[Argument]:
    shape = d.shape(1, 3)
    sought = d.shape() if len(shape) == 1 else d.nearly([*shape[:-1], d.size()])
    return search(d, shape, d.tensor(sought, d.other_dtype(0.2)))


declare("searchsorted.Scalar", "exact", lambda d: search(d, d.shape(1, 1), d.number()), defaults=4)


def isin(d: Draw, elements: Argument, tests: Argument) -> list[Argument]:
    # With repeated elements, `assume_unique` would be a broken promise.
    return [elements, tests, False, d.flag()]


declare(
    "isin.Tensor_Tensor",
    "exact",
    lambda d: isin(d, d.tensor(), d.tensor(None, d.other_dtype(0.3))),
    defaults=2,
    weight=2,
)
declare("isin.Tensor_Scalar", "exact", lambda d: isin(d, d.tensor(), d.number()), defaults=2)
declare("isin.Scalar_Tensor", "exact", lambda d: isin(d, d.number(), d.tensor()), defaults=2)


@draws("bincount", "summed", defaults=2, extremes=False, weight=2)
def bincount(d: Draw) -> list[Argument]:
    shape, low = d.shape(1, 1), d.usually(0, -1)
    bins = d.tensor(shape, d.usually(d.pick(INTEGERS), torch.bool, torch.float32), lambda: d.between(low, 5))
    return [bins, d.maybe(d.like(shape)), d.usually(d.between(0, 8), -1)]


@draws("cdist", "summed", WIDE * 4 + REAL, defaults=2, extremes=False, weight=4)
def cdist(d: Draw) -> list[Argument]:
    batch, width = [d.size(2) for _ in range(d.between(0, 2))], d.size()
    a, b = (d.like([*d.broadcastable(batch), d.size(3), width]) for _ in range(2))
    p = d.usually(d.pick([2.0, 2.0, 2.0, 1.0, 0.0, 0.5, 1.5, 3.0, math.inf]), -1.0)
    return [a, b, p, d.usually(d.pick([None, 0, 2, 2, 1]), 3)]
