"""Reads ARC tasks: Kaggle's files, one file for each task, or the authors' built folder."""

import functools
import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
lazy import pooch

from sr2_jax.errors import UserError
from sr2_jax.paths import cache_folder, check_size, read_json
from sr2_jax.tasks.arc import grids
from sr2_jax.tasks.built_folder import map_built
from sr2_jax.tasks.download import WAY_OUT

MAX_JSON_BYTES = 2**28  # All of ARC-AGI-2 takes 4 MB.
# The files that the paper's authors ran on: unchanged copies of the benchmarks and of ConceptARC.
SOURCE = (
    "https://raw.githubusercontent.com/dengyl20/SR2/"
    "95e79265b76cbb00013635900e758df3e15b8678/arc-agi/kaggle"
)
FOLDERS = {"arc1": "input", "arc2": "input_arc2"}
SHA256 = {
    "arc1": {
        "concept-challenges": "4e60bd1de956c2519c3236ba9f2c352c971d5971bfc568ceafa716dd9b1a91fd",
        "concept-solutions": "3ec5e95e416e49c85dac28475fc5b73f6998d13b7e91ff0219eee48881c327ee",
        "evaluation-challenges": "2b05f8f7d33b73fdbefd69914c399e9409d1949c7f16aabc78e677443a64b208",
        "evaluation-solutions": "629622b0eecf42c6cb4da628955ef76ec43214f0d00081f8cf63082ade496c52",
        "training-challenges": "5b02a4753e9088134744d952b048a03f6f23abf4eb6c04e3f27822cf3d439634",
        "training-solutions": "47212ad04ef4211221ac6141cba8c8d425e20e90da90ace575ef286c5f992534",
    },
    "arc2": {
        "evaluation-challenges": "93d3e1b76403937ce5424ae507a37d62a94c0d0e74c8fa01314c0e5572061d98",
        "evaluation-solutions": "a0be86d2e8b77b8dec9396a10014f68c6659d049eed130ea8c51ca029f30f29b",
        "training-challenges": "f8454239fb634f74a14f2a780c9fd44762d08ab70b9584f836eda3ff75695518",
        "training-solutions": "cdf36bf5c02601a60efa5036ebf64d56aa18cdd4b82366a67ce76bc8a33ff928",
    },
}

Pair = tuple[np.ndarray, np.ndarray]


@dataclass
class ArcTask:
    name: str
    pairs: list[Pair] = field(default_factory=list)  # To train on.
    # The inputs that are scored, and their outputs where known. A training task has none.
    held_out: list[tuple[np.ndarray, np.ndarray | None]] = field(default_factory=list)

    @property
    def visible(self) -> list[np.ndarray]:
        """All grids but the held-out outputs."""
        return [grid for pair in self.pairs for grid in pair] + [q for q, _ in self.held_out]


def download(benchmark: str) -> Path:
    folder, source = cache_folder() / benchmark, os.environ.get("SR2_ARC_SOURCE", SOURCE)
    for name, digest in SHA256[benchmark].items():
        file = f"arc-agi_{name}.json"
        try:
            pooch.retrieve(f"{source}/{FOLDERS[benchmark]}/{file}", digest, file, folder)
        except (OSError, ValueError) as error:
            cause = "it is not the published file" if type(error) is ValueError else "no answer"
            raise UserError(f"Could not download {file} ({cause}).\n{WAY_OUT}") from error
    return folder


def read_tasks(path: Path) -> list[ArcTask]:
    """Tasks are evaluation tasks unless a file or a folder named for training sets them apart."""
    if is_built(path):
        return _built_tasks(path)
    files = [path] if path.is_file() else sorted([*path.glob("*.json"), *path.glob("*/*.json")])
    files = [
        f for f in files if not re.search("^[.]|solutions|submission", f.name.lower())
    ] or files
    roles = {file: _role(file.relative_to(path)) for file in files}
    # Kaggle's public test file is a stand-in, made of training tasks.
    scored = next((role for role in ("evaluation", "test", "") if role in roles.values()), "train")
    tasks: dict[str, ArcTask] = {}
    for file, role in roles.items():
        for task in _file_tasks(file, role == scored) if role in (scored, "train") else ():
            if tasks.setdefault(task.name, task) is not task:
                raise UserError(f"{path} holds task {task.name} twice; the second is in {file}.")
    if not tasks:
        raise UserError(f"{path} has no ARC tasks: no *challenges.json, and no file for each task.")
    return sorted(tasks.values(), key=lambda task: task.name)


