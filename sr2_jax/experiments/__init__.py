"""Many runs: sweeps, reports, benchmarks and the command line."""
