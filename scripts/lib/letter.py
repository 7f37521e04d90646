# SPDX-License-Identifier: GPL-2.0
"""usage: letter.py LETTER PAGE

Print a cover letter with its figures. A line "@figures NAME" becomes the section
of the Markdown PAGE whose heading has `NAME`, as plain text. "@figures" alone
becomes the page's introduction.
"""
import itertools
import pathlib
import re
import sys
import textwrap

WIDTH = 74


def wrap(text: str, width: int) -> list[str]:
    return textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)


def column_widths(rows: list[list[str]]) -> list[int]:
    """Narrow the column with the most slack until the table fits."""
    columns = list(zip(*rows))
    widths = [max(map(len, column)) or 1 for column in columns]
    least = [max(map(len, " ".join(column).split()), default=1) for column in columns]
    while sum(widths) + 2 * len(widths) > WIDTH and widths != least:
        widths[max(range(len(widths)), key=lambda i: widths[i] - least[i])] -= 1
    return widths


def table(lines: list[str]) -> str:
    rows = [[cell.strip() for cell in line.strip()[1:-1].split("|")] for line in lines]
    del rows[1]
    widths = column_widths(rows)
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(
        "".join(f"  {part:{width}}" for part, width in zip(parts, widths)).rstrip()
        for row in rows
        for parts in itertools.zip_longest(*map(wrap, row, widths), fillvalue="")
    )


def block(text: str) -> str:
    if text.startswith("|"):
        return table(text.splitlines())
    items = re.split(r"\n(?=- )", text)
    return "\n".join(line for item in items for line in wrap(" ".join(item.split()), WIDTH))


def figures(page: str, name: str | None) -> str:
    sections = [part.partition("\n") for part in re.split(r"^##? ", page, flags=re.M)[1:]]
    for heading, _, body in sections:
        if name is None or f"`{name}`" in heading:
            body = re.sub(r"^(```.*?^```|!\[.*?\))$", "", body, flags=re.M | re.S)
            body = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", body).replace("`", "").replace("µ", "u")
            return "\n\n".join(map(block, re.split(r"\n{2,}", body.strip())))
    sys.exit(f"{sys.argv[1]}: no heading of {sys.argv[2]} has `{name}`")


def main() -> None:
    letter, page = (pathlib.Path(path).read_text("utf-8-sig") for path in sys.argv[1:])
    print(re.sub(r"^@figures(?: +(\S+))? *$", lambda m: figures(page, m[1]), letter.strip(), flags=re.M))


if __name__ == "__main__":
    main()
