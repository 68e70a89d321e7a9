"""Table 1: the paper's six methods, and TRM. Table 2 comes from the same runs.

python launch/sweep.py --sweep=configs/sweeps/table1.py --workdir=runs/table1 --seeds 0 1 2
"""

from ml_collections import ConfigDict

from sr2_jax import cell

TASKS = ("sudoku", "maze", "arc1", "arc2")
METHODS = ("transformer", "block_universal", "recurrent_depth", "hrm", "reflective", "sr2", "trm")


def get_sweep(recipe: str) -> ConfigDict:
    cells = [cell(f"{task}:{method},{recipe}") for task in TASKS for method in METHODS]
    return ConfigDict({"title": "Table 1", "layout": "table1", "cells": cells})
