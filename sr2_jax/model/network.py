"""The whole network: tokens to x, one segment of the recurrence, and the heads."""

import math
from typing import Any, NamedTuple

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array

from sr2_jax import settings
from sr2_jax.geometry import Geometry
from sr2_jax.mechanisms.kernels import Kernels
from sr2_jax.mechanisms.products import linear
from sr2_jax.mechanisms.swiglu import fan_in_normal
from sr2_jax.model.methods import Method
from sr2_jax.model.recurrence import Recurrence, State, where_slots
from sr2_jax.model.symbols import cell_logits, relative_tokens

# "params" are trained by the optimizer, the puzzle "table" by its own rule, and "start" never.
Variables = dict[str, Any]
INITIAL_HALT_LOGIT = -5.0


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
    geometry: Geometry | None = None
    symbols: range = range(0)  # The tokens that share their weights, with `model.symbols`.
    pixels: bool = False  # Whether the `cells` are a square RGB picture, with one label.

    @property
    def positions(self) -> int:
        if self.pixels:
            return self.model.prefix + self.cells // (3 * self.model.patch**2)
        return self.model.prefix + self.cells * max(1, len(self.symbols))

    @property
    def answer_cells(self) -> int:
        return 1 if self.pixels else self.cells

    @nn.compact
    def __call__(
        self,
        state: State,
        tokens: Array,
        identifiers: Array,
        segment: Array,
        guess: Array | None = None,
    ) -> Output:
        """One segment. A slot whose `segment`, (B,), is 0 starts afresh, whatever its state."""
        chex.assert_shape(tokens, (len(segment), self.cells))
        x = self._input(tokens, identifiers)
        fed_back = None if guess is None else self._embed("guess", guess, without_padding=True)
        state = {
            name: where_slots(segment == 0, jnp.broadcast_to(self._start(name), x.shape), z)
            for name, z in state.items()
        }
        state, iterations = Recurrence(
            self.method, self.model, self.kernels, self.geometry, name="recurrence"
        )(state, x, segment, fed_back)

        z = state[self.method.output]
        return Output(state, self._head(z), self._halt(z) if self.halting else None, iterations)

    @nn.nowrap
    def _input(self, tokens: Array, identifiers: Array) -> Array:
        """x = √d · [the puzzle's row of the table; zeros for the rest of the prefix; tokens]."""
        width = self.model.width
        x = self._patches(tokens) if self.pixels else self._embed("embedding", tokens)
        table = self.variable("table", "rows", jnp.zeros, (self.table_rows, width)).value
        row = width**0.5 * table[identifiers, None].astype(x.dtype)
        x = jnp.concatenate([row, x[:, 1:]], axis=1) if self.model.prefix else x + row
        if self.model.learned_positions:
            places = self.param("positions", lambda key: fan_in_normal(key, x.shape[:0:-1]).T)
            x = 0.5**0.5 * (x + width**0.5 * places.astype(x.dtype))
        return x

    @nn.nowrap
    def _patches(self, pixels: Array) -> Array:
        patch = self.model.patch
        across = math.isqrt(self.cells // 3) // patch
        patches = pixels.reshape(-1, across, patch, across, 3 * patch).swapaxes(2, 3)
        values = patches.reshape(len(pixels), across**2, -1).astype(self.kernels.activations)
        weight = self.param("embedding", fan_in_normal, (values.shape[-1], self.model.width))
        embedded = linear(values / 64 - 2, weight, self.kernels)  # About deviation 1.
        return jnp.pad(embedded, ((0, 0), (self.model.prefix, 0), (0, 0)))

    @nn.nowrap
    def _embed(self, name: str, tokens: Array, without_padding: bool = False) -> Array:
        """(B, cells) to (B, L, d), with zeros in the prefix."""
        width, kinds = self.model.width, self.vocabulary
        if self.symbols:
            tokens, kinds = relative_tokens(tokens, self.symbols), self.symbols.start + 2
        embedding = self.param(name, lambda key: fan_in_normal(key, (width, kinds)).T)
        # As a product, since a lookup's gradient is a scatter onto a handful of contended rows.
        one_hot = jax.nn.one_hot(tokens, kinds, dtype=self.kernels.activations)
        one_hot *= (tokens != 0)[..., None] if without_padding else 1
        cells = width**0.5 * linear(one_hot, embedding, self.kernels)
        return jnp.pad(cells, ((0, 0), (self.model.prefix, 0), (0, 0)))

    @nn.nowrap
    def _head(self, z: Array) -> Array:
        outputs = 1 if self.symbols else self.vocabulary
        head = self.param("head", fan_in_normal, (self.model.width, outputs))
        scores = linear(z, head, self.kernels)[:, self.model.prefix :].astype(jnp.float32)
        if self.pixels:
            return scores.mean(1, keepdims=True)
        return cell_logits(scores, self.symbols) if self.symbols else scores

    @nn.nowrap
    def _start(self, name: str) -> Array:
        def draw() -> Array:
            return fan_in_normal(self.make_rng("params"), (1, self.model.width))[0]

        return self.variable("start", name, draw).value.astype(self.kernels.activations)

    @nn.nowrap
    def _halt(self, z: Array) -> Array:
        zeros, low = nn.initializers.zeros, nn.initializers.constant(INITIAL_HALT_LOGIT)
        head = nn.Dense(2, kernel_init=zeros, bias_init=low, name="halt")
        if self.model.mixer != "geometry":
            return head(z[:, 0].astype(jnp.float32))
        # With no position that sees the whole puzzle, a soft minimum: one objection is enough.
        # It starts at even odds.
        votes = head(z.astype(jnp.float32)).mT
        return math.log(z.shape[1]) - INITIAL_HALT_LOGIT - jax.nn.logsumexp(-votes, axis=-1)

    @nn.nowrap
    def blank_state(self, batch_size: int) -> State:
        shape = (batch_size, self.positions, self.model.width)
        return {name: jnp.zeros(shape, self.kernels.activations) for name in self.method.states}

    @nn.nowrap
    def no_guess(self, batch_size: int) -> Array | None:
        return jnp.zeros((batch_size, self.cells), jnp.uint16) if self.model.guesses else None

    @nn.nowrap
    def initial_variables(self, seed: Array | int) -> Variables:
        zero = jnp.zeros(1, jnp.int32)
        tokens = jnp.zeros((1, self.cells), jnp.int32)
        inputs = self.blank_state(1), tokens, zero, zero, self.no_guess(1)
        return dict(self.init(jax.random.key(seed), *inputs))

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
