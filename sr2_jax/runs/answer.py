"""What `solve` returns for a puzzle."""

import numpy as np

from sr2_jax.runs.attempts import Budget
from sr2_jax.tasks.examples import Question


class Answer(str):
    """The answer on one line, and how it came about."""

    puzzle: str
    valid: bool | None  # By the puzzle's rules; None if the task has none to check.
    segments: int  # Over all attempts.
    confidence: float
    runner_up: str | None  # On ARC.
    question: Question
    tokens: np.ndarray
    budget: Budget
    attempt: int
