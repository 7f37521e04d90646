# SPDX-License-Identifier: GPL-2.0
"""Print medians, spreads and ratios for the samples of scripts/bench."""

import csv
import statistics
import sys
from typing import NamedTuple

Samples = dict[str, list[float]]
PEERS = ("siw", "rxe")


class Measure(NamedTuple):
    benchmark: str
    name: str
    unit: str


def read(path: str) -> dict[Measure, Samples]:
    measures: dict[Measure, Samples] = {}
    with open(path, newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            samples = measures.setdefault(Measure(row["benchmark"], row["measure"], row["unit"]), {})
            samples.setdefault(row["contender"], []).append(float(row["value"]))
    return measures


def advantage(measure: Measure, samples: Samples) -> float | None:
    """How many times as fast loopback is as the better of its peers."""
    peers = [statistics.median(samples[peer]) for peer in PEERS if peer in samples]
    if "loopback" not in samples or not peers:
        return None
    ours = statistics.median(samples["loopback"])
    return ours / max(peers) if measure.unit.endswith("/s") else min(peers) / ours


def spread(values: list[float]) -> str:
    """Half the interquartile range, as a share of the median."""
    if len(values) < 2 or not statistics.median(values):
        return "-"
    low, median, high = statistics.quantiles(values, method="inclusive")
    return f"{(high - low) / 2 / median:.1%}"


def report(measure: Measure, samples: Samples) -> None:
    baseline = statistics.median(next(iter(samples.values())))
    width = max(map(len, samples))
    print(f"\n{measure.benchmark}: {measure.name} ({measure.unit})")
    print(f"  {'':{width}} {'median':>10} {'spread':>8} {'min':>10} {'max':>10} {'ratio':>8}")
    for name, values in samples.items():
        median = statistics.median(values)
        ratio = f"{median / baseline:#.4g}" if baseline else "-"
        print(f"  {name:{width}} {median:10.6g} {spread(values):>8} {min(values):10.6g}"
              f" {max(values):10.6g} {ratio:>8}")


def report_worst(measures: dict[Measure, Samples]) -> None:
    cells: dict[str, list[tuple[float, str]]] = {}
    for measure, samples in measures.items():
        if ratio := advantage(measure, samples):
            cells.setdefault(measure.benchmark, []).append((ratio, measure.name))
    for benchmark, ratios in cells.items():
        print(f"\n{benchmark}: loopback against the better of siw and rxe, worst of {len(ratios)}")
        for ratio, name in sorted(ratios)[:5]:
            print(f"  {ratio:6.2f}x  {name}")


def main() -> None:
    measures = read(sys.argv[1])
    for measure, samples in measures.items():
        report(measure, samples)
    report_worst(measures)


if __name__ == "__main__":
    main()
