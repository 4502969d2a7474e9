"""Linear algebra. Its matrices are well conditioned, so that two correct answers agree closely."""

import math

import torch
from calls import Argument, Input, Shape
from draw import REAL, Draw
from overloads import declare, draws
from torch import Tensor

WIDE = [torch.float32, torch.float64]


def side(d: Draw) -> int:
    return d.between(5, 9) if d.rarely() else d.size()


def batch(d: Draw) -> Shape:
    return [d.size(3) for _ in range(d.pick([0, 0, 1, 1, 2]))]


def stored(d: Draw, values: Tensor, digits: int = 3) -> Input:
    """By rows or by columns."""
    by_columns = d.chance(0.3)
    order = (values.mT if by_columns else values).contiguous()
    elements = [round(value, digits) for value in order.flatten().tolist()]
    if not d.dtype.is_floating_point:
        elements = [int(value != 0) for value in elements]
    strides = list(order.mT.stride()) if by_columns and elements else None
    grad = d.grad and d.dtype.is_floating_point and d.chance(0.9)
    return Input(d.dtype, list(values.shape), elements, strides, 0, grad)


def noise(d: Draw, sizes: Shape) -> Tensor:
    return torch.tensor([d.rng.gauss(0, 1) for _ in range(math.prod(sizes))], dtype=torch.float64).view(sizes)


def spread(count: int) -> Tensor:
    """Singular values or eigenvalues that lie well apart."""
    return 1 + 0.75 * torch.arange(count, dtype=torch.float64)


def general(d: Draw, batches: Shape, rows: int, columns: int, rank: int | None = None) -> Input:
    u, _, vh = torch.linalg.svd(noise(d, [*batches, rows, columns]), full_matrices=False)
    values = spread(min(rows, columns))
    values[len(values) if rank is None else rank :] = 0
    return stored(d, u * values @ vh, 3 if rank is None else 15)


def square(d: Draw, batches: Shape | None = None, size: int | None = None) -> Input:
    size = side(d) if size is None else size
    return general(d, batch(d) if batches is None else batches, size, size + d.rarely())


def symmetric(d: Draw, upper: bool, definite: bool) -> Input:
    """The triangle that is not to be read holds noise."""
    size = side(d)
    other = noise(d, [*batch(d), size, size])
    vectors = torch.linalg.qr(noise(d, list(other.shape))).Q
    whole = vectors * (spread(size) - (0 if definite else 2)) @ vectors.mT
    return stored(d, whole.triu() + other.tril(-1) if upper else whole.tril() + other.triu(1))


def triangular(d: Draw, batches: Shape, size: int) -> Input:
    return stored(d, noise(d, [*batches, size, size]).clamp(-1, 1) / 2 + torch.diag(spread(size) + 1))


def rectangle(d: Draw) -> Input:
    return general(d, batch(d), side(d), side(d))


def with_regular_square(d: Draw) -> Input:
    """The gradients of a wide matrix's LU and QR factors divide by its leading square."""
    batches, rows, columns = batch(d), side(d), side(d)
    count = min(rows, columns)
    u, _, vh = torch.linalg.svd(noise(d, [*batches, rows, count]), full_matrices=False)
    return stored(d, torch.cat([u * spread(count) @ vh, noise(d, [*batches, rows, columns - count])], -1))


def sides(d: Draw, batches: Shape, size: int, left: bool) -> Input:
    count = d.size(3)
    return stored(d, noise(d, [*d.broadcastable(batches), *([size, count] if left else [count, size])]))


@draws("linalg_solve", "summed", WIDE, defaults=1, weight=3)
def solve(d: Draw) -> list[Argument]:
    batches, size, left = batch(d), side(d), d.left_out > 0 or d.flag()
    a = square(d, batches, size)
    if d.chance(0.3):
        vectors = noise(d, d.pick([[size], [*batches, size]]))
        return [a, d.tensor(list(vectors.shape), element=lambda: round(d.rng.gauss(0, 1), 2)), left]
    return [a, sides(d, batches, size, left), left]


@draws("linalg_solve_triangular", "summed", WIDE, defaults=2, weight=3)
def solve_triangular(d: Draw) -> list[Argument]:
    batches, size, left = batch(d), side(d), d.left_out == 2 or d.flag()
    return [
        triangular(d, d.broadcastable(batches), size),
        sides(d, batches, size, left),
        d.flag(),
        left,
        d.flag(),
    ]


def one_triangle(factor: Tensor, upper: bool) -> Tensor:
    """PyTorch reads one triangle of a factor, but gives the other a gradient too."""
    return factor.triu() if upper else factor.tril()


