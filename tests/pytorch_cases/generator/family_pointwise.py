"""Unary, binary and ternary operators, and activations."""

import math

import torch
from calls import Argument, Input, Number
from draw import ANY, REAL, WHOLE, Draw, Mood
from overloads import aten, declare, draws
from torch import Tensor


def one(d: Draw) -> list[Argument]:
    return [d.tensor()]


def two(d: Draw) -> list[Argument]:
    return d.operands(2)


def number_second(d: Draw) -> list[Argument]:
    return [d.tensor(), d.number()]


def number_first(d: Draw) -> list[Argument]:
    return [d.number(), d.tensor()]


# Unary

declare(
    "neg[_] abs[_] sign[_] floor[_] ceil[_] round[_] relu[_] isnan isinf isfinite logical_not[_]",
    "exact",
    one,
)
declare("bitwise_not[_]", "exact", one, WHOLE)
declare("exp[_] expm1[_] log[_] log1p[_] log2[_] sqrt[_] rsqrt[_] reciprocal[_] square[_]", "relative", one)
declare("sin[_] cos[_] acos[_] tanh[_] atanh[_] erf[_] sigmoid[_]", "relative", one)
declare("log10[_] exp2[_] tan[_] asin[_] atan[_] sinh[_] cosh[_] asinh[_] acosh[_]", "relative", one)
declare("erfc[_]", "relative", one)
declare("lgamma[_] digamma[_]", "close", one)
declare("trunc[_]", "exact", one)
declare("frac[_]", "relative", one, REAL)
declare("round[_].decimals", "relative", lambda d: [d.tensor(), d.between(-2, 3)], REAL)
declare("nan_to_num[_]", "exact", lambda d: [d.tensor(), *(d.maybe(d.real()) for _ in range(3))], defaults=3)
declare("clamp_min[_] clamp_max[_]", "exact", number_second)
declare("clamp_min[_].Tensor clamp_max[_].Tensor", "exact", two)


@draws("clamp[_] clip[_]", "exact", defaults=1)
def clamp(d: Draw) -> list[Argument]:
    return [d.tensor(), d.maybe(d.number()), d.maybe(d.number())]


@draws("clamp[_].Tensor clip[_].Tensor", "exact", defaults=1)
def clamp_by_tensors(d: Draw) -> list[Argument]:
    x, low, high = d.operands(3, mixing=0.2)
    return [x, d.maybe(low), d.maybe(high)]


# Arithmetic

declare("add[_].Tensor sub[_].Tensor", "close", lambda d: [*two(d), d.factor()], defaults=1, weight=2)
declare("add[_].Scalar sub[_].Scalar", "close", lambda d: [*number_second(d), d.factor()], defaults=1)
declare("mul[_].Tensor div[_].Tensor pow.Tensor_Tensor pow_.Tensor atan2[_]", "relative", two, weight=2)
declare("mul[_].Scalar div[_].Scalar pow.Tensor_Scalar pow_.Scalar", "relative", number_second, weight=2)
declare("pow.Scalar", "relative", number_first)
declare("maximum minimum max.other min.other", "exact", two)


def without_trap(arguments: list[Argument]) -> list[Argument]:
    """PyTorch dies of SIGFPE on the lowest integer divided by -1, so such a divisor becomes -2."""
    dividend, divisor = arguments
    dividends = dividend.values if isinstance(dividend, Input) else [dividend]
    if not any(isinstance(value, int) and abs(value) >= 2**31 for value in dividends):
        return arguments
    if not isinstance(divisor, Input):
        return [dividend, -2 if divisor == -1 else divisor]
    divisor.values = [-2 if value in (-1, 2**63 - 1) else value for value in divisor.values]
    return arguments


def rounding(d: Draw) -> str | None:
    return d.usually(d.pick(["floor", "trunc", "floor", "trunc", None]), "round")


declare("div[_].Tensor_mode", "relative", lambda d: [*without_trap(two(d)), rounding(d)], weight=2)
declare("div[_].Scalar_mode", "relative", lambda d: [*without_trap(number_second(d)), rounding(d)])
declare("floor_divide floor_divide_.Tensor", "relative", lambda d: without_trap(two(d)))
declare("floor_divide[_].Scalar", "relative", lambda d: without_trap(number_second(d)))
declare("remainder[_].Tensor fmod[_].Tensor", "relative", lambda d: without_trap(two(d)))
declare("remainder[_].Scalar fmod[_].Scalar", "relative", lambda d: without_trap(number_second(d)))
declare("remainder.Scalar_Tensor", "relative", lambda d: without_trap(number_first(d)))

# `number - tensor` and its kin promote as in Python; see "number first" in docs/from-pytorch.md.
declare("add.number_first", "close", number_first, oracle=lambda a, b: b + a)
declare("sub.number_first", "close", number_first, oracle=lambda a, b: a - b)
declare("mul.number_first", "relative", number_first, oracle=lambda a, b: b * a)
declare("div.number_first", "relative", number_first, oracle=torch.div)

# Comparisons and logic

for name, mirrored in {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}.items():
    declare(f"{name}[_].Tensor", "exact", two)
    declare(f"{name}[_].Scalar", "exact", number_second)
    compare = aten(f"{mirrored}.Scalar")
    declare(f"{name}.number_first", "exact", number_first, oracle=lambda a, b, f=compare: f(b, a))

