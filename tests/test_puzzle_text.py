"""Sudokus and mazes as people save them."""

import json

import numpy as np
import pytest
from harness import csv_text, generated
from hypothesis import given
from hypothesis import strategies as st

from sr2_jax.runs.questions import Source, questions_in
from sr2_jax.tasks import TASKS
from sr2_jax.tasks.maze_text import looks_like_mazes

SUDOKU, MAZE = TASKS["sudoku"], TASKS["maze"]
EXAMPLES = generated("sudoku")
SOLUTIONS = SUDOKU.to_text(EXAMPLES.labels)
# With an empty first row, and an empty one after a box rule, which can look like rules.
PUZZLES = ["." * 9 + p[9:27] + "." * 9 + p[36:] for p in SUDOKU.to_text(EXAMPLES.inputs)[:2]]
PUZZLES += SUDOKU.to_text(EXAMPLES.inputs)[2:]
MAZES = MAZE.to_text(generated("maze").inputs)


def read(task, source):
    return [
        f"{q.place}: {q.error}" if q.error else task.to_text(q.tokens[None])[0]
        for q in questions_in(task, source)
    ]


def parts(text, size):
    return [text[first : first + size] for first in range(0, len(text), size)]


def boxed(puzzle, between, bar, rule, edge=""):
    rows = [edge + bar.join(map(between.join, parts(r, 3))) + edge for r in parts(puzzle, 9)]
    return f"\n{rule}\n".join(map("\n".join, parts(rows, 3)))


LAYOUTS = {
    "line": lambda p: p,
    "rated": lambda p: f"0000183b305c {p}  1.2 # by someone",
    "after an error cell": lambda p: f"#N/A,{p}",
    "numbered": lambda p: f"12: {p}",
    "with a solution": lambda p: f'7,"{p}",{SOLUTIONS[0]},easy',
    "solution first": lambda p: f"{SOLUTIONS[0]};{p}",
    "cells": lambda p: ",".join(p),
    "rows on a line": lambda p: " ".join(parts(p, 9)) + " 2.5",
    "slashes": lambda p: "/".join(parts(p, 9)),
    "grid": lambda p: "\n".join(parts(p, 9)),
    "tabs": lambda p: "\n".join(map("\t".join, parts(p, 9))),
    "semicolons": lambda p: "\n".join(";".join(row) + ";" for row in parts(p, 9)),
    "boxes": lambda p: boxed(p, "", "|", "-" * 11),
    "spaced boxes": lambda p: boxed(p, " ", " | ", "------+-------+------"),
    "framed": lambda p: f".---.---.---.\n{boxed(p, '', '|', ':---+---+---:', '|')}\n'---'---'---'",
    "unicode": lambda p: boxed(p, " ", " │ ", "──────┼───────┼──────"),
    "bands": lambda p: boxed(p, " ", "  ", "") + "\n",
    "double spaced": lambda p: "\n\n".join(parts(p, 9)) + "\n",
    "cells and a rating": lambda p: f"easy,{','.join(p)},2.5",
    "a note on a row": lambda p: "  hard\n".join(parts(p, 9)),
    "commented bands": lambda p: boxed(p, "", "", "# next band") + "\n",
    "named rows": lambda p: (
        "\n  1 2 3 4 5 6 7 8 9\n"
        + "\n".join(
            f"{name} {' '.join(row)}" for name, row in zip("ABCDEFGHI", parts(p, 9), strict=True)
        )
    ),
    "json": lambda p: json.dumps({"id": 3, "puzzle": p, "solution": SOLUTIONS[0]}),
    "python": lambda p: "[" + ",\n ".join(f"[{', '.join(row)}]" for row in parts(p, 9)) + "]",
}


@pytest.mark.parametrize("layout", LAYOUTS)
@given(
    st.sampled_from(".0_x*-?"),
    st.sampled_from(
        ["", "\n", "Grid 07\n", "# 2024\n", "Puzzle 3: hard\n", "20\n", "2024-01-05\n"]
    ),
    st.sampled_from(["\n", "\r\n"]),
)
def test_layouts(layout, blank, title, newline):
    text = "".join(f"{title}{LAYOUTS[layout](p.replace('.', blank))}\n" for p in PUZZLES)
    assert read(SUDOKU, text.replace("\n", newline)) == PUZZLES


@pytest.mark.parametrize("separator", ",;\t")
def test_a_spreadsheet_with_empty_cells(separator):
    rows = [separator.join(cell.strip(".") for cell in row) for row in parts(PUZZLES[0], 9)]
    assert read(SUDOKU, "\n".join(rows)) == PUZZLES[:1]


