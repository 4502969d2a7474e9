"""The side of torch.func. compare_transforms.py starts it with a case and the file that Tenon saved."""

import json
import math
import sys
import warnings
from collections.abc import Callable

import torch
from harness import keep_freed_memory, median_ms
from pytorch_models import Gpt, make_cnn
from safetensors.torch import load_file
from torch import Tensor, func, nn

Tensors = dict[str, Tensor]


def load_model(case: str, state: Tensors) -> nn.Module:
    if case.endswith("cnn"):
        model = make_cnn(len(state["0.weight"]), 3)
    elif case.endswith("gpt"):
        length, width = state["position.weight"].shape
        model = Gpt(len(state["token.weight"]), length, width, 4)
        state = {
            k.replace(".norm.", ".project.0.").replace(".qkv.", ".project.1."): v for k, v in state.items()
        }
    else:
        first, second, third = (nn.Linear(*reversed(state[f"{i}.weight"].shape)) for i in (0, 2, 4))
        model = nn.Sequential(first, nn.Tanh(), second, nn.Tanh(), third)
    model.load_state_dict(state)
    return model.eval().requires_grad_(False)


def prepare(case: str, state: Tensors) -> Callable[[], Tensors]:
    inputs, targets = state.pop("inputs"), state.pop("targets")
    model = load_model(case, state)
    parameters = dict(model.named_parameters())

    def loss(weights: Tensors, x: Tensor, y: Tensor) -> Tensor:
        return nn.functional.cross_entropy(
            func.functional_call(model, weights, x).flatten(0, -2), y.flatten()
        )

    def gradient(weights: Tensors) -> Tensors:
        return dict(func.grad(loss)(weights, inputs, targets))

    if case == "jacobian":
        return lambda: {"": func.jacrev(model)(inputs[0])}
    if case == "hvp":
        return lambda: func.jvp(gradient, (parameters,), (parameters,))[1]
    return lambda: func.vmap(func.grad(loss), (None, 0, 0))(parameters, inputs[:, None], targets)


def main() -> None:
    keep_freed_memory()
    torch.set_num_threads(2)
    warnings.simplefilter("ignore")
    run = prepare(sys.argv[1], load_file(sys.argv[2]))
    norm = math.hypot(*(result.double().norm().item() for result in run().values()))
    for seconds in sys.stdin:
        print(json.dumps({"ms": median_ms(run, float(seconds)), "norm": norm}), flush=True)


if __name__ == "__main__":
    main()
