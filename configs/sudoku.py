"""Sudoku-Extreme.

    python launch/train.py --config=configs/sudoku.py          # the paper: 8 GPU-hours, 66.63%
    python launch/train.py --config=configs/sudoku.py:laptop   # easy puzzles, minutes on a CPU

The paper's settings are the defaults in sr2_jax/settings.py, and docs/configs.md explains them.
"""

from ml_collections import ConfigDict

from sr2_jax.runs.recipes import make_config


def get_config(options: str = "") -> ConfigDict:
    return make_config("sudoku", options, for_task={})
