"""`sr2 solve`: streams puzzles through a model, and prints each answer with its verdict."""

import itertools
import json
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from sr2_jax.errors import UserError
from sr2_jax.runs.answer import Answer
from sr2_jax.runs.attempts import Budget
from sr2_jax.runs.config import BUNDLED
from sr2_jax.runs.model import Model, load
from sr2_jax.runs.questions import Source
from sr2_jax.tasks.examples import Question

FIRST_CHUNK, MAX_CHUNK = 16, 4096
SECONDS_PER_CHUNK = 2.0
VERDICTS = {True: "solved", False: "NOT SOLVED: this answer is not valid", None: "unchecked"}
ALL_SOLVED, SOME_WRONG, BAD_INPUT = range(3)


def solve(
    sources: list[Source],
    workdir: str | None,
    config: ConfigDict | None,
    as_json: bool,
    picture: Path | None,
    **budget: Any,
) -> int:
    """Returns the exit status."""
    models: dict[str, Model] = {}
    counts: Counter[bool | str | None] = Counter()
    for source in sources:
        try:
            name = workdir or BUNDLED + ("maze" if source.holds_mazes() else "sudoku")
        except (UserError, OSError) as error:
            print(f"error: {error}", file=sys.stderr)
            counts["unread"] += 1
            continue
        model = models[name] = models.get(name) or load(name, config)
        for found in _answers(model, source, model.budget(**budget)):
            question = found.question if isinstance(found, Answer) else found
            place = ", ".join(filter(None, [source.name, question.place]))
            if isinstance(found, Question):
                print(f"error: {place}: {found.error}.", file=sys.stderr)
                counts["unread"] += 1
                continue
            first = counts.total() == counts["unread"]
            counts[found.valid] += 1
            if as_json:
                print("[" if first else ",", json.dumps(_as_row(found, place)), sep="")
            else:
                print(_as_text(model, found, place), flush=source.is_typed)
            if picture and first:
                model.draw(found, picture)

    answered = counts.total() - counts["unread"]
    if as_json:
        print("]" if answered else "[]")
    if counts.total() > 1 and answered and not counts[None]:
        unread = f"; {counts['unread']:,} could not be read" * bool(counts["unread"])
        print(f"Solved {counts[True]:,} of {answered:,}{unread}.", file=sys.stderr)
    return BAD_INPUT if counts["unread"] else SOME_WRONG if counts[False] else ALL_SOLVED


def _answers(model: Model, source: Source, budget: Budget) -> Iterator[Answer | Question]:
    """In order, and a chunk at a time. A `Question` is one that could not be put."""
    questions, size, empty = _guarded(model, source), 1 if source.is_typed else FIRST_CHUNK, True
    while chunk := list(itertools.islice(questions, size)):
        started, empty = time.perf_counter(), False
        answers = iter(model.answer([q for q in chunk if not q.error], budget))
        if time.perf_counter() - started < SECONDS_PER_CHUNK and not source.is_typed:
            size = min(4 * size, MAX_CHUNK)
        yield from (question if question.error else next(answers) for question in chunk)
    if empty:
        yield Question("", error=f"no {model.task.name} puzzle was found in it")


def _guarded(model: Model, source: Source) -> Iterator[Question]:
    """A file that cannot be read to its end does not stop the others."""
    try:
        for question in source.questions(model.task):
            error = question.error or model.misfit(question)
            yield Question(question.place, error=error) if error else question
    except (UserError, OSError) as error:
        yield Question("", error=str(error).removeprefix(source.name).strip(" ,."))


def _as_row(found: Answer, place: str) -> dict[str, Any]:
    row = {"puzzle": found.puzzle, "answer": found, "valid": found.valid}
    row |= {"runner_up": found.runner_up} if found.runner_up else {}
    return row | {"segments": found.segments, "confidence": found.confidence, "source": place}  # type: ignore[return-value]


def _as_text(model: Model, found: Answer, place: str) -> str:
    spent = f"{found.segments:,} segment{'s' * (found.segments > 1)}"
    grids = model.task.show(found.question.tokens, found.tokens)
    return f"{place}: {VERDICTS[found.valid]} ({spent})\n{grids}\n"
