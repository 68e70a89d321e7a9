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


def draw_maximum_segments(rng: np.random.Generator, slots: int, n: int, share: float) -> np.ndarray:
    """The depth curriculum, `share` of the way through: a limit that grows from 2 to N."""
    limit = min(n, 2 + int(share * n))
    return rng.integers(n if share >= 1 else (limit + 1) // 2, limit + 1, slots, np.int32)


def wants_to_halt(rule: str, halt_logits: Array) -> Array:
    return halt_logits[:, 0] > (halt_logits[:, 1] if rule == "beats_continue" else 0)


def halt_loss(halt_logits: Array, exact: Array) -> Array:
    """Halting should predict that every labelled cell is right."""
    return sigmoid_binary_cross_entropy(halt_logits[:, 0], exact.astype(jnp.float32))


def continue_loss(halt_logits: Array, next_logits: Array, last: Array) -> Array:
    """Continuing should predict the value of the next segment's better choice."""
    value = jnp.where(last, next_logits[:, 0], next_logits.max(-1))
    return sigmoid_binary_cross_entropy(halt_logits[:, 1], jax.nn.sigmoid(value))
