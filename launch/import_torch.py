"""Imports an official SR², HRM or TRM checkpoint. The same as `sr2 import_torch`; see --help."""

from sr2_jax.experiments.cli import main

if __name__ == "__main__":
    main("import_torch")
