"""A saved model: a run's folder, or an export, whose weights are in one safetensors file."""

import zipfile
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from flax.traverse_util import flatten_dict, unflatten_dict
from ml_collections import ConfigDict

from sr2_jax.errors import UserError
from sr2_jax.model.methods import Method, Phase
from sr2_jax.model.network import Network, Variables
from sr2_jax.paths import shipped, write_json, write_whole
from sr2_jax.runs import fields
from sr2_jax.runs.config import BUNDLED, to_settings
from sr2_jax.runs.folder import RunFolder
from sr2_jax.runs.networks import build_network
from sr2_jax.settings import Settings
from sr2_jax.steps.plan import Plan, plan_solving
from sr2_jax.tasks import task_of
lazy from sr2_jax.runs.checkpoints import Checkpoints
lazy from sr2_jax.runs.progress import Progress

OWN_CODE = ("model.block", "data.task")
Facts = dict[str, Any]  # See `Progress.facts`.


def model_folder(path: str | Path) -> RunFolder:
    if not str(path).startswith(BUNDLED):
        return RunFolder(path)
    known = {BUNDLED + folder.name: folder for folder in shipped("bundled").glob("*/")}
    if path not in known:
        raise UserError(f"There is no {path}. The package has {' and '.join(sorted(known))}.")
    return RunFolder(known[str(path)])


class SavedModel:
    def __init__(self, path: str | Path, config: ConfigDict | Settings | None = None) -> None:
        """No code that a folder names is run, so one with code of its own needs its `config`."""
        self.folder = model_folder(path)
        self.record = self.folder.record()
        try:
            self.settings = self._settings(to_settings(config) if config else None)
            self.task = task_of(self.settings).restored(self.folder.task_state())
            self.cells, self.table_rows = (self.record["sizes"][k] for k in ("cells", "table_rows"))
        except (KeyError, TypeError, ValueError, EOFError, zipfile.BadZipFile) as error:
            raise UserError(
                f"The description of {self.folder.path} is damaged: {error!r}."
            ) from error

    def _settings(self, source: Settings | None) -> Settings:
        values, phases = self.folder.saved_fields(), self.record["phases"]
        method = Method(tuple(Phase(**phase) for phase in phases["phases"]), phases["reflections"])
        own = {"method": lambda m: method, "model.cycles": 0, "train.targets": "answer"}
        for name in OWN_CODE:
            if values[name] and (not source or fields.as_json(source)[name] != values[name]):
                raise UserError(
                    f"{self.folder.path} has a {name} of its own, {values[name][4:]}. "
                    "Give the config that it came from with --config."
                )
            own[name] = fields.flatten(source)[name] if source and values[name] else None
        # How it was laid out on the machine that trained it says nothing about this one.
        values = {name: value for name, value in values.items() if not name.startswith("compute.")}
        return fields.build(values | own)

    def network(self, cells: int | None = None) -> Network:
        """A model that is told a maze's geometry fits mazes of any size."""
        model = self.settings.model
        flexible = self.task.any_size and model.mixer == "geometry" and not model.learned_positions
        if cells not in (None, self.cells) and not flexible:
            raise UserError(f"this model takes puzzles of {self.cells} cells, not {cells}")
        return build_network(self.settings, cells or self.cells, self.table_rows, self.task)

    def weights(self, plan: Plan | None = None) -> tuple[Variables, Facts]:
        """The averaged weights, on the plan's devices."""
        plan = plan or plan_solving(self.network(), self.settings.compute, 1)
        like = jax.jit(plan.network.initial_variables, out_shardings=plan.shardings).eval_shape(0)
        if self.folder.weights.exists():
            return jax.device_put(self._exported(like), plan.shardings), self.record["training"]
        with Checkpoints(self.folder.checkpoints, writable=False) as checkpoints:
            average, progress = checkpoints.restore_average(like)
        return average, Progress.from_json(progress).facts()

    def _exported(self, like: Variables) -> Variables:
        path = self.folder.weights
        try:
            found = safetensors.numpy.load(path.read_bytes())
        except safetensors.SafetensorError as error:
            raise UserError(f"{path} is damaged: {error}.") from error
        shapes = {name: weight.shape for name, weight in flatten_dict(like, sep="/").items()}
        for name, _ in sorted(shapes.items() ^ {(name, w.shape) for name, w in found.items()}):
            raise UserError(f"{path} and its config.json disagree on the weight {name}.")
        return unflatten_dict(found, sep="/")


def empty_folder(path: str | Path) -> RunFolder:
    folder = RunFolder(path)
    if folder.path.exists() and any(folder.path.iterdir()):
        raise UserError(f"{folder.path} is not empty, and nothing is overwritten. Name another.")
    return folder


def write_weights(folder: RunFolder, variables: Variables) -> None:
    flat = flatten_dict(jax.device_get(variables), sep="/")
    arrays = {name: np.ascontiguousarray(weight, np.float32) for name, weight in flat.items()}
    folder.path.mkdir(parents=True, exist_ok=True)
    write_whole(folder.weights, safetensors.numpy.save(arrays))


def export(
    workdir: str | Path, to: str | Path, config: ConfigDict | Settings | None = None
) -> Path:
    """Writes the averaged weights, the config and the scores. No local path goes with them."""
    model, target = SavedModel(workdir, config), empty_folder(to)
    variables, facts = model.weights()
    write_weights(target, variables)
    if model.folder.task_arrays.exists():
        write_whole(target.task_arrays, model.folder.task_arrays.read_bytes())

    def without_paths(record: dict[str, Any]) -> dict[str, Any]:
        departures = record["departures"]
        bare = (
            {"init_from": Path(departures["init_from"]).name} if "init_from" in departures else {}
        )
        return record | {"departures": departures | bare}

    results = model.folder.results.exists() and model.folder.read_results()
    if results and results["updates"] == facts["updates"]:
        write_json(target.results, without_paths(results))
    values = model.folder.saved_fields()
    values |= {name: Path(values[name]).name for name in ("data.path", "init_from")}
    record = without_paths(model.record) | fields.nest(values) | {"training": facts}
    write_json(target.config, record)
    return target.path
