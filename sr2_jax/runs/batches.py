"""Training batches. Each is a function of the seed and its index, so resuming needs no state."""

import functools

import numpy as np

from sr2_jax.errors import UserError
from sr2_jax.model.halting import draw_maximum_segments, draw_minimum_segments
from sr2_jax.settings import Settings
from sr2_jax.steps.slots import Batch, Puzzles
from sr2_jax.tasks.base import Examples, Task

EPOCH_STREAM, BATCH_STREAM = 0, 1


@functools.lru_cache(maxsize=2)
def _epoch_order(seed: int, epoch: int, groups: int) -> np.ndarray:
    return np.random.default_rng([seed, EPOCH_STREAM, epoch]).permutation(groups)


def _in_step(settings: Settings) -> bool:
    """Whether all slots fall free together. If not, each update has a batch of its own."""
    return settings.halting.rule == "off" and not settings.train.ramp and not settings.model.guesses


def batch_index(update: int, settings: Settings) -> int:
    """The batch on offer at an update; both count from 0."""
    return update // settings.model.n if _in_step(settings) else update


def make_batch(task: Task, examples: Examples, settings: Settings, index: int) -> Batch:
    size, groups = settings.train.batch_size, examples.groups
    epochs, places = np.divmod(index * size + np.arange(size), groups)
    group = np.concatenate(
        [
            _epoch_order(settings.seed, epoch, groups)[places[epochs == epoch]]
            for epoch in range(epochs[0], epochs[-1] + 1)
        ]
    )
    rng = np.random.default_rng([settings.seed, BATCH_STREAM, index])
    rows = rng.integers(examples.group_starts[group], examples.group_starts[group + 1])
    inputs, labels = examples.inputs[rows], examples.labels[rows]
    if settings.data.augment:
        view = task.symmetries(rng, size, inputs.shape[1])
        inputs, labels = view.apply(inputs), view.apply(labels)
    puzzles = Puzzles(inputs, _targets(task, settings, inputs, labels), examples.identifiers[rows])
    train, n = settings.train, settings.model.n
    return Batch(
        puzzles,
        minimum_segments=draw_minimum_segments(rng, size, n, settings.halting),
        maximum_segments=draw_maximum_segments(
            rng, size, n, index / train.ramp if train.ramp else 1
        ),
        chance=rng.random(size, np.float32),
        hinted=rng.random(size) < train.hints,
    )


def _targets(task: Task, settings: Settings, inputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """(B, 1, cells) for the paper's one target, or (B, N, cells). Label 0 is not yet due."""
    kind, n = settings.train.targets, settings.model.n
    if kind == "answer":
        return labels[:, None]
    if kind == "progressive":
        due = task.reveal_order(inputs, labels)[:, None] <= np.arange(1, n + 1)[:, None] / n
        return labels[:, None] * due
    targets, shape = np.asarray(kind(inputs, labels, n)), (len(labels), n, labels.shape[1])
    if targets.shape != shape or not np.isin(targets, range(task.vocabulary)).all():
        raise UserError(
            f"train.targets must return tokens below {task.vocabulary} of shape {shape} "
            f"(batch, N, cells); it returned shape {targets.shape}."
        )
    return targets.astype(labels.dtype)
