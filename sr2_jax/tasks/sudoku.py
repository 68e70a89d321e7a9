"""Sudoku. Tokens: 1 is a blank, and digit + 1."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from sr2_jax import settings
from sr2_jax.geometry import Groups
from sr2_jax.tasks.base import Marks
from sr2_jax.tasks.csv_file import Alphabet
from sr2_jax.tasks.download import PublishedFile
from sr2_jax.tasks.drawing import draw_cells, tinted
from sr2_jax.tasks.examples import Examples, Question, View
from sr2_jax.tasks.puzzle import Puzzle
from sr2_jax.tasks.sudoku_text import BLANKS, find_sudokus

BLANK = 1
ALL_DIGITS = np.uint16(0b111_111_111)  # A set of digits is nine bits.

_ROW, _COLUMN = np.divmod(np.arange(81), 9)
_BOX = _ROW // 3 * 3 + _COLUMN // 3
UNITS_OF_CELL = np.stack([_ROW, 9 + _COLUMN, 18 + _BOX])  # (3, 81)
CELLS_OF_UNIT = np.stack(
    [np.flatnonzero(np.any(unit == UNITS_OF_CELL, 0)) for unit in range(27)], 1
)
DIGITS_OF_TOKEN = np.array([0, 0, *(1 << digit for digit in range(9))], np.uint16)


class Sudoku(Puzzle):
    name = "sudoku"
    alphabet = Alphabet(name, ".123456789", dict.fromkeys(BLANKS, "."))
    interchangeable = range(2, 11)
    has_views = True
    benchmark = "sudoku-extreme"
    benchmark_cells = 81
    published = {
        "train": PublishedFile("sapientinc/sudoku-extreme-1k", "train.csv", 1000),
        "test": PublishedFile("sapientinc/sudoku-extreme", "test.csv", 422_786),
    }

    def size_fault(self, cells: int) -> str | None:
        return None if cells == 81 else "a Sudoku has 81"

    def faults(self, inputs: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
        complete = (_in_units(DIGITS_OF_TOKEN[labels.T]) == ALL_DIGITS).all(0)
        return {
            "the answer is not a completed Sudoku": ~complete,
            "the answer does not keep the clues": ((inputs != BLANK) & (inputs != labels)).any(1),
        }

    def symmetries(self, rng: np.random.Generator, count: int, cells: int) -> View:
        """Permutes digits, bands, stacks, and the lines within each; transposes half the time."""
        bands = rng.random((2, count, 3, 1)).argsort(2)
        rows, columns = (3 * bands + rng.random((2, count, 3, 3)).argsort(3)).reshape(2, count, 9)
        source = 9 * rows[:, :, None] + columns[:, None, :]
        source = np.where(rng.random((count, 1, 1)) < 0.5, source, source.swapaxes(1, 2))
        renamed = np.tile(np.arange(11, dtype=np.uint8), (count, 1))
        renamed[:, 2:] = rng.permuted(renamed[:, 2:], axis=1)
        return View(source.reshape(count, 81), renamed)

    def generate(self, rng: np.random.Generator, count: int, data: settings.Data) -> Examples:
        """Puzzles with `data.clues` clues that singles alone solve, so each has one solution."""
        solution, given = _fill(rng, count)
        _dig(rng, solution, given, data.clues)
        enough = given.sum(0) <= data.clues
        # Top up with random further clues: the given cells rank first.
        given = (rng.random(given.shape) - given).argsort(0).argsort(0) < data.clues
        labels = (np.log2(solution).astype(np.uint8) + 2).T[enough]
        return Examples.plain(np.where(given.T[enough], labels, np.uint8(BLANK)), labels)

    def generated_name(self, data: settings.Data) -> str:
        return f"generated ({data.clues} clues)"

    def geometry(self, cells: int) -> Groups:
        return Groups(tuple(map(tuple, CELLS_OF_UNIT.T.tolist())))

    def reveal_order(self, inputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Clues at once; then the blanks, those that the clues leave fewest digits for first."""
        options = np.bitwise_count(_candidates(DIGITS_OF_TOKEN[inputs.T])).T
        blank = inputs == BLANK
        rank = np.where(blank, options, 10).argsort(1, kind="stable").argsort(1) + 1
        return blank * rank / np.maximum(blank.sum(1, keepdims=True), 1)

    def is_valid(self, inputs: np.ndarray, answers: np.ndarray) -> np.ndarray:
        return ~np.any(list(self.faults(inputs, answers).values()), 0)

    def questions(self, lines: Iterable[str]) -> Iterator[Question]:
        for line, cells, error in find_sudokus(lines):
            tokens = self.alphabet.encode(cells)
            if not error and (repeats := _repeats(tokens)).any():
                unit, place = divmod(int(repeats.argmax()), 8)
                digit = np.sort(tokens[CELLS_OF_UNIT[:, unit]])[place] - 1
                where = f"{('row', 'column', 'box')[unit // 9]} {unit % 9 + 1}"
                error = f"clashing clues: {digit} twice in {where}"
            yield Question(f"line {line}", tokens, error)

    def show(self, puzzle: np.ndarray, answer: np.ndarray) -> str:
        def grid(text: str) -> list[str]:
            threes = [" ".join(text[cell : cell + 3]) for cell in range(0, 81, 3)]
            rows = [" | ".join(threes[first : first + 3]) for first in range(0, 27, 3)]
            rule = "------+-------+------"
            return [*rows[:3], rule, *rows[3:6], rule, *rows[6:]]

        grids = map(grid, self.to_text(np.stack([puzzle, answer])))
        return "\n".join(map("     ".join, zip(*grids, strict=True)))

    def draw(self, axes: Any, puzzle: np.ndarray, answer: np.ndarray, marks: Marks) -> None:
        """With no solution to go by, a mistake is a digit that its row, column or box repeats."""
        (confidence, solution), clue = marks, puzzle != BLANK
        clashes = (answer[CELLS_OF_UNIT[:, UNITS_OF_CELL]] == answer).sum((0, 1)) > 3
        wrong = clashes if solution is None else answer != solution
        wrong = np.where(clue, answer != puzzle, wrong)
        colours = np.where((clue & ~wrong)[:, None], 0.85, tinted(0.1 + 0.6 * confidence, wrong))
        draw_cells(axes, colours.reshape(9, 9, 3), box=3)
        for cell, digit in enumerate(self.to_text(answer[None])[0]):
            weight = "bold" if clue[cell] else "normal"
            axes.text(cell % 9, cell // 9 + 0.05, digit, ha="center", va="center", weight=weight)


def _repeats(tokens: np.ndarray) -> np.ndarray:
    """(27, 8): in each unit's sorted tokens, where a digit comes again."""
    ordered = np.sort(tokens[CELLS_OF_UNIT.T])
    return (ordered[:, 1:] == ordered[:, :-1]) & (ordered[:, 1:] != BLANK)


# Below, a grid is (81, P) sets of digits: one digit in a filled cell and none in a blank.


def _in_units(grid: np.ndarray) -> np.ndarray:
    return np.bitwise_or.reduce(grid[CELLS_OF_UNIT])


def _seen_by_cells(units: np.ndarray) -> np.ndarray:
    return np.bitwise_or.reduce(units[UNITS_OF_CELL])


def _candidates(grid: np.ndarray) -> np.ndarray:
    return (ALL_DIGITS ^ _seen_by_cells(_in_units(grid))) * (grid == 0)


def _singles(candidates: np.ndarray) -> np.ndarray:
    """Each blank's forced digit: its only candidate, or one with no other place in a unit."""
    once = twice = np.zeros_like(candidates[:27])
    for cells in CELLS_OF_UNIT:
        twice = twice | (once & candidates[cells])
        once = once | candidates[cells]
    hidden = candidates & _seen_by_cells(once ^ twice)
    forced = np.where(hidden != 0, hidden, candidates)
    return forced * (forced & (forced - 1) == 0)


def _propagate(grid: np.ndarray) -> np.ndarray:
    """Fills in singles until there are none."""
    grid, moving = grid.copy(), np.arange(grid.shape[1])
    while len(moving):
        part = grid.take(moving, axis=1)
        singles = _singles(_candidates(part))
        grid[:, moving] = part | singles
        moving = moving[singles.any(0)]
    return grid


def _fill(rng: np.random.Generator, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Guesses a random cell whenever no single is left. The guesses are the clues.

    Returns the grids that came out right, and which of their cells were guessed.
    """
    grid, guessed = np.zeros((81, count), np.uint16), np.zeros((81, count), bool)
    priority = rng.integers(1, 2**16, grid.shape, np.uint16)
    while (candidates := _candidates(grid)).any():
        singles = _singles(candidates)
        stuck = np.flatnonzero(~singles.any(0) & candidates.any(0))
        cell = (priority * (candidates != 0))[:, stuck].argmax(0)
        options = candidates[cell, stuck, None] & DIGITS_OF_TOKEN[2:]
        grid |= singles
        grid[cell, stuck] = DIGITS_OF_TOKEN[
            2 + (rng.random(options.shape) + (options != 0)).argmax(1)
        ]
        guessed[cell, stuck] = True
    right = (_in_units(grid) == ALL_DIGITS).all(0)
    return grid[:, right], guessed[:, right]


def _dig(rng: np.random.Generator, solution: np.ndarray, given: np.ndarray, clues: int) -> None:
    """Takes clues out of `given`, down to `clues`, as long as singles still solve the puzzle."""
    for cell in (rng.random(given.shape) - given).argsort(0):
        puzzle = np.flatnonzero((given.sum(0) > clues) & given[cell, np.arange(len(cell))])
        given[cell[puzzle], puzzle] = False
        solved = _propagate(solution[:, puzzle] * given[:, puzzle]).all(0)
        given[cell[puzzle], puzzle] = ~solved
