"""Reads puzzles from the benchmarks' CSV form."""

import csv
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TextIO

import numpy as np

from sr2_jax.errors import UserError
from sr2_jax.tasks.base import Examples, Task

CHUNK = 8192  # rows
SEPARATORS = ",;\t|"
HEADER_WITHIN = 100  # lines
QUESTION_NAMES = ("question", "questions", "puzzle", "puzzles", "quizzes")
ANSWER_NAMES = ("answer", "answers", "solution", "solutions")


def read_csv(task: Task, path: Path) -> tuple[Examples, np.ndarray]:
    """The puzzles, and the line of each."""
    chunks, cells = [], None
    try:
        # Other columns may be in any encoding; a stray byte in a puzzle is reported with its line.
        with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            rows = _rows(path, file)
            while chunk := list(itertools.islice(rows, CHUNK)):
                lines, questions, answers = zip(*chunk, strict=True)
                inputs = _tokens(task, path, lines, "question", questions, cells)
                cells = inputs.shape[1]
                labels = _tokens(task, path, lines, "answer", answers, cells)
                chunks.append((inputs, labels, np.array(lines)))
    except csv.Error as error:
        raise UserError(f"{path} is not readable as CSV: {error}.") from error
    if not chunks:
        raise UserError(f"{path} has a header but no puzzles.")
    inputs, labels, numbers = map(np.concatenate, zip(*chunks, strict=True))
    return Examples.plain(inputs, labels), numbers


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
        elif "".join(row).strip():
            raise UserError(f"{path}, line {line}: the question or the answer is missing.")


def _tokens(
    task: Task, path: Path, lines: Sequence[int], name: str, texts: Sequence[str], cells: int | None
) -> np.ndarray:
    """One column as tokens. `cells` is the size of the file's first puzzle, once that is known."""

    def refusal(row: int, found: str, why: str) -> UserError:
        return UserError(f"{path}, line {lines[row]}: the {name} has {found}, but {why}.")

    if " " not in task.symbols:
        texts = [text.strip() for text in texts]
    cells = cells or len(texts[0])
    for row, text in enumerate(texts):
        if len(text) != cells or (row == 0 and task.size_fault(cells)):
            why = task.size_fault(len(text)) or f"the first has {cells}"
            if "E+" in text:
                why += ". A spreadsheet has rounded it: store it as text"
            raise refusal(row, f"{len(text)} cells", why)

    token_of = np.zeros(256, np.uint8)
    for written in (*task.symbols, *task.aliases):
        token_of[ord(written)] = 1 + task.symbols.index(task.aliases.get(written, written))
    characters = np.frombuffer("".join(texts).encode("ascii", "replace"), np.uint8)
    tokens = token_of[characters].reshape(-1, cells)
    if not tokens.all():
        row, cell = divmod(int(tokens.argmin()), cells)
        raise refusal(row, repr(texts[row][cell]), f"a {task.name} is written in {task.symbols!r}")
    return tokens
