"""Table 3: the ablations, on Sudoku.

python launch/sweep.py --sweep=configs/sweeps/table3.py:laptop --workdir=runs/table3
"""

from ml_collections import ConfigDict

from sr2_jax import cell

METHODS = (
    "no_self_refinement",
    "no_reflection",
    "mixture2",
    "mixture4",
    "separate_function",
    "reflective",
    "flattened_reflective",
    "sr2",
)


def get_sweep(recipe: str) -> ConfigDict:
    cells = [cell(f"sudoku:{method},{recipe}") for method in METHODS]
    return ConfigDict({"title": "Table 3", "layout": "table3", "cells": cells})
