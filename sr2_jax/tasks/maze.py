"""Square mazes. Tokens 1 to 5: wall, open, start, goal, and in an answer the path."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from sr2_jax import settings
from sr2_jax.errors import UserError
from sr2_jax.geometry import Grid
from sr2_jax.tasks.base import Marks
from sr2_jax.tasks.csv_file import Alphabet
from sr2_jax.tasks.download import PublishedFile
from sr2_jax.tasks.drawing import draw_cells, tinted
from sr2_jax.tasks.examples import Answers, Examples, Question
from sr2_jax.tasks.maze_text import find_mazes
from sr2_jax.tasks.puzzle import Puzzle

WALL, OPEN, START, GOAL, PATH = range(1, 6)
MAX_SIDE = 64
UNREACHED = -1
# Down, left, right, up: the order in which the benchmark's breadth-first search tries them.
MOVES = np.array([(1, 0), (0, -1), (0, 1), (-1, 0)])


class Maze(Puzzle):
    name = "maze"
    alphabet = Alphabet(name, "# SGo", {"s": "S", "g": "G", "O": "o", ".": " "})
    any_size = True
    benchmark = "maze-hard"
    benchmark_cells = 900
    published = {
        "train": PublishedFile(
            "sapientinc/maze-30x30-hard-1k", "train.csv", 1000, "693e7ab10f46f510"
        ),
        "test": PublishedFile(
            "sapientinc/maze-30x30-hard-1k", "test.csv", 1000, "3df98003f28dd56e"
        ),
    }

    def check_settings(self, settings: settings.Settings) -> None:
        super().check_settings(settings)
        if settings.data.side > MAX_SIDE:
            raise UserError(f"data.side must be {MAX_SIDE} or less for a maze.")

    def size_fault(self, cells: int) -> str | None:
        side = math.isqrt(cells)
        if side * side == cells and 2 <= side <= MAX_SIDE:
            return None
        return f"a maze is a square of side 2 to {MAX_SIDE}, and its spaces count as cells"

    def faults(self, inputs: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "the maze does not have exactly one S": (inputs == START).sum(1) != 1,
            "the maze does not have exactly one G": (inputs == GOAL).sum(1) != 1,
            "the question already shows a path": (inputs == PATH).any(1),
            "the answer is not the question with a path drawn on it": ~_same_maze(inputs, labels),
            "the answer's path does not lead from S to G": _moves(labels, labels != OPEN) < 0,
        }

    def generate(self, rng: np.random.Generator, count: int, data: settings.Data) -> Examples:
        """Random walls as dense as the benchmark's, with S at least 1.5 sides' walk from G."""
        cells, maze = data.side**2, np.arange(count)
        walls = rng.random((count, cells)) < rng.uniform(0.28, 0.45, (count, 1))
        inputs = np.where(walls, WALL, OPEN).astype(np.uint8)
        inputs[maze, rng.integers(cells, size=count)] = GOAL
        far = distances(inputs == GOAL, inputs != WALL) >= 1.5 * data.side
        inputs[maze, (rng.random(far.shape) + far).argmax(1)] = START
        inputs = inputs[far.any(1)]
        return Examples.plain(inputs, label(inputs))

    def generated_name(self, data: settings.Data) -> str:
        return f"generated ({data.side}×{data.side})"

    def is_valid(self, inputs: np.ndarray, answers: np.ndarray) -> np.ndarray:
        """Any shortest path counts, provided that nothing else is drawn or changed."""
        shortest = _moves(inputs, True)
        exact_length = (answers == PATH).sum(1) == shortest - 1
        connected = _moves(inputs, answers != OPEN) == shortest
        return _same_maze(inputs, answers) & exact_length & connected

    def extra_scores(self, examples: Examples, answers: Answers) -> dict[str, np.ndarray]:
        return {"shortest_path_accuracy": self.is_valid(examples.inputs, answers.answers)}

    def geometry(self, cells: int) -> Grid:
        return Grid(math.isqrt(cells))

    def reveal_order(self, inputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """Walls, S and G at once; open cells as a search from S reaches them."""
        reached = distances(inputs == START, inputs != WALL)
        return (inputs == OPEN) * np.clip(reached / _moves(inputs, True)[:, None], 0, 1)

    def questions(self, lines: Iterable[str]) -> Iterator[Question]:
        for line, rows in find_mazes(lines):
            try:
                yield Question(f"line {line}", self._from_rows(rows))
            except UserError as error:
                yield Question(f"line {line}", error=str(error))

    def _from_rows(self, rows: list[str]) -> np.ndarray:
        """Short rows get their trailing spaces back, and walls make an oblong square."""
        width = max(map(len, rows))
        side = max(len(rows), width)
        if len(rows) == 1:
            raise UserError(f"{width} cells on one line, but {self.size_fault(0)}")
        if side > MAX_SIDE:
            raise UserError(f"the maze is {len(rows)}×{width}, and the limit is {MAX_SIDE} a side")
        text = "".join(row.ljust(width).ljust(side, "#") for row in rows).ljust(side**2, "#")
        tokens = self.alphabet.encode(text)
        if not tokens.all():
            cell = int(tokens.argmin())
            raise UserError(
                f"{text[cell]!r} in row {cell // side + 1} is none of #, space, S and G"
            )
        for token, name in ((START, "start S"), (GOAL, "goal G")):
            if (count := (tokens == token).sum()) != 1:
                raise UserError(f"the maze has {'more than one' if count else 'no'} {name}")
        if _moves(tokens[None], True)[0] == UNREACHED:
            raise UserError("no path leads from S to G")
        return np.where(tokens == PATH, np.uint8(OPEN), tokens)

    def show(self, puzzle: np.ndarray, answer: np.ndarray) -> str:
        return "\n".join(self.to_text(answer.reshape(math.isqrt(len(answer)), -1)))

    def draw(self, axes: Any, puzzle: np.ndarray, answer: np.ndarray, marks: Marks) -> None:
        """A mistake is a changed wall, or a path where no shortest one runs."""
        side, path, maze = math.isqrt(len(puzzle)), answer == PATH, puzzle[None]
        through = sum(distances(maze == end, maze != WALL)[0] for end in (START, GOAL))
        wrong = np.where(path, through != _moves(maze, True), answer != puzzle)
        colours = tinted((path | wrong) * marks[0], wrong)
        colours[(puzzle == WALL) & ~wrong] = 0.2
        for end, colour in ((START, (0.1, 0.7, 0.3)), (GOAL, (1, 0.7, 0))):
            colours[puzzle == end] = colour
        draw_cells(axes, colours.reshape(side, side, 3))


def distances(source: np.ndarray, passable: np.ndarray) -> np.ndarray:
    """Moves from the source to each cell, or UNREACHED. All are (P, cells)."""
    side = math.isqrt(source.shape[1])
    # The mazes go last, so that each shift below copies long runs.
    frontier = np.ascontiguousarray(source.T).reshape(side, side, len(source))
    unseen = np.ascontiguousarray(passable.T).reshape(frontier.shape) & ~frontier
    found, moves = np.full(frontier.shape, UNREACHED, np.int16), 0
    while frontier.any():
        found[frontier] = moves
        around = np.pad(frontier, ((1, 1), (1, 1), (0, 0)))
        frontier = unseen & (
            around[2:, 1:-1] | around[:-2, 1:-1] | around[1:-1, 2:] | around[1:-1, :-2]
        )
        unseen &= ~frontier
        moves += 1
    return found.reshape(side * side, len(source)).T


def label(inputs: np.ndarray) -> np.ndarray:
    """The benchmark's path through each maze.

    Breadth-first search that keeps each cell's first parent finds the shortest path that comes
    first in the order of MOVES. So it is enough to take the first move that gets closer to G.
    """
    side, labels = math.isqrt(inputs.shape[1]), inputs.copy()
    to_goal = distances(inputs == GOAL, inputs != WALL).reshape(-1, side, side)
    to_goal = np.pad(to_goal, ((0, 0), (1, 1), (1, 1)), constant_values=UNREACHED)
    maze, cell = np.nonzero(inputs == START)
    place = np.stack(np.divmod(cell, side), 1)
    while len(maze):
        left = to_goal[maze, place[:, 0] + 1, place[:, 1] + 1]
        maze, place, left = maze[left > 1], place[left > 1], left[left > 1]
        options = place[:, None] + MOVES
        closer = (
            to_goal[maze[:, None], options[..., 0] + 1, options[..., 1] + 1] == left[:, None] - 1
        )
        place = place + MOVES[closer.argmax(1)]
        labels[maze, place[:, 0] * side + place[:, 1]] = PATH
    return labels


def _moves(mazes: np.ndarray, allowed: np.ndarray | bool) -> np.ndarray:
    """The length of the shortest walk from S to G over the allowed cells, or UNREACHED."""
    found = distances(mazes == START, (mazes != WALL) & allowed)
    return found[np.arange(len(mazes)), (mazes == GOAL).argmax(1)]


def _same_maze(inputs: np.ndarray, answers: np.ndarray) -> np.ndarray:
    return ((answers == inputs) | ((answers == PATH) & (inputs == OPEN))).all(1)
