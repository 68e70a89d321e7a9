"""The gated MLP, and the initial weights of every matrix."""

from functools import partial

import flax.linen as nn
import jax
from jax import Array

from sr2_jax.mechanisms.kernels import Kernels
from sr2_jax.mechanisms.products import linear, pack, project, unpack


def scaled_normal(scale: float, in_axis: int = 0, out_axis: int = 1) -> nn.initializers.Initializer:
    """Truncated at two deviations, then rescaled to a deviation of scale/√fan-in."""
    return nn.initializers.variance_scaling(
        scale**2, "fan_in", "truncated_normal", in_axis, out_axis
    )


fan_in_normal = scaled_normal(1.0)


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
    scale: float = 1.0  # Of the initial `down`.

    @nn.compact
    def __call__(self, h: Array) -> Array:
        shape = (h.shape[-1], self.inner)
        gate_up = [self.param(name, fan_in_normal, shape) for name in ("gate", "up")]
        down = self.param("down", scaled_normal(self.scale, in_axis=1, out_axis=0), shape)
        gate, up = project(h, gate_up, self.kernels)
        return _gated(gate, up, down, self.kernels)
