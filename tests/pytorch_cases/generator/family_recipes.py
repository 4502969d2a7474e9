"""Assembling tensors from parts, and short numerical recipes."""

import torch
from calls import Argument, Options
from draw import REAL, Draw, resized, size_at
from family_pointwise import one
from family_products import factors, side
from family_reductions import along_one
from family_shorthands import alike
from overloads import declare, draws

NUMBERS = [*REAL, torch.int64]

declare("atleast_3d", "exact", one)
declare("dstack", "exact", alike)
declare("vsplit.int hsplit.int dsplit.int", "exact", lambda d: [d.tensor(d.shape(1, 4)), d.between(1, 3)])
declare(
    "vsplit.array hsplit.array dsplit.array",
    "exact",
    lambda d: [d.tensor(d.shape(1, 4)), [d.between(-2, 3) for _ in range(d.between(1, 3))]],
)
declare("block_diag", "exact", lambda d: [[d.like(d.shape(0, 2)) for _ in range(d.between(1, 3))]])
declare("diagflat", "exact", lambda d: [d.tensor([d.size(3), d.size(2)]), d.between(-2, 2)], defaults=1)
declare("cartesian_prod", "exact", lambda d: [[d.like([d.size(3)]) for _ in range(d.between(1, 3))]])
declare("combinations", "exact", lambda d: [d.like([d.size()]), d.between(0, 3), d.flag()], defaults=2)


@draws("select_scatter", "exact")
def select_scatter(d: Draw) -> list[Argument]:
    shape = d.shape(1, 3)
    dim = d.dim(len(shape))
    rest = [size for i, size in enumerate(shape) if i != dim % len(shape)]
    return [d.tensor(shape), d.tensor(d.nearly(rest)), dim, d.position(size_at(shape, dim))]


@draws("slice_scatter", "exact", defaults=4)
def slice_scatter(d: Draw) -> list[Argument]:
    shape = d.shape(1, 3)
    given = [d.dim(len(shape)), d.maybe(d.between(-3, 2)), d.maybe(d.between(-1, 4)), d.between(1, 2)]
    defaults = [0, None, None, 1]
    dim, *ends = given[: 4 - d.left_out] + defaults[4 - d.left_out :]
    length = len(range(size_at(shape, dim or 0))[slice(*ends)])
    return [d.tensor(shape), d.tensor(d.nearly(resized(shape, dim or 0, length))), *given]


@draws("diagonal_scatter", "exact", defaults=3)
def diagonal_scatter(d: Draw) -> list[Argument]:
    shape, offset = [d.size(), d.size(), d.size(2)], d.between(-2, 2) if d.left_out < 3 else 0
    return [
        d.tensor(shape),
        d.tensor(d.nearly(list(torch.empty(shape).diagonal(offset).shape))),
        offset,
        0,
        1,
    ]


@draws("tril_indices triu_indices", "exact", defaults=2)
def triangle(d: Draw) -> list[Argument]:
    return [d.usually(d.size(), -1), d.size(), d.between(-3, 3), Options(d.pick([None, torch.int32]))]


def unique_consecutive(
    x: torch.Tensor, inverse: bool = False, counts: bool = False, dim: int | None = None
) -> object:
    """Only the results that were asked for."""
    values, runs, lengths = torch.ops.aten.unique_consecutive(x, inverse, counts, dim)
    return [values, *[runs] * inverse, *[lengths] * counts]


@draws("unique_consecutive", "exact", oracle=unique_consecutive, defaults=3, weight=2)
def runs(d: Draw) -> list[Argument]:
    shape = [d.between(1, 6), *[d.between(1, 2)] * d.between(0, 1)]
    x = d.tensor(shape, element=lambda: d.between(0, 1), grad=False)
    return [x, d.flag(), d.flag(), d.maybe(d.dim(len(shape)))]


@draws("addmv", "summed", NUMBERS, defaults=2, extremes=False)
def addmv(d: Draw) -> list[Argument]:
    rows, inner = side(d), d.between(1, 5)
    return [d.like(d.broadcastable([rows])), d.like([rows, inner]), d.like([inner]), d.factor(), d.factor()]


@draws("addr", "summed", NUMBERS, defaults=2, extremes=False)
def addr(d: Draw) -> list[Argument]:
    shape = [side(d), side(d)]
    return [
        d.tensor(d.broadcastable(shape)),
        d.tensor(shape[:1]),
        d.tensor(shape[1:]),
        d.factor(),
        d.factor(),
    ]


@draws("addbmm", "summed", NUMBERS, defaults=2, extremes=False)
def addbmm(d: Draw) -> list[Argument]:
    a, b = factors(d, [d.between(1, 3)])
    return [d.like(d.broadcastable([*a.sizes[-2:-1], *b.sizes[-1:]])), a, b, d.factor(), d.factor()]


@draws("inner", "summed", extremes=False)
def inner(d: Draw) -> list[Argument]:
    length = d.size()
    return [d.like([*(d.size(3) for _ in range(d.between(0, 2))), length]) for _ in range(2)]


@draws("trapezoid.dx cumulative_trapezoid.dx", "summed", NUMBERS, defaults=2, extremes=False)
def evenly_spaced(d: Draw) -> list[Argument]:
    shape = [d.between(1, 4) for _ in range(d.between(1, 3))]
    return [d.tensor(shape), d.pick([1, 0.5, -2.0]), d.dim(len(shape))]


@draws("trapezoid.x cumulative_trapezoid.x", "summed", NUMBERS, defaults=1, extremes=False)
def at_points(d: Draw) -> list[Argument]:
    shape = [d.between(1, 4) for _ in range(d.between(1, 3))]
    dim = -1 if d.left_out else d.dim(len(shape))
    return [d.tensor(shape), d.tensor(d.pick([shape, [size_at(shape, dim)]])), dim]


@draws("renorm", "summed", REAL, extremes=False)
def renorm(d: Draw) -> list[Argument]:
    x, dim = along_one(d)
    return [x, d.usually(d.pick([2, 2, 1, 3]), 0), dim, d.usually(d.pick([0.7, 2.3]), -1)]


declare(
    "hann_window.periodic hamming_window.periodic blackman_window.periodic bartlett_window.periodic",
    "close",
    lambda d: [d.usually(d.between(0, 9), -1), d.flag(), d.options()],
    [torch.float32, torch.float64],
    defaults=1,
)
declare("special_ndtr", "close", one)
declare(
    "mvlgamma", "summed", lambda d: [d.tensor(element=lambda: d.between(8, 40) / 4), d.between(0, 3)], NUMBERS
)
