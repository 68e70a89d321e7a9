"""Two real processes on loopback, and what hands a sweep to a cluster."""

import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from operator import itemgetter

import jax
import numpy as np
import pytest
from harness import ROOT, assert_close, config, generated, launch, settings_for

import sr2_jax
from sr2_jax import UserError
from sr2_jax.experiments.clusters import run_on_pod
from sr2_jax.experiments.workers import share_out
from sr2_jax.paths import read_rows
from sr2_jax.runs.batches import Batches
from sr2_jax.runs.folder import RunFolder
from sr2_jax.tasks import TASKS

AWKWARD = 'it\'s a "run"; $(touch x)'


def two_hosts(task, workdir, overrides):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [sys.executable, ROOT / "launch/train.py", f"--config={task}:smoke", "--json"]
    command += [f"--workdir={workdir}", f"--coordinator=127.0.0.1:{port}", "--hosts=2"]
    command += [f"--config.{name}={value}" for name, value in overrides.items()]
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return [subprocess.Popen([*command, f"--host={i}"], env=environment, **pipes) for i in (0, 1)]


def ended(hosts, seconds=200):
    try:
        return [(*host.communicate(timeout=seconds), host.returncode) for host in hosts]
    finally:
        for host in hosts:
            host.kill()


def test_a_hosts_share_is_its_rows_of_the_whole_batch():
    batches = Batches(
        TASKS["sudoku"], generated("sudoku"), settings_for("smoke", {"train.batch_size": 300})
    )
    for share in (range(150), range(150, 300), range(200, 210)):
        np.testing.assert_equal(batches(3, share), jax.tree.map(itemgetter(share), batches(3)))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "overrides"), [("sudoku", {}), ("arc1", {"data.variants": 70, "eval.variants": 5})]
)
def test_two_hosts_give_the_gradients_and_scores_of_one(tmp_path, task, overrides):
    overrides = overrides | {"halting.rule": "positive", "train.updates": 8}
    (out, err, status), (quiet, _, other) = ended(two_hosts(task, tmp_path / "two", overrides))
    assert (status, other) == (0, 0) and "{" not in quiet, err
    one, two = (
        sr2_jax.train(config(overrides=overrides, task=task), tmp_path / "one"),
        json.loads(out),
    )
    assert task == "sudoku" or two["table_params"] > 32 * 1024
    for key in ("n", "loss", "cell_accuracy", "exact_accuracy"):
        assert two[key] == pytest.approx(one[key], abs=1e-3)
    norms = [
        [
            row["gradient_norm"]
            for row in read_rows(tmp_path / name / "metrics.jsonl")
            if "lr" in row
        ]
        for name in ("one", "two")
    ]
    assert norms[1] == pytest.approx(norms[0], rel=1e-4) and len(norms[0]) == 2
    assert_close(
        *(jax.device_get(sr2_jax.load(tmp_path / n).variables) for n in ("one", "two")), 1e-3
    )


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_when_one_host_stops_both_do_and_one_can_resume(tmp_path, how):
    endless = {"train.updates": 10**6, "eval.every": 0, "checkpoint.every": 50}
    hosts, folder = two_hosts("sudoku", tmp_path, endless), RunFolder(tmp_path)
    while not folder.saved_updates() and hosts[0].poll() is None:
        time.sleep(0.1)
    hosts[1].send_signal(how)
    (_, err, status), (*_, other) = ended(hosts, 90)
    saved = folder.saved_updates()
    if how == signal.SIGTERM:
        assert status == other == 143 and f"Saved at update {saved}." in err
    assert status != 0
    resumed = sr2_jax.train(config(overrides=endless | {"train.updates": saved + 2}), tmp_path)
    assert resumed["updates"] == saved + 2


def test_workers_share_the_devices(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3,6,7")
    shares = [worker.environment["CUDA_VISIBLE_DEVICES"] for worker in share_out("cuda", 4, 2)]
    assert shares == ["2,3", "6,7"]
    with pytest.raises(UserError, match="from 1 to 4"):
        share_out("cuda", 4, 5)


@pytest.mark.slow
@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two cores")
def test_cells_run_side_by_side(tmp_path):
    done = launch(
        "sweep", "--sweep=figure7:smoke", f"--workdir={tmp_path / AWKWARD}", "--parallel=2"
    )
    assert done.returncode == 0, done.stderr
    assert len(list(tmp_path.glob("*/*/results.json"))) == 3
    assert "ViT" in launch("report", f"--workdir={tmp_path / AWKWARD}").stdout


def test_a_slurm_dry_run(tmp_path):
    sweep = ["--sweep=table3:smoke", f"--workdir={tmp_path / AWKWARD}", "--dry-run", "--slurm"]
    done = launch("sweep", *sweep, "gpus-per-node=8", f"comment={AWKWARD}")
    lines = [shlex.split(line) for line in done.stdout.splitlines()]
    for option in ("--array=0-7%8", "--gpus-per-node=8", "--requeue", f"--comment={AWKWARD}"):
        assert ["#SBATCH", option] in lines
    assert lines[-1][3:] == ["sr2", "sweep", *sweep[:2], "--cell=7"] and not list(
        tmp_path.iterdir()
    )
    assert "sbatch's options" in launch("sweep", *sweep, "comment=a\nrm x").stderr


def test_a_pod_dry_run(capsys):
    arguments = ["sweep", f"--workdir=gs://bucket/{AWKWARD}"]
    run_on_pod("gs://bucket/runs", arguments, "us-east1-d/my pod", dry_run=True)
    *command, remote = shlex.split(capsys.readouterr().out)
    assert command[-3:] == ["my pod", "--zone=us-east1-d", "--worker=all"]
    assert shlex.split(remote.removeprefix("--command=")) == [
        "sr2",
        *arguments,
        "--coordinator=auto",
    ]
