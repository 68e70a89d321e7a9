"""A run's folder: its files, its format version, and whether a config may continue it."""

import contextlib
import dataclasses
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from sr2_jax.errors import UserError
from sr2_jax.paths import any_path, move, read_json, write_json, write_whole
from sr2_jax.runs import fields
from sr2_jax.runs.config import INCIDENTAL, departures, method_name, resolve_method
from sr2_jax.runs.lock import locked
from sr2_jax.settings import Settings
from sr2_jax.tasks import Task

FORMAT_VERSION = 1
LENGTH = ("train.updates", "train.minutes")
PREDICTIONS = ("predictions.csv", "submission.json", "pictures")


def default_workdir(settings: Settings) -> Path:
    return Path("runs") / f"{settings.task}-{method_name(settings)}-{settings.recipe}"


def _phases(settings: Settings) -> Any:
    return json.loads(json.dumps(dataclasses.asdict(resolve_method(settings))))


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = any_path(path)
        self.config = self.path / "config.json"
        self.task_arrays = self.path / "task.npz"
        self.results = self.path / "results.json"
        self.metrics = self.path / "metrics.jsonl"
        self.curves = self.path / "curves.png"
        self.checkpoints = self.path / "checkpoints"
        self.evaluations = self.path / "evaluations"
        self.weights = self.path / "model.safetensors"  # An export has this, and no checkpoints.

    def evaluation(self, segments: int) -> Path:
        return self.evaluations / f"segments-{segments}.json"

    def read_results(self) -> dict[str, Any]:
        return read_json(self.results)

    def record(self) -> dict[str, Any]:
        """What config.json holds."""
        if not self.config.exists():
            raise UserError(f"{self.path} is not a run: it has no config.json.")
        record = read_json(self.config)
        version = record.get("format_version") if isinstance(record, dict) else None
        if version is None:
            raise UserError(f"{self.path} is not a run: its config.json is another program's.")
        if version != FORMAT_VERSION:
            raise UserError(
                f"{self.path} has format version {version}, and this sr2-jax reads version "
                f"{FORMAT_VERSION}. Upgrade sr2-jax."
            )
        return record

    def write_record(self, settings: Settings, task: Task, about: dict[str, Any]) -> None:
        state = task.state()
        arrays = {
            name: state.pop(name) for name in list(state) if isinstance(state[name], np.ndarray)
        }
        if arrays:
            packed = io.BytesIO()
            np.savez_compressed(packed, **arrays)
            write_whole(self.task_arrays, packed.getvalue())
        described = {"phases": _phases(settings), "departures": departures(settings)}
        described |= {"task_state": state, "task_arrays": list(arrays)}
        config = fields.nest(fields.as_json(settings))
        write_json(self.config, {"format_version": FORMAT_VERSION} | config | described | about)

    def task_state(self) -> dict[str, Any]:
        record = self.record()
        if not record.get("task_arrays"):
            return record.get("task_state", {})
        return record["task_state"] | dict(np.load(io.BytesIO(self.task_arrays.read_bytes())))

    def saved_fields(self) -> dict[str, Any]:
        """A field that is newer than the folder had its default there."""
        record = self.record()
        saved = {key: record[key] for key in fields.nest(fields.FIELDS) if key in record}
        return fields.as_json(Settings()) | fields.unnest(saved)

    def differences(self, settings: Settings, ignoring: tuple[str, ...]) -> list[str]:
        saved = self.saved_fields()
        found = [
            f"{name} was {saved[name]!r}, is now {value!r}"
            for name, value in fields.as_json(settings).items()
            if saved[name] != value and not name.startswith(ignoring)
        ]
        if not found and self.record()["phases"] != _phases(settings):
            found.append("the method's phases have changed")
        return found

    def is_finished(self, settings: Settings) -> bool:
        """Whether results.json answers these very settings."""
        unscored = ("checkpoint.", "log.", "compute.", "eval.every", "eval.valid_size")
        return self.results.exists() and not self.differences(settings, unscored)

    def saved_updates(self) -> int:
        names = (path.name for path in self.checkpoints.glob("*"))
        return max((int(name) for name in names if name.isdigit()), default=0)

    def check_settings(self, settings: Settings) -> None:
        if self.weights.exists():
            raise UserError(
                f"{self.path} holds a model's weights alone. To train on from them, give it as "
                "--config.init_from, with another --workdir."
            )
        if not self.config.exists():
            ours = (self.results, self.metrics, self.curves, self.checkpoints)
            for path in (*ours, *(self.path / name for name in PREDICTIONS)):
                if path.exists():
                    raise UserError(
                        f"{self.path} is not a run, yet has {path.name}. Use another --workdir."
                    )
            return
        found, done = self.differences(settings, INCIDENTAL + LENGTH), self.saved_updates()
        if settings.train.updates < done and not settings.train.minutes:
            found.append(
                f"it has made {done} updates, and train.updates is {settings.train.updates}"
            )
        self._refuse(found)

    @contextlib.contextmanager
    def claimed(self, settings: Settings, task: Task, about: dict[str, Any]) -> Iterator[bool]:
        """Starts or continues the run, and yields whether it is finished already.

        `about` describes its data and its network's sizes.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        with locked(self.path):
            self.check_settings(settings)
            if self.config.exists():
                old, new = self.record()["dataset"], about["dataset"]
                self._refuse([
                    f"the {split} puzzles were {old[split]['name']} ({old[split]['fingerprint']}), "
                    f"are now {new[split]['name']} ({new[split]['fingerprint']})"
                    for split in ("train", "test")
                    if old[split]["fingerprint"] != new[split]["fingerprint"]
                ])  # fmt: skip
            if not (finished := self.is_finished(settings)):
                self._set_results_aside()
                self.write_record(settings, task, about)
            yield finished

    def _refuse(self, differences: list[str]) -> None:
        """Unless the run stopped before it had anything to keep."""
        if differences and (self.saved_updates() or self.results.exists()):
            shown = "".join(f"\n  {line}" for line in differences[:6])
            shown += "\n  …" * (len(differences) > 6)
            raise UserError(f"{self.path} holds a different run:{shown}\nUse another --workdir.")

    def _set_results_aside(self) -> None:
        """A run that is made longer, or scored on other terms, keeps what it had."""
        if self.results.exists():
            earlier = self.path / "earlier"
            aside = earlier / str(1 + len(list(earlier.glob("*"))))
            for path in (
                *(self.path / name for name in PREDICTIONS),
                self.evaluations,
                self.results,
            ):
                if path.exists():
                    move(path, aside / path.name)
