"""JAX's side of one model: the loss, its gradient and the optimizer in one jitted function.

compare_models.py starts it.
"""

import functools
import math
import os
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax_layers import Layers, Tree
from jax_networks import LOSSES
from twin import MOMENTUM, Task, Training, read_task, serve

# PyTorch's defaults for AdamW.
BETAS, EPSILON, WEIGHT_DECAY = (0.9, 0.999), 1e-8, 0.01


def parameter_tree(state: dict[str, Any]) -> Tree:
    """Nests the parameters by the parts of their names, and reorders filters from OIHW to HWIO."""
    tree: Tree = {}
    for name, array in state.items():
        *path, leaf = name.split(".")
        if not leaf.startswith(("running_", "num_batches")):
            branch = functools.reduce(lambda node, part: node.setdefault(part, {}), path, tree)
            branch[leaf] = jnp.array(array.transpose(2, 3, 1, 0) if array.ndim == 4 else array)
    return tree


def sgd(rate: float, state: Tree, gradients: Tree) -> Tree:
    mean = jax.tree.map(lambda m, g: MOMENTUM * m + g, state["mean"], gradients)
    return {"mean": mean, "weights": jax.tree.map(lambda w, m: w - rate * m, state["weights"], mean)}


def adamw(rate: float, state: Tree, gradients: Tree) -> Tree:
    steps = state["steps"] + 1
    mean = jax.tree.map(lambda m, g: BETAS[0] * m + (1 - BETAS[0]) * g, state["mean"], gradients)
    square = jax.tree.map(lambda s, g: BETAS[1] * s + (1 - BETAS[1]) * g * g, state["square"], gradients)

    def update(w: jax.Array, m: jax.Array, s: jax.Array) -> jax.Array:
        direction = m / (1 - BETAS[0] ** steps) / (jnp.sqrt(s / (1 - BETAS[1] ** steps)) + EPSILON)
        return w - rate * (direction + WEIGHT_DECAY * w)

    weights = jax.tree.map(update, state["weights"], mean, square)
    return {"steps": steps, "mean": mean, "square": square, "weights": weights}


def prepare(task: Task, _peer: str, _layout: str) -> Training:
    """Images are always channels-last, which is JAX's own layout."""
    layers = Layers(jnp.dtype(task.dtype), task.sizes)
    batch = {k: jnp.array(v.transpose(0, 2, 3, 1) if v.ndim == 4 else v) for k, v in task.batch.items()}
    weights = parameter_tree(task.state)
    state = {"weights": weights, "mean": jax.tree.map(jnp.zeros_like, weights)}
    if not task.uses_sgd:
        state |= {"steps": jnp.zeros(()), "square": jax.tree.map(jnp.zeros_like, weights)}

    @functools.partial(jax.jit, donate_argnums=0)
    def advance(before: Tree, data: Tree) -> tuple[Tree, jax.Array]:
        loss_of = functools.partial(LOSSES[task.model], layers, **data)
        loss, gradients = jax.value_and_grad(loss_of)(before["weights"])
        return (sgd if task.uses_sgd else adamw)(task.learning_rate, before, gradients), loss

    def step() -> jax.Array:
        nonlocal state
        state, loss = jax.block_until_ready(advance(state, batch))
        return loss

    def gradient_norm() -> float:
        """After one step the optimizer's mean is a multiple of the gradient, so no step returns that."""
        norms = (np.linalg.norm(np.array(leaf, np.float64)) for leaf in jax.tree.leaves(state["mean"]))
        return math.hypot(*norms) / (1 if task.uses_sgd else 1 - BETAS[0])

    return Training(step, gradient_norm)


def main() -> None:
    task = read_task()
    os.environ["NPROC"] = str(task.threads)  # the size of XLA's thread pool
    jax.config.update("jax_platforms", "cpu")
    # keep_freed_memory only holds on to large blocks of the main thread, so the step has to run there.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    jax.config.update("jax_enable_x64", task.dtype == "float64")
    serve(functools.partial(prepare, task))


if __name__ == "__main__":
    main()
