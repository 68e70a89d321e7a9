"""Our hand-written gradients and approximations against the plain forms that they replace."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from harness import assert_close, settings_for
from hypothesis import given
from hypothesis import strategies as st

from sr2_jax.mechanisms import attention, losses
from sr2_jax.mechanisms.kernels import Kernels
from sr2_jax.mechanisms.optimizers import atan2, make_optimizer
from sr2_jax.mechanisms.products import linear, project
from sr2_jax.steps.schedule import rates_at


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def value_and_gradients(function, *arguments):
    def read(*arguments):
        value = function(*arguments)
        return jnp.sin(value).sum(), value

    return jax.jit(jax.grad(read, range(len(arguments)), has_aux=True))(*arguments)


@pytest.mark.parametrize("length", [7, 82, 300])
def test_cpu_attention(length):
    arguments = normal(3, 2, length, 2, 8)
    found, expected = (
        value_and_gradients(
            lambda *a, kernel=kernel: attention.attend(*a, Kernels(attention=kernel)), *arguments
        )
        for kernel in ("cpu", "xla")
    )
    assert_close(found, expected, 2e-5)


def test_tpu_attention_masks_its_padding():
    q, k, v = normal(3, 1, 82, 2, 64)
    found = value_and_gradients(lambda *a: attention.splash_attention(*a, interpret=True), q, k, v)
    assert_close(found, value_and_gradients(jax.nn.dot_product_attention, q, k, v), 1e-4)


@pytest.mark.parametrize("length", [81, 82])
def test_cudnn_attention_masks_its_padding(length, monkeypatch):
    q, k, v = normal(3, 2, length, 2, 64).astype(jnp.bfloat16)
    plain = jax.nn.dot_product_attention
    if jax.default_backend() != "gpu":  # XLA's kernel takes the same lengths.
        monkeypatch.setattr(
            jax.nn, "dot_product_attention", lambda *a, implementation, **k: plain(*a, **k)
        )
    found, expected = (
        jax.tree.map(np.float32, value_and_gradients(function, q / 8, k, v + 4))
        for function in (attention.cudnn_attention, plain)
    )
    assert abs((found[1] - expected[1]).mean()) < 0.01  # An unmasked zero would pull it by 0.05.
    assert_close(found, expected, 0.1)


@pytest.mark.parametrize("kernels", [Kernels("cpu"), Kernels(fuse_projections=True)])
@pytest.mark.parametrize("width", [6, 7])
def test_products(kernels, width):
    def ours(x, a, b):
        return linear(
            jnp.concatenate(project(x, [a, b], kernels), -1), jnp.hstack([b, a]), kernels, "oi"
        )

    def plain(x, a, b):
        return x @ jnp.hstack([a, b]) @ jnp.hstack([b, a]).T

    arguments = normal(2, 5, width), normal(width, 3) / 3, normal(width, 4) / 3
    assert_close(
        value_and_gradients(ours, *arguments), value_and_gradients(plain, *arguments), 1e-4
    )


def test_stablemax_has_slope_one_at_zero_and_no_nan_at_one():
    logits, labels = jnp.float32([[[0, 1, -1, 3]]]), jnp.array([[1]])
    loss, gradient = jax.value_and_grad(lambda v: losses.cell_loss(v, labels).sum())(logits)
    shares = np.array([1, 2, 0.5, 4]) / 7.5
    assert loss == pytest.approx(-np.log(shares[1]))
    assert_close(gradient[0, 0], (shares - [0, 1, 0, 0]) / [1, 2, 2, 4], 1e-6)


def test_a_puzzle_without_labels_has_no_loss():
    assert losses.cell_loss(normal(1, 5, 3), np.zeros((1, 5), int)).tolist() == [0]


@given(st.integers(0, 2**32), st.integers(-15, 15))
def test_atan2(seed, exponent):
    y, x = normal(2, 1000, seed=seed) * np.float32(10.0**exponent)
    y, x = np.r_[y, 0, 0, 1, -1, 1e-9].astype("f"), np.r_[np.abs(x), 0, 1, 0, 0, 1].astype("f")
    np.testing.assert_allclose(jax.jit(atan2)(y, x), np.arctan2(y, x, dtype=float), rtol=5e-7)


def test_the_second_atan2_rule():
    optimizer = make_optimizer(settings_for("hrm", {"optimizer.weight_decay": 0.1}).optimizer)
    p = expected = normal(50)
    state, m, v, lr = optimizer.init(p), 0, 0, 0.01
    for t, g in enumerate(normal(5, 50, seed=1), 1):
        steps, state = optimizer.update(g, state, p)
        p = optax.tree.add_scale(p, lr, steps)
        m, v = 0.9 * m + 0.1 * g, 0.95 * v + 0.05 * g * g
        angle = np.arctan2(m, np.sqrt(v / (1 - 0.95**t)))
        expected = expected * (1 - lr * 0.1) - lr / (1 - 0.9**t) * angle
    assert_close(p, expected, 1e-6)


def test_the_papers_schedule():
    paper = settings_for("paper")
    rates = [rates_at(t, t / 78_125, paper) for t in (1, 16, 17, 32, 2000, 78_125)]
    assert [r.lr for r in rates] == pytest.approx([5e-8, 8e-7, 8.5e-7, 1.6e-6, 1e-4, 1e-4])
    assert [r.table_lr for r in rates] == [r.lr for r in rates]
    assert [r.average for r in rates] == pytest.approx([1, 1, 0, 0.005, 0.005, 0])
    assert rates_at(100, 0.5, settings_for("hrm")).average == 1


def test_cosine_decay():
    decaying = settings_for("paper", {"optimizer.final_lr_ratio": 0.1})
    assert [rates_at(5000, share, decaying).lr for share in (0, 0.5, 1)] == pytest.approx(
        [1e-4, 5.5e-5, 1e-5]
    )
