"""Finds and runs config files, and turns a ConfigDict into the `Settings` that a run works from."""

import dataclasses
import runpy
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from sr2_jax.errors import UserError
from sr2_jax.model.methods import METHODS, Method
from sr2_jax.paths import any_path, is_remote, local_path, shipped
from sr2_jax.runs import fields
from sr2_jax.runs.recipes import RECIPES
from sr2_jax.settings import Data, Settings
from sr2_jax.tasks import task_of
from sr2_jax.tasks.examples import GENERATED

# These leave the trained weights as they are.
INCIDENTAL = ("eval.", "checkpoint.", "log.", "compute.", "data.path")
BUNDLED = "bundled:"  # And a task's name: a model that ships with the package.


def call_file(spec: str, function: str, folder: Path) -> ConfigDict:
    """Calls `function(options)` in "FILE[:options]". A bare name means that file in `folder`."""
    name, _, options = spec.rpartition(":") if ":" in Path(spec).name else (spec, "", "")
    path = Path(name).expanduser() if name.endswith(".py") else folder / f"{name}.py"
    if not path.is_file():
        known = ", ".join(sorted(file.stem for file in folder.glob("*.py")))
        raise UserError(
            f"There is no file {name}. Give the path of a .py file, or one of: {known}."
        )
    try:
        names = runpy.run_path(str(path))
        if function not in names:
            raise UserError(f"{path} does not define {function}(options).")
        result = names[function](*[options] if options else [])
    except UserError:
        raise
    except Exception as error:
        lines = [
            f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)
        ]
        where = f"{path}, line {lines[-1]}" if lines else path
        raise UserError(f"{where}: {type(error).__name__}: {error}") from error
    if not isinstance(result, ConfigDict):
        raise UserError(
            f"{function} in {path} must return a ConfigDict, not {type(result).__name__}."
        )
    return result


def load_config(spec: str) -> ConfigDict:
    """ "configs/sudoku.py:hrm,smoke", or "sudoku:hrm,smoke" for a config that we ship."""
    return call_file(spec, "get_config", shipped("configs"))


def get_config(task: str, options: str = "") -> ConfigDict:
    """A shipped config, such as `get_config("sudoku", "hrm,laptop")`."""
    return load_config(f"{task}:{options}")


def to_settings(
    config: ConfigDict | Settings, overrides: Mapping[str, Any] | None = None
) -> Settings:
    for name in {"task", "method", "recipe"} & set(overrides or {}):
        raise UserError(
            f"{name} sets many other fields, so it cannot be overridden alone. "
            "Choose it with the config, as in --config=configs/maze.py:hrm,laptop."
        )
    values = (
        fields.flatten(config) if isinstance(config, Settings) else fields.unnest(config.to_dict())
    )
    settings = fields.build(values | dict(overrides or {}))
    task_of(settings).check_settings(settings)
    if settings.eval.attempts > 1 and not attempts_differ(settings):
        raise UserError(
            "All attempts would be the same: this model makes no guesses, and no view of a puzzle "
            "looks new to it. Make one attempt, or add noise (eval.noise, --noise)."
        )
    resolve_method(settings)
    origin = settings.init_from
    if origin and not is_remote(origin) and not origin.startswith(BUNDLED):
        origin = str(any_path(origin))
    return dataclasses.replace(settings, data=with_absolute_path(settings.data), init_from=origin)


def with_eval(settings: Settings, **asked: Any) -> Settings:
    """With those `eval` fields replaced, but for any that is None."""
    given = {f"eval.{name}": value for name, value in asked.items() if value is not None}
    return to_settings(settings, given)


def attempts_differ(settings: Settings) -> bool:
    model = settings.model
    sees_views = task_of(settings).has_views and not (model.symbols and model.mixer == "geometry")
    return bool(sees_views or model.guesses or settings.eval.noise)


def with_absolute_path(data: Data) -> Data:
    """So that a run finds its data again from any working folder."""
    if data.path.lower() in ("", GENERATED):
        return dataclasses.replace(data, path=data.path.lower())
    return dataclasses.replace(data, path=str(local_path(data.path)))


def method_name(settings: Settings) -> str:
    return str(fields.as_json(settings)["method"]).replace("own:", "own_")


def resolve_method(settings: Settings) -> Method:
    describe = settings.method if callable(settings.method) else METHODS.get(settings.method)
    if describe is None:
        raise UserError(f"method must be a function or one of {', '.join(METHODS)}.")
    cycles = [settings.model.cycles] * (settings.model.cycles > 0)
    if cycles and settings.method not in ("hrm", "trm"):
        raise UserError("model.cycles is for the methods hrm and trm.")
    method = describe(settings.model.m, *cycles)
    if not isinstance(method, Method):
        raise UserError(f"A method's function must return a Method, not {type(method).__name__}.")
    return method


def departures(settings: Settings) -> dict[str, Any]:
    """The fields that shape the result, and that differ from the named recipe and method."""
    method = settings.method if isinstance(settings.method, str) else "sr2"
    recipe = settings.recipe if settings.recipe in RECIPES else "paper"
    stock = fields.as_json(to_settings(get_config(settings.task, f"{method},{recipe}")))
    return {
        name: value
        for name, value in fields.as_json(settings).items()
        if value != stock[name] and not name.startswith((*INCIDENTAL, "seed"))
    }
