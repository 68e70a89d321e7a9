"""Turns `data.path` into training, test and validation puzzles, each saying where it came from."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from sr2_jax import settings
from sr2_jax.errors import UserError
from sr2_jax.tasks.base import Examples, Task
from sr2_jax.tasks.download import download
from sr2_jax.tasks.files import read_examples

GENERATED = "generated"
SPLIT_NAMES = {
    "train": ("train.csv", "train"),
    "test": ("test.csv", "test", "test_hard.csv"),
    "valid": ("valid.csv", "validation.csv", "val.csv", "valid"),
}


@dataclass(frozen=True)
class Split:
    examples: Examples
    name: str
    kind: Literal["benchmark", "generated", "other"] = "other"

    def describe(self) -> dict[str, Any]:
        size, fingerprint = len(self.examples), self.examples.fingerprint()
        return {"name": self.name, "kind": self.kind, "size": size, "fingerprint": fingerprint}


@dataclass(frozen=True)
class Dataset:
    train: Split
    test: Split
    valid: Split

    def describe(self) -> dict[str, Any]:
        described = describe_pair(self.train.describe(), self.test.describe())
        seen = _among(self.test.examples, self.train.examples)
        return described | {"test_puzzles_in_train": int(seen.sum())}


def describe_pair(train: dict[str, Any], test: dict[str, Any]) -> dict[str, Any]:
    """A score's data is the benchmark only if both its training and its test puzzles are."""
    kinds = {train["kind"], test["kind"]}
    both = (train["fingerprint"] + test["fingerprint"]).encode()
    return {
        "name": test["name"],
        "kind": GENERATED if GENERATED in kinds else "other" if "other" in kinds else "benchmark",
        "fingerprint": hashlib.sha256(both).hexdigest()[:16],
        "train": train,
        "test": test,
    }


def load_dataset(task: Task, data: settings.Data, valid_size: int) -> Dataset:
    test = load_split(task, data, "test")
    train = load_split(task, data, "train")
    if data.path == GENERATED:
        valid = _generate(task, data, "valid", valid_size)
        held_out = _among(train.examples, test.examples) | _among(train.examples, valid.examples)
        if held_out.all():
            raise UserError("Every generated training puzzle is held out; raise data.train_size.")
        train = Split(train.examples.take(~held_out), train.name, "generated")
    elif data.path and _find(Path(data.path), "valid"):
        valid = load_split(task, data, "valid")
    else:
        valid = Split(test.examples, "test sample")
    for split in (test, valid):
        check_cells(split, train.examples.inputs.shape[1])

    count = len(valid.examples)
    spread = np.linspace(0, count, min(valid_size, count), endpoint=False).astype(int)
    return Dataset(train, test, Split(valid.examples.take(spread), valid.name, valid.kind))


def check_cells(split: Split, cells: int) -> None:
    found = split.examples.inputs.shape[1]
    if found != cells:
        raise UserError(f"{split.name} has puzzles of {found} cells, but training has {cells}.")


def load_split(task: Task, data: settings.Data, split: str, whole_file: bool = False) -> Split:
    """A lone file gives a tenth of its puzzles to "test" and the rest to "train", unless whole."""
    if not data.path:
        return Split(download(task, split), task.benchmark, "benchmark")
    if data.path == GENERATED:
        return _generate(task, data, split, data.train_size if split == "train" else data.test_size)

    path = Path(data.path)
    if not path.exists():
        raise UserError(f"There is no data at {path}. Give a folder, a CSV file, or `generated`.")
    lone = path.is_file() or (path / "dataset.json").exists()
    source = path if lone else _find(path, split)
    if source is None:
        raise UserError(f"{path} has neither {split}.csv nor a built folder {split}/.")
    examples, name = read_examples(task, source), f"{source.parent.name}/{source.name}"
    if lone and not whole_file:
        return _share(examples, name, split)
    if split in task.published and task.published[split].matches(examples):
        return Split(examples, task.benchmark, "benchmark")
    return Split(examples, name)


def _find(folder: Path, split: str) -> Path | None:
    present = {path.name.lower(): path for path in folder.glob("*")}
    return next((present[name] for name in SPLIT_NAMES[split] if name in present), None)


def _as_strings(examples: Examples) -> np.ndarray:
    return np.ascontiguousarray(examples.inputs).view(f"S{examples.inputs.shape[1]}").ravel()


def _among(examples: Examples, others: Examples) -> np.ndarray:
    known = set(_as_strings(others).tolist())
    return np.array([puzzle in known for puzzle in _as_strings(examples).tolist()])


def _share(examples: Examples, name: str, split: str) -> Split:
    """Copies of a puzzle, and the variants in a built group, stay on one side."""
    first_of_group = np.repeat(examples.group_starts[:-1], np.diff(examples.group_starts))
    distinct, puzzle = np.unique(_as_strings(examples)[first_of_group], return_inverse=True)
    if len(distinct) < 2:
        raise UserError(f"{name} has one puzzle; training and testing need at least one each.")
    held_out = np.random.default_rng(0).permutation(len(distinct))[puzzle] % 10 == 0
    if split == "train":
        return Split(examples.take(~held_out), f"nine tenths of {name}")
    return Split(examples.take(held_out), f"a held-out tenth of {name}")


def _generate(task: Task, data: settings.Data, split: str, count: int) -> Split:
    """The same for every seed, so that runs compare."""
    rng = np.random.default_rng(list(split.encode()))
    parts: list[Examples] = []
    while (missing := count - sum(map(len, parts))) > 0:
        parts.append(task.generate(rng, min(3 * missing + 16, 4096), data))
    inputs = np.concatenate([part.inputs for part in parts])[:count]
    labels = np.concatenate([part.labels for part in parts])[:count]
    return Split(Examples.plain(inputs, labels), task.generated_name(data), "generated")
