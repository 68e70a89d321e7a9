"""Scores a saved model, and words a score with all that it depends on."""

import dataclasses
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from sr2_jax.errors import UserError
from sr2_jax.mechanisms import hosts
from sr2_jax.model.network import Variables, count_parameters
from sr2_jax.runs.attempts import Budget
from sr2_jax.runs.config import with_absolute_path, with_eval
from sr2_jax.runs.data import describe_pair
from sr2_jax.runs.folder import FORMAT_VERSION
from sr2_jax.runs.saved import Facts, SavedModel, empty_folder
from sr2_jax.runs.scoring import Scored, passes, score
from sr2_jax.settings import Settings
from sr2_jax.steps.plan import Plan, plan_solving
from sr2_jax.steps.solver import Solver


def results_of(
    scored: Scored,
    data: dict[str, Any],
    record: dict[str, Any],
    plan: Plan,
    weights: tuple[Variables, Facts],
) -> dict[str, Any]:
    (variables, training), examples = weights, scored.examples
    return {
        "format_version": FORMAT_VERSION,
        **{name: record[name] for name in ("task", "method", "recipe", "seed", "departures")},
        "geometry": record["model"]["mixer"] == "geometry",
        "params": count_parameters(variables),
        "table_params": variables["table"]["rows"].size,
        **training,
        "data": data,
        **dataclasses.asdict(scored.budget),
        "mean_segments": float(scored.solved.segments.mean()),
        **scored.means(),
        "dtype": plan.network.kernels.operands,
        "device": f"{plan.mesh.size} × {plan.mesh.devices.flat[0].device_kind}",
        "puzzles_per_second": len(examples) / scored.seconds,
    }


def evaluate(
    workdir: str | Path,
    data: str | Path | None = None,
    segments: int | None = None,
    limit: int | None = None,
    early_exit: float | None = None,
    attempts: int | None = None,
    noise: float | None = None,
    variants: int | None = None,
    checked: bool = False,
    predictions: str | Path | None = None,
    config: ConfigDict | Settings | None = None,
) -> dict[str, Any]:
    """Scores a model's averaged weights, by default as training did.

    `data` is a folder, a file or "generated". With `early_exit`, a puzzle stops once the network's
    confidence in its answer is that high. `limit`, `attempts`, `noise` and `variants` replace the
    run's `eval` fields. With `checked`, the puzzle's rules pick among the attempts. Nothing is
    written but to `predictions`, a new folder. `config` is for a run with code of its own.
    """
    hosts.join()
    model = SavedModel(workdir, config)
    settings = with_eval(
        model.settings, limit=limit, attempts=attempts, noise=noise, variants=variants
    )
    task, record = model.task, model.record
    if checked and not task.has_rules:
        raise UserError(f"The {task.name} task has no rules to check an answer by.")
    budget = dataclasses.replace(
        Budget.of(settings),
        segments=settings.model.n if segments is None else segments,
        early_exit=early_exit,
        checked=checked,
    )
    target = empty_folder(predictions).path if predictions else None

    source, trained_on = model.settings.data, record["dataset"]["train"]
    if data is not None:
        source = with_absolute_path(dataclasses.replace(source, path=str(data)))
    elif source != with_absolute_path(source):  # An export keeps only the last part of the path.
        raise UserError(f"{workdir} does not say where its data is. Give that with --data.")
    # Naming the lone file that the model trained on still means its held-out part.
    own_file = f"/{Path(source.path).name}"
    held_out = trained_on["name"].startswith("nine tenths") and trained_on["name"].endswith(
        own_file
    )
    test = task.split(source, "test", whole_file=not held_out)
    if held_out and test.describe()["fingerprint"] != record["dataset"]["test"]["fingerprint"]:
        test = task.split(source, "test", whole_file=True)
    if test.examples.identifiers.max() >= model.table_rows:
        raise UserError(f"{test.name} has puzzle identifiers that this run has no rows for.")
    described = describe_pair(trained_on, test.describe())
    if described["fingerprint"] == record["dataset"]["fingerprint"]:
        described = record["dataset"]

    examples = test.examples.first(settings.eval.limit)
    network = model.network(examples.inputs.shape[1])
    plan = plan_solving(network, settings.compute, passes(task, examples, budget))
    weights = model.weights(plan)
    scored = score(Solver(plan), weights[0], task, examples, budget)
    if target and hosts.is_leader():
        target.mkdir(parents=True, exist_ok=True)
        task.write_predictions(target, examples, scored.solved)
    return results_of(scored, described, record, plan, weights)
