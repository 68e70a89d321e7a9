"""What Sudoku and Maze share: a character for each cell, CSV files, and a published benchmark."""

from abc import abstractmethod
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from sr2_jax.errors import UserError
from sr2_jax.settings import Data
from sr2_jax.tasks.base import CHUNK
from sr2_jax.tasks.built_folder import read_built
from sr2_jax.tasks.csv_file import Alphabet, read_csv
from sr2_jax.tasks.download import PublishedFile, download
from sr2_jax.tasks.examples import Examples, Split
from sr2_jax.tasks.splits import FileTask


class Puzzle(FileTask):
    alphabet: Alphabet
    benchmark: str
    published: Mapping[str, PublishedFile]  # "train" and "test"

    @property
    def vocabulary(self) -> int:
        return len(self.alphabet.symbols) + 1

    @abstractmethod
    def size_fault(self, cells: int) -> str | None:
        """Why no puzzle has this many cells, if none does."""

    @abstractmethod
    def faults(self, inputs: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
        """For each thing that can be wrong with an example, which examples it is wrong with."""

    def benchmark_split(self, name: str) -> Split:
        return Split(download(self.published[name], self.read), self.benchmark, "benchmark")

    def split(self, data: Data, name: str, whole_file: bool = False) -> Split:
        found, published = super().split(data, name, whole_file), self.published.get(name)
        if found.kind == "other" and published and published.matches(found.examples):
            return Split(found.examples, self.benchmark, "benchmark")
        return found

    def read(self, path: Path, data: Data | None = None) -> Examples:
        """A CSV file, or one split of a built folder. Each answer is checked against its puzzle."""
        if path.is_dir():
            (examples, vocabulary), lines = read_built(path), None
            cells = examples.inputs.shape[1]
            if vocabulary != self.vocabulary or self.size_fault(cells):
                raise UserError(
                    f"{path} is not {self.name} data: it has {vocabulary} tokens and {cells} "
                    "cells. Is the config that of another task?"
                )
        else:
            examples, lines = read_csv(path, self.alphabet, self.size_fault)

        for first in range(0, len(examples), CHUNK):
            chunk = examples.take(slice(first, first + CHUNK))
            faults = self.faults(chunk.inputs, chunk.labels)
            found = [(first + int(bad.argmax()), why) for why, bad in faults.items() if bad.any()]
            if found:
                row, why = min(found, key=lambda fault: fault[0])
                place = f"example {row}" if lines is None else f"line {lines[row]}"
                raise UserError(f"{path}, {place}: {why}.")
        return examples

    def to_text(self, tokens: np.ndarray) -> list[str]:
        return self.alphabet.decode(tokens)
