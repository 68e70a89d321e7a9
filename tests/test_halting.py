"""What the golden vectors leave out: exploration, SR²'s continue loss, and TRM's average."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from harness import Trainer, assert_close, mean_loss, random_batch, settings_for

from sr2_jax import settings
from sr2_jax.model.halting import draw_maximum_segments, draw_minimum_segments, wants_to_halt
from sr2_jax.runs.batches import batch_index

SMALL = {"model.n": 3, "model.m": 1, "compute.devices": 1}


def with_halt_bias(trainer, bias):
    variables = trainer.state.variables
    variables["params"]["halt"]["bias"] = jnp.float32(bias)
    return variables


def test_exploration_draws():
    minimum = draw_minimum_segments(np.random.default_rng(0), 300_000, 4, settings.Halting())
    assert np.bincount(minimum) / len(minimum) == pytest.approx([0.9, 0, *[0.1 / 3] * 3], abs=0.002)
    assert draw_minimum_segments(np.random.default_rng(0), 100, 1, settings.Halting()).max() == 1


def test_the_two_rules():
    logits = jnp.float32([[1, 2], [-1, -2], [2, 1], [-2, -1]])
    assert wants_to_halt("beats_continue", logits).tolist() == [0, 1, 1, 0]
    assert wants_to_halt("positive", logits).tolist() == [1, 0, 1, 0]


def test_the_curriculum_grows_from_two_segments_to_n():
    rng = np.random.default_rng(0)
    limits = [set(draw_maximum_segments(rng, 500, 16, share)) for share in (0, 0.5, 1, 7)]
    assert limits == [{1, 2}, set(range(5, 11)), {16}, {16}]


def test_a_slot_stops_at_its_limit_or_at_n():
    batch = random_batch(4)._replace(maximum_segments=np.int32([1, 2, 3, 9]))
    trainer, seen = Trainer(settings_for("smoke", SMALL), batch), []
    for _ in range(3):
        trainer.update(batch)
        seen.append(trainer.state.slots.segment.tolist())
    assert seen == [[0, 1, 1, 1], [0, 0, 2, 2], [0, 1, 0, 0]]


def test_only_halted_slots_take_new_puzzles():
    first = random_batch(4)._replace(minimum_segments=np.int32([0, 2, 0, 3]))
    second = random_batch(4, seed=1)._replace(minimum_segments=first.minimum_segments)
    trainer = Trainer(settings_for("mixture2,smoke", SMALL | {"halting.rule": "positive"}), first)
    with_halt_bias(trainer, [5, 0])
    trainer.update(first)
    assert trainer.state.slots.segment.tolist() == [0, 1, 0, 1]
    trainer.update(second)
    assert trainer.state.slots.segment.tolist() == [0, 0, 0, 2]
    kept = np.array([False, True, False, True])[:, None]
    expected = np.where(kept, first.puzzles.tokens, second.puzzles.tokens)
    np.testing.assert_array_equal(trainer.state.slots.puzzles.tokens, expected)


@pytest.mark.parametrize(("segment", "next_value"), [(0, 0.5), (2, -1.0)])
def test_continue_loss_on_every_fourth_update(segment, next_value):
    """With zero weights the head gives its bias, here (-1, 0.5), now and one segment on."""
    batch = random_batch(4)
    rule = {"halting.rule": "beats_continue", "halting.continue_every": 4}
    trainer = Trainer(settings_for("smoke", SMALL | rule), batch)
    with_halt_bias(trainer, [-1, 0.5])
    slots = trainer.state.slots._replace(puzzles=batch.puzzles, segment=jnp.full(4, segment))
    totals = []
    for done in range(8):
        trainer.state = trainer.state._replace(updates=jnp.int32(done), slots=slots)
        totals.append(trainer.totals(batch)[0])

    due = np.array([0, 0, 0, 1, 0, 0, 0, 1])
    target, predicted = jax.nn.sigmoid(np.array([next_value, 0.5]))
    entropy = -target * np.log(predicted) - (1 - target) * np.log(1 - predicted)
    extra = np.array([mean_loss(each) - mean_loss(totals[0]) for each in totals])
    assert_close(extra, 0.5 * entropy * due, 1e-5)
    slopes = np.array([each.gradients["params"]["halt"]["bias"][1] for each in totals])
    assert_close(slopes, 0.5 * (predicted - target) * due, 1e-6)


def test_with_halting_each_update_is_offered_a_new_batch():
    assert [batch_index(u, settings_for("hrm")) for u in (0, 1, 17)] == [0, 1, 17]
    assert [batch_index(u, settings_for("sr2")) for u in (0, 1, 17)] == [0, 0, 1]


def test_trms_average_starts_from_the_initial_weights_and_leaves_the_table_out():
    sizes = {"model.width": 16, "model.heads": 2, "model.blocks": 1, "model.dtype": "float32"}
    rates = {"optimizer.warmup": 0, "optimizer.lr": 0.1}
    batch = random_batch(2, cells=8)
    trainer = Trainer(settings_for("trm", SMALL | sizes | rates), batch)
    expected = jax.tree.map(np.array, trainer.state.variables["params"])
    for _ in range(2):
        trainer.update(batch)
        new = jax.tree.map(np.array, trainer.state.variables)
        expected = jax.tree.map(lambda old, new: 0.999 * old + 0.001 * new, expected, new["params"])
    assert_close(trainer.state.average["params"], expected, 1e-6)
    assert new["table"]["rows"].any()
    assert_close(trainer.state.average["table"], new["table"], 0)
