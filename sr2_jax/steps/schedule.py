"""The numbers that change from one update to the next. The host works them out."""

import math
from typing import Any, NamedTuple

import numpy as np

from sr2_jax.settings import Settings


class Rates(NamedTuple):
    lr: Any
    table_lr: Any
    average: Any  # The share of the new weights in the moving average.


def rates_at(update: int, progress: float, settings: Settings) -> Rates:
    """`update` counts from 1; `progress` is the share of the run that lies before it."""
    optimizer = settings.optimizer
    warmth = min(1.0, update / max(1, optimizer.warmup))
    floor = optimizer.final_lr_ratio
    scale = warmth * (floor + (1 - floor) * (1 + math.cos(math.pi * progress)) / 2)
    rates = optimizer.lr * scale, optimizer.table_lr * scale, _average_rate(update, settings)
    return Rates(*map(np.float32, rates))


def _average_rate(update: int, settings: Settings) -> float:
    average = settings.average
    period = settings.model.n if average.every == "batch" else 1
    if average.decay == 0 or (average.start == "copy" and update <= period):
        return 1.0
    return 1 - average.decay if update % period == 0 else 0.0
