"""The rows of the puzzle table: which task each stands for, in which symmetry and colours."""

import functools
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from sr2_jax.tasks.arc import grids
from sr2_jax.tasks.arc.files import ArcTask, Pair

DRAWS = 5  # For each variant that is wanted, as in the authors' program.
SAME_COLOURS = np.arange(grids.COLOURS, dtype=np.uint8)


def digest(arrays: Iterable[np.ndarray]) -> int:
    content = b"".join(bytes(grid.shape) + grid.tobytes() for grid in arrays)
    return int.from_bytes(hashlib.sha256(content).digest()[:8])


def task_digest(task: ArcTask) -> int:
    """Of the first demonstration, whatever the file calls the task or holds out of it."""
    return digest(task.pairs[0]) if task.pairs else 0


@dataclass(frozen=True)
class Variants:
    """Row 0 is padding, of task 0. A task's first row is the task as it is."""

    names: np.ndarray  # (tasks,)
    digests: np.ndarray  # (tasks,): tells a task from another of the same name
    task: np.ndarray  # (rows,)
    symmetry: np.ndarray  # (rows,)
    colours: np.ndarray  # (rows, 10)
    trained_pairs: np.ndarray  # Digests of all that the weights have been trained on.

    @classmethod
    def of(cls, rows: list[tuple[str, int, str]], tasks: Iterable[ArcTask] = ()) -> Variants:
        names = list(dict.fromkeys(name for name, _, _ in rows))
        index = {name: place for place, name in enumerate(names)}
        digests = {task.name: task_digest(task) for task in tasks}
        colours = np.frombuffer("".join(colours for *_, colours in rows).encode(), np.uint8)
        return cls(
            np.array(names),
            np.array([digests.get(name, 0) for name in names], np.uint64),
            np.array([index[name] for name, _, _ in rows], np.int32),
            np.array([symmetry for _, symmetry, _ in rows], np.uint8),
            colours.reshape(-1, grids.COLOURS) - np.uint8(ord("0")),
            np.zeros(0, np.uint64),
        )

    @functools.cached_property
    def index(self) -> dict[str, int]:
        return {name: place for place, name in enumerate(self.names.tolist())}

    @functools.cached_property
    def rows_of(self) -> list[np.ndarray]:
        order = np.argsort(self.task, kind="stable").astype(np.int32)
        return np.split(order, np.cumsum(np.bincount(self.task))[:-1])

    def siblings(self, row: int) -> np.ndarray:
        return self.rows_of[self.task[row]]

    def apply(self, grid: np.ndarray, row: int) -> np.ndarray:
        return grids.varied(grid, self.symmetry[row], self.colours[row])

    def undo(self, grid: np.ndarray, row: int) -> np.ndarray:
        return grids.restored(grid, self.symmetry[row], self.colours[row])

    def extended(self, tasks: list[ArcTask], count: int, trained: Iterable[Pair]) -> Variants:
        """With new rows, after the old, for the tasks that have none."""
        new = [task for task in tasks if task.name not in self.index]
        drawn = [draw_variants(task, count) for task in new]
        owners = np.repeat(len(self.names) + np.arange(len(new)), [len(s) for s, _ in drawn])
        return Variants(
            np.array([*self.names, *(task.name for task in new)]),
            np.append(self.digests, np.array([task_digest(task) for task in new], np.uint64)),
            np.append(self.task, owners).astype(np.int32),
            np.concatenate([self.symmetry, *(symmetries for symmetries, _ in drawn)]),
            np.concatenate([self.colours, *(colours for _, colours in drawn)]),
            np.union1d(self.trained_pairs, np.array([digest(p) for p in trained], np.uint64)),
        )


NO_VARIANTS = Variants.of([("<blank>", 0, "0123456789")])


def draw_variants(task: ArcTask, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The task itself and up to `count` distinct variants, which depend on its name alone."""
    rng, draws = np.random.default_rng(list(task.name.encode())), 1 + DRAWS * count
    symmetries = rng.integers(grids.SYMMETRIES, size=draws, dtype=np.uint8)
    colours = np.tile(SAME_COLOURS, (draws, 1))
    symmetries[0], colours[1:, 1:] = 0, rng.permuted(colours[1:, 1:], axis=1)

    # Two variants are the same if their grids have the same pattern, painted in the same colours.
    keys = np.zeros(draws, np.int64)
    patterns: dict[tuple, int] = {}
    for symmetry in range(grids.SYMMETRIES):
        turned = [grids.turned(grid, symmetry) for grid in task.visible]
        cells = np.concatenate([grid.ravel() for grid in turned])
        used, first, which = np.unique(cells, return_index=True, return_inverse=True)
        pattern = tuple(grid.shape for grid in turned), first[which].tobytes()
        paints = colours[symmetries == symmetry][:, used[first.argsort()]]
        number = patterns.setdefault(pattern, symmetry)
        keys[symmetries == symmetry] = 8 * (paints @ 10 ** np.arange(len(used))) + number
    kept = np.sort(np.unique(keys, return_index=True)[1])[: 1 + count]
    return symmetries[kept], colours[kept]
