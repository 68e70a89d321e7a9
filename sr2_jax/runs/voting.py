"""ARC's test-time compute: each variant of a task answers, and the answers vote."""

import numpy as np

from sr2_jax.runs.attempts import Budget, Solve
from sr2_jax.steps.solver import Solved
from sr2_jax.tasks.arc import Arc, grids
from sr2_jax.tasks.examples import Answers, Examples

AT_A_TIME = 8192  # Variants of test inputs.


def vote(solve: Solve, task: Arc, examples: Examples, budget: Budget) -> Answers:
    """The loss is that of the task as it is."""
    attempt, _ = budget.attempt(0, task, task.side**2)
    voters = [
        task.variants.siblings(row)[: budget.variants or None] for row in examples.identifiers
    ]
    step, elected = max(1, AT_A_TIME // max(map(len, voters))), []
    for first in range(0, len(examples), step):
        some, rows = examples.take(slice(first, first + step)), voters[first : first + step]
        counts = [len(each) for each in rows]
        questions = [
            grids.on_canvas(task.variants.apply(grid, row), task.side)
            for grid, each in zip(map(grids.cropped, some.inputs), rows, strict=True)
            for row in each
        ]
        labels, starts = np.repeat(some.labels, counts, 0), np.cumsum([0, *counts])
        solved = solve(Examples(np.stack(questions), labels, np.concatenate(rows), starts), attempt)
        for each, start in zip(rows, starts, strict=False):
            ballots = Solved(*(column[start : start + len(each)] for column in solved))
            elected.append(_count(task, each, ballots))
    return Answers(*map(np.array, zip(*elected, strict=True)))


def _count(task: Arc, rows: np.ndarray, ballots: Solved) -> tuple:
    """Grids rank by their votes, then by their mean confidence. An empty one has no vote."""
    votes: dict[bytes, list[float]] = {}
    for row, answer, confidence in zip(rows, ballots.answers, ballots.confidence, strict=True):
        if (grid := grids.cropped(answer)).size:
            canvas = grids.on_canvas(task.variants.undo(grid, row), task.side)
            votes.setdefault(canvas.tobytes(), []).append(confidence)
    ranked = sorted(votes, key=lambda grid: (len(votes[grid]), np.mean(votes[grid])), reverse=True)
    first, second, *_ = [*ranked, *(ranked or [bytes(task.side**2)] * 2)]
    share = len(votes.get(first, ())) / len(rows)
    answers = [np.frombuffer(grid, np.uint8) for grid in (first, second)]
    return answers[0], ballots.loss[0], ballots.segments.sum(), share, 0, answers[1]
