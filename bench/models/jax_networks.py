"""The networks and losses of language.cpp, vision.cpp and science.cpp, in JAX.

Each loss takes the layers, the parameters `p`, nested by their names in Tenon, and its task's batch.
"""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax_layers import Layers, Tree, cross_entropy, group_norm, layer_norm, mse_loss, rms_norm
from twin import MOBILENET_STAGES, RESNET_BLOCKS


def rotate(x: Array) -> Array:
    """Rotary positions, for [batch, length, heads, width]."""
    _, length, _, width = x.shape
    angles = np.arange(length)[:, None, None] * 10000 ** -(np.arange(0, width, 2) / width)
    cos, sin = np.cos(angles).astype(x.dtype), np.sin(angles).astype(x.dtype)
    first, second = jnp.split(x, 2, -1)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], -1)


def attention(nn: Layers, p: Tree, x: Array) -> Array:
    shape = (*x.shape[:2], -1, x.shape[2] // nn.sizes["heads"])
    q, k, v = (nn.linear(p[name], x).reshape(shape) for name in ("q_proj", "k_proj", "v_proj"))
    mixed = jax.nn.dot_product_attention(rotate(q), rotate(k), v, is_causal=True)
    return nn.linear(p["o_proj"], mixed.reshape(x.shape))


def swiglu(nn: Layers, p: Tree, x: Array) -> Array:
    return nn.linear(p["down_proj"], jax.nn.silu(nn.linear(p["gate_proj"], x)) * nn.linear(p["up_proj"], x))


def moe(nn: Layers, p: Tree, x: Array) -> tuple[Array, Array]:
    """The output and the balance loss.

    A jitted function needs fixed shapes, so every expert takes every token, most with a weight of zero.
    """
    tokens, experts = x.reshape(-1, x.shape[-1]), nn.sizes["experts"]
    logits = tokens @ p["gate"]["weight"].T
    best, choices = jax.lax.top_k(logits, nn.sizes["top_k"])
    chosen = jax.nn.one_hot(choices, experts)
    weights = (chosen * jax.nn.softmax(best)[..., None]).sum(1).astype(nn.dtype)
    ups, downs = (p["experts"][name].astype(nn.dtype) for name in ("gate_up_proj", "down_proj"))
    gate, up = jnp.split(jnp.einsum("th,efh->tef", tokens.astype(nn.dtype), ups), 2, -1)
    output = jnp.einsum("tef,ehf->th", jax.nn.silu(gate) * up * weights[..., None], downs)
    return output.reshape(x.shape), experts * (chosen.mean((0, 1)) * jax.nn.softmax(logits).mean(0)).sum()


def decoder(nn: Layers, p: Tree, tokens: Array, labels: Array) -> Array:
    x, balance = p["embedding"]["weight"][tokens], 0.0
    for index in range(nn.sizes["layers"]):
        layer = p["layers"][str(index)]
        x += attention(nn, layer["attention"], rms_norm(layer["attention_norm"], x))
        normed = rms_norm(layer["mlp_norm"], x)
        if "experts" in nn.sizes:
            output, aux_loss = moe(nn, layer["mlp"], normed)
            x, balance = x + output, balance + aux_loss
        else:
            x += swiglu(nn, layer["mlp"], normed)
    return cross_entropy(nn.linear(p["head"], rms_norm(p["norm"], x)), labels) + 0.01 * balance


def lstm_layer(nn: Layers, p: Tree, layer: int, x: Array) -> Array:
    """For [length, batch, width]."""
    recurrent = p[f"weight_hh_l{layer}"].astype(nn.dtype)

    def cell(state: tuple[Array, Array], from_input: Array) -> tuple[tuple[Array, Array], Array]:
        h, c = state
        admit, forget, candidate, emit = jnp.split(from_input + nn.product(h, recurrent), 4, -1)
        c = jax.nn.sigmoid(forget) * c + jax.nn.sigmoid(admit) * jnp.tanh(candidate)
        h = (jax.nn.sigmoid(emit) * jnp.tanh(c)).astype(h.dtype)
        return (h, c), h

    from_inputs = nn.product(x, p[f"weight_ih_l{layer}"], p[f"bias_ih_l{layer}"] + p[f"bias_hh_l{layer}"])
    return jax.lax.scan(cell, (jnp.zeros(x.shape[1:], nn.dtype), jnp.zeros(x.shape[1:])), from_inputs)[1]


def lstm(nn: Layers, p: Tree, tokens: Array, labels: Array) -> Array:
    x = p["embedding"]["weight"][tokens.T]
    for layer in range(2):
        x = lstm_layer(nn, p["lstm"], layer, x)
    return cross_entropy(nn.linear(p["head"], x.swapaxes(0, 1)), labels)


def encoder_layer(nn: Layers, p: Tree, x: Array) -> Array:
    attend, mlp = p["attention"], p["mlp"]
    packed = nn.product(layer_norm(p["norm"], x), attend["in_proj_weight"], attend["in_proj_bias"])
    q, k, v = jnp.split(packed.reshape(*x.shape[:2], 3 * nn.sizes["heads"], -1), 3, 2)
    x += nn.linear(attend["out_proj"], jax.nn.dot_product_attention(q, k, v).reshape(x.shape))
    hidden = jax.nn.gelu(nn.linear(mlp["1"], layer_norm(mlp["0"], x)), approximate=False)
    return x + nn.linear(mlp["3"], hidden)


def vit(nn: Layers, p: Tree, images: Array, labels: Array) -> Array:
    first, *layers, head = (p[str(index)] for index in range(len(p)))
    patches = nn.conv(first["project"], images, nn.sizes["patch"], padded=False)
    patches = patches.reshape(len(images), -1, nn.sizes["width"])
    x = jnp.concatenate([first["class_token"].repeat(len(images), 0), patches], 1) + first["positions"]
    for layer in layers:
        x = encoder_layer(nn, layer, x)
    return cross_entropy(nn.linear(head["2"], layer_norm(head["1"], x[:, 0])), labels)


def resnet(nn: Layers, p: Tree, images: Array, labels: Array) -> Array:
    x = jax.nn.relu(nn.conv_norm(p, 0, images, 2))
    x = jax.lax.reduce_window(
        x, -np.inf, jax.lax.max, (1, 3, 3, 1), (1, 2, 2, 1), ((0, 0), (1, 1), (1, 1), (0, 0))
    )
    for index, (_, stride) in enumerate(RESNET_BLOCKS, 4):
        block = p[str(index)]
        y = jax.nn.relu(nn.conv_norm(block["body"], 0, x))
        y = nn.conv_norm(block["body"], 6, jax.nn.relu(nn.conv_norm(block["body"], 3, y, stride)))
        x = jax.nn.relu(y + (nn.conv_norm(block["skip"], 0, x, stride) if "skip" in block else x))
    return cross_entropy(nn.linear(p[str(4 + len(RESNET_BLOCKS))]["2"], x.mean((1, 2))), labels)


def mobilenet(nn: Layers, p: Tree, images: Array, labels: Array) -> Array:
    x = jax.nn.hard_swish(nn.conv_norm(p, 0, images, 2))
    for index, (*_, stride, activation) in enumerate(MOBILENET_STAGES, 3):
        body, activate = p[str(index)]["body"], jax.nn.relu6 if activation == "relu6" else jax.nn.hard_swish
        y = activate(nn.conv_norm(body, 3, activate(nn.conv_norm(body, 0, x)), stride))
        y = nn.conv_norm(body, 6, y)
        x = x + y if x.shape == y.shape else y
    last, head = (p[str(index + len(MOBILENET_STAGES))] for index in (3, 4))
    x = jax.nn.hard_swish(nn.conv_norm(last, 0, x))
    return cross_entropy(nn.linear(head["2"], x.mean((1, 2))), labels)


def norm_conv(nn: Layers, sequence: Tree, index: int, x: Array) -> Array:
    """The group norm at `index` in a Sequential, and the SiLU and convolution after it."""
    normed = group_norm(sequence[str(index)], x, nn.sizes["groups"])
    return nn.conv(sequence[str(index + 2)], jax.nn.silu(normed))


def unet_block(nn: Layers, p: Tree, x: Array) -> Array:
    y = norm_conv(nn, p["body"], 3, norm_conv(nn, p["body"], 0, x))
    return y + (nn.conv(p["skip"]["0"], x) if "skip" in p else x)


def unet_level(nn: Layers, p: Tree, x: Array) -> Array:
    x, inner = unet_block(nn, p["before"], x), p["coarser"]["1"]
    coarse = (unet_level if "coarser" in inner else unet_block)(nn, inner, nn.conv(p["coarser"]["0"], x, 2))
    return unet_block(nn, p["after"], jnp.concatenate([x, coarse.repeat(2, 1).repeat(2, 2)], -1))


def unet(nn: Layers, p: Tree, images: Array, noise: Array) -> Array:
    return mse_loss(norm_conv(nn, p, 2, unet_level(nn, p["1"], nn.conv(p["0"], images + noise))), noise)


def graph_attention(nn: Layers, p: Tree, x: Array, sources: Array, targets: Array) -> Array:
    nodes = len(x)
    features = nn.linear(p["project"], x).reshape(nodes, nn.sizes["heads"], -1)
    from_source, from_target = ((features * p[name]).sum(-1) for name in ("source_weight", "target_weight"))
    scores = jax.nn.leaky_relu(from_source[sources] + from_target[targets], 0.2)
    powers = jnp.exp(scores - jax.ops.segment_max(jax.lax.stop_gradient(scores), targets, nodes)[targets])
    weights = powers / jax.ops.segment_sum(powers, targets, nodes)[targets]
    return jax.ops.segment_sum(features[sources] * weights[..., None], targets, nodes).reshape(nodes, -1)


def gat(nn: Layers, p: Tree, features: Array, sources: Array, targets: Array, labels: Array) -> Array:
    for layer in ("first", "second"):
        features = jax.nn.elu(graph_attention(nn, p[layer], features, sources, targets))
    return cross_entropy(nn.linear(p["head"], features), labels)


def pinn(nn: Layers, p: Tree, points: Array, initial_points: Array, initial_values: Array) -> Array:
    def field(x: Array) -> Array:
        for layer in range(nn.sizes["layers"]):
            x = jnp.tanh(nn.linear(p[str(2 * layer)], x))
        return nn.linear(p[str(2 * nn.sizes["layers"])], x)

    def sum_of_u(at: Array) -> tuple[Array, Array]:
        u = field(at)[:, 0]
        return u.sum(), u

    def sum_of_u_x(at: Array) -> tuple[Array, tuple[Array, Array]]:
        slopes, u = jax.grad(sum_of_u, has_aux=True)(at)
        return slopes[:, 0].sum(), (u, slopes)

    curvatures, (u, slopes) = jax.grad(sum_of_u_x, has_aux=True)(points)
    residual = slopes[:, 1] + u * slopes[:, 0] - 0.01 / math.pi * curvatures[:, 0]
    return jnp.square(residual).mean() + mse_loss(field(initial_points), initial_values)


LOSSES: dict[str, Callable[..., Array]] = {
    "llama": decoder,
    "experts": decoder,
    **{loss.__name__: loss for loss in (vit, resnet, mobilenet, unet, lstm, gat, pinn)},
}
