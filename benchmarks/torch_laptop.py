"""The Sudoku `laptop` model in plain PyTorch, for answering only. Weights carry sr2_jax's names."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_baseline import Weights, rms

BLOCK = "params/recurrence/core/block0"


def swiglu(w: Weights, name: str, h: Tensor) -> Tensor:
    gate, up, down = (w[f"{BLOCK}/{name}/{matrix}"] for matrix in ("gate", "up", "down"))
    return F.linear(F.silu(h @ gate) * (h @ up), down)


def block(w: Weights, h: Tensor, units: Tensor) -> Tensor:
    """On (B, 81 cells, 9 digits, d). `units` is (27, 81): the cells of each row, column and box."""
    sums = (units / 3 @ h.flatten(2)).unflatten(2, (9, -1))
    heard = (units.T @ swiglu(w, "mixer/groups", sums).flatten(2)).view_as(h)
    h = rms(h + heard + swiglu(w, "mixer/cells", h.sum(2, keepdim=True) / 3))
    return rms(h + swiglu(w, "mlp", h))


class Laptop:
    def __init__(
        self, weights: Weights, m: int, n: int, dtype: torch.dtype, compiled: bool
    ) -> None:
        self.weights = {name: weight.to(dtype) for name, weight in weights.items()}
        self.m, self.n = m, n
        row, column = torch.arange(81) // 9, torch.arange(81) % 9
        units = [F.one_hot(unit).T for unit in (row, column, row // 3 * 3 + column // 3)]
        self.units = torch.cat(units).to(self.weights["start/z"])
        self._block = torch.compile(block, dynamic=False) if compiled else block

    @torch.no_grad()
    def logits(self, inputs: Tensor) -> Tensor:
        """After N segments, (B, 81, 9): for the digits, which are tokens 2 to 10."""
        w, tokens = self.weights, inputs[..., None]
        other_digit = tokens != torch.arange(2, 11, device=inputs.device)
        x = w["params/embedding"][torch.where(tokens < 2, tokens, 2 + other_digit)]
        x = x.shape[-1] ** 0.5 * (x + w["table/rows"][0])
        z = w["start/z"].expand_as(x)
        for iteration in range(self.m * self.n):
            z = self._block(w, z + x if iteration < self.m else z, self.units)
        return (z @ w["params/head"])[..., 0]
