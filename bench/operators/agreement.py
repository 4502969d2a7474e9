"""Decides whether Tenon and PyTorch computed the same thing."""

import math

import torch
from torch import Tensor

# The largest norm of the difference, as a share of the norm of PyTorch's result.
TOLERANCES = {torch.float64: 1e-10, torch.float32: 1e-4, torch.float16: 3e-3, torch.bfloat16: 2e-2}


def distribution_fault(ours: Tensor, theirs: Tensor) -> str | None:
    """The first two moments must agree within six standard errors."""
    for power in (1, 2):
        x, y = ours.double() ** power, theirs.double() ** power
        if not abs(x.mean() - y.mean()) <= 6 * math.sqrt((x.var() + y.var()) / x.numel()):
            return f"has a moment of {x.mean():.4g} where PyTorch's is {y.mean():.4g}"
    return None


def relative_error(result: Tensor, expected: Tensor) -> float:
    expected = expected.to(torch.promote_types(expected.dtype, torch.float32))
    return float((result.to(expected.dtype) - expected).norm() / expected.norm())


def as_accurate(ours: Tensor, theirs: Tensor, exact: Tensor) -> bool:
    """Whether Tenon is about as close to the float64 result as PyTorch is.

    Rounding to 16 bits can change which element of a window is largest, and then both sides' gradients are
    far from it, each in its own way.
    """
    return ours.is_floating_point() and relative_error(ours, exact) <= 1.1 * relative_error(theirs, exact)


def value_fault(ours: Tensor, theirs: Tensor) -> str | None:
    if torch.equal(ours, theirs):
        return None
    if not ours.is_floating_point():
        return f"differs in {int((ours != theirs).sum())} of {ours.numel()} elements"
    error = relative_error(ours, theirs)
    return None if error <= TOLERANCES[ours.dtype] else f"has a relative error of {error:.2g}"


def form_fault(ours: list[Tensor], theirs: list[Tensor]) -> str | None:
    forms = [[(result.dtype, list(result.shape)) for result in side] for side in (ours, theirs)]
    return None if forms[0] == forms[1] else f"the results are {forms[0]} where PyTorch's are {forms[1]}"


def faults(ours: list[Tensor], theirs: list[Tensor], any_order: bool, random: bool) -> dict[int, str]:
    """What is wrong with each of Tenon's results that does not match PyTorch's, by its position."""
    found = {}
    for position, (x, y) in enumerate(zip(ours, theirs, strict=True)):
        fault = distribution_fault(x, y) if random else value_fault(x, y)
        if fault and any_order:
            fault = value_fault(x.flatten().sort().values, y.flatten().sort().values)
        if fault:
            found[position] = fault
    return found
