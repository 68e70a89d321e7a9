"""A large puzzle table: sparse, sharded, and with the average that a dense one would have."""

import jax
import numpy as np
import pytest
from harness import Trainer, assert_close, random_batch, settings_for

from sr2_jax.steps.schedule import rates_at

TINY = {"model.m": 1, "optimizer.table_lr": 0.1, "average.decay": 0.75}


@pytest.mark.parametrize(
    "average",
    [{}, {"average.every": "update", "average.start": "initial"}, {"average.table": False}],
)
def test_the_average_is_the_dense_one(average):
    settings = settings_for("smoke", TINY | average)
    trainer, dense = Trainer(settings, random_batch(4), table_rows=9), np.zeros((9, 32))
    for update in range(1, 15):
        before = np.array(trainer.state.variables["table"]["rows"])
        trainer.update(random_batch(4, rows=9, seed=update))
        table = np.asarray(trainer.state.variables["table"]["rows"])
        used = np.isin(range(9), trainer.state.slots.puzzles.identifiers)
        assert (table == before)[~used].all() and (update % 2 == 0 or (table != before)[used].all())
        rate = rates_at(update, 0, settings).average if settings.average.table else 1
        dense += rate * (table - dense)
        assert_close(trainer.updater.average(trainer.state)["table"]["rows"], dense, 1e-6)


def test_a_sharded_table_moves_as_a_whole_one_does():
    one, four = (
        Trainer(settings_for("smoke", TINY | {"compute.devices": count}), random_batch(8), 2000)
        for count in (1, 4)
    )
    batch = random_batch(8, rows=5)
    batch.puzzles.identifiers[:] *= 499
    assert_close(four.totals(batch)[0], one.totals(batch)[0], 1e-5)
    assert one.update(batch) == pytest.approx(four.update(batch))
    table = four.state.variables["table"]["rows"]
    assert {shard.data.shape for shard in table.addressable_shards} == {(2000, 8)}
    assert_close(table, one.state.variables["table"]["rows"], 1e-6)


def test_an_update_neither_copies_nor_sweeps_the_table():
    def cost(rows):
        settings, batch = settings_for("smoke", TINY), random_batch(8)
        trainer = Trainer(settings, batch, rows)
        program = trainer.updater.update.lower(
            trainer.state, batch, rates_at(1, 0, settings)
        ).compile()
        return program.memory_analysis().temp_size_in_bytes, program.cost_analysis()["flops"]

    if jax.default_backend() == "cpu":
        assert cost(200_000) == pytest.approx(cost(2000), rel=0.02)
