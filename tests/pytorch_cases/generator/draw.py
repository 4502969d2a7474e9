"""Seeded random arguments that favour edge cases, and are now and then wrong."""

import math
import random
from collections.abc import Callable, Sequence
from enum import Enum, auto
from typing import TypeVar

import torch
from calls import DTYPES, FLOATS, FORMATS, INTEGERS, Input, Number, Options, Seeded, Shape

T = TypeVar("T")

# The dtypes that an operator is meant for, each as often as it should be drawn. It meets the others rarely.
REAL = FLOATS + [torch.float32] * 2 + [torch.float64] * 2
WHOLE = [torch.bool, torch.int64, *INTEGERS]
ANY = REAL * 2 + WHOLE


class Mood(Enum):
    """What the values of one case are like."""

    PLAIN = auto()
    TIES = auto()  # few distinct values, which lie on the usual kinks
    SPECIAL = auto()  # ties, with NaN, infinities and -0
    EXTREME = auto()  # huge and tiny


KINKS = [-2.0, -1.5, -1.0, -0.5, 0.0, 0.0, 0.5, 1.0, 1.0, 2.0, 2.5, 3.0]
SPECIALS = [math.nan, math.inf, -math.inf, -0.0]


class Draw:
    """The source of one case's arguments."""

    def __init__(self, seed: str, dtypes: list[torch.dtype], extremes: bool, in_place: bool) -> None:
        self.rng = random.Random(seed)
        self.in_place = in_place
        self.mood = self.rng.choices(list(Mood), [4, 3, 2, 2 if extremes else 0])[0]
        self.dtype = self.pick(DTYPES if self.chance(0.08) else dtypes)
        self.grad = self.chance(0.7)
        self.left_out = 0  # how many trailing arguments the call will leave to their defaults

    def pick(self, choices: Sequence[T]) -> T:
        return self.rng.choice(choices)

    def between(self, low: int, high: int) -> int:
        return self.rng.randint(low, max(low, high))

    def chance(self, probability: float) -> bool:
        return self.rng.random() < probability

    def flag(self) -> bool:
        return self.chance(0.5)

    def rarely(self) -> bool:
        return self.chance(0.03)

    def usually(self, right: T, *wrong: T) -> T:
        return self.pick(wrong) if self.rarely() else right

    def maybe(self, value: T) -> T | None:
        return value if self.chance(0.65) else None

    # Shapes and dimensions

    def size(self, most: int = 4) -> int:
        return 0 if self.rarely() else self.between(1, most)

    def shape(self, least_rank: int = 0, most_rank: int = 4) -> Shape:
        rank = self.between(0, 5) if self.rarely() else self.between(least_rank, most_rank)
        if rank == 0 and self.flag():
            rank = min(1, most_rank)
        sizes = [self.size([0, 8, 4, 3, 3, 2][rank]) for _ in range(rank)]
        if 0 < rank < 3 and self.chance(0.08):  # long enough for a few SIMD vectors and a tail
            sizes[self.between(0, rank - 1)] = self.between(15, 70 // rank)
        return sizes

    def nearly(self, shape: Shape) -> Shape:
        """`shape`, or rarely one with a wrong size or rank."""
        if not self.rarely():
            return list(shape)
        wrong = self.between(0, len(shape) - 1)
        resized = [self.pick([size + 1, 1]) if d == wrong else size for d, size in enumerate(shape)]
        return self.pick([resized, resized, shape[1:], [1, *shape], [*shape, 1], []])

    def broadcastable(self, shape: Shape) -> Shape:
        if self.flag():
            return self.nearly(shape)
        return self.nearly([1 if self.chance(0.3) else n for n in shape[self.between(0, len(shape)) :]])

    def position(self, size: int) -> int:
        """In [-size, size), or rarely just outside."""
        return self.usually(self.between(-size, size - 1), size, -size - 1)

    def dim(self, rank: int) -> int:
        return self.position(max(rank, 1))

    def dims(self, rank: int, count: int | None = None) -> list[int]:
        """Distinct dimensions, rarely with one more that repeats or is out of range."""
        rank = max(rank, 1)
        count = self.between(0 if self.chance(0.15) else 1, rank) if count is None else min(count, rank)
        dims = [dim - rank * self.flag() for dim in self.rng.sample(range(rank), count)]
        return [*dims, self.between(-rank - 1, rank)] if self.rarely() else dims

    # Values

    def element(self, dtype: torch.dtype) -> Number:
        if dtype == torch.bool:
            return self.between(0, 1)
        if not dtype.is_floating_point:
            limits = torch.iinfo(dtype)
            if self.mood is Mood.EXTREME and self.flag():
                return int(self.pick([limits.min, limits.max, limits.max - 1, limits.max // 3]))
            most = 9 if self.mood is Mood.PLAIN else 2
            return self.between(max(-most, limits.min), most)
        if self.mood is Mood.SPECIAL and self.chance(0.2):
            return self.pick(SPECIALS)
        if self.mood is Mood.EXTREME and self.chance(0.6):
            limits = torch.finfo(dtype)
            widest = math.log10(limits.max)
            near = [limits.max, limits.tiny, limits.tiny / 4, 1 - limits.eps, 1 + limits.eps, 20.0, 89.0]
            far = float(f"{10 ** (widest * self.rng.uniform(-1, 0.99) ** 3):.3g}")
            return float(self.pick([1, -1]) * (self.pick(near) if self.chance(0.3) else far))
        if self.mood in (Mood.TIES, Mood.SPECIAL):
            return self.pick(KINKS)
        return round(self.rng.gauss(0, 1.5), 2)

    def real(self) -> float:
        return float(self.element(torch.float32))

    def number(self) -> Number:
        """A Scalar, usually of a kind that suits the case's dtype."""
        if self.chance(0.06):
            return self.flag()
        if self.chance(0.7 if self.dtype.is_floating_point else 0.2):
            return self.real()
        if self.mood is Mood.EXTREME and self.flag():
            return self.pick([127, 128, 255, 256, -128, -129, -255, -256, 70000, 2**31 + 5, -(2**40)])
        return self.between(-3, 4)

    def factor(self) -> Number:
        """A Scalar that scales an operand."""
        if self.dtype.is_floating_point != self.rarely():
            return self.pick([1, 0, -1, 2, 0.5, -1.5, 0.3])
        return self.usually(self.between(-2, 3), True)

    def other_dtype(self, probability: float = 0.03) -> torch.dtype:
        return self.pick(ANY) if self.chance(probability) else self.dtype

    def options(self) -> Options:
        return Options(self.dtype if self.chance(0.8) else None, self.chance(0.15))

    def memory_format(self) -> torch.memory_format | None:
        return self.maybe(self.pick(FORMATS))

    def generator(self) -> Seeded | None:
        return self.maybe(Seeded(self.between(1, 9)))

    # Tensors

    def tensor(
        self,
        shape: Shape | None = None,
        dtype: torch.dtype | None = None,
        element: Callable[[], Number] | None = None,
        grad: bool = True,
    ) -> Input:
        """A tensor that is contiguous, permuted, channels-last, sliced or expanded."""
        sizes = self.shape() if shape is None else list(shape)
        dtype = dtype or self.dtype
        strides, offset = (self.strides(sizes), self.pick([0, 0, 1])) if self.chance(0.4) else (None, 0)
        count = math.prod(sizes)
        if strides is not None and count > 0:
            count = 1 + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
        values = [element() if element else self.element(dtype) for _ in range(count + offset)]
        values = [as_element(value, dtype) for value in values]
        grad = grad and self.grad and dtype.is_floating_point and self.chance(0.85)
        return Input(dtype, sizes, values, strides, offset, grad)

    def strides(self, sizes: Shape) -> Shape:
        rank = len(sizes)
        innermost_first = list(reversed(range(rank)))
        if rank == 4 and self.chance(0.6):
            innermost_first = [1, 3, 2, 0]
        elif self.flag():
            self.rng.shuffle(innermost_first)
        odd_dim, step = self.between(0, rank - 1), self.pick([1, 1, 2, 0])
        strides, span = [0] * rank, 1
        for dim in innermost_first:
            strides[dim] = span * (step if dim == odd_dim else 1)
            span = max(span, strides[dim] * sizes[dim])
        return strides

    def like(self, shape: Shape, grad: bool = True) -> Input:
        """A further operand that should have this shape and the case's dtype."""
        return self.tensor(self.nearly(shape), self.other_dtype(), grad=grad)

    def operands(self, count: int, mixing: float = 0.3) -> list[Input]:
        """Tensors that broadcast together; in place, usually to the shape of the first."""
        shape = self.shape()
        first = self.tensor(
            shape if self.chance(0.95 if self.in_place else 0.7) else self.broadcastable(shape)
        )
        rest = [self.tensor(self.broadcastable(shape), self.other_dtype(mixing)) for _ in range(count - 1)]
        return [first, *rest]

    def mask(self, shape: Shape) -> Input:
        dtype = self.usually(torch.bool, torch.uint8, torch.int64, torch.float32)
        return self.tensor(shape, dtype, self.flag, grad=False)

    def indices(self, shape: Shape, size: int, negative: bool = False) -> Input:
        """Indices into a dimension of `size`; rarely of another dtype, or partly out of range."""
        low = -size if negative else 0
        low, high = self.usually((low, size - 1), (low - 1, size - 1), (low, size))
        dtype = torch.int32 if self.chance(0.1) else self.usually(torch.int64, torch.int16, torch.float32)
        return self.tensor(shape, dtype, lambda: self.between(low, high), grad=False)


def as_element(value: Number, dtype: torch.dtype) -> Number:
    """`value` as a number that `dtype` can hold."""
    if dtype.is_floating_point:
        return float(value)
    whole = int(value) if math.isfinite(value) else 0
    if dtype == torch.bool:
        return int(whole != 0)
    limits = torch.iinfo(dtype)
    return int(min(max(whole, limits.min), limits.max))


def size_at(shape: Shape, dim: int) -> int:
    """The size of a dimension that may be out of range."""
    return shape[dim % len(shape)] if shape else 1


def resized(shape: Shape, dim: int, size: int) -> Shape:
    return [size if d == dim % len(shape) else old for d, old in enumerate(shape)]
