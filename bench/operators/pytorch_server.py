"""PyTorch's side of the comparison. It answers requests as server.cpp does, on the inputs that Tenon drew."""

import json
import math
import mmap
import re
import statistics
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import torch
from harness import keep_freed_memory
from torch import Tensor

from operators.agreement import as_accurate, faults, form_fault
from operators.pytorch_names import NAMES

Message = dict[str, Any]
TENSOR_PATH, THREADS, DEVICE = sys.argv[1:]


def read_tensor(memory: mmap.mmap, entry: Message) -> Tensor:
    dtype, count = getattr(torch, entry["dtype"]), math.prod(entry["sizes"])
    if count == 0:
        return torch.empty(entry["sizes"], dtype=dtype)
    return torch.frombuffer(memory, dtype=dtype, count=count, offset=entry["offset"]).view(entry["sizes"])


def as_python(expression: str) -> str:
    """Turns C++'s braced lists into tuples, and its empty braces into None."""
    return re.sub(r"\{(.*?)\}", lambda match: f"({match[1]},)" if match[1] else "None", expression)


class Trial:
    """The call that `description` gives. With `exact`, its floating-point inputs become float64."""

    def __init__(self, description: Message, memory: mmap.mmap, exact: bool = False) -> None:
        self.inputs = []
        for entry in description["inputs"]:
            values = read_tensor(memory, entry)
            dtype = torch.float64 if exact and values.is_floating_point() else values.dtype
            laid_out = torch.empty_strided(entry["sizes"], entry["strides"], dtype=dtype, device=DEVICE)
            self.inputs.append(laid_out.copy_(values).requires_grad_(entry["requires_grad"]))
        expression = description["exact_pytorch" if exact else "pytorch"]
        source = ("" if description["prepares"] else "lambda: ") + as_python(expression)
        self.forward = eval(source, NAMES | dict(zip("abcdef", self.inputs, strict=False)))

        returned = self.forward()
        results = list(returned) if isinstance(returned, tuple) else [returned]
        if "output_gradient" in description:
            self.inputs = [tensor for tensor in self.inputs if tensor.requires_grad]
            gradient = read_tensor(memory, description["output_gradient"])
            self.gradient = torch.empty_like(results[0]).copy_(gradient)
            results += torch.autograd.grad(results[0], self.inputs, self.gradient)
        self.backward = "output_gradient" in description
        self.results = [result.detach().cpu() for result in results]

    def forward_and_backward(self) -> None:
        returned = self.forward()
        output = returned[0] if isinstance(returned, tuple) else returned
        torch.autograd.grad(output, self.inputs, self.gradient)

    def time_burst(self, seconds: float, shortest_batch_seconds: float) -> float:
        """The same method as in server.cpp."""
        run = self.forward_and_backward if self.backward else self.forward
        times, batch, spent = [], 1, 0.0
        while spent < seconds:
            calls = range(batch)
            start = time.perf_counter()
            for _ in calls:
                run()
            if DEVICE == "cuda":
                torch.cuda.synchronize()
            elapsed = time.perf_counter() - start
            times.append(elapsed / batch)
            spent += elapsed
            if elapsed < shortest_batch_seconds:
                batch *= 2
        return statistics.median_low(times)


def disagreement(description: Message, memory: mmap.mmap, theirs: list[Tensor]) -> str | None:
    ours = [read_tensor(memory, entry) for entry in description["results"]]
    if fault := form_fault(ours, theirs):
        return fault
    rules = description["any_order"], description["random"]
    found = faults(ours, theirs, *rules)
    if not found:
        return None
    # The rounding error may be PyTorch's, so a result that matches its float64 result is right too.
    exact = Trial(description, memory, exact=True).results
    inexact = faults(ours, exact, *rules)
    wrong = [
        f"result {i} {fault}, and against float64 {inexact[i]}"
        for i, fault in found.items()
        if i in inexact and (any(rules) or not as_accurate(ours[i], theirs[i], exact[i]))
    ]
    return "; ".join(wrong) or None


def main() -> None:
    keep_freed_memory()
    torch.set_num_threads(int(THREADS))
    torch.backends.cudnn.allow_tf32 = False  # so that both sides compute in float32
    torch.manual_seed(0)
    warnings.filterwarnings("ignore", message=".*is non-contiguous")  # as the strided cases intend
    for line in sys.stdin:
        request = json.loads(line)
        reply: Message
        try:
            if request["action"] == "prepare":
                with Path(TENSOR_PATH).open("r+b") as file:
                    memory = mmap.mmap(file.fileno(), 0)
                trial = Trial(request, memory)
                reply = {"disagreement": disagreement(request, memory, trial.results)}
                trial.results.clear()
            else:
                reply = {"seconds": trial.time_burst(request["seconds"], request["batch_seconds"])}
        except NotImplementedError as error:
            reply = {"unsupported": str(error)}
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
