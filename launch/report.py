"""Writes the tables and figures of a sweep. The same as `sr2 report`; see --help."""

from sr2_jax.experiments.cli import main

if __name__ == "__main__":
    main("report")
