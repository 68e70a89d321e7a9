"""What surrounds the network's own time: python benchmarks/overheads.py [PART...]

start    from launch to the first update, beside a bare import
run      a run with data, logging and checkpoints, beside bare updates
peak     the best speed of one large matrix product
data     reading, scoring, generating and augmenting
scaling  time and compile time against M, N and the number of puzzles
methods  an update of each method, at a size that nothing was tuned to
table    an update with a small puzzle table, and with one of ARC-1's size
"""

import dataclasses
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np

from sr2_jax.experiments.benchmark.cases import Workload
from sr2_jax.experiments.benchmark.jax_side import solving, updating
from sr2_jax.model.methods import METHODS
from sr2_jax.runs.attempts import Budget
from sr2_jax.runs.batches import Batches
from sr2_jax.runs.config import get_config, to_settings
from sr2_jax.runs.data import load_dataset
from sr2_jax.runs.forecast import product_speed
from sr2_jax.runs.metrics import read_rows
from sr2_jax.runs.networks import build_network
from sr2_jax.runs.scoring import Scored
from sr2_jax.runs.train import train
from sr2_jax.settings import Data
from sr2_jax.steps.plan import plan_solving, plan_training
from sr2_jax.steps.schedule import rates_at
from sr2_jax.steps.solver import NEVER
from sr2_jax.steps.update import Updater
from sr2_jax.tasks import TASKS
from sr2_jax.tasks.examples import Answers
from sr2_jax.tasks.sudoku import Sudoku

SUDOKU, TURNS = Sudoku(), 5


