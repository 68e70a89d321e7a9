"""Times this package beside benchmarks/torch_baseline.py.

Each side has a process of its own, so that neither's threads or memory count against the other.
They take turns, so that a machine whose speed drifts slows both alike.
"""

from sr2_jax.experiments.benchmark.timing import run, table

__all__ = ["run", "table"]
