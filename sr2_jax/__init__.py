"""SR² (arXiv 2510.08222) in JAX and Flax. Importing this package does not start JAX."""

from sr2_jax.errors import UserError
from sr2_jax.experiments.sweep import cell, grid
from sr2_jax.model.methods import Method, Phase
from sr2_jax.runs.config import get_config
from sr2_jax.tasks.custom import Custom
from sr2_jax.version import __version__
lazy from sr2_jax.model.network import Network
lazy from sr2_jax.runs.evaluate import evaluate
lazy from sr2_jax.runs.importing import import_torch
lazy from sr2_jax.runs.model import load
lazy from sr2_jax.runs.saved import export
lazy from sr2_jax.runs.train import train

__all__ = [
    "Custom", "Method", "Network", "Phase", "UserError", "__version__", "cell", "evaluate",
    "export", "get_config", "grid", "import_torch", "load", "train",
]  # fmt: skip
