"""Training batches. Each is a function of the seed and its index, so resuming needs no state."""

import functools

import jax
import numpy as np

from sr2_jax.errors import UserError
from sr2_jax.model.halting import draw_maximum_segments, draw_minimum_segments
from sr2_jax.settings import Settings
from sr2_jax.steps.slots import Batch, Puzzles
from sr2_jax.tasks.base import Task
from sr2_jax.tasks.examples import Examples

EPOCH_STREAM, BATCH_STREAM = 0, 1
# Each block of a batch has its own random stream. So a host makes only the blocks that its share
# touches, and the batch is the same on any number of hosts.
BLOCK = 96


def batch_index(update: int, settings: Settings) -> int:
    """The batch on offer at an update; both count from 0.

    Where slots do not all fall free together, each update has a batch of its own.
    """
    apart = settings.halting.rule != "off" or settings.train.ramp or settings.model.guesses
    return update if apart else update // settings.model.n


class Batches:
    def __init__(self, task: Task, examples: Examples, settings: Settings) -> None:
        self.task, self.examples, self.settings = task, examples, settings
        self._epoch = functools.lru_cache(maxsize=2)(self._draw_epoch)
        self._epoch_length = len(self._epoch(0)[0])

    def __call__(self, index: int, share: range | None = None) -> Batch:
        share = share or range(self.settings.train.batch_size)
        first, skipped = divmod(share.start, BLOCK)
        blocks = [self._block(index, block) for block in range(first, -(-share.stop // BLOCK))]
        return jax.tree.map(lambda *rows: np.concatenate(rows)[skipped:][: len(share)], *blocks)

    def _draw_epoch(self, epoch: int) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng([self.settings.seed, EPOCH_STREAM, epoch])
        return self.task.epoch(rng, self.examples)

    def _block(self, index: int, block: int) -> Batch:
        settings, examples, train = self.settings, self.examples, self.settings.train
        size, n = min(BLOCK, train.batch_size - block * BLOCK), settings.model.n
        first = index * train.batch_size + block * BLOCK
        epochs, places = np.divmod(first + np.arange(size), self._epoch_length)
        parts = [
            [column[places[epochs == epoch]] for column in self._epoch(epoch)]
            for epoch in range(epochs[0], epochs[-1] + 1)
        ]
        rows, identifiers = map(np.concatenate, zip(*parts, strict=True))

        rng = np.random.default_rng([settings.seed, BATCH_STREAM, index, block])
        inputs, labels = examples.inputs[rows], examples.labels[rows]
        if settings.data.augment:
            made = self.task.training_pairs(rng, examples, rows, identifiers)
            pixels = self.task.pixels
            inputs = made[0] if pixels else self._checked("augment", made[0], inputs.shape)
            labels = self._checked("augment", made[1], labels.shape)
        if train.extra_clues:
            shown = rng.random((size, 1)) * (rng.random((size, 1)) < train.extra_clues)
            inputs = np.where(rng.random(inputs.shape) < shown, labels, inputs)
        return Batch(
            Puzzles(inputs, self._targets(inputs, labels), identifiers),
            minimum_segments=draw_minimum_segments(rng, size, n, settings.halting),
            maximum_segments=draw_maximum_segments(
                rng, size, n, index / train.ramp if train.ramp else 1
            ),
            chance=rng.random(size, np.float32),
            hinted=rng.random(size) < train.hints,
        )

    def _targets(self, inputs: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """(B, 1, cells) for the paper's one target, or (B, N, cells). Label 0 is not yet due."""
        kind, n = self.settings.train.targets, self.settings.model.n
        if kind == "answer":
            return labels[:, None]
        if kind == "progressive":
            order = self.task.reveal_order(inputs, labels)
            return labels[:, None] * (order[:, None] <= np.arange(1, n + 1)[:, None] / n)
        shape = len(labels), n, labels.shape[1]
        return self._checked("train.targets", kind(inputs, labels, n), shape)

    def _checked(self, source: str, tokens: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """What a user's own function made."""
        tokens, vocabulary = np.asarray(tokens), self.task.vocabulary
        if tokens.shape != shape or tokens.min() < 0 or tokens.max() >= vocabulary:
            raise UserError(
                f"{source} must return tokens below {vocabulary} of shape {shape}; it returned "
                f"shape {tokens.shape}, up to {tokens.max(initial=0)}."
            )
        return tokens.astype(self.examples.labels.dtype, copy=False)