def cholesky_solve(b: Tensor, factor: Tensor, upper: bool = False) -> Tensor:
    return torch.cholesky_solve(b, one_triangle(factor, upper), upper)


def cholesky_inverse(factor: Tensor, upper: bool = False) -> Tensor:
    return torch.cholesky_inverse(one_triangle(factor, upper), upper)


@draws("cholesky_solve", "summed", WIDE, cholesky_solve, defaults=1, weight=2)
def with_factor(d: Draw) -> list[Argument]:
    batches, size = batch(d), side(d)
    return [sides(d, batches, size, True), triangular(d, d.broadcastable(batches), size), d.flag()]


declare(
    "cholesky_inverse",
    "summed",
    lambda d: [triangular(d, batch(d), side(d)), d.flag()],
    WIDE,
    cholesky_inverse,
    defaults=1,
)
declare(
    "linalg_inv inverse linalg_det det linalg_slogdet slogdet logdet", "summed", lambda d: [square(d)], WIDE
)
declare("linalg_matrix_exp matrix_exp", "summed", lambda d: [square(d)], WIDE)
declare("linalg_matrix_power matrix_power", "summed", lambda d: [square(d), d.between(-3, 5)], WIDE)
declare("linalg_lu_factor", "summed", lambda d: [with_regular_square(d), True], WIDE, defaults=1, weight=3)
declare("linalg_svdvals", "summed", lambda d: [rectangle(d)], WIDE)


@draws("linalg_cholesky", "summed", WIDE, defaults=1, weight=2)
def cholesky(d: Draw) -> list[Argument]:
    upper = d.left_out == 0 and d.flag()
    return [symmetric(d, upper, definite=d.chance(0.9)), upper]


@draws("linalg_qr", "summed", WIDE, defaults=1, weight=3)
def qr(d: Draw) -> list[Argument]:
    return [with_regular_square(d), d.usually(d.pick(["reduced", "reduced", "complete", "r"]), "raw")]


def signs_of(vectors: Tensor, dim: int) -> Tensor:
    """A vector's sign is free. Tenon makes its largest element positive."""
    if vectors.size(dim) == 0:
        return vectors.detach().sum(dim, keepdim=True)
    return vectors.detach().gather(dim, vectors.abs().argmax(dim, keepdim=True)).sign()


def eigh(a: Tensor, uplo: str = "L") -> tuple[Tensor, Tensor]:
    values, vectors = torch.linalg.eigh(a, uplo)
    return values, vectors * signs_of(vectors, -2)


@draws("linalg_eigh", "summed", WIDE, eigh, defaults=1, weight=3)
@draws("linalg_eigvalsh", "summed", WIDE, defaults=1)
def with_triangle(d: Draw) -> list[Argument]:
    upper = d.left_out == 0 and d.flag()
    return [symmetric(d, upper, definite=False), d.usually("U" if upper else "L", "both")]


def svd(a: Tensor, full_matrices: bool = True) -> tuple[Tensor, Tensor, Tensor]:
    u, values, vh = torch.linalg.svd(a, full_matrices)
    signs = signs_of(vh, -1)
    return u * signs.mT, values, vh * signs


@draws("linalg_svd", "summed", WIDE, svd, defaults=1, weight=3)
def with_unique_vectors(d: Draw) -> list[Argument]:
    full, size = d.left_out > 0 or d.chance(0.2), side(d)
    return [general(d, batch(d), size, size if full else side(d)), full]


def pinv(a: Tensor, atol: float | None = None, rtol: float | None = None, hermitian: bool = False) -> Tensor:
    """PyTorch's gradient reads the triangle that its result ignores."""
    whole = a + (a.tril(-1).mT - a.triu(1)).detach() if hermitian else a
    return torch.linalg.pinv(whole, atol=atol, rtol=rtol, hermitian=hermitian)


@draws("linalg_pinv.atol_rtol_float", "summed", WIDE, pinv, defaults=3, weight=3)
@draws("linalg_matrix_rank.atol_rtol_float", "exact", WIDE, defaults=3)
def with_tolerances(d: Draw) -> list[Argument]:
    if d.left_out == 0 and d.chance(0.3):
        return [symmetric(d, upper=False, definite=True), None, None, True]
    atol, rtol = d.maybe(0.1), d.maybe(0.05) if d.left_out < 2 else None
    rank = d.between(1, 3) if d.left_out < 3 and (atol or rtol) else None
    return [general(d, batch(d), side(d), side(d), rank), atol, rtol, False]


