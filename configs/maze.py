"""Maze-Hard.

    python launch/train.py --config=configs/maze.py          # the paper: 120 GPU-hours, 93.7%
    python launch/train.py --config=configs/maze.py:laptop   # 12×12 mazes: 3 minutes on a CPU

The paper's settings are the defaults in sr2_jax/settings.py, and docs/configs.md explains them.
"""

from ml_collections import ConfigDict

from sr2_jax.runs.recipes import make_config

FOR_MAZE = {
    "fast": {
        "model.width": 64,
        "model.inner": 128,
        "model.m": 16,
        "model.n": 20,
        "train.batch_size": 32,
        "train.minutes": 30,
        "train.ramp": 600,
    },
    "laptop": {"data.train_size": 30_000},
    "smoke": {"data.side": 6},
    "trm": {"model.m": 4},
}


def get_config(options: str = "") -> ConfigDict:
    return make_config("maze", options, FOR_MAZE)
