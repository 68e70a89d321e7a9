"""Each method against its definition, written out here as plain loops."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import Trainer, assert_close, settings_for
from jax.lax import stop_gradient

from sr2_jax import Method, Phase, UserError
from sr2_jax.mechanisms.layers import Block
from sr2_jax.model.cost import segment_flops, update_flops
from sr2_jax.model.methods import METHODS
from sr2_jax.model.network import count_parameters
from sr2_jax.model.recurrence import Recurrence
from sr2_jax.runs.batches import Batches
from sr2_jax.runs.networks import build_network
from sr2_jax.steps.plan import plan_training
from sr2_jax.steps.schedule import rates_at
from sr2_jax.steps.update import Updater
from sr2_jax.tasks import TASKS

M = N = 16
BLOCK = 3_407_872


class Probe(Block):
    """A block of one weight, so that each application shows in the value and in the gradient."""

    @nn.compact
    def __call__(self, h):
        return jnp.arcsinh(self.param("w", lambda key: 1 + jax.random.uniform(key) / 4) * h)


def repeat(times, step, z):
    return jax.lax.fori_loop(0, times, lambda _, z: step(z), z)


def reflect_in(segments):
    def segment(f, s, x, index):
        return {"z": repeat(M, lambda z: f["core"](z + x * (index in segments)), s["z"])}

    return segment


def x_first_then(rest, segments):
    def segment(f, s, x, index):
        return {"z": repeat(rest, f["core"], f["core"](s["z"] + x * (index in segments)))}

    return segment


def separate_function(f, s, x, index):
    return {"z": repeat(M, f["refine"] if index else lambda z: f["reflect"](z + x), s["z"])}


def hrm(f, s, x, index):
    low, high = s["low"], s["high"]
    low = f["low"](f["low"](low + high + x) + high + x)
    high = f["high"](high + low)
    low, high = stop_gradient((f["low"](low + high + x), high))
    low = f["low"](low + high + x)
    return {"low": low, "high": f["high"](high + low)}


def trm(f, s, x, index):
    low, high = s["low"], s["high"]
    for _ in range(3):
        low, high = stop_gradient((low, high))
        low = repeat(6, lambda low, high=high: f["core"](low + high + x), low)
        high = f["core"](high + low)
    return {"low": low, "high": high}


EVERY = range(2 * N)
# Blocks in a stack, segments, and one segment.
DEFINITIONS = {
    "sr2": (1, N, reflect_in([0])),
    "transformer": (8, 1, lambda f, s, x, index: {"z": f["core"](x)}),
    "block_universal": (1, 1, lambda f, s, x, index: {"z": repeat(M, f["core"], x)}),
    "recurrent_depth": (1, 1, reflect_in(EVERY)),
    "hrm": (4, N, hrm),
    "reflective": (8, N, x_first_then(0, EVERY)),
    "flattened_reflective": (1, N, x_first_then(7, EVERY)),
    "no_self_refinement": (1, N, reflect_in(EVERY)),
    "no_reflection": (1, N, x_first_then(M - 1, [0])),
    "mixture2": (1, N, reflect_in([0, 8])),
    "mixture4": (1, N, reflect_in([0, 4, 8, 12])),
    "separate_function": (1, N, separate_function),
    "trm": (2, N, trm),
}


def probed(options, overrides=None):
    network = build_network(settings_for(options, {"model.block": Probe} | (overrides or {})), 81)
    return Recurrence(network.method, network.model, network.kernels, None)


@pytest.mark.parametrize("name", METHODS)
def test_where_x_enters_and_where_gradient_flows(name):
    blocks, n, define = DEFINITIONS[name]
    recurrence = probed(name)
    assert (recurrence.model.blocks, recurrence.model.n) == (blocks, n)
    # Each slot is in another segment, as with halting; the last is past the trained N.
    segments = [*(index for index in (0, 1, 4, 7, 8, 12, 15) if index < n), n]
    x, *states = np.random.default_rng(0).uniform(0.1, 0.5, (3, len(segments), 1, 1)).astype("f")
    state = dict(zip(recurrence.method.states, states, strict=False))
    params = recurrence.init(jax.random.key(0), state, x, jnp.array(segments))["params"]

    def ours(params, state, x):
        return recurrence.apply({"params": params}, state, x, jnp.array(segments))[0]

    def defined(params, state, x):
        def stack(weights):
            w = jnp.stack([weights[f"block{index}"]["w"] for index in range(blocks)])
            return lambda h: jax.lax.scan(lambda h, w: (jnp.arcsinh(w * h), None), h, w)[0]

        f, state = {key: stack(weights) for key, weights in params.items()}, stop_gradient(state)
        slots = [
            define(f, {key: z[slot] for key, z in state.items()}, x[slot], index)
            for slot, index in enumerate(segments)
        ]
        return jax.tree.map(lambda *z: jnp.stack(z), *slots)

    def with_gradients(segment):
        def read(*arguments):
            after = segment(*arguments)
            return after["high" if "high" in after else "z"].sum(), after

        return jax.jit(jax.grad(read, (0, 1, 2), has_aux=True))(params, state, x)

    found = with_gradients(ours)
    assert_close(found, with_gradients(defined), 1e-4)
    (to_weights, to_previous_segment, to_x), _ = found
    assert all(jax.tree.leaves(to_weights)) and abs(to_x[0, 0, 0]) > 1e-3
    assert not np.any(jax.tree.leaves(to_previous_segment))


def test_a_converged_slot_stands_still():
    recurrence, tolerance = probed("sr2", {"model.tolerance": 1e-2}), 1e-2
    x, state = np.float32([3.0, 0.2, 0.001]).reshape(3, 1, 1), {"z": np.full((3, 1, 1), 0.01, "f")}
    variables = {"params": {"core": {"block0": {"w": 1.2}}}}
    after, iterations = recurrence.apply(variables, state, x, jnp.zeros(3, int))

    for slot in range(3):
        path = [0.01]
        while len(path) <= M and (len(path) < 2 or abs(path[-1] - path[-2]) >= tolerance):
            path.append(np.arcsinh(1.2 * (path[-1] + x[slot].item())))
        assert iterations[slot] == len(path) - 1
        assert after["z"][slot].item() == pytest.approx(path[-1], rel=1e-5)
    assert len(set(iterations.tolist())) == 3


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("hrm", 27_275_266),
        *((name, 8 * BLOCK + 11_264) for name in ("transformer", "reflective")),  # 27.3M
        *((name, 3_419_136) for name in ("block_universal", "recurrent_depth", "mixture4")),
        ("separate_function", 2 * BLOCK + 11_264),
        ("trm", 2 * BLOCK + 11_264 + 1026),  # "7M"
    ],
)
def test_parameter_count(name, count):
    network = build_network(settings_for(name), 81)
    assert count_parameters(jax.eval_shape(network.initial_variables, 0)) == count


def test_parameter_count_with_arcs_vocabulary_and_halting():
    network = build_network(settings_for("sr2", {"halting.rule": "beats_continue"}), 900)
    variables = jax.eval_shape(network.clone(vocabulary=12).initial_variables, 0)
    assert count_parameters(variables) == 3_421_186


def test_cost():
    settings = settings_for("paper")
    sudoku, maze = build_network(settings, 81), build_network(settings, 900)
    assert update_flops(sudoku, settings.halting, 768) == pytest.approx(21.1e12, rel=0.003)
    assert update_flops(maze, settings.halting, 768) == pytest.approx(288e12, rel=0.003)
    assert 16 * segment_flops(sudoku) == pytest.approx(147e9, rel=0.003)
    # HRM: 6 stacks forward, 6 more for the continue target, and 2 backward at twice the price.
    hrm, block = settings_for("hrm"), segment_flops(sudoku) / 16
    assert update_flops(build_network(hrm, 81), hrm.halting, 1) == 4 * (6 + 6 + 2 * 2) * block


@pytest.mark.parametrize(
    "phases",
    [(), (Phase(reads=("y",)),), (Phase(gradient=False),), (Phase(writes="x"),), (Phase(-1),)],
)
def test_a_method_that_cannot_work_is_refused(phases):
    with pytest.raises(UserError):
        Method(phases)


@pytest.mark.slow
@pytest.mark.parametrize("name", TASKS)
def test_the_fast_recipe_lowers(name):
    few = {"data.path": "generated", "data.train_size": 4, "data.test_size": 4, "data.variants": 1}
    settings = settings_for("fast", few | {"train.batch_size": 4}, name)
    task = TASKS[name].fitted(settings.data)
    batch = Batches(task, task.split(settings.data, "train").examples, settings)(0)
    network = build_network(settings, batch.puzzles.tokens.shape[1], task.table_rows, task)
    updater = Updater(plan_training(network, 4, settings.compute), settings)
    state = updater.initial_state.eval_shape(0, batch.puzzles)
    _, metrics = updater.update.lower(state, batch, rates_at(1, 0, settings)).out_info
    assert metrics.by_segment.shape[0] == settings.model.n


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "name"),
    [
        *((task, "sr2") for task in TASKS if task != "sudoku"),
        *(("sudoku", name) for name in METHODS),
    ],
)
def test_takes_a_step(task, name):
    settings = settings_for(f"{name},smoke", {"compute.devices": 1}, task)
    task = TASKS[task].fitted(settings.data)
    batch = Batches(task, task.split(settings.data, "train").examples, settings)(0)
    trainer = Trainer(settings, batch, task.table_rows, task=task)
    before = jax.device_get(jax.tree.map(jnp.copy, trainer.state.variables["params"]))
    losses = [trainer.update(batch) for _ in range(4 * settings.model.n + 1)]
    assert losses[-1] < losses[0]
    moved = jax.tree.map(lambda a, b: (a != b).any(), before, trainer.state.variables["params"])
    assert all(jax.tree.leaves(moved))
