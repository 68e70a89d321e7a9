"""Kills runs at random moments, and checks that each ends bit for bit where an unbroken one does.

python benchmarks/kills.py [KILLS] [CONFIG]      # 50 and sudoku:hrm,smoke by default
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import jax

import sr2_jax
from sr2_jax.paths import read_rows

# Saves fall in the middle of a batch, and saving, validating and scoring take much of the time.
FIELDS = {
    "model.n": 3, "model.blocks": 1, "train.updates": 60, "checkpoint.every": 7, "eval.every": 10,
    "data.test_size": 400, "compute.devices": 1,
}  # fmt: skip
TIMED = ("seconds", "per_second", "tflops", "share_of_peak", "memory_gb")


def attempt(config: str, folder: Path, patience: float | None) -> float | None:
    """Returns the seconds from its first words to its end, or None if it was killed first."""
    command = [
        sys.executable,
        "-m",
        "sr2_jax",
        "train",
        f"--config={config}",
        f"--workdir={folder}",
    ]
    command += [f"--config.{name}={value}" for name, value in FIELDS.items()]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as process:
        assert process.stderr is not None
        said, started = process.stderr.readline(), time.perf_counter()
        try:
            said += process.communicate(timeout=patience)[1]
        except subprocess.TimeoutExpired:
            process.kill()
            return None
    if process.returncode:
        sys.exit(said.decode())
    return time.perf_counter() - started


def outcome(folder: Path) -> dict[str, Any]:
    def untimed(row: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in row.items() if not name.endswith(TIMED)}

    return {
        "weights": [w.tobytes() for w in jax.tree.leaves(sr2_jax.load(folder).variables)],
        "metrics": [untimed(row) for row in read_rows(folder / "metrics.jsonl")],
        "results": untimed(json.loads((folder / "results.json").read_text())),
        "predictions": [path.read_bytes() for path in folder.glob("[ps]*.[cj]s*")],
    }


def main(kills: int, config: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        attempt(config, Path(scratch, "compiling"), None)
        seconds = attempt(config, Path(scratch, "unbroken"), None) or 0
        expected, killed, runs = outcome(Path(scratch, "unbroken")), 0, 0
        while killed < kills:
            folder, runs = Path(scratch, str(runs)), runs + 1
            while not attempt(
                config, folder, random.uniform(0, seconds) if killed < kills else None
            ):
                killed += 1
                saved = sorted(path.name for path in folder.glob("checkpoints/*"))
                print(f"Kill {killed}, of run {runs}, left {', '.join(saved) or 'nothing'}")
            if unlike := [
                name for name, found in outcome(folder).items() if found != expected[name]
            ]:
                sys.exit(f"Run {runs} differs from the unbroken one in its {', '.join(unlike)}.")
    print(f"After {killed} kills, all {runs} runs equal the unbroken one.")


if __name__ == "__main__":
    count, chosen = (*sys.argv[1:], *["50", "sudoku:hrm,smoke"][len(sys.argv) - 1 :])
    main(int(count), chosen)
