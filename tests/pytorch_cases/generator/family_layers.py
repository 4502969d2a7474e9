"""Convolution, pooling, resampling and normalisation."""

from collections.abc import Callable
from functools import partial

import torch
from calls import Argument, Input, Shape
from draw import REAL, Draw
from overloads import Drawer, Oracle, declare
from torch import Tensor
from torch.nn import functional


def layer(keys: str, draw: Drawer, defaults: int, oracle: Oracle | None = None, weight: int = 4) -> None:
    declare(keys, "summed", draw, REAL, oracle, defaults=defaults, extremes=False, weight=weight)


def per_axis(d: Draw, axes: int, choices: list[int], wrong: int) -> list[int]:
    """One number for all axes or one for each."""
    count = d.usually(d.pick([1, axes]), axes, axes, 3)
    return [d.pick(choices) if d.chance(0.985) else wrong for _ in range(count)]


def images(d: Draw, axes: int, channels: int | None = None, least: int = 2) -> Input:
    batch = [d.size(2)] if d.chance(0.8) else []
    extent = [d.between(least, 8 // axes + 1) if d.chance(0.97) else d.between(0, 1) for _ in range(axes)]
    return d.tensor(d.nearly([*batch, d.size(2) if channels is None else channels, *extent]))


def filters(d: Draw, axes: int, transposed: bool = False) -> tuple[list[Argument], int]:
    """The input, weight and bias of a convolution, and its groups."""
    groups = d.pick([1, 1, 2])
    inputs, outputs = (d.size(3 - groups) if d.chance(0.96) else 9 for _ in range(2))
    channels = [inputs * groups, outputs] if transposed else [outputs * groups, inputs]
    weight = d.like([*channels, *(d.size(3) for _ in range(axes))])
    tensors = [images(d, axes, inputs * groups), weight, d.maybe(d.like([outputs * groups]))]
    return tensors, d.usually(groups, 0, 3)


def convolution(d: Draw, axes: int, named_padding: bool = False) -> list[Argument]:
    tensors, groups = filters(d, axes)
    stride = per_axis(d, axes, [1] * 9 + [2] if named_padding else [1, 1, 2, 3], 0)
    named = d.usually(d.pick(["same", "same", "valid"]), "full")
    padding = named if named_padding else per_axis(d, axes, [0, 1, 1, 2], -1)
    return [*tensors, stride, padding, per_axis(d, axes, [1, 1, 2], 0), groups]


def transposed_convolution(d: Draw) -> list[Argument]:
    tensors, groups = filters(d, 2, transposed=True)
    stride, padding = per_axis(d, 2, [1, 2, 2], 0), per_axis(d, 2, [0, 0, 1, 2], -1)
    return [*tensors, stride, padding, per_axis(d, 2, [0, 0, 0, 1], -1), groups, per_axis(d, 2, [1, 1, 2], 0)]


def window(d: Draw, axes: int) -> list[Argument]:
    kernel = per_axis(d, axes, [1, 2, 2, 3, 3], 0)
    stride = per_axis(d, axes, [1, 2, 3], 0) if d.chance(0.7) else []
    return [images(d, axes), kernel, stride, per_axis(d, axes, [0, 0, 1], d.pick([-1, 2]))]


def max_pool(d: Draw, axes: int) -> list[Argument]:
    x, kernel, stride, padding = window(d, axes)
    dilation = per_axis(d, axes, [1, 1, 2], 0)
    if 2 in dilation and 1 in x.sizes[-axes:]:
        x.grad = False  # a window may miss the input, and PyTorch's backward then writes out of bounds
    return [x, kernel, stride, padding, dilation, d.flag()]


def output_size(d: Draw, axes: int) -> Shape:
    return [d.usually(d.between(1, 9 - 2 * axes), 0, -1) for _ in range(d.usually(axes, axes + 1))]


def adaptive_pool(d: Draw, axes: int) -> list[Argument]:
    return [images(d, axes, least=1), output_size(d, axes)]


for axes in (1, 2):
    layer(f"conv{axes}d", partial(convolution, axes=axes), 5, weight=5)
    layer(f"conv{axes}d.padding", partial(convolution, axes=axes, named_padding=True), 2, weight=2)
    declare(f"max_pool{axes}d", "exact", partial(max_pool, axes=axes), REAL, defaults=4, weight=4)
    layer(f"adaptive_avg_pool{axes}d", partial(adaptive_pool, axes=axes), 0, weight=2)
layer("conv_transpose2d.input", transposed_convolution, 6)
layer("avg_pool1d", lambda d: [*window(d, 1), d.flag(), d.flag()], 4, weight=2)
layer(
    "avg_pool2d", lambda d: [*window(d, 2), d.flag(), d.flag(), d.maybe(d.usually(d.pick([1, 3, -2]), 0))], 5
)

# Resampling


def batch_of_images(d: Draw, axes: int = 2) -> Input:
    return d.like([d.size(2), d.size(2), *(d.size(6 - axes) for _ in range(axes))])


def scale(d: Draw) -> float:
    return d.usually(d.pick([2.0, 2.0, 1.0, 0.5, 1.5, 1.7, 0.8]), 0.0, -1.0)


def to_size(d: Draw, *middle: Argument) -> list[Argument]:
    """With scales, the size is usually the one that they give."""
    x, scales = batch_of_images(d), [scale(d), scale(d)]
    if d.flag() or len(x.sizes) != 4:
        return [x, output_size(d, 2), *middle, None, None]
    return [
        x,
        [int(size * factor) for size, factor in zip(x.sizes[2:], scales, strict=True)],
        *middle,
        *scales,
    ]


def size_or_scales(d: Draw, axes: int) -> tuple[Shape | None, list[float] | None]:
    size, scales = output_size(d, axes), [scale(d) for _ in range(d.usually(axes, 3))]
    either: list[tuple[Shape | None, list[float] | None]] = [(size, None), (None, scales)]
    return d.usually(d.pick(either), (None, None), (size, scales))


def bilinear_by_either(d: Draw) -> list[Argument]:
    size, scales = size_or_scales(d, 2)
    return [batch_of_images(d), size, d.flag(), scales]


def interpolate(d: Draw) -> list[Argument]:
    filters = {"linear": 1, "bilinear": 2, "bicubic": 2, "lanczos": 2, "trilinear": 3}
    mode = d.usually(d.pick(["nearest", "nearest-exact", "area", "bilinear", *filters]), "quintic")
    axes = filters.get(mode, d.pick([1, 2, 2, 3]))
    size, scales = size_or_scales(d, axes)
    align_corners = d.maybe(d.flag()) if mode in filters or d.rarely() else None
    antialias = mode == "lanczos" or d.chance(0.3 if filters.get(mode) == 2 else 0.03)
    recompute = d.flag() if d.chance(0.3) else None
    return [batch_of_images(d, axes), size, scales, mode, align_corners, recompute, antialias]


def python_interpolate(x: Tensor, *options: Argument) -> Tensor:
    # In C++ a list of one is the same as a number, which stands for every axis.
    return functional.interpolate(
        x, *(each[0] if isinstance(each, list) and len(each) == 1 else each for each in options)
    )


layer("upsample_nearest2d", to_size, 2, weight=2)
layer("upsample_nearest2d.vec", lambda d: [batch_of_images(d), *size_or_scales(d, 2)], 0, weight=2)
layer("upsample_bilinear2d", lambda d: to_size(d, d.flag()), 2, weight=2)
layer("upsample_bilinear2d.vec", bilinear_by_either, 0, weight=2)
layer("interpolate", interpolate, 5, python_interpolate, weight=6)

# Normalisation


def epsilon(d: Draw) -> float:
    return d.usually(d.pick([1e-5, 1e-3, 0.5]), 0.0, -1e-3)


def parameters(d: Draw) -> Callable[..., Input | None]:
    """Draws weights and statistics. Those of a 16-bit input may be float32."""
    dtype = torch.float32 if d.dtype.itemsize == 2 and d.chance(0.3) else d.dtype

    def parameter(shape: Shape, grad: bool = True, positive: bool = False) -> Input | None:
        element = (lambda: abs(d.real()) + 0.25) if positive else None
        return d.maybe(d.tensor(d.nearly(shape), d.usually(dtype, *REAL), element, grad))

    return parameter


def by_channel(d: Draw, least_rank: int) -> list[Argument]:
    channels, parameter = d.size(3), parameters(d)
    x = d.like([d.size(4), channels, *(d.size(4) for _ in range(d.between(least_rank - 2, 2)))])
    mean, variance = parameter([channels], d.rarely()), parameter([channels], False, positive=True)
    if (mean is None or variance is None) and not d.rarely():
        mean = variance = None
    training = d.flag() if mean else d.chance(0.9)
    affine = [parameter([channels]), parameter([channels])]
    return [x, mean, variance, *affine, training, d.pick([0.1, 0.5, 0.0, 1.0]), epsilon(d)]


def trailing(d: Draw) -> tuple[Input, Shape, Callable[..., Input | None]]:
    x = d.tensor(d.shape(1, 3))
    return x, d.nearly(x.sizes[d.between(0, len(x.sizes) - 1) :]), parameters(d)


def layer_norm(d: Draw) -> list[Argument]:
    x, shape, parameter = trailing(d)
    return [x, shape, parameter(shape), parameter(shape), epsilon(d), d.flag()]


def rms_norm(d: Draw) -> list[Argument]:
    x, shape, parameter = trailing(d)
    return [x, shape, parameter(shape), d.maybe(epsilon(d))]


def group_norm(d: Draw) -> list[Argument]:
    groups, parameter = d.between(1, 2), parameters(d)
    channels = groups * d.size(3)
    x = d.like([d.size(2), channels, *(d.size(3) for _ in range(d.between(0, 2)))])
    return [x, d.usually(groups, -1, 5), parameter([channels]), parameter([channels]), epsilon(d), d.flag()]


def python_group_norm(x: Tensor, groups: int, *rest: Argument) -> Tensor:
    # PyTorch's backward crashes on some channels-last inputs.
    return functional.group_norm(x.contiguous(), groups, *rest[:3])


def batch_norm(x: Tensor, *rest: Argument) -> Tensor:
    # PyTorch's backward reads a strided weight or statistic as if it were contiguous, even out of bounds.
    # It also misreads a channels-last input that has an odd stride along a size of 1.
    x = x.contiguous()
    weights = [each.contiguous() if isinstance(each, Tensor) else each for each in rest[2:]]
    training = len(rest) > 4 and rest[4]
    statistics = [each if each is None or training else each.contiguous() for each in rest[:2]]
    return functional.batch_norm(x, *statistics, *weights)


layer("batch_norm", lambda d: by_channel(d, 2), 5, batch_norm, weight=6)
layer("instance_norm", lambda d: by_channel(d, 3), 7, functional.instance_norm)
layer("layer_norm", layer_norm, 4, weight=5)
layer("rms_norm", rms_norm, 2)
layer("group_norm", group_norm, 4, python_group_norm)
