"""Runs a sweep. The same as `sr2 sweep`; see --help."""

from sr2_jax.experiments.cli import main

if __name__ == "__main__":
    main("sweep")
