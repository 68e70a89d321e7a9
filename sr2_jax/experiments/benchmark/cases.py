"""What is timed, and what the two sides agree on."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np


@dataclass(frozen=True)
class Case:
    task: str
    work: Literal["update", "inference", "early-exit"]
    cpu_batch: int
    accelerator_batch: int = 768
    recipe: str = "paper"
    overrides: Mapping[str, Any] = field(default_factory=dict)


SMALL = {"model.width": 64, "model.heads": 4, "model.m": 8}
CASES = {
    "sudoku-update": Case("sudoku", "update", 8),
    "maze-update": Case("maze", "update", 1, overrides={"data.side": 30}),
    "small-update": Case("sudoku", "update", 32, 32, overrides=SMALL),
    "sudoku-inference": Case("sudoku", "inference", 4),
    "sudoku-early-exit": Case("sudoku", "early-exit", 256, 16_384, recipe="laptop"),
}
EARLY_EXIT_SEGMENTS = 16


@dataclass(frozen=True)
class Problem:
    """Our side's weights and puzzles, for the baseline to work on too."""

    work: str
    platform: str
    dtype: str
    recipe: dict[str, Any]
    weights: dict[str, np.ndarray]
    inputs: np.ndarray
    labels: np.ndarray


@dataclass(frozen=True)
class Workload:
    run: Callable[[int], dict[str, float]]  # Does the work so many times, and waits for it.
    peak_bytes: Callable[[], int]
    about: dict[str, Any] = field(default_factory=dict)
