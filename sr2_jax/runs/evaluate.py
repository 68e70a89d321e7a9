"""Scores a saved run, and words a score with all that it depends on."""

import dataclasses
from pathlib import Path
from typing import Any

import jax
from jax.sharding import NamedSharding
from ml_collections import ConfigDict

from sr2_jax.errors import UserError
from sr2_jax.mechanisms import devices
from sr2_jax.model.network import Variables, count_parameters
from sr2_jax.runs.attempts import Budget
from sr2_jax.runs.checkpoints import Checkpoints
from sr2_jax.runs.config import to_settings, with_absolute_path
from sr2_jax.runs.data import check_cells, describe_pair, load_split
from sr2_jax.runs.folder import FORMAT_VERSION, RunFolder
from sr2_jax.runs.monitor import Progress
from sr2_jax.runs.networks import build_network, saved_settings
from sr2_jax.runs.scoring import Scored, score
from sr2_jax.settings import Settings
from sr2_jax.steps.plan import plan_solving
from sr2_jax.steps.solver import Solver
from sr2_jax.tasks import TASKS


@dataclasses.dataclass(frozen=True)
class TrainedRun:
    folder: RunFolder
    solver: Solver
    average: Variables
    progress: Progress

    @classmethod
    def open(cls, folder: RunFolder, settings: Settings, puzzles: int) -> "TrainedRun":
        """The latest checkpoint's averaged weights, with a solver sized for so many puzzles."""
        network = build_network(settings, **folder.record()["sizes"])
        plan = plan_solving(network, settings.compute, puzzles)
        everywhere = NamedSharding(plan.mesh, devices.REPLICATED)
        like = jax.jit(plan.network.initial_variables, out_shardings=everywhere).eval_shape(0)
        with Checkpoints(folder.checkpoints, writable=False) as checkpoints:
            average, saved = checkpoints.restore_average(like)
        return cls(folder, Solver(plan), average, Progress.from_json(saved))

    def results(self, scored: Scored, data: dict[str, Any]) -> dict[str, Any]:
        record, progress, plan = self.folder.record(), self.progress, self.solver.plan
        return {
            "format_version": FORMAT_VERSION,
            **{name: record[name] for name in ("task", "method", "recipe", "seed", "departures")},
            "geometry": record["model"]["mixer"] == "geometry",
            "params": count_parameters(self.average),
            "updates": progress.updates,
            "train_seconds": progress.seconds,
            "data": data,
            **dataclasses.asdict(scored.budget),
            "mean_segments": float(scored.solved.segments.mean()),
            **scored.means(),
            "dtype": plan.network.kernels.operands,
            "device": f"{plan.mesh.size} × {plan.mesh.devices.flat[0].device_kind}",
            "updates_per_second": progress.updates_per_second,
            "train_memory_gb": progress.peak_memory_bytes / 1e9,
            "puzzles_per_second": len(scored.examples) / scored.seconds,
        }


def evaluate(
    workdir: str | Path,
    data: str | Path | None = None,
    segments: int | None = None,
    limit: int | None = None,
    early_exit: float | None = None,
    attempts: int | None = None,
    noise: float | None = None,
    config: ConfigDict | Settings | None = None,
) -> dict[str, Any]:
    """Scores the run's averaged weights, by default as training did. It writes nothing.

    `data` is a folder, a file or "generated". `limit` takes the first so many puzzles, 0 all. With
    `early_exit`, a puzzle stops once the network's confidence in its answer is that high.
    `attempts` and `noise` replace the run's `eval` fields.
    `config` is needed only for a run with a block of its own.
    """
    if (segments is not None and segments < 1) or (limit or 0) < 0:
        raise UserError("segments must be 1 or more, and limit 0 or more.")
    if early_exit is not None and not 0 < early_exit < 1:
        raise UserError(f"early exit takes a probability between 0 and 1, not {early_exit}.")
    folder = RunFolder(workdir)
    settings = saved_settings(folder, to_settings(config) if config else None)
    asked = {"eval.attempts": attempts, "eval.noise": noise}
    settings = to_settings(settings, {name: v for name, v in asked.items() if v is not None})
    task, record = TASKS[settings.task], folder.record()

    source = settings.data
    if data is not None:
        source = with_absolute_path(dataclasses.replace(source, path=str(data)))
    # Naming the lone file that the run trained on still means its held-out part.
    test = load_split(task, source, "test", whole_file=source != settings.data)
    check_cells(test, record["sizes"]["cells"])
    if test.examples.identifiers.max() >= record["sizes"]["table_rows"]:
        raise UserError(f"{test.name} has puzzle identifiers that this run has no rows for.")
    described = describe_pair(record["dataset"]["train"], test.describe())
    if described["fingerprint"] == record["dataset"]["fingerprint"]:
        described = record["dataset"]

    examples = test.examples.take(slice((settings.eval.limit if limit is None else limit) or None))
    budget = dataclasses.replace(
        Budget.of(settings), segments=segments or settings.model.n, early_exit=early_exit
    )
    run = TrainedRun.open(folder, settings, len(examples))
    return run.results(score(run.solver, run.average, task, examples, budget), described)
