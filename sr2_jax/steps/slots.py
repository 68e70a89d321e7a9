"""The training batch as slots, each with its own puzzle, state and count of segments.

Without halting or a curriculum all slots run N segments in step, and so take a new batch together.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from sr2_jax.model.network import Network
from sr2_jax.model.recurrence import State, where_slots


class Puzzles(NamedTuple):
    tokens: Any  # (B, cells)
    targets: Any  # (B, 1 or N, cells): one for all segments, or one each. The last is the answer.
    identifiers: Any  # (B,): rows of the puzzle table


class Batch(NamedTuple):
    """What an update is offered. Only the slots that are free take their row."""

    puzzles: Puzzles
    minimum_segments: Any  # (B,): exploration's floor on halting
    maximum_segments: Any  # (B,): N, or the curriculum's limit
    chance: Any  # (B,): uniform, for the slot's guess
    hinted: Any  # (B,): whether that guess is put right


class Slots(NamedTuple):
    puzzles: Puzzles
    state: State
    segment: Array  # (B,): the next one to run; 0 marks a free slot
    guess: Array | None  # (B, cells): for the next segment


def free_slots(network: Network, like: Puzzles) -> Slots:
    size = len(like.tokens)
    puzzles = jax.tree.map(lambda rows: jnp.zeros(rows.shape, rows.dtype), like)
    segment = jnp.zeros(size, jnp.int32)
    return Slots(puzzles, network.blank_state(size), segment, network.no_guess(size))


def refill(slots: Slots, offered: Puzzles) -> Slots:
    free = slots.segment == 0
    puzzles = jax.tree.map(lambda new, old: where_slots(free, new, old), offered, slots.puzzles)
    return slots._replace(puzzles=puzzles)
