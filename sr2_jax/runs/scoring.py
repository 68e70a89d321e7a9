"""Scores weights on puzzles: each exactly once, and each from a clean state."""

import csv
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from sr2_jax.mechanisms import devices
from sr2_jax.model.network import Variables
from sr2_jax.runs.attempts import Budget, solve_in_attempts
from sr2_jax.steps.solver import Attempt, Solved, Solver
from sr2_jax.tasks.base import Examples, Task

SECONDS_PER_CALL = 1.0  # Long enough to keep the slots full, short enough for a progress bar.
CHUNK = 8192


@dataclass(frozen=True)
class Scored:
    task: Task
    examples: Examples
    budget: Budget
    solved: Solved
    seconds: float  # Without compiling.

    def per_puzzle(self) -> dict[str, np.ndarray]:
        right = self.solved.answers == self.examples.labels
        extra = self.task.extra_scores(self.examples.inputs, self.solved.answers)
        return {"exact_accuracy": right.all(1), "cell_accuracy": right.mean(1)} | extra

    def means(self) -> dict[str, Any]:
        scores = {"loss": self.solved.loss} | self.per_puzzle()
        means = {name: float(np.mean(values, dtype=float)) for name, values in scores.items()}
        return {"n": len(self.examples)} | means

    def write_predictions(self, path: Path) -> None:
        exact = self.per_puzzle()["exact_accuracy"].astype(int)
        with path.open("w", newline="", encoding="utf-8") as file:
            writer = csv.writer(file)
            writer.writerow(["question", "prediction", "exact"])
            for first in range(0, len(exact), CHUNK):
                rows = slice(first, first + CHUNK)
                grids = self.examples.inputs[rows], self.solved.answers[rows]
                writer.writerows(zip(*map(self.task.to_text, grids), exact[rows], strict=True))


def score(
    solver: Solver, variables: Variables, task: Task, examples: Examples, budget: Budget
) -> Scored:
    variables = devices.place(variables, solver.plan.mesh, devices.REPLICATED)

    def solve(some: Examples, attempt: Attempt) -> Solved:
        return solver(variables, some.inputs, some.labels, some.identifiers, attempt)

    # An empty queue compiles the program.
    parts, count = [solve(examples.take(slice(0)), Attempt(1))], solver.width
    started, first = time.perf_counter(), 0
    with tqdm(total=len(examples), desc="scoring", unit=" puzzles", delay=1, leave=False) as bar:
        while first < len(examples):
            before, some = time.perf_counter(), examples.take(slice(first, first + count))
            parts.append(solve_in_attempts(solve, task, some, budget))
            first += count
            bar.update(len(some))
            # Later attempts are for the few puzzles left, which must still fill the slots.
            if time.perf_counter() - before < SECONDS_PER_CALL * budget.attempts**0.5:
                count = min(4 * count, solver.capacity)
    seconds = time.perf_counter() - started
    solved = Solved(*map(np.concatenate, zip(*parts, strict=True)))
    return Scored(task, examples, budget, solved, seconds)
