"""The jitted update: one segment, one optimizer step, and the moving average."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array
from jax.sharding import NamedSharding

from sr2_jax.mechanisms import devices
from sr2_jax.mechanisms.optimizers import make_optimizer, sign_descent
from sr2_jax.model.network import Variables
from sr2_jax.settings import Settings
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
    average: Any
    optimizer: Any
    slots: Any


class Metrics(NamedTuple):
    by_segment: Array  # See `Totals`.
    gradient_norm: Array
    weight_norm: Array  # After the step, so that a step which overflows shows at once.


class Updater:
    """`initial_state(seed, puzzles)` and `update(state, batch, rates)`, which consumes `state`."""

    def __init__(self, plan: Plan, settings: Settings) -> None:
        self.plan, self.settings = plan, settings
        self.optimizer = make_optimizer(settings.optimizer)
        everywhere = NamedSharding(plan.mesh, devices.REPLICATED)
        by_slot = NamedSharding(plan.mesh, devices.SHARDED)
        self.shardings = TrainState(everywhere, everywhere, everywhere, everywhere, by_slot)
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
        )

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
        rows = sign_descent(
            old["table"]["rows"],
            gradients["table"]["rows"],
            totals.row_uses > 0,
            rates.table_lr,
            settings.optimizer.table_weight_decay,
        )
        new = old | {"params": params, "table": {"rows": rows}}

        averaged = ("params", "table") if settings.average.table else ("params",)
        average = new | {
            name: optax.incremental_update(new[name], state.average[name], rates.average)
            for name in averaged
        }
        norms = optax.tree.norm(gradients["params"]), optax.tree.norm((params, rows))
        return TrainState(count, new, average, optimizer, slots), Metrics(totals.by_segment, *norms)
