"""Whole runs: their folder, resuming, and what stops them."""

import csv
import json
import os
import shutil
import signal
import subprocess
import sys

import filelock
import jax
import numpy as np
import pytest
from harness import ROOT, assert_close, config, csv_text, generated, settings_for
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from sr2_jax import UserError
from sr2_jax.errors import Interrupted
from sr2_jax.paths import read_rows
from sr2_jax.runs import loop
from sr2_jax.runs.evaluate import evaluate
from sr2_jax.runs.folder import RunFolder
from sr2_jax.runs.forecast import forecast
from sr2_jax.runs.networks import build_network
from sr2_jax.runs.saved import SavedModel
from sr2_jax.runs.train import train
from sr2_jax.steps.plan import plan_training

TIMED = ("seconds", "updates_per_second", "tflops", "share_of_peak")


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    train(config(), folder)
    return folder


@pytest.fixture
def copy(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "moved run")


def results(folder):
    return json.loads((folder / "results.json").read_text())


def weights(folder):
    return jax.device_get(SavedModel(folder).weights()[0])


def rows(folder):
    return [
        {k: v for k, v in row.items() if k not in TIMED}
        for row in read_rows(folder / "metrics.jsonl")
    ]


def shown_by_tensorboard(folder):
    points = EventAccumulator(str(folder)).Reload().Scalars("segment_loss/02")
    return [(point.step, point.value) for point in points]


def at_update(monkeypatch, number, action):
    """Passes that update's rates through `action`."""
    usual = loop.rates_at
    monkeypatch.setattr(
        loop,
        "rates_at",
        lambda update, *a: action(usual(update, *a)) if update == number else usual(update, *a),
    )


def test_the_folder(finished):
    found = results(finished)
    expected = {"task": "sudoku", "method": "sr2", "recipe": "smoke", "seed": 0, "params": 10_944}
    expected |= {"updates": 16, "n": 32, "segments": 2, "departures": {}, "format_version": 1}
    assert {key: found[key] for key in expected} == expected
    assert found["data"]["kind"] == "generated" and found["train_seconds"] > 0
    assert (finished / "curves.png").read_bytes().startswith(b"\x89PNG")

    training = [row for row in rows(finished) if row["split"] == "train"]
    assert [(row["updates"], row["batches"]) for row in training] == [
        (4, 2),
        (8, 4),
        (12, 6),
        (16, 8),
    ]
    assert (
        training[-1]["loss"]
        < training[0]["loss"]
        == pytest.approx(np.mean(training[0]["segment_loss"]))
    )
    assert shown_by_tensorboard(finished) == [
        (row["updates"], pytest.approx(row["segment_loss"][1])) for row in training
    ]
    assert training[0]["segment_state_norm"] == pytest.approx([1, 1], abs=0.01)
    assert [row["updates"] for row in rows(finished) if row["split"] == "valid"] == [2, 8, 16]


def test_the_predictions_bear_the_score_out(finished):
    lines = csv_text("sudoku", generated("sudoku", 32, "test")).splitlines()
    answers = {row["question"]: row["answer"] for row in csv.DictReader(lines)}
    predicted = list(csv.DictReader((finished / "predictions.csv").read_text().splitlines()))
    assert [row["question"] for row in predicted] == list(answers)
    right = [
        a == b
        for row in predicted
        for a, b in zip(row["prediction"], answers[row["question"]], strict=True)
    ]
    assert results(finished)["cell_accuracy"] == pytest.approx(np.mean(right))


def test_evaluate(copy, tmp_path):
    before, again = results(copy), evaluate(copy)
    for key in (
        "params",
        "updates",
        "data",
        "n",
        "segments",
        "loss",
        "cell_accuracy",
        "train_seconds",
    ):
        assert again[key] == before[key]

    path = tmp_path / "mine.csv"
    path.write_text(csv_text("sudoku", generated("sudoku", 40, "valid")))
    other = evaluate(copy, data=path, segments=5, limit=33)
    assert (
        other["n"],
        other["segments"],
        other["mean_segments"],
        other["data"]["test"]["size"],
    ) == (33, 5, 5, 40)
    assert evaluate(copy, segments=5, early_exit=1e-6)["mean_segments"] == 1
    assert results(copy) == before


def test_a_finished_run_is_left_alone(copy):
    assert train(config(), copy) == results(copy)
    assert not (copy / "earlier").exists()


@pytest.mark.parametrize("stop", ["signal in mid-batch", "crash after a checkpoint"])
def test_a_resumed_run_equals_an_unbroken_one(finished, tmp_path, monkeypatch, stop):
    with monkeypatch.context() as patch, pytest.raises((Interrupted, ZeroDivisionError)):
        if stop.startswith("signal"):
            at_update(patch, 5, lambda rates: os.kill(os.getpid(), signal.SIGTERM) or rates)
        else:
            at_update(patch, 16, lambda rates: 1 / 0)
        train(config(), tmp_path)
    assert RunFolder(tmp_path).saved_updates() == (5 if stop.startswith("signal") else 8)
    with (tmp_path / "metrics.jsonl").open("a") as file:
        file.write('{"split": "tra')
    assert train(config(), tmp_path)["loss"] == results(finished)["loss"]
    assert_close(weights(tmp_path), weights(finished), 0)
    assert rows(tmp_path) == rows(finished)
    assert shown_by_tensorboard(tmp_path) == shown_by_tensorboard(finished)


