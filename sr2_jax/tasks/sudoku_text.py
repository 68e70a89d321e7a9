"""Finds the Sudokus in text as people save it: each on a line, or as a grid.

A line holds whole puzzles, a row, a rule, or a break: a title, or a gap (empty, or a comment). Rows
between two breaks are judged together, so that a missing row cannot shift the puzzles after it.
"""

import itertools
import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

BLANKS = ".0_-*xX"
CELL = f"[1-9{re.escape(BLANKS)}]"
DRAWING = r"|!+=\u2500-\u257f"  # Box rules, with Unicode's.
SPACING = rf"\s,;:/'\"\[\](){{}}{DRAWING}"
WHOLE = re.compile(rf"(?<![^{SPACING}]){CELL}{{81}}(?![^{SPACING}])")
WORD = re.compile(rf"[^{SPACING}]+")
COMMENT = re.compile(r"(#|//).*")
RULE = re.compile(r"[-_*\s|]*[+:'=\u2500][^\w.]*")  # Never a row, even of nine dashes.
ROUNDED = re.compile(r"\d[.,]\d+E\+\d\d")
LABEL = re.compile(r"^\W*[^\W\dxX_][^:=]*[:=]|^\s*\d{4}-\d\d-\d\d\b")  # "Puzzle 3:", or a date
OTHER_BLANKS = str.maketrans(
    {"?": ".", "·": ".", "•": ".", "–": "-", "—": "-", "…": "...", "\ufeff": ""}
)
MAX_ROWS = 9000  # Held at a time, when no break ever comes.
Kind = Literal["puzzles", "row", "rule", "gap", "title"]


class Found(NamedTuple):
    line: int
    cells: str  # Whatever stood where cells should: too few, or not all digits.
    error: str | None = None


def find_sudokus(lines: Iterable[str]) -> Iterator[Found]:
    started: list[Found] = []  # Fewer than nine rows, and then a gap.
    rows: list[Found] = []
    for number, line in enumerate(itertools.chain(lines, ["The end"]), 1):
        kind, parts = _read(line.rstrip("\r\n").translate(OTHER_BLANKS))
        if kind == "row":
            rows.append(Found(number, parts[0]))
        if kind == "rule" or (kind == "row" and len(rows) < MAX_ROWS):
            continue
        if len(_without_rules(started + rows)) > 9:
            yield from _grids(started)
            started = []
        started, rows = started + rows, []
        if kind != "gap" or len(_without_rules(started)) >= 9:
            yield from _grids(started)
            started = []
        if kind == "puzzles":
            yield from (_checked(Found(number, cells), 81) for cells in parts)


def _read(line: str) -> tuple[Kind, list[str]]:
    if puzzles := _unspaced_puzzles(re.split(r"#\s|//", line)[0]):
        return "puzzles", puzzles
    if not line.strip(" ") or line.lstrip().startswith(("#", "//")):
        return "gap", []
    line, labelled = LABEL.subn("", COMMENT.sub("", line))
    words = WORD.findall(line)
    if cells := not RULE.fullmatch(line) and _cells(line, words):
        return "row" if len(cells) == 9 else "puzzles", [cells]
    if not re.search(r"[^\W_]", line):
        return "title" if labelled else "rule", []

    # Mostly cells, so a slip to report and not a title.
    longest = max(words, key=len)
    cells = longest if len(longest) >= 45 else "".join(words)
    readable = len(re.findall(CELL, cells))
    if labelled or readable < max(7, 0.8 * len(cells)):
        return "title", []
    return "row" if len(cells) < 45 else "puzzles", [cells]


def _unspaced_puzzles(line: str) -> list[str]:
    """Not the solutions beside them, even if a puzzle is a cell short or has been rounded."""
    if not WHOLE.search(line):
        return ROUNDED.findall(line)[:1]
    grids = [word for word in WORD.findall(line) if len(re.findall(CELL, word)) >= 70]
    unsolved = [cells for cells in grids if set(cells) & set(BLANKS)]
    return unsolved or ROUNDED.findall(line)[:1] or grids[:1]


def _cells(line: str, words: list[str]) -> str | None:
    """A row or a puzzle: the whole line, or a run of like words between a name and a rating."""
    if len(cells := "".join(words)) in (9, 81) and re.fullmatch(f"{CELL}+", cells):
        return cells
    if with_empty_cells := _with_empty_cells(line):
        return with_empty_cells
    for size, run in itertools.groupby(words, lambda w: re.fullmatch(f"{CELL}+", w) and len(w)):
        cells = "".join(run)
        if size in (1, 3, 9) and len(cells) in (81, 162):  # The second half is its solution.
            return cells[:81]
        if size in (1, 3, 9) and len(cells) == 9 and len(words) < 12:
            return cells
    return None


def _with_empty_cells(line: str) -> str | None:
    """A row or a puzzle whose blanks are empty fields, or spaces. Each becomes a space."""
    layouts = [line.split(separator) for separator in ",;\t|"]
    for fields in [*layouts, line.strip().split("|")[1:-1], list(line.replace("|", ""))]:
        cells = "".join(field.strip(" \"'") or " " for field in fields)
        if len(fields) == len(cells) in (9, 81) and re.fullmatch(f"({CELL}| )+", cells):
            return cells if line.strip(" ") and (cells.strip() or len(cells) == 9) else None
    return None


def _without_rules(rows: list[Found]) -> list[Found]:
    """Nine dashes are a row only if other rows mark blanks so, and the count then comes out."""
    marks = {mark for row in rows if len(set(row.cells)) > 1 for mark in row.cells} | {".", "0"}
    kept = [row for row in rows if len(set(row.cells)) > 1 or row.cells[0] in marks]
    bare = [row for row in kept if row.cells.strip("-_* ")]
    kept = bare if len(kept) % 9 and bare and len(bare) % 9 == 0 else kept
    numbers_the_columns = len(kept) == 10 and kept[0].cells in ("123456789", "012345678")
    return kept[1:] if numbers_the_columns else kept


def _grids(rows: list[Found]) -> Iterator[Found]:
    rows = _without_rules(rows)
    if len(rows) % 9:
        faulty = [found for row in rows if (found := _checked(row, 9)).error]
        why = f"{len(rows)} row{'s' * (len(rows) > 1)} from here on, but a Sudoku has 9"
        yield faulty[0] if faulty else Found(rows[0].line, "", why)
        return
    for first in range(0, len(rows), 9):
        grid = [_checked(row, 9) for row in rows[first : first + 9]]
        whole = Found(grid[0].line, "".join(row.cells for row in grid))
        yield next((row for row in grid if row.error), whole)


def _checked(found: Found, count: int) -> Found:
    line, cells = found.line, found.cells.replace(" ", ".")
    if "E+" in cells:
        return Found(line, "", "a spreadsheet has rounded this puzzle: store it as text")
    if stray := re.sub(CELL, "", cells):
        return Found(line, "", f"{stray[0]!r} is neither a digit nor a blank")
    if len(cells) != count:
        what = "a row has 9, and a Sudoku 81" if count == 9 else "a Sudoku has 81"
        return Found(line, "", f"{len(cells)} cells, but {what}")
    return Found(line, cells)
