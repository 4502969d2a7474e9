"""Checks Tenon's ONNX export against ONNX Runtime.

    cmake --build build --target onnx_cases
    python tests/onnx/check_onnx.py build/tests/onnx/onnx_cases

The program exports networks, short functions and every operator's samples, and saves Tenon's outputs beside
them. Each file must pass ONNX's checker and give those outputs. Only a sample may be refused.
It needs the packages onnx, onnxruntime and safetensors.
"""

import argparse
import collections
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from safetensors.numpy import load_file

TOLERANCE = 1e-4
# A dynamic sample is exported with a dynamic first dimension, and is also run at another size.
SAMPLE_KINDS = ("sample", "dynamic_sample")
KINDS = ("model", "function", *SAMPLE_KINDS)
# The layers that must appear as ONNX's own operators.
EXPECTED_OPERATORS = {
    "model.mnist": {"Conv", "BatchNormalization", "Relu", "MaxPool", "Gemm"},
    "model.unet": {"ConvTranspose", "AveragePool", "Resize"},
    "model.volumes": {"Conv", "ConvTranspose", "MaxPool"},
    "model.lstm": {"LSTM"},
    "model.gru": {"GRU"},
    "model.gpt": {"LayerNormalization", "Gelu", "Softmax", "MatMul"},
}


def error_of(actual: Any, expected: Any) -> float:  # noqa: ANN401
    """Returns the largest error, which is relative for values above 1. Integers must be exact."""
    if actual.shape != expected.shape or actual.dtype != expected.dtype:
        raise ValueError(f"got {actual.dtype} {actual.shape}, expected {expected.dtype} {expected.shape}")
    if expected.dtype.kind != "f":
        return 0.0 if np.array_equal(actual, expected) else np.inf
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    with np.errstate(invalid="ignore"):
        errors = np.nan_to_num(np.abs(actual - expected) / np.maximum(np.abs(expected), 1), nan=np.inf)
    same = (actual == expected) | (np.isnan(actual) & np.isnan(expected))
    return float(np.max(np.where(same, 0, errors), initial=0))


def check(path: Path) -> float:
    """Returns the largest error in any run of a file, and raises if that is too large."""
    onnx.checker.check_model(str(path), full_check=True)
    operators = {node.op_type for node in onnx.load(str(path), load_external_data=False).graph.node}
    if missing := EXPECTED_OPERATORS.get(path.stem, set()) - operators:
        raise ValueError(f"the file has no {missing}")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    session = onnxruntime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    values = load_file(path.with_suffix(".safetensors"))
    largest = 0.0
    for run in sorted({key.split("/")[0] for key in values}):
        inputs = {port.name: values[f"{run}/input/{i}"] for i, port in enumerate(session.get_inputs())}
        outputs = session.run(None, inputs)
        for i in range(sum(key.startswith(f"{run}/output/") for key in values)):
            error = error_of(outputs[i], values[f"{run}/output/{i}"])
            if error > TOLERANCE:
                raise ValueError(f"output {i} of run {run} is off by {error:.2g}")
            largest = max(largest, error)
    return largest


def check_folder(folder: Path) -> bool:
    faults = []
    passed: collections.Counter[str] = collections.Counter()
    for path in sorted(folder.glob("*.onnx")):
        try:
            error = check(path)
        except Exception as fault:
            faults.append(f"{path.stem}: {fault}")
            continue
        kind = path.stem.split(".")[0]
        passed[kind] += 1
        if kind not in SAMPLE_KINDS:
            print(f"{path.stem:36} {error:.1e}")
    refused: collections.Counter[str] = collections.Counter()
    reasons = {}
    for path in sorted(folder.glob("*.refused")):
        kind, name = path.stem.split(".")[:2]
        refused[kind] += 1
        reasons[kind, name] = path.read_text().split(".onnx: ", 1)[1]
        if kind not in SAMPLE_KINDS:
            faults.append(f"{path.stem}: {reasons[kind, name]}")
    for (kind, name), reason in reasons.items():
        print(f"refused {kind}.{name}: {reason}")
    for line in faults:
        print("FAILED", line)
    for kind in KINDS:
        print(f"{kind}: {passed[kind]} agree, {refused[kind]} are refused")
    print(f"{len(faults)} cases failed")
    return not faults and all(passed[kind] > 0 for kind in KINDS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("program", type=Path, help="the built onnx_cases")
    parser.add_argument(
        "--resnet", default="", help="a folder with ResNet-18's weights; random ones by default"
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([arguments.program.resolve(), folder, arguments.resnet], check=True)
        sys.exit(0 if check_folder(Path(folder)) else 1)


if __name__ == "__main__":
    main()
