"""Orbax checkpoints. Each is complete or absent, and the latest two are kept."""

import contextlib
import logging
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import orbax.checkpoint as ocp

from sr2_jax.errors import UserError
from sr2_jax.mechanisms import hosts
from sr2_jax.model.network import Variables
from sr2_jax.paths import move
from sr2_jax.steps.update import TrainState

Restored = tuple[Any, dict[str, Any]]  # A tree of arrays, and the run's progress.


def _named(tree: Any) -> dict[str, Any]:
    """Flat, so that the format does not hang on the classes that hold the arrays."""
    leaves = jax.tree.leaves_with_path(tree)
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}


def _cause(error: BaseException) -> str:
    text = str(error)
    full = "No space left" in text or "ENOSPC" in text
    return "the disk is full" if full else (text.splitlines() or [repr(error)])[0][:200]


class Checkpoints:
    """Each has the item "average", which is all that scoring reads, and the item "training"."""

    def __init__(self, folder: Path, writable: bool) -> None:
        if not writable and not folder.exists():
            raise UserError(f"{folder.parent} has no checkpoint yet.")
        for name in (
            "absl",
            "asyncio",
            "concurrent.futures",
        ):  # They log a failure at length, and then raise it.
            logging.getLogger(name).setLevel(logging.CRITICAL)
        options = ocp.CheckpointManagerOptions(
            max_to_keep=2, create=writable, cleanup_tmp_directories=writable
        )
        self.folder, self.manager = folder, ocp.CheckpointManager(str(folder), options=options)
        self.latest: int = self.manager.latest_step() or 0  # That is known to be whole.

    def __enter__(self) -> Checkpoints:
        return self

    def __exit__(self, *error: object) -> None:
        with self._saving():
            self.manager.close()

    def save(
        self, update: int, state: TrainState, average: Variables, progress: dict[str, Any]
    ) -> None:
        """Returns once the arrays are on the host; the writing goes on in the background."""
        items = ocp.args.Composite(
            progress=ocp.args.JsonSave(progress),
            training=ocp.args.StandardSave(_named(state)),
            average=ocp.args.StandardSave(_named(average)),
        )
        self.wait()
        with self._saving():
            self.manager.save(update, args=items, force=True)

    def wait(self) -> None:
        with self._saving():
            self.manager.wait_until_finished()
        self.latest = self.manager.latest_step() or 0

    @contextlib.contextmanager
    def _saving(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Orbax passes on whatever its storage layer raises.
            kept = f"That of update {self.latest} is intact" if self.latest else "There is none yet"
            raise UserError(
                f"A checkpoint could not be saved in {self.folder}: {_cause(error)}.\n"
                f"{kept}; the same command goes on from there."
            ) from error

    def restore_state(self, like: TrainState) -> Restored:
        """`like` gives each array's shape, type and sharding. Torn checkpoints are set aside."""
        restored = self._restore("training", like)
        if torn := [update for update in self.manager.all_steps() if update > self.latest]:
            hosts.on_leader(lambda: self._set_aside(torn))
            self.manager.reload()
        return restored

    def restore_average(self, like: Variables) -> Restored:
        return self._restore("average", like)

    def _set_aside(self, updates: list[int]) -> None:
        aside = self.folder.parent / "damaged"
        for update in updates:
            move(self.folder / str(update), aside / f"{update}-{time.time_ns()}")

    def _restore(self, item: str, like: Any) -> Restored:
        """From the latest checkpoint that can be read."""
        wanted = {item: ocp.args.StandardRestore(_named(like)), "progress": ocp.args.JsonRestore()}
        faults: list[str] = []
        for update in sorted(self.manager.all_steps(), reverse=True):
            try:
                found = self.manager.restore(update, args=ocp.args.Composite(**wanted))
            except Exception as error:
                if isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error):
                    raise
                path = self.folder / str(update)
                faults.append(f"The checkpoint {path} cannot be read: {_cause(error)}")
                continue
            if faults:
                print(*faults, f"Using that of update {update}.", sep="\n", file=sys.stderr)
            self.latest, leaves = update, [found[item][name] for name in _named(like)]
            return jax.tree.unflatten(jax.tree.structure(like), leaves), found["progress"]
        if not faults:
            raise UserError(f"{self.folder.parent} has no checkpoint yet.")
        raise UserError("\n".join([*faults, "No other is left. Move it away to start afresh."]))
