"""Figure 6: accuracy against speed, for one trained run scored at several numbers of segments.

python launch/sweep.py --sweep=configs/sweeps/figure6.py:laptop --workdir=runs/figure6
"""

from ml_collections import ConfigDict

from sr2_jax import cell


def get_sweep(recipe: str) -> ConfigDict:
    cells = [cell(f"sudoku:{recipe}", segments=(2, 4, 8, 16, 32))]
    return ConfigDict({"title": "Figure 6", "layout": "figure6", "cells": cells})
