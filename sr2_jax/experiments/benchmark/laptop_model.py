"""The trained model that early exit is timed on."""

import hashlib
import json

import jax

from sr2_jax.mechanisms import devices
from sr2_jax.model.network import Variables
from sr2_jax.runs import fields
from sr2_jax.runs.config import get_config, to_settings
from sr2_jax.runs.evaluate import TrainedRun
from sr2_jax.runs.folder import RunFolder
from sr2_jax.runs.train import train


def laptop_weights(task: str) -> Variables:
    """The `laptop` recipe's averaged weights. They are trained the first time, and then cached."""
    settings = to_settings(get_config(task, "laptop"), {"eval.every": 0, "eval.limit": 8})
    name = hashlib.sha256(json.dumps(fields.as_json(settings)).encode()).hexdigest()[:12]
    folder = RunFolder(devices.cache_folder() / "benchmark" / name)
    train(settings, folder.path)
    return jax.device_get(TrainedRun.open(folder, settings, 1).average)
