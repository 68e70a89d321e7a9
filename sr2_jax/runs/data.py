"""A run's training, test and validation puzzles, each saying where it came from."""

import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from sr2_jax import settings
from sr2_jax.errors import UserError
from sr2_jax.tasks.base import Task
from sr2_jax.tasks.examples import GENERATED, Split
from sr2_jax.tasks.splits import FileTask, among


@dataclass(frozen=True)
class Dataset:
    train: Split
    test: Split
    valid: Split

    def describe(self) -> dict[str, Any]:
        described = describe_pair(self.train.describe(), self.test.describe())
        seen = among(self.test.examples, self.train.examples)
        return described | {"test_puzzles_in_train": int(seen.sum())}

    def sizes(self, task: Task) -> dict[str, int]:
        last = max(
            int(s.examples.identifiers.max(initial=0)) for s in (self.train, self.test, self.valid)
        )
        return {
            "cells": self.train.examples.inputs.shape[1],
            "table_rows": max(task.table_rows, last + 1),
        }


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
    """`task` is fitted to the data."""
    test = task.split(data, "test")
    train, valid = task.validation(data, task.split(data, "train"), valid_size)
    valid = valid or Split(test.examples, "test sample")
    if data.path == GENERATED and isinstance(task, FileTask):
        held_out = among(train.examples, test.examples) | among(train.examples, valid.examples)
        if held_out.all():
            raise UserError("Every generated training puzzle is held out; raise data.train_size.")
        train = Split(train.examples.take(~held_out), train.name, "generated")
    for split in (test, valid):
        check_cells(split, train.examples.inputs.shape[1])

    rows = np.flatnonzero(valid.examples.labels.any(1))  # ARC's may come without solutions.
    spread = rows[np.linspace(0, len(rows), min(valid_size, len(rows)), endpoint=False).astype(int)]
    return Dataset(train, test, Split(valid.examples.take(spread), valid.name, valid.kind))


def check_cells(split: Split, cells: int) -> None:
    found = split.examples.inputs.shape[1]
    if found != cells:
        raise UserError(f"{split.name} has puzzles of {found} cells, but training has {cells}.")
