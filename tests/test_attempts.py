"""Guesses, and further attempts at the puzzles that do not settle."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import Trainer, batch_of, generated, settings_for
from hypothesis import given
from hypothesis import strategies as st

from sr2_jax.model.guessing import draw_guess
from sr2_jax.runs.attempts import Budget, solve_in_attempts
from sr2_jax.runs.networks import build_network
from sr2_jax.runs.scoring import score
from sr2_jax.steps.plan import plan_solving
from sr2_jax.steps.solver import Solved, Solver
from sr2_jax.tasks import TASKS
from sr2_jax.tasks.examples import Examples

SUDOKU = TASKS["sudoku"]
GUESSING = {"model.guesses": True, "model.n": 4}


def test_a_guess_samples_the_likeliest_undecided_cell():
    odds = np.float32([[1, 1, 99], [1, 4, 5], [1, 7, 12], [1, 9, 10]])  # Stablemax weighs 1 + v.
    chance = (np.arange(100) + 0.5) / 100
    guess = np.asarray(draw_guess(np.tile(odds - 1, (100, 1, 1)), jnp.full(100, 2), chance))
    assert not guess[:, [0, 1, 3]].any() and np.bincount(guess[:, 2]).tolist() == [5, 35, 60]

    assert not draw_guess(odds[None] - 1, jnp.array([1]), chance[-1:]).any()  # Too soon.
    assert not draw_guess(odds[None, :1] - 1, jnp.array([2]), chance[-1:]).any()  # All decided.


def test_training_puts_the_hinted_guesses_right_and_learns_from_them():
    examples = generated("sudoku")
    batch = batch_of(examples.inputs, examples.labels)._replace(hinted=np.arange(4) < 2)
    trainer = Trainer(settings_for("smoke", GUESSING), batch)
    for _ in range(2):
        assert not trainer.totals(batch)[0].gradients["params"]["guess"].any()
        trainer.update(batch)
    guess = np.asarray(trainer.state.slots.guess)
    assert (guess != 0).sum(1).tolist() == [1] * 4
    right = (guess == examples.labels).any(1)
    assert right[:2].all() and not right[2:].all()
    assert trainer.totals(batch)[0].gradients["params"]["guess"].any()


@given(st.integers(0, 2**32))
def test_the_first_settled_attempt_or_else_the_surest_is_kept(seed):
    examples = generated("sudoku", 16)
    examples = Examples(examples.inputs, examples.labels, np.arange(16), examples.group_starts)
    sureness = np.random.default_rng(seed).random((5, 16))
    calls = []

    def solve(some, attempt):
        """Answers rightly, in whatever view, and records the attempt as its loss."""
        calls.append(some)
        index, ones = len(calls) - 1, np.ones(len(some), int)
        confidence = sureness[index, some.identifiers]
        return Solved(some.labels.copy(), index * ones, attempt.segments * ones, confidence)

    solved = solve_in_attempts(solve, SUDOKU, examples, Budget(3, attempts=5, confidence=0.8))
    settled = sureness >= 0.8
    assert (solved.loss == np.where(settled.any(0), settled.argmax(0), sureness.argmax(0))).all()
    assert (solved.segments == 3 * np.where(settled.any(0), settled.argmax(0) + 1, 5)).all()
    np.testing.assert_array_equal(solved.answers, examples.labels)
    assert all((some.inputs != examples.inputs[some.identifiers]).any() for some in calls[1:])


def test_with_checking_the_rules_overrule_confidence():
    examples, seen = generated("sudoku"), []

    def solve(some, attempt):
        """Sure and wrong at first, then unsure and right."""
        seen.append(attempt)
        ones, first = np.ones(len(some), int), len(seen) == 1
        return Solved(some.inputs if first else some.labels, ones, ones, ones * float(first))

    checked = solve_in_attempts(solve, SUDOKU, examples, Budget(1, attempts=5, checked=True))
    assert (checked.answers == examples.labels).all() and len(seen) == 2
    seen.clear()
    own = solve_in_attempts(solve, SUDOKU, examples, Budget(1, attempts=5))
    assert (own.answers == examples.inputs).all() and len(seen) == 1


@pytest.mark.parametrize(("overrides", "noise"), [(GUESSING, 0), ({}, 0.5), ({}, 0)])
def test_attempts_differ_by_their_draws_and_by_nothing_else(overrides, noise):
    """On mazes, which have no views."""
    examples, maze = generated("maze", 12), TASKS["maze"]
    settings = settings_for("smoke", overrides, "maze")
    network = build_network(settings, examples.inputs.shape[1])
    variables = jax.jit(network.initial_variables)(0)
    solver = Solver(plan_solving(network, settings.compute, 4))

    def confidence(examples, attempts):
        budget = Budget(4, attempts=attempts, confidence=1, noise=noise)
        return score(solver, variables, maze, examples, budget).solved.confidence

    one, many = confidence(examples, 1), confidence(examples, 4)
    assert (many >= one).all() and (many > one + 1e-6).any() == bool(overrides or noise)
    unlabelled = Examples.plain(examples.inputs[:6:-1], 0 * examples.labels[:6:-1])
    np.testing.assert_allclose(confidence(unlabelled, 4), many[:6:-1], atol=1e-5)
    assert solver.program._cache_size() == 1
