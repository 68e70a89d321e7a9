"""SR² (arXiv 2510.08222) in JAX and Flax. Importing this package does not start JAX."""

from sr2_jax.errors import UserError
from sr2_jax.experiments.sweep import cell, grid
from sr2_jax.model.methods import Method, Phase
from sr2_jax.runs.config import get_config

__version__ = "0.1.0"
__all__ = ["Method", "Phase", "UserError", "cell", "get_config", "grid"]
