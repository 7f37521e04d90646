# SPDX-License-Identifier: GPL-2.0
"""Print a gnuplot program that draws the samples of scripts/bench as SVG."""

import re
import statistics
import sys

from bench_report import Measure, Samples, advantage, read

BYTES = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20}
COLOURS = {"memcpy": "#888888", "loopback": "#0072b2", "siw": "#e69f00", "rxe": "#cc79a7"}
GROUPS = {"verbs-data": "requests", "nvme": "NVMe", "nfs-rdma": "NFS", "verbs-control": "objects"}

PROGRAM = """
set terminal svg size 960,380 font "sans,13" background "white"
set multiplot layout 1,2
set border 3
set tics nomirror
set grid ytics lc "#dddddd" lt 1
set logscale xy
set title "RDMA Write, under emulation"
set xlabel "message size"
set ylabel "MiB/s"
set xtics ("1 B" 1, "64 B" 64, "4 KiB" 4096, "256 KiB" 262144, "64 MiB" 67108864)
set key bottom right
plot {curves}
unset logscale x
unset key
set title "Loopback against the better of rxe and siw"
set xlabel "one dot for each measure"
set ylabel "times as fast"
set xrange [-0.6:{groups}-0.4]
set yrange [0.5:*]
set xtics ({labels})
set ytics (0.5, 1, 2, 5, 10, 20, 50, 100, 200, 500)
plot 1 lc "black", $cells with points pt 7 ps 0.4 lc "#0072b2"
unset multiplot
"""


def print_block(name: str, points: list[tuple[float, float]]) -> None:
    print(f"${name} <<END", *(f"{x} {y}" for x, y in points), "END", sep="\n")


def write_rates(measures: dict[Measure, Samples], contender: str) -> list[tuple[float, float]]:
    points = []
    for measure, samples in measures.items():
        match = re.fullmatch(r"write, (\d+) (\w+)", measure.name)
        if match and measure.benchmark == "verbs-data":
            size = int(match[1]) * BYTES[match[2]]
            points.append((float(size), size / statistics.median(samples[contender]) / 1.048576))
    return points


def cells(measures: dict[Measure, Samples]) -> list[tuple[float, float]]:
    points = []
    for column, benchmark in enumerate(GROUPS):
        ratios = sorted(ratio for measure, samples in measures.items()
                        if measure.benchmark == benchmark and (ratio := advantage(measure, samples)))
        points += [(column - 0.4 + 0.8 * (i + 0.5) / len(ratios), ratio)
                   for i, ratio in enumerate(ratios)]
    return points


def main() -> None:
    measures = read(sys.argv[1])
    for contender in COLOURS:
        print_block(contender, write_rates(measures, contender))
    print_block("cells", cells(measures))
    print(PROGRAM.format(
        curves=", ".join(f'${name} with linespoints pt 7 ps 0.5 lw 2 lc "{colour}" title "{name}"'
                         for name, colour in COLOURS.items()),
        groups=len(GROUPS),
        labels=", ".join(f'"{label}" {column}' for column, label in enumerate(GROUPS.values()))))


if __name__ == "__main__":
    main()
