"""Runs one call in PyTorch and writes down all that the replay checks."""

import json
import math
import random
import struct
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from calls import FLOATS, Argument, Input, Options, Seeded, inputs_of, name_of, to_json
from overloads import Accuracy, Overload, Range
from torch import Tensor

Json = dict[str, Any]

REFUSALS = (RuntimeError, ValueError, IndexError, TypeError, AssertionError, ZeroDivisionError, OverflowError)
SECOND_DERIVATIVE_SHARE = 0.5  # of the finite float32 and float64 cases that have gradients


@dataclass
class Run:
    """One evaluation. A list of derivatives is a message where PyTorch refused to give them."""

    tensors: list[Tensor] = field(default_factory=list)  # one for each Input
    storages: list[Tensor] = field(default_factory=list)  # likewise
    leaves: list[Tensor] = field(default_factory=list)  # one for each Input that requires grad
    outputs: list[Tensor] = field(default_factory=list)
    cotangents: list[Tensor] = field(default_factory=list)  # one for each output that requires grad
    gradients: list[Tensor | None] | str = field(default_factory=list)  # by the leaves
    second_cotangents: list[Tensor] = field(default_factory=list)  # one for each leaf
    second: list[Tensor | None] | str = field(default_factory=list)  # by the leaves, then the cotangents


def widened(dtype: torch.dtype | None) -> torch.dtype | None:
    return torch.float64 if dtype in FLOATS else dtype


def storage_of(spec: Input) -> Tensor:
    storage = torch.tensor(spec.values, dtype=spec.dtype)
    return storage.view(spec.sizes).detach() if spec.strides is None else storage


def build_tensor(spec: Input, run: Run, wide: bool, written: bool) -> Tensor:
    def laid_out(storage: Tensor) -> Tensor:
        return storage if spec.strides is None else storage.as_strided(spec.sizes, spec.strides, spec.offset)

    storage = storage_of(spec).to(widened(spec.dtype) if wide else spec.dtype)
    if written:  # a leaf cannot be written to, so the gradient is that of the storage before the call
        leaf = storage.requires_grad_(spec.grad)
        storage = leaf.clone()
        tensor = laid_out(storage)
    else:
        tensor = leaf = laid_out(storage).detach().requires_grad_(spec.grad)
    run.tensors.append(tensor)
    run.storages.append(storage)
    if spec.grad:
        run.leaves.append(leaf)
    return tensor


def build(argument: Argument, run: Run, wide: bool, written: bool = False) -> Argument:
    if isinstance(argument, Input):
        return build_tensor(argument, run, wide, written)
    if isinstance(argument, list):
        return [build(item, run, wide) for item in argument]
    if isinstance(argument, Seeded):
        return torch.Generator().manual_seed(argument.seed)
    if wide and isinstance(argument, Options):
        return replace(argument, dtype=widened(argument.dtype))
    return widened(argument) if wide and isinstance(argument, torch.dtype) else argument


def message_of(error: Exception) -> str:
    return str(error).partition("\n")[0][:90]


def derive(outputs: list[Tensor], by: list[Tensor], weights: list[Tensor], again: bool) -> list[Any] | str:
    try:
        return list(torch.autograd.grad(outputs, by, weights, create_graph=again, allow_unused=True))
    except REFUSALS as error:
        return message_of(error)


def differentiate(run: Run, rng: random.Random, twice: bool) -> None:
    def cotangent(like: Tensor) -> Tensor:
        values = [rng.choice([-1.5, -1.0, -0.5, 0.25, 0.5, 0.75, 1.0, 2.0]) for _ in range(like.numel())]
        return torch.tensor(values, dtype=like.dtype).view(like.shape)

    outputs = [output for output in run.outputs if output.requires_grad]
    if not outputs or not run.leaves:
        return
    run.cotangents = [cotangent(output).requires_grad_(twice) for output in outputs]
    run.gradients = derive(outputs, run.leaves, run.cotangents, twice)
    if not twice or isinstance(run.gradients, str):
        return
    run.second_cotangents = [cotangent(leaf) for leaf in run.leaves]
    pairs = zip(run.gradients, run.second_cotangents, strict=True)
    live = [(grad, weight) for grad, weight in pairs if grad is not None and grad.requires_grad]
    by = run.leaves + run.cotangents
    run.second = derive([g for g, _ in live], by, [w for _, w in live], False) if live else [None] * len(by)


