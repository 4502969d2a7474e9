#!/usr/bin/env python3
"""Times a training step of each model in Tenon and its peers, in turns, and prints the medians and ratios.

The peers are taken from the Python that runs this script, and start from Tenon's weights and batch. The
exit status is 1 if a peer fails, or computes something other than Tenon does.
"""

import argparse
import contextlib
import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from harness import Figures, Twin, medians

MODELS = ("llama", "experts", "vit", "resnet", "mobilenet", "unet", "lstm", "gat", "pinn")
CONVOLUTIONAL = ("resnet", "mobilenet", "unet")
DTYPES = ("float32", "bfloat16", "float64")
# The package that each peer needs, and its script.
PEERS = {
    "eager": ("torch", "pytorch_side.py"),
    "compiled": ("torch", "pytorch_side.py"),
    "jax": ("jax", "jax_side.py"),
}
# Relative. The first step's change of the loss is compared in place of the second loss, which would be
# close enough even if the step did nothing.
TOLERANCES = {
    "float64": {"first loss": 1e-12, "gradient norm": 1e-10, "change of the loss": 1e-8},
    "float32": {"first loss": 1e-5, "gradient norm": 2e-3, "change of the loss": 2e-2},
    "bfloat16": {"first loss": 5e-3, "gradient norm": 5e-2, "change of the loss": 0.25},
}


@dataclass
class Outcome:
    """The medians of one model in one dtype, by side and layout, and what went wrong."""

    figures: dict[tuple[str, str], Figures]
    faults: list[str]

    def tenon_ms(self, layout: str) -> float:
        """A model without layouts has the same time for both."""
        return (self.figures.get(("tenon", layout)) or self.figures["tenon", "plain"])["ms"]

    def peer_ms(self) -> dict[str, float]:
        """Each peer's time in its faster layout."""
        times = defaultdict(list)
        for (side, _), figures in self.figures.items():
            times[side].append(figures["ms"])
        return {peer: min(times[peer]) for peer in PEERS if peer in times}

    def ratio(self, layout: str) -> float:
        return min(self.peer_ms().values()) / self.tenon_ms(layout)


def dtypes_of(model: str) -> tuple[str, ...]:
    return ("float64",) if model == "pinn" else ("float32", "bfloat16")


def layouts_of(model: str, side: str) -> tuple[str, ...]:
    if model not in CONVOLUTIONAL:
        return ("plain",)
    return ("channels_last",) if side == "jax" else ("channels_last", "nchw")


def run_tenon(arguments: argparse.Namespace, model: str, dtype: str, layout: str, *flags: str) -> Figures:
    command = [arguments.program, model, f"--dtype={dtype}", *flags]
    command += [f"--{name}={getattr(arguments, name)}" for name in ("scale", "seconds", "threads", "device")]
    if layout != "plain":
        command.append(f"--layout={layout}")
    result = subprocess.run(command, check=False, stdout=subprocess.PIPE)
    if result.returncode != 0:
        sys.exit(f"Tenon failed on {model} in {dtype}, with the status {result.returncode}")
    return {key: value for key, value in json.loads(result.stdout).items() if not isinstance(value, str)}


def compared_figures(figures: Figures) -> Figures:
    return {
        "first loss": figures["first_loss"],
        "gradient norm": figures["gradient_norm"],
        "change of the loss": figures["second_loss"] - figures["first_loss"],
    }


def disagreements(dtype: str, figures: dict[tuple[str, str], Figures]) -> list[str]:
    """Compares every side with the first, which is Tenon."""
    expected = compared_figures(next(iter(figures.values())))
    return [
        f"the {name} is {value:.7g} for {side} ({layout}), but {expected[name]:.7g} for Tenon"
        for (side, layout), found in figures.items()
        for name, value in compared_figures(found).items()
        if not abs(value - expected[name]) <= TOLERANCES[dtype][name] * abs(expected[name])
    ]


def contest(arguments: argparse.Namespace, model: str, dtype: str) -> Outcome:
    rounds: dict[tuple[str, str], list[Figures]] = defaultdict(list)
    twins: dict[str, Twin] = {}
    failed: list[str] = []
    contenders = [(peer, layout) for peer in arguments.peers for layout in layouts_of(model, peer)]
    with contextlib.ExitStack() as cleanup:
        file = str(Path(cleanup.enter_context(tempfile.TemporaryDirectory()), "task.safetensors"))

        def ask(peer: str, layout: str) -> Figures | None:
            """A peer starts when it is first asked, so that its imports disturb no timing."""
            if peer not in twins:
                script = str(Path(__file__).with_name(PEERS[peer][1]))
                command = [
                    sys.executable,
                    script,
                    file,
                    model,
                    dtype,
                    str(arguments.threads),
                    arguments.device,
                ]
                twins[peer] = Twin(cleanup, command)
            return twins[peer].ask(f"{peer} {layout} {arguments.seconds}")

        for _ in range(arguments.rounds):
            for layout in layouts_of(model, "tenon"):
                saving = [f"--save={file}"] if arguments.peers and not rounds else []
                rounds["tenon", layout].append(run_tenon(arguments, model, dtype, layout, *saving))
            for peer, layout in contenders:
                if peer in failed:
                    continue
                if answer := ask(peer, layout):
                    rounds[peer, layout].append(answer)
                else:
                    failed.append(peer)
    figures = {contender: medians(answers) for contender, answers in rounds.items()}
    return Outcome(figures, [f"the peer {peer} failed" for peer in failed] + disagreements(dtype, figures))


