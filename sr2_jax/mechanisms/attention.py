"""Bidirectional softmax attention, once for each platform. `kernels.py` picks among them."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

SPLASH_TILE = 128


def attend(q: Array, k: Array, v: Array, bias: Array | None, kernel: str) -> Array:
    """q, k, v and the result are (B, L, heads, head size); `bias` is (heads, L, L)."""
    if kernel == "cpu":
        q, k, v = (t.swapaxes(1, 2) for t in (q * q.shape[-1] ** -0.5, k, v))
        return cpu_attention(q, k, v, bias).swapaxes(1, 2)
    if kernel == "cudnn":
        return cudnn_attention(q, k, v)
    if kernel == "splash":
        return splash_attention(q, k, v)
    return jax.nn.dot_product_attention(q, k, v, bias, implementation="xla")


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
    from jax.experimental.pallas.ops.tpu import splash_attention as splash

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


@jax.custom_vjp
def cpu_attention(q: Array, k: Array, v: Array, bias: Array | None) -> Array:
    """On (B, heads, L, head size), with scaled queries.

    The backward pass works the (L, L) scores out again, which costs a CPU less than storing them.
    """
    return _cpu_forward(q, k, v, bias)[0]


def _scores(q: Array, k: Array, bias: Array | None) -> Array:
    scores = jnp.einsum("bhqd,bhkd->bhqk", q, k)
    return scores if bias is None else scores + bias


def _cpu_forward(q: Array, k: Array, v: Array, bias: Array | None) -> tuple[Array, tuple]:
    scores = _scores(q, k, bias)
    peak = scores.max(-1, keepdims=True)
    weights = jnp.exp(scores - peak)
    total = weights.sum(-1, keepdims=True)
    y = (weights @ v) / total
    return y, (q, k, v, bias, y, peak + jnp.log(total))


def _cpu_backward(saved: tuple, dy: Array) -> tuple[Array, Array, Array, Array | None]:
    q, k, v, bias, y, log_total = saved
    weights = jnp.exp(_scores(q, k, bias) - log_total)
    d_scores = weights * (_scores(dy, v, None) - (dy * y).sum(-1, keepdims=True))
    # Transposing the narrow operand, and the result, is cheaper than transposing (L, L).
    dk, dv = (q.mT @ d_scores).mT, (dy.mT @ weights).mT
    return d_scores @ k, dk, dv, None if bias is None else d_scores.sum(0)


cpu_attention.defvjp(_cpu_forward, _cpu_backward)
