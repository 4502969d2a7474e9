"""Reductions, scans and softmax."""

import math

import torch
from calls import Argument, Input, Number
from draw import ANY, REAL, Draw
from overloads import declare, draws
from torch.nn import functional


def along_one(d: Draw) -> list[Argument]:
    x = d.tensor()
    return [x, d.dim(len(x.sizes))]


def along_some(d: Draw) -> list[Argument]:
    x = d.tensor()
    return [x, d.dims(len(x.sizes))]


def along_some_or_all(d: Draw) -> list[Argument]:
    x, dims = along_some(d)
    return [x, dims if d.chance(0.85) else None]


def result_dtype(d: Draw) -> torch.dtype | None:
    return d.pick(REAL if d.dtype.is_floating_point and not d.rarely() else ANY) if d.chance(0.4) else None


declare("sum prod", "summed", lambda d: [d.tensor(), result_dtype(d)], defaults=1, extremes=False, weight=2)
declare("mean", "summed", lambda d: [d.tensor(), result_dtype(d)], REAL, defaults=1, extremes=False)


@draws("sum.dim_IntList", "summed", defaults=2, extremes=False, weight=3)
@draws("mean.dim", "summed", REAL, defaults=2, extremes=False, weight=3)
def sum_along(d: Draw) -> list[Argument]:
    return [*along_some_or_all(d), d.flag(), result_dtype(d)]


@draws("prod.dim_int", "summed", defaults=2, extremes=False, weight=3)
def prod_along(d: Draw) -> list[Argument]:
    return [*along_one(d), d.flag(), result_dtype(d)]


@draws("cumsum[_] cumprod[_]", "summed", defaults=1, extremes=False, weight=2)
@draws("softmax.int log_softmax.int", "summed", REAL, defaults=1, weight=4)
def scan(d: Draw) -> list[Argument]:
    return [*along_one(d), result_dtype(d)]


declare("var std", "summed", lambda d: [d.tensor(), d.flag()], REAL, extremes=False)


@draws("var.dim std.dim", "summed", REAL, defaults=1, extremes=False)
def spread_along(d: Draw) -> list[Argument]:
    return [*along_some_or_all(d), d.flag(), d.flag()]


@draws("var.correction std.correction", "summed", REAL, defaults=3, extremes=False, weight=3)
def corrected_spread(d: Draw) -> list[Argument]:
    return [*along_some_or_all(d), d.maybe(d.pick([0, 1, 2, 0.5, -1, 7])), d.flag()]


declare("max min all any", "exact", lambda d: [d.tensor()])
declare("max.dim min.dim all.dim any.dim", "exact", lambda d: [*along_one(d), d.flag()], defaults=1, weight=2)
declare("all.dims any.dims", "exact", lambda d: [*along_some_or_all(d), d.flag()], defaults=1)
declare("amax amin", "exact", lambda d: [*along_some(d), d.flag()], defaults=2, weight=2)
declare("logsumexp", "close", lambda d: [*along_some(d), d.flag()], defaults=1, weight=3)


@draws("argmax argmin", "exact", defaults=2, weight=2)
def position_of_extreme(d: Draw) -> list[Argument]:
    x, dim = along_one(d)
    return [x, d.maybe(dim), d.flag()]


def order(d: Draw) -> Number:
    return d.pick([2, 2, 2.0, 1, 1, 0, 3, 0.5, 1.5, -1, -2.5, math.inf, -math.inf])


declare("norm.Scalar", "summed", lambda d: [d.tensor(), order(d)], REAL, defaults=1, extremes=False, weight=2)
declare(
    "norm.ScalarOpt_dtype",
    "summed",
    lambda d: [d.tensor(), d.maybe(order(d)), d.pick(REAL)],
    REAL,
    extremes=False,
)


@draws("norm.ScalarOpt_dim", "summed", REAL, defaults=1, extremes=False, weight=3)
def norm_along(d: Draw) -> list[Argument]:
    x, dims = along_some(d)
    return [x, order(d) if d.chance(0.9) else None, dims, d.flag()]


declare(
    "norm.ScalarOpt_dim_dtype",
    "summed",
    lambda d: [*norm_along(d), d.usually(d.pick(REAL), torch.int64)],
    REAL,
    extremes=False,
)


@draws("normalize", "summed", REAL, functional.normalize, defaults=3, extremes=False, weight=3)
def normalize(d: Draw) -> list[Argument]:
    x, dim = along_one(d)
    return [x, float(order(d)), dim, d.pick([1e-12, 1e-3, 1.5])]


declare("logcumsumexp", "summed", along_one, REAL, extremes=False, weight=2)


def observations(d: Draw) -> Input:
    shape = d.usually(d.pick([[d.between(3, 6)], [d.between(1, 3), d.between(3, 6)]]), [2, 2, 2])
    return d.tensor(shape, element=lambda: round(d.rng.gauss(0, 4), 2))


declare("corrcoef", "summed", lambda d: [observations(d)], REAL)


@draws("cov", "summed", REAL, defaults=3, weight=2)
def covariance(d: Draw) -> list[Argument]:
    x = observations(d)
    counts = d.tensor(d.nearly(x.sizes[-1:]), torch.int64, lambda: d.usually(d.between(1, 3), -1))
    shares = d.tensor(x.sizes[-1:], element=lambda: d.between(2, 8) / 4)
    return [x, d.between(0, 1), d.maybe(counts), d.maybe(shares)]
