#!/usr/bin/env python3
"""Runs Tenon and PyTorch in turns, and prints each median, their ratio and Tenon's share of the limit.

PyTorch is taken from the Python that runs this script. Without it, only Tenon is timed.
"""

import argparse
import contextlib
import importlib.util
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

from harness import Figures, Twin, medians

GROUPS = {
    "main": ("mlp", "cnn", "resnet", "gpt", "moe", "permute", "fusion", "overhead", "layout", "knn"),
    "sizes": ("mlp_odd", "cnn_odd", "cnn_5x5", "resnet_odd", "gpt_odd", "gpt_long", "moe_few"),
    "inference": ("mlp_infer", "cnn_infer"),
    "gpu": ("gpu_fusion", "gpu_permute", "gpu_cnn", "gpu_moe", "resnet18", "gpt2", "cold"),
}
WORKLOADS = [name for group in GROUPS.values() for name in group]
PEERS = ("default", "tuned", "compiled", "libtorch")


def script(name: str) -> list[str]:
    return [sys.executable, str(Path(__file__).with_name(name))]


def timed_run(command: list[str]) -> tuple[bytes, float]:
    """What a process prints, and the milliseconds from its launch to its end."""
    start = time.perf_counter()
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    return output, 1e3 * (time.perf_counter() - start)


def time_tenon(program: Path, name: str, settings: list[str]) -> Figures:
    output, process_ms = timed_run([str(program), name, *settings])
    figures = {key: value for key, value in json.loads(output).items() if key != "workload"}
    return figures | {"ms": process_ms} if name == "cold" else figures


class PyTorch:
    """Starts each twin when it is first needed, and keeps it until `cleanup` ends."""

    def __init__(self, cleanup: contextlib.ExitStack, timing: str, settings: list[str]) -> None:
        self.cleanup, self.timing, self.settings = cleanup, timing, settings
        self.twins: dict[str, Twin] = {}

    def time(self, name: str) -> Figures:
        if name == "cold":
            return {"tuned": timed_run([*script("pytorch_cold.py"), *self.settings])[1]}
        file = "pytorch_gpu_twin.py" if name in GROUPS["gpu"] else "pytorch_twin.py"
        if file not in self.twins:
            self.twins[file] = Twin(self.cleanup, [*script(file), self.timing, *self.settings])
        return self.twins[file].ask(name) or sys.exit(f"PyTorch failed on {name}")


def report(name: str, tenon_rounds: list[Figures], pytorch_rounds: list[Figures]) -> str:
    tenon = medians(tenon_rounds)
    share = f"{tenon['floor_ms'] / tenon['ms']:.0%}" if tenon["floor_ms"] else "-"
    line = f"{name:<11}{tenon['ms']:>9.4g}{share:>10}{tenon['peak_mib']:>10.0f}"
    if not pytorch_rounds:
        return line
    pytorch = medians(pytorch_rounds)
    ratio = min(pytorch.values()) / tenon["ms"]
    columns = (f"{pytorch[peer]:>10.4g}" if peer in pytorch else f"{'-':>10}" for peer in PEERS)
    return line + "".join(columns) + f"{ratio:>8.2f}"


def print_scaling(program: Path, names: list[str], ranks: int, rounds: int, timing: str) -> None:
    """One thread a rank, and the workload's own batch on each."""
    launcher = [str(Path(__file__).parents[1] / "scripts/launch"), str(ranks)]
    print(f"{'':<11}{'1 rank ms':>11}{f'{ranks} ranks ms':>12}{'throughput':>12}")
    for name in names:
        command = [str(program), name, timing, "--threads=1"]
        times = [
            [json.loads(timed_run(start + command)[0])["ms"] for start in ([], launcher)]
            for _ in range(rounds)
        ]
        alone, together = (statistics.median(column) for column in zip(*times, strict=True))
        print(f"{name:<11}{alone:>11.4g}{together:>12.4g}{ranks * alone / together:>12.2f}", flush=True)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names",
        nargs="*",
        metavar="NAME",
        help=f"of {', '.join(WORKLOADS)}; or a group of those: {', '.join(GROUPS)}",
    )
    parser.add_argument("--program", type=Path, required=True, help="the built tenon_bench")
    parser.add_argument("--rounds", type=int, default=5, help="at least 3")
    parser.add_argument("--seconds", type=float, default=2, help="for each contender in each round")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--profile", action="store_true", help="print Tenon's time by operator instead")
    parser.add_argument(
        "--ranks", type=int, help="compare data parallelism on so many ranks with one instead"
    )
    parser.add_argument("--limits", action="store_true", help="print the CPU's peak rates and speed instead")
    parser.add_argument("--tiny", action="store_true", help="shrink the group gpu, to check it on a CPU")
    arguments = parser.parse_args()
    for name in set(arguments.names) - {*WORKLOADS, *GROUPS}:
        parser.error(f"there is no workload '{name}'")
    if arguments.tiny and (not arguments.names or set(arguments.names) - {"gpu", *GROUPS["gpu"]}):
        parser.error("--tiny needs the group gpu, or workloads of it")
    if arguments.rounds < 3:
        parser.error("a median needs at least 3 rounds")
    return arguments


def main() -> None:
    arguments = parse_arguments()
    asked = arguments.names or ["main" if arguments.device == "cpu" else "gpu"]
    names = [name for entry in asked for name in GROUPS.get(entry, (entry,))]
    timing = f"--seconds={arguments.seconds}"
    settings = [f"--threads={arguments.threads}", f"--device={arguments.device}"]
    if arguments.tiny:
        settings.append("--tiny")
    if arguments.ranks:
        trained = names if arguments.names else ["cnn", "gpt"]
        print_scaling(arguments.program, trained, arguments.ranks, arguments.rounds, timing)
        return
    if arguments.profile or arguments.limits:
        command = [arguments.program, *names, timing, *settings]
        command.append("--limits" if arguments.limits else "--profile")
        sys.exit(subprocess.run(command, check=False).returncode)

    with contextlib.ExitStack() as cleanup:
        header = f"{'':<11}{'Tenon ms':>9}{'of limit':>10}{'peak MiB':>10}"
        pytorch = None
        if importlib.util.find_spec("torch") is None:
            print(f"{sys.executable} has no PyTorch; set PYTHON to one that has, to compare.")
        else:
            pytorch = PyTorch(cleanup, timing, settings)
            print(f"{'PyTorch ms':>{len(header) + 20}}")
            header += "".join(f"{peer:>10}" for peer in PEERS) + f"{'ratio':>8}"
        print(header, flush=True)
        for name in names:
            tenon_rounds, pytorch_rounds = [], []
            for _ in range(arguments.rounds):
                if pytorch is not None:
                    pytorch_rounds.append(pytorch.time(name))
                tenon_rounds.append(time_tenon(arguments.program, name, [timing, *settings]))
            print(report(name, tenon_rounds, pytorch_rounds), flush=True)


if __name__ == "__main__":
    main()
