"""One segment of any method: the paper's equations 4, 7 and 8.

reflection        z ← f(z + x)    (4)
self-refinement   z ← f(z + 0)    (7)
alignment         a loss on g(z) after M iterations; no gradient passes it    (8)
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sr2_jax import settings
from sr2_jax.geometry import Geometry
from sr2_jax.mechanisms.kernels import Kernels
from sr2_jax.mechanisms.layers import Block
from sr2_jax.model.methods import Method, Phase

State = dict[str, Array]  # Each (B, L, d).


def where_slots(chosen: Array, new: Array, old: Array) -> Array:
    """`new` in the slots of the batch that `chosen`, (B,), marks, and `old` in the others."""
    return jnp.where(chosen.reshape(-1, *[1] * (new.ndim - 1)), new, old)


class Stack(nn.Module):
    """f: `model.blocks` blocks in a row. SR² has one."""

    model: settings.Model
    kernels: Kernels
    geometry: Geometry | None

    @nn.compact
    def __call__(self, h: Array) -> Array:
        block = self.model.block or Block
        for index in range(self.model.blocks):
            h = block(self.model, self.kernels, self.geometry, name=f"block{index}")(h)
        return h


class Recurrence(nn.Module):
    method: Method
    model: settings.Model
    kernels: Kernels
    geometry: Geometry | None

    @nn.compact
    def __call__(
        self, state: State, x: Array, segment: Array, guess: Array | None = None
    ) -> tuple[State, Array]:
        """Runs each slot's `segment`, (B,). Returns the state, and the iterations each slot ran."""
        stacks = {
            name: Stack(self.model, self.kernels, self.geometry, name=name)
            for name in self.method.stacks
        }
        iterations = jnp.zeros(len(x), jnp.int32)
        if self.is_initializing():
            for stack in stacks.values():
                stack(x)
            return state, iterations

        state = jax.lax.stop_gradient(state)  # (8): the previous segment ended in an alignment.
        if guess is not None:
            state[self.method.output] += where_slots(segment > 0, guess, jnp.zeros_like(guess))
        reflecting = self._reflecting(segment)
        x = where_slots(reflecting, x, jnp.zeros_like(x))  # (4) with x, (7) without.
        for phase in self.method.phases:
            if phase.times:
                z, ran = self._run(phase, stacks[phase.stack], state | {"x": x}, reflecting)
                state = state | {phase.writes: z if phase.gradient else jax.lax.stop_gradient(z)}
                iterations += ran
        return state, iterations

    @nn.nowrap
    def _reflecting(self, segment: Array) -> Array:
        if self.method.reflections == "every":
            return jnp.ones(segment.shape, bool)
        n = self.model.n
        return (
            segment[:, None] == np.flatnonzero([self.method.reflects(s, n) for s in range(n)])
        ).any(1)

    @nn.nowrap
    def _run(
        self, phase: Phase, stack: Stack, inputs: State, reflecting: Array
    ) -> tuple[Array, Array]:
        """The phase, in the slots that it applies to. With no such slot it costs nothing."""
        if phase.during == "always":
            return iterate(stack, phase, inputs)
        active = reflecting == (phase.during == "reflection")
        skipped = inputs[phase.writes], jnp.zeros(len(active), jnp.int32)
        z, ran = nn.cond(
            active.any(), lambda f: iterate(f, phase, inputs), lambda f: skipped, stack
        )
        return where_slots(active, z, skipped[0]), active * ran


def iterate(stack: Stack, phase: Phase, inputs: State) -> tuple[Array, Array]:
    """Scans the phase. With a tolerance, a slot stands still once its state has converged."""
    tolerance, kernels = stack.model.tolerance, stack.kernels
    # All that the phase reads but does not write is the same in each iteration.
    fixed = [inputs[name] for name in phase.reads if name != phase.writes]
    drive = [sum(fixed[1:], fixed[0])] if fixed else []

    def iteration(f: Stack, carry: tuple[Array, Array]) -> tuple[tuple[Array, Array], Array]:
        z, moving = carry
        terms = [z, *drive] if phase.writes in phase.reads else drive
        new = f(sum(terms[1:], terms[0]))
        if not tolerance:
            return (new, moving), moving
        change = jnp.sqrt(jnp.square((new - z).astype(jnp.float32)).mean((1, 2)))
        return (where_slots(moving, new, z), moving & (change >= tolerance)), moving

    scan = nn.scan(
        nn.remat(iteration, prevent_cse=kernels.unroll > 1) if kernels.remat else iteration,
        variable_broadcast="params",
        length=phase.times,
        unroll=kernels.unroll,
        check_constancy_invariants=False,  # The check traces the body a second time.
    )
    start = inputs[phase.writes]
    (z, _), moved = scan(stack, (start, jnp.ones(len(start), bool)))
    return z, moved.sum(0, dtype=jnp.int32)
