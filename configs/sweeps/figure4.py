"""Figure 4: M against N at the recipe's budget of M×N iterations. In `paper`, 4×64 to 64×4.

python launch/sweep.py --sweep=configs/sweeps/figure4.py:laptop --workdir=runs/figure4
"""

from ml_collections import ConfigDict

from sr2_jax import cell, get_config


def get_sweep(recipe: str) -> ConfigDict:
    model = get_config("sudoku", recipe).model
    budget = model.m * model.n
    cells = [
        cell(f"sudoku:{recipe}", {"model.m": m, "model.n": budget // m})
        for m in range(1, budget + 1)
        if budget % m == 0 and model.m / 4 <= m <= model.m * 4
    ]
    return ConfigDict({"title": "Figure 4", "layout": "figure4", "cells": cells})
