"""Volumes, grid sampling, patches, and the less common kinds of pooling."""

import math
from collections.abc import Callable
from functools import partial

import torch
from calls import Argument, Input
from draw import REAL, Draw
from family_creation import dropped, probability
from family_layers import (
    convolution,
    filters,
    images,
    layer,
    output_size,
    per_axis,
    scale,
    size_or_scales,
)
from overloads import declare
from torch import Tensor
from torch.nn import functional


def planes(d: Draw, axes: int, least: int = 2) -> Input:
    """Like `images`, but with volumes that are large enough for most windows."""
    if axes < 3:
        return images(d, axes, least=least)
    batch = [d.size(2)] if d.chance(0.6) else []
    return d.tensor(d.nearly([*batch, d.size(2), *(d.usually(d.between(least, 4), 0, 1) for _ in range(3))]))


def transposed_convolution(d: Draw, axes: int) -> list[Argument]:
    tensors, groups = filters(d, axes, transposed=True)
    stride, padding = per_axis(d, axes, [1, 2, 2], 0), per_axis(d, axes, [0, 0, 1], -1)
    extra, dilation = per_axis(d, axes, [0, 0, 0, 1], -1), per_axis(d, axes, [1, 1, 2], 0)
    return [*tensors, stride, padding, extra, groups, dilation]


layer("conv3d", partial(convolution, axes=3), 5, weight=3)
layer("conv3d.padding", partial(convolution, axes=3, named_padding=True), 2, weight=1)
layer("conv_transpose1d", partial(transposed_convolution, axes=1), 6, weight=2)
layer("conv_transpose3d.input", partial(transposed_convolution, axes=3), 6, weight=1)

# Pooling


def window(d: Draw, axes: int, least: int = 2) -> list[Argument]:
    kernel = per_axis(d, axes, [1, 2, 2, 2, 3], 0)
    stride = per_axis(d, axes, [1, 2, 3], 0) if d.chance(0.7) else []
    return [planes(d, axes, least), kernel, stride, per_axis(d, axes, [0, 0, 0, 1], d.pick([-1, 2]))]


def max_pool(d: Draw, axes: int) -> list[Argument]:
    x, kernel, stride, padding = window(d, axes)
    # A dilated window may miss an input of size 1, and PyTorch's index is then out of bounds.
    dilation = per_axis(d, axes, [1] if 1 in x.sizes[-axes:] else [1, 1, 2], 0)
    return [x, kernel, stride, padding, dilation, d.flag()]


def adaptive_pool(d: Draw, axes: int) -> list[Argument]:
    return [planes(d, axes, least=1), output_size(d, axes)]


def fractional_pool(d: Draw, axes: int) -> list[Argument]:
    """The phases keep clear of the values at which rounding decides where a window starts."""
    batch, count = [d.size(2)] if d.chance(0.7) else [], d.size(2)
    x = d.tensor([*batch, count, *(d.between(4, 11 - 2 * axes) for _ in range(axes))])
    phases = d.tensor([*(batch or [1]), count, axes], None, lambda: d.pick([1, 3, 5, 7]) / 8, grad=False)
    return [x, [d.between(1, 2) for _ in range(axes)], [d.between(1, 3) for _ in range(axes)], phases]


def max_unpool(d: Draw, axes: int) -> list[Argument]:
    """The indices of a channel differ, since PyTorch leaves open which of two writes comes last."""
    x = planes(d, axes, least=1)
    size = [each + d.between(0, 2) for each in [1, 1, 1, *x.sizes][-axes:]]
    count = math.prod(x.sizes[-axes:])
    chosen = [
        index
        for _ in range(math.prod(x.sizes[:-axes]))
        for index in d.rng.sample(range(math.prod(size)), count)
    ]
    if chosen and d.rarely():
        chosen[0] = d.pick([-1, math.prod(size)])
    indices = Input(d.usually(torch.int64, torch.int32), x.sizes, list(chosen))
    return [x, indices, size, *([[d.usually(2, 0)] * 3, [0] * 3] if axes == 3 else [])]


def max_unpool1d(x: Tensor, indices: Tensor, size: list[int]) -> Tensor:
    unpooled: Tensor = torch.ops.aten.max_unpool2d(x.unsqueeze(-1), indices.unsqueeze(-1), [*size, 1])
    return unpooled.squeeze(-1)


def lp_pool(d: Draw, axes: int) -> list[Argument]:
    x, kernel, stride, _ = window(d, axes, least=3)
    return [x, d.pick([2.0, 2.0, 1.0, 4.0, math.inf, -math.inf]), kernel, stride or None, d.flag()]


