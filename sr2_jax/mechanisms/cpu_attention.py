"""Attention for a CPU. The backward pass works the (L, L) scores out again: storing costs more."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from sr2_jax.mechanisms.kernels import Kernels
from sr2_jax.mechanisms.products import pack, transposed_copy, unpack

# Beyond this length the scores of all heads fall out of the cache, so the heads take turns.
LONG_SEQUENCE = 256


def cpu_attention(q: Array, k: Array, v: Array, kernels: Kernels) -> Array:
    """Shapes as in `attend`."""
    q, k, v = (jnp.moveaxis(t, 2, 0) for t in (q * q.shape[-1] ** -0.5, k, v))
    y = _attend(q, k, v, kernels)
    return jnp.moveaxis(y, 0, 2)


@partial(jax.custom_vjp, nondiff_argnums=(3,))
def _attend(q: Array, k: Array, v: Array, kernels: Kernels) -> Array:
    """On (heads, B, L, head size), with scaled queries."""
    return _forward(q, k, v, kernels)[0]


def _by_heads(function: Callable, q: Array, *others: Array) -> Any:
    if q.shape[2] <= LONG_SEQUENCE:
        return function(q, *others)
    return jax.lax.map(lambda head: function(*head), (q, *others))


def _product(a: Array, b: Array, kernels: Kernels) -> Array:
    a, b = a.astype(kernels.operands), b.astype(kernels.operands)
    return jnp.matmul(a, b, preferred_element_type=jnp.float32)


def _scores(q: Array, k: Array, kernels: Kernels) -> Array:
    q, k = q.astype(kernels.operands), k.astype(kernels.operands)
    return jnp.einsum("...qd,...kd->...qk", q, k, preferred_element_type=jnp.float32)


def _forward(q: Array, k: Array, v: Array, kernels: Kernels) -> tuple[Array, tuple]:
    def mix(q: Array, k: Array, v: Array) -> tuple[Array, Array]:
        scores = _scores(q, k, kernels)
        peak = scores.max(-1, keepdims=True)
        weights = jnp.exp(scores - peak)
        total = weights.sum(-1, keepdims=True)
        return _product(weights, v, kernels) / total, peak + jnp.log(total)

    y, log_total = _by_heads(mix, q, k, v)
    return y, ([pack(t, kernels) for t in (q, k, v, y)], log_total)


def _backward(kernels: Kernels, saved: tuple, dy: Array) -> tuple:
    def unmix(q: Array, k: Array, v: Array, y: Array, log_total: Array, dy: Array) -> tuple:
        weights = jnp.exp(_scores(q, k, kernels) - log_total)
        d_scores = weights * (_scores(dy, v, kernels) - (dy * y).sum(-1, keepdims=True))
        # Transposing the narrow operand, and the result, is cheaper than transposing (L, L).
        dk = _product(transposed_copy(q), d_scores, kernels).mT
        dv = _product(transposed_copy(dy), weights, kernels).mT
        return _product(d_scores, k, kernels), dk, dv

    packed, log_total = saved
    return _by_heads(unmix, *(unpack(t, kernels) for t in packed), log_total, dy)


_attend.defvjp(_forward, _backward)
