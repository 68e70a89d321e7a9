"""Reads a user's own pairs of sequences or grids from CSV, JSONL or .npz."""

import contextlib
import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sr2_jax.errors import UserError
from sr2_jax.paths import check_size, open_text
from sr2_jax.tasks.csv_file import ANSWER_NAMES, QUESTION_NAMES, pairs_in_csv

Pair = tuple[str, Any, Any]  # Where it stands, its question, and its answer.


def read_pairs(path: Path) -> Iterator[Pair]:
    """Each side is text, a list, or a list of rows."""
    check_size(path)
    suffix = path.suffix.lower()
    if suffix == ".npz":
        return _npz_pairs(path)
    if suffix == ".jsonl":
        return _jsonl_pairs(path)
    return ((f"line {line}", question, answer) for line, question, answer in pairs_in_csv(path))


def as_list(side: Any) -> Any:
    """Text that spells a JSON list or a whole number, as that list; anything else as it is."""
    if isinstance(side, str) and re.match(r"\s*(\[.*\w|-?\d+\s*$)", side, re.DOTALL):
        with contextlib.suppress(ValueError, RecursionError):
            side = json.loads(side)
    return [side] if type(side) in (int, float, bool) else side


def named(names: Any, known: tuple[str, ...]) -> str | None:
    found = [name for name in names if name.strip().lower() in known]
    return found[0] if len(found) == 1 else None


def _jsonl_pairs(path: Path) -> Iterator[Pair]:
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                row = json.loads(line)
            except (ValueError, RecursionError) as error:
                raise UserError(f"{path}, line {number}: not JSON ({error}).") from error
            keys = row if isinstance(row, dict) else ()
            question, answer = named(keys, QUESTION_NAMES), named(keys, ANSWER_NAMES)
            if not (question and answer):
                raise UserError(
                    f'{path}, line {number}: it should be like {{"input": …, "output": …}}.'
                )
            yield f"line {number}", row[question], row[answer]


def _npz_pairs(path: Path) -> Iterator[Pair]:
    try:
        with np.load(path) as arrays:
            names = named(arrays, (*QUESTION_NAMES, "x")), named(arrays, (*ANSWER_NAMES, "y"))
            if not all(names):
                raise ValueError(f"it needs the arrays inputs and labels, not {list(arrays)}")
            questions, answers = (arrays[name] for name in names)
            if len(questions) != len(answers):
                raise ValueError(f"it has {len(questions)} inputs and {len(answers)} labels")
    except (ValueError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise UserError(f"{path} cannot be read: {error}.") from error
    for row, (question, answer) in enumerate(zip(questions, answers, strict=True)):
        yield f"row {row}", np.asarray(question).tolist(), np.asarray(answer).tolist()
