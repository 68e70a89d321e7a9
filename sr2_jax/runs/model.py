"""A trained model to put questions to: what `sr2_jax.load` returns."""

import functools
import itertools
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import jax
import numpy as np
from ml_collections import ConfigDict

from sr2_jax.errors import UserError
from sr2_jax.paths import picture_path
from sr2_jax.runs.answer import Answer
from sr2_jax.runs.attempts import Budget
from sr2_jax.runs.config import BUNDLED, attempts_differ, with_eval
from sr2_jax.runs.questions import questions_in
from sr2_jax.runs.saved import SavedModel
from sr2_jax.runs.scoring import answer, passes
from sr2_jax.settings import DEFAULT_CONFIDENCE
from sr2_jax.steps.plan import plan_solving
from sr2_jax.steps.solver import Attempt, Solver, replay
from sr2_jax.tasks.examples import Examples, Question
lazy from sr2_jax.runs.pictures import draw_answer

# A wrong answer gets so many times the attempts that the model was scored with or, where attempts
# would all be the same, so many times the segments.
PATIENCE = 4


def load(path: str | Path = f"{BUNDLED}sudoku", config: ConfigDict | None = None) -> Model:
    """Opens a run, an export, "bundled:sudoku" or "bundled:maze", with its averaged weights."""
    return Model(SavedModel(path, config))


