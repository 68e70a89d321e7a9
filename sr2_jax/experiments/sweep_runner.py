"""Lists and runs a sweep's cells."""

import functools
import subprocess
import sys
from pathlib import Path

import filelock

from sr2_jax.errors import Interrupted, UserError
from sr2_jax.experiments.sweep import Cell, Sweep
from sr2_jax.runs.data import load_split
from sr2_jax.runs.folder import FORMAT_VERSION, RunFolder
from sr2_jax.runs.paths import read_json, write_json
from sr2_jax.runs.signals import caught_signals
from sr2_jax.settings import Data
from sr2_jax.tasks import TASKS


def is_finished(cell: Cell, workdir: Path) -> bool:
    folder = RunFolder(workdir / cell.name)
    scored = all(folder.evaluation(segments).exists() for segments in cell.segments)
    return scored and folder.is_finished(cell.settings)


@functools.cache
def _cells_per_puzzle(task: str, data: Data) -> int:
    if not data.path:
        return TASKS[task].benchmark_cells
    return load_split(TASKS[task], data, "train").examples.inputs.shape[1]


def list_cells(sweep: Sweep, workdir: Path) -> str:
    from sr2_jax.model.cost import update_flops
    from sr2_jax.runs.networks import build_network

    lines, total = [f"{'cell':>4}  {'training FLOP':>13}  {'state':8}  folder"], 0.0
    for index, cell in enumerate(sweep.cells):
        settings, train = cell.settings, cell.settings.train
        network = build_network(settings, _cells_per_puzzle(settings.task, settings.data))
        flops = train.updates * update_flops(network, settings.halting, train.batch_size)
        total += 0 if train.minutes else flops
        cost = f"{train.minutes:g} minutes" if train.minutes else f"{flops:.3g}"
        state = (
            "finished" if is_finished(cell, workdir) else "started" * (workdir / cell.name).exists()
        )
        lines.append(f"{index:4}  {cost:>13}  {state:8}  {cell.name}")
    return "\n".join([*lines, f"{'all':>4}  {total:13.3g}"])


def write_manifest(sweep: Sweep, workdir: Path) -> None:
    """Tells the report which cells to expect. Cells of other seeds from earlier commands stay."""
    path = workdir / "sweeps" / f"{sweep.name}.json"
    path.parent.mkdir(parents=True, exist_ok=True)
    cells = [cell.describe() for cell in sweep.cells]
    seeds = {cell["seed"] for cell in cells}
    with filelock.FileLock(path.parent / ".lock"):
        earlier = read_json(path)["cells"] if path.exists() else []
        cells += [cell for cell in earlier if cell["seed"] not in seeds]
        about = {"format_version": FORMAT_VERSION, "title": sweep.title, "layout": sweep.layout}
        write_json(path, about | {"cells": cells})


def run_cell(sweep: Sweep, index: int, workdir: Path) -> None:
    if not 0 <= index < len(sweep.cells):
        raise UserError(f"--cell must be from 0 to {len(sweep.cells) - 1}, not {index}.")
    write_manifest(sweep, workdir)
    from sr2_jax.runs.evaluate import evaluate
    from sr2_jax.runs.train import train

    cell = sweep.cells[index]
    folder = RunFolder(workdir / cell.name)
    results = train(cell.settings, folder.path)
    for segments in cell.segments:
        if not (path := folder.evaluation(segments)).exists():
            path.parent.mkdir(exist_ok=True)
            write_json(
                path, evaluate(folder.path, segments=segments, attempts=1, config=cell.settings)
            )
    print(f"{cell.name}: solves {results['exact_accuracy']:.2%} of {results['n']:,}")


def run_all(sweep: Sweep, workdir: Path, arguments: list[str]) -> None:
    """Runs `sr2 ARGUMENTS --cell=I` for each cell: in its own process, not even a crash spreads."""
    write_manifest(sweep, workdir)
    failed = []
    for index, cell in enumerate(sweep.cells):
        try:
            finished = is_finished(cell, workdir)
        except UserError:
            finished = False  # A damaged folder: its own process says how.
        print(
            f"\nCell {index} of 0–{len(sweep.cells) - 1}: {cell.name}{', finished' * finished}",
            file=sys.stderr,
        )
        if not finished and _run_to_end([*arguments, f"--cell={index}"]):
            failed.append(f"{index} ({cell.name})")
    if failed:
        raise UserError(f"{len(failed)} of {len(sweep.cells)} cells failed: {', '.join(failed)}")


def _run_to_end(arguments: list[str]) -> int:
    """A signal to the sweep is passed on to the cell, and the sweep waits while it saves."""
    command = [sys.executable, "-m", "sr2_jax", *arguments]
    with subprocess.Popen(command) as process, caught_signals(process.send_signal) as stop:
        status = process.wait()
    if stop:
        raise Interrupted(stop[0], "The same command resumes the sweep.")
    return status
