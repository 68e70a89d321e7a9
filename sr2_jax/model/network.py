"""The whole network: tokens to x, one segment of the recurrence, and the heads."""

from collections.abc import Callable
from typing import Any, NamedTuple

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sr2_jax import settings
from sr2_jax.mechanisms.kernels import Kernels
from sr2_jax.mechanisms.layers import fan_in_normal
from sr2_jax.mechanisms.products import linear
from sr2_jax.model.methods import Method
from sr2_jax.model.recurrence import Recurrence, State, where_slots

# "params" are trained by the optimizer, the puzzle "table" by its own rule, and "start" never.
Variables = dict[str, Any]


class Output(NamedTuple):
    state: State
    logits: Array  # (B, cells, vocabulary), float32
    halt_logits: Array | None  # (B, 2): halt, continue
    iterations: Array  # (B,)


class Network(nn.Module):
    method: Method
    model: settings.Model
    vocabulary: int
    cells: int
    table_rows: int = 1
    halting: bool = False
    kernels: Kernels = Kernels()
    relations: Callable[[int], np.ndarray] | None = None

    @property
    def positions(self) -> int:
        return self.model.prefix + self.cells

    @nn.compact
    def __call__(self, state: State, tokens: Array, identifiers: Array, segment: Array) -> Output:
        """One segment. A slot whose `segment`, (B,), is 0 starts afresh, whatever its state."""
        chex.assert_shape(tokens, (len(segment), self.cells))
        x = self._embed(tokens, identifiers)
        state = {
            name: where_slots(segment == 0, jnp.broadcast_to(self._start(name), x.shape), z)
            for name, z in state.items()
        }
        state, iterations = Recurrence(
            self.method, self.model, self.kernels, self.relations, name="recurrence"
        )(state, x, segment)

        z = state[self.method.output]
        head = self.param("head", fan_in_normal, (self.model.width, self.vocabulary))
        logits = linear(z, head, self.kernels)[:, self.model.prefix :].astype(jnp.float32)
        halt_logits = self._halt(z[:, 0]) if self.halting else None
        return Output(state, logits, halt_logits, iterations)

    @nn.nowrap
    def _embed(self, tokens: Array, identifiers: Array) -> Array:
        """x = √d · [the puzzle's row of the table; zeros for the rest of the prefix; tokens]."""
        width = self.model.width
        embedding = self.param(
            "embedding", lambda key: fan_in_normal(key, (width, self.vocabulary)).T
        )
        table = self.variable("table", "rows", jnp.zeros, (self.table_rows, width)).value
        prefix = jnp.pad(table[identifiers, None], ((0, 0), (0, self.model.prefix - 1), (0, 0)))
        # As a product, since a lookup's gradient is a scatter onto a handful of contended rows.
        one_hot = jax.nn.one_hot(tokens, self.vocabulary, dtype=self.kernels.activations)
        cells = linear(one_hot, embedding, self.kernels)
        return width**0.5 * jnp.concatenate([prefix.astype(cells.dtype), cells], axis=1)

    @nn.nowrap
    def _start(self, name: str) -> Array:
        def draw() -> Array:
            return fan_in_normal(self.make_rng("params"), (1, self.model.width))[0]

        return self.variable("start", name, draw).value.astype(self.kernels.activations)

    @nn.nowrap
    def _halt(self, z: Array) -> Array:
        zeros, low = nn.initializers.zeros, nn.initializers.constant(-5.0)
        return nn.Dense(2, kernel_init=zeros, bias_init=low, name="halt")(z.astype(jnp.float32))

    @nn.nowrap
    def blank_state(self, batch_size: int) -> State:
        shape = (batch_size, self.positions, self.model.width)
        return {name: jnp.zeros(shape, self.kernels.activations) for name in self.method.states}

    @nn.nowrap
    def initial_variables(self, seed: Array | int) -> Variables:
        zero = jnp.zeros(1, jnp.int32)
        tokens = jnp.zeros((1, self.cells), jnp.int32)
        return dict(self.init(jax.random.key(seed), self.blank_state(1), tokens, zero, zero))

    @nn.nowrap
    def trace(self, variables: Variables, tokens: Array, identifiers: Array, n: int) -> Array:
        """Logits after each of n segments, (n, B, cells, vocabulary)."""

        def segment(state: State, index: Array) -> tuple[State, Array]:
            output = self.run(variables, state, tokens, identifiers, jnp.full(len(tokens), index))
            return output.state, output.logits

        return jax.lax.scan(segment, self.blank_state(len(tokens)), jnp.arange(n))[1]

    @nn.nowrap
    def run(self, variables: Variables, *arguments: Any) -> Output:
        """`apply`, with its result's type."""
        output = self.apply(variables, *arguments)
        assert isinstance(output, Output)
        return output


def count_parameters(variables: Variables) -> int:
    """As the paper counts: without the puzzle table and the starting state."""
    return sum(weight.size for weight in jax.tree.leaves(variables["params"]))
