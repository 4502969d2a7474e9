"""Scaled dot-product attention."""

import math

import torch
from calls import Argument, Input, Shape
from draw import REAL, Draw
from overloads import Range, declare
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel


def attention_mask(d: Draw, scores: Shape) -> Input:
    shape = d.broadcastable(scores)
    if d.flag():
        return d.mask(shape)
    dtype = torch.float32 if d.chance(0.15) else d.other_dtype()
    return d.tensor(shape, dtype, lambda: -math.inf if d.chance(0.25) else d.element(dtype))


def attention(d: Draw) -> list[Argument]:
    grouped = d.left_out == 0 and d.chance(0.3)
    batch = [d.size(2) for _ in range(d.pick([0, 1, 2, 2, 2, 3]))]
    key_batch, value_batch = (batch if d.chance(0.8) else d.broadcastable(batch) for _ in range(2))
    if grouped and batch:
        heads = d.pick([1, 2, 2, 3])
        value_heads = heads if d.chance(0.8) else d.pick([1, 2, 3])
        key_batch, value_batch = [*key_batch[:-1], heads], [*value_batch[:-1], value_heads]
        batch = [*batch[:-1], math.lcm(heads, value_heads) * d.size(2) + d.rarely()]
    elif d.chance(0.1):
        batch = d.broadcastable(batch)
    queries, keys, width = (d.between(9, 19) if d.rarely() else d.size(most) for most in (6, 5, 3))
    operands = [
        d.like([*batch, queries, width]),
        d.like([*key_batch, keys, width]),
        d.like([*value_batch, keys, width if d.chance(0.7) else d.size(3)]),
    ]
    mask = attention_mask(d, [*batch, queries, keys]) if d.flag() else None
    dropout = d.usually(0.0 if d.chance(0.9) else d.pick([0.5, 1.0]), 1.5, -0.5)
    scale = d.pick([None, None, 0.3, 1.0, 0.0, -0.5])
    return [*operands, mask, dropout, d.chance(0.15 if mask else 0.5), scale, grouped]


def oracle(*arguments: Argument) -> Tensor:
    """The default kernel decides what is refused. The plain one answers, since the fused one has no second
    derivative, turns a NaN query into zeros, and gives NaN for a causal call whose scale is not positive."""
    names = ["query", "key", "value", "attn_mask", "dropout_p", "is_causal", "scale", "enable_gqa"]
    named = dict(zip(names, arguments, strict=False))
    functional.scaled_dot_product_attention(**named)
    if named.get("is_causal") and named.get("attn_mask") is not None:  # which only the fused one takes
        mask = named["attn_mask"]
        seen = torch.ones(named["query"].size(-2), named["key"].size(-2), dtype=torch.bool).tril()
        named |= {
            "attn_mask": mask & seen if mask.dtype == torch.bool else mask.where(seen, -math.inf),
            "is_causal": False,
        }
    with sdpa_kernel(SDPBackend.MATH):
        return functional.scaled_dot_product_attention(**named)


def randomness(*arguments: Argument) -> Range | None:
    return Range() if len(arguments) > 4 and 0 < arguments[4] < 1 else None


declare(
    "scaled_dot_product_attention",
    "summed",
    attention,
    REAL,
    oracle,
    defaults=5,
    extremes=False,
    random=randomness,
    weight=12,
)
