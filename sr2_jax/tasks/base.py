"""What a task provides. Only `name`, `vocabulary`, `split` and `to_text` have no default."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np

from sr2_jax.errors import UserError
from sr2_jax.geometry import Geometry
from sr2_jax.paths import as_csv, write_whole
from sr2_jax.settings import Data, Settings
from sr2_jax.tasks.examples import Answers, Examples, Question, Split, View

CHUNK = 8192  # Puzzles that are read, checked or written at a time.


class Task(ABC):
    """All arrays of puzzles are (P, cells) tokens. Token 0 is padding."""

    name: str
    interchangeable = range(0)  # The last tokens, if renaming them renames the answer.
    has_views = False  # Whether it defines `symmetries`.
    pixels = False  # Whether inputs are pictures, with one label each.
    any_size = False  # Whether a model that is told the geometry fits other sizes too.
    benchmark_cells = 0  # If known without the data.
    table_rows = 1  # At least.

    @property
    @abstractmethod
    def vocabulary(self) -> int: ...

    # What the task learns from its data is saved with a model.

    def fitted(self, data: Data) -> Self:
        """The task for this data. A restored task keeps what it knows."""
        return self

    def state(self) -> dict[str, Any]:
        """JSON values and arrays, from which `restored` makes this task again."""
        return {}

    def restored(self, state: dict[str, Any]) -> Self:
        return self

    def check_settings(self, settings: Settings) -> None:
        """Refuses what this task cannot run with, before any data is read."""
        if settings.model.symbols and not self.interchangeable:
            raise UserError(f"model.symbols needs interchangeable symbols; {self.name} has none.")
        if settings.train.extra_clues and self.name != "sudoku":
            raise UserError("train.extra_clues is for Sudoku.")

    # Training

    @abstractmethod
    def split(self, data: Data, name: str, whole_file: bool = False) -> Split:
        """The "train" or "test" puzzles. With `whole_file`, a lone file is not shared out."""

    def validation(self, data: Data, train: Split, size: int) -> tuple[Split, Split | None]:
        """The training puzzles that remain, and the validation puzzles if there are any."""
        return train, None

    def epoch(self, rng: np.random.Generator, examples: Examples) -> tuple[np.ndarray, np.ndarray]:
        """One pass, as rows of `examples` and of the puzzle table: an example from each group."""
        groups, starts = rng.permutation(examples.groups), examples.group_starts
        rows = rng.integers(starts[groups], starts[groups + 1])
        return rows, examples.identifiers[rows]

    def training_pairs(
        self, rng: np.random.Generator, examples: Examples, rows: np.ndarray, table_rows: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Those rows' inputs and labels, with `data.augment` on."""
        return self.augment(rng, examples.inputs[rows], examples.labels[rows])

    def augment(
        self, rng: np.random.Generator, inputs: np.ndarray, labels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Other examples, as good as these. By default, random symmetries of them."""
        if not self.has_views:
            return inputs, labels
        view = self.symmetries(rng, *inputs.shape)
        return view.apply(inputs), view.apply(labels)

    def symmetries(self, rng: np.random.Generator, count: int, cells: int) -> View:
        """So many random views, which keep a label right."""
        raise NotImplementedError

    def geometry(self, cells: int) -> Geometry:
        raise UserError(f"This {self.name} data has no geometry. Set model.mixer=attention.")

    def reveal_order(self, inputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """For each cell, how far through solving, from 0 to 1, its label falls due."""
        return np.broadcast_to(np.linspace(0, 1, labels.shape[1]), labels.shape)

    # Scoring

    def is_valid(self, inputs: np.ndarray, answers: np.ndarray) -> np.ndarray | None:
        """Whether each answer obeys the puzzle's rules, if rules can tell."""
        return None

    @property
    def has_rules(self) -> bool:
        return type(self).is_valid is not Task.is_valid

    def extra_scores(self, examples: Examples, answers: Answers) -> dict[str, np.ndarray]:
        """Metrics beyond agreement with the label, for each puzzle."""
        return {}

    def write_predictions(self, folder: Path, examples: Examples, answers: Answers) -> None:
        exact = is_exact(answers.answers, examples.labels)

        def rows(first: int) -> Iterable[tuple[str, ...]]:
            part = slice(first, first + CHUNK)
            texts = self.to_text(examples.inputs[part]), self.to_text(answers.answers[part])
            return zip(*texts, np.where(exact[part], "1", "0").tolist(), strict=True)

        body = (as_csv(rows(first)) for first in range(0, len(exact), CHUNK))
        write_whole(folder / "predictions.csv", "".join(["question,prediction,exact\n", *body]))

    # Answering a user

    @abstractmethod
    def to_text(self, tokens: np.ndarray) -> list[str]:
        """Each puzzle or answer on one line."""

    def questions(self, lines: Iterable[str]) -> Iterator[Question]:
        raise UserError(f"The {self.name} task cannot read puzzles from text.")

    def questions_at(self, path: Path) -> Iterator[Question] | None:
        """For a task whose files are not lines of text."""
        return None

    def show(self, puzzle: np.ndarray, answer: np.ndarray) -> str:
        """For a person to read."""
        return "\n".join(self.to_text(np.stack([puzzle, answer])))

    def draw(self, axes: Any, puzzle: np.ndarray, answer: np.ndarray, marks: Marks) -> None:
        """One answer, on Matplotlib's axes."""
        raise UserError(f"The {self.name} task has no pictures.")


Marks = tuple[np.ndarray, np.ndarray | None]  # Each cell's confidence, and the solution if known.


def is_exact(answers: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.asarray(((answers == labels) | (labels == 0)).all(1))
