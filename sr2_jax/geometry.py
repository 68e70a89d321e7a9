"""What a task may tell the model about which of its cells belong together."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Groups:
    """Sets of cells, such as a Sudoku's rows, columns and boxes. Each cell is in one or more."""

    members: tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Grid:
    """A square of cells, row by row. Each shares an edge with up to four others."""

    side: int


Geometry = Groups | Grid
