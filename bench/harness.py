"""What the benchmarks' scripts share. It imports no framework, so that it serves for any peer, or none."""

import contextlib
import ctypes
import json
import statistics
import subprocess
import time
from collections.abc import Callable

Figures = dict[str, float]
Step = Callable[[], object]


class Twin:
    """A peer's process, which answers each line with a line of JSON. It lives until `cleanup` ends."""

    def __init__(self, cleanup: contextlib.ExitStack, command: list[str]) -> None:
        started = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.process = cleanup.enter_context(started)

    def ask(self, request: str) -> Figures | None:
        """The answer, or None if the process ended without one."""
        assert self.process.stdin is not None and self.process.stdout is not None
        print(request, file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        return dict(json.loads(answer)) if answer else None


def medians(rounds: list[Figures]) -> Figures:
    return {key: statistics.median(figures[key] for figures in rounds) for key in rounds[0]}


def median_ms(step: Step, seconds: float) -> float:
    for _ in range(3):
        step()
    durations: list[float] = []
    deadline = time.perf_counter() + seconds
    while len(durations) < 5 or time.perf_counter() < deadline:
        before = time.perf_counter()
        step()
        durations.append(time.perf_counter() - before)
    return statistics.median(durations) * 1e3


def keep_freed_memory() -> None:
    """Stops glibc from returning large blocks, so that a peer pays no page faults that Tenon does not."""
    mallopt = ctypes.CDLL(None).mallopt
    trim_threshold, most_mappings = -1, -4
    mallopt(trim_threshold, 2**31 - 1)
    mallopt(most_mappings, 0)
