#!/usr/bin/env python3
"""Times the function transforms in Tenon, torch.func and JAX under jit, in turns, on two threads.

The peers are taken from the Python that runs this script, and use Tenon's weights and batch. The exit status
is 1 if a peer fails, or if its result differs from Tenon's.
"""

import argparse
import contextlib
import importlib.util
import json
import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from harness import Figures, Twin, medians

WITH_PEERS = ("per_sample_cnn", "per_sample_gpt", "jacobian", "hvp")
CASES = (
    *WITH_PEERS,
    "jvp_input_mlp",
    "jvp_input_cnn",
    "jvp_weights_mlp",
    "jvp_weights_cnn",
    "jvp_weights_gpt",
)
PEERS = ("torch", "jax")


def contest(arguments: argparse.Namespace, case: str, peers: list[str]) -> dict[str, Figures]:
    rounds: dict[str, list[Figures]] = defaultdict(list)
    twins: dict[str, Twin] = {}
    with contextlib.ExitStack() as cleanup:
        file = str(Path(cleanup.enter_context(tempfile.TemporaryDirectory()), "case.safetensors"))
        command = [arguments.program, case, str(arguments.scale), str(arguments.seconds), file]
        for _ in range(arguments.rounds):
            rounds["tenon"].append(json.loads(subprocess.check_output(command)))
            for peer in peers:
                if peer not in twins:
                    script = Path(__file__).with_name(f"{peer}_transforms.py")
                    twins[peer] = Twin(cleanup, [sys.executable, str(script), case, file])
                rounds[peer].append(
                    twins[peer].ask(str(arguments.seconds)) or sys.exit(f"{peer} failed on {case}")
                )
    return {side: medians(answers) for side, answers in rounds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(CASES)}; all by default")
    parser.add_argument("--program", type=Path, required=True, help="the built tenon_bench_transforms")
    parser.add_argument("--scale", type=float, default=1, help="multiplies the batches and the widths")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1, help="for each contender in each round")
    arguments = parser.parse_args()
    for name in set(arguments.names) - set(CASES):
        parser.error(f"there is no case '{name}'; the cases are {', '.join(CASES)}")
    if arguments.rounds < 1 or arguments.seconds <= 0:
        parser.error("--rounds and --seconds must be positive")
    bench = Path(__file__).parents[1]
    paths = [str(bench), str(bench / "models"), os.environ.get("PYTHONPATH")]
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    installed = [peer for peer in PEERS if all(map(importlib.util.find_spec, (peer, "safetensors")))]
    print(f"Times are milliseconds, with the ratio to Tenon's. Peers: {', '.join(installed) or 'none'}.")
    for case in arguments.names or CASES:
        figures = contest(arguments, case, installed if case in WITH_PEERS else [])
        tenon = figures.pop("tenon")
        line = f"{case:<16}Tenon {tenon['ms']:8.3f}"
        if tenon["forward_ms"]:
            line += f"   which is {tenon['ms'] / tenon['forward_ms']:.2f} forward passes"
        for peer, found in figures.items():
            if not abs(found["norm"] - tenon["norm"]) <= 1e-3 * tenon["norm"]:
                sys.exit(f"On {case}, {peer}'s result has the norm {found['norm']}, not {tenon['norm']}.")
            line += f"   {peer} {found['ms']:8.3f} ({found['ms'] / tenon['ms']:.2f})"
        print(line, flush=True)


if __name__ == "__main__":
    main()
