import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sr2_jax import settings
from sr2_jax.tasks import TASKS

SUDOKU = TASKS["sudoku"]
seeds = st.integers(0, 2**32)


def peers(cell):
    row, column = divmod(cell, 9)
    return [
        other
        for other in range(81)
        if other != cell
        and (
            other // 9 == row
            or other % 9 == column
            or (other // 27, other % 9 // 3) == (row // 3, column // 3)
        )
    ]


PEERS = [peers(cell) for cell in range(81)]


def solutions(grid):
    """By plain backtracking, on tokens."""
    options = {
        c: set(range(2, 11)) - {grid[p] for p in PEERS[c]} for c in range(81) if grid[c] == 1
    }
    if not options:
        yield grid
        return
    cell = min(options, key=lambda c: len(options[c]))
    for token in options[cell]:
        yield from solutions([*grid[:cell], token, *grid[cell + 1 :]])


def generated(seed, clues=30, count=24):
    return SUDOKU.generate(np.random.default_rng(seed), count, settings.Data(clues=clues))


@given(seeds, st.integers(24, 80))
def test_a_generated_puzzle_has_its_clues_and_one_solution(seed, clues):
    examples = generated(seed, clues)
    assert len(examples) and ((examples.inputs != 1).sum(1) == clues).all()
    assert list(solutions(examples.inputs[0].tolist())) == [examples.labels[0].tolist()]
    assert not np.any(list(SUDOKU.faults(examples.inputs, examples.labels).values()))


@given(seeds)
def test_augmenting_keeps_a_puzzle_and_its_answer_together(seed):
    examples = generated(seed)
    view = SUDOKU.symmetries(np.random.default_rng(seed), len(examples), 81)
    inputs, labels = view.apply(examples.inputs), view.apply(examples.labels)
    np.testing.assert_array_equal(view.undo(labels), examples.labels)
    assert (inputs != examples.inputs).any(1).all() and ((inputs != 1).sum(1) == 30).all()
    assert list(solutions(inputs[0].tolist())) == [labels[0].tolist()]


def test_augmenting_reaches_every_place_digit_and_both_orientations():
    inputs = np.ones((20_000, 81), np.uint8)
    inputs[:, :2] = 2  # Two marks side by side in a row.
    moved = SUDOKU.symmetries(np.random.default_rng(0), len(inputs), 81).apply(inputs)
    cells = np.nonzero(moved != 1)[1].reshape(-1, 2)
    assert np.bincount(cells.ravel()) / cells.size == pytest.approx([1 / 81] * 81, rel=0.2)
    assert np.bincount(moved.max(1))[2:] / len(moved) == pytest.approx([1 / 9] * 9, rel=0.1)
    assert (cells[:, 0] // 9 == cells[:, 1] // 9).mean() == pytest.approx(0.5, abs=0.02)


@given(seeds, st.integers(0, 80), st.integers(1, 8))
def test_any_changed_cell_of_an_answer_is_a_fault(seed, cell, shift):
    examples = generated(seed)
    labels = examples.labels.copy()
    labels[:, cell] = (labels[:, cell] - 2 + shift) % 9 + 2
    assert SUDOKU.faults(examples.inputs, labels)["the answer is not a completed Sudoku"].all()


def test_geometry():
    groups = SUDOKU.geometry(81).members
    assert len(set(groups)) == 27 and {len(group) for group in groups} == {9}
    for cell in range(81):
        assert set().union(*(group for group in groups if cell in group)) == {cell, *PEERS[cell]}
