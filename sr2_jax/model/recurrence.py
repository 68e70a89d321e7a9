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
Iterated = tuple[Array, Array, Array | None]  # The state, the iterations run, and each one's state.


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
        own_count = self.model.high_blocks if self.name == "high" else 0
        for index in range(own_count or self.model.blocks):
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
        """Runs each slot's `segment`, (B,). Returns the state, and the iterations each slot ran.

        If "intermediates" is mutable, each phase sows its state after each iteration there.
        """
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
                z, ran, each = self._run(phase, stacks[phase.stack], state | {"x": x}, reflecting)
                self.sow("intermediates", "states", each)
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
    def _run(self, phase: Phase, stack: Stack, inputs: State, reflecting: Array) -> Iterated:
        """The phase, in the slots that it applies to. With no such slot it costs nothing."""
        if phase.during == "always":
            return iterate(stack, phase, inputs)
        active = reflecting == (phase.during == "reflection")
        old = inputs[phase.writes]
        unchanged = jnp.stack([old] * phase.times) if _is_watched(stack) else None
        skipped = old, jnp.zeros(len(active), jnp.int32), unchanged
        z, ran, each = nn.cond(
            active.any(), lambda f: iterate(f, phase, inputs), lambda f: skipped, stack
        )
        return where_slots(active, z, old), active * ran, each


def _is_watched(stack: Stack) -> bool:
    return stack.is_mutable_collection("intermediates")


def iterate(stack: Stack, phase: Phase, inputs: State) -> Iterated:
    """Scans the phase. With a tolerance, a slot stands still once its state has converged."""
    tolerance, kernels, watched = stack.model.tolerance, stack.kernels, _is_watched(stack)
    # All that the phase reads but does not write is the same in each iteration.
    fixed = [inputs[name] for name in phase.reads if name != phase.writes]
    drive = [sum(fixed[1:], fixed[0])] if fixed else []

    def iteration(f: Stack, carry: tuple[Array, Array]) -> tuple[tuple[Array, Array], tuple]:
        z, moving = carry
        terms = [z, *drive] if phase.writes in phase.reads else drive
        new = f(sum(terms[1:], terms[0]))
        still_moving = moving
        if tolerance:
            change = jnp.sqrt(jnp.square((new - z).astype(jnp.float32)).mean((1, 2)))
            new, still_moving = where_slots(moving, new, z), moving & (change >= tolerance)
        return (new, still_moving), (moving, new if watched else None)

    scan = nn.scan(
        nn.remat(iteration, prevent_cse=kernels.unroll > 1) if kernels.remat else iteration,
        variable_broadcast="params",
        length=phase.times,
        unroll=kernels.unroll,
        check_constancy_invariants=False,  # The check traces the body a second time.
    )
    start = inputs[phase.writes]
    (z, _), (moved, each) = scan(stack, (start, jnp.ones(len(start), bool)))
    return z, moved.sum(0, dtype=jnp.int32), each