def seconds(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def medians(*measures: Callable[[], float], turns: int = TURNS) -> list[float]:
    """The measures take turns."""
    rounds = [[measure() for measure in measures] for _ in range(turns)]
    return [statistics.median(values) for values in zip(*rounds, strict=True)]


def workload(options: str, overrides: dict[str, Any], puzzles: int = 0) -> Workload:
    """An update, or with `puzzles` their inference."""
    settings = to_settings(get_config("sudoku", options), overrides)
    examples = SUDOKU.split(Data("generated", test_size=puzzles or 64), "test").examples
    network = build_network(settings, 81)
    variables = jax.device_get(jax.jit(network.initial_variables)(0))
    if not puzzles:
        return updating(network, settings, variables, examples)
    plan = plan_solving(network, settings.compute, puzzles)
    return solving(plan, variables, examples, settings.model.n, NEVER)


def start(scratch: Path) -> None:
    def first_update() -> float:
        folder, started = Path(tempfile.mkdtemp(dir=scratch)), time.perf_counter()
        flags = ["--config=sudoku:smoke", "--config.log.every=1", f"--workdir={folder}"]
        command = [sys.executable, "-m", "sr2_jax", "train", *flags]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            while not read_rows(folder / "metrics.jsonl") and process.poll() is None:
                time.sleep(0.01)
            process.kill()
        return time.perf_counter() - started

    first_update()  # Warms the cache.
    importing = partial(subprocess.run, [sys.executable, "-c", "import jax, flax, optax"])
    helping = partial(subprocess.run, [sys.executable, "-m", "sr2_jax", "-h"], capture_output=True)
    ours, bare, usage = medians(
        first_update, partial(seconds, importing), partial(seconds, helping)
    )
    print(f"first update {ours:.2f} s, import {bare:.2f} s: {ours / bare:.1f}×; help {usage:.2f} s")


def run(scratch: Path) -> None:
    brief = {"data.path": "generated", "eval.every": 0, "eval.limit": 1, "eval.attempts": 1}
    small = {"model.n": 4, "train.batch_size": 4}
    for recipe, overrides, updates in (("paper", small, 32), ("laptop", {}, 400)):
        # Far more logging and saving than any recipe has.
        often = {"train.updates": updates, "log.every": 4, "checkpoint.every": updates // 2}
        _compare_run(scratch, recipe, brief | overrides | often)


def _compare_run(scratch: Path, recipe: str, overrides: dict[str, Any]) -> None:
    settings = to_settings(get_config("sudoku", recipe), overrides)
    bare, count = workload(recipe, overrides), settings.train.updates // 2
    bare.run(1)

    def share() -> float:
        folder = Path(tempfile.mkdtemp(dir=scratch))
        before = seconds(partial(bare.run, count))
        train(settings, folder)
        each_bare = (before + seconds(partial(bare.run, count))) / (2 * count)
        first, *_, last = read_rows(folder / "metrics.jsonl")
        updates, taken = (last[name] - first[name] for name in ("updates", "seconds"))
        return each_bare * updates / taken

    shares = ", ".join(f"{each:.0%}" for each in sorted(share() for _ in range(3)))
    print(f"{recipe}: a run's speed over bare updates': {shares}")


def peak(scratch: Path) -> None:
    for dtype in ("float32", "bfloat16"):
        settings = to_settings(get_config("sudoku"), {"model.dtype": dtype})
        plan = plan_solving(build_network(settings, 81), settings.compute, 1)
        print(f"{dtype}: {max(product_speed(plan) for _ in range(40)) / 1e9:.0f} GFLOP/s")


def data(scratch: Path) -> None:
    paper, count = to_settings(get_config("sudoku")), SUDOKU.published["test"].puzzles
    pool = SUDOKU.split(Data("generated"), "test").examples
    for split, size in (("train", 1000), ("test", count)):
        rows = np.arange(size) % len(pool)
        view = SUDOKU.symmetries(np.random.default_rng(size), size, 81)
        grids = view.apply(pool.inputs[rows]), view.apply(pool.labels[rows])
        lines = map(",".join, zip(*map(SUDOKU.to_text, grids), strict=True))
        (scratch / f"{split}.csv").write_text("\n".join(["question,answer", *lines]))

    reading = seconds(lambda: load_dataset(SUDOKU, Data(str(scratch)), 1000).describe())
    test = SUDOKU.split(Data(str(scratch)), "test").examples
    scored = Scored(SUDOKU, test, Budget(1), Answers(test.labels, *np.ones((4, count))), 1)
    writing = partial(SUDOKU.write_predictions, scratch, test, scored.solved)
    scoring = seconds(scored.means) + seconds(writing)
    print(f"{count:,} Sudokus: read in {reading:.1f} s, scored and written in {scoring:.1f} s")

    for task in (SUDOKU, TASKS["maze"]):
        source = dataclasses.replace(paper.data, path="generated", side=30)
        generating = seconds(partial(task.split, source, "train"))
        examples = task.split(source, "test").examples
        (batch,) = medians(partial(seconds, partial(Batches(task, examples, paper), 3)))
        print(f"{task.name}: 10,000 made in {generating:.1f} s, a batch in {1e3 * batch:.1f} ms")


def scaling(scratch: Path) -> None:
    jax.config.update("jax_enable_compilation_cache", False)
    series = {
        "update, M": {m: workload("laptop", {"model.m": m}) for m in (3, 12, 48)},
        "update, N": {n: workload("laptop", {"model.n": n}) for n in (3, 48)},
        "inference, N": {n: workload("laptop", {"model.n": n}, 48) for n in (3, 12, 48)},
        "inference, puzzles": {p: workload("laptop", {"model.n": 1}, p) for p in (150, 600, 2400)},
    }
    for name, workloads in series.items():
        measures = [partial(seconds, partial(each.run, 1)) for each in workloads.values()]
        firsts = [measure() for measure in measures]
        for size, first, steady in zip(workloads, firsts, medians(*measures), strict=True):
            print(f"{name} = {size}: {steady:.3f} s, compiled in {first - steady:.1f} s")


def methods(scratch: Path) -> None:
    size = {"model.width": 192, "model.heads": 6, "train.batch_size": 6}
    workloads = {name: workload(name, size) for name in METHODS}
    measures = [partial(seconds, partial(each.run, 1)) for each in workloads.values()]
    medians(*measures, turns=1)
    for (name, each), time_taken in zip(workloads.items(), medians(*measures), strict=True):
        print(f"{name:21} {time_taken:.3f} s {each.about['flops'] / time_taken / 1e9:5.0f} GFLOP/s")


def table(scratch: Path) -> None:
    size = {"data.path": "generated", "data.side": 8, "data.test_size": 8, "data.train_size": 8}
    size |= {"model.m": 1, "train.batch_size": 8, "halting.continue_every": 1}
    settings = to_settings(get_config("arc1"), size)
    task = TASKS["arc1"].fitted(settings.data)
    batch = Batches(task, task.split(settings.data, "train").examples, settings)(0)

    def timer(rows: int) -> Callable[[], float]:
        network = build_network(settings, 64, rows, task)
        updater = Updater(plan_training(network, 8, settings.compute), settings)
        state = updater.initial_state(0, batch.puzzles)

        def update() -> None:
            nonlocal state
            state, _ = jax.block_until_ready(updater.update(state, batch, rates_at(2, 0, settings)))

        update()
        return partial(seconds, update)

    sizes = task.table_rows, 876_696
    for rows, taken in zip(sizes, medians(*map(timer, sizes), turns=15), strict=True):
        print(f"{rows:,} rows of 512: {taken:.3f} s an update")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start, run, peak, data, methods, scaling, table)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))