def with_numbers(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """In C++ a list of one is the same as a number, which stands for every axis."""
    return lambda *arguments: function(
        *(each[0] if isinstance(each, list) and len(each) == 1 else each for each in arguments)
    )


declare("max_pool3d", "exact", partial(max_pool, axes=3), REAL, defaults=4, weight=2)
layer(
    "avg_pool3d", lambda d: [*window(d, 3, 3), d.flag(), d.flag(), d.maybe(d.pick([1, 3, -2]))], 5, weight=2
)
layer("adaptive_avg_pool3d", partial(adaptive_pool, axes=3), 0, weight=1)
for axes in (1, 2, 3):
    declare(f"max_pool{axes}d_with_indices", "exact", partial(max_pool, axes=axes), REAL, defaults=4)
    declare(f"adaptive_max_pool{axes}d", "exact", partial(adaptive_pool, axes=axes), REAL, extremes=False)
    unpool = max_unpool1d if axes == 1 else None
    declare(f"max_unpool{axes}d", "exact", partial(max_unpool, axes=axes), REAL, unpool)
    name = f"lp_pool{axes}d"
    layer(name, partial(lp_pool, axes=axes), 2, with_numbers(getattr(functional, name)), weight=1)
for axes in (2, 3):
    declare(f"fractional_max_pool{axes}d", "exact", partial(fractional_pool, axes=axes), REAL, extremes=False)

# Resampling


def volumes(d: Draw) -> Input:
    return d.like([d.size(2), d.size(2), d.size(3), d.size(3), d.size(3)])


def to_size(d: Draw, *middle: Argument) -> list[Argument]:
    x, scales = volumes(d), [scale(d) for _ in range(3)]
    if d.flag() or len(x.sizes) != 5:
        return [x, output_size(d, 3), *middle, None, None, None]
    return [
        x,
        [int(size * factor) for size, factor in zip(x.sizes[2:], scales, strict=True)],
        *middle,
        *scales,
    ]


def trilinear_by_either(d: Draw) -> list[Argument]:
    size, scales = size_or_scales(d, 3)
    return [volumes(d), size, d.flag(), scales]


def input_and_grid(d: Draw) -> list[Argument]:
    """PyTorch's kernels disagree with each other on points that are not finite, or that lie on a kink."""
    axes, batch = d.pick([2, 2, 3]), d.size(2)
    x = d.like([batch, d.size(3), *(d.size(7 - axes) for _ in range(axes))])
    shape = d.nearly([batch, *(d.size(5 - axes) for _ in range(axes)), axes])
    reach = d.pick([32, 64, 128])
    return [x, d.tensor(shape, d.other_dtype(), lambda: (2 * d.between(-reach, reach - 1) + 1) / 64)]


def grid_sample(d: Draw) -> list[Argument]:
    mode = d.usually(d.pick(["bilinear", "bilinear", "nearest", "bicubic"]), "trilinear")
    return [*input_and_grid(d), mode, d.usually(d.pick(["zeros", "border", "reflection"]), "wrap"), d.flag()]


def affine_grid(d: Draw) -> list[Argument]:
    axes, batch = d.pick([2, 2, 3]), d.size(2)
    return [
        d.like([batch, axes, axes + 1]),
        [batch, d.between(1, 2), *(d.size(4) for _ in range(axes))],
        d.flag(),
    ]


layer("upsample_nearest3d", to_size, 3, weight=1)
layer("upsample_nearest3d.vec", lambda d: [volumes(d), *size_or_scales(d, 3)], 0, weight=1)
layer("upsample_trilinear3d", lambda d: to_size(d, d.flag()), 3, weight=1)
layer("upsample_trilinear3d.vec", trilinear_by_either, 0, weight=1)
layer("grid_sample", grid_sample, 3, functional.grid_sample)
layer("grid_sampler", lambda d: [*input_and_grid(d), d.between(0, 2), d.between(0, 2), d.flag()], 0, weight=2)
layer("affine_grid", affine_grid, 1, functional.affine_grid, weight=1)
# LibTorch's function checks less than Python's, which calls it.
layer("affine_grid_generator", affine_grid, 0, functional.affine_grid, weight=1)

# Patches and channels


def patch_window(d: Draw) -> list[list[int]]:
    """The kernel size, dilation, padding and stride."""
    choices = [[1, 2, 2, 3], [1, 1, 2], [0, 1, 1, 2], [1, 1, 2, 3]]
    return [[d.pick(each) if d.chance(0.99) else -1 for _ in range(2)] for each in choices]


def col2im(d: Draw) -> list[Argument]:
    size, settings = [d.between(2, 5), d.between(2, 5)], patch_window(d)
    windows = math.prod(
        max((extent + 2 * padding - dilation * (taps - 1) - 1) // stride + 1, 0)
        for extent, taps, dilation, padding, stride in zip(size, *settings, strict=True)
    )
    batch = [d.size(2)] if d.chance(0.7) else []
    return [d.like([*batch, d.size(2) * abs(math.prod(settings[0])), windows]), size, *settings]


def channels(d: Draw, count: int) -> Input:
    return d.like([d.size(2), count, *(d.size(3) for _ in range(d.between(1, 3)))])


def local_response_norm(d: Draw) -> list[Argument]:
    size = d.usually(d.between(1, 5), 0)
    return [channels(d, d.size(5)), size, d.pick([1e-4, 0.5]), d.pick([0.75, 0.5, 1.0]), d.pick([1.0, 2.0])]


def channel_shuffle(d: Draw) -> list[Argument]:
    groups = d.between(1, 3)
    return [channels(d, groups * d.between(1, 3)), d.usually(groups, 0, 5)]


def channel_dropout(d: Draw, axes: int) -> list[Argument]:
    return [planes(d, axes), probability(d), d.flag()]


declare("im2col", "exact", lambda d: [images(d, 2), *patch_window(d)], REAL, extremes=False, weight=2)
layer("col2im", col2im, 0, weight=2)
layer("local_response_norm", local_response_norm, 3, functional.local_response_norm, weight=2)
declare("channel_shuffle", "exact", channel_shuffle)
for axes, dropout in ((1, functional.dropout1d), (3, functional.dropout3d)):
    drawer = partial(channel_dropout, axes=axes)
    declare(f"dropout{axes}d", "close", drawer, REAL, dropout, defaults=2, random=dropped, extremes=False)
