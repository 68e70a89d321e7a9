"""Lists and runs a sweep's cells."""

import contextlib
import functools
import shlex
import subprocess
import sys
import time
from pathlib import Path

import filelock

from sr2_jax.errors import Interrupted, UserError
from sr2_jax.experiments.sweep import Cell, Sweep
from sr2_jax.experiments.workers import Worker, local_workers
from sr2_jax.paths import is_remote, read_json, write_json
from sr2_jax.runs.folder import FORMAT_VERSION, RunFolder
from sr2_jax.runs.signals import caught_signals
from sr2_jax.settings import Data, Settings
from sr2_jax.tasks import Task, task_of
lazy from sr2_jax.mechanisms import hosts
lazy from sr2_jax.model.cost import update_flops
lazy from sr2_jax.runs.evaluate import evaluate
lazy from sr2_jax.runs.networks import build_network
lazy from sr2_jax.runs.train import train


def is_finished(cell: Cell, workdir: Path) -> bool:
    folder = RunFolder(workdir / cell.name)
    try:
        scored = all(folder.evaluation(segments).exists() for segments in cell.segments)
        return scored and folder.is_finished(cell.settings)
    except UserError:
        return False  # A damaged folder: its own process says how.


def unfinished(sweep: Sweep, workdir: Path) -> list[int]:
    return [index for index, cell in enumerate(sweep.cells) if not is_finished(cell, workdir)]


@functools.cache
def _task_and_cells(name: str, data: Data) -> tuple[Task, int]:
    """A benchmark is not downloaded just for its size."""
    task = task_of(Settings(task=name, data=data))
    if not data.path and task.benchmark_cells:
        return task, task.benchmark_cells
    task = task.fitted(data)
    return task, task.split(data, "train").examples.inputs.shape[1]


def list_cells(sweep: Sweep, workdir: Path) -> str:
    lines, total = [f"{'cell':>4}  {'training FLOP':>13}  {'state':8}  folder"], 0.0
    for index, cell in enumerate(sweep.cells):
        settings, train = cell.settings, cell.settings.train
        task, cells = _task_and_cells(settings.task, settings.data)
        network = build_network(settings, cells, task=task)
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
    with contextlib.nullcontext() if is_remote(path) else filelock.FileLock(path.parent / ".lock"):
        earlier = read_json(path)["cells"] if path.exists() else []
        cells += [cell for cell in earlier if cell["seed"] not in seeds]
        about = {"format_version": FORMAT_VERSION, "title": sweep.title, "layout": sweep.layout}
        if cells != earlier:  # A bucket takes only one write a second to a file.
            write_json(path, about | {"cells": cells})


def run_cell(sweep: Sweep, index: int, workdir: Path) -> None:
    if not 0 <= index < len(sweep.cells):
        raise UserError(f"--cell must be from 0 to {len(sweep.cells) - 1}, not {index}.")
    write_manifest(sweep, workdir)
    cell = sweep.cells[index]
    folder = RunFolder(workdir / cell.name)
    results = train(cell.settings, folder.path)
    for segments in cell.segments:
        if not (path := folder.evaluation(segments)).exists():
            scored = evaluate(folder.path, segments=segments, attempts=1, config=cell.settings)
            path.parent.mkdir(exist_ok=True)
            hosts.on_leader(functools.partial(write_json, path, scored))
    if hosts.is_leader():
        print(f"{cell.name}: solves {results['exact_accuracy'] or 0:.2%} of {results['n']:,}")


def run_all(
    sweep: Sweep, workdir: Path, arguments: list[str], at_a_time: int, dry_run: bool
) -> None:
    """Runs `sr2 ARGUMENTS --cell=I` for each cell: in its own process, not even a crash spreads."""
    waiting, idle = unfinished(sweep, workdir), local_workers(at_a_time)
    if dry_run:
        print(*(shlex.join(["sr2", *arguments, f"--cell={index}"]) for index in waiting), sep="\n")
        return
    write_manifest(sweep, workdir)
    print(
        f"{len(sweep.cells) - len(waiting)} of {len(sweep.cells)} cells are finished.",
        file=sys.stderr,
    )
    running: dict[int, tuple[Worker, subprocess.Popen]] = {}
    failed = []

    def start(index: int, worker: Worker) -> subprocess.Popen:
        """Side by side, cells log to files, or their progress bars would run together."""
        name = sweep.cells[index].name
        log = (
            workdir / "sweeps" / f"{name}.log" if at_a_time > 1 and not is_remote(workdir) else None
        )
        print(f"\nCell {index}: {name}{f', logged in {log}' * bool(log)}", file=sys.stderr)
        with log.open("a") if log else contextlib.nullcontext() as file:
            return worker.start(
                [sys.executable, "-m", "sr2_jax", *arguments, f"--cell={index}"], file
            )

    def pass_on(number: int) -> None:
        for _, process in running.values():
            process.send_signal(number)

    with caught_signals(pass_on) as stop:  # The sweep then waits while its cells save.
        while running or (waiting and not stop):
            if waiting and idle and not stop:
                index, worker = waiting.pop(0), idle.pop(0)
                running[index] = worker, start(index, worker)
            time.sleep(0.05)
            for index, (worker, process) in list(running.items()):
                if process.poll() is not None:
                    del running[index]
                    idle.append(worker)
                    failed += [f"{index} ({sweep.cells[index].name})"] * bool(process.returncode)
    if stop:
        raise Interrupted(stop[0], "The same command resumes the sweep.")
    if failed:
        raise UserError(f"{len(failed)} of {len(sweep.cells)} cells failed: {', '.join(failed)}")
