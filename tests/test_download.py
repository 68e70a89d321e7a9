"""Downloading, against a stand-in for the Hub on loopback."""

import hashlib
import http.server
import os
import threading

import huggingface_hub.constants
import pytest
from harness import csv_text, generated, launch

from sr2_jax import UserError
from sr2_jax.runs.data import load_dataset
from sr2_jax.settings import Data
from sr2_jax.tasks import TASKS
from sr2_jax.tasks.download import PublishedFile

MAZE = TASKS["maze"]


class Hub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests.append(self.path)
        self.body = self.server.files.get(self.path)
        self.send_response(404 if self.body is None else 200)
        self.send_header("X-Repo-Commit", "0" * 40)
        self.send_header("ETag", hashlib.sha256(self.body or b"").hexdigest())
        self.send_header("Content-Length", str(len(self.body or b"")))
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(self.body or b"")

    def log_message(self, *arguments):
        pass


def address(split):
    return f"/datasets/lab/mazes/resolve/main/{split}.csv"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    splits = {split: generated("maze", 5, split) for split in ("train", "test")}
    server.files = {address(split): csv_text("maze", splits[split]).encode() for split in splits}
    server.requests = []
    published = {
        s: PublishedFile("lab/mazes", f"{s}.csv", 5, splits[s].fingerprint()) for s in splits
    }
    monkeypatch.setattr(MAZE, "published", published)

    # What HF_ENDPOINT and HF_HUB_CACHE set, had they been there at import.
    constants, endpoint = huggingface_hub.constants, f"http://127.0.0.1:{server.server_port}"
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 1_500_000_000)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def load():
    return load_dataset(MAZE, Data(), 2).describe()


def test_downloads_once(hub):
    first = load()
    assert (first["name"], first["kind"], first["test"]["size"]) == ("maze-hard", "benchmark", 5)
    assert {address("train"), address("test")} <= set(hub.requests)
    hub.requests.clear()
    assert load() == first and not hub.requests


def test_a_damaged_cache_is_fetched_again(hub, tmp_path):
    first = load()
    next(tmp_path.glob("**/train.csv")).write_text("source,question")
    assert load() == first


def test_other_puzzles_are_refused(hub):
    hub.files[address("test")] = hub.files[address("train")]
    with pytest.raises(UserError, match="not the published one"):
        load()


def test_with_no_network_it_names_data_path(hub):
    hub.shutdown()
    hub.server_close()
    with pytest.raises(UserError, match=r"data\.path"):
        load()


def test_the_command_fetches_from_hf_endpoint_and_checks_what_it_gets(hub, tmp_path):
    hub.files[address("test").replace("lab/mazes", "sapientinc/maze-30x30-hard-1k")] = hub.files[
        address("test")
    ]
    mirror = {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_CACHE": str(tmp_path)}
    done = launch(
        "train", "--config=maze", f"--workdir={tmp_path / 'run'}", env=os.environ | mirror
    )
    assert done.returncode == 1 and "with 5 puzzles, is not the published one" in done.stderr
