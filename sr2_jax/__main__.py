from sr2_jax.experiments.cli import main

main()
