"""The report, on results that the tests write."""

import csv
import dataclasses
import json

import pytest
from harness import ROOT

from sr2_jax import UserError
from sr2_jax.experiments.report import report
from sr2_jax.experiments.report.tables import Table
from sr2_jax.experiments.sweep import load_sweep
from sr2_jax.experiments.sweep_runner import write_manifest

DATA = {"name": "sudoku-extreme", "kind": "benchmark", "fingerprint": "f", "test": {"size": 100}}
RESULTS = {
    "recipe": "paper", "departures": {}, "geometry": False, "attempts": 1,
    "data": DATA, "n": 100, "params": 7,
    "device": "1 × cpu", "dtype": "float32", "updates_per_second": 2.0, "train_memory_gb": 1.5,
    "puzzles_per_second": 30.0,
}  # fmt: skip


def finish(folder, accuracy, file="results.json", **changes):
    (folder / file).parent.mkdir(parents=True, exist_ok=True)
    (folder / file).write_text(json.dumps(RESULTS | {"exact_accuracy": accuracy} | changes))


def reported(workdir, name):
    report(workdir)
    rows = csv.reader((workdir / "report" / f"{name}.csv").read_text("utf-8").splitlines())
    return {row[0]: row[1:] for row in rows if row}


def test_scores_stand_beside_the_published_ones(tmp_path):
    write_manifest(load_sweep("table1", seeds=[0, 1]), tmp_path)
    write_manifest(load_sweep("table1", seeds=[2]), tmp_path)
    for seed, accuracy in enumerate((0.6, 0.7, 0.8)):
        finish(tmp_path / f"sudoku-sr2-paper-seed{seed}", accuracy)
    finish(tmp_path / "maze-hrm-paper-seed1", 0.5)

    rows = reported(tmp_path, "table1-paper")
    assert rows["SR²"] == [
        "7",
        "70.00 ± 10.00 (n=3)",
        "66.63",
        "missing",
        "93.7",
        "missing",
        "44.3",
        "missing",
        "6.7",
    ]
    assert rows["HRM"][1:5] == ["missing", "55.0", "50.00 (n=1 of 3)", "74.5"]
    assert rows["Recurrent Depth"][-1] == "–"
    assert reported(tmp_path, "table1-paper-table2")["SR²"] == [
        "2.00 ± 0.00 (n=3)", "14.73", "1.50 ± 0.00 (n=3)", "3.950", "30.00 ± 0.00 (n=3)", "2073.6",
    ]  # fmt: skip
    assert len((tmp_path / "report/runs.csv").read_text().splitlines()) == 1 + 4
    assert "reproduction" not in report(tmp_path)


def test_whatever_is_not_the_papers_run_is_marked(tmp_path):
    write_manifest(load_sweep("table3"), tmp_path)
    cases = {
        ("sr2", "SR²", "r"): {"recipe": "laptop"},
        ("mixture2", "Mixture (2 Reflections)", "s"): {"departures": {"train.updates": 5}},
        ("mixture4", "Mixture (4 Reflections)", "g"): {"data": DATA | {"kind": "generated"}},
        ("reflective", "Reflective Model", "d"): {"data": DATA | {"kind": "other"}},
        ("separate_function", "Separate Function", "t"): {"attempts": 2},
        ("no_reflection", "No Reflection", "ch"): {"n": 99, "geometry": True},
    }
    for (method, _, _), changes in cases.items():
        finish(tmp_path / f"sudoku-{method}-paper-seed0", 0.5, **changes)
    rows = reported(tmp_path, "table3-paper")
    for _, name, marks in cases:
        assert rows[name][1] == f"50.00 (n=1) [{marks}]"
    for ending in ("md", "tex", "csv"):
        assert "not a reproduction" in (tmp_path / f"report/table3-paper.{ending}").read_text(
            "utf-8"
        )


def test_a_shorter_trial_is_not_averaged_with_full_runs(tmp_path):
    write_manifest(load_sweep("table3", seeds=[0, 1, 2]), tmp_path)
    finish(tmp_path / "sudoku-sr2-paper-seed0", 0.0, departures={"train.updates": 5})
    for seed in (1, 2):
        finish(tmp_path / f"sudoku-sr2-paper-seed{seed}", 0.6)
    assert reported(tmp_path, "table3-paper")["SR²"][1] == "60.00 ± 0.00 (n=2 of 3)"


def test_every_layout_draws_while_cells_are_missing(tmp_path):
    names = [path.stem for path in (ROOT / "configs/sweeps").glob("*.py")]
    for name in names:
        write_manifest(load_sweep(name), tmp_path)
    own = dataclasses.replace(load_sweep("figure4"), name="own", layout="grid", title=r"$\oops$")
    write_manifest(own, tmp_path)
    assert "missing" in report(tmp_path)

    finish(tmp_path / "sudoku-sr2-paper-seed0", 0.6)
    finish(tmp_path / "sudoku-sr2-paper-seed0", 0.4, "evaluations/segments-4.json")
    finish(tmp_path / "sudoku-sr2-paper-model.m=8-model.n=32-seed0", 0.5, departures={"model.m": 8})
    assert reported(tmp_path, "figure6-paper")["4"] == ["40.00 (n=1)", "30.00 (n=1)"]
    figure4 = (tmp_path / "report/figure4-paper.md").read_text("utf-8")
    assert (
        "| 8 | 32 | 50.00 (n=1) | – |\n| 16 | 16 | 60.00 (n=1) | 66.63 |\n| 32 | 8 | missing"
        in figure4
    )
    assert len(list(tmp_path.glob("report/*.png"))) == len(names) + 1


def test_users_text_stays_text():
    table = Table("50% <b>", [["a|b\nc", r"\input{x}"], ["=1+1", "[x](y)_&"]], [])
    assert table.markdown().splitlines() == [
        r"## 50% \<b\>", "", r"| a\|b c | \\input{x} |", "|---|---|", r"| =1+1 | [x]\(y)\_\& |",
    ]  # fmt: skip
    assert r"\caption{50\% \textless{}b\textgreater{}.}" in table.latex()
    assert r"a\textbar{}b c & \textbackslash{}input\{x\} \\" in table.latex()
    assert "'=1+1," in table.csv()


def test_a_folder_without_a_sweep(tmp_path):
    with pytest.raises(UserError, match="holds no sweep"):
        report(tmp_path)
