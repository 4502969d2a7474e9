"""Factories, fills, conversions and random operators."""

import math

import torch
from calls import FORMATS, Argument, Input, Number, Options, Shape
from draw import ANY, REAL, WHOLE, Draw, Mood
from overloads import Range, declare, draws
from torch import Tensor
from torch.nn import functional


def sizes(d: Draw) -> Shape:
    return d.usually(d.shape(), [2, -1], [2**40, 2**40])


def unknown(*_: object) -> Range:
    return Range()


def finite(*_: object) -> Range:
    return Range(-1e3, 1e3)


def unit(*_: object) -> Range:
    return Range(0, math.nextafter(1, 0))


def like(d: Draw, *middle: Argument) -> list[Argument]:
    options = Options(d.maybe(d.other_dtype(0.3)), d.chance(0.15))
    return [d.tensor(d.shape(4, 4) if d.chance(0.3) else None), *middle, options, d.memory_format()]


declare("zeros ones", "exact", lambda d: [sizes(d), d.options()], defaults=1)
declare("full", "exact", lambda d: [sizes(d), d.number(), d.options()], defaults=1)
declare("zeros_like ones_like", "exact", like, defaults=2, sets_layout=True)
declare("full_like", "exact", lambda d: like(d, d.number()), defaults=2, sets_layout=True)
declare("empty_like", "exact", like, defaults=2, sets_layout=True, random=unknown)
declare("eye", "exact", lambda d: [d.usually(d.size(), -1), d.options()], defaults=1)
declare("eye.m", "exact", lambda d: [d.size(), d.usually(d.size(), -1), d.options()], defaults=1)


@draws("empty.memory_format", "exact", defaults=2, sets_layout=True, random=unknown)
def empty(d: Draw) -> list[Argument]:
    return [d.shape(4, 4) if d.flag() else sizes(d), d.options(), d.memory_format()]


def new(d: Draw, *middle: Argument) -> list[Argument]:
    return [d.tensor(d.shape(0, 1)), sizes(d), *middle, Options(d.maybe(d.other_dtype(0.5)))]


declare("new_zeros new_ones", "exact", new, defaults=1)
declare("new_full", "exact", lambda d: new(d, d.number()), defaults=1)
declare("new_empty", "exact", new, defaults=1, random=unknown)


def from_list(values: list[Number], options: Options | None = None) -> Tensor:
    options = options or Options()
    return torch.tensor(values, dtype=options.dtype, requires_grad=options.requires_grad)


@draws("tensor.reals", "exact", REAL, from_list, defaults=1)
def reals(d: Draw) -> list[Argument]:
    return [[d.real() for _ in range(d.between(1, 5))], Options(d.maybe(d.pick(REAL)), d.flag())]


@draws("tensor.integers", "exact", ANY, from_list, defaults=1)
def integers(d: Draw) -> list[Argument]:
    return [[d.between(0, 100) for _ in range(d.between(1, 5))], d.options()]


# The table wraps the argument's memory, with its sizes and strides, and copies the result.
declare("from_blob", "exact", lambda d: [d.tensor(grad=False)], oracle=torch.clone)


def bound(d: Draw) -> Number:
    if d.mood is Mood.SPECIAL and d.chance(0.2):
        return d.pick([math.nan, math.inf])
    return d.between(-4, 9) if d.flag() else round(d.rng.uniform(-4, 9), 1)


declare("arange", "close", lambda d: [bound(d), d.options()], defaults=1)
declare("arange.start", "close", lambda d: [bound(d) - 3, bound(d), d.options()], defaults=1)


@draws("arange.start_step", "close", defaults=1, weight=2)
def arange(d: Draw) -> list[Argument]:
    start, end = bound(d), bound(d)
    step = d.pick([1, 2, 3, 0.5, 0.3, 1.5]) * (1 if end > start else -1)
    return [start, end, d.usually(step, 0, -step), d.options()]


def linspace(d: Draw, start_is_tensor: bool, end_is_tensor: bool) -> list[Argument]:
    def end(is_tensor: bool) -> Argument:
        return d.tensor(d.nearly([]), d.pick(ANY), lambda: bound(d), grad=False) if is_tensor else bound(d)

    return [end(start_is_tensor), end(end_is_tensor), d.usually(d.between(0, 9), -1, 40), d.options()]


