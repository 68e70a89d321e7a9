"""The kinds of puzzle, and the reading of their data. NumPy only."""

from sr2_jax.errors import UserError
from sr2_jax.settings import Settings
from sr2_jax.tasks.arc import Arc
from sr2_jax.tasks.base import Task
from sr2_jax.tasks.custom import Custom
from sr2_jax.tasks.images import Images
from sr2_jax.tasks.maze import Maze
from sr2_jax.tasks.sudoku import Sudoku

TASKS: dict[str, Task] = {
    task.name: task for task in (Sudoku(), Maze(), Arc("arc1"), Arc("arc2"), Images(), Custom())
}


def task_of(settings: Settings) -> Task:
    """Before it has seen any data."""
    if settings.task not in TASKS:
        raise UserError(f"task must be one of {', '.join(TASKS)}, not {settings.task!r}.")
    own = settings.data.task
    if own is not None and not (isinstance(own, type) and issubclass(own, Task)):
        raise UserError("data.task must be a subclass of a task, such as sr2_jax.Custom.")
    return own() if own else TASKS[settings.task]
