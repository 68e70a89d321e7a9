"""A task's demonstrations, and for each test input the two attempts and the truth."""

from pathlib import Path
from typing import Any

import numpy as np
lazy from matplotlib.figure import Figure

from sr2_jax.paths import write_figure
from sr2_jax.tasks.arc.files import Pair
from sr2_jax.tasks.drawing import draw_cells

PALETTE = np.array([  # ARC's own ten colours.
    (0, 0, 0), (0, 116, 217), (255, 65, 54), (46, 204, 64), (255, 220, 0),
    (170, 170, 170), (240, 18, 190), (255, 133, 27), (127, 219, 255), (135, 12, 37),
]) / 255  # fmt: skip
HEADINGS = ("test input", "attempt 1", "attempt 2", "truth")


def draw_grid(axes: Any, grid: np.ndarray | None, title: str) -> None:
    if grid is not None and grid.size:
        axes.set_axis_on()
        draw_cells(axes, PALETTE[grid])
    axes.set_title(title if grid is not None and grid.size else f"{title}: none", fontsize=9)


def draw_task(path: Path, title: str, pairs: list[Pair], tests: list[list]) -> None:
    """Each of `tests` holds the grids that HEADINGS names."""
    rows, columns = 2 + len(tests), max(len(pairs), len(HEADINGS))
    figure = Figure(figsize=(1.9 * columns, 1.9 * rows))
    figure.suptitle(title, parse_math=False)
    panels = figure.subplots(rows, columns, gridspec_kw={"hspace": 0.35})
    for axes in panels.flat:
        axes.set_axis_off()
    for column, pair in enumerate(pairs):
        for axes, grid, name in zip(panels[:, column], pair, ("input", "output"), strict=False):
            draw_grid(axes, grid, f"{name} {column + 1}")
    for row, test in zip(panels[2:], tests, strict=True):
        for axes, grid, heading in zip(row, test, HEADINGS, strict=False):
            draw_grid(axes, grid, heading)
    write_figure(path, figure, dpi=70)
