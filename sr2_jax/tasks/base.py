"""What a task provides, and the form in which its puzzles travel."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sr2_jax import settings
from sr2_jax.geometry import Geometry


@dataclass(frozen=True)
class View:
    """Symmetries of a puzzle: one for each puzzle, or one for them all."""

    source: np.ndarray  # (P or 1, cells): where each cell comes from
    renamed: np.ndarray  # (P or 1, vocabulary), uint8: what each token becomes

    def apply(self, grids: np.ndarray) -> np.ndarray:
        return np.take_along_axis(self.renamed, np.take_along_axis(grids, self.source, 1), 1)

    def undo(self, grids: np.ndarray) -> np.ndarray:
        return View(self.source.argsort(1), self.renamed.argsort(1).astype(np.uint8)).apply(grids)


@dataclass(frozen=True)
class Examples:
    """Puzzles as tokens. An epoch takes one random example from each group."""

    inputs: np.ndarray  # (P, cells), uint8
    labels: np.ndarray  # (P, cells), uint8
    identifiers: np.ndarray  # (P,), int32: rows of the puzzle table
    group_starts: np.ndarray  # (groups + 1,)

    @classmethod
    def plain(cls, inputs: np.ndarray, labels: np.ndarray) -> "Examples":
        """Each puzzle in a group of its own, and all on the table's first row."""
        return cls(inputs, labels, np.zeros(len(inputs), np.int32), np.arange(len(inputs) + 1))

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def groups(self) -> int:
        return len(self.group_starts) - 1

    def take(self, rows: np.ndarray | slice) -> "Examples":
        inputs, labels, identifiers = self.inputs[rows], self.labels[rows], self.identifiers[rows]
        return Examples(inputs, labels, identifiers, np.arange(len(inputs) + 1))

    def seen_in(self, view: View) -> "Examples":
        inputs, labels = view.apply(self.inputs), view.apply(self.labels)
        return Examples(inputs, labels, self.identifiers, self.group_starts)

    def fingerprint(self) -> str:
        """Depends on the puzzles alone, not on the form of the file that held them."""
        digest = hashlib.sha256()
        for array in (self.inputs, self.labels, self.identifiers.astype("<i4")):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]


@dataclass(frozen=True)
class PublishedFile:
    """One split of a benchmark on the Hugging Face Hub."""

    repository: str
    filename: str
    puzzles: int
    fingerprint: str | None = None

    def matches(self, examples: Examples) -> bool:
        same_size = examples.groups == self.puzzles
        return same_size and self.fingerprint in (None, examples.fingerprint())


class Task(ABC):
    """All arrays of puzzles are (P, cells) tokens. Token 0 is padding."""

    name: str
    symbols: str  # The character of each token from 1 on.
    aliases: Mapping[str, str]  # Other ways in which people write a symbol.
    interchangeable = range(0)  # The last tokens, if renaming them renames the answer.
    has_views = False  # Whether `symmetries` changes anything.
    benchmark: str
    benchmark_cells: int
    published: Mapping[str, PublishedFile]  # "train" and "test"

    @property
    def vocabulary(self) -> int:
        return len(self.symbols) + 1

    @abstractmethod
    def size_fault(self, cells: int) -> str | None:
        """Why no puzzle has this many cells, if none does."""

    @abstractmethod
    def faults(self, inputs: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
        """For each thing that can be wrong with an example, which examples it is wrong with."""

    @abstractmethod
    def generate(self, rng: np.random.Generator, count: int, data: settings.Data) -> Examples:
        """Up to `count` new puzzles: candidates that fall short are dropped."""

    @abstractmethod
    def generated_name(self, data: settings.Data) -> str: ...

    @abstractmethod
    def geometry(self, cells: int) -> Geometry: ...

    @abstractmethod
    def reveal_order(self, inputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """For each cell, how far through solving, from 0 to 1, its label falls due."""

    def symmetries(self, rng: np.random.Generator, count: int, cells: int) -> View:
        """So many random views, which keep a label right. By default they change nothing."""
        return View(np.arange(cells)[None], np.arange(self.vocabulary, dtype=np.uint8)[None])

    def extra_scores(self, inputs: np.ndarray, answers: np.ndarray) -> dict[str, np.ndarray]:
        """Metrics beyond agreement with the label, for each puzzle."""
        return {}

    def to_text(self, tokens: np.ndarray) -> list[str]:
        """A network may answer with padding, which shows as "?"."""
        characters = np.frombuffer(f"?{self.symbols}".encode(), np.uint8)[tokens]
        return [row.tobytes().decode() for row in characters]
