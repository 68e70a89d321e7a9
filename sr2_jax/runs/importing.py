"""Turns a checkpoint of the official SR², HRM or TRM program into a saved model."""

import re
from pathlib import Path
from typing import Any

import jax
import numpy as np
import yaml

from sr2_jax.errors import UserError
from sr2_jax.model import torch_names
from sr2_jax.paths import local_path
from sr2_jax.runs.config import get_config, to_settings
from sr2_jax.runs.data import describe_pair
from sr2_jax.runs.networks import build_network
from sr2_jax.runs.saved import empty_folder, write_weights
from sr2_jax.runs.torch_archive import read_archive
from sr2_jax.settings import Settings, papers_inner_width
from sr2_jax.tasks import Task, task_of

Weights = dict[str, np.ndarray]
TASK_OF_VOCABULARY = {11: "sudoku", 6: "maze", 12: "arc1"}
FIXED = {"rms_norm_eps": 1e-5, "rope_theta": 10_000}
TABLE = "puzzle_emb.weights"


def import_torch(
    checkpoint: str | Path, workdir: str | Path, data: str | Path | None = None
) -> Path:
    """`checkpoint` is a step_N file beside its all_config.yaml, or their folder.

    `data` is the built folder that it was trained on. Only Sudoku and Maze-Hard can do without.
    """
    path, target = _step_file(local_path(checkpoint)), empty_folder(workdir)
    config, weights = _read_config(path.with_name("all_config.yaml")), _read_weights(path)
    try:
        settings, program = _settings(config["arch"], weights, data)
        task, cells = _task(settings, weights)
        width = settings.model.width
        table = weights.get(TABLE, np.zeros((1, width), np.float32))
        weights[TABLE] = np.pad(table, ((0, 0), (0, max(0, width - table.shape[1]))))
        network = build_network(settings, cells, len(table), task)
        like = jax.eval_shape(network.initial_variables, 0)
        variables = torch_names.from_torch(weights, like, program)
        unused = weights.keys() - torch_names.names(like, program)
        for name in sorted(name for name in unused if not name.startswith("q_head")):
            raise UserError(f"its settings leave no place for the weight {name}")
    except UserError as error:
        raise UserError(f"{path} does not fit: {str(error).rstrip('.')}.") from error
    except KeyError as error:
        raise UserError(
            f"{path} does not fit: the setting or weight {error} is missing."
        ) from error

    write_weights(target, variables)
    name = Path(str(config.get("data_path") or (config.get("data_paths") or ["?"])[0])).name
    unknown = {"name": f"the checkpoint's {name}", "kind": "other", "size": None, "fingerprint": ""}
    step = re.fullmatch(r"step_(\d+)\D*", path.name)
    training = dict.fromkeys(("train_seconds", "updates_per_second", "train_memory_gb"))
    about = {
        "sizes": {"cells": cells, "table_rows": len(table)},
        "dataset": describe_pair(unknown, unknown),
        "training": {"updates": int(step[1]) if step else 0} | training,
        "recipe": "imported",
    }
    target.write_record(settings, task, about)
    return target.path


def _step_file(path: Path) -> Path:
    if not path.exists():
        raise UserError(f"There is no checkpoint at {path}.")
    if path.is_file():
        return path
    steps = [file for file in path.iterdir() if re.fullmatch(r"step_\d+", file.name)]
    if not steps:
        raise UserError(f"{path} has no step_N file. Name the checkpoint's file.")
    return max(steps, key=lambda file: int(file.name[5:]))


def _read_config(path: Path) -> dict[str, Any]:
    if not path.exists():
        raise UserError(f"{path} is missing. It holds the settings that the weights do not show.")
    try:
        config = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not plain YAML: {' '.join(str(error).split())}") from error
    if not isinstance(config, dict) or not isinstance(config.get("arch"), dict):
        raise UserError(f"{path} has no arch section.")
    return config


