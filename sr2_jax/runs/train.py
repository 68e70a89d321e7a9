"""A whole run: from a config to a folder with its score."""

import contextlib
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from sr2_jax.mechanisms import hosts
from sr2_jax.model.network import count_parameters
from sr2_jax.paths import read_rows, write_json
from sr2_jax.runs.attempts import Budget
from sr2_jax.runs.checkpoints import Checkpoints
from sr2_jax.runs.config import method_name, to_settings
from sr2_jax.runs.curves import draw_curves
from sr2_jax.runs.data import load_dataset
from sr2_jax.runs.evaluate import results_of
from sr2_jax.runs.fine_tuning import inherit, starting_weights
from sr2_jax.runs.folder import RunFolder, default_workdir
from sr2_jax.runs.forecast import check_memory, forecast
from sr2_jax.runs.loop import Loop
from sr2_jax.runs.metrics import MetricsLog
from sr2_jax.runs.networks import build_network
from sr2_jax.runs.saved import SavedModel, model_folder
from sr2_jax.runs.scoring import passes, score
from sr2_jax.settings import Settings
from sr2_jax.steps.plan import plan_solving, plan_training
from sr2_jax.steps.solver import Solver
from sr2_jax.steps.update import Updater
from sr2_jax.tasks import Task, task_of


def train(config: ConfigDict | Settings, workdir: str | Path | None = None) -> dict[str, Any]:
    """Trains, or resumes, and scores the final averaged weights. Returns results.json."""
    started = time.perf_counter()
    settings = to_settings(config)
    folder = RunFolder(workdir or default_workdir(settings))
    hosts.join()
    settings, task, origin = _starting_point(settings, folder)

    task, budget, limit = task.fitted(settings.data), Budget.of(settings), settings.eval.limit
    data = load_dataset(task, settings.data, min(settings.eval.valid_size, limit or sys.maxsize))
    test, sizes, described = data.test.examples.first(limit), data.sizes(task), data.describe()
    sizes["table_rows"] = max(sizes["table_rows"], origin.table_rows if origin else 1)
    network, to_score = build_network(settings, **sizes, task=task), passes(task, test, budget)
    plan = plan_training(network, settings.train.batch_size, settings.compute)
    check_memory(plan, settings.train.batch_size)
    solver = Solver(plan_solving(network, settings.compute, to_score))
    first = partial(starting_weights, origin, network, settings.seed) if origin else None

    with contextlib.ExitStack() as held:
        claim = folder.claimed(settings, task, {"sizes": sizes, "dataset": described})
        if hosts.on_leader(lambda: held.enter_context(claim)):
            return folder.read_results()
        left = settings.train.updates - folder.saved_updates()
        if hosts.is_leader() and (warning := forecast(plan, settings, left, to_score)):
            print(warning, file=sys.stderr)
        with Checkpoints(folder.checkpoints, writable=True) as checkpoints:
            loop = Loop(Updater(plan, settings), solver, task, data, checkpoints, first)
            if hosts.is_leader():
                _lead(loop, folder, described["test_puzzles_in_train"], started)
            else:
                loop.run(None, started)

        weights = loop.updater.average(loop.state), loop.progress.facts()
        del loop
        scored = score(solver, weights[0], task, test, budget)
        results = results_of(scored, described, folder.record(), solver.plan, weights)

        def finish() -> None:
            task.write_predictions(folder.path, test, scored.solved)
            write_json(folder.results, results)  # Last, since it marks the run as finished.

        hosts.on_leader(finish)
        return results


def _starting_point(
    settings: Settings, folder: RunFolder
) -> tuple[Settings, Task, SavedModel | None]:
    """What a run takes over from `init_from` or, once that has a checkpoint, its own folder."""
    resuming = folder.config.exists() and folder.saved_updates() > 0
    if settings.init_from:
        settings = inherit(settings, folder if resuming else model_folder(settings.init_from))
    folder.check_settings(settings)
    if not (resuming or settings.init_from):
        return settings, task_of(settings), None
    origin = SavedModel(folder.path if resuming else settings.init_from, settings)
    return settings, task_of(settings).restored(origin.task.state()), origin


def _lead(loop: Loop, folder: RunFolder, leaked: int, started: float) -> None:
    """Runs the loop on the host that speaks and writes."""
    settings, plan, done = loop.settings, loop.updater.plan, loop.progress.updates
    kernels, rows = plan.network.kernels, plan.network.table_rows
    title = (
        f"{loop.task.name} · {method_name(settings)} · {settings.recipe} · {loop.data.train.name}"
    )
    lines = [
        f"{title} · {count_parameters(loop.state.variables):,} parameters"
        + f", and {rows:,} rows of {settings.model.width} in the puzzle table" * (rows > 1),
        f"{plan.mesh.size} × {plan.mesh.devices.flat[0].device_kind}, {kernels.operands}, "
        f"micro-batches of {plan.micro_batch}{', rematerialised' * kernels.remat}",
        f"{f'Resuming at update {done}' if done else 'Starting'} in {folder.path}"
        + f", with the model and weights of {settings.init_from}" * bool(settings.init_from),
    ]
    if leaked:
        lines.append(f"{leaked:,} test puzzles are also in the training set; results.json says so.")
    print(*lines, sep="\n", file=sys.stderr)

    log = MetricsLog(folder.metrics, done)
    try:
        loop.run(log, started)
    finally:
        with contextlib.suppress(OSError):  # On a full disk, the first error is the one to show.
            log.close()
            draw_curves(read_rows(folder.metrics), title, folder.curves)
