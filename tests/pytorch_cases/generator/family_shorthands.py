"""The short combinations of other operators."""

import math

import torch
from calls import Argument, Input, Shape
from draw import REAL, Draw, resized, size_at
from family_copies import cat, repeat
from family_pointwise import number_second, one, two
from family_reductions import along_one, along_some, corrected_spread, order, spread_along, sum_along
from overloads import Range, declare, draws
from torch import Tensor

# Shapes

declare("ravel atleast_1d atleast_2d fliplr flipud argwhere", "exact", one)
declare("concat", "exact", cat, defaults=1)
declare("tile", "exact", repeat)
declare("broadcast_tensors", "exact", lambda d: [d.operands(d.between(1, 3))])
declare("diag", "exact", lambda d: [d.tensor(d.shape(1, 2)), d.between(-3, 3)], defaults=1)
declare("trace", "summed", lambda d: [d.tensor(d.shape(2, 2))], extremes=False)


@draws("broadcast_to", "exact")
def broadcast_to(d: Draw) -> list[Argument]:
    shape = d.shape()
    return [d.tensor(d.broadcastable(shape)), shape]


@draws("swapaxes moveaxis.int", "exact")
def two_dims(d: Draw) -> list[Argument]:
    x, dim = along_one(d)
    return [x, dim, d.dim(len(x.sizes))]


@draws("vstack hstack column_stack", "exact")
def alike(d: Draw) -> list[Argument]:
    shape = d.shape(0, 3)
    return [[d.like(shape) for _ in range(d.size(3))]]


@draws("meshgrid.indexing", "exact")
def meshgrid(d: Draw) -> list[Argument]:
    vectors = [d.like(d.pick([[], [d.size()], [d.size()]])) for _ in range(d.size(3))]
    return [vectors, d.usually(d.pick(["ij", "xy"]), "yx")]


@draws("tensor_split.sections", "exact", defaults=1)
def split_evenly(d: Draw) -> list[Argument]:
    x, dim = along_one(d)
    return [x, d.usually(d.between(1, 4), 0), dim]


@draws("tensor_split.indices", "exact", defaults=1)
def split_at(d: Draw) -> list[Argument]:
    x, dim = along_one(d)
    return [x, [d.between(-3, 5) for _ in range(d.size(3))], dim]


@draws("rot90", "exact", defaults=2)
def rot90(d: Draw) -> list[Argument]:
    x = d.tensor(d.shape(2, 4))
    return [x, d.between(-5, 5), d.dims(len(x.sizes), 2)]


@draws("diag_embed", "exact", defaults=3)
def diag_embed(d: Draw) -> list[Argument]:
    x = d.tensor([d.size(3) for _ in range(d.usually(d.between(1, 3), 0))])
    return [x, d.between(-2, 2), d.dim(len(x.sizes) + 1), d.dim(len(x.sizes) + 1)]


@draws("mv", "summed", extremes=False)
def mv(d: Draw) -> list[Argument]:
    inner = d.size()
    return [d.like([d.size(), inner]), d.like([inner])]


def small(d: Draw) -> Shape:
    return [d.size(3) for _ in range(d.between(0, 3))]


declare("kron", "relative", lambda d: [d.tensor(small(d)), d.like(small(d))], extremes=False)


@draws("tensordot", "summed", extremes=False, weight=2)
def tensordot(d: Draw) -> list[Argument]:
    first = d.shape(1, 3)
    dims = d.dims(len(first))
    second = [d.size(2)] * d.between(0, 1)
    places = list(range(len(second), len(second) + len(dims)))
    return [d.tensor(first), d.like(second + [size_at(first, dim) for dim in dims]), dims, places]


# Indexing


@draws("take", "exact")
def take(d: Draw) -> list[Argument]:
    x = d.tensor()
    return [x, d.indices(small(d), math.prod(x.sizes), negative=True)]


def slices(d: Draw) -> list[Argument]:
    x, dim = along_one(d)
    return [x, dim, d.indices(d.nearly([d.size(3)]), size_at(x.sizes, dim), negative=True)]


declare("index_fill[_].int_Scalar", "exact", lambda d: [*slices(d), d.number()])
declare("index_fill[_].int_Tensor", "exact", lambda d: [*slices(d), d.like([])])


@draws("index_copy[_]", "exact")
def index_copy(d: Draw) -> list[Argument]:
    """The indices are distinct, since PyTorch leaves open which of two writes stays."""
    x, dim = along_one(d)
    size = size_at(x.sizes, dim)
    places = d.rng.sample(range(d.usually(size, size + 1)), d.between(0, size))
    return [x, dim, Input(torch.int64, [len(places)], [*places]), d.like(resized(x.sizes, dim, len(places)))]


@draws("masked_scatter[_]", "exact")
def masked_scatter(d: Draw) -> list[Argument]:
    x = d.tensor()
    return [x, d.mask(d.broadcastable(x.sizes)), d.like(x.sizes)]


@draws("fill_diagonal_", "exact", defaults=1)
def fill_diagonal(d: Draw) -> list[Argument]:
    shape = d.pick([[d.size(9), d.size(3)], [d.size(3)] * 3])
    return [d.tensor(d.nearly(shape)), d.number(), d.flag()]


