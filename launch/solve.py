"""Answers puzzles with a trained model. The same as `sr2 solve`; see --help."""

from sr2_jax.experiments.cli import main

if __name__ == "__main__":
    main("solve")
