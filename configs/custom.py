"""Your own pairs of sequences or grids. docs/custom.md has the files' forms.

python launch/train.py --config=configs/custom.py:laptop                 # sorts digits
python launch/train.py --config=configs/custom.py:laptop --config.data.path=pairs.csv
"""

from ml_collections import ConfigDict

from sr2_jax.runs.recipes import ATTENTION, make_config

UNKNOWN_GEOMETRY = ATTENTION | {"model.learned_positions": True}
FOR_CUSTOM = {
    "fast": UNKNOWN_GEOMETRY | {"model.width": 256, "model.inner": 512, "optimizer.lr": 1e-3},
    "laptop": UNKNOWN_GEOMETRY
    | {"model.width": 64, "model.inner": 128, "model.m": 4, "model.n": 4}
    | {"train.batch_size": 32, "train.updates": 3000, "optimizer.lr": 4e-3},
}


def get_config(options: str = "") -> ConfigDict:
    return make_config("custom", options, FOR_CUSTOM)
