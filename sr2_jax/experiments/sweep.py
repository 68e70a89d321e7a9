"""A sweep file, and the cells that it stands for. Nothing here starts JAX."""

import dataclasses
import hashlib
import itertools
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from sr2_jax.errors import UserError
from sr2_jax.paths import shipped
from sr2_jax.runs import fields
from sr2_jax.runs.config import call_file, load_config, method_name, to_settings
from sr2_jax.runs.recipes import RECIPES
from sr2_jax.settings import Settings
from sr2_jax.tasks import TASKS

MAX_CELLS = 10_000
LAYOUTS = ("grid", "table1", "table3", "figure4", "figure5", "figure6", "figure7", "race")


def cell(
    config: str,
    overrides: Mapping[str, Any] | None = None,
    segments: Sequence[int] = (),
    label: str = "",
) -> dict[str, Any]:
    """One run. `config` is as for --config; `segments` are further budgets to score at."""
    overrides = dict(overrides or {})
    return {"config": config, "overrides": overrides, "segments": list(segments), "label": label}


def grid(config: str, axes: Mapping[str, Iterable[Any]]) -> list[dict[str, Any]]:
    """A cell for each combination of `axes`, as in {"model.m": (2, 4), "model.n": (4, 8)}."""
    combinations = itertools.islice(itertools.product(*axes.values()), MAX_CELLS + 1)
    return [cell(config, dict(zip(axes, values, strict=True))) for values in combinations]


@dataclasses.dataclass(frozen=True)
class Cell:
    name: str  # Of its folder. Two sweeps that ask for the same run share it.
    settings: Settings
    varied: dict[str, Any]
    segments: list[int]
    label: str  # In the report, if not the folder's name.

    def describe(self) -> dict[str, Any]:
        """What the report needs, even of a cell that has not run."""
        settings = self.settings
        return {
            "name": self.name,
            "task": settings.task,
            "method": fields.as_json(settings)["method"],
            "seed": settings.seed,
            "m": settings.model.m,
            "n": settings.model.n,
            "varied": self.varied,
            "segments": self.segments,
            "label": self.label,
        }


@dataclasses.dataclass(frozen=True)
class Sweep:
    name: str
    title: str
    layout: str
    cells: list[Cell]


def load_sweep(
    spec: str,
    seeds: Sequence[int] | None = None,
    data: Sequence[str] = (),
    overrides: Mapping[str, Any] | None = None,
) -> Sweep:
    """`spec` is "FILE[:RECIPE]", `data` holds "TASK=PATH", and `overrides` apply to every cell."""
    file, _, recipe = spec.rpartition(":") if ":" in Path(spec).name else (spec, "", "paper")
    if (recipe := recipe.lower()) not in RECIPES:
        raise UserError(f"After a sweep's colon comes one of {', '.join(RECIPES)}, not {recipe!r}.")
    sweep = call_file(f"{file}:{recipe}", "get_sweep", shipped("configs") / "sweeps")
    if set(sweep) - {"cells", "seeds", "title", "layout"} or not sweep.get("cells"):
        raise UserError(
            f"A sweep has cells, and may have seeds, a title and a layout; not {list(sweep)}."
        )
    if (layout := sweep.get("layout", "grid")) not in LAYOUTS:
        raise UserError(f"A sweep's layout is one of {', '.join(LAYOUTS)}, not {layout!r}.")

    common = dict(overrides or {})
    if "seed" in common:
        raise UserError("Give a sweep's seeds with --seeds, as in --seeds 0 1 2.")
    seeds, entries = seeds or sweep.get("seeds", [0]), list(sweep.cells)
    if len(seeds) * len(entries) > MAX_CELLS:
        raise UserError(f"The sweep has more cells than the limit of {MAX_CELLS:,}.")
    if not all(isinstance(entry, dict) and entry.keys() == cell("").keys() for entry in entries):
        raise UserError(
            "A sweep's cells must be a list of what sr2_jax.cell and sr2_jax.grid return."
        )

    paths = _data_paths(data)
    configs = {spec: load_config(spec) for spec in {entry["config"] for entry in entries}}
    cells: dict[str, Cell] = {}
    # Seeds come last, so that a sweep which is cut short has one whole table.
    for seed, entry in itertools.product(seeds, entries):
        config = configs[entry["config"]]
        path = {"data.path": paths[config.task]} if config.task in paths else {}
        made = _make_cell(entry, config, {"seed": seed} | common | path)
        if cells.setdefault(made.name, made).settings != made.settings:
            raise UserError(f"Two different cells would share the folder {made.name}.")
    stem = Path(file).stem
    return Sweep(f"{stem}-{recipe}", str(sweep.get("title", stem)), layout, list(cells.values()))


def _data_paths(data: Sequence[str]) -> dict[str, str]:
    paths = {task: path for task, _, path in (text.partition("=") for text in data)}
    if not all(task in TASKS and path for task, path in paths.items()):
        raise UserError(f"--data takes TASK=PATH, where TASK is one of {', '.join(TASKS)}.")
    return paths


def _make_cell(entry: dict[str, Any], config: ConfigDict, common: dict[str, Any]) -> Cell:
    own = entry["overrides"]
    for name in own.keys() & common.keys() - {"seed"}:
        raise UserError(f"The sweep varies {name}, so it cannot also be set for all cells.")
    if not all(type(count) is int and count > 0 for count in entry["segments"]):
        raise UserError(
            f"A cell's segments must be whole numbers above 0, not {entry['segments']}."
        )
    base, settings = to_settings(config, common), to_settings(config, common | own)
    before, after = fields.as_json(base), fields.as_json(settings)
    varied = {name: after[name] for name in own if name != "seed"}

    source = Path(entry["config"].rsplit(":", 1)[0]).stem
    changed = [f"{name}={value}" for name, value in sorted(varied.items()) if value != before[name]]
    name = "-".join([source, method_name(settings), settings.recipe, *changed])
    safe = re.sub(r"[^\w.=+-]+", "_", name)[:150]
    if safe != name:
        safe += "-" + hashlib.sha256(json.dumps(name).encode()).hexdigest()[:8]
    return Cell(f"{safe}-seed{settings.seed}", settings, varied, entry["segments"], entry["label"])
