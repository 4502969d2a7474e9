"""Operators that move elements into a new tensor."""

from calls import Argument
from draw import Draw, resized, size_at
from overloads import Range, declare, draws
from torch import Tensor


@draws("cat", "exact", defaults=1, weight=3)
def cat(d: Draw) -> list[Argument]:
    shape = d.shape(1, 4)
    dim = d.dim(len(shape))
    shapes = [d.usually(d.nearly(resized(shape, dim, d.size(3))), [0]) for _ in range(d.size(3))]
    return [[d.tensor(each, d.other_dtype(0.2)) for each in shapes], dim]


@draws("stack", "exact", defaults=1, weight=2)
def stack(d: Draw) -> list[Argument]:
    shape = d.shape(0, 3)
    return [[d.tensor(d.nearly(shape), d.other_dtype(0.2)) for _ in range(d.size(3))], d.dim(len(shape) + 1)]


@draws("repeat", "exact")
def repeat(d: Draw) -> list[Argument]:
    x = d.tensor(d.shape(0, 3))
    count = len(x.sizes) + d.usually(d.between(0, 1), -1)
    return [x, [d.usually(d.size(2), -1) for _ in range(count)]]


def counts(d: Draw, length: int) -> Argument:
    return d.indices(d.nearly([length]), 3)


def output_size(d: Draw, total: int) -> int | None:
    return d.usually(total, total + 1) if d.chance(0.3) else None


@draws("repeat_interleave.Tensor", "exact", defaults=1)
def repeated_positions(d: Draw) -> list[Argument]:
    repeats = counts(d, d.size(5))
    return [repeats, output_size(d, int(sum(repeats.values)))]


@draws("repeat_interleave.self_Tensor", "exact", defaults=2, weight=2)
def repeat_interleave(d: Draw) -> list[Argument]:
    x = d.tensor(d.shape(0, 3))
    dim = d.dim(len(x.sizes))
    repeats = counts(d, d.pick([1, size_at(x.sizes, dim), size_at(x.sizes, dim)]))
    return [x, repeats, d.maybe(dim), output_size(d, int(sum(repeats.values)))]


@draws("repeat_interleave.self_int", "exact", defaults=2)
def repeat_each(d: Draw) -> list[Argument]:
    x = d.tensor(d.shape(0, 3))
    dim, repeats = d.dim(len(x.sizes)), d.usually(d.size(3), -1)
    return [x, repeats, d.maybe(dim), output_size(d, max(repeats, 0) * size_at(x.sizes, dim))]


@draws("flip", "exact")
def flip(d: Draw) -> list[Argument]:
    x = d.tensor()
    return [x, d.dims(len(x.sizes))]


@draws("roll", "exact", defaults=1, weight=2)
def roll(d: Draw) -> list[Argument]:
    x = d.tensor()
    dims = [d.dim(len(x.sizes)) for _ in range(d.between(0, 2))]
    return [x, [d.between(-7, 7) for _ in range(d.usually(max(len(dims), 1), 0, 3))], dims]


declare("tril[_] triu[_]", "exact", lambda d: [d.tensor(d.shape(2, 4)), d.between(-4, 4)], defaults=1)


@draws("pixel_shuffle", "exact")
def pixel_shuffle(d: Draw) -> list[Argument]:
    n = d.between(1, 2)
    return [d.like([*d.shape(0, 1)[:1], n * n * d.size(2), d.size(2), d.size(2)]), d.usually(n, 0, -1, 3)]


@draws("pixel_unshuffle", "exact")
def pixel_unshuffle(d: Draw) -> list[Argument]:
    n = d.between(1, 2)
    return [d.like([*d.shape(0, 1)[:1], d.size(2), n * d.size(2), n * d.size(2)]), d.usually(n, 0, -1, 3)]


@draws("pad_sequence", "exact", defaults=3, weight=2)
def pad_sequence(d: Draw) -> list[Argument]:
    trailing = [d.size(2) for _ in range(d.between(0, 2))]
    sequences = [d.like([d.size(), *trailing]) for _ in range(d.size(3))]
    return [sequences, d.flag(), d.real(), d.usually(d.pick(["left", "right"]), "both")]


def amounts(d: Draw, dims: int) -> list[int]:
    return [d.pick([0, 0, 1, 1, 1, 2, 2, -1]) for _ in range(2 * dims + d.usually(0, 1, 2))]


@draws("constant_pad_nd", "exact", defaults=1)
def constant_pad(d: Draw) -> list[Argument]:
    x = d.tensor(d.shape(0, 3))
    return [x, amounts(d, d.between(0, min(len(x.sizes), 2))), d.number()]


def unwritten(x: Tensor, pad: list[int], mode: str = "constant", *_: object) -> Range | None:
    """A circle that wraps around more than cropping has left stays uninitialised in PyTorch."""
    pairs = zip(reversed(x.shape), pad[::2], pad[1::2], strict=False)
    too_far = any(max(a, b) > size + min(a, 0) + min(b, 0) for size, a, b in pairs)
    return Range() if mode == "circular" and too_far else None


@draws("pad", "exact", defaults=2, weight=5, random=unwritten)
def pad(d: Draw) -> list[Argument]:
    mode = d.usually(d.pick(["constant", "reflect", "replicate", "circular"]), "mirror")
    dims = d.pick([1, 1, 2, 2, 3])
    shape = [d.size(2) for _ in range(d.between(1, 2))] + [d.size(5 - dims) + d.flag() for _ in range(dims)]
    value = d.maybe(d.real()) if mode == "constant" else d.usually(None, 0.0, 1.0)
    return [d.like(shape), amounts(d, dims), mode, value]