@pytest.mark.slow
@pytest.mark.parametrize(("task", "method"), [("sudoku", "hrm"), ("maze", "trm")])
def test_a_laptop_run_resumes_with_its_guesses_and_its_ramp(tmp_path, monkeypatch, task, method):
    brief = {"train.updates": 12, "train.ramp": 8, "model.n": 5, "model.blocks": 1}
    brief |= {"data.train_size": 64, "data.test_size": 8, "eval.every": 0, "model.guesses": True}
    chosen = config(f"{method},laptop", brief | {"eval.attempts": 3}, task)
    unbroken = train(chosen, tmp_path / "unbroken")
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        at_update(patch, 9, lambda rates: os.kill(os.getpid(), signal.SIGTERM) or rates)
        train(chosen, tmp_path / "broken")
    assert train(chosen, tmp_path / "broken")["loss"] == unbroken["loss"]
    assert_close(weights(tmp_path / "broken"), weights(tmp_path / "unbroken"), 0)
    assert evaluate(tmp_path / "broken")["mean_segments"] == unbroken["mean_segments"] == 15


def test_a_run_can_be_made_longer_on_other_devices_and_keeps_its_results(finished, copy):
    assert (
        train(config(overrides={"train.updates": 19, "compute.devices": 1}), copy)["updates"] == 19
    )
    assert results(copy / "earlier/1") == results(finished)
    assert rows(copy)[:-1] == rows(finished) and rows(copy)[-1]["updates"] == 19


def test_a_non_finite_update_leaves_the_last_good_checkpoint(tmp_path, monkeypatch):
    at_update(monkeypatch, 16, lambda rates: rates._replace(lr=np.float32("inf")))
    with pytest.raises(
        UserError, match=r"not finite at update 16\. The checkpoint of update 8 is intact"
    ):
        train(config(), tmp_path)
    assert evaluate(tmp_path)["updates"] == 8 and not (tmp_path / "results.json").exists()
    assert all(np.isfinite(weight).all() for weight in jax.tree.leaves(weights(tmp_path)))


def test_minutes_set_the_length(tmp_path):
    found = train(
        config(overrides={"train.minutes": 0.05, "train.updates": 10**9, "eval.every": 0}), tmp_path
    )
    assert found["train_seconds"] >= 3 and found["updates"] >= 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"model.m": 3}, "model.m was 2, is now 3"),
        ({"seed": 1}, "seed was 0, is now 1"),
        ({"train.updates": 8}, "it has made 16 updates"),
        ({"data.test_size": 8}, "data.test_size was 32"),
    ],
)
def test_another_run_is_refused(finished, copy, change, message):
    with pytest.raises(UserError, match=message):
        train(config(overrides=change), copy)
    for name in ("config.json", "results.json", "metrics.jsonl"):
        assert (copy / name).read_bytes() == (finished / name).read_bytes()


def test_other_data_is_refused(copy, tmp_path):
    (tmp_path / "mine.csv").write_text(csv_text("sudoku", generated("sudoku", 40)))
    with pytest.raises(UserError, match=r"the train puzzles were generated .* nine tenths"):
        train(config(overrides={"data.path": str(tmp_path / "mine.csv")}), copy)


def test_a_folder_in_use_or_of_other_files_is_refused(copy):
    with filelock.FileLock(copy / ".lock"), pytest.raises(UserError, match="Another process"):
        train(config(), copy)
    (copy / "config.json").write_text('{"format_version": 2}')
    with pytest.raises(UserError, match="format version 2"):
        evaluate(copy)
    (copy / "config.json").unlink()
    with pytest.raises(UserError, match="is not a run"):
        train(config(), copy)


def test_a_torn_checkpoint_gives_way_to_the_one_before(finished, copy, capsys):
    for file in (copy / "checkpoints/16").rglob("d/*"):
        file.write_bytes(file.read_bytes()[:50])
    assert evaluate(copy)["updates"] == 8
    assert "16 cannot be read" in capsys.readouterr().err
    (copy / "results.json").unlink()
    assert train(config(), copy)["loss"] == results(finished)["loss"]
    assert rows(copy) == rows(finished) and len(list(copy.glob("damaged/16-*"))) == 1


def test_a_disk_that_fills_leaves_the_last_checkpoint(finished, copy):
    longer = "--config=sudoku:smoke", f"--workdir={copy}", "--config.train.updates=20"
    tiny_files = (
        "bash",
        "-c",
        'ulimit -f 20; exec "$@"',
        "-",
        sys.executable,
        "-m",
        "sr2_jax",
        "train",
    )
    no_cache = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    done = subprocess.run([*tiny_files, *longer], capture_output=True, text=True, env=no_cache)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert "could not be saved" in done.stderr and "update 16 is intact" in done.stderr
    assert_close(weights(copy), weights(finished), 0)


@pytest.mark.slow
def test_random_kills_change_nothing():
    subprocess.run([sys.executable, ROOT / "benchmarks/kills.py", "3"], check=True)


def test_a_run_that_cannot_fit_is_refused(tmp_path):
    with pytest.raises(UserError, match=r"needs at least .* Lower train\.batch_size"):
        train(
            config(
                "paper",
                {
                    "train.batch_size": 2**20,
                    "data.path": "generated",
                    "data.side": 30,
                    "data.train_size": 8,
                    "data.test_size": 8,
                    "eval.valid_size": 8,
                },
                "maze",
            ),
            tmp_path,
        )


@pytest.mark.skipif(jax.default_backend() != "cpu", reason="about a CPU's speed")
@pytest.mark.parametrize(("recipe", "warns"), [("paper", True), ("laptop", False)])
def test_a_run_of_days_names_the_laptop_recipe(recipe, warns):
    settings = settings_for(recipe, task="maze")
    plan = plan_training(build_network(settings, 900 if warns else 144), 32, settings.compute)
    assert (
        "maze.py:laptop" in (forecast(plan, settings, settings.train.updates, 1000) or "")
    ) == warns
