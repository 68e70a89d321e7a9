"""SR² (arXiv 2510.08222) in JAX and Flax. Importing this package does not start JAX."""

import importlib
from typing import TYPE_CHECKING, Any

from sr2_jax.errors import UserError
from sr2_jax.experiments.sweep import cell, grid
from sr2_jax.model.methods import Method, Phase
from sr2_jax.runs.config import get_config
from sr2_jax.tasks.custom import Custom
from sr2_jax.version import __version__

if TYPE_CHECKING:
    from sr2_jax.model.network import Network
    from sr2_jax.runs.evaluate import evaluate
    from sr2_jax.runs.importing import import_torch
    from sr2_jax.runs.model import load
    from sr2_jax.runs.saved import export
    from sr2_jax.runs.train import train

_NEED_JAX = {
    "Network": "model.network",
    "evaluate": "runs.evaluate",
    "export": "runs.saved",
    "import_torch": "runs.importing",
    "load": "runs.model",
    "train": "runs.train",
}
__all__ = [
    "Custom", "Method", "Network", "Phase", "UserError", "__version__", "cell", "evaluate",
    "export", "get_config", "grid", "import_torch", "load", "train",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name not in _NEED_JAX:
        raise AttributeError(f"module 'sr2_jax' has no attribute {name!r}")
    return getattr(importlib.import_module(f"sr2_jax.{_NEED_JAX[name]}"), name)
