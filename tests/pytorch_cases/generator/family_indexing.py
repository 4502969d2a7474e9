"""Reading and writing by indices."""

import torch
from calls import Argument, Input, Number, Shape
from draw import REAL, Draw, resized, size_at
from family_views import random_slice, with_dim
from overloads import declare, draws
from record import Run, build
from torch import Tensor
from torch.nn import functional


def index_items(d: Draw, shape: Shape) -> list[Argument]:
    """The items of `tensor[...]`."""
    items: list[Argument] = []
    picked = [d.size(3) for _ in range(d.between(0, 2))]
    rest = d.usually(shape, [*shape, 2])
    while (rest or not items) and d.chance(0.85):
        size, kind = (
            size_at(rest, 0),
            d.pick(["integer", "slice", "slice", "indices", "indices", "mask", "other"]),
        )
        used = d.between(1, 2) if kind == "mask" else 1
        if kind == "integer":
            items.append(d.position(size))
        elif kind == "slice":
            items.append(random_slice(d, size))
        elif kind == "indices":
            items.append(d.indices(d.broadcastable(picked), size, negative=True))
        elif kind == "mask":
            items.append(d.mask(d.nearly(rest[:used])))
        else:
            items.append(
                Ellipsis if Ellipsis not in items and d.flag() else d.pick([None, None, True, False])
            )
            used = d.between(0, len(rest)) if items[-1] is Ellipsis else 0
        rest = rest[used:]
    return items or [Ellipsis]


def read(x: Tensor, items: list[Argument]) -> Tensor:
    return x[tuple(items)]


def write(x: Tensor, items: list[Argument], value: Tensor | Number) -> Tensor:
    x[tuple(items)] = value
    return x


@draws("index.items", "exact", oracle=read, weight=10)
def index(d: Draw) -> list[Argument]:
    x = d.tensor()
    return [x, index_items(d, x.sizes)]


def values_for(d: Draw, x: Input, items: list[Argument]) -> Input:
    try:
        shape = list(read(*build([x, items], Run(), wide=False)).shape)
    except (IndexError, ValueError, RuntimeError):
        shape = []
    return d.tensor(d.broadcastable(shape), d.other_dtype(0.1))


@draws("index_put_.items", "exact", oracle=write, weight=6)
def assign(d: Draw) -> list[Argument]:
    x, items = index(d)
    return [x, items, values_for(d, x, items)]


declare("index_put_.number", "exact", lambda d: [*index(d), d.number()], oracle=write, weight=3)


@draws("index_put[_]", "summed", defaults=1, extremes=False, weight=3)
def index_put(d: Draw) -> list[Argument]:
    x = d.tensor(d.shape(1, 3))
    picked = d.shape(1, 2)
    sizes = x.sizes[: d.between(1, len(x.sizes))] or [1]
    items = [d.indices(d.broadcastable(picked), size, negative=True) for size in sizes]
    if d.chance(0.3):
        items = [d.mask(d.nearly(sizes))]
    return [x, items, values_for(d, x, items), d.flag()]


@draws("select.subscript", "exact", oracle=lambda x, i: x.select(0, i))
def subscript(d: Draw) -> list[Argument]:
    x = d.tensor()
    return [x, d.position(size_at(x.sizes, 0))]


def any_rank_with_dim(d: Draw) -> tuple[Input, int, int]:
    return (d.tensor([]), d.dim(0), 1) if d.chance(0.06) else with_dim(d)


@draws("index_select", "exact", weight=2)
def index_select(d: Draw) -> list[Argument]:
    x, dim, size = any_rank_with_dim(d)
    return [x, dim, d.indices(d.nearly([d.size()]), size)]


@draws("index_add[_]", "summed", defaults=1, extremes=False, weight=2)
def index_add(d: Draw) -> list[Argument]:
    x, dim, indices = index_select(d)
    return [x, dim, indices, d.like(resized(x.sizes, dim, size_at(indices.sizes, 0))), d.factor()]


def indices_along(d: Draw) -> list[Argument]:
    x, dim, size = any_rank_with_dim(d)
    shape = resized([n if d.chance(0.8) else d.between(min(n, 1), n) for n in x.sizes], dim, d.size())
    indices = d.indices(d.nearly(shape), size)
    if indices.dtype == torch.int32 and 0 in (indices.strides or []):
        indices.dtype = torch.int64  # PyTorch would read it as that anyway, and so out of bounds
    return [x, dim, indices]


def scattered(d: Draw) -> list[Argument]:
    x, dim, indices = indices_along(d)
    return [x, dim, indices, d.like([size + d.chance(0.1) for size in indices.sizes])]


def legacy_reduction(d: Draw) -> str:
    return d.usually(d.pick(["add", "multiply"]), "sum")


declare("gather", "exact", lambda d: [*indices_along(d), False], defaults=1, weight=3)
declare("scatter[_].src", "exact", scattered, weight=2)
declare("scatter[_].value", "exact", lambda d: [*indices_along(d), d.number()])
declare("scatter_add[_]", "summed", scattered, extremes=False, weight=2)
declare(
    "scatter[_].value_reduce",
    "summed",
    lambda d: [*indices_along(d), d.number(), legacy_reduction(d)],
    extremes=False,
)


@draws("scatter_reduce[_].two", "summed", defaults=1, extremes=False, weight=5)
def scatter_reduce(d: Draw) -> list[Argument]:
    return [*scattered(d), d.usually(d.pick(["sum", "prod", "mean", "amax", "amin"]), "median"), d.flag()]


@draws("take_along_dim", "exact", defaults=1, weight=2)
def take_along_dim(d: Draw) -> list[Argument]:
    x, dim, size = any_rank_with_dim(d)
    shape = resized([d.size(2) if n == 1 else d.pick([n, n, 1]) for n in x.sizes], dim, d.size())
    return [x, d.indices(d.nearly(shape), size, negative=d.chance(0.2)), d.maybe(dim)]


@draws("masked_select", "exact")
def masked_select(d: Draw) -> list[Argument]:
    shape = d.shape()
    return [d.tensor(d.broadcastable(shape)), d.mask(d.broadcastable(shape))]


declare("nonzero", "exact", lambda d: [d.tensor()])
declare(
    "one_hot",
    "exact",
    lambda d: [d.indices(d.shape(0, 2), 3), d.usually(d.pick([-1, 3, 4]), 0, -2, 2)],
    defaults=1,
)


def embed(weight: Tensor, indices: Tensor, padding_idx: int = -1, *flags: bool) -> Tensor:
    # LibTorch's -1 is Python's None. Python refuses any other row that the weight does not have.
    if padding_idx != -1:
        functional.embedding(indices, weight, padding_idx)
    return torch.embedding(weight, indices, padding_idx, *flags)


@draws("embedding", "exact", REAL, embed, defaults=3, weight=3)
def embedding(d: Draw) -> list[Argument]:
    rows = d.size()
    padding = d.usually(d.between(-1, rows - 1), rows, -rows - 2)
    return [d.like([rows, d.size()]), d.indices(d.shape(0, 2), rows), padding, d.flag(), False]