# Element by element

declare("true_divide.Tensor", "relative", two)
declare("true_divide.Scalar", "relative", number_second)
declare("deg2rad rad2deg", "relative", one)
declare("hypot", "relative", two, REAL)
declare("logaddexp", "close", two, REAL, extremes=False)
declare("relu6", "exact", one)
declare("selu", "relative", one, REAL)
declare("mish hardsigmoid hardswish", "close", one, REAL, extremes=False)


@draws("logit", "close", REAL, defaults=1)
def logit(d: Draw) -> list[Argument]:
    x = d.tensor(element=lambda: d.usually(d.between(1, 99) / 100, 0, 1, 1.5))
    return [x, d.maybe(d.pick([0.125, 1e-3]))]


@draws("glu", "relative", REAL, defaults=1, extremes=False)
def glu(d: Draw) -> list[Argument]:
    shape = d.shape(1, 3)
    dim = d.dim(len(shape))
    return [d.like(resized(shape, dim, 2 * d.size(3))), dim]


@draws("logspace", "relative", REAL, defaults=2)
def logspace(d: Draw) -> list[Argument]:
    return [
        d.between(-2, 2),
        d.between(-4, 4) / 2,
        d.usually(d.size(9), -1),
        d.pick([10.0, 2.0]),
        d.options(),
    ]


def not_negative(*_: object) -> Range:
    return Range(0, 2.0**63)


def below(_: Tensor, limit: int, *rest: object) -> Range:
    return Range(0, limit - 1)


def within(_: Tensor, low: int, limit: int | None, *rest: object) -> Range:
    return Range(low, 2.0**63 if limit is None else limit - 1)


@draws("exponential_", "exact", REAL, defaults=2, random=not_negative)
def exponential(d: Draw) -> list[Argument]:
    return [d.tensor(), d.usually(d.pick([0.5, 2.0]), 0.0, -1.0), d.generator()]


declare("random_", "exact", lambda d: [d.tensor(), d.generator()], defaults=1, random=not_negative)
declare("random_.to", "exact", lambda d: [d.tensor(), d.size(5), d.generator()], defaults=1, random=below)


@draws("random_.from", "exact", defaults=1, random=within)
def random_from(d: Draw) -> list[Argument]:
    return [d.tensor(), d.between(-2, 2), d.maybe(d.size(5)), d.generator()]


# Statistics

declare("count_nonzero.dim_IntList", "exact", along_some)
declare("cummax cummin", "exact", along_one)
declare("nansum", "summed", sum_along, defaults=3, extremes=False)
declare("nanmean", "summed", sum_along, REAL, defaults=3, extremes=False)
declare("var_mean", "summed", lambda d: [d.tensor(), d.flag()], REAL, extremes=False)
declare("var_mean.dim", "summed", spread_along, REAL, defaults=1, extremes=False)
declare(
    "var_mean.correction std_mean.correction", "summed", corrected_spread, REAL, defaults=3, extremes=False
)
declare("dist", "summed", lambda d: [*two(d), order(d)], REAL, defaults=1, extremes=False)


@draws("count_nonzero", "exact", defaults=1)
def along_one_or_all(d: Draw) -> list[Argument]:
    x, dim = along_one(d)
    return [x, d.maybe(dim)]


declare("aminmax", "exact", lambda d: [*along_one_or_all(d), d.flag()], defaults=2)


@draws("diff", "close", defaults=4, extremes=False)
def diff(d: Draw) -> list[Argument]:
    x, dim = along_one(d)
    ends = [d.maybe(d.like(resized(x.sizes, dim, d.size(2)))) for _ in range(2)]
    return [x, d.usually(d.between(0, 2), -1), dim, *ends]


@draws("kthvalue", "exact", defaults=2)
def kthvalue(d: Draw) -> list[Argument]:
    x, dim = along_one(d)
    return [x, d.usually(d.between(1, size_at(x.sizes, dim)), 0, 99), dim, d.flag()]


@draws("pairwise_distance", "summed", REAL, defaults=3, extremes=False)
def pairwise_distance(d: Draw) -> list[Argument]:
    return [*two(d), float(order(d)), d.pick([1e-6, 0.125]), d.flag()]


@draws("bucketize.Tensor", "exact", defaults=2, extremes=False)
def bucketize(d: Draw) -> list[Argument]:
    boundaries = sorted(d.between(-3, 3) for _ in range(d.size(5)))
    return [d.tensor(), Input(torch.int64, [len(boundaries)], [*boundaries]), d.flag(), d.flag()]


@draws("histc", "exact", REAL, defaults=3, extremes=False)
def histc(d: Draw) -> list[Argument]:
    """The values are quarters, so that none lies within rounding of an edge unless it lies on it."""
    x = d.tensor(element=lambda: d.usually(d.between(-8, 8) / 4, math.nan))
    return [x, d.usually(d.pick([1, 2, 4, 8]), 0), d.between(-2, 0), d.usually(d.between(0, 2), -3)]
