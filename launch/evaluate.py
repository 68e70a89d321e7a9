"""Scores a saved run. The same as `sr2 evaluate`; see --help."""

from sr2_jax.experiments.cli import main

if __name__ == "__main__":
    main("evaluate")
