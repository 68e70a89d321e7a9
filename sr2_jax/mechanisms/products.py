"""Matrix products of activations with float32 weights, in the formats that `Kernels` names."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sr2_jax.mechanisms.kernels import Kernels


@partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def linear(x: Array, weight: Array, kernels: Kernels, layout: str = "io") -> Array:
    """(..., in) times a weight stored as "io", (in, out), or as "oi".

    The weight's gradient stays float32, so that M of them add up without rounding. A CPU gets that
    gradient fastest when the weight's narrow side comes first.
    """
    return _linear_forward(x, weight, kernels, layout)[0]


def _linear_forward(x: Array, weight: Array, kernels: Kernels, layout: str) -> tuple[Array, tuple]:
    weight = weight.astype(kernels.operands)
    y = jnp.einsum(f"ri,{layout}->ro", _rows(x, kernels), weight, preferred_element_type=x.dtype)
    return y.reshape(*x.shape[:-1], -1), (x, weight)


def _linear_backward(kernels: Kernels, layout: str, saved: tuple, dy: Array) -> tuple[Array, Array]:
    x, weight = saved
    rows, dy = _rows(x, kernels), _rows(dy, kernels)
    dx = jnp.einsum(f"ro,{layout}->ri", dy, weight, preferred_element_type=x.dtype)
    left, right = (rows, dy) if layout == "io" else (dy, rows)
    left = transposed_copy(left) if kernels.platform == "cpu" else left.T
    return dx.reshape(x.shape), jnp.dot(left, right, preferred_element_type=jnp.float32)


linear.defvjp(_linear_forward, _linear_backward)


def _rows(x: Array, kernels: Kernels) -> Array:
    return x.reshape(-1, x.shape[-1]).astype(kernels.operands)


def transposed_copy(matrix: Array) -> Array:
    """`matrix.mT`, by way of a further axis so that XLA does not fold it into the next product.

    On a CPU, a product with a transposed left operand misses the fast library, and bfloat16 too.
    """
    *batch, rows, columns = matrix.shape
    if columns % 2:
        return matrix.mT
    halves = matrix.reshape(*batch, rows, 2, columns // 2)
    return jnp.moveaxis(halves, -3, -1).reshape(*batch, columns, rows)


def pack(activation: Array, kernels: Kernels) -> Array:
    """For the backward pass, in the operands' format. As bits, or a CPU's scan would widen it."""
    if kernels.operands == kernels.activations:
        return activation
    return jax.lax.bitcast_convert_type(activation.astype(kernels.operands), jnp.uint16)


def unpack(packed: Array, kernels: Kernels) -> Array:
    if packed.dtype != jnp.uint16:
        return packed
    return jax.lax.bitcast_convert_type(packed, kernels.operands).astype(kernels.activations)


def project(x: Array, weights: Sequence[Array], kernels: Kernels) -> list[Array]:
    """`x @ weight` for each weight: as one product on an accelerator, apart on a CPU."""
    if not kernels.fuse_projections:
        return [linear(x, weight, kernels) for weight in weights]
    ends = np.cumsum([weight.shape[1] for weight in weights])
    return jnp.split(linear(x, jnp.concatenate(weights, axis=1), kernels), ends[:-1], axis=-1)
