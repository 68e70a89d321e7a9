"""Our weights under the names, and in the layouts, of the authors' PyTorch programs."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from sr2_jax.errors import UserError

OUTSIDE_BLOCKS = {
    "params/embedding": "embed_tokens.embedding_weight",
    "params/positions": "embed_pos.embedding_weight",
    "params/head": "lm_head.weight",
    "params/halt/kernel": "q_head.weight",
    "params/halt/bias": "q_head.bias",
    "table/rows": "puzzle_emb.weights",
}
NOT_TRANSPOSED = ("embedding", "positions", "rows", "bias", "down")
LAYERS = {"attention": "self_attn", "mlp": "mlp", "across": "mlp_t"}
# Their name for each of our matrices, and which of how many fused parts it is.
MATRICES = {
    "query": ("qkv_proj.weight", 0, 3),
    "key": ("qkv_proj.weight", 1, 3),
    "value": ("qkv_proj.weight", 2, 3),
    "out": ("o_proj.weight", 0, 1),
    "gate": ("gate_up_proj.weight", 0, 2),
    "up": ("gate_up_proj.weight", 1, 2),
    "down": ("down_proj.weight", 0, 1),
}
# Their names for our stacks and states, by program.
SR2 = {"stack/core": "core", "start/z": "Z_init"}
SR2_HALTING = {"stack/core": "H_level", "start/z": "H_init"}
HRM = {
    "stack/low": "L_level",
    "stack/high": "H_level",
    "start/low": "L_init",
    "start/high": "H_init",
}
TRM = HRM | {"stack/core": "L_level"}


def _locate(
    paths: Mapping[str, Any], program: dict[str, str]
) -> Iterator[tuple[str, str, int, int]]:
    """For each of our paths: their name, and which of how many parts of that weight it is."""
    for path in paths:
        if path.startswith("params/recurrence/"):
            _, _, stack, block, layer, matrix = path.split("/")
            name, part, parts = MATRICES[matrix]
            index = block.removeprefix("block")
            yield (
                path,
                f"{program[f'stack/{stack}']}.layers.{index}.{LAYERS[layer]}.{name}",
                part,
                parts,
            )
        else:
            yield path, (OUTSIDE_BLOCKS | program)[path], 0, 1


def _turned(path: str, weight: np.ndarray) -> np.ndarray:
    """PyTorch stores a linear layer as (out, in), and we most of them as (in, out)."""
    return weight if path.endswith(NOT_TRANSPOSED) else weight.T


def from_torch(weights: Mapping[str, np.ndarray], like: dict, program: dict[str, str]) -> dict:
    """Their weights as variables of the structure of `like`."""
    ours, shapes = {}, flatten_dict(like, sep="/")
    for path, name, part, parts in _locate(shapes, program):
        rows, *rest = _turned(path, np.broadcast_to(0, shapes[path].shape)).shape
        if name not in weights:
            raise UserError(f"the weight {name} is missing")
        if weights[name].shape != (wanted := (parts * rows, *rest)):
            raise UserError(f"{name} is {weights[name].shape}, but its settings make it {wanted}")
        ours[path] = _turned(path, np.split(weights[name], parts)[part])
    return unflatten_dict(ours, sep="/")


def to_torch(variables: dict, program: dict[str, str]) -> dict[str, np.ndarray]:
    ours = flatten_dict(variables, sep="/")
    fused: dict[str, list[np.ndarray]] = {}
    for path, name, _, _ in sorted(_locate(ours, program), key=lambda found: found[2]):
        fused.setdefault(name, []).append(_turned(path, np.asarray(ours[path])))
    return {name: np.concatenate(parts) for name, parts in fused.items()}


def names(variables: dict, program: dict[str, str]) -> set[str]:
    return {name for _, name, _, _ in _locate(flatten_dict(variables, sep="/"), program)}
