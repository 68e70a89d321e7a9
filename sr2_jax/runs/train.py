"""A whole run: from a config to a folder with its score."""

import contextlib
import sys
import time
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from sr2_jax.model.network import count_parameters
from sr2_jax.runs.attempts import Budget
from sr2_jax.runs.checkpoints import Checkpoints
from sr2_jax.runs.config import method_name, to_settings
from sr2_jax.runs.curves import draw_curves
from sr2_jax.runs.data import load_dataset
from sr2_jax.runs.evaluate import TrainedRun
from sr2_jax.runs.folder import RunFolder, default_workdir
from sr2_jax.runs.forecast import forecast
from sr2_jax.runs.loop import Loop
from sr2_jax.runs.metrics import MetricsLog, read_rows
from sr2_jax.runs.networks import build_network
from sr2_jax.runs.paths import read_json, write_json
from sr2_jax.runs.scoring import score
from sr2_jax.settings import Settings
from sr2_jax.steps.plan import plan_solving, plan_training
from sr2_jax.steps.solver import Solver
from sr2_jax.steps.update import Updater
from sr2_jax.tasks import TASKS


def train(config: ConfigDict | Settings, workdir: str | Path | None = None) -> dict[str, Any]:
    """Trains, or resumes, and scores the final averaged weights. Returns results.json."""
    started = time.perf_counter()
    settings = to_settings(config)
    folder, task = RunFolder(workdir or default_workdir(settings)), TASKS[settings.task]
    limit = settings.eval.limit or None
    data = load_dataset(task, settings.data, min(settings.eval.valid_size, limit or sys.maxsize))
    test = data.test.examples.take(slice(limit))
    splits = data.train.examples, data.test.examples, data.valid.examples
    sizes = {
        "cells": test.inputs.shape[1],
        "table_rows": 1 + max(int(examples.identifiers.max()) for examples in splits),
    }
    network = build_network(settings, **sizes)
    plan = plan_training(network, settings.train.batch_size, settings.compute)
    solver, described = Solver(plan_solving(network, settings.compute, len(test))), data.describe()

    with folder.claimed(settings, {"sizes": sizes, "dataset": described}):
        if folder.is_finished(settings):
            return read_json(folder.results)
        with Checkpoints(folder.checkpoints, writable=True) as checkpoints:
            done = checkpoints.latest_step() or 0
            if warning := forecast(plan, settings, settings.train.updates - done, len(test)):
                print(warning, file=sys.stderr)
            loop = Loop(Updater(plan, settings), solver, data, checkpoints)
            title = f"{task.name} · {method_name(settings)} · {settings.recipe} · {data.train.name}"
            _announce(title, loop, folder, described["test_puzzles_in_train"])
            with contextlib.closing(MetricsLog(folder.metrics, done)) as log:
                try:
                    loop.run(log, started)
                finally:
                    draw_curves(read_rows(folder.metrics), title, folder.curves)

        run = TrainedRun(folder, solver, loop.state.average, loop.progress)
        scored = score(solver, run.average, task, test, Budget.of(settings))
        scored.write_predictions(folder.predictions)
        results = run.results(scored, described)
        write_json(folder.results, results)  # Last, since it marks the run as finished.
        return results


def _announce(title: str, loop: Loop, folder: RunFolder, leaked: int) -> None:
    plan, done = loop.updater.plan, loop.progress.updates
    kernels = plan.network.kernels
    lines = [
        f"{title} · {count_parameters(loop.state.variables):,} parameters",
        f"{plan.mesh.size} × {plan.mesh.devices.flat[0].device_kind}, {kernels.operands}, "
        f"micro-batches of {plan.micro_batch}{', rematerialised' * kernels.remat}",
        f"{f'Resuming at update {done}' if done else 'Starting'} in {folder.path}",
    ]
    if leaked:
        lines.append(f"{leaked:,} test puzzles are also in the training set; results.json says so.")
    print(*lines, sep="\n", file=sys.stderr)