def evaluate(overload: Overload, arguments: list[Argument], wide: bool) -> Run:
    """With `wide`, every floating-point dtype is replaced by float64 once the inputs are rounded."""
    run = Run()
    built = [build(each, run, wide, overload.in_place and i == 0) for i, each in enumerate(arguments)]
    torch.set_default_dtype(torch.float64 if wide else torch.float32)
    result = overload.oracle(*built)
    results = result if isinstance(result, tuple | list) else [result]
    run.outputs = [torch.as_tensor(each) for each in results]
    if any(size < 0 for each in run.outputs for size in each.shape):
        raise ValueError("a result with a negative size, which every later operator refuses")
    # A few in-place operators mark an integer tensor as requiring grad, which nothing else in PyTorch allows.
    run.outputs = [each if each.is_floating_point() else each.detach() for each in run.outputs]
    return run


def shortest(value: float, dtype: torch.dtype) -> float | str:
    """Few digits that round to the same element again."""
    if not math.isfinite(value):
        return str(value)
    if dtype == torch.float64:
        return value
    if dtype != torch.float32:
        return float(f"{value:.5g}")
    short = float(f"{value:.7g}")
    return short if struct.pack("f", short) == struct.pack("f", value) else float(f"{value:.9g}")


def values_of(tensor: Tensor) -> list[Any]:
    values = tensor.detach().clone().flatten().tolist()  # a gradient of zeros may have no memory
    return [shortest(value, tensor.dtype) if tensor.is_floating_point() else int(value) for value in values]


def describe(tensor: Tensor, wide: Tensor | None, accuracy: Accuracy, coarsest: torch.dtype) -> Json:
    """`wide` is the float64 answer, kept where PyTorch's own is not simply its rounding."""
    result: Json = {"dtype": name_of(tensor.dtype), "sizes": list(tensor.shape), "values": values_of(tensor)}
    if accuracy == "exact" or not tensor.is_floating_point():
        return result
    result["accuracy"] = accuracy
    if torch.finfo(coarsest).eps > torch.finfo(tensor.dtype).eps:
        result["computed_in"] = name_of(coarsest)
    if wide is not None and wide.shape == tensor.shape:
        rounded = wide.detach().to(tensor.dtype)
        noise = min(torch.finfo(tensor.dtype).eps * 2, 1e-6)
        if not torch.allclose(tensor.detach(), rounded, rtol=noise, atol=0, equal_nan=True):
            result["in_float64"] = values_of(rounded)
    return result


def item(items: list[Tensor | None] | list[Tensor] | str, index: int) -> Tensor | None:
    return items[index] if isinstance(items, list) and index < len(items) else None


def precision_of(run: Run, outputs: list[Tensor], in_steps: bool) -> torch.dtype:
    """The coarsest dtype on the way: an output's or, where several steps mix dtypes, an input's."""
    dtypes = {each.dtype for each in run.tensors if each.is_floating_point()}
    if not in_steps or len(dtypes) < 2:
        dtypes = set()
    dtypes |= {each.dtype for each in outputs if each.is_floating_point()}
    return max(dtypes, key=lambda dtype: torch.finfo(dtype).eps, default=torch.float64)


