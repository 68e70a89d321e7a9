"""Finds the mazes in text: as grids, each on one line, or in the benchmark's CSV."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator

from sr2_jax.tasks.csv_file import as_header, question_column

CELL = "[# .SGOsgo]"
MAX_ROWS = 1000  # Held at a time.
LONGEST_ROW = 64  # A longer line is a whole maze.


def is_row(line: str) -> bool:
    """One stray character among walls is a slip, which is reported. More make a title."""
    strays = re.sub(CELL, "", line)
    return not strays or (len(strays) == 1 and line.count("#") > 1)


def looks_like_mazes(lines: list[str]) -> bool:
    """Whether any line or field is all maze, and more than a rule of hashes."""
    fields = (field.strip('"') for line in lines for field in re.split(r"[,;\t|\r\n]", line))
    mazelike = (field for field in fields if len(field) > 1 and re.fullmatch(f"{CELL}+", field))
    return any(re.search(r"[SG]|#[ .]+#.*#", field.upper()) for field in mazelike)


def find_mazes(lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    """Each maze's first line, and its rows."""
    lines, first = iter(lines), 0
    rows: list[str] = []
    for number, line in enumerate(itertools.chain(lines, [""]), 1):
        line = line.rstrip("\r\n")
        # Spaces alone are a row if they are as wide as the maze, and else a gap.
        gap = not line.strip() and len(line) < max(map(len, rows), default=2)
        if not gap and is_row(line) and len(rows) < MAX_ROWS:
            first, rows = first if rows else number, [*rows, line]
            if len(rows) > 1 or len(line) <= LONGEST_ROW:
                continue
        if "".join(rows).strip():
            yield first, _folded(rows[0]) if len(rows) == 1 else rows
        rows = []
        if header := as_header(line):
            yield from ((n, _folded(text)) for n, text in question_column(lines, header, number))


def _folded(text: str) -> list[str]:
    side = math.isqrt(len(text))
    if side < 2 or side * side != len(text):
        return [text]
    return [text[start : start + side] for start in range(0, len(text), side)]
