"""The kinds of puzzle, one to a file, and the reading of their data. NumPy only."""

from sr2_jax.tasks.base import Task
from sr2_jax.tasks.maze import Maze
from sr2_jax.tasks.sudoku import Sudoku

TASKS: dict[str, Task] = {task.name: task for task in (Sudoku(), Maze())}
