"""Sudoku. Tokens: 1 is a blank, and digit + 1."""

import numpy as np

from sr2_jax import settings
from sr2_jax.geometry import Groups
from sr2_jax.tasks.base import Examples, PublishedFile, Task, View

BLANK = 1
ALL_DIGITS = np.uint16(0b111_111_111)  # A set of digits is nine bits.

_ROW, _COLUMN = np.divmod(np.arange(81), 9)
_BOX = _ROW // 3 * 3 + _COLUMN // 3
UNITS_OF_CELL = np.stack([_ROW, 9 + _COLUMN, 18 + _BOX])  # (3, 81)
CELLS_OF_UNIT = np.stack(
    [np.flatnonzero(np.any(unit == UNITS_OF_CELL, 0)) for unit in range(27)], 1
)
DIGITS_OF_TOKEN = np.array([0, 0, *(1 << digit for digit in range(9))], np.uint16)


class Sudoku(Task):
    name = "sudoku"
    symbols = ".123456789"
    aliases = dict.fromkeys("0_-*xX", ".")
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
