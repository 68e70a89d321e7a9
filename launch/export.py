"""Writes a run's model to a small folder. The same as `sr2 export`; see --help."""

from sr2_jax.experiments.cli import main

if __name__ == "__main__":
    main("export")
