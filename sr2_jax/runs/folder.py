"""A run's folder: its files, its format version, and whether a config may continue it."""

import contextlib
import dataclasses
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from sr2_jax.errors import UserError
from sr2_jax.runs import fields
from sr2_jax.runs.config import INCIDENTAL, departures, method_name, resolve_method
from sr2_jax.runs.paths import local_path, read_json, write_json
from sr2_jax.settings import Settings

FORMAT_VERSION = 1
LENGTH = ("train.updates", "train.minutes")


def default_workdir(settings: Settings) -> Path:
    return Path("runs") / f"{settings.task}-{method_name(settings)}-{settings.recipe}"


def _phases(settings: Settings) -> Any:
    return json.loads(json.dumps(dataclasses.asdict(resolve_method(settings))))


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = local_path(path)
        self.config = self.path / "config.json"
        self.results = self.path / "results.json"
        self.predictions = self.path / "predictions.csv"
        self.metrics = self.path / "metrics.jsonl"
        self.curves = self.path / "curves.png"
        self.checkpoints = self.path / "checkpoints"
        self.evaluations = self.path / "evaluations"

    def evaluation(self, segments: int) -> Path:
        return self.evaluations / f"segments-{segments}.json"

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

    def saved_fields(self) -> dict[str, Any]:
        record = self.record()
        return fields.unnest(
            {key: record[key] for key in fields.nest(fields.FIELDS) if key in record}
        )

    def differences(self, settings: Settings, ignoring: tuple[str, ...]) -> list[str]:
        # A field that is newer than the folder had its default there.
        saved = fields.as_json(Settings()) | self.saved_fields()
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
        return max((int(p.name) for p in self.checkpoints.glob("*") if p.name.isdigit()), default=0)

    @contextlib.contextmanager
    def claimed(self, settings: Settings, about: dict[str, Any]) -> Iterator[None]:
        """Starts or continues the run. `about` describes its data and its network's sizes."""
        ours = (self.results, self.predictions, self.metrics, self.curves, self.checkpoints)
        if not self.config.exists() and (taken := [path.name for path in ours if path.exists()]):
            raise UserError(f"{self.path} is not a run, yet has {taken[0]}. Use another --workdir.")
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise UserError(f"Another process is training in {self.path}.") from None
        with lock:
            if self.config.exists():
                self._check_continuation(settings, about)
            if not self.is_finished(settings):
                self._set_results_aside()
                described = {"phases": _phases(settings), "departures": departures(settings)}
                config = fields.nest(fields.as_json(settings))
                write_json(
                    self.config, {"format_version": FORMAT_VERSION} | config | described | about
                )
            yield

    def _check_continuation(self, settings: Settings, about: dict[str, Any]) -> None:
        found, done = self.differences(settings, INCIDENTAL + LENGTH), self.saved_updates()
        if not done and not self.results.exists():
            return  # It stopped before it had anything to keep.
        old, new = self.record()["dataset"], about["dataset"]
        found += [
            f"the {split} puzzles were {old[split]['name']} ({old[split]['fingerprint']}), "
            f"are now {new[split]['name']} ({new[split]['fingerprint']})"
            for split in ("train", "test")
            if old[split]["fingerprint"] != new[split]["fingerprint"]
        ]
        if settings.train.updates < done and not settings.train.minutes:
            found.append(
                f"it has made {done} updates, and train.updates is {settings.train.updates}"
            )
        if found:
            shown = "".join(f"\n  {line}" for line in found[:6]) + "\n  …" * (len(found) > 6)
            raise UserError(f"{self.path} holds a different run:{shown}\nUse another --workdir.")

    def _set_results_aside(self) -> None:
        """A run that is made longer, or scored on other terms, keeps what it had."""
        if self.results.exists():
            earlier = self.path / "earlier"
            aside = earlier / str(1 + len(list(earlier.glob("*"))))
            aside.mkdir(parents=True)
            for path in (self.predictions, self.evaluations, self.results):
                if path.exists():
                    path.rename(aside / path.name)
