"""`init_from`: a new run that starts from a saved model's averaged weights."""

import jax
import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict
lazy from jax.experimental.multihost_utils import process_allgather

from sr2_jax.errors import UserError
from sr2_jax.model.network import Network, Variables
from sr2_jax.runs import fields
from sr2_jax.runs.config import departures, to_settings
from sr2_jax.runs.folder import RunFolder
from sr2_jax.runs.saved import SavedModel
from sr2_jax.settings import Settings

# The weights mean nothing under other values of these.
SHAPE = (
    "model.width", "model.heads", "model.inner", "model.blocks", "model.high_blocks",
    "model.prefix", "model.mixer", "model.rotary", "model.learned_positions", "model.patch",
    "model.symbols",
)  # fmt: skip
HABITS = ("model.m", "model.n", "model.cycles", "model.guesses", "halting.rule")
OPTIONAL = ("params/halt/", "params/guess")  # These may be added or dropped.


def inherit(settings: Settings, source: RunFolder) -> Settings:
    """The source's model, but for the fields in which the config departs from its recipe."""
    saved, own = source.saved_fields(), departures(settings)
    if saved["task"].rstrip("12") != settings.task.rstrip("12"):
        raise UserError(f"{source.path} is a {saved['task']} model, and this is {settings.task}.")
    sides = ("data.side",) * ("side" in source.task_state())
    for name in (*SHAPE, *sides):
        if own.get(name, saved[name]) != saved[name]:
            raise UserError(f"{source.path} has {name}={saved[name]}, so it cannot be {own[name]}.")
    method = fields.as_json(settings)["method"]
    same_method = saved["method"] == method
    names = (*SHAPE, *sides, *(HABITS if same_method else ()))
    taken = {name: saved[name] for name in names if name not in own}
    if not taken.get("model.guesses", True) and "eval.attempts" not in own:
        taken |= {name: saved[name] for name in ("eval.attempts", "eval.noise")}
    return to_settings(settings, taken)


def starting_weights(source: SavedModel, network: Network, seed: int) -> Variables:
    """On the host. New rows of the puzzle table start at zero, as all rows do."""
    old = flatten_dict(jax.tree.map(_whole, source.weights()[0]), sep="/")
    small = network.clone(table_rows=1)
    new = flatten_dict(jax.device_get(jax.jit(small.initial_variables)(seed)), sep="/")
    table = old.pop("table/rows")
    new["table/rows"] = np.pad(table, ((0, network.table_rows - len(table)), (0, 0)))
    for name in sorted((old.keys() | new.keys()) - {"table/rows"}):
        if name in old and name in new and old[name].shape == new[name].shape:
            new[name] = old[name]
        elif not name.startswith(OPTIONAL):
            raise UserError(
                f"The weight {name} of {source.folder.path} does not fit this config. That model's "
                f"method is {source.record['method']}, and its puzzles have {source.cells} cells."
            )
    return unflatten_dict(new, sep="/")


def _whole(weight: jax.Array) -> np.ndarray:
    return np.asarray(weight if weight.is_fully_addressable else process_allgather(weight, True))
