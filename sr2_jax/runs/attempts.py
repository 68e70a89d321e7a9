"""Test-time compute: a puzzle that has not settled gets another attempt, from a clean state.

The first attempt is the plain one. Each later one sees another symmetric view, and has its own
noise and guesses. The network's own confidence picks the answer, unless the budget is `checked`.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sr2_jax.errors import UserError
from sr2_jax.settings import Eval, Settings
from sr2_jax.steps.solver import NEVER, Attempt, Solved
from sr2_jax.tasks.base import Task
from sr2_jax.tasks.examples import Answers, Examples, View

Solve = Callable[[Examples, Attempt], Solved]


@dataclass(frozen=True)
class Budget:
    segments: int  # In each attempt.
    early_exit: float | None = None  # The confidence that ends an attempt early.
    attempts: int = 1
    confidence: float = Eval.confidence  # That which ends the attempts, without early exit.
    noise: float = 0.0
    seed: int = 0
    variants: int = 1  # That vote on ARC; 0 for all.
    checked: bool = False  # Whether the puzzle's rules pick among the attempts.

    def __post_init__(self) -> None:
        if not 0 < self.segments < 2**31:
            raise UserError(f"segments must be 1 or more, not {self.segments}.")
        if self.early_exit is not None and not 0 < self.early_exit < 1:
            raise UserError(
                f"early exit takes a probability between 0 and 1, not {self.early_exit}."
            )

    @classmethod
    def of(cls, settings: Settings) -> Budget:
        chosen = settings.eval
        attempts = chosen.attempts, chosen.confidence, chosen.noise
        return cls(settings.model.n, None, *attempts, settings.seed, chosen.variants)

    def attempt(self, index: int, task: Task, cells: int) -> tuple[Attempt, View | None]:
        """All puzzles share an attempt's draws, so no answer depends on the other puzzles."""
        exit_at = self.early_exit or NEVER
        if index == 0:
            return Attempt(self.segments, exit_at), None
        if self.checked:  # The network may have been sure too soon, and would be so again.
            exit_at = NEVER
        rng = np.random.default_rng([self.seed, index])
        view = task.symmetries(rng, 1, cells) if task.has_views else None
        return Attempt(self.segments, exit_at, self.noise, int(rng.integers(1, 2**31))), view


def solve_in_attempts(solve: Solve, task: Task, examples: Examples, budget: Budget) -> Answers:
    count, cells = examples.inputs.shape
    loss, confidence = np.zeros((2, count), np.float32)
    best = Answers(
        0 * examples.labels, loss, np.zeros(count, int), confidence, np.zeros(count, int)
    )
    rows = np.arange(count)
    for index in range(budget.attempts):
        (attempt, view), some = budget.attempt(index, task, cells), examples.take(rows)
        solved = solve(some.seen_in(view) if view else some, attempt)
        answers = view.undo(solved.answers) if view else solved.answers
        settled = task.is_valid(some.inputs, answers) if budget.checked else None
        if settled is None:
            settled = solved.confidence >= (budget.early_exit or budget.confidence)

        better = settled | (solved.confidence > best.confidence[rows]) | (index == 0)
        best.answers[rows[better]] = answers[better]
        best.loss[rows[better]] = solved.loss[better]
        best.confidence[rows[better]] = solved.confidence[better]
        best.attempt[rows[better]] = index
        best.segments[rows] += solved.segments
        if not len(rows := rows[~settled]):
            break
    return best
