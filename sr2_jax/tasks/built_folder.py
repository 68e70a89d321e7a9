"""Reads one split of a dataset folder that the authors' programs build."""

import json
from pathlib import Path

import numpy as np

from sr2_jax.errors import UserError
from sr2_jax.paths import check_size
from sr2_jax.tasks.examples import Examples

MAX_VOCABULARY = 4096  # Tokens are embedded by a product, whose cost grows with it.


def token_type(vocabulary: int) -> np.dtype:
    return np.dtype(np.uint8 if vocabulary <= 256 else np.uint16)


def _array(folder: Path, name: str, axes: int) -> np.ndarray:
    values = np.load(folder / f"all__{name}.npy", mmap_mode="r")
    if values.ndim != axes or values.dtype.kind not in "iu" or (axes == 1 and values.min() < 0):
        raise ValueError(f"all__{name}.npy should hold whole numbers from 0 up, on {axes} axes")
    return values


def map_built(folder: Path) -> tuple[Examples, int]:
    """The examples, still on disk, and the size of their vocabulary.

    Puzzle p owns the examples from `puzzle_indices[p]` on, and a group owns puzzles likewise.
    """
    try:
        vocabulary = int(json.loads((folder / "dataset.json").read_bytes())["vocab_size"])
        inputs, labels = _array(folder, "inputs", 2), _array(folder, "labels", 2)
        puzzle_starts = _array(folder, "puzzle_indices", 1).astype(np.int64)
        group_starts = puzzle_starts[_array(folder, "group_indices", 1)]
        covered = group_starts[0] == 0 and group_starts[-1] == puzzle_starts[-1] == len(inputs)
        if inputs.shape != labels.shape or not covered or (np.diff(group_starts) <= 0).any():
            raise ValueError("its arrays disagree on the number of examples")
        if not inputs.size:
            raise ValueError("it has no examples")
        identifiers = np.repeat(_array(folder, "puzzle_identifiers", 1), np.diff(puzzle_starts))
    except (OSError, ValueError, KeyError, IndexError, EOFError, TypeError) as error:
        raise UserError(f"{folder} is not a whole built dataset: {error}") from error
    return Examples(inputs, labels, identifiers.astype(np.int32), group_starts), vocabulary


def read_built(folder: Path) -> tuple[Examples, int]:
    for file in folder.glob("*.npy"):
        check_size(file)
    mapped, vocabulary = map_built(folder)
    if vocabulary > MAX_VOCABULARY:
        raise UserError(f"{folder} has {vocabulary:,} tokens; the limit is {MAX_VOCABULARY:,}.")
    tokens = mapped.inputs, mapped.labels
    if any(rows.min() < 0 or rows.max() >= vocabulary for rows in tokens):
        raise UserError(f"{folder} has tokens outside its vocabulary of {vocabulary}.")
    inputs, labels = (np.array(rows, token_type(vocabulary)) for rows in tokens)
    return Examples(inputs, labels, mapped.identifiers, mapped.group_starts), vocabulary
