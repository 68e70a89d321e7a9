"""Accuracy against training time on Sudoku: the paper's SR², TRM, and the `laptop` recipe.

python launch/sweep.py --sweep=configs/sweeps/race.py:laptop --config.train.minutes=3

All three have width 64, and a small batch and a high rate to suit that size.
"""

from ml_collections import ConfigDict

from sr2_jax import cell

AS_PUBLISHED = {
    "model.mixer": "attention",
    "model.heads": 4,
    "model.prefix": 1,
    "model.symbols": False,
    "model.guesses": False,
    "model.residual_scale": 1.0,
    "model.n": 4,
    "train.ramp": 0,
    "train.batch_size": 32,
    "optimizer.lr": 3e-3,
    "optimizer.final_lr_ratio": 1.0,
}
WIDTH = {"model.width": 64, "model.inner": 128, "eval.attempts": 1}


def get_sweep(recipe: str) -> ConfigDict:
    sr2 = AS_PUBLISHED | {"halting.rule": "off", "optimizer.name": "adam_atan2"}
    trm = AS_PUBLISHED | {"model.mixer": "mlp", "model.m": 2, "optimizer.name": "adam_atan2_raw"}
    ours = {"train.batch_size": 8, "optimizer.lr": 3e-3}
    cells = [
        cell(f"sudoku:{recipe}", WIDTH | sr2, label="The paper's SR²"),
        cell(f"sudoku:trm,{recipe}", WIDTH | trm, label="TRM, MLP variant"),
        cell(f"sudoku:{recipe}", WIDTH | ours, label=f"Ours, {recipe}"),
    ]
    return ConfigDict({"title": "Accuracy against time", "layout": "race", "cells": cells})
