"""How far a run has come: what a checkpoint holds besides arrays."""

import dataclasses
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from sr2_jax.settings import Train
from sr2_jax.steps.gradients import SEGMENT_METRICS
from sr2_jax.steps.update import Metrics

Row = dict[str, Any]


@dataclass
class Window:
    """The updates since the last row. Plain lists, so that a checkpoint can hold it as JSON."""

    by_segment: list = field(default_factory=list)
    gradient_norms: list[float] = field(default_factory=list)
    weight_norm: float = 0.0

    def add(self, metrics: Metrics) -> None:
        self.by_segment = (np.array(self.by_segment or 0.0) + metrics.by_segment).tolist()
        self.gradient_norms.append(float(metrics.gradient_norm))
        self.weight_norm = float(metrics.weight_norm)

    def means(self) -> Row:
        """A segment that no slot was in has None."""
        slots, *columns = np.array(self.by_segment).T
        row: Row = {}
        for name, sums in zip(SEGMENT_METRICS, columns, strict=True):
            row[name] = sums.sum() / slots.sum()
            row[f"segment_{name}"] = [
                s / n if n else None for s, n in zip(sums, slots, strict=True)
            ]
        return row | {
            "gradient_norm": np.mean(self.gradient_norms),
            "weight_norm": self.weight_norm,
        }


@dataclass
class Progress:
    updates: int = 0
    batches: float = 0.0  # Puzzles taken in, over the batch size.
    seconds: float = 0.0
    timed_updates: int = 0  # These two leave out compiling, validating and saving.
    timed_seconds: float = 0.0
    peak_memory_bytes: int = 0
    window: Window = field(default_factory=Window)

    @classmethod
    def from_json(cls, saved: dict) -> Progress:
        return dataclasses.replace(cls(**saved), window=Window(**saved["window"]))

    @property
    def updates_per_second(self) -> float | None:
        return self.timed_updates / self.timed_seconds if self.timed_updates else None

    def facts(self) -> Row:
        """What a score says of the training behind it."""
        return {
            "updates": self.updates,
            "train_seconds": self.seconds,
            "updates_per_second": self.updates_per_second,
            "train_memory_gb": self.peak_memory_bytes / 1e9,
        }


def share_done(train: Train, updates: int, seconds: float) -> float:
    return min(1, seconds / (60 * train.minutes) if train.minutes else updates / train.updates)