@pytest.mark.parametrize("rule", ["---------", "---|---|---", "---+---+---"])
def test_nine_dashes_are_a_rule_where_blanks_are_dots(rule):
    assert read(SUDOKU, boxed(PUZZLES[0], "", "|", rule)) == PUZZLES[:1]


def test_several_puzzles_on_one_line():
    assert read(SUDOKU, json.dumps([PUZZLES[0], SOLUTIONS[0], *PUZZLES[1:]])) == PUZZLES


def test_real_files(shared):
    folder = shared / "data/sudoku-files"
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        expected = expected if isinstance(expected, list) else [f"line 1: {expected['error']}"]
        assert read(SUDOKU, folder / name) == expected
        assert not Source(str(folder / name)).holds_mazes()


GRID = parts(PUZZLES[2], 9)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (PUZZLES[2][1:], "line 3: 80 cells"),
        (PUZZLES[2] + "5 3.4", "line 3: 82 cells"),
        ("a" + PUZZLES[2][1:], "line 3: 'a' is neither"),
        (f"{PUZZLES[2][1:]},{SOLUTIONS[2]}", "line 3: 80 cells"),
        (f"4.3E+78,{SOLUTIONS[2]}", "line 3: a spreadsheet has rounded"),
        ("4,3E+78", "line 3: a spreadsheet has rounded"),
        ("5" + "." * 9 + "5" + "." * 70, "line 3: clashing clues: 5 twice in box 1"),
        ("\n".join(GRID[1:]), "line 3: 8 rows"),
        ("\n".join([*GRID, GRID[0]]), "line 3: 10 rows"),
        ("\n".join([*GRID[:4], GRID[4][1:], *GRID[5:]]), "line 7: 8 cells"),
        ("\n".join([*GRID[:4], "o" + GRID[4][1:], *GRID[5:]]), "line 7: 'o' is neither"),
    ],
)
def test_a_bad_sudoku_is_named_and_the_others_are_read(bad, message):
    first, error, last = read(SUDOKU, f"{PUZZLES[0]}\n\n{bad}\n\n{LAYOUTS['grid'](PUZZLES[1])}")
    assert [first, last] == PUZZLES[:2] and error.startswith(message)


@pytest.mark.parametrize("rows", ["as they are", "trimmed", "dots", "lower case"])
@pytest.mark.parametrize("gap", ["\n", "Maze 2\n"])
def test_maze_grids(rows, gap):
    write = {"trimmed": str.rstrip, "dots": lambda r: r.replace(" ", "."), "lower case": str.lower}
    framed = ["#" * 8 + "".join(f"#{r} " for r in parts(m, 6)) + "#" * 8 for m in MAZES]
    text = "".join(
        gap + "".join(write.get(rows, str)(r) + "\r\n" for r in parts(m, 8)) for m in framed
    )
    assert read(MAZE, text) == framed and looks_like_mazes(text.splitlines())


def test_mazes_in_csv_on_a_line_and_oblong():
    assert read(MAZE, "A title\n" + csv_text("maze", generated("maze"))) == MAZES
    assert read(MAZE, MAZES[0]) == MAZES[:1]
    assert read(MAZE, "S #\n  G") == ["S #  G###"]
    assert read(MAZE, "So#\n   \n#oG") == ["S #   # G"]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ("# #\n# G\n###", "no start S"),
        ("#S#\n#GG\n###", "more than one goal G"),
        ("S##\n###\n##G", "no path"),
        ("S #\n#x#\n# G", "'x' in row 2"),
        ("S" + " " * 77 + "G", "79 cells"),
    ],
)
def test_a_bad_maze_is_named_and_the_others_are_read(bad, message):
    error, good = read(MAZE, f"{bad}\n\nS#\n G")
    assert error.startswith("line 1:") and message in error and good == "S# G"


@pytest.mark.parametrize("task", [SUDOKU, MAZE], ids=["sudoku", "maze"])
@given(st.data())
def test_any_text_gives_puzzles_or_messages(task, data):
    pieces = st.sampled_from([*'\n\n\n ,;|#-"SG0.', *GRID, PUZZLES[0], "question", "S #", "  G"])
    text = "".join(data.draw(st.lists(pieces | st.text(max_size=3), max_size=60)))
    for question in questions_in(task, text):
        assert question.error or (
            task.size_fault(len(question.tokens)) is None and np.all(question.tokens)
        )
