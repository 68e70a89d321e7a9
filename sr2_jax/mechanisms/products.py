"""Matrix products of activations with float32 weights, in the formats that `Kernels` names."""

from collections.abc import Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from sr2_jax.mechanisms.kernels import Kernels


@partial(jax.custom_vjp, nondiff_argnums=(2,))
def linear(x: Array, weight: Array, kernels: Kernels) -> Array:
    """(..., in) @ (in, out). The weight's gradient stays float32, so M of them add up exactly."""
    return _linear_forward(x, weight, kernels)[0]


def _linear_forward(x: Array, weight: Array, kernels: Kernels) -> tuple[Array, tuple[Array, Array]]:
    weight = weight.astype(kernels.operands)
    y = jnp.dot(_rows(x, kernels), weight, preferred_element_type=x.dtype)
    return y.reshape(*x.shape[:-1], -1), (x, weight)


def _linear_backward(
    kernels: Kernels, saved: tuple[Array, Array], dy: Array
) -> tuple[Array, Array]:
    x, weight = saved
    rows, dy = _rows(x, kernels), _rows(dy, kernels)
    dx = jnp.einsum("ro,io->ri", dy, weight, preferred_element_type=x.dtype)
    columns = _transposed_copy(rows) if kernels.platform == "cpu" else rows.T
    return dx.reshape(x.shape), jnp.dot(columns, dy, preferred_element_type=jnp.float32)


linear.defvjp(_linear_forward, _linear_backward)


def _rows(x: Array, kernels: Kernels) -> Array:
    return x.reshape(-1, x.shape[-1]).astype(kernels.operands)


def _transposed_copy(matrix: Array) -> Array:
    """`matrix.T`, by way of three axes so that XLA does not fold it into the next product.

    On a CPU, a product with a transposed left operand misses the fast library, and bfloat16 too.
    """
    rows, columns = matrix.shape
    if columns % 2:
        return matrix.T
    return matrix.reshape(rows, 2, columns // 2).transpose(1, 2, 0).reshape(columns, rows)


def project(x: Array, weights: Sequence[Array], kernels: Kernels) -> list[Array]:
    """`x @ weight` for each weight: as one product on an accelerator, apart on a CPU."""
    if not kernels.fuse_projections:
        return [linear(x, weight, kernels) for weight in weights]
    ends = np.cumsum([weight.shape[1] for weight in weights])
    return jnp.split(linear(x, jnp.concatenate(weights, axis=1), kernels), ends[:-1], axis=-1)
