"""Reads questions and answers from CSV, and the benchmarks' one character a cell."""

import csv
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sr2_jax.errors import UserError
from sr2_jax.paths import check_size, open_text
from sr2_jax.tasks.base import CHUNK
from sr2_jax.tasks.examples import Examples

SEPARATORS = ",;\t|"
HEADER_WITHIN = 100  # lines
QUESTION_NAMES = ("question", "questions", "puzzle", "puzzles", "quizzes", "input", "inputs")
ANSWER_NAMES = (
    "answer", "answers", "solution", "solutions", "output", "outputs", "target", "targets",
    "label", "labels",
)  # fmt: skip


@dataclass(frozen=True)
class Alphabet:
    name: str  # Of what is written in it.
    symbols: str  # The character of each token from 1 on.
    aliases: Mapping[str, str]  # Other ways in which people write a symbol.

    @functools.cached_property
    def _token_of(self) -> np.ndarray:
        tokens = np.zeros(256, np.uint8)
        for written in (*self.symbols, *self.aliases):
            tokens[ord(written)] = 1 + self.symbols.index(self.aliases.get(written, written))
        return tokens

    def encode(self, text: str) -> np.ndarray:
        """A character that is no symbol becomes 0."""
        return self._token_of[np.frombuffer(text.encode("ascii", "replace"), np.uint8)]

    def decode(self, tokens: np.ndarray) -> list[str]:
        """A network may answer with padding, which shows as "?"."""
        characters = np.frombuffer(f"?{self.symbols}".encode(), np.uint8)[tokens]
        return [row.tobytes().decode() for row in characters]


class Header(NamedTuple):
    separator: str
    question: int
    answer: int | None


def as_header(line: str) -> Header | None:
    """The line's columns, if exactly one is named as a question."""
    for separator in SEPARATORS:
        names = [name.strip().strip('"').lower() for name in line.split(separator)]
        questions, answers = (
            [column for column, name in enumerate(names) if name in known]
            for known in (QUESTION_NAMES, ANSWER_NAMES)
        )
        if len(questions) == 1:
            return Header(separator, questions[0], answers[0] if len(answers) == 1 else None)
    return None


def question_column(
    lines: Iterable[str], header: Header, header_line: int
) -> Iterator[tuple[int, str]]:
    """For files of puzzles to solve: each line under the header that is not empty."""
    for number, line in enumerate(lines, header_line + 1):
        try:
            row = next(csv.reader([line], delimiter=header.separator))
        except csv.Error:
            row = [line]
        if "".join(row).strip() and not as_header(line):
            yield number, row[header.question] if len(row) > header.question else ""


def pairs_in_csv(path: Path) -> Iterator[tuple[int, str, str]]:
    """Each row's line, question and answer."""
    check_size(path)
    with open_text(path) as file:
        headers = enumerate(map(as_header, itertools.islice(file, HEADER_WITHIN)), 1)
        found = next(
            ((n, h[0], h[1], h.answer) for n, h in headers if h and h.answer is not None), None
        )
        if found is None:
            raise UserError(
                f"{path} has no header with one question column and one answer column. "
                "It should be a UTF-8 CSV file that starts like: question,answer"
            )
        header_line, separator, question, answer = found
        reader = csv.reader(file, delimiter=separator)
        try:
            for row in reader:
                line = header_line + reader.line_num
                both = len(row) > max(question, answer)
                if both and (row[question].strip() or row[answer].strip()):
                    repeated = row[question].strip().lower() in QUESTION_NAMES  # Joined by `cat`.
                    if not (repeated and row[answer].strip().lower() in ANSWER_NAMES):
                        yield line, row[question], row[answer]
                elif "".join(row).strip():
                    raise UserError(f"{path}, line {line}: the question or the answer is missing.")
        except csv.Error as error:
            raise UserError(f"{path} is not readable as CSV: {error}.") from error


def read_csv(
    path: Path, alphabet: Alphabet, size_fault: Callable[[int], str | None]
) -> tuple[Examples, np.ndarray]:
    """The puzzles, and the line of each."""

    def tokens(name: str, texts: Sequence[str], lines: Sequence[int], cells: int) -> np.ndarray:
        """One column. `cells` is the size of the file's first puzzle, once that is known."""

        def refusal(row: int, found: str, why: str) -> UserError:
            return UserError(f"{path}, line {lines[row]}: the {name} has {found}, but {why}.")

        if " " not in alphabet.symbols:
            texts = [text.strip() for text in texts]
        cells = cells or len(texts[0])
        for row, text in enumerate(texts):
            if len(text) != cells or (row == 0 and size_fault(cells)):
                why = size_fault(len(text)) or f"the first has {cells}"
                why += ". A spreadsheet has rounded it: store it as text" * ("E+" in text)
                raise refusal(row, f"{len(text)} cells", why)
        found = alphabet.encode("".join(texts)).reshape(-1, cells)
        if not found.all():
            row, cell = divmod(int(found.argmin()), cells)
            why = f"a {alphabet.name} is written in {alphabet.symbols!r}"
            raise refusal(row, repr(texts[row][cell]), why)
        return found

    chunks, cells, rows = [], 0, pairs_in_csv(path)
    while chunk := list(itertools.islice(rows, CHUNK)):
        lines, questions, answers = zip(*chunk, strict=True)
        inputs = tokens("question", questions, lines, cells)
        cells = inputs.shape[1]
        chunks.append((inputs, tokens("answer", answers, lines, cells), np.array(lines)))
    if not chunks:
        raise UserError(f"{path} has a header but no puzzles.")
    inputs, labels, numbers = map(np.concatenate, zip(*chunks, strict=True))
    return Examples.plain(inputs, labels), numbers
