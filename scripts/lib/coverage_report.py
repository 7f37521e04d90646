# SPDX-License-Identifier: GPL-2.0
"""usage: coverage_report.py BUILD COUNTS REPORT SOURCE...

Print the line coverage of each SOURCE, and annotate it in REPORT. COUNTS has a
directory for each boot, with .gcda files at their paths in BUILD.
"""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

SOURCES = Path(__file__).parents[2] / "src/linux"
TARGET = 0.9


def count_lines(build: Path, counts: Path, source: Path) -> Counter[int]:
    """How often each line that has code ran, over all boots."""
    notes = build / source.with_suffix(".gcno")
    lines: Counter[int] = Counter()
    for boot in counts.iterdir():
        # gcov wants the two side by side, and counts nothing as run if it has no data.
        link = boot / source.with_suffix(".gcno")
        link.parent.mkdir(parents=True, exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(notes)
        result = subprocess.run(["gcov", "--json-format", "--stdout", link],
                                check=True, capture_output=True)
        for file in json.loads(result.stdout)["files"]:
            if file["file"].endswith(str(source)):
                for line in file["lines"]:
                    lines[line["line_number"]] += line["count"]
    return lines


def annotate(source: Path, lines: Counter[int], to: Path) -> None:
    to.parent.mkdir(parents=True, exist_ok=True)
    with to.open("w", encoding="utf-8") as out:
        for number, text in enumerate(source.read_text(encoding="utf-8").splitlines(), 1):
            count = (lines[number] or "#####") if number in lines else "-"
            print(f"{count:>11}:{number:5}:{text}", file=out)


def row(name: object, run: int, total: int) -> None:
    print(f"{run / total:7.1%} {run:5} of {total:5}  {name}")


def main() -> None:
    build, counts, report, *sources = map(Path, sys.argv[1:])
    all_run = all_lines = 0
    for source in sources:
        if not (build / source.with_suffix(".gcno")).exists():
            print(f"{'not built':>22}  {source}")
            continue
        lines = count_lines(build, counts, source)
        if not lines:
            sys.exit(f"no counts for {source}")
        annotate(SOURCES / source, lines, report / f"{source}.gcov")
        run = sum(count > 0 for count in lines.values())
        row(source, run, len(lines))
        all_run += run
        all_lines += len(lines)
    row("in all", all_run, all_lines)
    if all_run < TARGET * all_lines:
        sys.exit(f"coverage is under {TARGET:.0%}")


if __name__ == "__main__":
    main()
