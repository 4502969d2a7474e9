"""Matrix products."""

from calls import Argument, Shape
from draw import Draw
from overloads import declare, draws


def side(d: Draw) -> int:
    return d.between(7, 18) if d.rarely() else d.size()


def factors(d: Draw, batch: Shape) -> list[Argument]:
    inner = side(d)
    return [d.like([*batch, side(d), inner]), d.like([*batch, inner, side(d)])]


def with_addend(d: Draw, batch: Shape) -> list[Argument]:
    a, b = factors(d, batch)
    shape = [*batch, *a.sizes[-2:-1], *b.sizes[-1:]]
    addend = d.like(shape if d.in_place and d.chance(0.9) else d.broadcastable(shape))
    return [addend, a, b, d.factor(), d.factor()]


def vectors(d: Draw, first: int, second: int) -> list[Argument]:
    return [d.like([first]), d.tensor(d.nearly([second]), d.other_dtype(0.1))]


declare("mm", "summed", lambda d: factors(d, []), extremes=False, weight=2)
declare("bmm", "summed", lambda d: factors(d, [d.size(3)]), extremes=False, weight=2)
declare("addmm[_]", "summed", lambda d: with_addend(d, []), defaults=2, extremes=False, weight=2)
declare("baddbmm[_]", "summed", lambda d: with_addend(d, [d.size(2)]), defaults=2, extremes=False, weight=2)
declare("dot", "summed", lambda d: vectors(d, *[side(d)] * 2), extremes=False)
declare("outer", "relative", lambda d: vectors(d, side(d), d.size()), extremes=False)


@draws("matmul", "summed", extremes=False, weight=5)
def matmul(d: Draw) -> list[Argument]:
    batch, inner = [d.size(2) for _ in range(d.between(0, 2))], side(d)
    left = [inner] if d.chance(0.2) else [*d.broadcastable(batch), d.size(3), inner]
    right = [inner] if d.chance(0.2) else [*d.broadcastable(batch), inner, d.size(3)]
    return [d.like(left), d.like(right)]


@draws("linear", "summed", defaults=1, extremes=False, weight=4)
def linear(d: Draw) -> list[Argument]:
    inputs, outputs = side(d), d.size()
    x = d.like([*(d.size(3) for _ in range(d.between(0, 2))), inputs])
    return [x, d.like([outputs, inputs]), d.maybe(d.like([outputs]))]


@draws("einsum", "summed", defaults=1, extremes=False, weight=8)
def einsum(d: Draw) -> list[Argument]:
    sizes = {letter: d.size(3) for letter in "ijkB"}
    batch = [d.size(2) for _ in range(d.between(0, 2))]
    has_ellipsis = d.chance(0.3)
    terms, operands = [], []
    for _ in range(d.pick([1, 2, 2, 2, 3])):
        letters = [d.pick(list(sizes)) for _ in range(d.between(0, 3))]
        shapes = [[1 if d.chance(0.05) else sizes[letter]] for letter in letters]
        if has_ellipsis and d.chance(0.8):
            place = d.between(0, len(letters))
            letters.insert(place, "...")
            shapes.insert(place, d.broadcastable(batch))
        terms.append("".join(letters))
        operands.append(d.like([size for shape in shapes for size in shape]))
    equation = d.pick([",", ", "]).join(terms)
    if d.chance(0.7):
        kept = [letter for letter in [*sizes, "..."] if letter in equation and d.chance(0.6)]
        d.rng.shuffle(kept)
        equation += "->" + "".join(kept)
    wrong = [equation + ending for ending in ("z", ",i", "ii", ".", "-", "1", "......")]
    return [d.usually(equation, *wrong), operands, None]
