"""Scores weights on puzzles: each exactly once, and each from a clean state."""

import dataclasses
import time
from typing import Any

import jax
import numpy as np
from tqdm import tqdm

from sr2_jax.mechanisms import hosts
from sr2_jax.model.network import Variables
from sr2_jax.runs.attempts import Budget, solve_in_attempts
from sr2_jax.runs.voting import vote
from sr2_jax.steps.solver import Attempt, Solved, Solver
from sr2_jax.tasks.arc import Arc
from sr2_jax.tasks.base import Task, is_exact
from sr2_jax.tasks.examples import Answers, Examples

SECONDS_PER_CALL = 1.0  # Long enough to keep the slots full, short enough for a progress bar.


@dataclasses.dataclass(frozen=True)
class Scored:
    task: Task
    examples: Examples
    budget: Budget
    solved: Answers
    seconds: float  # Without compiling.

    def per_puzzle(self) -> dict[str, np.ndarray]:
        labels = self.examples.labels
        right, labelled = self.solved.answers == labels, labels != 0
        cells = (right & labelled).sum(1) / np.maximum(labelled.sum(1), 1)
        extra = self.task.extra_scores(self.examples, self.solved)
        return {
            "exact_accuracy": is_exact(self.solved.answers, labels),
            "cell_accuracy": cells,
        } | extra

    def means(self) -> dict[str, Any]:
        """Over a group's puzzles, then over the groups. With no labels at all, each is None."""
        labelled = self.examples.labels.any(1)
        group = self.examples.group_of[labelled]
        sizes = np.bincount(group)
        means = {
            name: float(np.sum(values[labelled] / sizes[group]) / np.count_nonzero(sizes))
            if labelled.any()
            else None
            for name, values in ({"loss": self.solved.loss} | self.per_puzzle()).items()
        }
        return {"n": int(np.count_nonzero(sizes))} | means


def passes(task: Task, examples: Examples, budget: Budget) -> int:
    """The least number of times that a puzzle enters a slot."""
    if not isinstance(task, Arc):
        return len(examples)
    rows = (task.variants.siblings(row) for row in examples.identifiers)
    return sum(len(each[: budget.variants or None]) for each in rows)


def answer(
    solver: Solver, variables: Variables, task: Task, examples: Examples, budget: Budget
) -> Answers:
    def solve(some: Examples, attempt: Attempt) -> Solved:
        queues = (
            some.take(slice(first, first + solver.capacity))
            for first in range(0, len(some), solver.capacity)
        )
        parts = [solver(variables, q.inputs, q.labels, q.identifiers, attempt) for q in queues]
        return Solved(*map(np.concatenate, zip(*parts, strict=True)))

    if isinstance(task, Arc):
        return vote(solve, task, examples, budget)
    return solve_in_attempts(solve, task, examples, budget)


def score(
    solver: Solver, variables: Variables, task: Task, examples: Examples, budget: Budget
) -> Scored:
    variables, none = jax.device_put(variables, solver.plan.shardings), examples.take(slice(0))
    solver(variables, none.inputs, none.labels, none.identifiers, Attempt(1))  # Compiles it.

    count = max(1, solver.width * len(examples) // passes(task, examples, budget))
    started, first, parts, quiet = time.perf_counter(), 0, [], not hosts.is_leader()
    with tqdm(
        None, "scoring", len(examples), False, unit=" puzzles", delay=1, disable=quiet
    ) as bar:
        while first < len(examples):
            before, some = time.perf_counter(), examples.take(slice(first, first + count))
            parts.append(vars(answer(solver, variables, task, some, budget)))
            first += count
            bar.update(len(some))
            # Later attempts are for the few puzzles left, which must still fill the slots.
            quick = time.perf_counter() - before < SECONDS_PER_CALL * budget.attempts**0.5
            if quick or hosts.count() > 1:  # Hosts' clocks differ, and their calls must not.
                count = min(4 * count, solver.capacity)
    seconds = time.perf_counter() - started
    joined = {
        name: np.concatenate([part[name] for part in parts])
        for name, column in parts[0].items()
        if column is not None
    }
    return Scored(task, examples, budget, Answers(**joined), seconds)
