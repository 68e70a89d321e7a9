"""One segment's loss and gradient over the global batch: micro-batches, devices, one all-reduce."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.flatten_util import ravel_pytree

from sr2_jax import settings
from sr2_jax.mechanisms import losses
from sr2_jax.mechanisms.devices import AXIS, REPLICATED, SHARDED
from sr2_jax.model import guessing, halting
from sr2_jax.model.network import Network, Variables
from sr2_jax.steps import table
from sr2_jax.steps.plan import Plan
from sr2_jax.steps.slots import Batch, Slots, refill

SEGMENT_METRICS = ("loss", "exact_accuracy", "cell_accuracy", "state_norm", "iterations")


class Totals(NamedTuple):
    """Sums over slots."""

    gradients: Variables  # "params" and "table", the latter for `rows` alone
    row_uses: Array  # Likewise.
    by_segment: Array  # (N, 1 + len(SEGMENT_METRICS)): the number of slots, then the metrics
    rows: Array | None = None  # Of the table: see `table.rows_in_use`.


def segment_loss(
    network: Network,
    rule: settings.Halting,
    variables: Variables,
    slots: Slots,
    batch: Batch,
    update: Array,
) -> tuple[Array, tuple[Slots, Array]]:
    """The summed loss; then the slots one segment on, and `by_segment`."""
    (tokens, targets, identifiers), n = slots.puzzles, network.model.n
    output = network.run(variables, slots.state, tokens, identifiers, slots.segment, slots.guess)
    done = slots.segment + 1
    answers, labels = output.logits.argmax(-1), targets[:, -1]
    exact = losses.is_exact(answers, labels)

    own_target = jnp.minimum(slots.segment, targets.shape[1] - 1)
    loss = losses.cell_loss(output.logits, targets[jnp.arange(len(targets)), own_target])
    if output.halt_logits is not None:
        loss += 0.5 * halting.halt_loss(output.halt_logits, exact)
    if output.halt_logits is not None and rule.rule == "beats_continue":
        frozen = jax.lax.stop_gradient((variables, output.state))
        due = update % rule.continue_every == 0
        ahead = jax.lax.cond(
            due,
            lambda: network.run(*frozen, tokens, identifiers, done).halt_logits,
            lambda: jnp.zeros((len(done), 2)),
        )
        loss += 0.5 * due * halting.continue_loss(output.halt_logits, ahead, done >= n)

    z = output.state[network.method.output].astype(jnp.float32)
    state_norm = jnp.sqrt(jnp.square(z).mean((1, 2)))
    metrics = loss, exact, losses.cell_accuracy(answers, labels), state_norm, output.iterations
    by_segment = jax.ops.segment_sum(
        jnp.stack([jnp.ones_like(loss), *metrics], 1), slots.segment, n
    )

    guess = slots.guess
    if guess is not None:
        guess = guessing.draw_guess(output.logits, done, batch.chance)
        guess = guessing.corrected(guess, labels, batch.hinted)
    halted = done >= jnp.minimum(n, batch.maximum_segments)
    if output.halt_logits is not None:
        free_to = done >= batch.minimum_segments
        halted |= free_to & halting.wants_to_halt(rule.rule, output.halt_logits)
    after = Slots(slots.puzzles, output.state, jnp.where(halted, 0, done), guess)
    return loss.sum(), (after, by_segment)


def batch_gradients(
    plan: Plan,
    rule: settings.Halting,
    variables: Variables,
    slots: Slots,
    batch: Batch,
    update: Array,
) -> tuple[Totals, Slots]:
    """Refills the free slots and runs one segment. The gradients are of the batch's mean loss."""
    network, batch_size = plan.network, len(slots.segment)
    slots = refill(slots, batch.puzzles)
    puzzles = slots.puzzles
    # The network is shown a table of the batch's rows alone.
    rows, places = table.rows_in_use(puzzles.identifiers, network.table_rows)
    variables = variables | {"table": {"rows": table.read(variables["table"]["rows"], rows)}}
    slots = slots._replace(puzzles=puzzles._replace(identifiers=places))

    def micro_batch(
        variables: Variables, update: Array, slots: Slots, batch: Batch
    ) -> tuple[Totals, Slots]:
        def mean_loss(trained: Variables) -> tuple[Array, tuple]:
            loss, rest = segment_loss(network, rule, variables | trained, slots, batch, update)
            return loss / batch_size, rest

        trained = {name: variables[name] for name in ("params", "table")}
        gradients, (after, by_segment) = jax.grad(mean_loss, has_aux=True)(trained)
        row_uses = jnp.zeros(len(rows)).at[slots.puzzles.identifiers].add(1)
        return Totals(gradients, row_uses, by_segment), after

    def on_device(
        variables: Variables, update: Array, slots: Slots, batch: Batch
    ) -> tuple[Totals, Slots]:
        def accumulate(index: Array, carry: tuple[Totals, Slots]) -> tuple[Totals, Slots]:
            totals, slots = carry
            first = index * plan.micro_batch
            part = jax.tree.map(
                lambda a: jax.lax.dynamic_slice_in_dim(a, first, plan.micro_batch), (slots, batch)
            )
            more, after = micro_batch(variables, update, *part)
            # In place: a Maze batch's state is 1.4 GB.
            slots = jax.tree.map(
                lambda a, new: jax.lax.dynamic_update_slice_in_dim(a, new, first, 0), slots, after
            )
            return jax.tree.map(jnp.add, totals, more), slots

        zeros = Totals(
            {name: jax.tree.map(jnp.zeros_like, variables[name]) for name in ("params", "table")},
            jnp.zeros(len(rows)),
            jnp.zeros((network.model.n, 1 + len(SEGMENT_METRICS))),
        )
        count = len(slots.segment) // plan.micro_batch
        totals, slots = jax.lax.fori_loop(0, count, accumulate, (zeros, slots))
        flat, unflatten = ravel_pytree(totals)
        return unflatten(jax.lax.psum(flat, AXIS)), slots

    # With check_vma on, JAX puts an all-reduce of its own inside the backward scan, M times over.
    totals, slots = jax.shard_map(
        on_device,
        mesh=plan.mesh,
        in_specs=(REPLICATED, REPLICATED, SHARDED, SHARDED),
        out_specs=(REPLICATED, SHARDED),
        check_vma=False,
    )(variables, update, slots, batch)
    return totals._replace(rows=rows), slots._replace(puzzles=puzzles)
