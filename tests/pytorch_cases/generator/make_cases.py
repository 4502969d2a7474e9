#!/usr/bin/env python3
"""Writes seeded cases from PyTorch for the replay. Without flags it rewrites the committed set."""

import argparse
import gzip
import importlib
import json
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path

os.environ["TORCH_CPP_LOG_LEVEL"] = "ERROR"  # edge cases make it warn by the thousand

import torch
from calls import Argument, from_json
from differences import MIXED_BIAS, NOT_REAL, excuses_for
from draw import Draw
from overloads import OVERLOADS, Overload
from record import Json, record

FOLDER = Path(__file__).resolve().parent.parent
FAMILIES = """creation pointwise reductions views copies indexing order products layers attention losses
    shorthands linalg recipes composed spatial"""


def make_case(overload: Overload, arguments: list[Argument]) -> Json:
    case = record(overload, arguments)
    if excuses := excuses_for(overload, arguments, case):
        case["excuses"] = excuses
    return case


def draw_case(overload: Overload, seed: str, left_out: int | None = None) -> Json:
    draw = Draw(f"{seed}/{overload.key}", overload.dtypes, overload.extremes, overload.in_place)
    if left_out is None:
        left_out = draw.between(0, overload.defaults) if draw.chance(0.4) else 0
    draw.left_out = left_out
    arguments = overload.draw(draw)
    return make_case(overload, arguments[: len(arguments) - left_out])


def accepted_case(overload: Overload, seed: int, left_out: int) -> Json:
    """A case that PyTorch accepts and no deliberate difference touches, so that each table entry has one."""
    for attempt in range(1000):
        case = draw_case(overload, f"{seed}/accepted/{left_out}/{attempt}", left_out)
        plain = set(case.get("excuses", [])) <= {"unchecked_arguments"}  # which names messages, not calls
        plain &= not any(words in str(case.get("excuses")) for words in (NOT_REAL, MIXED_BIAS))
        if plain and any(0 not in output["sizes"] for output in case.get("outputs", [])):
            return case
    raise RuntimeError(f"PyTorch accepts no call of {overload.key} without its last {left_out} arguments")


def make_cases(seed: int, count: int, only: str) -> Iterator[Json]:
    chosen = {key: OVERLOADS[key] for key in sorted(OVERLOADS) if re.fullmatch(only, OVERLOADS[key].name)}
    if not chosen:
        raise SystemExit(f"No operator's name matches {only!r}.")
    fixed = [from_json(json.loads(line)) for line in (FOLDER / "fixed_calls.jsonl").read_text().splitlines()]
    yield from (
        make_case(OVERLOADS[key], arguments) for key, *arguments in fixed if OVERLOADS[key].key in chosen
    )
    total_weight = sum(overload.weight for overload in chosen.values())
    for overload in chosen.values():
        yield from (accepted_case(overload, seed, left_out) for left_out in range(overload.defaults + 1))
        share = -(-count * overload.weight // total_weight)
        yield from (draw_case(overload, f"{seed}/{i}") for i in range(share))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=9000, help="the least number of random cases")
    parser.add_argument("--only", default=".*", help="a regular expression for whole operator names")
    parser.add_argument("--out", type=Path, default=FOLDER / "cases.jsonl.gz")
    flags = parser.parse_args()

    torch.set_num_threads(1)
    torch.backends.mkldnn.enabled = False  # its answers to NaN and its refusals depend on the CPU
    warnings.simplefilter("ignore")
    for family in FAMILIES.split():
        importlib.import_module(f"family_{family}")
    cases = make_cases(flags.seed, flags.count, flags.only)
    lines = [json.dumps(case, separators=(",", ":"), allow_nan=False) + "\n" for case in cases]
    flags.out.write_bytes(gzip.compress("".join(lines).encode(), compresslevel=7, mtime=0))
    print(f"{len(lines)} cases from PyTorch {torch.__version__} in {flags.out}")


if __name__ == "__main__":
    main()
