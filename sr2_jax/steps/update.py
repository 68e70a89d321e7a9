"""The jitted update: one segment, one optimizer step, and the moving average."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.sharding import NamedSharding

from sr2_jax.mechanisms import devices
from sr2_jax.mechanisms.optimizers import make_optimizer, sign_descent
from sr2_jax.model.network import Variables
from sr2_jax.settings import Settings
from sr2_jax.steps import table
from sr2_jax.steps.gradients import batch_gradients
from sr2_jax.steps.plan import Plan
from sr2_jax.steps.schedule import Rates
from sr2_jax.steps.slots import Batch, Puzzles, Slots, free_slots

# The host reads an update's metrics this many updates late, so that no device waits for it. With
# dozens of updates queued, a CPU's all-reduce can deadlock.
UPDATES_AHEAD = 3


class TrainState(NamedTuple):
    updates: Any
    variables: Any
    average: Any  # Its table lags: read it through `Updater.average`.
    optimizer: Any
    slots: Any
    clock: Any


class Metrics(NamedTuple):
    by_segment: Array  # See `Totals`.
    gradient_norm: Array
    weight_norm: Array  # After the step, so that an overflow shows at once. With the batch's rows.


class Updater:
    """`initial_state(seed, puzzles)` and `update(state, batch, rates)`, which consumes `state`."""

    def __init__(self, plan: Plan, settings: Settings) -> None:
        self.plan, self.settings = plan, settings
        self.optimizer = make_optimizer(settings.optimizer)
        everywhere = NamedSharding(plan.mesh, devices.REPLICATED)
        by_slot = NamedSharding(plan.mesh, devices.SHARDED)
        self.shardings = TrainState(
            everywhere, plan.shardings, plan.shardings, everywhere, by_slot, everywhere
        )
        self._average_table = jax.jit(table.caught_up, static_argnums=3)
        self.initial_state = jax.jit(self._initial_state, out_shardings=self.shardings)
        self.update = jax.jit(
            self._update,
            in_shardings=(self.shardings, by_slot, everywhere),
            out_shardings=(self.shardings, everywhere),
            donate_argnums=0,
            compiler_options=devices.compiler_options(plan.network.kernels.platform),
        )

    def state_from(self, variables: Variables, like: Puzzles) -> TrainState:
        """The state before the first update, with the given weights."""
        return TrainState(
            updates=jnp.zeros((), jnp.int32),
            variables=jax.tree.map(jnp.copy, variables),
            average=jax.tree.map(jnp.copy, variables),
            optimizer=self.optimizer.init(variables["params"]),
            slots=free_slots(self.plan.network, like),
            clock=table.Clock.start(self.plan.network.table_rows),
        )

    def average(self, state: TrainState) -> Variables:
        """The moving average, with every row of the table up to date."""
        tables = (variables["table"]["rows"] for variables in (state.average, state.variables))
        missed = np.asarray(state.clock.now) - np.asarray(state.clock.rows)
        if not missed.any():
            return state.average
        rows = self._average_table(*tables, missed, self.settings.average.decay)
        return state.average | {"table": {"rows": rows}}

    def _initial_state(self, seed: Array, like: Puzzles) -> TrainState:
        return self.state_from(self.plan.network.initial_variables(seed), like)

    def _update(self, state: TrainState, batch: Batch, rates: Rates) -> tuple[TrainState, Metrics]:
        settings, old, count = self.settings, state.variables, state.updates + 1
        slots: Slots
        totals, slots = batch_gradients(self.plan, settings.halting, old, state.slots, batch, count)
        gradients = totals.gradients

        steps, optimizer = self.optimizer.update(
            gradients["params"], state.optimizer, old["params"]
        )
        params = optax.tree.add_scale(old["params"], rates.lr, steps)
        assert totals.rows is not None
        old_rows = table.read(old["table"]["rows"], totals.rows)
        rows = sign_descent(
            old_rows,
            gradients["table"]["rows"],
            totals.row_uses > 0,
            rates.table_lr,
            settings.optimizer.table_weight_decay,
        )
        new_table = table.write(old["table"]["rows"], totals.rows, rows)
        new = old | {"params": params, "table": {"rows": new_table}}

        rate = rates.average if settings.average.table else jnp.ones(())
        average_table, clock = table.average_rows(
            state.average["table"]["rows"],
            state.clock,
            totals.rows,
            old_rows,
            rows,
            rate,
            settings.average.decay,
        )
        average = state.average | {
            "params": optax.incremental_update(params, state.average["params"], rates.average),
            "table": {"rows": average_table},
        }
        norms = optax.tree.norm(gradients["params"]), optax.tree.norm((params, rows))
        metrics = Metrics(totals.by_segment, *norms)
        return TrainState(count, new, average, optimizer, slots, clock), metrics
