#!/usr/bin/env python3
"""Kills a training example at random moments until it is done, and compares its files with an unbroken run's.

    scripts/check_restarts.py -- build/examples/mnist --data DATA --epochs 12

Choose a run that is long enough to be killed that often. It needs safetensors, NumPy and TensorBoard.
"""

import argparse
import logging
import random
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from safetensors import safe_open
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

OUTPUTS = {"--checkpoint": "run.safetensors", "--save": "weights.safetensors", "--plot": "plot.svg"}


def command_in(folder: Path, command: list[str]) -> list[str]:
    folder.mkdir(exist_ok=True)
    flags = [f"{flag}={folder / name}" for flag, name in OUTPUTS.items()]
    return [*command, *flags, f"--log={folder / 'log'}"]


def saved_at(folder: Path) -> float:
    checkpoint = folder / OUTPUTS["--checkpoint"]
    return checkpoint.stat().st_mtime if checkpoint.exists() else 0


def saved_step(folder: Path) -> int:
    if saved_at(folder) == 0:
        return 0
    with safe_open(folder / OUTPUTS["--checkpoint"], "numpy") as checkpoint:
        return int(checkpoint.get_tensor("step.value"))


def is_saving(folder: Path, since: float) -> bool:
    try:
        return (folder / ".tenon-0.tmp").stat().st_mtime > since
    except FileNotFoundError:
        return False


def run_unbroken(folder: Path, command: list[str]) -> float:
    """Returns the longest time between two saves."""
    process = subprocess.Popen(command_in(folder, command), stdout=subprocess.DEVNULL)
    times = set()
    while process.poll() is None:
        times.add(saved_at(folder))
        time.sleep(0.05)
    if process.returncode != 0:
        sys.exit("the unbroken run failed")
    saves = sorted(times - {0})
    if len(saves) < 3:
        sys.exit("the run is too short to be saved three times")
    return max(later - earlier for earlier, later in zip(saves, saves[1:], strict=False))


def kill_once(folder: Path, command: list[str], longest: float) -> tuple[int, float]:
    """Returns the step that the run resumed from, and the seconds of its work that the kill lost."""
    last_saved = saved_step(folder)
    process = subprocess.Popen(command_in(folder, command), stdout=subprocess.PIPE, text=True)
    assert process.stdout is not None
    step = 0
    for line in process.stdout:
        if found := re.match(r"resuming from step (\d+)", line):
            step = int(found[1])
        if found or last_saved == 0:
            break
    start = time.time()
    deadline = start + random.uniform(0, longest)
    # One kill in four waits for a save to begin.
    at_save = random.random() < 0.25
    while process.poll() is None and not (is_saving(folder, start) if at_save else time.time() > deadline):
        time.sleep(0.001)
    if process.poll() is not None:
        sys.exit(f"the run ended with status {process.returncode} before the last kill; make it longer")
    process.kill()
    process.wait()
    if step != last_saved:
        sys.exit(f"step {last_saved} was saved last, but the restart printed {step}")
    return step, time.time() - max(start, saved_at(folder))


def logged_losses(folder: Path) -> list[tuple[int, float]]:
    events = EventAccumulator(str(folder / "log"), size_guidance={"scalars": 0}).Reload()
    return [(event.step, event.value) for event in events.Scalars("loss/training")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--longest", type=float, default=2, help="seconds of training before a kill")
    parser.add_argument("command", nargs="+")
    arguments = parser.parse_args()
    logging.getLogger("tensorboard").setLevel(logging.ERROR)  # it reports each restart
    with tempfile.TemporaryDirectory() as scratch:
        whole, broken = Path(scratch, "whole"), Path(scratch, "broken")
        interval = run_unbroken(whole, arguments.command)
        kills = [kill_once(broken, arguments.command, arguments.longest) for _ in range(arguments.kills)]
        subprocess.run(command_in(broken, arguments.command), check=True, stdout=subprocess.DEVNULL)

        steps = [step for step, _ in kills]
        lost = max(seconds for _, seconds in kills)
        losses = logged_losses(broken)
        print(f"resumed from steps {steps}")
        print(f"saves were at most {interval:.2f} s apart, and a kill lost at most {lost:.2f} s")
        checks = {
            f"the same {name}": (whole / name).read_bytes() == (broken / name).read_bytes()
            for name in OUTPUTS.values()
        }
        checks["no step went back"] = steps == sorted(steps)
        checks["nothing left over"] = {path.name for path in broken.iterdir()} == {*OUTPUTS.values(), "log"}
        checks["TensorBoard reads each step once"] = [s for s, _ in losses] == list(range(1, len(losses) + 1))
        checks["and the same losses"] = losses == logged_losses(whole)
    for name, passed in checks.items():
        print("ok    " if passed else "FAILED", name)
    sys.exit(not all(checks.values()))


if __name__ == "__main__":
    main()
