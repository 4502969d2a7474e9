"""The rarer losses, activations and layers, which Tenon mostly composes from other operators."""

import math

import torch
from calls import Argument, Input, Number, Shape
from draw import REAL, Draw
from family_losses import reduction, shares, weights
from overloads import Drawer, Range, declare, draws
from torch import Tensor
from torch.nn import functional


def loss(name: str, draw: Drawer, fields: str) -> None:
    def oracle(*arguments: Argument) -> object:
        tensors = 2 + (name.split("_")[0] in ("margin", "cosine", "triplet", "gaussian"))
        options = dict(zip(fields.split(), arguments[tensors:], strict=False))
        return getattr(functional, name)(*arguments[:tensors], **options)

    declare(name, "summed", draw, REAL, oracle, defaults=len(fields.split()), extremes=False)


def signs(d: Draw, shape: Shape) -> Input:
    dtype = torch.int64 if d.chance(0.3) or not d.dtype.is_signed else d.dtype
    return d.tensor(d.nearly(shape), dtype, lambda: d.pick([1, -1]), grad=False)


def margin(d: Draw) -> float:
    return d.pick([1.0, 0.5, 2.0, 0.0, -0.25] if d.flag() else [1.0, 0.3])


def margin_ranking(d: Draw) -> list[Argument]:
    shape = d.shape(0, 3)
    return [d.tensor(shape), d.tensor(d.nearly(shape)), signs(d, shape), margin(d), reduction(d)]


def signed(d: Draw) -> list[Argument]:
    shape = d.shape(0, 3)
    return [d.tensor(shape), signs(d, d.broadcastable(shape))]


def cosine_embedding(d: Draw) -> list[Argument]:
    shape = d.shape(1, 2)
    return [d.tensor(shape), d.tensor(d.nearly(shape)), signs(d, shape[:-1]), margin(d), reduction(d)]


def scores(d: Draw) -> Shape:
    return [d.size(), d.size(5)] if d.chance(0.8) else [d.size(5)]


def multi_margin(d: Draw) -> list[Argument]:
    shape = scores(d)
    target = d.indices(d.nearly(shape[:-1]), shape[-1])
    weight = d.maybe(d.tensor(d.nearly(shape[-1:]), grad=False))
    return [d.tensor(shape), target, d.usually(d.pick([1, 2]), 3), margin(d), weight, reduction(d)]


def multilabel_margin(d: Draw) -> list[Argument]:
    shape = scores(d)
    low, high = d.usually((-1, shape[-1] - 1), (-2, shape[-1] - 1), (-1, shape[-1]))
    target = d.tensor(d.nearly(shape), d.usually(torch.int64, torch.int32), lambda: d.between(low, high))
    return [d.tensor(shape), target, reduction(d)]


def multilabel_soft_margin(d: Draw) -> list[Argument]:
    shape = scores(d)
    return [d.tensor(shape), shares(d, shape), weights(d, shape[-1:]), reduction(d)]


def triplet(d: Draw, *norm: float) -> list[Argument]:
    shape = d.shape(1, 3)
    return [*(d.tensor(d.nearly(shape)) for _ in range(3)), margin(d), *norm, d.flag(), reduction(d)]


def positive(d: Draw, shape: Shape) -> Input:
    low = d.usually(0, -1)
    return d.tensor(shape, element=lambda: d.between(low, 12) / 4)


def poisson(d: Draw) -> list[Argument]:
    shape, log_input = d.shape(0, 3), d.flag() or d.left_out == 4
    x = d.tensor(shape) if log_input else positive(d, shape)
    return [x, positive(d, d.broadcastable(shape)), log_input, d.flag(), d.pick([1e-8, 0.1]), reduction(d)]


def gaussian(d: Draw) -> list[Argument]:
    shape = d.shape(1, 3)
    var = positive(d, d.nearly(d.pick([shape, shape, shape[:-1], [*shape[:-1], 1], [1, *shape[1:]]])))
    return [
        d.tensor(shape),
        d.tensor(d.broadcastable(shape)),
        var,
        d.flag(),
        d.pick([1e-6, 0.5]),
        reduction(d),
    ]


loss("margin_ranking_loss", margin_ranking, "margin reduction")
loss("hinge_embedding_loss", lambda d: [*signed(d), margin(d), reduction(d)], "margin reduction")
loss("cosine_embedding_loss", cosine_embedding, "margin reduction")
loss("soft_margin_loss", lambda d: [*signed(d), reduction(d)], "reduction")
loss("multi_margin_loss", multi_margin, "p margin weight reduction")
loss("multilabel_margin_loss", multilabel_margin, "reduction")
loss("multilabel_soft_margin_loss", multilabel_soft_margin, "weight reduction")
loss(
    "triplet_margin_loss",
    lambda d: triplet(d, d.pick([2.0, 1.0, 3.0]), d.pick([1e-6, 0.1])),
    "margin p eps swap reduction",
)
loss("triplet_margin_with_distance_loss", triplet, "margin swap reduction")
loss("poisson_nll_loss", poisson, "log_input full eps reduction")
loss("gaussian_nll_loss", gaussian, "full eps reduction")


