#!/usr/bin/env python3
"""Counts the entries of PyTorch's operator database, and the modules of torch.nn, that Tenon has.

An entry counts if the public headers declare its name, which does not show that Tenon has every overload.
It needs PyTorch and the package expecttest.
"""

import argparse
import re
import subprocess
from pathlib import Path

import torch
from torch.testing._internal.common_methods_invocations import op_db

ROOT = Path(__file__).resolve().parent.parent
# The entries that are Python's syntax or have another name in C++, by the function that does their work.
RENAMED = {
    "to": "bfloat16 bool byte char double float half int long short",
    "index": "__getitem__",
    "t": "T",
    "add": "__radd__",
    "sub": "__rsub__",
    "mul": "__rmul__",
    "div": "__rdiv__",
    "remainder": "__rmod__",
    "pow": "__rpow__",
    "matmul": "__rmatmul__",
    "bitwise_and": "__rand__",
    "bitwise_or": "__ror__",
    "bitwise_xor": "__rxor__",
    "uniform_": "uniform",
    "exponential_": "exponential",
    "log_sigmoid": "nn.functional.logsigmoid",
    "upsample_bilinear2d": "nn.functional.upsample_bilinear",
    "upsample_nearest2d": "nn.functional.upsample_nearest",
}
NOT_LAYERS = {"Module", "Container", "RNNBase", "RNNCellBase"}


def declarations() -> str:
    """The text of the public headers, with their macros expanded."""
    folders = [f"-I{folder}" for folder in ROOT.glob("*/include")]
    command = ["c++", "-std=c++20", "-E", *folders, str(ROOT / "nn/include/tenon/tenon.h")]
    text = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return "".join(part for part in text.split("\n# ") if "/include/tenon/" in part.partition("\n")[0])


def operator_name(name: str) -> str:
    """LibTorch's spelling of a name in the database, such as linalg_inv for linalg.inv."""
    usual = name.removeprefix("nn.functional.").replace(".", "_")
    return next((function for function, names in RENAMED.items() if name in names.split()), usual)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--missing", action="store_true", help="also list what Tenon lacks")
    flags = parser.parse_args()

    text = declarations()
    functions = set(re.findall(r"(?:Tensor|Tensor&|Tensor>|bool|Vector|T) +(\w+)\(", text))
    types = set(re.findall(r"\b(?:class|struct|using) (\w+)", text))
    modules = {
        name
        for name, value in vars(torch.nn).items()
        if isinstance(value, type) and issubclass(value, torch.nn.Module)
    }
    for kind, present in {
        "operators": {entry.name: operator_name(entry.name) in functions for entry in op_db},
        "modules": {name: name in types for name in modules - NOT_LAYERS},
    }.items():
        print(f"{sum(present.values())} of {len(present)} {kind}")
        if flags.missing:
            print("Missing:", *sorted(name for name, found in present.items() if not found))


if __name__ == "__main__":
    main()