def _read_weights(path: Path) -> Weights:
    """The moving average if there is one, since that is what the authors score."""
    found = read_archive(path)
    if isinstance(found, dict):
        found = found.get("model_ema") or found.get("model") or found
    if not isinstance(found, dict) or not all(isinstance(w, np.ndarray) for w in found.values()):
        raise UserError(f"{path} does not hold a dictionary of weights.")
    prefix = re.compile(r"^(_orig_mod\.|module\.)*model\.inner\.")
    weights = {prefix.sub("", str(k)): np.float32(w) for k, w in found.items() if k != "n_averaged"}
    for name in (name for name, weight in weights.items() if not np.isfinite(weight).all()):
        raise UserError(f"{path}: the weight {name} is not finite.")
    return weights  # type: ignore[return-value]


def _method(arch: dict[str, Any]) -> tuple[str, dict[str, str], dict[str, Any]]:
    module = str(arch["name"]).partition("@")[0].rpartition(".")[2]
    if module == "sr2_model":
        sizes = {"model.m": arch["recurrent_steps_m"], "model.n": arch["deep_supervision_steps_n"]}
        return "sr2", torch_names.SR2, sizes | {"halting.rule": "off"}
    if module not in ("sr2", "hrm_act_v1", "trm"):
        raise UserError(f"arch.name is {arch['name']}, which is none of SR², HRM and TRM")
    sizes = {"model.n": arch["halt_max_steps"], "halting.rule": "beats_continue"}
    if module == "sr2":
        return "sr2", torch_names.SR2_HALTING, sizes | {"model.m": arch["H_layers"]}
    method = "trm" if module == "trm" else "hrm"
    usual_cycles = arch["H_cycles"] == {"hrm": 2, "trm": 3}[method]
    sizes |= {"model.m": arch["L_cycles"], "model.blocks": arch["L_layers"]}
    sizes |= {"model.cycles": 0 if usual_cycles else arch["H_cycles"]}
    if method == "hrm":
        high = 0 if arch["H_layers"] == arch["L_layers"] else arch["H_layers"]
        return method, torch_names.HRM, sizes | {"model.high_blocks": high}
    sizes["halting.rule"] = "positive" if arch.get("no_ACT_continue", True) else "beats_continue"
    sizes["model.mixer"] = "mlp" if arch.get("mlp_t") else "attention"
    if length := arch.get("puzzle_emb_len", 16):
        sizes["model.prefix"] = length
    return method, torch_names.TRM, sizes


def _settings(
    arch: dict[str, Any], weights: Weights, data: str | Path | None
) -> tuple[Settings, dict[str, str]]:
    for name, value in FIXED.items():
        if float(arch.get(name, value)) != value:
            raise UserError(f"arch.{name} is {arch[name]}, and ours is always {value}")
    width, (method, program, sizes) = arch["hidden_size"], _method(arch)
    if arch["pos_encodings"] not in ("rope", "learned", "none"):
        raise UserError(f"arch.pos_encodings is {arch['pos_encodings']}")
    if TABLE in weights and weights[TABLE].shape[-1] > width:
        raise UserError("arch.puzzle_emb_ndim is above arch.hidden_size")
    stack = program.get("stack/core") or program["stack/low"]
    inner = weights[f"{stack}.layers.0.mlp.down_proj.weight"].shape[-1]
    common = {
        "model.width": width,
        "model.heads": arch["num_heads"],
        "model.inner": 0 if inner == papers_inner_width(width) else inner,
        "model.prefix": int(TABLE in weights),
        "model.rotary": arch["pos_encodings"] == "rope",
        "model.learned_positions": arch["pos_encodings"] == "learned",
        "data.path": str(data or ""),
    }
    vocabulary = len(weights["embed_tokens.embedding_weight"])
    task = TASK_OF_VOCABULARY.get(vocabulary, "custom")
    if task in ("arc1", "custom") and not data:
        raise UserError(
            f"with {vocabulary} tokens it needs --data, the built folder of its training"
        )
    if task == "arc1" and not (local_path(data or "") / "identifiers.json").exists():
        raise UserError(f"{data} has no identifiers.json, which says what the table's rows are")
    return to_settings(get_config(task, method), common | sizes), program


def _task(settings: Settings, weights: Weights) -> tuple[Task, int]:
    task = task_of(settings).fitted(settings.data)
    if not settings.data.path:
        return task, task.benchmark_cells
    if task.table_rows not in (1, rows := len(weights.get(TABLE, [0]))):
        raise UserError(f"{TABLE} has {rows:,} rows, and that data {task.table_rows:,} variants")
    return task, task.split(settings.data, "test").examples.inputs.shape[1]
