"""Reads a split from disk, in either form, and checks each answer against its puzzle."""

from pathlib import Path

from sr2_jax.errors import UserError
from sr2_jax.tasks.base import Examples, Task
from sr2_jax.tasks.built_folder import read_built
from sr2_jax.tasks.csv_file import CHUNK, read_csv

MAX_FILE_BYTES = 4 * 2**30  # All 3.8 million Sudoku-Extreme training puzzles take under 1 GB.


def read_examples(task: Task, path: Path) -> Examples:
    """A CSV file, or one split of a built folder."""
    for file in path.glob("*.npy") if path.is_dir() else [path]:
        if file.stat().st_size > MAX_FILE_BYTES:
            raise UserError(f"{file} is over the limit of {MAX_FILE_BYTES >> 30} GB for a file.")
    examples, lines = (read_built(task, path), None) if path.is_dir() else read_csv(task, path)

    for first in range(0, len(examples), CHUNK):
        chunk = examples.take(slice(first, first + CHUNK))
        faults = task.faults(chunk.inputs, chunk.labels)
        found = [(first + int(bad.argmax()), why) for why, bad in faults.items() if bad.any()]
        if found:
            row, why = min(found, key=lambda fault: fault[0])
            place = f"example {row}" if lines is None else f"line {lines[row]}"
            raise UserError(f"{path}, {place}: {why}.")
    return examples
