"""Image classification (the paper's Appendix E). The method `transformer` is the ViT baseline.

    python launch/train.py --config=configs/images.py --config.data.path=CUB_200_2011
    python launch/train.py --config=configs/images.py:laptop   # four shapes: 1 minute on a CPU

The paper gives no settings for this task, so all that differs from its Sudoku run is our choice.
"""

from ml_collections import ConfigDict

from sr2_jax.runs.recipes import ATTENTION, Overrides, make_config

TINY = {"data.side": 16, "model.patch": 4}
FOR_IMAGES: dict[str, Overrides] = {
    "all": {"data.side": 224, "model.learned_positions": True, "model.rotary": False},
    "fast": ATTENTION
    | {"model.width": 256, "model.inner": 512, "model.n": 4, "optimizer.lr": 1e-3},
    "laptop": ATTENTION
    | TINY
    | {"model.width": 64, "model.inner": 128, "model.m": 4, "model.n": 2, "optimizer.lr": 4e-3}
    | {"train.batch_size": 32, "train.updates": 2000, "data.train_size": 2000, "eval.every": 200},
    "smoke": TINY,
    # Eight blocks, narrowed to about the parameters of SR²'s one.
    "transformer,paper": {"model.width": 192, "model.heads": 3, "model.inner": 512},
    "transformer,fast": {"model.width": 96, "model.inner": 160},
    "transformer,laptop": {"model.width": 24, "model.heads": 2, "model.inner": 40},
}


def get_config(options: str = "") -> ConfigDict:
    return make_config("images", options, FOR_IMAGES)
