"""`model.guesses`: one cell of each prediction is sampled, and fed back into the next segment.

A small network that cannot decide a cell hedges for ever. A guess gives it something to follow up,
and makes one attempt differ from the next. No rule of the puzzle is consulted.
"""

import jax
import jax.numpy as jnp
from jax import Array

from sr2_jax.mechanisms.losses import log_stablemax

UNDECIDED = 0.9  # A cell whose likeliest token has less probability than this.
SEGMENTS_BEFORE_GUESSING = 2


def draw_guess(logits: Array, done: Array, chance: Array) -> Array:
    """(B, cells) tokens, 0 but in the likeliest undecided cell. `chance`, (B,), is in [0, 1)."""
    probabilities = jnp.exp(log_stablemax(logits))
    top = probabilities.max(-1)
    undecided = (top < UNDECIDED) & (done >= SEGMENTS_BEFORE_GUESSING)[:, None]
    chosen = undecided & jax.nn.one_hot((top * undecided).argmax(-1), top.shape[1], dtype=bool)
    below = (probabilities * chosen[..., None]).sum(1).cumsum(-1)[:, :-1]
    return (chosen * (below < chance[:, None]).sum(-1, keepdims=True)).astype(jnp.uint16)


def corrected(guess: Array, labels: Array, hinted: Array) -> Array:
    """In training some guesses are the label, or the network would learn to ignore them all."""
    return jnp.where((guess != 0) & hinted[:, None], labels, guess)