declare("linspace", "summed", lambda d: linspace(d, False, False), defaults=1, weight=2)
declare("linspace.Tensor_Tensor", "summed", lambda d: linspace(d, True, True), defaults=1)
declare("linspace.Tensor_Scalar", "summed", lambda d: linspace(d, True, False), defaults=1)
declare("linspace.Scalar_Tensor", "summed", lambda d: linspace(d, False, True), defaults=1)

# Fills and conversions

declare("zero_", "exact", lambda d: [d.tensor()])
declare("fill[_].Scalar", "exact", lambda d: [d.tensor(), d.number()])
declare("fill[_].Tensor", "exact", lambda d: [d.tensor(), d.tensor(d.nearly([]), d.other_dtype(0.3))])
declare("copy_", "exact", lambda d: [*d.operands(2, mixing=0.6), d.flag()], defaults=1, weight=2)
declare("type_as", "exact", lambda d: [d.tensor(), d.tensor([], d.pick(ANY), grad=False)])


def image_or_other(d: Draw) -> Input:
    return d.tensor(d.shape(4, 4) if d.flag() else None)


declare("clone", "exact", lambda d: [image_or_other(d), d.memory_format()], defaults=1, sets_layout=True)
declare("contiguous", "exact", lambda d: [image_or_other(d), d.pick(FORMATS)], defaults=1, sets_layout=True)


@draws("to.dtype", "exact", defaults=3, sets_layout=True, weight=3)
def to(d: Draw) -> list[Argument]:
    return [image_or_other(d), d.other_dtype(0.7), d.flag(), d.flag(), d.memory_format()]


# Random operators

declare("rand", "exact", lambda d: [sizes(d), d.options()], REAL, defaults=1, random=unit)
declare("randn", "exact", lambda d: [sizes(d), d.options()], REAL, defaults=1, random=finite)
declare("rand_like", "exact", like, REAL, defaults=2, random=unit, sets_layout=True)
declare("randn_like", "exact", like, REAL, defaults=2, random=finite, sets_layout=True)
for name, bounds in (("rand", unit), ("randn", finite)):
    declare(
        f"{name}.generator",
        "exact",
        lambda d: [sizes(d), d.generator(), d.options()],
        REAL,
        defaults=1,
        random=bounds,
    )
    declare(
        f"{name}_like.generator", "exact", lambda d: like(d, d.generator()), REAL, defaults=2, random=bounds
    )


def high(d: Draw) -> int:
    return d.usually(d.between(1, 6), 0, -1, 128, 129, 257, 70000)


def below(limit: int, *_: object) -> Range:
    return Range(0, limit - 1)


def within(low: int, limit: int, *_: object) -> Range:
    return Range(low, limit - 1)


def permutation(n: int, *_: object) -> Range:
    return Range(0, n - 1, distinct=True)


declare("randint", "exact", lambda d: [high(d), sizes(d), d.options()], defaults=1, random=below)
declare(
    "randint.generator",
    "exact",
    lambda d: [high(d), sizes(d), d.generator(), d.options()],
    defaults=1,
    random=below,
)
declare(
    "randint.low",
    "exact",
    lambda d: [d.between(-3, 2), high(d), sizes(d), d.options()],
    defaults=1,
    random=within,
)
declare(
    "randperm", "exact", lambda d: [d.usually(d.size(20), -1), d.options()], defaults=1, random=permutation
)


@draws("randint.low_generator", "exact", defaults=1, random=within)
def randint(d: Draw) -> list[Argument]:
    return [d.between(-3, 2), high(d), sizes(d), d.generator(), d.options()]


@draws("randperm.generator", "exact", defaults=1, random=permutation)
def randperm(d: Draw) -> list[Argument]:
    return [d.usually(d.size(20), -1), d.generator(), d.options()]


def uniform_range(_: Tensor, low: float = 0, limit: float = 1, *rest: object) -> Range:
    return Range(low, limit)


@draws("uniform_", "exact", REAL, defaults=3, random=uniform_range)
def uniform(d: Draw) -> list[Argument]:
    low = d.pick([-2.0, 0.0, 0.5])
    return [d.tensor(), low, low + d.usually(d.pick([0, 0.5, 3]), -1, math.inf, math.nan), d.generator()]


