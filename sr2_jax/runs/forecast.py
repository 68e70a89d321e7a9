"""Says, before anything is compiled, when a run would take days on this machine."""

import time

import jax.numpy as jnp

from sr2_jax.model.cost import segment_flops, update_flops
from sr2_jax.settings import Settings
from sr2_jax.steps.plan import Plan

DAY = 86_400
SLOWEST_MACHINE = 1e10  # FLOP/s. Work that even this does in a day needs no measuring.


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
