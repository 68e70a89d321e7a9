"""Finds the Sudokus in text as people save it: each on a line, or as a grid.

A line is a whole puzzle, a row, a break (empty, or a title), or nothing (a rule or a comment). Rows
between two breaks are judged together, so that a missing row cannot shift the puzzles after it.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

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


class Found(NamedTuple):
    line: int
    cells: str  # Whatever stood where cells should: too few, or not all digits.
    error: str | None = None


def find_sudokus(lines: Iterable[str]) -> Iterator[Found]:
    started: list[Found] = []  # Fewer than nine rows, and then an empty line.
    rows: list[Found] = []
    for number, line in enumerate(lines, 1):
        cells = _cells(line)
        is_row = cells is not None and 0 < len(cells) < 45
        if is_row:
            rows.append(Found(number, cells or ""))
        if (is_row and len(rows) < MAX_ROWS) or (cells == "" and line.strip()):
            continue
        if len(_without_rules(started + rows)) > 9:
            yield from _grids(started)
            started = []
        started, rows = started + rows, []
        if line.strip() or len(_without_rules(started)) >= 9:
            yield from _grids(started)
            started = []
        if cells and not is_row:
            yield _checked(Found(number, cells), 81)
    for part in [started, rows] if len(_without_rules(started + rows)) > 9 else [started + rows]:
        yield from _grids(part)


def _cells(line: str) -> str | None:
    """The line's cells: "" for an empty line, a rule or a comment, and None for a title."""
    line = line.rstrip("\r\n").translate(OTHER_BLANKS)
    bare = re.split(r"#\s|//", line)[0]
    if WHOLE.search(bare):
        # The puzzle and not its solution, even if the puzzle is a cell short or has been rounded.
        grids = [word for word in WORD.findall(bare) if len(re.findall(CELL, word)) >= 70]
        rounded = ROUNDED.search(bare)
        whole = min(grids, key=lambda cells: not set(cells) & set(BLANKS))
        return rounded[0].ljust(81) if rounded and not set(whole) & set(BLANKS) else whole
    if line.lstrip().startswith(("#", "//")):
        return None if re.search(r"\w", line) else ""
    line, labelled = LABEL.subn("", COMMENT.sub("", line))
    if RULE.fullmatch(line):
        return ""
    words = WORD.findall(line)
    cells = "".join(words)
    if len(cells) in (9, 81) and re.fullmatch(f"{CELL}+", cells):
        return cells
    if with_empty_cells := _with_empty_cells(line):
        return with_empty_cells
    if not re.search(r"\w", cells.replace("_", "")):
        return None if labelled else ""
    if len(words) > 9 and all(len(word) == 9 for word in words[:9]):
        return "".join(words[:9])  # Nine rows on a line, and a rating.
    if len(words) == 162 == len(cells):
        return cells[:81]  # A column for each cell, and for each of the solution's.
    if rounded := ROUNDED.search(line):
        return rounded[0].ljust(81)
    longest = max(words, key=len)
    cells = longest if len(longest) >= 45 else cells
    readable = len(re.findall(CELL, cells))
    return cells if readable >= 7 and readable >= 0.8 * len(cells) and not labelled else None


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
    return bare if len(kept) % 9 and bare and len(bare) % 9 == 0 else kept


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
