"""Says, before anything is compiled, when a run would take days or cannot fit this machine."""

import time

import jax
import jax.numpy as jnp

from sr2_jax.errors import UserError
from sr2_jax.mechanisms.memory import physical_bytes
from sr2_jax.model.cost import segment_flops, stored_bytes, update_flops
from sr2_jax.settings import Settings
from sr2_jax.steps.plan import Plan

DAY = 86_400
SLOWEST_MACHINE = 1e10  # FLOP/s. Work that even this does in a day needs no measuring.


def check_memory(plan: Plan, batch_size: int) -> None:
    """A lower bound. A CPU that runs out is killed by the system, with no word of why."""
    network, local = plan.network, len(plan.mesh.local_devices)
    shapes = jax.eval_shape(lambda: (network.initial_variables(0), network.blank_state(batch_size)))
    params, table, state = (
        sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(tree))
        for tree in (shapes[0]["params"], shapes[0]["table"], shapes[1])
    )
    table_share = 1 if plan.shardings["table"].is_fully_replicated else plan.mesh.size
    needs = {
        "model.width": 5 * params,  # With their gradients, two moments and average.
        "data.variants": 2 * table / table_share,
        "train.batch_size": state / plan.mesh.size,
        "model.m or compute.micro_batch": plan.micro_batch
        * stored_bytes(network)[network.kernels.remat],
    }
    stats = plan.mesh.local_devices[0].memory_stats()
    room = stats["bytes_limit"] if stats else physical_bytes() / local
    if sum(needs.values()) > room:
        raise UserError(
            f"This run needs at least {sum(needs.values()) / 1e9:,.1f} GB on each device, and one "
            f"has {room / 1e9:,.1f}. Lower {max(needs, key=lambda name: needs[name])}."
        )


def product_speed(plan: Plan) -> float:
    """FLOP/s in one large matrix product: more than any run reaches."""
    kernels = plan.network.kernels
    on_cpu = kernels.platform == "cpu"
    size, seconds = 1024 if on_cpu else 8192, []
    matrix = jnp.ones((size, size), kernels.operands)
    for _ in range(5):
        started = time.perf_counter()
        jnp.dot(matrix, matrix, preferred_element_type=kernels.activations).block_until_ready()
        seconds.append(time.perf_counter() - started)
    # One product already uses all of a CPU's cores.
    return 2 * size**3 / min(seconds) * (1 if on_cpu else plan.mesh.size)


def forecast(plan: Plan, settings: Settings, updates: int, test_puzzles: int) -> str | None:
    """A warning, if the remaining updates and the final scoring need more than a day."""
    training = updates * update_flops(plan.network, settings.halting, settings.train.batch_size)
    training = 0 if settings.train.minutes else training
    scoring = test_puzzles * settings.model.n * segment_flops(plan.network)
    if training + scoring < DAY * SLOWEST_MACHINE:
        return None
    per_day = DAY * product_speed(plan)
    if training + scoring < per_day:
        return None
    return (
        f"This run will take {(training + scoring) / per_day:,.1f} days or more on this machine, "
        f"{scoring / per_day:,.1f} of them to score {test_puzzles:,} puzzles (see eval.limit).\n"
        f"The laptop recipe learns in minutes: --config=configs/{settings.task}.py:laptop"
    )
