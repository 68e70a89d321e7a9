"""A user's own pairs of sequences or grids, in the user's own symbols.

Token 1 fills the canvas beyond a sequence or a grid. It is a label like any other, so the network
also learns how large its answer is. The symbols follow from token 2 on.
"""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Any, Self

import numpy as np

from sr2_jax.errors import UserError
from sr2_jax.geometry import Geometry, Grid
from sr2_jax.settings import Data
from sr2_jax.tasks.built_folder import MAX_VOCABULARY, map_built, read_built, token_type
from sr2_jax.tasks.csv_file import QUESTION_NAMES, as_header, question_column
from sr2_jax.tasks.examples import GENERATED, Answers, Examples, Question
from sr2_jax.tasks.pairs_file import Pair, as_list, named, read_pairs
from sr2_jax.tasks.splits import STEMS, FileTask, existing

BEYOND = 1
MAX_CELLS = 4096
Symbol = str | int


class Custom(FileTask):
    name = "custom"
    suffixes = (".csv", ".tsv", ".jsonl", ".npz", "")
    holds_out_validation = True

    symbols: list[Symbol] = []
    shape = (1, 0)  # The canvas's rows and columns.
    # How a side is written: as "characters", as "words" between spaces, as a "list", as a "grid",
    # or as the "tokens" of a built folder, which stand for themselves.
    form = "characters"
    _token_of: dict[Symbol, int] = {}

    @property
    def vocabulary(self) -> int:
        return len(self.symbols) + self._first_token

    @property
    def _first_token(self) -> int:
        return 0 if self.form == "tokens" else BEYOND + 1

    def state(self) -> dict[str, Any]:
        return {"symbols": self.symbols, "shape": list(self.shape), "form": self.form}

    def restored(self, state: dict[str, Any]) -> Self:
        task = self._copy()
        task.symbols, task.shape, task.form = state["symbols"], tuple(state["shape"]), state["form"]
        numbered = list(enumerate(task.symbols, task._first_token))
        task._token_of = {key: token for token, symbol in numbered for key in _spellings(symbol)}
        return task

    def fitted(self, data: Data) -> Self:
        """Works out the form, the symbols and the canvas from every split."""
        if self.symbols or not data.path:
            return self
        if data.path == GENERATED:
            return self.restored({"symbols": [*"0123456789"], "shape": (1, 8), "form": self.form})
        path = existing(data.path)
        found = [path] if self.is_lone(path) else [self.find(path, split) for split in STEMS]
        files = [file for file in found if file]
        if files and files[0].is_dir():
            examples, vocabulary = map_built(files[0])
            symbols = list(range(min(vocabulary, MAX_VOCABULARY)))
            shape = 1, examples.inputs.shape[1]
            return self.restored({"symbols": symbols, "shape": shape, "form": "tokens"})

        def sides() -> Iterator[tuple[str, Any]]:
            for file in files:
                for place, *pair in read_pairs(file):
                    yield from ((f"{file}, {place}", side) for side in pair)

        form = _common_form(side for _, side in sides())
        seen: set[Symbol] = set()
        height = width = 1
        for place, side in sides():
            rows = _rows(side, form, place)
            seen.update(*rows)
            height, width = max(height, len(rows)), max(width, len(rows[0]))
            if height * width > MAX_CELLS:
                raise UserError(f"{place}: {height * width:,} cells; the limit is {MAX_CELLS:,}.")
            if len(seen) + 2 > MAX_VOCABULARY:
                raise UserError(f"{place}: more than the limit of {MAX_VOCABULARY - 2:,} symbols.")
        ordered = sorted(seen, key=lambda s: (len(str(s)), str(s), isinstance(s, int)))
        symbols_in_order = list({str(symbol): symbol for symbol in ordered}.values())
        return self.restored({"symbols": symbols_in_order, "shape": (height, width), "form": form})

    def encode(self, side: Any, place: str = "the puzzle") -> np.ndarray:
        """A question or an answer as tokens, (cells,)."""
        rows, (height, width) = _rows(side, self.form, place), self.shape
        if len(rows) > height or len(rows[0]) > width:
            raise UserError(
                f"{place}: it is {len(rows)}×{len(rows[0])}, and this model takes {height}×{width}."
            )
        canvas = np.full(self.shape, self._first_token and BEYOND, token_type(self.vocabulary))
        try:
            tokens = np.fromiter(map(self._token_of.__getitem__, chain(*rows)), canvas.dtype)
        except KeyError as error:
            raise UserError(f"{place}: this model has no symbol {error}.") from None
        canvas[: len(rows), : len(rows[0])] = tokens.reshape(len(rows), -1)
        return canvas.ravel()

    def decode(self, tokens: np.ndarray) -> Any:
        """Tokens, (cells,), in the form of the user's files."""
        first = self._first_token
        rows = [
            [self.symbols[token - first] for token in row if token >= first]
            for row in tokens.reshape(self.shape).tolist()
        ]
        if self.form in ("characters", "words"):
            return (" " * (self.form == "words")).join(map(str, rows[0]))
        return [row for row in rows if row] if self.form == "grid" else rows[0]

    def read(self, path: Path, data: Data) -> Examples:
        if path.is_dir():
            examples, vocabulary = read_built(path)
            if (vocabulary, examples.inputs.shape[1]) != (self.vocabulary, self.shape[1]):
                raise UserError(f"{path} has other tokens or another length than this model.")
            return examples
        return self._encoded(path, read_pairs(path))

    def _encoded(self, source: Path | str, pairs: Iterable[Pair]) -> Examples:
        tokens = bytearray()  # A list of small arrays would take several times the room.
        for place, *pair in pairs:
            for side in pair:
                tokens += self.encode(side, f"{source}, {place}").tobytes()
        if not tokens:
            raise UserError(f"{source} has no pairs.")
        both = np.frombuffer(tokens, token_type(self.vocabulary)).reshape(
            -1, 2, np.prod(self.shape)
        )
        return Examples.plain(both[:, 0], both[:, 1])

    def generate(self, rng: np.random.Generator, count: int, data: Data) -> Examples:
        texts = ("".join(map(str, rng.integers(10, size=rng.integers(5, 9)))) for _ in range(count))
        return self._encoded(GENERATED, (("a pair", text, "".join(sorted(text))) for text in texts))

    def generated_name(self, data: Data) -> str:
        return "generated (digits to sort)"

    def geometry(self, cells: int) -> Geometry:
        return Grid(self.shape[0]) if self.shape[0] == self.shape[1] else super().geometry(cells)

    def extra_scores(self, examples: Examples, answers: Answers) -> dict[str, np.ndarray]:
        valid = self.is_valid(examples.inputs, answers.answers)
        return {} if valid is None else {"valid_accuracy": np.asarray(valid)}

    def to_text(self, tokens: np.ndarray) -> list[str]:
        sides = map(self.decode, tokens)
        return [s if isinstance(s, str) else json.dumps(s, ensure_ascii=False) for s in sides]

    def questions(self, lines: Iterable[str]) -> Iterator[Question]:
        """One on each line, bare or as a JSON object, or a CSV file's question column."""
        lines = iter(lines)
        start = list(islice(lines, 5))
        numbered: Iterable[tuple[int, str]] = enumerate(chain(start, lines), 1)
        for number, header in enumerate(map(as_header, start), 1):
            if header:
                numbered = question_column(chain(start[number:], lines), header, number)
                break
        for number, text in numbered:
            if text.strip():
                try:
                    yield Question(f"line {number}", self.encode(_question(text), ""))
                except UserError as error:
                    yield Question(f"line {number}", error=str(error).strip(": ."))


