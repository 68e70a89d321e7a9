"""ARC's grids: their variants, and their place on a square canvas of tokens.

A canvas has 0 for padding and colour + 2, and token 1 along the row under the grid and the column
right of it, without the corner.
"""

import math

import numpy as np

END, FIRST_COLOUR, COLOURS = 1, 2, 10
MAX_SIDE = 30
SYMMETRIES = 8
INVERSE = (0, 3, 2, 1, 4, 5, 6, 7)


def turned(grid: np.ndarray, symmetry: int) -> np.ndarray:
    """The authors' order: four turns counter-clockwise, two flips, and the two diagonals."""
    if symmetry < 4:
        return np.rot90(grid, symmetry)
    return (grid[:, ::-1], grid[::-1], grid.T, grid[::-1, ::-1].T)[symmetry - 4]


def varied(grid: np.ndarray, symmetry: int, colours: np.ndarray) -> np.ndarray:
    return colours[turned(grid, symmetry)]


def restored(grid: np.ndarray, symmetry: int, colours: np.ndarray) -> np.ndarray:
    return colours.argsort().astype(np.uint8)[turned(grid, INVERSE[symmetry])]


def on_canvas(grid: np.ndarray, side: int, top: int = 0, left: int = 0) -> np.ndarray:
    canvas = np.zeros((side, side), np.uint8)
    bottom, right = top + grid.shape[0], left + grid.shape[1]
    canvas[top:bottom, left:right] = grid + FIRST_COLOUR
    canvas[bottom : bottom + 1, left:right] = canvas[top:bottom, right : right + 1] = END
    return canvas.ravel()


def cropped(tokens: np.ndarray) -> np.ndarray:
    """The largest rectangle of colours that starts in the top left corner. It may be empty."""
    canvas = tokens.reshape(math.isqrt(len(tokens)), -1)
    widths = np.minimum.accumulate(np.logical_and.accumulate(canvas >= FIRST_COLOUR, 1).sum(1))
    last = int((widths * np.arange(1, len(canvas) + 1)).argmax())
    return canvas[: last + 1, : widths[last]] - np.uint8(FIRST_COLOUR)
