"""A grid of coloured cells, on Matplotlib's axes."""

from typing import Any

import numpy as np

SURE, MISTAKE = np.array([0.25, 0.55, 0.9]), np.array([0.9, 0.2, 0.2])


def tinted(strength: np.ndarray, mistakes: np.ndarray) -> np.ndarray:
    """From white to blue, or to red for a mistake, as RGB."""
    return 1 - strength[..., None] * (1 - np.where(mistakes[..., None], MISTAKE, SURE))


def draw_cells(axes: Any, colours: np.ndarray, box: int = 0) -> None:
    """`colours` is (rows, columns, 3). Every `box`-th rule is heavy."""
    axes.imshow(colours, interpolation="nearest")
    axes.set(xticks=[], yticks=[])
    rows, columns = colours.shape[:2]
    for step, style in ((1, {"color": "0.6", "lw": 0.3}), (box, {"color": "black", "lw": 1})):
        if step:
            axes.hlines(np.arange(step, rows, step) - 0.5, -0.5, columns - 0.5, **style)
            axes.vlines(np.arange(step, columns, step) - 0.5, -0.5, rows - 0.5, **style)
