"""ARC-AGI: its grids, its files, and each task's variants."""

from sr2_jax.tasks.arc.task import Arc

__all__ = ["Arc"]
