"""Reads puzzles from the benchmarks' CSV form and from the authors' built folders."""

import csv
import itertools
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TextIO

import numpy as np

from sr2_jax.errors import UserError
from sr2_jax.tasks.base import Examples, Task

MAX_FILE_BYTES = 4 * 2**30  # All 3.8 million Sudoku-Extreme training puzzles take under 1 GB.
CHUNK = 8192
SEPARATORS = ",;\t|"
HEADER_WITHIN = 100  # lines
QUESTION_NAMES = ("question", "questions", "puzzle", "puzzles", "quizzes")
ANSWER_NAMES = ("answer", "answers", "solution", "solutions")


def read_examples(task: Task, path: Path) -> Examples:
    """A CSV file, or one split of a built folder."""
    return _read_built(task, path) if path.is_dir() else _read_csv(task, path)


def _check(task: Task, inputs: np.ndarray, labels: np.ndarray, where: Callable[[int], str]) -> None:
    faults = [
        (int(bad.argmax()), why) for why, bad in task.faults(inputs, labels).items() if bad.any()
    ]
    if faults:
        row, why = min(faults, key=lambda fault: fault[0])
        raise UserError(f"{where(row)}: {why}.")


def _check_size(path: Path) -> None:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"{path} is over the limit of {MAX_FILE_BYTES >> 30} GB for a data file.")


def _read_csv(task: Task, path: Path) -> Examples:
    _check_size(path)
    chunks: list[tuple[np.ndarray, np.ndarray]] = []
    try:
        # Other columns may be in any encoding; a stray byte in a puzzle is reported with its line.
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            rows = _rows(path, file)
            while chunk := list(itertools.islice(rows, CHUNK)):
                cells = chunks[0][0].shape[1] if chunks else len(chunk[0][1])
                chunks.append(_encode(task, path, chunk, cells))
    except csv.Error as error:
        raise UserError(f"{path} is not readable as CSV: {error}.") from error
    if not chunks:
        raise UserError(f"{path} has a header but no puzzles.")
    return Examples.plain(*map(np.concatenate, zip(*chunks, strict=True)))


def _header(path: Path, file: TextIO) -> tuple[int, str, int, int]:
    """Reads up to the header. Returns its line, its separator and the two columns."""
    for number, line in enumerate(itertools.islice(file, HEADER_WITHIN), 1):
        for separator in SEPARATORS:
            names = [name.strip().strip('"').lower() for name in line.split(separator)]
            questions, answers = (
                [column for column, name in enumerate(names) if name in known]
                for known in (QUESTION_NAMES, ANSWER_NAMES)
            )
            if len(questions) == len(answers) == 1:
                return number, separator, questions[0], answers[0]
    raise UserError(
        f"{path} has no header with one question column and one answer column. "
        "It should be a UTF-8 CSV file that starts like: source,question,answer,rating"
    )


def _rows(path: Path, file: TextIO) -> Iterator[tuple[int, str, str]]:
    """Each puzzle's line, question and answer."""
    header_line, separator, question, answer = _header(path, file)
    reader = csv.reader(file, delimiter=separator)
    for row in reader:
        line = header_line + reader.line_num
        if len(row) > max(question, answer) and (row[question].strip() or row[answer].strip()):
            if row[question].strip().lower() not in QUESTION_NAMES:  # Files joined with `cat`.
                yield line, row[question], row[answer]
        elif "".join(row).strip() and not row[0].startswith("# "):
            raise UserError(f"{path}, line {line}: the question or the answer is missing.")


def _encode(
    task: Task, path: Path, chunk: list[tuple[int, str, str]], cells: int
) -> tuple[np.ndarray, np.ndarray]:
    lines, *columns = zip(*chunk, strict=True)
    token_of = np.zeros(256, np.uint8)
    for written, symbol in (
        {symbol: symbol for symbol in task.symbols} | dict(task.aliases)
    ).items():
        token_of[ord(written)] = task.symbols.index(symbol) + 1
    if " " not in task.symbols:
        columns = [tuple(map(str.strip, texts)) for texts in columns]
        cells = len(columns[0][0]) if task.size_fault(cells) else cells

    encoded = []
    for name, texts in zip(("question", "answer"), columns, strict=True):
        lengths = np.fromiter(map(len, texts), int)
        row = 0 if task.size_fault(cells) else int((lengths != cells).argmax())
        if why := task.size_fault(lengths[row]) or (
            lengths[row] != cells and f"the first has {cells}"
        ):
            rounded = (
                " A spreadsheet has rounded it: store it as text." if "E+" in texts[row] else ""
            )
            raise UserError(
                f"{path}, line {lines[row]}: the {name} has {lengths[row]} cells, but {why}.{rounded}"
            )
        characters = np.frombuffer("".join(texts).encode("ascii", "replace"), np.uint8)
        tokens = token_of[characters].reshape(-1, cells)
        for row, cell in np.argwhere(tokens == 0)[:1]:
            raise UserError(
                f"{path}, line {lines[row]}: the {name} has {texts[row][cell]!r}, "
                f"but a {task.name} is written with {task.symbols!r}."
            )
        encoded.append(tokens)
    inputs, labels = encoded
    _check(task, inputs, labels, lambda row: f"{path}, line {lines[row]}")
    return inputs, labels


def _read_built(task: Task, folder: Path) -> Examples:
    def array(name: str, axes: int) -> np.ndarray:
        path = folder / f"all__{name}.npy"
        _check_size(path)
        values = np.load(path, mmap_mode="r")
        if (
            values.ndim != axes
            or values.dtype.kind not in "iu"
            or not values.size
            or values.min() < 0
        ):
            raise ValueError(f"{path.name} should hold whole numbers from 0 up, on {axes} axes")
        return values

    try:
        vocabulary = json.loads((folder / "dataset.json").read_bytes())["vocab_size"]
        inputs, labels = array("inputs", 2), array("labels", 2)
        puzzle_starts = array("puzzle_indices", 1).astype(np.int64)
        identifiers = np.repeat(array("puzzle_identifiers", 1), np.diff(puzzle_starts))
        group_starts = puzzle_starts[array("group_indices", 1)]
        covered = group_starts[0] == 0 and group_starts[-1] == len(inputs) == len(identifiers)
        if inputs.shape != labels.shape or not covered or (np.diff(group_starts) <= 0).any():
            raise ValueError("its arrays disagree on the number of examples")
    except (OSError, ValueError, KeyError, IndexError, EOFError, TypeError) as error:
        raise UserError(f"{folder} is not a whole built dataset: {error}") from error

    fits = vocabulary == task.vocabulary and max(inputs.max(), labels.max()) < vocabulary
    if not fits or task.size_fault(inputs.shape[1]):
        raise UserError(
            f"{folder} is not {task.name} data: it has {vocabulary} tokens and "
            f"{inputs.shape[1]} cells. Is the config that of another task?"
        )
    inputs, labels = np.array(inputs, np.uint8), np.array(labels, np.uint8)
    for first in range(0, len(inputs), CHUNK):
        rows = slice(first, first + CHUNK)
        _check(
            task, inputs[rows], labels[rows], lambda row, at=first: f"{folder}, example {at + row}"
        )  # type: ignore[misc]
    return Examples(inputs, labels, identifiers.astype(np.int32), group_starts)
