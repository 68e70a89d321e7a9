"""Trains a model, or resumes its training. The same as `sr2 train`; see --help."""

from sr2_jax.experiments.cli import main

if __name__ == "__main__":
    main("train")
