"""One run: its config, data, loop, checkpoints, metrics and score."""
