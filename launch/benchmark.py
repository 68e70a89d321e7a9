"""Times this package beside the PyTorch baseline. The same as `sr2 benchmark`; see --help."""

from sr2_jax.experiments.cli import main

if __name__ == "__main__":
    main("benchmark")
