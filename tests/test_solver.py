"""The solver against running each puzzle through all its segments."""

import jax
import numpy as np
import pytest
from harness import random_batch, settings_for

from sr2_jax.mechanisms import losses
from sr2_jax.runs.attempts import Budget
from sr2_jax.runs.networks import build_network
from sr2_jax.runs.scoring import score
from sr2_jax.steps.plan import plan_solving
from sr2_jax.steps.solver import Solver
from sr2_jax.tasks import TASKS
from sr2_jax.tasks.examples import Examples

COUNT, SEGMENTS = 149, 5  # A prime, and more than one device with two slots holds.


@pytest.fixture(scope="module", params=[(1, 2), (0, 3)], ids=["one device", "all devices"])
def solving(request):
    layout = dict(zip(("compute.devices", "compute.micro_batch"), request.param, strict=True))
    settings = settings_for("smoke", layout | {"model.dtype": "float32"})
    network = build_network(settings, 6)
    variables = jax.jit(network.initial_variables)(0)
    tokens, targets, identifiers = random_batch(COUNT, cells=6).puzzles
    logits = jax.jit(network.trace, static_argnums=3)(variables, tokens, identifiers, SEGMENTS)
    solver, examples = (
        Solver(plan_solving(network, settings.compute, COUNT)),
        Examples.plain(tokens, targets[:, 0]),
    )

    def solve(count, *budget):
        return score(
            solver, variables, TASKS["sudoku"], examples.take(slice(count)), Budget(*budget)
        ).solved

    return solve, np.asarray(logits), examples.labels, solver


@pytest.mark.parametrize(("count", "segments"), [(COUNT, SEGMENTS), (1, 2), (13, 1)])
def test_each_puzzle_once_from_a_clean_state(solving, count, segments):
    solve, logits, labels, _ = solving
    solved, final = solve(count, segments), logits[segments - 1, :count]
    np.testing.assert_array_equal(solved.answers, final.argmax(-1))
    np.testing.assert_allclose(solved.loss, losses.cell_loss(final, labels[:count]), atol=1e-5)
    assert solved.segments.tolist() == [segments] * count


def test_a_settled_puzzle_leaves_with_that_segments_answer(solving):
    solve, logits, _, solver = solving
    confidence = np.exp(losses.log_stablemax(logits)).max(-1).min(-1)
    bar = np.sort(confidence, None)[confidence.size // 2 :][:2].mean()
    settled = confidence >= bar
    settled[-1] = True
    last = settled.argmax(0)
    assert len(set(last)) > 2

    solved = solve(COUNT, SEGMENTS, bar)
    np.testing.assert_array_equal(solved.segments, last + 1)
    np.testing.assert_array_equal(solved.answers, logits[last, np.arange(COUNT)].argmax(-1))
    assert solver.program._cache_size() == 1
