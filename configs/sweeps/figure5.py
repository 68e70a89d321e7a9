"""Figure 5: N at the recipe's M, then M at its N. In `paper`, each from 2 to 32.

python launch/sweep.py --sweep=configs/sweeps/figure5.py:laptop --workdir=runs/figure5
"""

from ml_collections import ConfigDict

from sr2_jax import get_config, grid


def get_sweep(recipe: str) -> ConfigDict:
    model = get_config("sudoku", recipe).model
    cells = []
    for axis in ("n", "m"):
        values = sorted({max(1, 2 * model[axis] // 2**halvings) for halvings in range(5)})
        cells += grid(f"sudoku:{recipe}", {f"model.{axis}": values})
    return ConfigDict({"title": "Figure 5", "layout": "figure5", "cells": cells})
