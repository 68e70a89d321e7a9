"""The mixers that are told the geometry, and the weights that all symbols share."""

import jax
import numpy as np
import pytest
from harness import assert_close, generated, settings_for

from sr2_jax import UserError
from sr2_jax.runs.networks import build_network
from sr2_jax.tasks import TASKS

LIVELY = {"model.residual_scale": 1, "model.dtype": "float32"}


def tracer(task, cells, overrides=None, segments=1):
    network = build_network(settings_for("laptop", LIVELY | (overrides or {}), task), cells)
    variables = jax.jit(network.initial_variables)(0)
    trace = jax.jit(network.trace, static_argnums=3)
    return lambda tokens: np.asarray(trace(variables, tokens, np.zeros(len(tokens), int), segments))


def test_a_symmetric_puzzle_gets_the_symmetric_answer():
    trace, inputs = tracer("sudoku", 81, segments=2), generated("sudoku").inputs
    view = TASKS["sudoku"].symmetries(np.random.default_rng(0), 1, 81)
    plain, viewed = trace(inputs), trace(view.apply(inputs))
    assert plain[..., 2:].std() > 0.1 and (plain.argmax(-1) >= 2).all()
    assert_close(viewed[..., view.renamed[0]], plain[:, :, view.source[0]], 1e-4)


@pytest.mark.parametrize(
    ("task", "cells", "changed", "reached"),
    [
        ("maze", 16, 7, {3, 6, 7, 11}),  # On the right edge, so not 8.
        ("sudoku", 81, 0, {*range(9), *range(0, 81, 9), 10, 11, 19, 20}),
    ],
)
def test_one_iteration_reaches_the_neighbours_alone(task, cells, changed, reached):
    tokens = np.ones((2, cells), np.uint8)
    tokens[1, changed] = 2
    before, after = tracer(task, cells, {"model.m": 1})(tokens)[0]
    assert set(np.flatnonzero(np.abs(after - before).max(-1) > 1e-5)) == reached


@pytest.mark.parametrize(
    ("task", "field", "cause"),
    [
        ("maze", {"model.symbols": True}, "has none"),
        ("sudoku", {"model.prefix": 1}, "no place"),
        ("maze", {"eval.attempts": 2}, "would be the same"),
        ("sudoku", {"model.guesses": False}, "would be the same"),
    ],
)
def test_what_does_not_fit_is_refused(task, field, cause):
    with pytest.raises(UserError, match=cause):
        settings_for("laptop", field, task)
