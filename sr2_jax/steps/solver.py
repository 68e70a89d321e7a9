"""The jitted solver. Each device works through a queue of puzzles with a fixed number of slots.

A puzzle leaves its slot after `segments` segments, or earlier once it has settled, and the next one
takes its place. The queue's length, `segments` and `confidence` are arguments of the one program.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sr2_jax.mechanisms import losses
from sr2_jax.mechanisms.devices import AXIS, REPLICATED, SHARDED, compiler_options
from sr2_jax.model.network import Variables
from sr2_jax.model.recurrence import State
from sr2_jax.steps.plan import Plan

# A device's queue holds this many puzzles for each slot, so that slots are seldom idle.
QUEUE_DEPTH = 64
NEVER = float("inf")  # A confidence that no puzzle reaches.


class Solved(NamedTuple):
    answers: Any  # (P, cells)
    loss: Any  # (P,)
    segments: Any  # (P,)


class _Work(NamedTuple):
    puzzle: Array  # (slots,): places in the queue; past its end, the slot is idle
    segment: Array  # (slots,)
    state: State
    taken: Array  # Places handed out so far.
    solved: Solved


def has_settled(logits: Array, confidence: Array) -> Array:
    """The network's own signal: in every cell, its answer has at least this probability."""
    return losses.log_stablemax(logits).max(-1).min(-1) >= jnp.log(confidence)


class Solver:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.width = plan.mesh.size * plan.micro_batch  # Puzzles in work at once.
        self.capacity = QUEUE_DEPTH * self.width
        self.program = jax.jit(
            jax.shard_map(
                self._on_device,
                mesh=plan.mesh,
                in_specs=(REPLICATED, SHARDED, REPLICATED, REPLICATED, REPLICATED),
                out_specs=SHARDED,
                check_vma=False,
            ),
            compiler_options=compiler_options(plan.network.kernels.platform),
        )

    def __call__(
        self,
        variables: Variables,
        tokens: np.ndarray,
        labels: np.ndarray,
        identifiers: np.ndarray,
        segments: int,
        confidence: float = NEVER,
    ) -> Solved:
        """Answers up to `capacity` puzzles. The labels serve the loss alone."""
        count, devices = len(tokens), self.plan.mesh.size
        # Dealt out like cards, so that a short queue still keeps every device busy.
        places = (
            np.arange(count) % devices * (self.capacity // devices) + np.arange(count) // devices
        )

        def dealt(rows: np.ndarray) -> np.ndarray:
            queue = np.zeros((self.capacity, *rows.shape[1:]), rows.dtype)
            queue[places] = rows
            return queue

        queue = dealt(tokens), dealt(labels), dealt(identifiers)
        solved = self.program(variables, queue, count, segments, np.float32(confidence))
        return Solved(*(np.asarray(rows)[places] for rows in solved))

    def _on_device(
        self, variables: Variables, queue: tuple, count: Array, segments: Array, confidence: Array
    ) -> Solved:
        network, slots, devices = self.plan.network, self.plan.micro_batch, self.plan.mesh.size
        length = (count - jax.lax.axis_index(AXIS) + devices - 1) // devices
        room = len(queue[0])

        def advance(work: _Work) -> _Work:
            tokens, labels, identifiers = (rows.at[work.puzzle].get(mode="clip") for rows in queue)
            output = network.run(variables, work.state, tokens, identifiers, work.segment)
            done = work.segment + 1
            leaving = (done >= segments) | has_settled(output.logits, confidence)

            answers = output.logits.argmax(-1).astype(tokens.dtype)
            latest = Solved(answers, losses.cell_loss(output.logits, labels), done)
            solved = jax.tree.map(
                lambda rows, new: rows.at[work.puzzle].set(new, mode="drop"), work.solved, latest
            )
            puzzle = jnp.where(leaving, work.taken + jnp.cumsum(leaving) - 1, work.puzzle)
            taken = work.taken + leaving.sum()
            return _Work(puzzle, jnp.where(leaving, 0, done), output.state, taken, solved)

        unsolved = Solved(jnp.zeros_like(queue[0]), jnp.zeros(room), jnp.zeros(room, jnp.int32))
        first = jnp.arange(slots)
        work = _Work(first, 0 * first, network.blank_state(slots), jnp.int32(slots), unsolved)
        return jax.lax.while_loop(lambda work: (work.puzzle < length).any(), advance, work).solved
