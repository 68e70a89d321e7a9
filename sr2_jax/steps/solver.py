"""The jitted solver. Each device works through a queue of puzzles with a fixed number of slots.

A puzzle leaves its slot after `segments` segments, or earlier once it has settled, and the next one
takes its place. The queue's length and the `Attempt` are arguments of the one program.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import NamedSharding

from sr2_jax.mechanisms import losses
from sr2_jax.mechanisms.devices import AXIS, REPLICATED, SHARDED, compiler_options
from sr2_jax.model.guessing import draw_guess
from sr2_jax.model.network import Network, Output, Variables
from sr2_jax.model.recurrence import State
from sr2_jax.steps.plan import Plan

# A device's queue holds this many puzzles for each slot, so that slots are seldom idle.
QUEUE_DEPTH = 64
NEVER = float("inf")  # A confidence that no puzzle reaches.


class Attempt(NamedTuple):
    segments: Any
    early_exit: Any = NEVER  # The confidence at which a puzzle leaves sooner.
    noise: Any = 0.0  # Its deviation, added to the state between segments.
    seed: Any = 0  # Of the noise and the guesses. With 0 there is neither.


class Solved(NamedTuple):
    answers: Any  # (P, cells)
    loss: Any  # (P,)
    segments: Any  # (P,)
    confidence: Any  # (P,)


class _Work(NamedTuple):
    puzzle: Array  # (slots,): places in the queue; past its end, the slot is idle
    segment: Array  # (slots,)
    state: State
    guess: Array | None
    taken: Array  # Places handed out so far.
    solved: Solved


def confidence(output: Output) -> Array:
    """The network's own signal that its answer is right.

    That is its halting head or, without one, its answer's probability in the least certain cell.
    """
    if output.halt_logits is not None:
        return jax.nn.sigmoid(output.halt_logits[:, 0])
    return jnp.exp(losses.log_stablemax(output.logits).max(-1).min(-1))


def _carried(
    output: Output, segment: Array, guess: Array | None, attempt: Attempt
) -> tuple[State, Array | None]:
    """The next segment's state and guess. The draws depend on the seed and the segment alone."""

    def shaken() -> tuple[State, Array | None]:
        keys = jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(attempt.seed), segment)

        def noisy(z: Array) -> Array:
            noise = jax.vmap(lambda key: jax.random.normal(key, z.shape[1:]))(keys)
            return z + (attempt.noise * noise).astype(z.dtype)

        state = jax.lax.cond(
            attempt.noise > 0, partial(jax.tree.map, noisy), lambda z: z, output.state
        )
        if guess is None:
            return state, None
        return state, draw_guess(output.logits, segment + 1, jax.vmap(jax.random.uniform)(keys))

    return jax.lax.cond(attempt.seed != 0, shaken, lambda: (output.state, guess))


@partial(jax.jit, static_argnums=(0, 1))
def replay(
    network: Network, n: int, variables: Variables, tokens: Array, rows: Array, attempt: Attempt
) -> tuple[Array, Array]:
    """An attempt's logits and confidence after each of n segments."""

    def step(carry: tuple, index: Array) -> tuple[tuple, tuple[Array, Array]]:
        (state, guess), segment = carry, jnp.full(len(tokens), index)
        output = network.run(variables, state, tokens, rows, segment, guess)
        return _carried(output, segment, guess, attempt), (output.logits, confidence(output))

    blank = network.blank_state(len(tokens)), network.no_guess(len(tokens))
    return jax.lax.scan(step, blank, jnp.arange(n))[1]


class Solver:
    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.width = plan.mesh.size * plan.micro_batch  # Puzzles in work at once.
        self.capacity = QUEUE_DEPTH * self.width
        self.program = jax.jit(
            self._solve,
            out_shardings=NamedSharding(plan.mesh, REPLICATED),  # Every host reads them all.
            compiler_options=compiler_options(plan.network.kernels.platform),
        )

    def __call__(
        self,
        variables: Variables,
        tokens: np.ndarray,
        labels: np.ndarray,
        identifiers: np.ndarray,
        attempt: Attempt,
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
        segments, early_exit, noise, seed = attempt
        attempt = Attempt(segments, np.float32(early_exit), np.float32(noise), seed)
        solved = self.program(variables, queue, count, attempt)
        return Solved(*(np.asarray(rows)[places] for rows in solved))

    def _solve(self, variables: Variables, queue: tuple, count: Array, attempt: Attempt) -> Solved:
        """Each puzzle takes its row of a large table along, so that no device needs them all."""
        tokens, labels, identifiers = queue
        rows, by_puzzle = variables["table"]["rows"], self.plan.network.table_rows > 1
        if by_puzzle:
            rows = rows[identifiers]
            identifiers = jnp.arange(len(rows)) % (len(rows) // self.plan.mesh.size)
        specs = dict.fromkeys(variables, REPLICATED) | {"table": (REPLICATED, SHARDED)[by_puzzle]}
        return jax.shard_map(
            self._on_device,
            mesh=self.plan.mesh,
            in_specs=(specs, SHARDED, REPLICATED, REPLICATED),
            out_specs=SHARDED,
            check_vma=False,
        )(variables | {"table": {"rows": rows}}, (tokens, labels, identifiers), count, attempt)

    def _on_device(
        self, variables: Variables, queue: tuple, count: Array, attempt: Attempt
    ) -> Solved:
        network, slots, devices = self.plan.network, self.plan.micro_batch, self.plan.mesh.size
        length = (count - jax.lax.axis_index(AXIS) + devices - 1) // devices
        room = len(queue[0])

        def advance(work: _Work) -> _Work:
            tokens, labels, identifiers = (rows.at[work.puzzle].get(mode="clip") for rows in queue)
            output = network.run(
                variables, work.state, tokens, identifiers, work.segment, work.guess
            )
            done, sure = work.segment + 1, confidence(output)
            leaving = (done >= attempt.segments) | (sure >= attempt.early_exit)

            answers = output.logits.argmax(-1).astype(labels.dtype)
            latest = Solved(answers, losses.cell_loss(output.logits, labels), done, sure)
            solved = jax.tree.map(
                lambda rows, new: rows.at[work.puzzle].set(new, mode="drop"), work.solved, latest
            )
            puzzle = jnp.where(leaving, work.taken + jnp.cumsum(leaving) - 1, work.puzzle)
            taken = work.taken + leaving.sum()
            state, guess = _carried(output, work.segment, work.guess, attempt)
            return _Work(puzzle, jnp.where(leaving, 0, done), state, guess, taken, solved)

        zeros, first = jnp.zeros(room), jnp.arange(slots)
        unsolved = Solved(jnp.zeros_like(queue[1]), zeros, zeros.astype(jnp.int32), zeros)
        blank = network.blank_state(slots), network.no_guess(slots)
        work = _Work(first, 0 * first, *blank, jnp.int32(slots), unsolved)
        return jax.lax.while_loop(lambda work: (work.puzzle < length).any(), advance, work).solved
