"""Our side of the benchmark: the very update and solver that runs use."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from flax.traverse_util import flatten_dict

from sr2_jax.experiments.benchmark.cases import EARLY_EXIT_SEGMENTS, Case, Problem, Workload
from sr2_jax.mechanisms import devices
from sr2_jax.model import torch_names
from sr2_jax.model.cost import segment_flops, update_flops
from sr2_jax.model.network import Network, Variables
from sr2_jax.runs.batches import Batches
from sr2_jax.runs.config import get_config, to_settings
from sr2_jax.runs.networks import build_network
from sr2_jax.settings import DEFAULT_CONFIDENCE, Settings
from sr2_jax.steps.plan import Plan, plan_solving, plan_training
from sr2_jax.steps.schedule import rates_at
from sr2_jax.steps.solver import NEVER, Attempt, Solver
from sr2_jax.steps.update import UPDATES_AHEAD, Metrics, Updater
from sr2_jax.tasks import TASKS
from sr2_jax.tasks.examples import Examples


def prepare(
    case: Case, dtype: str, overrides: Mapping[str, Any], trained: Variables | None
) -> tuple[Workload, Problem]:
    devices.start_jax()
    (platform, native_bfloat16), task = devices.platform(), TASKS[case.task]
    size = case.cpu_batch if platform == "cpu" else case.accelerator_batch
    size = overrides.get("train.batch_size", size)
    chosen = {"model.dtype": dtype, "train.batch_size": size, **case.overrides}
    chosen |= {"data.path": "generated", "data.test_size": size, **overrides}
    settings = to_settings(get_config(case.task, case.recipe), chosen)

    examples = task.split(settings.data, "test", whole_file=True).examples.take(slice(size))
    network, model = build_network(settings, examples.inputs.shape[1]), settings.model
    variables = trained or jax.device_get(jax.jit(network.initial_variables)(settings.seed))
    budget = (EARLY_EXIT_SEGMENTS, DEFAULT_CONFIDENCE) if trained else (model.n, NEVER)
    if case.work == "update":
        workload = updating(network, settings, variables, examples)
    else:
        plan = plan_solving(network, settings.compute, len(examples))
        workload = solving(plan, variables, examples, *budget)

    weights = (
        flatten_dict(trained, sep="/")
        if trained
        else torch_names.to_torch(variables, torch_names.SR2)
    )
    recipe = {"heads": model.heads, "m": model.m, "n": budget[0]}
    puzzles = examples.inputs, examples.labels
    if not native_bfloat16:
        dtype = "float32"  # PyTorch would emulate bfloat16, and take many minutes for one update.
    return workload, Problem(case.work, platform, dtype, recipe, weights, *puzzles)


def _about(plan: Plan, puzzles: int, flops: float | None) -> dict[str, Any]:
    kind, peak = plan.mesh.devices.flat[0].device_kind, devices.peak_flops(plan.mesh)
    return {"device": kind, "batch_size": puzzles, "flops": flops, "peak_flops": peak}


def updating(
    network: Network, settings: Settings, variables: Variables, examples: Examples
) -> Workload:
    size, rates = settings.train.batch_size, rates_at(1, 0, settings)
    plan = plan_training(network, size, settings.compute)
    updater = Updater(plan, settings)
    batch = Batches(TASKS[settings.task], examples, settings)(0)
    batch = devices.place(batch, plan.mesh, devices.SHARDED)
    state = jax.jit(updater.state_from, out_shardings=updater.shardings)(variables, batch.puzzles)

    def run(times: int) -> dict[str, float]:
        nonlocal state
        pending: list[Metrics] = []
        for _ in range(times):
            state, metrics = updater.update(state, batch, rates)
            pending = [*pending[-UPDATES_AHEAD:], metrics]
            jax.block_until_ready(pending[:-UPDATES_AHEAD])
        jax.block_until_ready(state)
        return {}

    flops = update_flops(network, settings.halting, size)
    return Workload(run, devices.peak_memory_bytes, _about(plan, size, flops))


def solving(
    plan: Plan, variables: Variables, examples: Examples, n: int, confidence: float
) -> Workload:
    solver, count = Solver(plan), len(examples)
    variables = devices.place(variables, plan.mesh, devices.REPLICATED)

    def solve(first: int) -> tuple:
        queue = examples.take(slice(first, first + solver.capacity))
        return solver(
            variables, queue.inputs, queue.labels, queue.identifiers, Attempt(n, confidence)
        )

    def run(times: int) -> dict[str, float]:
        for _ in range(times):
            solved = [solve(first) for first in range(0, count, solver.capacity)]
        answers, _, segments, _ = map(np.concatenate, zip(*solved, strict=True))
        exact = (answers == examples.labels).all(1).mean()
        return {"exact_accuracy": float(exact), "segments": float(segments.mean())}

    flops = count * n * segment_flops(plan.network) if confidence == NEVER else None
    return Workload(run, devices.peak_memory_bytes, _about(plan, count, flops))
