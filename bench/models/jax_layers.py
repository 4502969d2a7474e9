"""PyTorch's layers as JAX functions of their parameters. Images are channels-last."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

Tree = dict[str, Any]
EPSILON = 1e-5


@dataclass(frozen=True)
class Layers:
    """The layers that multiply matrices. As under autocast, they convert their arguments to `dtype`."""

    dtype: Any
    sizes: dict[str, int]

    def product(self, x: Array, weight: Array, bias: Array | None = None) -> Array:
        return biased(x.astype(self.dtype) @ weight.astype(self.dtype).T, bias)

    def linear(self, p: Tree, x: Array) -> Array:
        return self.product(x, p["weight"], p.get("bias"))

    def conv(self, p: Tree, x: Array, stride: int = 1, padded: bool = True) -> Array:
        size, _, inputs, _ = p["weight"].shape
        padding = size // 2 if padded else 0
        y = jax.lax.conv_general_dilated(
            x.astype(self.dtype),
            p["weight"].astype(self.dtype),
            (stride, stride),
            [(padding, padding)] * 2,
            dimension_numbers=("NHWC", "HWIO", "NHWC"),
            feature_group_count=x.shape[-1] // inputs,
        )
        return biased(y, p.get("bias"))

    def conv_norm(self, sequence: Tree, index: int, x: Array, stride: int = 1) -> Array:
        """The convolution at `index` in a Sequential, and the batch norm after it."""
        return batch_norm(sequence[str(index + 1)], self.conv(sequence[str(index)], x, stride))


def biased(x: Array, bias: Array | None) -> Array:
    """It adds in the bias's dtype, or JAX would sum the bias's gradient in bfloat16, far too coarsely."""
    return x if bias is None else (x + bias).astype(x.dtype)


def widened(x: Array) -> Array:
    return x.astype(jnp.promote_types(x.dtype, jnp.float32))


def standardised(x: Array, axes: tuple[int, ...]) -> Array:
    return jax.nn.standardize(widened(x), axes, epsilon=EPSILON)


def batch_norm(p: Tree, x: Array) -> Array:
    """It keeps no running statistics, which spares JAX a few operations for each channel."""
    return (standardised(x, (0, 1, 2)) * p["weight"] + p["bias"]).astype(x.dtype)


def group_norm(p: Tree, x: Array, groups: int) -> Array:
    grouped = standardised(x.reshape(*x.shape[:3], groups, -1), (1, 2, 4))
    return (grouped.reshape(x.shape) * p["weight"] + p["bias"]).astype(x.dtype)


def layer_norm(p: Tree, x: Array) -> Array:
    return standardised(x, (-1,)) * p["weight"] + p["bias"]


def rms_norm(p: Tree, x: Array) -> Array:
    return x * jax.lax.rsqrt(jnp.square(x).mean(-1, keepdims=True) + EPSILON) * p["weight"]


def cross_entropy(logits: Array, labels: Array) -> Array:
    rows = widened(logits).reshape(len(labels), -1)
    return (jax.nn.logsumexp(rows, 1) - jnp.take_along_axis(rows, labels[:, None], 1)[:, 0]).mean()


def mse_loss(x: Array, target: Array) -> Array:
    return jnp.square(x - target).mean()
