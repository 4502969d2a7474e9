"""The names that a case's PyTorch expression may use, and PyTorch's form of what only Tenon has built in."""

import functools
from collections.abc import Callable

import torch
import torch.nn.functional as F
from pytorch_models import from_experts
from torch import Tensor

Call = Callable[[], Tensor]


def at_least_float32(x: Tensor) -> Tensor:
    """For the functions that PyTorch lacks in 16 bits, where its users have to convert."""
    return x if x.element_size() >= 4 else x.float()


def steps(kind: Callable[..., torch.optim.Optimizer], a: Tensor, b: Tensor, **options: object) -> Call:
    a.grad = b
    optimizer = kind([a], **options)

    def step() -> Tensor:
        optimizer.step()
        return a

    return step


def clip_gradient(a: Tensor, b: Tensor) -> Call:
    a.grad = b
    return lambda: torch.nn.utils.clip_grad_norm_([a], 1)


def run_lstm(x: Tensor, *weights: Tensor) -> Tensor:
    state = x.new_zeros(1, x.size(1), weights[1].size(1))
    return torch.lstm(x, (state, state), weights, True, 1, 0.0, x.requires_grad, False, False)[0]


def run_gru(x: Tensor, *weights: Tensor) -> Tensor:
    state = x.new_zeros(1, x.size(1), weights[1].size(1))
    return torch.gru(x, state, weights, True, 1, 0.0, x.requires_grad, False, False)[0]


def unpermute(rows: Tensor, choices: Tensor, probs: Tensor) -> Call:
    slots = choices.flatten().argsort(stable=True)
    return lambda: from_experts(rows, slots, probs)


def grouped_linear(rows: Tensor, choices: Tensor, weights: Tensor) -> Call:
    counts = choices.flatten().bincount(minlength=weights.size(0)).tolist()
    return lambda: torch.cat(list(map(F.linear, rows.split(counts), weights.unbind())))


@functools.cache
def rotations(length: int, width: int, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    rates = 10000.0 ** (torch.arange(0, width, 2, dtype=torch.float64) / -width)
    angles = torch.arange(length).unsqueeze(1) * rates.repeat(2)
    return angles.cos().to(device, dtype), angles.sin().to(device, dtype)


def rotary_embedding(x: Tensor) -> Tensor:
    cos, sin = rotations(x.size(-2), x.size(-1), x.dtype, x.device)
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat((-second, first), -1) * sin


def rotate_pairs(x: Tensor, table: Tensor) -> Tensor:
    (first, second), (cos, sin) = x.chunk(2, -1), table.chunk(2, -1)
    return torch.cat((first * cos - second * sin, second * cos + first * sin), -1)


def to_int8(weight: Tensor) -> tuple[Tensor, Tensor]:
    groups = weight.float().unflatten(-1, (-1, min(weight.size(-1), 32)))
    scales = (groups.abs().amax(-1, keepdim=True) * (1 / 127)).bfloat16().float()
    return (groups * scales.reciprocal()).round().clamp(-128, 127).to(torch.int8), scales


def from_int8(codes: Tensor, scales: Tensor, like: Tensor) -> Tensor:
    return (codes * scales).flatten(-2).to(like.dtype)


def linear_in_int8(x: Tensor, weight: Tensor) -> Call:
    codes, scales = to_int8(weight)
    return lambda: F.linear(x, from_int8(codes, scales, x))


def dilated_select(candidates: Tensor, k: int, dilation: int) -> Tensor:
    places = torch.arange(candidates.size(-2), device=candidates.device)
    matches = candidates % dilation == places.unsqueeze(1) % dilation
    seen = matches.cumsum(-1)
    slots = torch.where(matches & (seen <= k), seen - 1, k)
    return candidates.new_zeros(*candidates.shape[:-1], k + 1).scatter_(-1, slots, candidates)[..., :k]


def dilated_knn(points: Tensor, k: int, dilation: int) -> Tensor:
    points = at_least_float32(points)
    return torch.cdist(points, points).topk(k * dilation, largest=False).indices[..., ::dilation]


HELPERS = (
    at_least_float32,
    steps,
    clip_gradient,
    run_lstm,
    run_gru,
    unpermute,
    grouped_linear,
    rotary_embedding,
    rotate_pairs,
    to_int8,
    from_int8,
    linear_in_int8,
    dilated_select,
    dilated_knn,
)
# Where torch and torch.nn.functional share a name, torch's function has LibTorch's arguments, as Tenon's has.
NAMES: dict[str, object] = {
    **vars(F),
    **vars(torch),
    **{helper.__name__: helper for helper in HELPERS},
    **{
        f"k{name}": getattr(torch, name.lower())
        for name in ("Float32", "Float64", "BFloat16", "Float16", "Int64", "UInt8", "Bool")
    },
    "F": F,
    "true": True,
    "false": False,
}
