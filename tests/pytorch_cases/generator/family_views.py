"""Views, and the operators that give one where they can."""

import math

import torch
from calls import Argument, Input, Shape
from draw import ANY, Draw, size_at
from overloads import declare, draws


def factors(d: Draw, count: int) -> Shape:
    """Sizes whose product is `count`; one may be -1, and rarely they are wrong."""
    sizes = []
    for _ in range(d.between(0, 3)):
        size = d.pick([n for n in range(1, max(count, 3) + 1) if count % n == 0])
        sizes.append(size)
        count //= size
    if count != 1 or d.flag():
        sizes.append(count)
    d.rng.shuffle(sizes)
    if sizes and d.chance(0.3):
        sizes[d.between(0, len(sizes) - 1)] = -1
    return d.usually(sizes, [*sizes, 2], [*sizes, -1], [*sizes, -2], [*sizes, 0])


def with_dim(d: Draw) -> tuple[Input, int, int]:
    """A tensor, one of its dimensions, and that dimension's size."""
    x = d.tensor(d.shape(1, 4))
    dim = d.dim(len(x.sizes))
    return x, dim, size_at(x.sizes, dim)


def tensor_and_dims(d: Draw, count: int) -> list[Argument]:
    x = d.tensor()
    return [x, *(d.dim(len(x.sizes)) for _ in range(count))]


@draws("view reshape", "exact", weight=3)
def view(d: Draw) -> list[Argument]:
    x = d.tensor()
    return [x, factors(d, math.prod(x.sizes))]


@draws("view_as reshape_as", "exact")
def view_as(d: Draw) -> list[Argument]:
    x, sizes = view(d)
    return [x, d.tensor([abs(size) for size in sizes], d.pick(ANY), lambda: 0, grad=False)]


@draws("view.dtype", "exact", weight=2)
def view_bits(d: Draw) -> list[Argument]:
    # Small whole numbers: no bit pattern of theirs is a NaN. Bools are left out, as most bytes are none.
    x = d.tensor(
        [*d.shape(0, 2), d.pick([1, 2, 4, 8])] if d.chance(0.9) else [], element=lambda: d.between(0, 4)
    )
    return [x, d.pick([dtype for dtype in ANY if dtype != torch.bool])]


@draws("unflatten.int", "exact")
def unflatten(d: Draw) -> list[Argument]:
    x, dim, size = with_dim(d)
    return [x, dim, factors(d, size)]


declare("flatten.using_ints", "exact", lambda d: tensor_and_dims(d, 2), defaults=2, weight=2)
declare("transpose.int transpose_ movedim.int", "exact", lambda d: tensor_and_dims(d, 2))
declare("squeeze[_] mT", "exact", lambda d: [d.tensor()])
declare("squeeze[_].dim", "exact", lambda d: tensor_and_dims(d, 1))
declare("unbind.int", "exact", lambda d: tensor_and_dims(d, 1), defaults=1)
declare("t[_]", "exact", lambda d: [d.tensor(d.shape(0, 2))])


@draws("squeeze[_].dims", "exact")
def squeeze(d: Draw) -> list[Argument]:
    x = d.tensor()
    return [x, d.dims(len(x.sizes))]


@draws("unsqueeze[_]", "exact")
def unsqueeze(d: Draw) -> list[Argument]:
    x = d.tensor()
    return [x, d.dim(len(x.sizes) + 1)]


@draws("permute", "exact")
def permute(d: Draw) -> list[Argument]:
    x = d.tensor()
    return [x, d.dims(len(x.sizes), d.usually(len(x.sizes), 1))]


@draws("movedim.intlist", "exact")
def movedim(d: Draw) -> list[Argument]:
    x = d.tensor()
    source = d.dims(len(x.sizes))
    return [x, source, d.dims(len(x.sizes), len(source))]


@draws("expand", "exact", defaults=1, weight=2)
def expand(d: Draw) -> list[Argument]:
    shape = d.shape()
    return [
        d.tensor(d.broadcastable(shape)),
        [-1 if d.chance(0.15) else d.usually(n, -2) for n in shape],
        False,
    ]


@draws("expand_as", "exact")
def expand_as(d: Draw) -> list[Argument]:
    shape = d.shape()
    return [d.tensor(d.broadcastable(shape)), d.tensor(shape, d.pick(ANY), lambda: 0, grad=False)]


@draws("narrow", "exact")
def narrow(d: Draw) -> list[Argument]:
    x, dim, size = with_dim(d)
    start = d.position(size)
    return [x, dim, start, d.usually(d.between(0, size - start % max(size, 1)), -1, size + 1)]


@draws("narrow.Tensor", "exact")
def narrow_from_tensor(d: Draw) -> list[Argument]:
    x, dim, size = with_dim(d)
    return [x, dim, d.indices(d.nearly([]), size, negative=True), d.between(0, 2)]


@draws("select.int", "exact")
def select(d: Draw) -> list[Argument]:
    x, dim, size = with_dim(d)
    return [x, dim, d.position(size)]


def random_slice(d: Draw, size: int) -> slice:
    start, stop = (d.maybe(d.usually(d.between(-size - 1, size + 1), 2**62, -(2**62))) for _ in range(2))
    return slice(start, stop, d.usually(d.pick([1, 1, 2, 3]), 0, -1))


@draws("slice.Tensor", "exact", defaults=4, weight=2)
def sliced(d: Draw) -> list[Argument]:
    x, dim, size = with_dim(d)
    part = random_slice(d, size)
    return [x, dim, part.start, part.stop, part.step]


@draws("split.Tensor chunk", "exact", defaults=1)
def split(d: Draw) -> list[Argument]:
    x, dim, size = with_dim(d)
    return [x, d.usually(d.between(1, size + 1), 0, -1), dim]


@draws("split.sizes split_with_sizes", "exact", defaults=1)
def split_with_sizes(d: Draw) -> list[Argument]:
    x, dim, size = with_dim(d)
    cuts = [0, *sorted(d.between(0, size) for _ in range(d.between(0, 2))), size]
    sizes = [end - start for start, end in zip(cuts, cuts[1:], strict=False)]
    return [x, d.usually(sizes, [*sizes, 1], [*sizes, 1, -1], []), dim]


@draws("diagonal", "exact", defaults=3, weight=2)
def diagonal(d: Draw) -> list[Argument]:
    x = d.tensor(d.shape(2, 4))
    first, second, *_ = [*d.dims(len(x.sizes), 2), 0]
    return [x, d.usually(d.between(-2, 2), 9, -9), d.usually(first, second, 5), second]


@draws("unfold", "exact", weight=2)
def unfold(d: Draw) -> list[Argument]:
    x, dim, size = with_dim(d)
    return [x, dim, d.usually(d.between(1, size), 0, -1, size + 1), d.usually(d.between(1, 3), 0, -1)]
