"""Prints the measurements, worst first, and what they add up to."""

import csv
import statistics
from dataclasses import dataclass
from typing import NamedTuple, TextIO

# A case loses if Tenon takes more than this many times as long as PyTorch.
ALLOWED_SLOWDOWN = 1.1


class Variant(NamedTuple):
    name: str
    dtype: str
    size: str
    layout: str
    direction: str


@dataclass
class Measurement:
    variant: Variant
    flops: float = 0
    weight_bytes: int = 0
    tenon_seconds: float | None = None
    pytorch_seconds: float | None = None
    fault: str | None = None  # an error on either side, or results that differ
    unsupported: bool = False  # by PyTorch, in this dtype

    @property
    def ratio(self) -> float | None:
        if self.tenon_seconds is None or self.pytorch_seconds is None:
            return None
        return self.pytorch_seconds / self.tenon_seconds

    def billions_a_second(self, work: float) -> float | None:
        if not work or self.tenon_seconds is None or self.variant.size == "small":
            return None
        return work / self.tenon_seconds / 1e9


def microseconds(seconds: float | None) -> float | None:
    return None if seconds is None else 1e6 * seconds


def speed(measurement: Measurement, peak_gflops: float) -> str:
    if gigabytes := measurement.billions_a_second(measurement.weight_bytes):
        return f"{gigabytes:.1f} GB/s"
    if gflops := measurement.billions_a_second(measurement.flops):
        dtype = measurement.variant.dtype
        if "float" not in dtype:
            return f"{gflops:.1f} GOP/s"
        if not peak_gflops:
            return f"{gflops:.0f} GFLOP/s"
        # A vector holds half as many doubles. The 16-bit floats are measured against float32's peak.
        share = gflops / peak_gflops * (2 if dtype == "float64" else 1)
        return f"{gflops:.0f} GFLOP/s, {share:.0%} of peak"
    return ""


def worst_first(measurements: list[Measurement]) -> list[Measurement]:
    """By ratio, and then those without one by Tenon's time."""
    return sorted(measurements, key=lambda m: (m.ratio is None, m.ratio or -(m.tenon_seconds or 0)))


def print_table(measurements: list[Measurement], peak_gflops: float) -> None:
    labels = "{:<34}{:<10}{:<7}{:<12}{:<9}"
    print(labels.format("case", "dtype", "size", "layout", "pass"), end="")
    print(f"{'Tenon µs':>12}{'PyTorch µs':>12}{'ratio':>12}")
    for m in measurements:
        numbers = microseconds(m.tenon_seconds), microseconds(m.pytorch_seconds), m.ratio
        columns = "".join(f"{'-':>12}" if number is None else f"{number:>12.2f}" for number in numbers)
        print(f"{labels.format(*m.variant)}{columns}  {speed(m, peak_gflops)}".rstrip())


def print_summary(measurements: list[Measurement]) -> None:
    groups: dict[tuple[str, str], list[float]] = {}
    for m in measurements:
        if m.ratio is not None:
            groups.setdefault((m.variant.size, m.variant.dtype), []).append(m.ratio)
    if not groups:
        return
    print(
        "\nA ratio is PyTorch's time divided by Tenon's. "
        f"A case loses if Tenon takes over {ALLOWED_SLOWDOWN} times as long."
    )
    print(f"{'size':<7}{'dtype':<10}{'cases':>7}{'lose':>7}{'worst':>8}{'geometric mean':>16}")
    for (size, dtype), ratios in sorted(groups.items()):
        losses = sum(ratio * ALLOWED_SLOWDOWN < 1 for ratio in ratios)
        mean = statistics.geometric_mean(ratios)
        print(f"{size:<7}{dtype:<10}{len(ratios):>7}{losses:>7}{min(ratios):>8.2f}{mean:>16.2f}")


def print_exceptions(measurements: list[Measurement]) -> None:
    if lacking := sorted({f"{m.variant.name} in {m.variant.dtype}" for m in measurements if m.unsupported}):
        print(f"\nPyTorch lacks {', '.join(lacking)}.")
    if faulty := [f"{' '.join(m.variant)}: {m.fault}" for m in measurements if m.fault]:
        print("\nThese failed or disagree with PyTorch:", *faulty, sep="\n")


def write_csv(measurements: list[Measurement], file: TextIO) -> None:
    writer = csv.writer(file)
    labels = "case", "dtype", "size", "layout", "pass"
    writer.writerow([*labels, "tenon_us", "pytorch_us", "ratio", "gflop_per_s", "gb_per_s", "fault"])
    for m in measurements:
        times = microseconds(m.tenon_seconds), microseconds(m.pytorch_seconds)
        speeds = m.billions_a_second(m.flops), m.billions_a_second(m.weight_bytes)
        numbers = ("" if number is None else f"{number:.6g}" for number in (*times, m.ratio, *speeds))
        writer.writerow([*m.variant, *numbers, m.fault])
