"""The Sudoku `laptop` recipe, less one technique at a time. docs/laptop.md has the results.

python launch/sweep.py --sweep=configs/sweeps/ablation.py:laptop --data sudoku=FOLDER
"""

from ml_collections import ConfigDict

from sr2_jax import cell, get_config

# A position for each cell leaves room for a wider model at about the same cost.
BY_CELL = {"model.symbols": False, "model.width": 48, "model.inner": 96}
CHANGES: dict[str, dict] = {
    "The recipe": {},
    "Noise in place of guesses": {"model.guesses": False, "eval.noise": 0.3},
    "No hints": {"train.hints": 0.0},
    "No halting": {"halting.rule": "off"},
    "No symbols": BY_CELL,
    "No symbols and no geometry": BY_CELL
    | {"model.mixer": "attention", "model.heads": 4, "model.prefix": 1},
    "Adam-atan2 in place of Muon": {"optimizer.name": "adam_atan2"},
    "No decay": {"optimizer.final_lr_ratio": 1.0},
    "No ramp": {"train.ramp": 0},
    "Full-scale initial layers": {"model.residual_scale": 1.0},
}


def get_sweep(recipe: str) -> ConfigDict:
    one_attempt = [get_config("sudoku", recipe).model.n]
    cells = [
        cell(f"sudoku:{recipe}", change, one_attempt, label) for label, change in CHANGES.items()
    ]
    return ConfigDict({"title": "Ablation", "seeds": (0, 1, 2), "cells": cells})
