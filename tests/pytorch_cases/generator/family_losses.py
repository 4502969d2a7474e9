"""The losses, whose arguments after the first two are the fields of an options struct."""

from calls import Argument, Input, Shape
from draw import REAL, Draw
from overloads import Drawer, declare
from torch.nn import functional


def loss(name: str, draw: Drawer, fields: str, weight: int = 3) -> None:
    def oracle(x: Argument, target: Argument, *options: Argument) -> object:
        return getattr(functional, name)(x, target, **dict(zip(fields.split(), options, strict=False)))

    declare(name, "summed", draw, REAL, oracle, defaults=len(fields.split()), extremes=False, weight=weight)


def reduction(d: Draw) -> str:
    return d.usually(d.pick(["none", "mean", "sum"]), "batchmean")


def weights(d: Draw, shape: Shape) -> Input | None:
    if d.flag():
        return None
    return d.tensor(d.nearly(shape), d.other_dtype(), lambda: d.pick([0, 0.5, 1, 1.3, 2]), grad=d.chance(0.1))


def shares(d: Draw, shape: Shape) -> Input:
    """Probabilities, rarely out of range."""
    odd = [1.5, -0.5, float("nan")] if d.rarely() else []
    return d.tensor(
        shape, d.other_dtype(), lambda: d.pick([0, 1, *odd]) if d.chance(0.25) else d.between(1, 99) / 100
    )


def logits(d: Draw, shape: Shape) -> Input:
    """Now and then so far apart that a plain exponential would overflow."""
    scale = d.pick([1, 1, 1, 1, 64])
    return d.tensor(shape, element=lambda: d.element(d.dtype) * scale)


def classes(d: Draw, soft: bool = False) -> list[Argument]:
    count = d.between(9, 20) if d.rarely() else d.size()
    batch = d.pick([[], [d.size()], [d.size()], [d.size(2), d.size(3)], [d.size(2), d.size(2), d.size(2)]])
    shape = [*batch[:1], count, *batch[1:]]
    target = shares(d, d.nearly(shape)) if soft else d.indices(d.nearly(batch), count)
    ignored = -100 if soft and d.chance(0.9) else d.pick([-100, -100, 0, 1, -1])
    if not soft and ignored < 0 and d.flag():
        target.values = [ignored if d.chance(0.3) else value for value in target.values]
    return [logits(d, d.nearly(shape)), target, weights(d, [count]), ignored, reduction(d)]


def cross_entropy(d: Draw) -> list[Argument]:
    return [*classes(d, soft=d.chance(0.3)), d.usually(d.pick([0.0, 0.0, 0.1, 1.0]), 1.5, -0.1)]


def pair(d: Draw) -> list[Input]:
    x = d.tensor(d.shape(0, 3))
    return [x, d.tensor(x.sizes if d.chance(0.8) else d.broadcastable(x.sizes), d.other_dtype(0.1))]


def threshold(d: Draw) -> float:
    return d.usually(d.pick([1.0, 0.5, 2.0]), 0.0, -1.0)


def weighted(d: Draw, *middle: Argument) -> list[Argument]:
    x, target = pair(d)
    return [x, target, reduction(d), *middle, weights(d, x.sizes)]


def binary_cross_entropy(d: Draw) -> list[Argument]:
    shape = d.shape(0, 3)
    return [shares(d, shape), shares(d, d.nearly(shape)), weights(d, d.broadcastable(shape)), reduction(d)]


def with_logits(d: Draw) -> list[Argument]:
    x, *rest = binary_cross_entropy(d)
    return [logits(d, x.sizes), *rest, weights(d, d.broadcastable(x.sizes))]


def kl_div(d: Draw) -> list[Argument]:
    x, target = pair(d)
    log_target = d.flag()
    target = target if log_target else shares(d, target.sizes)
    return [x, target, d.pick(["none", "mean", "sum", "batchmean"]), log_target]


loss("nll_loss", classes, "weight ignore_index reduction", weight=4)
loss("cross_entropy", cross_entropy, "weight ignore_index reduction label_smoothing", weight=7)
loss("mse_loss", weighted, "reduction weight")
loss("l1_loss", weighted, "reduction weight")
loss("smooth_l1_loss", lambda d: [*pair(d), reduction(d), threshold(d)], "reduction beta")
loss("huber_loss", lambda d: weighted(d, threshold(d)), "reduction delta weight")
loss("binary_cross_entropy", binary_cross_entropy, "weight reduction")
loss("binary_cross_entropy_with_logits", with_logits, "weight reduction pos_weight")
loss("kl_div", kl_div, "reduction log_target")
