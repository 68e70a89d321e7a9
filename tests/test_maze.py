from collections import deque

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sr2_jax import settings
from sr2_jax.tasks import TASKS
from sr2_jax.tasks.maze import GOAL, OPEN, PATH, START, WALL, label

MAZE = TASKS["maze"]
DOWN, LEFT, RIGHT, UP = (1, 0), (0, -1), (0, 1), (-1, 0)


def tokens(*rows):
    return np.uint8([[MAZE.alphabet.symbols.index(character) + 1 for character in "".join(rows)]])


def searched(maze, moves):
    """The answer by breadth-first search from S that keeps each cell's first parent."""
    side, answer = int(len(maze) ** 0.5), maze.copy()
    start, cell = (maze.tolist().index(token) for token in (START, GOAL))
    parents, queue = {start: None}, deque([start])
    while queue:
        here = queue.popleft()
        for down, right in moves:
            row, column = here // side + down, here % side + right
            there = row * side + column
            if (
                0 <= row < side
                and 0 <= column < side
                and maze[there] != WALL
                and there not in parents
            ):
                parents[there] = here
                queue.append(there)
    while (cell := parents[cell]) != start:
        answer[cell] = PATH
    return answer


@st.composite
def mazes(draw):
    rng, side = np.random.default_rng(draw(st.integers(0, 2**32))), draw(st.integers(4, 16))
    return MAZE.generate(rng, 80, settings.Data(side=side))


def is_shortest(inputs, answers):
    return MAZE.is_valid(inputs, answers)


@given(mazes())
def test_generated_mazes_are_labelled_by_the_benchmarks_rule(examples):
    assert len(examples)
    expected = [searched(maze, (DOWN, LEFT, RIGHT, UP)) for maze in examples.inputs]
    np.testing.assert_array_equal(examples.labels, expected)
    assert not np.any(list(MAZE.faults(examples.inputs, examples.labels).values()))


@pytest.mark.parametrize("split", ["train", "test"])
def test_the_rule_gives_every_published_label(shared, split):
    examples = MAZE.read(shared / "data/maze-hard" / f"{split}.csv")
    assert MAZE.published[split].matches(examples)
    np.testing.assert_array_equal(label(examples.inputs), examples.labels)


@given(mazes(), st.permutations([DOWN, LEFT, RIGHT, UP]))
def test_any_shortest_path_counts(examples, moves):
    assert is_shortest(
        examples.inputs, np.array([searched(m, moves) for m in examples.inputs])
    ).all()


@given(mazes(), st.integers(0, 255), st.integers(1, 5))
def test_any_changed_cell_spoils_a_path(examples, cell, shift):
    answers, cell = examples.labels.copy(), cell % examples.labels.shape[1]
    answers[:, cell] = (answers[:, cell] + shift) % 6
    assert not is_shortest(examples.inputs, answers).any()


@pytest.mark.parametrize(
    ("answer", "counts"),
    [
        (("Soo", " #G", "   "), True),
        (("S  ", "o#G", "ooo"), False),  # Connected, but longer.
        (("So ", " #G", "  o"), False),  # The right length, but broken.
        (("So ", " oG", "   "), False),  # Through the wall.
        (("S  ", " #G", "   "), False),
    ],
)
def test_shortest_path_cases(answer, counts):
    assert is_shortest(tokens("S  ", " #G", "   "), tokens(*answer)).tolist() == [counts]


def test_the_path_is_revealed_from_the_start():
    inputs = tokens("S  ", "## ", "G  ")
    order = MAZE.reveal_order(inputs, label(inputs))
    assert (6 * order[inputs == OPEN]).round().tolist() == [1, 2, 3, 5, 4]
    assert not order[inputs != OPEN].any()
