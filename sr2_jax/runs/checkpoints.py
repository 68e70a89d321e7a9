"""Orbax checkpoints. Each is complete or absent, and the latest two are kept."""

from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp

from sr2_jax.errors import UserError
from sr2_jax.model.network import Variables
from sr2_jax.steps.update import TrainState


def _named(tree: Any) -> dict[str, Any]:
    """Flat, so that the format does not hang on the classes that hold the arrays."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}


def _items(state: TrainState) -> dict[str, Any]:
    """Scoring needs the average alone, and the slots' states can be gigabytes."""
    return {"average": state.average, "training": state._replace(average=None)}


class Checkpoints(ocp.CheckpointManager):
    def __init__(self, folder: Path, writable: bool) -> None:
        if not writable and not folder.is_dir():
            raise UserError(f"{folder.parent} has no checkpoint yet.")
        options = ocp.CheckpointManagerOptions(
            max_to_keep=2, create=writable, cleanup_tmp_directories=writable
        )
        super().__init__(folder, options=options)

    def save_state(self, update: int, state: TrainState, progress: dict[str, Any]) -> None:
        """Returns once the arrays are on the host; the writing goes on in the background."""
        trees = {name: ocp.args.StandardSave(_named(tree)) for name, tree in _items(state).items()}
        self.save(update, args=ocp.args.Composite(progress=ocp.args.JsonSave(progress), **trees))

    def restore_state(self, like: TrainState) -> tuple[TrainState, dict[str, Any]]:
        """`like` gives each array's shape, type and sharding."""
        trees, progress = self._restore_latest(_items(like))
        return trees["training"]._replace(average=trees["average"]), progress

    def restore_average(self, like: Variables) -> tuple[Variables, dict[str, Any]]:
        trees, progress = self._restore_latest({"average": like})
        return trees["average"], progress

    def _restore_latest(self, like: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        update = self.latest_step()
        if update is None:
            raise UserError(f"{self.directory.parent} has no checkpoint yet.")
        wanted = {name: ocp.args.StandardRestore(_named(tree)) for name, tree in like.items()}
        try:
            found = self.restore(
                update, args=ocp.args.Composite(progress=ocp.args.JsonRestore(), **wanted)
            )
        except Exception as error:  # Orbax passes on whatever its storage layer raises.
            raise UserError(
                f"The checkpoint {self.directory / str(update)} cannot be read: "
                f"{str(error).splitlines()[0][:200]}\nMove it away to use the one before it."
            ) from error
        trees = {
            name: jax.tree.unflatten(
                jax.tree.structure(tree), [found[name][k] for k in _named(tree)]
            )
            for name, tree in like.items()
        }
        return trees, found["progress"]
