"""Generated tasks, for the recipes that need no download. Each is one simple rule."""

import numpy as np

from sr2_jax.tasks.arc.files import ArcTask

DEMONSTRATIONS = 4


def toy_tasks(count: int, side: int, scored: bool) -> list[ArcTask]:
    return [
        _toy(f"toy-{'evaluation' if scored else 'training'}-{i}", side, scored)
        for i in range(count)
    ]


def _toy(name: str, side: int, scored: bool) -> ArcTask:
    rng = np.random.default_rng(list(name.encode()))
    old, new, other = rng.choice(np.arange(1, 10, dtype=np.uint8), 3, replace=False)
    rule = rng.integers(3)

    def pair() -> tuple[np.ndarray, np.ndarray]:
        shape = rng.integers(3, min(side, 8) + 1, 2).tolist()
        grid = np.array([0, old, other], np.uint8)[rng.choice(3, shape, p=[0.6, 0.2, 0.2])]
        above = np.pad(grid, ((1, 0), (0, 0)))[:-1]
        shadow = np.where((grid == 0) & (above == old), new, grid)
        return grid, (np.where(grid == old, new, grid), above, shadow)[rule]

    pairs, test = [pair() for _ in range(DEMONSTRATIONS)], pair()
    return ArcTask(name, pairs, [test]) if scored else ArcTask(name, [*pairs, test])