def row(model: str, dtype: str, *cells: str) -> str:
    return f"{model:<10}{dtype:<9}" + "".join(f"{cell:>10}" for cell in cells)


def report(model: str, dtype: str, outcome: Outcome) -> str:
    tenon, nchw, peers = outcome.tenon_ms("channels_last"), outcome.tenon_ms("nchw"), outcome.peer_ms()
    cells = [f"{tenon:.1f}", *([f"{nchw:.1f}", f"{nchw / tenon:.2f}"] if model in CONVOLUTIONAL else "--")]
    if peers:
        cells += [f"{peers[peer]:.1f}" if peer in peers else "-" for peer in PEERS]
        cells += [min(peers, key=peers.__getitem__), f"{outcome.ratio('channels_last'):.2f}"]
    return "\n".join([row(model, dtype, *cells), *(f"  FAULT: {fault}" for fault in outcome.faults)])


def print_means(outcomes: dict[tuple[str, str], Outcome]) -> None:
    for dtype in DTYPES:
        compared = [outcome for (_, key), outcome in outcomes.items() if key == dtype and outcome.peer_ms()]
        if compared:
            usual, nchw = (
                statistics.geometric_mean(outcome.ratio(layout) for outcome in compared)
                for layout in ("channels_last", "nchw")
            )
            print(f"Geometric mean of the ratios in {dtype}: {usual:.2f}, or {nchw:.2f} with Tenon on NCHW")


def is_installed(peer: str) -> bool:
    return all(importlib.util.find_spec(package) for package in (PEERS[peer][0], "safetensors", "numpy"))


def parse_peers(text: str) -> list[str]:
    peers = [] if text == "none" else list(dict.fromkeys(text.split(",")))
    for peer in peers:
        if peer not in PEERS:
            raise argparse.ArgumentTypeError(f"there is no peer '{peer}'; the peers are {', '.join(PEERS)}")
        if not is_installed(peer):
            raise argparse.ArgumentTypeError(absence(peer))
    return peers


def absence(peer: str) -> str:
    return f"the peer {peer} needs {PEERS[peer][0]}, safetensors and numpy in $PYTHON, now {sys.executable}"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(MODELS)}; all by default")
    parser.add_argument("--program", type=Path, required=True, help="the built tenon_bench_models")
    parser.add_argument("--dtype", choices=DTYPES, action="append", help="bfloat16 means autocast")
    parser.add_argument("--peers", type=parse_peers, help=f"some of {','.join(PEERS)}, or none")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the batches and the widths")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1, help="for each contender in each round")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu", help="JAX runs only on the CPU")
    parser.add_argument("--profile", action="store_true", help="print Tenon's time by operator instead")
    arguments = parser.parse_args()
    for name in set(arguments.names) - set(MODELS):
        parser.error(f"there is no model '{name}'; the models are {', '.join(MODELS)}")
    if arguments.rounds < 1:
        parser.error("--rounds must be at least 1")
    if arguments.device != "cpu" and "jax" in (arguments.peers or []):
        parser.error("the peer jax runs only on the CPU")
    arguments.cases = [
        (model, dtype)
        for dtype in arguments.dtype or DTYPES
        for model in arguments.names or MODELS
        if dtype in dtypes_of(model)
    ]
    if not arguments.cases:
        parser.error("pinn runs in float64, and the other models in float32 and bfloat16")
    return arguments


def configure_peers() -> None:
    """The peers' processes inherit these variables."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tenon", "bench")
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(cache / "inductor"))
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", str(cache / "jax"))
    paths = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))


def main() -> None:
    arguments = parse_arguments()
    if arguments.profile:
        for model, dtype in arguments.cases:
            for layout in layouts_of(model, "tenon"):
                print(f"\n{model}, {dtype}, {layout}", flush=True)
                run_tenon(arguments, model, dtype, layout, "--profile")
        return
    if arguments.peers is None:
        possible = [peer for peer in PEERS if peer != "jax" or arguments.device == "cpu"]
        arguments.peers = list(filter(is_installed, possible))
        for peer in (peer for peer in possible if peer not in arguments.peers):
            print(f"Left out: {absence(peer)}.")
    configure_peers()
    print("Times are milliseconds a step. Tenon's images are channels-last (CL), except in the column NCHW.")
    columns = ["Tenon", "NCHW", "NCHW/CL", *([*PEERS, "best", "ratio"] if arguments.peers else [])]
    print(row("", "", *columns), flush=True)
    outcomes = {}
    for model, dtype in arguments.cases:
        outcomes[model, dtype] = contest(arguments, model, dtype)
        print(report(model, dtype, outcomes[model, dtype]), flush=True)
    print_means(outcomes)
    if any(outcome.faults for outcome in outcomes.values()):
        sys.exit("The lines marked FAULT are not valid comparisons.")


if __name__ == "__main__":
    main()
