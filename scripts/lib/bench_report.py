# SPDX-License-Identifier: GPL-2.0
"""Print medians, spreads and ratios for the samples of scripts/bench."""

import csv
import math
import statistics
import sys

Samples = dict[str, list[float]]


def read(path: str) -> dict[str, Samples]:
    measures: dict[str, Samples] = {}
    with open(path, newline="", encoding="utf-8") as file:
        for row in csv.DictReader(file):
            title = f"{row['benchmark']}: {row['measure']} ({row['unit']})"
            samples = measures.setdefault(title, {})
            samples.setdefault(row["contender"], []).append(float(row["value"]))
    return measures


def divide(a: float, b: float) -> float:
    return a / b if b else math.nan


def spread(values: list[float]) -> float:
    """Half the interquartile range, as a share of the median."""
    if len(values) < 2:
        return math.nan
    low, median, high = statistics.quantiles(values, method="inclusive")
    return divide((high - low) / 2, median)


def report(title: str, samples: Samples) -> None:
    baseline = statistics.median(next(iter(samples.values())))
    width = max(map(len, samples))
    print(f"\n{title}")
    print(f"  {'':{width}} {'median':>10} {'spread':>8} {'min':>10} {'max':>10} {'ratio':>8}")
    for name, values in samples.items():
        median = statistics.median(values)
        print(f"  {name:{width}} {median:10.6g} {spread(values):8.1%} {min(values):10.6g}"
              f" {max(values):10.6g} {divide(median, baseline):#8.4g}")


def main() -> None:
    for title, samples in read(sys.argv[1]).items():
        report(title, samples)


if __name__ == "__main__":
    main()
