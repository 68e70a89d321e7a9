"""The paper's Transformer block: post-norm, rotary attention, SwiGLU, no biases and no gains."""

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sr2_jax import settings
from sr2_jax.geometry import Geometry, Grid, Groups
from sr2_jax.mechanisms.attention import attend
from sr2_jax.mechanisms.kernels import Kernels
from sr2_jax.mechanisms.mixers import GridMixer, GroupMixer
from sr2_jax.mechanisms.products import linear, project
from sr2_jax.mechanisms.swiglu import SwiGLU, fan_in_normal, scaled_normal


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


class Attention(nn.Module):
    """Self-attention on (B, L, d)."""

    model: settings.Model
    kernels: Kernels

    @nn.compact
    def __call__(self, h: Array) -> Array:
        batch, length, width = h.shape
        qkv = [
            self.param(name, fan_in_normal, (width, width)) for name in ("query", "key", "value")
        ]
        out = self.param("out", scaled_normal(self.model.residual_scale), (width, width))
        heads = (batch, length, self.model.heads, -1)
        q, k, v = (t.reshape(heads) for t in project(h, qkv, self.kernels))
        if self.model.rotary:
            q, k = rotate(q), rotate(k)
        return linear(attend(q, k, v, self.kernels).reshape(h.shape), out, self.kernels)


class Block(nn.Module):
    """One layer, (B, L, d) to (B, L, d). Subclass it and set `model.block` to swap it."""

    model: settings.Model
    kernels: Kernels
    geometry: Geometry | None = None  # Given only with `model.mixer="geometry"`.

    @nn.compact
    def __call__(self, h: Array) -> Array:
        model, kernels = self.model, self.kernels
        chex.assert_shape(h, (None, None, model.width))
        if isinstance(self.geometry, Groups):
            h = rms(h + GroupMixer(model, kernels, self.geometry, name="mixer")(h))
        elif isinstance(self.geometry, Grid):
            h = rms(h + GridMixer(model, kernels, self.geometry, name="mixer")(h))
        elif model.mixer == "mlp":
            inner = settings.papers_inner_width(h.shape[1])
            h = rms(h.mT + SwiGLU(inner, kernels, model.residual_scale, name="across")(h.mT)).mT
        else:
            h = rms(h + Attention(model, kernels, name="attention")(h))
        return rms(h + SwiGLU(model.inner_width, kernels, model.residual_scale, name="mlp")(h))