def _role(file: Path) -> str:
    text = str(file if "challenges" in file.name.lower() else file.parent).lower()
    words = {"evaluation": "eval", "train": "train|concept", "test": "test"}
    return next((role for role, word in words.items() if re.search(word, text)), "")


def _file_tasks(file: Path, scored: bool) -> list[ArcTask]:
    check_size(file, MAX_JSON_BYTES)
    content, solutions = read_json(file), {}
    if not isinstance(content, dict) or not content:
        raise UserError(f"{file} is neither an ARC task nor a mapping from names to tasks.")
    companion = file.with_name(file.name.replace("challenges", "solutions"))
    if companion != file and companion.exists():
        solutions = read_json(companion)
    tasks = []
    for name, raw in ({file.stem: content} if "train" in content else content).items():
        try:
            outputs = solutions.get(name) or [pair.get("output") for pair in raw["test"]]
            if len(outputs) != len(raw["test"]) or not outputs or not raw["train"]:
                raise ValueError("it needs demonstrations, test inputs, and as many solutions")
            task = ArcTask(
                name, [(as_grid(p["input"]), as_grid(p["output"])) for p in raw["train"]]
            )
            for pair, output in zip(raw["test"], outputs, strict=True):
                question, answer = as_grid(pair["input"]), output and as_grid(output)
                if scored:
                    task.held_out.append((question, answer if output else None))
                elif output:
                    task.pairs.append((question, answer))
        except KeyError as error:
            raise UserError(f"{file}, task {name}: {error} is missing.") from None
        except (ValueError, TypeError, AttributeError) as error:
            why = error if isinstance(error, ValueError) else "it is not laid out as an ARC task"
            raise UserError(f"{file}, task {name}: {why}.") from None
        tasks.append(task)
    return tasks


def as_grid(rows: Any) -> np.ndarray:
    if not isinstance(rows, list) or len({len(row) for row in rows}) != 1:
        raise ValueError("a grid needs one or more rows, all of one length")
    grid = np.array(rows)
    if grid.ndim != 2 or not grid.size or not np.isin(grid, range(grids.COLOURS)).all():
        raise ValueError("a grid's cells are whole numbers from 0 to 9")
    if max(grid.shape) > grids.MAX_SIDE:
        raise ValueError(f"a grid is {grid.shape[0]}×{grid.shape[1]}; the limit is 30×30")
    return grid.astype(np.uint8)


def is_built(path: Path) -> bool:
    return (path / "identifiers.json").exists()


@functools.lru_cache(maxsize=1)
def _identifiers(path: Path, changed: float) -> list[tuple[str, int, str]]:
    names, varied = read_json(path), re.compile(r"(.+?)(?:\|\|\||_)t([0-7])(?:\|\|\||_)(\d{10})")
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise UserError(f"{path} should be a list of names.")
    matches = ((name, varied.fullmatch(name)) for name in names)
    return [(m[1], int(m[2]), m[3]) if m else (name, 0, "0123456789") for name, m in matches]


def built_variants(folder: Path) -> list[tuple[str, int, str]]:
    """For each row of the puzzle table: its task, its symmetry and its ten colours."""
    path = folder / "identifiers.json"
    return _identifiers(path, path.stat().st_mtime)


def _built_tasks(folder: Path) -> list[ArcTask]:
    """From the rows of each task's own variant. The rest, gigabytes of it, stays on disk."""
    variants = built_variants(folder)
    own = [row for row, variant in enumerate(variants) if variant[1:] == (0, "0123456789")]
    tasks: dict[str, ArcTask] = {}
    for split in ("train", "test"):
        examples, vocabulary = map_built(folder / split)
        if vocabulary != 12 or examples.inputs.shape[1] != grids.MAX_SIDE**2:
            raise UserError(f"{folder} is not ARC data. Is the config that of another task?")
        for row in np.flatnonzero(np.isin(examples.identifiers, own)):
            name = variants[examples.identifiers[row]][0]
            task = tasks.setdefault(name, ArcTask(name))
            try:
                pair = _unshifted(examples.inputs[row]), _unshifted(examples.labels[row])
            except ValueError as error:
                raise UserError(f"{folder / split}, task {name}: {error}.") from None
            task.pairs.append(pair) if split == "train" else task.held_out.append(pair)
    return sorted(tasks.values(), key=lambda task: task.name)


def _unshifted(tokens: np.ndarray) -> np.ndarray:
    canvas = tokens.reshape(grids.MAX_SIDE, -1).astype(int) - grids.FIRST_COLOUR
    return as_grid(canvas[np.ix_((canvas >= 0).any(1), (canvas >= 0).any(0))].tolist())
