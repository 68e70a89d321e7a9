"""Stablemax cross-entropy, and the accuracies that share its mask. Label 0 is ignored."""

import chex
import jax
import jax.numpy as jnp
from jax import Array


def log_stablemax(logits: Array) -> Array:
    """log softmax(sign(v) · log1p|v|), written with `where` so that its slope at 0 is 1."""
    sign = jnp.where(logits < 0, -1.0, 1.0)
    return jax.nn.log_softmax(sign * jnp.log1p(sign * logits))


def _mean_over_labelled(values: Array, labels: Array) -> Array:
    labelled = labels != 0
    return jnp.where(labelled, values, 0).sum(-1) / jnp.maximum(labelled.sum(-1), 1)


def cell_loss(logits: Array, labels: Array) -> Array:
    """(B, cells, vocabulary) and (B, cells) to each puzzle's mean loss, (B,)."""
    chex.assert_equal_shape_prefix([logits, labels], 2)
    picked = log_stablemax(logits) * jax.nn.one_hot(labels, logits.shape[-1])
    return -_mean_over_labelled(picked.sum(-1), labels)


def cell_accuracy(answers: Array, labels: Array) -> Array:
    return _mean_over_labelled(answers == labels, labels)


def is_exact(answers: Array, labels: Array) -> Array:
    return ((answers == labels) | (labels == 0)).all(-1)
