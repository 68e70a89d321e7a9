"""Reads one split of a dataset folder that the authors' programs build."""

import json
from pathlib import Path

import numpy as np

from sr2_jax.errors import UserError
from sr2_jax.tasks.base import Examples, Task


def _array(folder: Path, name: str, axes: int) -> np.ndarray:
    values = np.load(folder / f"all__{name}.npy", mmap_mode="r")
    if values.ndim != axes or values.dtype.kind not in "iu" or values.min() < 0:
        raise ValueError(f"all__{name}.npy should hold whole numbers from 0 up, on {axes} axes")
    return values


def read_built(task: Task, folder: Path) -> Examples:
    """Puzzle p owns the examples from `puzzle_indices[p]` on, and a group owns puzzles likewise."""
    try:
        vocabulary = json.loads((folder / "dataset.json").read_bytes())["vocab_size"]
        inputs, labels = _array(folder, "inputs", 2), _array(folder, "labels", 2)
        puzzle_starts = _array(folder, "puzzle_indices", 1).astype(np.int64)
        group_starts = puzzle_starts[_array(folder, "group_indices", 1)]
        covered = group_starts[0] == 0 and group_starts[-1] == puzzle_starts[-1] == len(inputs)
        if inputs.shape != labels.shape or not covered or (np.diff(group_starts) <= 0).any():
            raise ValueError("its arrays disagree on the number of examples")
        identifiers = np.repeat(_array(folder, "puzzle_identifiers", 1), np.diff(puzzle_starts))
    except (OSError, ValueError, KeyError, IndexError, EOFError, TypeError) as error:
        raise UserError(f"{folder} is not a whole built dataset: {error}") from error

    fits = vocabulary == task.vocabulary and max(inputs.max(), labels.max()) < vocabulary
    if not fits or task.size_fault(inputs.shape[1]):
        raise UserError(
            f"{folder} is not {task.name} data: it has {vocabulary} tokens and "
            f"{inputs.shape[1]} cells. Is the config that of another task?"
        )
    inputs, labels = np.array(inputs, np.uint8), np.array(labels, np.uint8)
    return Examples(inputs, labels, identifiers.astype(np.int32), group_starts)
