"""Sudoku-Extreme.

    python launch/train.py --config=configs/sudoku.py          # the paper: 8 GPU-hours, 66.63%
    python launch/train.py --config=configs/sudoku.py:laptop   # easy puzzles: 1 minute on a CPU

The paper's settings are the defaults in sr2_jax/settings.py, and docs/configs.md explains them.
"""

from ml_collections import ConfigDict

from sr2_jax.runs.recipes import make_config

BY_SYMBOL = {"model.symbols": True, "model.guesses": True, "halting.rule": "positive"}
FOR_SUDOKU = {
    "fast": BY_SYMBOL
    | {
        "model.width": 64,
        "model.inner": 128,
        "model.n": 20,
        "train.minutes": 5,
        "eval.attempts": 16,
    },
    "laptop": BY_SYMBOL
    | {
        "model.width": 16,
        "model.inner": 32,
        "model.m": 4,
        "model.n": 20,
        "train.updates": 1500,
        "eval.every": 250,
        "eval.valid_size": 100,
        "eval.attempts": 16,
    },
}


def get_config(options: str = "") -> ConfigDict:
    return make_config("sudoku", options, FOR_SUDOKU)
