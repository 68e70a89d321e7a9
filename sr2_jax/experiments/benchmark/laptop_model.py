"""The trained model that early exit is timed on."""

import hashlib
import json

import jax

from sr2_jax.model.network import Variables
from sr2_jax.paths import cache_folder
from sr2_jax.runs import fields
from sr2_jax.runs.config import get_config, to_settings
from sr2_jax.runs.saved import SavedModel
from sr2_jax.runs.train import train


def laptop_weights(task: str) -> Variables:
    """The `laptop` recipe's averaged weights. They are trained the first time, and then cached."""
    settings = to_settings(get_config(task, "laptop"), {"eval.every": 0, "eval.limit": 8})
    name = hashlib.sha256(json.dumps(fields.as_json(settings)).encode()).hexdigest()[:12]
    folder = cache_folder() / "benchmark" / name
    train(settings, folder)
    return jax.device_get(SavedModel(folder).weights()[0])
