"""Test-time compute: a puzzle that has not settled gets another attempt, from a clean state.

The first attempt is the plain one. Each later one sees another symmetric view, and has its own
noise and guesses. The network's own confidence picks the answer; no label and no rule is consulted.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sr2_jax.settings import Eval, Settings
from sr2_jax.steps.solver import NEVER, Attempt, Solved
from sr2_jax.tasks.base import Examples, Task


@dataclass(frozen=True)
class Budget:
    segments: int  # In each attempt.
    early_exit: float | None = None  # The confidence that ends an attempt early.
    attempts: int = 1
    confidence: float = Eval.confidence  # That which ends the attempts, without early exit.
    noise: float = 0.0
    seed: int = 0

    @classmethod
    def of(cls, settings: Settings) -> "Budget":
        chosen = settings.eval
        return cls(
            settings.model.n, None, chosen.attempts, chosen.confidence, chosen.noise, settings.seed
        )


def solve_in_attempts(
    solve: Callable[[Examples, Attempt], Solved], task: Task, examples: Examples, budget: Budget
) -> Solved:
    """All puzzles share an attempt's draws, so no answer depends on the other puzzles."""
    exit_at = budget.early_exit or NEVER
    best = solve(examples, Attempt(budget.segments, exit_at))
    for index in range(1, budget.attempts):
        rows = np.flatnonzero(best.confidence < (budget.early_exit or budget.confidence))
        if not len(rows):
            break
        rng = np.random.default_rng([budget.seed, index])
        view, seed = task.symmetries(rng, 1, examples.inputs.shape[1]), rng.integers(1, 2**31)
        attempt = Attempt(budget.segments, exit_at, budget.noise, int(seed))
        solved = solve(examples.take(rows).seen_in(view), attempt)

        surer = solved.confidence > best.confidence[rows]
        best.answers[rows[surer]] = view.undo(solved.answers[surer])
        best.loss[rows[surer]] = solved.loss[surer]
        best.confidence[rows[surer]] = solved.confidence[surer]
        best.segments[rows] += solved.segments
    return best
