"""Where a user's puzzles come from: files, standard input, or the arguments themselves."""

import functools
import itertools
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from sr2_jax.errors import UserError
from sr2_jax.paths import open_text
from sr2_jax.tasks import Task
from sr2_jax.tasks.examples import Question
from sr2_jax.tasks.maze_text import looks_like_mazes

MAX_LINE = 2**20  # Characters. Only one line is held at a time.
STDIN = "-"


def _lines(path: Path | int, name: object) -> Iterator[str]:
    with open_text(path) as file:
        for number, line in enumerate(iter(functools.partial(file.readline, MAX_LINE), ""), 1):
            if len(line) == MAX_LINE:
                raise UserError(f"{name}, line {number}: over {MAX_LINE:,} characters.")
            if "\0" in line:
                raise UserError(f"{name} is not UTF-8 text. Save it as that.")
            yield line


def questions_in(task: Task, puzzles: str | Path) -> Iterator[Question]:
    """In text, or in a file."""
    if isinstance(puzzles, str):
        return task.questions(puzzles.splitlines())
    return task.questions_at(puzzles) or task.questions(_lines(puzzles, puzzles))


class Source:
    """One argument of `sr2 solve`."""

    def __init__(self, argument: str) -> None:
        self.name = argument
        self.lines: Iterable[str] | None = None
        self.is_typed = argument == STDIN and sys.stdin.isatty()
        if argument == STDIN:
            self.name, self.lines = "standard input", _lines(0, "standard input")
        elif not os.path.exists(argument):
            if re.search(r"\w\.[A-Za-z]{2,5}$|[A-Za-z]{2}.*/|/.*[A-Za-z]{2}", argument):
                raise UserError(f"There is no file {argument}.")
            self.name, self.lines = "the argument", argument.splitlines()

    def holds_mazes(self) -> bool:
        """By its first lines, which are kept: a pipe can be read only once."""
        lines = iter(self.lines or _lines(Path(self.name), self.name))
        start = list(itertools.islice(lines, 0 if self.is_typed else 100))
        self.lines = itertools.chain(start, lines)
        return looks_like_mazes(start)

    def questions(self, task: Task) -> Iterator[Question]:
        if self.lines is None:
            return questions_in(task, Path(self.name))
        return task.questions(self.lines)