class Model:
    """`network` is the Flax module, and `variables` its weights."""

    def __init__(self, saved: SavedModel) -> None:
        self.saved, self.task, self.settings = saved, saved.task, saved.settings
        self.network, (self.variables, _) = saved.network(), saved.weights()
        self._solver = functools.cache(self._make_solver)

    def _make_solver(self, cells: int, alone: bool) -> Solver:
        puzzles = 1 if alone else 2**31
        return Solver(plan_solving(self.saved.network(cells), self.settings.compute, puzzles))

    def budget(
        self,
        segments: int | None = None,
        attempts: int | None = None,
        noise: float | None = None,
        variants: int | None = None,
    ) -> Budget:
        """Where rules can check an answer, a puzzle stops early, and goes on if it was wrong."""
        settings = with_eval(self.settings, attempts=attempts, noise=noise, variants=variants)
        budget = Budget.of(settings)
        if segments is not None:
            budget = replace(budget, segments=segments)
        if not self.task.has_rules:
            return budget
        if attempts is None and attempts_differ(settings):
            budget = replace(budget, attempts=PATIENCE * budget.attempts)
        return replace(budget, early_exit=DEFAULT_CONFIDENCE, checked=True)

    def solve(self, puzzles: str | Path | Iterable[Any], **budget: Any) -> list[Answer]:
        """One answer for each puzzle: text as in a file, an array, or a `Path` to a file of them.

        Keywords: `segments`, `attempts`, `noise`, `variants`. Check `.valid` before you trust one.
        """
        given = [puzzles] if isinstance(puzzles, str | Path) else list(puzzles)
        questions = []
        for number, puzzle in enumerate(given, 1):
            if not isinstance(puzzle, str | Path):
                puzzle = json.dumps(np.asarray(puzzle).tolist())
            found = list(questions_in(self.task, puzzle)) or [Question("", error="no puzzle found")]
            for question in found:
                if error := question.error or self.misfit(question):
                    where = ", ".join(filter(None, [f"Puzzle {number}", question.place]))
                    raise UserError(f"{where}: {error}.")
            questions += found
        return self.answer(questions, self.budget(**budget))

    def misfit(self, question: Question) -> str | None:
        try:
            self._solver(len(question.tokens), True)
        except UserError as error:
            return str(error)
        return None

    def answer(self, questions: Sequence[Question], budget: Budget) -> list[Answer]:
        runs = itertools.groupby(questions, lambda question: question.tokens.size)
        answers = [found for _, alike in runs for found in self._answer(list(alike), budget)]
        wrong = [index for index, found in enumerate(answers) if found.valid is False]
        if wrong and budget.early_exit and not attempts_differ(self.settings) and not budget.noise:
            longer = replace(budget, segments=PATIENCE * budget.segments, early_exit=None)
            again = self.answer([questions[index] for index in wrong], longer)
            for index, found in zip(wrong, again, strict=True):
                found.segments += answers[index].segments
                answers[index] = found
        return answers

    def _answer(self, questions: list[Question], budget: Budget) -> list[Answer]:
        inputs, task = np.array([question.tokens for question in questions]), self.task
        labels = np.zeros((len(inputs), 1), np.uint16) if task.pixels else np.zeros_like(inputs)
        rows = np.array([question.identifier for question in questions], np.int32)
        examples = Examples(inputs, labels, rows, np.arange(len(inputs) + 1))
        solver = self._solver(inputs.shape[1], passes(task, examples, budget) == 1)
        solved = answer(solver, self.variables, task, examples, budget)

        valid, puzzles = task.is_valid(inputs, solved.answers), task.to_text(inputs)
        runners_up = None if solved.runner_up is None else task.to_text(solved.runner_up)
        answers = [Answer(text) for text in task.to_text(solved.answers)]
        for row, found in enumerate(answers):
            found.question, found.puzzle, found.budget = questions[row], puzzles[row], budget
            found.tokens, found.attempt = solved.answers[row], int(solved.attempt[row])
            found.segments = int(solved.segments[row])
            found.confidence = float(solved.confidence[row])
            found.valid = None if valid is None else bool(valid[row])
            found.runner_up = runners_up[row] if runners_up else None
        return answers

    def draw(self, found: Answer, path: str | Path) -> None:
        """The answer forming, as a .png strip or an animated .gif."""
        draw_answer(self.saved, self.variables, found, picture_path(path))

    def tokens(self, puzzles: str | Iterable[str]) -> np.ndarray:
        """Puzzles in text as (B, cells), for `trace` and `states`."""
        texts = [puzzles] if isinstance(puzzles, str) else puzzles
        found = [q for text in texts for q in self.task.questions(text.splitlines())]
        for question in (question for question in found if question.error):
            raise UserError(f"{question.place}: {question.error}.")
        return np.array([question.tokens for question in found])

    def _inputs(self, tokens: Any, identifiers: Any) -> tuple[Any, np.ndarray, np.ndarray]:
        tokens, kinds = np.atleast_2d(tokens), 256 if self.task.pixels else self.task.vocabulary
        if (
            tokens.ndim != 2
            or tokens.dtype.kind not in "iu"
            or not 0 <= tokens.min() <= tokens.max() < kinds
        ):
            raise UserError(f"tokens must be whole numbers below {kinds}, of shape (batch, cells).")
        rows = np.broadcast_to(np.asarray(identifiers, np.int32), len(tokens))
        if not 0 <= rows.min() <= rows.max() < self.saved.table_rows:
            raise UserError(f"identifiers must be below {self.saved.table_rows}.")
        return self._solver(tokens.shape[1], True).plan.network, tokens, rows

    def trace(self, tokens: Any, segments: int | None = None, identifiers: Any = 0) -> np.ndarray:
        """The logits after each segment of a plain attempt, (N, B, cells, vocabulary)."""
        network, tokens, rows = self._inputs(tokens, identifiers)
        n = segments or self.settings.model.n
        return np.asarray(replay(network, n, self.variables, tokens, rows, Attempt(n))[0])

    def states(self, tokens: Any, segments: int | None = None, identifiers: Any = 0) -> np.ndarray:
        """The state that each iteration writes, (iterations, B, positions, width)."""
        network, tokens, rows = self._inputs(tokens, identifiers)
        step = jax.jit(functools.partial(network.apply, mutable="intermediates"))
        state, written, n = network.blank_state(len(tokens)), [], self.settings.model.n
        for segment in range(segments or n):
            output, sown = step(self.variables, state, tokens, rows, np.full(len(tokens), segment))
            idle = "refinement" if network.method.reflects(segment, n) else "reflection"
            phases = (phase for phase in network.method.phases if phase.times)
            by_phase = zip(phases, sown["intermediates"]["recurrence"]["states"], strict=True)
            written += [np.float32(each) for phase, each in by_phase if phase.during != idle]
            state = output.state
        return np.concatenate(written)
