"""In place of attention: each position hears only from those that the geometry ties it to."""

import flax.linen as nn
import jax.numpy as jnp
import numpy as np
from jax import Array

from sr2_jax import settings
from sr2_jax.geometry import Grid, Groups
from sr2_jax.mechanisms.kernels import Kernels
from sr2_jax.mechanisms.products import linear
from sr2_jax.mechanisms.swiglu import SwiGLU, scaled_normal


class GroupMixer(nn.Module):
    """Sums each group, puts the sum through an MLP, and hands the result to the group's members.

    With `model.symbols` that is done for each symbol apart, and a cell's symbols are a group too.
    """

    model: settings.Model
    kernels: Kernels
    groups: Groups

    @nn.compact
    def __call__(self, h: Array) -> Array:
        members = self.groups.members
        cells = np.arange(1 + max(map(max, members)))
        belongs = np.stack([np.isin(cells, group) for group in members]).astype(np.float32)
        by_cell = h.reshape(len(h), len(cells), -1, h.shape[-1])

        # Sums are over √size, which keeps their scale.
        sums = _across(belongs / np.sqrt(belongs.sum(1, keepdims=True)), by_cell)
        heard = _across(belongs.T, self._mlp("groups")(sums))
        if (symbols := by_cell.shape[2]) > 1:
            # As slices, since a CPU is slow to reduce an axis that is not the last.
            total = sum(jnp.split(by_cell, symbols, axis=2)) / symbols**0.5
            heard += self._mlp("cells")(jnp.asarray(total))
        return heard.reshape(h.shape)

    @nn.nowrap
    def _mlp(self, name: str) -> SwiGLU:
        return SwiGLU(
            self.model.inner_width, self.kernels, self.model.residual_scale / 2, name=name
        )


def _across(matrix: np.ndarray, h: Array) -> Array:
    """(rows, columns) times (B, columns, ...), along the second axis."""
    repeated = jnp.broadcast_to(jnp.asarray(matrix, h.dtype), (len(h), *matrix.shape))
    return (repeated @ h.reshape(*h.shape[:2], -1)).reshape(len(h), -1, *h.shape[2:])


class GridMixer(nn.Module):
    """One matrix for the neighbour on each of four sides. It fits a grid of any size."""

    model: settings.Model
    kernels: Kernels
    grid: Grid

    @nn.compact
    def __call__(self, h: Array) -> Array:
        side, width = self.grid.side, h.shape[-1]
        framed = jnp.pad(h.reshape(-1, side, side, width), ((0, 0), (1, 1), (1, 1), (0, 0)))
        corners = (2, 1), (0, 1), (1, 2), (1, 0)
        neighbours = [framed[:, top : top + side, left : left + side] for top, left in corners]
        weight = self.param("sides", scaled_normal(self.model.residual_scale), (4 * width, width))
        return linear(jnp.concatenate(neighbours, -1), weight, self.kernels).reshape(h.shape)
