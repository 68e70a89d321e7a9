"""Bidirectional softmax attention, once for each platform. `kernels.py` picks among them."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
lazy from jax.experimental.pallas.ops.tpu import splash_attention as splash

from sr2_jax.mechanisms.cpu_attention import cpu_attention
from sr2_jax.mechanisms.kernels import Kernels

SPLASH_TILE = 128


def attend(q: Array, k: Array, v: Array, kernels: Kernels) -> Array:
    """q, k, v and the result are (B, L, heads, head size)."""
    if kernels.attention == "cpu":
        return cpu_attention(q, k, v, kernels)
    if kernels.attention == "cudnn":
        return cudnn_attention(q, k, v)
    if kernels.attention == "splash":
        return splash_attention(q, k, v)
    return jax.nn.dot_product_attention(q, k, v, implementation="xla")


def _padded(t: Array, multiple: int) -> Array:
    return jnp.pad(t, ((0, 0), (0, -t.shape[1] % multiple), (0, 0), (0, 0)))


def cudnn_attention(q: Array, k: Array, v: Array) -> Array:
    """cuDNN's backward pass refuses an odd length, so 901 positions become 902, one masked."""
    batch, length = q.shape[:2]
    lengths = jnp.full(batch, length, jnp.int32) if length % 2 else None
    q, k, v = (_padded(t, 2) for t in (q, k, v))
    return jax.nn.dot_product_attention(
        q, k, v, query_seq_lengths=lengths, key_value_seq_lengths=lengths, implementation="cudnn"
    )[:, :length]


def splash_attention(q: Array, k: Array, v: Array, interpret: bool = False) -> Array:
    """The TPU's fused kernel. It wants whole tiles, and queries that are already scaled."""
    _, length, heads, head_size = q.shape
    q, k, v = (_padded(t, SPLASH_TILE).swapaxes(1, 2) for t in (q * head_size**-0.5, k, v))
    padded = q.shape[2]
    real_keys = np.tile(np.arange(padded) < length, (padded, 1))
    tile = max(size for size in (128, 256, 512) if padded % size == 0)
    kernel = splash.make_splash_mha_single_device(
        splash.MultiHeadMask([splash.NumpyMask(real_keys)] * heads),
        block_sizes=splash.BlockSizes(
            block_q=tile,
            block_kv=tile,
            block_q_dkv=tile,
            block_kv_dkv=tile,
            use_fused_bwd_kernel=True,
        ),
        interpret=interpret,
    )
    return jax.vmap(kernel)(q, k, v).swapaxes(1, 2)[:, :length]
