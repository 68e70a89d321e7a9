"""The forms in which puzzles and their answers travel."""

import hashlib
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

GENERATED = "generated"


@dataclass(frozen=True)
class View:
    """Symmetries of a puzzle: one for each puzzle, or one for them all."""

    source: np.ndarray  # (P or 1, cells): where each cell comes from
    renamed: np.ndarray  # (P or 1, vocabulary): what each token becomes

    def apply(self, grids: np.ndarray) -> np.ndarray:
        moved = np.take_along_axis(grids, self.source, 1)
        return np.take_along_axis(self.renamed, moved, 1).astype(grids.dtype, copy=False)

    def undo(self, grids: np.ndarray) -> np.ndarray:
        return View(self.source.argsort(1), self.renamed.argsort(1)).apply(grids)


@dataclass(frozen=True)
class Examples:
    """Puzzles as tokens. A group holds a puzzle's stored variants, or an ARC task's pairs."""

    inputs: np.ndarray  # (P, cells), unsigned
    labels: np.ndarray  # (P, cells), or (P, 1) for images. 0 is ignored.
    identifiers: np.ndarray  # (P,), int32: rows of the puzzle table
    group_starts: np.ndarray  # (groups + 1,)

    @classmethod
    def plain(cls, inputs: np.ndarray, labels: np.ndarray) -> Examples:
        """Each puzzle in a group of its own, and all on the table's first row."""
        return cls(inputs, labels, np.zeros(len(inputs), np.int32), np.arange(len(inputs) + 1))

    def __len__(self) -> int:
        return len(self.inputs)

    @property
    def groups(self) -> int:
        return len(self.group_starts) - 1

    @property
    def group_of(self) -> np.ndarray:
        return np.repeat(np.arange(self.groups), np.diff(self.group_starts))

    def take(self, rows: np.ndarray | slice) -> Examples:
        """Those rows, each in a group of its own."""
        inputs, labels, identifiers = self.inputs[rows], self.labels[rows], self.identifiers[rows]
        return Examples(inputs, labels, identifiers, np.arange(len(inputs) + 1))

    def first(self, groups: int) -> Examples:
        """The first so many groups; with 0, all."""
        starts = self.group_starts[: groups + 1 if groups else None]
        end = starts[-1]
        return Examples(self.inputs[:end], self.labels[:end], self.identifiers[:end], starts)

    def seen_in(self, view: View) -> Examples:
        inputs, labels = view.apply(self.inputs), view.apply(self.labels)
        return Examples(inputs, labels, self.identifiers, self.group_starts)

    def fingerprint(self) -> str:
        """Depends on the puzzles alone, not on the form of the file that held them."""
        digest = hashlib.sha256()
        for array in (self.inputs, self.labels, self.identifiers.astype("<i4")):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:16]


@dataclass(frozen=True)
class Split:
    examples: Examples
    name: str
    kind: Literal["benchmark", "generated", "other"] = "other"

    def describe(self) -> dict[str, Any]:
        size, fingerprint = self.examples.groups, self.examples.fingerprint()
        return {"name": self.name, "kind": self.kind, "size": size, "fingerprint": fingerprint}


@dataclass(frozen=True)
class Question:
    """A puzzle that a user hands in, or why what stood in its place is none."""

    place: str  # As in "line 12".
    tokens: np.ndarray = field(default_factory=lambda: np.zeros(0, np.uint8))  # (cells,)
    error: str | None = None
    identifier: int = 0


@dataclass(frozen=True)
class Answers:
    answers: np.ndarray  # (P, cells)
    loss: np.ndarray  # (P,)
    segments: np.ndarray  # (P,): over all attempts or variants
    confidence: np.ndarray  # (P,)
    attempt: np.ndarray  # (P,): the one that gave the answer, from 0
    runner_up: np.ndarray | None = None  # (P, cells), where variants vote
