#!/usr/bin/env python3
"""Times every operator beside eager PyTorch, checks that the results agree, and prints the worst first.

The backward pass is timed together with its forward pass. PyTorch is taken from the Python that runs this
script. Without it, only Tenon is timed. The exit status is 1 if a case fails or the two sides disagree.
"""

import argparse
import contextlib
import importlib.util
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from operators import report
from operators.report import Measurement, Variant

MAIN_DTYPES = ("float32", "bfloat16", "float64", "int64", "bool")
DTYPES = (*MAIN_DTYPES, "float16", "int32", "int16", "int8", "uint8")
SHORTEST_BATCH_SECONDS = {"cpu": 20e-6, "cuda": 200e-6}
Message = dict[str, Any]


class CaseError(Exception):
    pass


class Server:
    """One side's process. It is stopped between requests, so its spinning threads never slow the other."""

    def __init__(self, name: str, command: list[str], threads: int, cleanup: contextlib.ExitStack) -> None:
        self.name = name
        environment = os.environ | {
            "TENON_NUM_THREADS": str(threads),
            "PYTHONPATH": os.pathsep.join(sys.path),
        }
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment
        )
        cleanup.callback(self.process.wait)
        cleanup.callback(self.process.kill)

    def ask(self, action: str, details: Message | None = None) -> Message:
        assert self.process.stdin is not None and self.process.stdout is not None
        self.process.send_signal(signal.SIGCONT)
        with contextlib.suppress(BrokenPipeError):
            print(json.dumps({"action": action, **(details or {})}), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        if not line:
            raise ChildProcessError(f"{self.name}'s process ended with status {self.process.wait()}")
        self.process.send_signal(signal.SIGSTOP)
        reply: Message = json.loads(line)
        if "error" in reply:
            raise CaseError(f"{self.name}: {reply['error'].splitlines()[0]}")
        return reply


def time_in_turns(
    result: Measurement, tenon: Server, pytorch: Server | None, options: argparse.Namespace
) -> None:
    """Keeps each side's best burst."""
    seconds = options.burst_ms / 1e3 / (4 if result.variant.size == "small" else 1)
    burst = {"seconds": seconds, "batch_seconds": SHORTEST_BATCH_SECONDS[options.device]}
    ours, theirs = [], []
    for done in range(3 * options.rounds):
        # A narrow loss may be noise, so it gets more rounds.
        if done >= options.rounds and not (result.ratio and 0.6 < result.ratio < 1):
            break
        ours.append(tenon.ask("time", burst)["seconds"])
        result.tenon_seconds = min(ours)
        if pytorch is not None:
            theirs.append(pytorch.ask("time", burst)["seconds"])
            result.pytorch_seconds = min(theirs)


def measure(
    variant: Variant, place: Message, tenon: Server, pytorch: Server | None, options: argparse.Namespace
) -> Measurement | None:
    """Gives None for the backward pass of a call that has no gradient."""
    result = Measurement(variant)
    try:
        description = tenon.ask("prepare", place)
        if "no_gradient" in description:
            return None
        result.flops, result.weight_bytes = description["flops"], description["weight_bytes"]
        if pytorch is not None:
            reply = pytorch.ask("prepare", description)
            result.fault, result.unsupported = reply.get("disagreement"), "unsupported" in reply
        time_in_turns(result, tenon, None if result.unsupported else pytorch, options)
    except CaseError as error:
        result.fault = str(error)
    except ChildProcessError as error:
        sys.exit(f"{error} in {' '.join(variant)}.")
    return result


def chosen_variants(tenon: Server, options: argparse.Namespace) -> list[tuple[Variant, Message]]:
    chosen = []
    for case, number, *labels in tenon.ask("list")["variants"]:
        variant = Variant(*labels)
        if (
            (not options.patterns or any(pattern.search(variant.name) for pattern in options.patterns))
            and variant.dtype in options.dtype
            and options.size in (None, variant.size)
            and options.layout in (None, variant.layout)
            and options.direction in (None, variant.direction)
        ):
            chosen.append((variant, {"case": case, "variant": number}))
    return chosen


def regular_expression(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text)
    except re.error as error:
        raise argparse.ArgumentTypeError(f"'{text}' is not a regular expression: {error}") from error


def dtype_list(text: str) -> tuple[str, ...]:
    names = DTYPES if text == "all" else tuple(text.split(","))
    for name in set(names) - set(DTYPES):
        raise argparse.ArgumentTypeError(f"'{name}' is not one of {', '.join(DTYPES)}")
    return names


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add(
        "patterns",
        nargs="*",
        type=regular_expression,
        metavar="REGEX",
        help="only the cases whose names match",
    )
    add("--program", type=Path, required=True, help="the built tenon_bench_operators")
    add(
        "--dtype",
        type=dtype_list,
        default=MAIN_DTYPES,
        help=f"a list or 'all'; {','.join(MAIN_DTYPES)} by default",
    )
    add("--size", choices=("small", "large"))
    add("--layout", choices=("contiguous", "strided"))
    add("--pass", choices=("forward", "backward"), dest="direction")
    add("--quick", action="store_true", help="short for --size large --layout contiguous --rounds 2")
    add("--check", action="store_true", help="only check that the two sides agree, and time nothing")
    add("--worst", type=int, metavar="N", help="print only so many rows; the summary still counts all")
    add("--csv", type=Path, metavar="FILE", help="also write every row there")
    add("--rounds", type=int, default=3, help="bursts for each side")
    add("--burst-ms", type=float, default=4, help="the length of a burst; a quarter of it for small cases")
    add("--device", choices=SHORTEST_BATCH_SECONDS, default="cpu")
    add("--threads", type=int, default=2)
    add("--tenon-only", action="store_true", help="leave PyTorch out even if it is installed")
    if parser.parse_intermixed_args().quick:
        parser.set_defaults(size="large", layout="contiguous", rounds=2)
    options = parser.parse_intermixed_args()
    for name in ("worst", "rounds", "burst_ms", "threads"):
        if getattr(options, name) is not None and not getattr(options, name) > 0:
            parser.error(f"--{name.replace('_', '-')} must be positive")
    if not options.program.is_file():
        parser.error(f"there is no program {options.program}")
    if options.csv and not options.csv.parent.is_dir():
        parser.error(f"there is no folder {options.csv.parent} for the CSV file")
    if not options.tenon_only and importlib.util.find_spec("torch") is None:
        print(f"{sys.executable} has no PyTorch; set PYTHON to one that has, to compare.")
        options.tenon_only = True
    if options.check:
        if options.tenon_only:
            parser.error("--check needs PyTorch")
        options.rounds = 0
    return options


def measure_all(options: argparse.Namespace) -> tuple[list[Measurement], float]:
    """Gives the measurements and, if a case needs it, the machine's peak in float32 GFLOP/s."""
    with contextlib.ExitStack() as cleanup:
        tensors = cleanup.enter_context(tempfile.NamedTemporaryFile(prefix="tenon-bench-")).name
        command = [str(options.program.resolve()), "--serve", tensors, options.device]
        tenon = Server("Tenon", command, options.threads, cleanup)
        chosen = chosen_variants(tenon, options)
        if not chosen:
            sys.exit("No case matches those filters.")
        pytorch = None
        if not options.tenon_only:
            command = [sys.executable, "-m", "operators.pytorch_server", tensors, str(options.threads)]
            pytorch = Server("PyTorch", [*command, options.device], options.threads, cleanup)
        measurements = []
        for done, (variant, place) in enumerate(chosen):
            if sys.stderr.isatty():
                print(f"\033[K{done} of {len(chosen)}: {variant.name}", end="\r", file=sys.stderr)
            if measurement := measure(variant, place, tenon, pytorch, options):
                measurements.append(measurement)
        if sys.stderr.isatty():
            print("\033[K", end="", file=sys.stderr, flush=True)
        needs_peak = options.device == "cpu" and any(m.billions_a_second(m.flops) for m in measurements)
        return measurements, tenon.ask("peak")["gflops"] if needs_peak else 0


def main() -> None:
    options = parse_arguments()
    # A stopped server cannot notice that this process has gone, so every way out must run the cleanup.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, lambda number, _frame: sys.exit(128 + number))
    measurements, peak_gflops = measure_all(options)
    measurements = report.worst_first(measurements)
    if options.csv:
        with options.csv.open("w", newline="") as file:
            report.write_csv(measurements, file)
    if options.check:
        agreed = sum(not m.fault and not m.unsupported for m in measurements)
        print(f"{agreed} of {len(measurements)} agree with PyTorch.")
    else:
        report.print_table(measurements[: options.worst], peak_gflops)
        report.print_summary(measurements)
    if peak_gflops:
        print(f"\nThe machine's peak is {peak_gflops:.0f} GFLOP/s in float32, and half of that in float64.")
    report.print_exceptions(measurements)
    sys.exit(1 if any(m.fault for m in measurements) else 0)


if __name__ == "__main__":
    main()
