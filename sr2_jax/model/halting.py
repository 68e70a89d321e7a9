"""When a slot of the batch gives its puzzle up, and the losses that teach it when to."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from optax import sigmoid_binary_cross_entropy

from sr2_jax import settings


def draw_minimum_segments(
    rng: np.random.Generator, slots: int, n: int, halting: settings.Halting
) -> np.ndarray:
    """Exploration: now and then, a slot may not halt before a count drawn from 2 to N."""
    exploring = rng.random(slots) < halting.exploration
    return (exploring * rng.integers(min(2, n), n + 1, slots)).astype(np.int32)


def has_halted(rule: str, halt_logits: Array | None, done: Array, minimum: Array, n: int) -> Array:
    """Which slots take a new puzzle next, after `done` segments. All arrays are per slot."""
    if halt_logits is None:
        return done >= n
    bar = halt_logits[:, 1] if rule == "beats_continue" else 0
    return (done >= n) | ((halt_logits[:, 0] > bar) & (done >= minimum))


def halt_loss(halt_logits: Array, exact: Array) -> Array:
    """Halting should predict that every labelled cell is right."""
    return sigmoid_binary_cross_entropy(halt_logits[:, 0], exact.astype(jnp.float32))


def continue_loss(halt_logits: Array, next_logits: Array, last: Array) -> Array:
    """Continuing should predict the value of the next segment's better choice."""
    value = jnp.where(last, next_logits[:, 0], next_logits.max(-1))
    return sigmoid_binary_cross_entropy(halt_logits[:, 1], jax.nn.sigmoid(value))
