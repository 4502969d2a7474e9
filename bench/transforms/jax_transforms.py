"""JAX's side, under jit. compare_transforms.py starts it with a case and the file that Tenon saved."""

import json
import math
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from harness import keep_freed_memory, median_ms
from jax import Array
from jax_layers import cross_entropy
from safetensors.numpy import load_file

Arrays = dict[str, Array]


def linear(p: Arrays, name: str, x: Array) -> Array:
    return x @ p[f"{name}.weight"].T + p[f"{name}.bias"]


def layer_norm(p: Arrays, name: str, x: Array) -> Array:
    return jax.nn.standardize(x, -1, epsilon=1e-5) * p[f"{name}.weight"] + p[f"{name}.bias"]


def mlp(p: Arrays, x: Array) -> Array:
    return linear(p, "4", jnp.tanh(linear(p, "2", jnp.tanh(linear(p, "0", x)))))


def cnn(p: Arrays, x: Array) -> Array:
    """The images are channels-last inside, which is JAX's own layout."""
    x = x.transpose(0, 2, 3, 1)
    for i in (0, 4):
        x = jax.lax.conv_general_dilated(
            x, p[f"{i}.weight"], (1, 1), "SAME", None, None, ("NHWC", "OIHW", "NHWC")
        )
        x = (x - p[f"{i + 1}.running_mean"]) * jax.lax.rsqrt(p[f"{i + 1}.running_var"] + 1e-5)
        x = jax.nn.relu(x * p[f"{i + 1}.weight"] + p[f"{i + 1}.bias"])
        x = jax.lax.reduce_window(x, -jnp.inf, jax.lax.max, (1, 2, 2, 1), (1, 2, 2, 1), "VALID")
    return linear(p, "12", jax.nn.relu(linear(p, "9", x.transpose(0, 3, 1, 2).reshape(len(x), -1))))


def gpt(p: Arrays, ids: Array) -> Array:
    x = p["token.weight"][ids] + p["position.weight"]
    for block in (f"body.{i}" for i in range(4)):
        parts = linear(p, f"{block}.qkv", layer_norm(p, f"{block}.norm", x)).reshape(*ids.shape, 3, 4, -1)
        mixed = jax.nn.dot_product_attention(parts[:, :, 0], parts[:, :, 1], parts[:, :, 2], is_causal=True)
        x = x + linear(p, f"{block}.out", mixed.reshape(x.shape))
        hidden = jax.nn.gelu(linear(p, f"{block}.mlp.1", layer_norm(p, f"{block}.mlp.0", x)))
        x = x + linear(p, f"{block}.mlp.3", hidden)
    return linear(p, "body.5", layer_norm(p, "body.4", x))


def prepare(case: str, state: Arrays) -> Callable[[], Any]:
    inputs, targets = state.pop("inputs"), state.pop("targets")
    statistics = {name: value for name, value in state.items() if "running" in name or "tracked" in name}
    parameters = {name: value for name, value in state.items() if name not in statistics}
    model = {"per_sample_cnn": cnn, "per_sample_gpt": gpt}.get(case, mlp)

    def loss(weights: Arrays, x: Array, y: Array) -> Array:
        return cross_entropy(model(weights | statistics, x), y.reshape(-1))

    def hvp(weights: Arrays, direction: Arrays, x: Array, y: Array) -> Arrays:
        return dict(jax.jvp(lambda at: jax.grad(loss)(at, x, y), (weights,), (direction,))[1])

    if case == "jacobian":
        run, arguments = jax.jit(jax.jacrev(mlp, 1)), [parameters, inputs[0]]
    elif case == "hvp":
        run, arguments = jax.jit(hvp), [parameters, parameters, inputs, targets]
    else:
        run, arguments = (
            jax.jit(jax.vmap(jax.grad(loss), (None, 0, 0))),
            [parameters, inputs[:, None], targets],
        )
    return lambda: jax.block_until_ready(run(*arguments))


def main() -> None:
    keep_freed_memory()
    run = prepare(sys.argv[1], {name: jnp.array(value) for name, value in load_file(sys.argv[2]).items()})
    norm = math.hypot(*(np.linalg.norm(np.array(leaf, np.float64)) for leaf in jax.tree.leaves(run())))
    for seconds in sys.stdin:
        print(json.dumps({"ms": median_ms(run, float(seconds)), "norm": norm}), flush=True)


if __name__ == "__main__":
    main()