def _spellings(symbol: Symbol) -> list[Symbol]:
    """7 and "7" are one symbol."""
    text = str(symbol)
    return [text, int(text)] if re.fullmatch(r"0|-?[1-9][0-9]{0,30}", text) else [text, symbol]


def _question(text: str) -> Any:
    try:
        row = json.loads(text) if text.lstrip().startswith("{") else None
    except ValueError, RecursionError:
        row = None
    if isinstance(row, dict) and (key := named(row, QUESTION_NAMES)):
        return row[key]
    return text


def _common_form(sides: Iterable[Any]) -> str:
    """Of questions and answers in turn. Text spells lists only if every question's does."""
    plain, spelt, all_spelt = set(), set(), True
    for index, side in enumerate(sides):
        plain.add(_form_of(side))
        if all_spelt:
            form = _form_of(as_list(side)) if "[" in str(side) else None
            spelt.add(form)
            all_spelt = index % 2 == 1 or form in ("list", "grid")
    forms = plain | spelt if all_spelt else plain
    return next((form for form in ("grid", "list", "words") if form in forms), "characters")


def _form_of(side: Any) -> str:
    if isinstance(side, list):
        return "grid" if side and isinstance(side[0], list) else "list"
    return "words" if isinstance(side, str) and " " in side.strip() else "characters"


def _rows(side: Any, form: str, place: str) -> list[list[Symbol]]:
    side = side if form in ("characters", "words") else as_list(side)
    if type(side) in (str, int):
        side = list(str(side).strip()) if form == "characters" else str(side).split()
        if side:
            return [side]
    rows = side if _form_of(side) == "grid" else [side]
    if not all(isinstance(row, list) and len(row) == len(rows[0]) for row in rows):
        raise UserError(f"{place}: a side is text, a list, or a list of rows of one length.")
    if not rows[0]:
        raise UserError(f"{place}: the question or the answer is empty.")
    if set(map(type, chain(*rows))) <= {str, int}:
        return rows
    return [[_symbol(value, place) for value in row] for row in rows]


def _symbol(value: Any, place: str) -> Symbol:
    if type(value) is str:
        return value
    if type(value) not in (int, bool, float) or not float(value).is_integer():
        raise UserError(f"{place}: a symbol is text or a whole number, not {value!r:.40}.")
    return int(value)