def spread(d: Draw) -> float:
    return d.usually(d.pick([0.0, 0.5, 2.0]), -1.0, math.nan)


def plain(d: Draw, shape: Shape | None = None) -> Input:
    return d.tensor(shape, element=lambda: d.between(-3, 3))


def spreads(d: Draw, shape: Shape | None = None) -> Input:
    return d.tensor(shape, d.other_dtype(), lambda: spread(d))


declare(
    "normal_", "exact", lambda d: [d.tensor(), 1.5, spread(d), d.generator()], REAL, defaults=3, random=finite
)
declare(
    "normal.Tensor_float",
    "exact",
    lambda d: [plain(d), spread(d), d.generator()],
    REAL,
    defaults=2,
    random=finite,
)
declare(
    "normal.float_Tensor",
    "exact",
    lambda d: [1.5, spreads(d), d.generator()],
    REAL,
    defaults=1,
    random=finite,
)


@draws("normal.Tensor_Tensor", "exact", REAL, defaults=1, random=finite)
def normal_of_tensors(d: Draw) -> list[Argument]:
    shape = d.shape()
    return [plain(d, d.broadcastable(shape)), spreads(d, d.broadcastable(shape)), d.generator()]


@draws("normal.float_float", "exact", REAL, defaults=2, random=finite)
def normal_of_numbers(d: Draw) -> list[Argument]:
    return [1.5, spread(d), sizes(d), d.generator(), d.options()]


def probability(d: Draw) -> float:
    return d.usually(d.pick([0.0, 0.25, 0.5, 1.0]), -0.25, 1.5, math.nan)


def coin(*_: object) -> Range:
    return Range(0, 1)


def biased_coin(_: Tensor, p: float = 0.5, *rest: object) -> Range:
    return Range(int(p == 1), int(p > 0))


def probabilities(d: Draw, shape: Shape | None = None, dtype: torch.dtype | None = None) -> Input:
    return d.tensor(shape, dtype, lambda: probability(d))


declare("bernoulli", "exact", lambda d: [probabilities(d), d.generator()], REAL, defaults=1, random=coin)
declare(
    "bernoulli.p",
    "exact",
    lambda d: [d.tensor(), probability(d), d.generator()],
    defaults=1,
    random=biased_coin,
)
declare(
    "bernoulli_.float",
    "exact",
    lambda d: [d.tensor(), probability(d), d.generator()],
    defaults=2,
    random=biased_coin,
)


@draws("bernoulli[_].Tensor", "exact", defaults=1, random=coin)
def bernoulli(d: Draw) -> list[Argument]:
    x = d.tensor()
    return [x, probabilities(d, d.broadcastable(x.sizes), d.usually(d.pick(REAL), *WHOLE)), d.generator()]


def categories(weights: Tensor, _: int, replacement: bool = False, *rest: object) -> Range:
    return Range(0, weights.size(-1) - 1, distinct=not replacement)


@draws("multinomial", "exact", REAL, defaults=2, random=categories, weight=2)
def multinomial(d: Draw) -> list[Argument]:
    weights = d.tensor(d.shape(1, 2), element=lambda: abs(d.real()) if d.chance(0.98) else -1)
    return [weights, d.usually(d.between(1, 3), 0, -1), d.flag(), d.generator()]


def dropped(x: Tensor, p: float = 0.5, train: bool = True) -> Range | None:
    if not train or p in (0, 1) or x.numel() == 0:
        return None
    largest = float(x.detach().abs().max()) / (1 - p) * 1.02
    return Range(-largest, largest) if math.isfinite(largest) else Range()


def dropout(x: Tensor, p: float, train: bool) -> Tensor:
    return functional.dropout(x, p, train)


def dropout_(x: Tensor, p: float, train: bool) -> Tensor:
    return functional.dropout(x, p, train, inplace=True)


for key, oracle in (("dropout", dropout), ("dropout_", dropout_)):
    declare(
        key,
        "close",
        lambda d: [d.tensor(), probability(d), d.flag()],
        REAL,
        oracle,
        random=dropped,
        extremes=False,
    )


@draws("dropout2d", "close", REAL, functional.dropout2d, defaults=2, random=dropped, extremes=False)
def dropout2d(d: Draw) -> list[Argument]:
    return [d.tensor(d.shape(3, 4)), probability(d), d.flag()]