def lstsq(a: Tensor, b: Tensor, rcond: float | None = None) -> tuple[Tensor, ...]:
    """The driver that gives all four results. PyTorch gives the residuals no gradient."""
    solution, residuals, ranks, values = torch.linalg.lstsq(a, b, rcond, driver="gelsd")
    if residuals.numel() > 0:
        by_vectors = b.dim() < a.dim()
        errors = a @ solution.unsqueeze(-1) - b.unsqueeze(-1) if by_vectors else a @ solution - b
        residuals = errors.square().sum(-2)
    return solution, residuals if residuals.numel() > 0 else residuals.detach(), ranks, values


@draws("linalg_lstsq", "summed", WIDE, lstsq, defaults=1, weight=3)
def least_squares(d: Draw) -> list[Argument]:
    batches, rows = [d.between(1, 2) for _ in range(d.between(0, 2))], d.between(1, 5)
    b = stored(d, noise(d, [*batches, rows, d.between(1, 3)]))
    return [general(d, batches, rows, d.between(1, 4)), b, d.maybe(0.01)]


def wider(d: Draw) -> torch.dtype | None:
    return d.pick([None, None, None, torch.float64, torch.float32])


@draws("linalg_vector_norm", "summed", REAL, defaults=4, extremes=False, weight=2)
def vector_norm(d: Draw) -> list[Argument]:
    x = d.tensor()
    order = d.pick([2, 2, 1, 0, 3, 1.5, -1, math.inf, -math.inf])
    return [x, order, d.maybe(d.dims(len(x.sizes))), d.flag(), wider(d)]


def matrix_dims(d: Draw, a: Input) -> list[int]:
    return d.usually(d.pick([[-2, -1], [-1, -2], [len(a.sizes) - 2, -1]]), [0], [-1, -1])


def matrix_order(d: Draw) -> float:
    return d.usually(d.pick([1, -1, 2, -2, math.inf, -math.inf]), 3, 0)


@draws("linalg_matrix_norm", "summed", WIDE, defaults=3, weight=2)
def matrix_norm(d: Draw) -> list[Argument]:
    a = rectangle(d)
    return [a, matrix_order(d), matrix_dims(d, a), d.flag(), wider(d)]


@draws("linalg_matrix_norm.str_ord", "summed", WIDE, defaults=4)
def named_matrix_norm(d: Draw) -> list[Argument]:
    a = rectangle(d)
    return [a, d.usually(d.pick(["fro", "nuc"]), "max"), matrix_dims(d, a), d.flag(), wider(d)]


@draws("linalg_norm", "summed", WIDE, defaults=4, weight=2)
def either_norm(d: Draw) -> list[Argument]:
    a = rectangle(d)
    return [a, d.maybe(matrix_order(d)), d.maybe(d.pick([[-1], matrix_dims(d, a)])), d.flag(), wider(d)]


declare("pinverse", "summed", lambda d: [rectangle(d), 0.01], WIDE, defaults=1)
declare("linalg_cond", "summed", lambda d: [square(d), d.maybe(matrix_order(d))], WIDE, defaults=1)
declare(
    "linalg_cross",
    "summed",
    lambda d: [d.like([3, 3]), d.like([3, 3]), d.dim(2)],
    REAL,
    defaults=1,
    extremes=False,
)
declare("linalg_diagonal", "exact", lambda d: [d.tensor(d.shape(2, 3)), d.between(-2, 2), 0, -1], defaults=3)
declare(
    "linalg_vecdot",
    "summed",
    lambda d: [d.like([3, 2]), d.like(d.pick([[3, 2], [2]])), d.dim(2)],
    REAL,
    defaults=1,
    extremes=False,
)


def lu_solve(factors: Tensor, pivots: Tensor, b: Tensor, left: bool = True, adjoint: bool = False) -> Tensor:
    """PyTorch steps through the pivots by the stride of a dimension of size 1, which may be anything."""
    dense = pivots.flatten().clone().view(pivots.shape)
    return torch.linalg.lu_solve(factors, dense, b, left=left, adjoint=adjoint)


@draws("linalg_lu_solve", "summed", WIDE, lu_solve, defaults=2, weight=2)
def with_pivots(d: Draw) -> list[Argument]:
    batches, size, left = batch(d), side(d), d.left_out == 2 or d.flag()
    pivots = d.tensor([*batches, size], torch.int32, lambda: d.between(1, size))
    return [triangular(d, batches, size), pivots, sides(d, batches, size, left), left, d.flag()]


@draws("linalg_multi_dot", "summed", REAL, extremes=False, weight=2)
def chain(d: Draw) -> list[Argument]:
    lengths = [d.size() for _ in range(d.usually(d.between(3, 5), 2))]
    shapes = [lengths[i : i + 2] for i in range(len(lengths) - 1)]
    shapes[0], shapes[-1] = shapes[0][d.chance(0.3) :], shapes[-1][: 2 - d.chance(0.3)]
    return [[d.like(shape) for shape in shapes]]