declare("logical_and[_] logical_or[_] logical_xor[_]", "exact", two)
for name in ("bitwise_and", "bitwise_or", "bitwise_xor"):
    declare(f"{name}[_].Tensor", "exact", two, WHOLE)
    declare(f"{name}[_].Scalar", "exact", number_second, WHOLE)
    declare(f"{name}.Scalar_Tensor", "exact", number_first, WHOLE)


def similar_pair(d: Draw) -> list[Input]:
    a, b = d.operands(2, mixing=0.1)
    if d.flag():
        nudge = d.pick([0, 0, 1e-6, 1e-3]) if a.dtype.is_floating_point else 0
        b = Input(a.dtype, a.sizes, [value * (1 + nudge) for value in a.values], a.strides, a.offset)
    return [a, b]


@draws("isclose allclose", "exact", defaults=3)
def isclose(d: Draw) -> list[Argument]:
    rtol, atol = d.usually(d.pick([0.0, 1e-5, 0.26]), -1.0), d.usually(d.pick([0.0, 1e-8, 1.0]), -1.0)
    return [*similar_pair(d), rtol, atol, d.flag()]


declare("equal", "exact", lambda d: [*similar_pair(d)])

# Selection


def where(d: Draw, first_is_number: bool, second_is_number: bool) -> list[Argument]:
    a, b = d.operands(2)
    condition = d.mask(d.broadcastable(a.sizes))
    return [condition, d.number() if first_is_number else a, d.number() if second_is_number else b]


declare("where.self", "exact", lambda d: where(d, False, False), weight=2)
declare("where.ScalarSelf", "exact", lambda d: where(d, True, False))
declare("where.ScalarOther", "exact", lambda d: where(d, False, True))
declare("where.Scalar", "exact", lambda d: where(d, True, True))
declare("where", "exact", one)


def masked(d: Draw, value: Input | Number) -> list[Argument]:
    shape = d.shape()
    return [
        d.tensor(shape if d.chance(0.8) else d.broadcastable(shape)),
        d.mask(d.broadcastable(shape)),
        value,
    ]


declare("masked_fill[_].Scalar", "exact", lambda d: masked(d, d.number()))
declare("masked_fill[_].Tensor", "exact", lambda d: masked(d, d.tensor(d.nearly([]), d.other_dtype(0.3))))

# Three operands

declare("lerp[_].Tensor", "close", lambda d: d.operands(3, mixing=0.05), REAL, extremes=False)
declare("lerp[_].Scalar", "close", lambda d: [*d.operands(2, 0.05), d.number()], REAL, extremes=False)
declare("addcmul[_]", "close", lambda d: [*d.operands(3, 0.15), d.factor()], defaults=1, extremes=False)
declare("addcdiv[_]", "close", lambda d: [*d.operands(3, 0.15), d.factor()], REAL, defaults=1, extremes=False)


@draws("cross", "summed", ANY, defaults=1, extremes=False)
def cross(d: Draw) -> list[Argument]:
    shape = d.shape(0, 2)
    dim = d.between(0, len(shape))
    shape.insert(dim, 3)
    other = [1 if size != 3 and d.chance(0.2) else size for size in shape]
    return [d.tensor(shape), d.like(other), d.maybe(dim if d.chance(0.8) else d.dim(len(shape)))]


@draws("cosine_similarity", "summed", REAL, defaults=2, extremes=False, weight=2)
def cosine_similarity(d: Draw) -> list[Argument]:
    a, b = d.operands(2, mixing=0.1)
    return [a, b, d.dim(max(len(a.sizes), len(b.sizes))), d.usually(d.pick([1e-8, 0.75]), 0.0, -1.0)]


# Activations


def setting(d: Draw) -> Number:
    if d.mood is Mood.SPECIAL and d.rarely():
        return d.pick([math.inf, math.nan])
    return d.pick([1, 2, 0.5, 0.1, 1.5, 0, -0.5])


declare("leaky_relu[_]", "relative", lambda d: [d.tensor(), setting(d)], REAL, defaults=1)
declare("elu[_]", "relative", lambda d: [d.tensor(), setting(d), setting(d), setting(d)], REAL, defaults=3)
declare("softplus", "close", lambda d: [d.tensor(), setting(d), d.pick([20, 1, 2.5, -1])], REAL, defaults=2)
declare("silu[_] log_sigmoid", "relative", one, REAL)
declare(
    "gelu[_]",
    "close",
    lambda d: [d.tensor(), d.usually(d.pick(["none", "tanh"]), "erf")],
    REAL,
    defaults=1,
    weight=2,
)


def hardtanh(x: Tensor, low: Number = -1, high: Number = 1) -> Tensor:
    return torch.nn.functional.hardtanh(x, low, high)


def hardtanh_(x: Tensor, low: Number = -1, high: Number = 1) -> Tensor:
    return torch.nn.functional.hardtanh(x, low, high, inplace=True)


def bounded(d: Draw) -> list[Argument]:
    low, high = sorted([d.number(), d.number()])
    return [d.tensor(), high, low] if d.rarely() else [d.tensor(), low, high]


declare("hardtanh", "exact", bounded, oracle=hardtanh, defaults=2)
declare("hardtanh_", "exact", bounded, oracle=hardtanh_, defaults=2)


@draws("prelu", "relative", REAL, extremes=False, weight=2)
def prelu(d: Draw) -> list[Argument]:
    x = d.tensor()
    return [x, d.like(d.pick([[], [1], x.sizes[1:2], x.sizes[1:2]]))]
