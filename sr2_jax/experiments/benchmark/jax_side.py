"""Our side of the benchmark: the very update and solver that runs use."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from sr2_jax.experiments.benchmark.cases import EARLY_EXIT_SEGMENTS, Case, Problem, Workload
from sr2_jax.mechanisms import devices
from sr2_jax.mechanisms.layers import with_prefix
from sr2_jax.model import torch_names
from sr2_jax.model.cost import segment_flops, update_flops
from sr2_jax.model.network import Network, Variables
from sr2_jax.runs import fields
from sr2_jax.runs.batches import make_batch
from sr2_jax.runs.config import get_config, to_settings
from sr2_jax.runs.data import load_split
from sr2_jax.runs.networks import build_network
from sr2_jax.settings import DEFAULT_CONFIDENCE, Settings
from sr2_jax.steps.plan import plan_solving, plan_training
from sr2_jax.steps.schedule import rates_at
from sr2_jax.steps.solver import NEVER, Solver
from sr2_jax.steps.update import Updater
from sr2_jax.tasks import TASKS
from sr2_jax.tasks.base import Examples


def laptop_model(task: str) -> str:
    """The folder of a finished `laptop` run. It is trained the first time."""
    from sr2_jax.runs.train import train

    settings = to_settings(get_config(task, "laptop"), {"eval.every": 0})
    name = hashlib.sha256(json.dumps(fields.as_json(settings)).encode()).hexdigest()[:12]
    folder = devices.cache_folder() / "benchmark" / name
    train(settings, folder)
    return str(folder)


def prepare(
    case: Case, dtype: str, overrides: Mapping[str, Any], trained: str | None
) -> tuple[Workload, Problem]:
    devices.start_jax()
    platform, task = devices.platform()[0], TASKS[case.task]
    size = overrides.get(
        "train.batch_size", case.cpu_batch if platform == "cpu" else case.accelerator_batch
    )
    chosen = {
        "model.dtype": dtype,
        "train.batch_size": size,
        "data.path": "generated",
        "data.test_size": size,
    }
    settings = to_settings(
        get_config(case.task, case.recipe), {**chosen, **case.overrides, **overrides}
    )
    examples = load_split(task, settings.data, "test", whole_file=True).examples.take(slice(size))
    network = build_network(settings, examples.inputs.shape[1])

    if trained:
        from sr2_jax.runs.evaluate import TrainedRun
        from sr2_jax.runs.folder import RunFolder

        variables = TrainedRun.open(RunFolder(trained), settings, size).average
    else:
        variables = jax.jit(network.initial_variables)(settings.seed)
    n = EARLY_EXIT_SEGMENTS if case.work == "early-exit" else settings.model.n
    if case.work == "update":
        workload = _updating(network, settings, variables, examples)
    else:
        confidence = DEFAULT_CONFIDENCE if case.work == "early-exit" else NEVER
        workload = _solving(network, settings, variables, examples, n, confidence)

    weights, model = torch_names.to_torch(variables, torch_names.SR2), settings.model
    for name in [name for name in weights if name.endswith("self_attn.bias")]:
        weights[name] = weights[name][None, :, with_prefix(task.relations(network.cells), 1)]
    recipe = {"heads": model.heads, "m": model.m, "n": n, "rotary": model.rotary}
    return workload, Problem(
        case.work, platform, dtype, recipe, weights, examples.inputs, examples.labels
    )


def _about(plan: Any, puzzles: int, flops: float | None) -> dict[str, Any]:
    kind = plan.mesh.devices.flat[0].device_kind
    return {
        "device": kind,
        "batch_size": puzzles,
        "flops": flops,
        "peak_flops": devices.peak_flops(plan.mesh),
    }


def _updating(
    network: Network, settings: Settings, variables: Variables, examples: Examples
) -> Workload:
    size = settings.train.batch_size
    plan = plan_training(network, size, settings.compute)
    updater, batch = (
        Updater(plan, settings),
        make_batch(TASKS[settings.task], examples, settings, 0),
    )
    state = jax.jit(updater.state_from, out_shardings=updater.shardings)(
        jax.device_get(variables), batch.puzzles
    )
    batch, rates = devices.place(batch, plan.mesh, devices.SHARDED), rates_at(1, 0, settings)

    def run(times: int) -> dict[str, float]:
        nonlocal state
        for _ in range(times):
            state, _ = updater.update(state, batch, rates)
        jax.block_until_ready(state)
        return {}

    flops = update_flops(network, settings.halting, size)
    return Workload(run, devices.peak_memory_bytes, _about(plan, size, flops))


def _solving(
    network: Network,
    settings: Settings,
    variables: Variables,
    examples: Examples,
    n: int,
    confidence: float,
) -> Workload:
    solver = Solver(plan_solving(network, settings.compute, len(examples)))
    variables = devices.place(variables, solver.plan.mesh, devices.REPLICATED)
    queues = [
        examples.take(slice(i, i + solver.capacity))
        for i in range(0, len(examples), solver.capacity)
    ]

    def run(times: int) -> dict[str, float]:
        for _ in range(times):
            solved = [
                solver(variables, q.inputs, q.labels, q.identifiers, n, confidence) for q in queues
            ]
        answers, _, segments = map(np.concatenate, zip(*solved, strict=True))
        exact = (answers == examples.labels).all(1).mean()
        return {"exact_accuracy": float(exact), "segments": float(segments.mean())}

    flops = len(examples) * n * segment_flops(network) if confidence == NEVER else None
    return Workload(run, devices.peak_memory_bytes, _about(solver.plan, len(examples), flops))
