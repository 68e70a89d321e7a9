"""A run's folder on gs://, against a stand-in for Cloud Storage on loopback."""

import json
import os
import subprocess
import sys
import threading
import time

import pytest
from bucket_server import Bucket

from sr2_jax import UserError
from sr2_jax.runs import lock

pytestmark = pytest.mark.slow
# The libraries ask Google about credentials and a bucket's layout, whatever the endpoint.
SR2 = """
from orbax.checkpoint._src.path import gcs_utils
gcs_utils._get_storage_control_client = lambda: None
from sr2_jax.experiments.cli import main
from sr2_jax.runs import lock
lock.BEAT_SECONDS = 0.5
main()
"""


@pytest.fixture
def bucket():
    pytest.importorskip("gcsfs")
    with Bucket() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def start(bucket, *arguments):
    environment = os.environ | {
        "STORAGE_EMULATOR_HOST": f"http://{bucket.address}",
        "TENSORSTORE_GCS_HTTP_URL": f"http://{bucket.address}",
        "GCE_METADATA_ROOT": bucket.address,
        "GCE_METADATA_HOST": bucket.address,
        "NO_GCE_CHECK": "true",
        "FSSPEC_GCS": '{"token": "anon"}',
        "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
    }
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", SR2, *arguments], env=environment, **pipes)


def finish(process, status=0):
    out, err = process.communicate(timeout=200)
    assert process.returncode == status, err
    return out, err


def test_a_run_in_a_bucket_is_killed_resumed_and_scored(bucket):
    where = "--workdir=gs://lab/a run", "--json"
    train = "train", "--config=sudoku:smoke", "--config.eval.every=0", *where
    endless = start(
        bucket, *train, "--config.train.updates=100000", "--config.checkpoint.every=200"
    )
    try:
        while "a run/checkpoints/200/commit_success.txt" not in bucket.objects:
            assert endless.poll() is None, endless.stderr.read()
            time.sleep(0.1)
    finally:
        endless.kill()
    out, err = finish(start(bucket, *train, "--config.train.updates=208"))
    assert "Resuming at update 200" in err
    rows = bucket.objects["a run/metrics.jsonl"][0].splitlines()
    assert [json.loads(row)["updates"] for row in rows] == list(range(4, 209, 4))
    assert (
        json.loads(finish(start(bucket, "evaluate", *where))[0])["loss"] == json.loads(out)["loss"]
    )
    finish(start(bucket, *train, "--config.train.updates=212"))
    assert {"a run/curves.png", "a run/earlier/1/results.json"} <= set(bucket.objects)
    assert "cannot be reached" in finish(start(bucket, "evaluate", "--workdir=gs://typo/run"), 1)[1]


def test_a_lease_that_is_kept_up_refuses_another(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "BEAT_SECONDS", 0.2)
    monkeypatch.setattr(lock, "is_remote", bool)
    with lock.locked(tmp_path), pytest.raises(UserError, match="Another"), lock.locked(tmp_path):
        pass
    assert not list(tmp_path.iterdir())
