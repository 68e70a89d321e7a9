"""Starts a process for each side of a case, and has them take turns."""

import contextlib
import importlib.util
import math
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from sr2_jax.errors import UserError
from sr2_jax.experiments.benchmark.cases import CASES, Case, Problem, Workload
lazy from sr2_jax.experiments.benchmark import jax_side, torch_side
lazy from sr2_jax.experiments.benchmark.laptop_model import laptop_weights
lazy from sr2_jax.experiments.benchmark.profile import write_profile

TURN_SECONDS = 0.3  # A quick workload repeats within a turn, as it would in a run.
CASE_SECONDS = 6
MODES = ("eager", "compiled")
CLEARLY_SLOWER = 1.1  # A mode of the baseline that loses its first turn by this much takes no more.
MIN_TURNS = 3
# The baseline follows these fields alone; any other would leave the two sides doing different work.
SHARED_FIELDS = (
    "model.width", "model.heads", "model.inner", "model.m", "model.n", "train.batch_size",
    "compute.", "data.", "seed",
)  # fmt: skip

_workload: Workload  # A side's process holds one.


def _train_laptop(task: str) -> Any:
    return laptop_weights(task)


def _prepare_jax(*arguments: Any) -> Problem:
    global _workload
    _workload, problem = jax_side.prepare(*arguments)
    return problem


def _import_torch(compiled: bool) -> None:
    importlib.import_module("torch._inductor.compile_fx" if compiled else "torch")


def _prepare_torch(problem: Problem, compiled: bool) -> None:
    global _workload
    _workload = torch_side.prepare(problem, compiled)


def _take_turn(times: int) -> dict[str, Any]:
    started = time.perf_counter()
    found = _workload.run(times)
    seconds = (time.perf_counter() - started) / times
    return _workload.about | found | {"seconds": seconds, "memory_gb": _workload.peak_bytes() / 1e9}


def _profile(folder: str) -> None:
    write_profile(_workload.run, Path(folder))


def _process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def _ready_baselines(
    problem: Problem, idle: dict[str, ProcessPoolExecutor]
) -> dict[str, ProcessPoolExecutor]:
    """On a CPU either mode can be the faster. A mode that cannot run here is left out, aloud."""
    modes = {"cpu": MODES, "tpu": ()}.get(problem.platform, ("compiled",))
    starting = {
        mode: side.submit(_prepare_torch, problem, mode == "compiled")
        for mode, side in idle.items()
        if mode in modes
    }
    for mode, step in starting.items():
        if error := step.exception():
            print(f"The {mode} baseline cannot run here: {str(error)[:300]}", file=sys.stderr)
    return {mode: idle[mode] for mode, step in starting.items() if not step.exception()}


def _take_turns(sides: dict[str, ProcessPoolExecutor]) -> dict[str, list[dict[str, Any]]]:
    deadline = time.perf_counter() + CASE_SECONDS
    first = {name: side.submit(_take_turn, 1).result() for name, side in sides.items()}
    best = min((row["seconds"] for name, row in first.items() if name != "ours"), default=0)
    turns = {
        name: [row]
        for name, row in first.items()
        if name == "ours" or row["seconds"] < CLEARLY_SLOWER * best
    }
    while len(turns["ours"]) < MIN_TURNS or time.perf_counter() < deadline:
        for name, rows in turns.items():
            times = math.ceil(TURN_SECONDS / first[name]["seconds"])
            rows.append(sides[name].submit(_take_turn, times).result())
    return turns


