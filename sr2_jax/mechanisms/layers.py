"""The paper's Transformer block: post-norm, rotary attention, SwiGLU, no biases and no gains."""

import math
from collections.abc import Callable
from functools import partial

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sr2_jax import settings
from sr2_jax.mechanisms.attention import attend
from sr2_jax.mechanisms.kernels import Kernels
from sr2_jax.mechanisms.products import linear, pack, project, unpack

# Truncated at two deviations, then rescaled to a deviation of 1/√fan-in.
fan_in_normal = nn.initializers.lecun_normal()


def inner_width(width: int) -> int:
    return 256 * math.ceil(round(4 * width * 2 / 3) / 256)


@jax.custom_vjp
def rms(v: Array) -> Array:
    """v / sqrt(mean(v²) + 1e-5), in float32. Only the result is kept for the backward pass."""
    return _rms_forward(v)[0]


def _rms_forward(v: Array) -> tuple[Array, tuple[Array, Array]]:
    wide = v.astype(jnp.float32)
    scale = jax.lax.rsqrt(jnp.mean(wide * wide, -1, keepdims=True) + 1e-5)
    y = (wide * scale).astype(v.dtype)
    return y, (y, scale)


def _rms_backward(saved: tuple[Array, Array], dy: Array) -> tuple[Array]:
    y, scale, wide = (t.astype(jnp.float32) for t in (*saved, dy))
    return ((scale * (wide - y * jnp.mean(wide * y, -1, keepdims=True))).astype(dy.dtype),)


rms.defvjp(_rms_forward, _rms_backward)


def rotate(v: Array) -> Array:
    """Rotary positions on (B, L, heads, head size): channel i turns with channel i + size/2."""
    length, half = v.shape[1], v.shape[-1] // 2
    angles = np.outer(np.arange(length), 10_000.0 ** (-np.arange(half) / half))[:, None]
    cos, sin = np.cos(angles).astype(np.float32), np.sin(angles).astype(np.float32)
    a, b = jnp.split(v.astype(jnp.float32), 2, axis=-1)
    return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], axis=-1).astype(v.dtype)


def with_prefix(relations: np.ndarray, prefix: int) -> np.ndarray:
    """The cells' relations as those of all positions. Kind 0 is any pair with the prefix in it."""
    return np.pad(relations + 1, (prefix, 0))


class Attention(nn.Module):
    """Self-attention on (B, L, d). `relations` gives each pair of cells a learned bias by kind."""

    model: settings.Model
    kernels: Kernels
    relations: Callable[[int], np.ndarray] | None = None

    @nn.compact
    def __call__(self, h: Array) -> Array:
        batch, length, width = h.shape
        *qkv, out = (
            self.param(name, fan_in_normal, (width, width))
            for name in ("query", "key", "value", "out")
        )
        heads = (batch, length, self.model.heads, -1)
        q, k, v = (t.reshape(heads) for t in project(h, qkv, self.kernels))
        if self.model.rotary:
            q, k = rotate(q), rotate(k)
        mixed = attend(q, k, v, self._bias(length), self.kernels)
        return linear(mixed.reshape(h.shape), out, self.kernels)

    def _bias(self, length: int) -> Array | None:
        if self.relations is None:
            return None
        prefix = self.model.prefix
        kinds = with_prefix(self.relations(length - prefix), prefix)
        count = int(kinds.max()) + 1
        # A wide start sets the heads apart, each attending to its own kind of neighbour.
        table = self.param("bias", nn.initializers.normal(2.0), (self.model.heads, count))
        return jnp.tensordot(table, jax.nn.one_hot(kinds, count, axis=0), 1)


@partial(jax.custom_vjp, nondiff_argnums=(3,))
def _gated(gate: Array, up: Array, down: Array, kernels: Kernels) -> Array:
    """Gating again in the backward pass is cheaper than storing its three intermediates."""
    return linear(nn.silu(gate) * up, down, kernels, "oi")


def _gated_forward(gate: Array, up: Array, down: Array, kernels: Kernels) -> tuple[Array, tuple]:
    return _gated(gate, up, down, kernels), (pack(gate, kernels), pack(up, kernels), down)


def _gated_backward(kernels: Kernels, saved: tuple, dy: Array) -> tuple:
    gate, up, down = saved
    again = partial(_gated.fun, kernels=kernels)
    return jax.vjp(again, unpack(gate, kernels), unpack(up, kernels), down)[1](dy)


_gated.defvjp(_gated_forward, _gated_backward)


class SwiGLU(nn.Module):
    """down(silu(gate) · up) along the last axis."""

    inner: int
    kernels: Kernels

    @nn.compact
    def __call__(self, h: Array) -> Array:
        shape = (h.shape[-1], self.inner)
        gate_up = [self.param(name, fan_in_normal, shape) for name in ("gate", "up")]
        down = self.param("down", nn.initializers.lecun_normal(in_axis=1, out_axis=0), shape)
        gate, up = project(h, gate_up, self.kernels)
        return _gated(gate, up, down, self.kernels)


class Block(nn.Module):
    """One layer, (B, L, d) to (B, L, d). Subclass it and set `model.block` to swap it."""

    model: settings.Model
    kernels: Kernels
    relations: Callable[[int], np.ndarray] | None = None

    @nn.compact
    def __call__(self, h: Array) -> Array:
        chex.assert_shape(h, (None, None, self.model.width))
        if self.model.mixer == "attention":
            h = rms(h + Attention(self.model, self.kernels, self.relations, name="attention")(h))
        else:
            across = SwiGLU(inner_width(h.shape[1]), self.kernels, name="across")
            h = rms(h.mT + across(h.mT)).mT
        inner = self.model.inner or inner_width(self.model.width)
        return rms(h + SwiGLU(inner, self.kernels, name="mlp")(h))