def describe_outputs(overload: Overload, run: Run, wide: Run, bounds: Range | None) -> list[Json]:
    results = []
    memories = [tensor.untyped_storage()._cdata for tensor in run.tensors]
    for i, output in enumerate(run.outputs):
        precision = precision_of(run, [output], in_steps=overload.accuracy == "summed")
        result = describe(output, item(wide.outputs, i), overload.accuracy, precision)
        if bounds:
            known = {name: to_json(value) for name, value in vars(bounds).items() if value is not None}
            result = {"dtype": result["dtype"], "sizes": result["sizes"], "range": known}
        if output.requires_grad:
            result["requires_grad"] = True
        if (memory := output.untyped_storage()._cdata) in memories:
            result |= {"view_of": memories.index(memory), "offset": output.storage_offset()}
        if "view_of" in result or overload.sets_layout:
            result["strides"] = list(output.stride())
        results.append(result)
    return results


def describe_writes(overload: Overload, inputs: list[Input], run: Run, wide: Run) -> Json:
    """The storages that the call may have changed. The replay checks that all the others stay as they are."""
    writes: Json = {}
    for i, (spec, storage) in enumerate(zip(inputs, run.storages, strict=True)):
        in_place = overload.in_place and i == 0
        if in_place and (spec.strides is None or overload.random):
            writes[str(i)] = {}  # the output says it all
        elif in_place or not torch.equal(storage.detach().nan_to_num(7), storage_of(spec).nan_to_num(7)):
            writes[str(i)] = describe(storage, item(wide.storages, i), overload.accuracy, storage.dtype)
    return writes


def describe_derivatives(overload: Overload, run: Run, wide: Run) -> Json:
    coarsest = precision_of(run, run.cotangents, in_steps=overload.accuracy != "exact")

    def gradient(i: int, grad: Tensor | None) -> Json | None:
        if grad is None:
            return None
        own = overload.accuracy in ("relative", "close") and grad.numel() == run.outputs[0].numel()
        return describe(grad, item(wide.gradients, i), "close" if own else "summed", coarsest)

    case: Json = {"cotangents": [values_of(each) for each in run.cotangents], "gradients": run.gradients}
    if isinstance(run.gradients, list):
        case["gradients"] = [gradient(i, grad) for i, grad in enumerate(run.gradients)]
    if run.second and isinstance(run.second, list):
        case["second_cotangents"] = [values_of(each) for each in run.second_cotangents]
        case["second"] = [
            None if grad is None else describe(grad, item(wide.second, i), "summed", coarsest)
            for i, grad in enumerate(run.second)
        ]
    return case


def suits_second_derivatives(inputs: list[Input], run: Run) -> bool:
    """At 16 bits they are mostly rounding error, and beyond the finite numbers they are arbitrary."""
    reals = [tensor for tensor in [*map(storage_of, inputs), *run.outputs] if tensor.is_floating_point()]
    return all(tensor.element_size() >= 4 and bool((tensor.abs() < 1e4).all()) for tensor in reals)


def record(overload: Overload, arguments: list[Argument]) -> Json:
    """The case for one call. It depends on nothing but the call, which also seeds the cotangents."""
    case: Json = {"call": [overload.key, *(to_json(argument) for argument in arguments)]}
    try:
        run = evaluate(overload, arguments, wide=False)
    except REFUSALS as error:
        return case | {"refusal": message_of(error)}

    seed, inputs = json.dumps(case["call"]), list(inputs_of(arguments))
    twice = random.Random(seed).random() < SECOND_DERIVATIVE_SHARE and suits_second_derivatives(inputs, run)
    bounds = overload.random(*build(arguments, Run(), wide=False)) if overload.random else None
    wide = Run()
    if not bounds:
        differentiate(run, random.Random(seed), twice)
        narrow = any(each.dtype in FLOATS[:-1] for each in run.tensors + run.outputs)
        if narrow and (overload.accuracy != "exact" or run.cotangents):
            try:
                wide = evaluate(overload, arguments, wide=True)
                differentiate(wide, random.Random(seed), twice)
            except REFUSALS:
                pass  # then PyTorch's own answer is the only one

    case["outputs"] = describe_outputs(overload, run, wide, bounds)
    if writes := describe_writes(overload, inputs, run, wide):
        case["writes"] = writes
    return case | describe_derivatives(overload, run, wide) if run.cotangents else case