def _time_case(
    case: Case, dtype: str, overrides: Mapping[str, Any], baseline: bool, profile: str | None
) -> dict[str, Any]:
    trained = None
    if case.work == "early-exit":
        with _process() as trainer:
            trained = trainer.submit(_train_laptop, case.task).result()
    with contextlib.ExitStack() as stack:
        ours = stack.enter_context(_process())
        idle = {mode: stack.enter_context(_process()) for mode in MODES if baseline}
        for mode, side in idle.items():
            side.submit(_import_torch, mode == "compiled")  # Meanwhile, our side makes the puzzles.
        problem = ours.submit(_prepare_jax, case, dtype, overrides, trained).result()
        compiling = ours.submit(_take_turn, 1)
        sides = {"ours": ours} | _ready_baselines(problem, idle)
        compiling.result()

        turns = _take_turns(sides)
        if profile:
            ours.submit(_profile, profile).result()

    medians = {
        name: rows[-1] | {"seconds": statistics.median(row["seconds"] for row in rows)}
        for name, rows in turns.items()
    }
    row = medians.pop("ours") | {"turns": len(turns["ours"]), "baseline_seconds": None}
    if medians:
        best = min(medians, key=lambda mode: medians[mode]["seconds"])
        row |= {"baseline": best, "baseline_dtype": problem.dtype} | {
            f"baseline_{key}": value for key, value in medians[best].items()
        }
    return row


def run(
    names: list[str] | None,
    dtype: str | None,
    overrides: Mapping[str, Any],
    baseline: bool = True,
    profile: str | None = None,
) -> list[dict[str, Any]]:
    """One row for each case and dtype. Times are medians; the baseline's is its faster mode's."""
    for name in set(names or ()) - set(CASES):
        raise UserError(f"There is no case {name}. Choose from: {', '.join(CASES)}.")
    if baseline and importlib.util.find_spec("torch") is None:
        print('No PyTorch, so no baseline: pip install ".[benchmark]"', file=sys.stderr)
        baseline = False
    for name in overrides:
        if baseline and not name.startswith(SHARED_FIELDS):
            raise UserError(f"The baseline cannot follow {name}. Add --no-baseline.")
    if "sudoku-early-exit" in (names or CASES) and any(n.startswith("model.") for n in overrides):
        raise UserError("sudoku-early-exit uses a trained model, so model.* needs other --cases.")

    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The sides share the GPU.
    os.environ.setdefault("TORCHINDUCTOR_VEC_ISA_OK", "1")  # Or each process test-builds for it.
    rows = []
    for name in names or CASES:
        for each in [dtype] if dtype else ["float32", "bfloat16"]:
            print(f"Timing {name} in {each}", file=sys.stderr)
            trace = profile and os.path.join(profile, f"{name}-{each}")
            timed = _time_case(CASES[name], each, overrides, baseline, trace)
            rows.append({"case": name, "dtype": each} | timed)
    return rows


def table(rows: list[dict[str, Any]]) -> str:
    lines = [f"{'case':19}{'dtype':10}{'batch':>6}{'seconds':>9}{'GB':>6}{'TFLOP/s':>9}  baseline"]
    for row in rows:
        speed = f"{row['flops'] / row['seconds'] / 1e12:9.3f}" if row["flops"] else " " * 9
        line = f"{row['case']:19}{row['dtype']:10}{row['batch_size']:6}"
        line += f"{row['seconds']:9.4f}{row['memory_gb']:6.2f}{speed}"
        if row["baseline_seconds"]:
            line += f"  {row['baseline_seconds']:.4f} s, {row['baseline_memory_gb']:.2f} GB"
            line += f", {row['baseline']}"
            line += f" in {row['baseline_dtype']}" * (row["baseline_dtype"] != row["dtype"])
            line += f": {row['baseline_seconds'] / row['seconds']:.2f}×"
        if row["flops"] and row["peak_flops"]:
            line += (
                f"  ({row['flops'] / row['seconds'] / row['peak_flops']:.0%} of the bfloat16 peak)"
            )
        if row["case"].endswith("early-exit"):
            line += f"  ({row['exact_accuracy']:.1%} solved in {row['segments']:.2f} segments"
            line += (
                f"; baseline {row['baseline_exact_accuracy']:.1%})"
                if row["baseline_seconds"]
                else ")"
            )
        lines.append(line)
    return "\n".join([*lines, f"On {rows[0]['device']}."])
