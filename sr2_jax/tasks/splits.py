"""Tasks whose data is a file for each split, one file for all, or generated."""

import copy
import hashlib
from abc import abstractmethod
from pathlib import Path
from typing import Self

import numpy as np

from sr2_jax.errors import UserError
from sr2_jax.settings import Data
from sr2_jax.tasks.base import Task
from sr2_jax.tasks.examples import GENERATED, Examples, Split

STEMS = {
    "train": ("train", "training"),
    "test": ("test", "test_hard"),
    "valid": ("valid", "validation", "val", "dev"),
}


class FileTask(Task):
    suffixes: tuple[str, ...] = (".csv", "")  # Of a split; "" is a folder.
    holds_out_validation = False  # Where none is given.
    # A lone file serves two splits. The tasks in TASKS outlive any file, so only copies keep one.
    _lone_files: dict[Path, Examples] | None = None

    def _copy(self) -> Self:
        task = copy.copy(self)
        task._lone_files = {}
        return task

    @abstractmethod
    def read(self, path: Path, data: Data) -> Examples: ...

    @abstractmethod
    def generate(self, rng: np.random.Generator, count: int, data: Data) -> Examples:
        """Up to `count` new puzzles: candidates that fall short are dropped."""

    @abstractmethod
    def generated_name(self, data: Data) -> str: ...

    def benchmark_split(self, name: str) -> Split:
        raise UserError(
            f"The {self.name} task has nothing to download. Give your data with "
            "--config.data.path=PATH, or try the laptop recipe, which generates some."
        )

    def is_lone(self, path: Path) -> bool:
        return path.is_file() or (path / "dataset.json").exists()

    def find(self, folder: Path, split: str) -> Path | None:
        present = {path.name.lower(): path for path in folder.glob("*")}
        names = (stem + suffix for stem in STEMS[split] for suffix in self.suffixes)
        return next((present[name] for name in names if name in present), None)

    def split(self, data: Data, name: str, whole_file: bool = False) -> Split:
        if not data.path:
            return self.benchmark_split(name)
        if data.path == GENERATED:
            count = data.train_size if name == "train" else data.test_size
            return self._generated(data, name, count)

        path = existing(data.path)
        source = path if self.is_lone(path) else self.find(path, name)
        if source is None:
            wanted = ", ".join(name + (suffix or "/") for suffix in self.suffixes)
            raise UserError(f"{path} has none of {wanted}")
        kept = self._lone_files if source == path and self._lone_files is not None else {}
        if source not in kept:
            kept[source] = self.read(source, data)
        found = Split(kept[source], f"{source.parent.name}/{source.name}")
        return hold_out(found)[name == "test"] if source == path and not whole_file else found

    def validation(self, data: Data, train: Split, size: int) -> tuple[Split, Split | None]:
        if data.path == GENERATED:
            return train, self._generated(data, "valid", size)
        if data.path and self.find(Path(data.path), "valid"):
            return train, self.split(data, "valid")
        return hold_out(train) if self.holds_out_validation else (train, None)

    def _generated(self, data: Data, split: str, count: int) -> Split:
        """The same for every seed, so that runs compare."""
        rng = np.random.default_rng(list(split.encode()))
        parts: list[Examples] = []
        while (missing := count - sum(map(len, parts))) > 0:
            parts.append(self.generate(rng, min(3 * missing + 16, 4096), data))
        inputs = np.concatenate([part.inputs for part in parts])[:count]
        labels = np.concatenate([part.labels for part in parts])[:count]
        return Split(Examples.plain(inputs, labels), self.generated_name(data), "generated")


def existing(path: str) -> Path:
    if not Path(path).exists():
        raise UserError(f"There is no data at {path}. Give a folder, a file, or `generated`.")
    return Path(path)


def _keys(examples: Examples) -> np.ndarray:
    """Equal for equal inputs, and sortable."""
    rows = np.ascontiguousarray(examples.inputs).view(np.uint8)
    if rows.shape[1] > 4096:  # Pictures, which would be slow to sort and large to copy.
        return np.array([hashlib.sha256(row.data).digest() for row in rows])
    return rows.view(f"S{rows.shape[1]}").ravel()


def among(examples: Examples, others: Examples) -> np.ndarray:
    """Which inputs the others have too."""
    known = set(_keys(others).tolist())
    return np.array([key in known for key in _keys(examples).tolist()])


def hold_out(whole: Split) -> tuple[Split, Split]:
    """Nine tenths and a tenth. Copies of a puzzle, and a group's variants, stay on one side."""
    examples, name = whole.examples, whole.name
    first_of_group = examples.group_starts[examples.group_of]
    distinct, puzzle = np.unique(_keys(examples)[first_of_group], return_inverse=True)
    if len(distinct) < 2:
        raise UserError(f"{name} has one puzzle, so none can be held out of training.")
    held = np.random.default_rng(0).permutation(len(distinct))[puzzle] % 10 == 0
    return (
        Split(examples.take(~held), f"nine tenths of {name}"),
        Split(examples.take(held), f"a held-out tenth of {name}"),
    )