def ctc(d: Draw, lengths_are_tensors: bool) -> list[Argument]:
    """PyTorch reads out of bounds for a label that is no class and for strided labels, so none is drawn."""
    batch = [d.between(1, 3)] if d.chance(0.85) else []
    count, classes = (batch or [1])[0], d.between(2, 5)
    frames, longest = d.pick([(d.between(1, 8), 3), (d.between(1, 8), 3), (24, 10)])
    blank = 0 if d.left_out == 3 else d.usually(d.between(0, classes - 1), classes)
    labels = [each for each in range(classes) if each != blank]
    input_lengths = [d.usually(d.between(frames // 2, frames), frames + 1) for _ in range(count)]
    target_lengths = [d.between(0, longest) for _ in range(count)]
    shape = [count, d.usually(longest, 1)] if batch and d.flag() else [sum(target_lengths) + d.rarely()]
    values: list[Number] = [d.pick(labels) for _ in range(math.prod(shape))]
    targets = Input(d.pick([torch.int64, torch.int32]), shape, values)
    lengths = [
        Input(torch.int64, batch, [*each]) if lengths_are_tensors else each
        for each in (input_lengths, target_lengths)
    ]
    return [d.tensor([frames, *batch, classes]), targets, *lengths, blank, reduction(d), d.chance(0.7)]


def ctc_of_logits(logits: Tensor, *rest: Argument) -> Tensor:
    """PyTorch's gradient is right only together with that of a log_softmax before it."""
    return functional.ctc_loss(logits.log_softmax(-1), *rest)


for key, draw in (("ctc_loss.IntList", lambda d: ctc(d, False)), ("ctc_loss.Tensor", lambda d: ctc(d, True))):
    declare(key, "summed", draw, [torch.float32, torch.float64], ctc_of_logits, defaults=3, extremes=False)


def with_number(*choices: float) -> Drawer:
    return lambda d: [d.tensor(), d.pick(choices)]


declare("celu", "close", with_number(1.0, 0.5, 2.0, 2.0, -1.0, 0.0), REAL, defaults=1, extremes=False)
declare("hardshrink", "exact", with_number(0.5, 1.0, 0.0, 2.0, -1.0), REAL, defaults=1)
declare("softshrink", "close", with_number(0.5, 1.0, 0.0, 2.0, -1.0), REAL, defaults=1)
declare("tanhshrink", "close", lambda d: [d.tensor()], REAL, functional.tanhshrink)
declare("softsign", "close", lambda d: [d.tensor()], REAL, functional.softsign, extremes=False)
declare("threshold", "exact", lambda d: [d.tensor(), d.pick([0, 1, 0.5, 2.5]), d.pick([0, 3, 1.5])], REAL)


@draws("softmin", "close", REAL, functional.softmin, extremes=False)
def softmin(d: Draw) -> list[Argument]:
    x = d.tensor()
    return [x, d.dim(len(x.sizes))]


@draws("rrelu", "close", REAL, defaults=3, extremes=False)
def rrelu(d: Draw) -> list[Argument]:
    """In training the bounds are equal, so that the result is not random."""
    lower, training = d.pick([0.125, 0.25, 0.0]), d.left_out == 0 and d.flag()
    return [d.tensor(), lower, lower if training else d.usually(0.5, -1.0), training]


def unknown_if_dropped(x: Tensor, p: float, train: bool) -> Range | None:
    return Range() if train and 0 < p < 1 and x.numel() else None


@draws("alpha_dropout feature_alpha_dropout", "close", REAL, random=unknown_if_dropped, extremes=False)
def alpha_dropout(d: Draw) -> list[Argument]:
    return [d.tensor(d.shape(2, 4)), d.usually(d.pick([0.0, 0.3, 1.0]), 1.5, -0.5), d.flag()]


@draws("bilinear", "summed", REAL, defaults=1, extremes=False)
def bilinear(d: Draw) -> list[Argument]:
    batch, (out, first, second) = d.shape(0, 2), (d.between(1, 3) for _ in range(3))
    tensors = [d.tensor(d.nearly(shape)) for shape in ([*batch, first], [*batch, second])]
    return [*tensors, d.tensor([out, first, second]), d.maybe(d.tensor([out]))]


def combined_bags(*arguments: Argument) -> Tensor:
    """The other three results are PyTorch's working memory, and differ between its code paths."""
    return torch.embedding_bag(*arguments)[0]


@draws("embedding_bag", "summed", REAL, combined_bags, defaults=6, extremes=False, weight=3)
def embedding_bag(d: Draw) -> list[Argument]:
    """PyTorch reads out of bounds for offsets that decrease, and mixes up the frequencies of its rows, so
    neither is drawn."""
    rows, length, dtype = d.between(1, 5), d.between(1, 8), d.pick([torch.int64, torch.int64, torch.int32])
    mode = d.between(0, 2) if d.left_out < 5 else 0
    include_last = d.left_out < 2 and d.flag()
    starts = [0, *sorted(d.between(0, length) for _ in range(d.between(0, 3))), *[length] * include_last]
    indices = d.tensor([length], dtype, lambda: d.between(0, rows - 1))
    scales = d.tensor(d.nearly([length])) if d.chance(0.5 if mode == 0 else 0.03) else None
    weight, offsets = d.tensor([rows, d.pick([1, 3, 35])]), Input(dtype, [len(starts)], [*starts])
    return [weight, indices, offsets, False, mode, False, scales, include_last, d.maybe(d.position(rows))]
