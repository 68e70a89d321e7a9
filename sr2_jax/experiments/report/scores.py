"""Gathers a sweep's finished runs into scores over seeds, marked where they are not the paper's."""

import dataclasses
import json
import statistics
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from sr2_jax.paths import read_json
from sr2_jax.runs.folder import RunFolder

MISSING = "missing"
MARKS = {
    "r": "not the paper recipe",
    "s": "settings changed from the recipe's",
    "g": "generated puzzles",
    "d": "data other than the whole benchmark",
    "c": "a cut test set",
    "h": "the model is told the puzzle's geometry",
    "v": "fewer variants voting than the model has",
    "t": "more than one attempt at a puzzle",
}


def marks_of(results: dict[str, Any], varied: Iterable[str]) -> list[str]:
    """`varied` names the fields that the table shows, whose change therefore needs no mark."""
    data = results["data"]
    applies = {
        "r": results["recipe"] != "paper",
        "s": bool(results["departures"].keys() - set(varied)),
        "g": data["kind"] == "generated",
        "d": data["kind"] == "other",
        "c": results["n"] < data["test"]["size"],
        "h": results["geometry"],
        "v": "pass@2" in results and results["variants"] > 0,
        "t": results["attempts"] > 1,
    }
    return [mark for mark in MARKS if applies[mark]]


@dataclasses.dataclass
class Score:
    """The runs that differ in their seed alone."""

    cell: dict[str, Any]
    seeds: int = 0  # Asked for, finished or not.
    runs: list[dict[str, Any]] = dataclasses.field(default_factory=list)

    @property
    def marks(self) -> str:
        found = {mark for run in self.runs for mark in marks_of(run, self.cell["varied"])}
        return "".join(mark for mark in MARKS if mark in found)

    def values(self, metric: str = "exact_accuracy") -> list[float]:
        """On ARC, as in the paper, "solved" is pass@2."""
        scale = 100 if metric.endswith("accuracy") else 1
        if metric == "exact_accuracy" and any("pass@2" in run for run in self.runs):
            metric = "pass@2"
        return [scale * run[metric] for run in self.runs if run.get(metric) is not None]

    def mean_and_spread(self, metric: str = "exact_accuracy") -> tuple[float, float]:
        """The spread is the sample deviation. With no run, both are NaN."""
        values = self.values(metric)
        if not values:
            return float("nan"), float("nan")
        return statistics.mean(values), statistics.stdev(values) if len(values) > 1 else 0.0

    def text(self, metric: str = "exact_accuracy") -> str:
        count = len(self.values(metric))
        if not count:
            return MISSING
        mean, spread = self.mean_and_spread(metric)
        number = f"{mean:.2f} ± {spread:.2f}" if count > 1 else f"{mean:.2f}"
        seeds = f"n={count}" if count == self.seeds else f"n={count} of {self.seeds}"
        return f"{number} ({seeds}) [{self.marks}]".removesuffix(" []")


def gather(workdir: Path, cells: list[dict[str, Any]], segments: int | None = None) -> list[Score]:
    """The final scores, or those at a given number of segments."""
    scores: dict[str, Score] = {}
    for cell in cells:
        score = scores.setdefault(cell["name"].rpartition("-seed")[0], Score(cell))
        score.seeds += 1
        folder = RunFolder(workdir / cell["name"])
        path = folder.evaluation(segments) if segments else folder.results
        if path.exists():
            score.runs.append(read_json(path))
    for score in scores.values():
        _keep_comparable(score)
    return list(scores.values())


def _keep_comparable(score: Score) -> None:
    """Seeds that were run on other terms, such as a shorter trial, are not averaged together."""
    alike: dict[str, list[dict[str, Any]]] = {}
    for run in score.runs:
        budget = run["attempts"], run.get("variants")
        terms = run["departures"], run["data"]["fingerprint"], run["n"], budget
        alike.setdefault(json.dumps(terms, sort_keys=True), []).append(run)
    score.runs = max(alike.values(), key=len, default=[])


def notes(scores: Iterable[Score]) -> list[str]:
    """What the scores were measured on, and what their marks mean."""
    scores = list(scores)
    runs = [run for score in scores for run in score.runs]
    sources = sorted({f"{run['n']:,} from {run['data']['name']}" for run in runs})
    lines = [f"Test puzzles: {'; '.join(sources)}."] if sources else []
    marks = {mark for score in scores for mark in score.marks}
    if marks:
        legend = "; ".join(f"{mark}: {why}" for mark, why in MARKS.items() if mark in marks)
        lines.append(f"A marked score is not a reproduction of the paper. {legend}.")
    return lines
