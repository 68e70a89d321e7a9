"""The optimizers, each at a learning rate of 1.

The update scales their steps by a rate that it takes as an argument, so that a schedule or a sweep
over rates needs no second compile.
"""

import jax
import jax.numpy as jnp
import optax
from jax import Array

from sr2_jax import settings

BETA1, BETA2 = 0.9, 0.95
# atan(t)/t as a polynomial in t² on [0, 1], to 2e-8 (Abramowitz and Stegun, 4.4.49).
ATAN_SERIES = (
    0.0028662257, -0.0161657367, 0.0429096138, -0.0752896400, 0.1065626393,
    -0.1420889944, 0.1999355085, -0.3333314528, 1.0,
)  # fmt: skip


def atan2(y: Array, x: Array) -> Array:
    """For x ≥ 0. On a CPU, `jnp.arctan2` is a scalar call that takes a tenth of a small update."""
    small, large = jnp.minimum(jnp.abs(y), x), jnp.maximum(jnp.abs(y), x)
    t = small / jnp.where(large == 0, 1, large)
    series = jnp.zeros_like(t)
    for coefficient in ATAN_SERIES:
        series = series * t * t + coefficient
    return jnp.sign(y) * jnp.where(jnp.abs(y) > x, jnp.pi / 2 - t * series, t * series)


def scale_by_adam_atan2(raw_momentum: bool) -> optax.GradientTransformation:
    """Adam with atan2 in place of division (Everett et al., arXiv 2407.05872).

    Two rules share the name. SR² on Sudoku and Maze steps by 1.27 · atan2(m̂, √v̂); HRM and TRM,
    with `raw_momentum`, by atan2(m, √v̂) / (1 - β1ᵗ).
    """

    def update(
        gradients: optax.Updates, state: optax.ScaleByAdamState, params: object = None
    ) -> tuple[optax.Updates, optax.ScaleByAdamState]:
        count = state.count + 1
        mu = optax.tree.update_moment(gradients, state.mu, BETA1, 1)
        nu = optax.tree.update_moment(gradients, state.nu, BETA2, 2)
        correction1, correction2 = 1 - BETA1**count, 1 - BETA2**count

        def step(m: Array, v: Array) -> Array:
            deviation = jnp.sqrt(v / correction2)
            if raw_momentum:
                return atan2(m, deviation) / correction1
            return 1.27 * atan2(m / correction1, deviation)

        return jax.tree.map(step, mu, nu), optax.ScaleByAdamState(count, mu, nu)

    return optax.GradientTransformation(optax.scale_by_adam().init, update)


def _muon_axes(params: optax.Params) -> optax.Params:
    """Muon takes the blocks' matrices; embeddings, heads and biases go to Adam."""

    def axes(path: tuple, weight: Array) -> optax.contrib.MuonDimensionNumbers | None:
        in_block = path[0].key == "recurrence"
        return optax.contrib.MuonDimensionNumbers() if in_block and weight.ndim == 2 else None

    return jax.tree.map_with_path(axes, params)


def make_optimizer(optimizer: settings.Optimizer) -> optax.GradientTransformation:
    if optimizer.name == "muon":
        return optax.chain(
            optax.clip_by_global_norm(1.0),
            optax.contrib.muon(
                1.0,
                beta=BETA1,
                weight_decay=optimizer.weight_decay,
                adam_b2=BETA2,
                muon_weight_dimension_numbers=_muon_axes,
                consistent_rms=0.2,  # Steps of Adam's size, so that one rate serves both.
            ),
        )
    return optax.chain(
        scale_by_adam_atan2(raw_momentum=optimizer.name == "adam_atan2_raw"),
        optax.add_decayed_weights(optimizer.weight_decay),
        optax.scale(-1.0),
    )


def sign_descent(table: Array, gradient: Array, used: Array, lr: Array, decay: float) -> Array:
    """The puzzle table's step. Each row in `used`, (rows,), moves, even at zero gradient."""
    return jnp.where(used[:, None], table * (1 - lr * decay) - lr * jnp.sign(gradient), table)
