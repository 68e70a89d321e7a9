"""Sweeps: their cells, and running them."""

import json
import logging

import jax
import pytest
from harness import ROOT, launch

from sr2_jax import UserError
from sr2_jax.experiments import sweep_runner
from sr2_jax.experiments.sweep import load_sweep
from sr2_jax.runs.recipes import RECIPES

SHIPPED = sorted((ROOT / "configs/sweeps").glob("*.py"))


def own_sweep(folder, cells, **fields):
    path = folder / "mine.py"
    path.write_text(
        "from ml_collections import ConfigDict\nfrom sr2_jax import cell, grid\n"
        f"def get_sweep(recipe):\n    return ConfigDict(dict(cells={cells}, **{fields!r}))\n"
    )
    return f"{path}:smoke"


def shapes(spec):
    return [(cell.settings.model.m, cell.settings.model.n) for cell in load_sweep(spec).cells]


@pytest.mark.parametrize("path", SHIPPED, ids=lambda path: path.stem)
@pytest.mark.parametrize("recipe", RECIPES)
def test_every_sweep_builds_with_any_seeds(path, recipe):
    one, three = (load_sweep(f"{path}:{recipe}", seeds).cells for seeds in ([0], [0, 5, 6]))
    assert len({cell.name for cell in three}) == 3 * len(one) and three[: len(one)] == one
    assert {cell.settings.recipe for cell in three} == {recipe}


def test_the_papers_grids():
    assert shapes("figure4") == [(4, 64), (8, 32), (16, 16), (32, 8), (64, 4)]
    assert shapes("figure5") == [
        *((16, n) for n in (2, 4, 8, 16, 32)),
        *((m, 16) for m in (2, 4, 8, 32)),
    ]
    names = [
        {cell.name for cell in load_sweep(path.stem).cells}
        for path in SHIPPED
        if path.stem[-1] in "13456"
    ]
    assert set.intersection(*names) == {"sudoku-sr2-paper-seed0"}


def test_the_list_gives_each_cells_cost(tmp_path):
    lines = [
        line.split()
        for line in sweep_runner.list_cells(load_sweep("table1"), tmp_path).splitlines()
    ]
    assert ["5", "1.65e+18", "sudoku-sr2-paper-seed0"] in lines
    assert ["12", "2.25e+19", "maze-sr2-paper-seed0"] in lines
    assert not list(tmp_path.iterdir())


def test_a_cells_name_is_one_safe_folder(tmp_path):
    spec = own_sweep(tmp_path, 'grid("sudoku:smoke", {"data.path": ["../a b", "../a/b"]})')
    names = [cell.name for cell in load_sweep(spec).cells]
    assert len(set(names)) == 2 and not set("".join(names)) & set("/ ")


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        ('grid("sudoku", {"model.mm": [1]})', {}, "Did you mean model.m"),
        ('grid("sudoku", {"model.m": [0]})', {}, "model.m must be from 1"),
        ('grid("sudoku", {"model.m": [1]})', {"overrides": {"model.m": 2}}, "varies model.m"),
        ('grid("sudoku", {"seed": range(999), "model.m": range(999)})', {}, "limit of 10,000"),
        ('[cell("sudoku")]', {"data": ["soduku=x"]}, "TASK=PATH"),
        ('[cell("sudoku", segments=[0])]', {}, "above 0"),
        ('["sudoku"]', {}, "sr2_jax.cell"),
        ("[]", {}, "has cells"),
    ],
)
def test_a_bad_sweep_is_refused_before_any_cell_runs(tmp_path, cells, options, message):
    with pytest.raises(UserError, match=message):
        load_sweep(own_sweep(tmp_path, cells), **options)


def test_seed_and_learning_rate_do_not_compile_again(tmp_path, caplog):
    cells = '[cell("sudoku:smoke"), cell("sudoku:smoke", {"seed": 7, "optimizer.lr": 0.02})]'
    sweep = load_sweep(own_sweep(tmp_path, cells))
    sweep_runner.run_cell(sweep, 0, tmp_path)
    with jax.log_compiles(), caplog.at_level(logging.WARNING):
        sweep_runner.run_cell(sweep, 1, tmp_path)
    for program in ("jit__initial_state", "jit__update", "jit__solve"):
        assert f"Persistent compilation cache hit for '{program}'" in caplog.text
    losses = {json.loads(path.read_text())["loss"] for path in tmp_path.glob("*/results.json")}
    assert len(losses) == 2


@pytest.mark.slow
def test_a_failed_cell_stops_no_other_and_a_rerun_does_what_is_left(tmp_path):
    cells = '[cell("sudoku:smoke", {"seed": 1}), cell("sudoku:smoke", segments=[3])]'
    workdir = tmp_path / "it's a sweep"
    arguments = "sweep", f"--sweep={own_sweep(tmp_path, cells)}", f"--workdir={workdir}"
    first, second = workdir / "sudoku-sr2-smoke-seed1", workdir / "sudoku-sr2-smoke-seed0"
    workdir.mkdir()
    first.write_text("in the way")

    done = launch(*arguments)
    assert (
        done.returncode == 1
        and "1 of 2 cells failed: 0" in done.stderr
        and "Traceback" not in done.stderr
    )
    assert json.loads((second / "evaluations/segments-3.json").read_text())["segments"] == 3
    assert "n=1 of 2" in launch("report", f"--workdir={workdir}").stdout

    first.unlink()
    done = launch(*arguments)
    assert (
        done.returncode == 0
        and "1 of 2 cells are finished" in done.stderr
        and "seed0: solves" not in done.stdout
    )

    (first / "results.json").unlink()
    done = launch(*arguments, "--cell=0")
    assert done.returncode == 0 and "Resuming at update 16" in done.stderr
    assert "(n=2)" in launch("report", f"--workdir={workdir}").stdout
