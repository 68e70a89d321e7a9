"""The training loop: it feeds the update, and stops now and then to validate and to save."""

import dataclasses
import functools

import numpy as np

from sr2_jax.errors import Interrupted, UserError
from sr2_jax.mechanisms import devices
from sr2_jax.runs.attempts import Budget
from sr2_jax.runs.batches import batch_index, make_batch
from sr2_jax.runs.checkpoints import Checkpoints
from sr2_jax.runs.data import Dataset
from sr2_jax.runs.metrics import MetricsLog
from sr2_jax.runs.monitor import Monitor, NotFinite, Progress, share_done
from sr2_jax.runs.scoring import score
from sr2_jax.runs.signals import caught_signals
from sr2_jax.steps.schedule import rates_at
from sr2_jax.steps.slots import Batch
from sr2_jax.steps.solver import Solver
from sr2_jax.steps.update import Updater
from sr2_jax.tasks import TASKS


class Loop:
    def __init__(
        self, updater: Updater, solver: Solver, data: Dataset, checkpoints: Checkpoints
    ) -> None:
        """Takes up the latest checkpoint, if there is one."""
        self.updater, self.solver, self.data, self.checkpoints = updater, solver, data, checkpoints
        self.settings, self.task = updater.settings, TASKS[updater.settings.task]
        self.batch = functools.lru_cache(maxsize=1)(self._batch)  # It may serve N updates.

        seed, like = np.int32(self.settings.seed), self.batch(0).puzzles
        if checkpoints.latest_step() is None:
            self.state, self.progress = updater.initial_state(seed, like), Progress()
        else:
            shapes = updater.initial_state.eval_shape(seed, like)
            self.state, saved = checkpoints.restore_state(shapes)
            self.progress = Progress.from_json(saved)

    def run(self, log: MetricsLog, started: float) -> None:
        """Trains to the end. `started` is when this attempt began, by `time.perf_counter`."""
        if share_done(self.settings.train, self.progress.updates, self.progress.seconds) == 1:
            return
        monitor = Monitor(self.updater, self.progress, log, started)
        try:
            with monitor.bar, caught_signals() as signals:
                self._train(monitor, signals)
        except NotFinite:
            good = self.checkpoints.latest_step()
            kept = f"The checkpoint of update {good} is intact." if good else "None was saved yet."
            raise UserError(
                f"The loss, gradient or weights are not finite at update {self.progress.updates}. "
                f"{kept}\nA lower optimizer.lr or a longer optimizer.warmup usually helps."
            ) from None

    def _train(self, monitor: Monitor, signals: list[int]) -> None:
        settings, update, saved_at = self.settings, self.progress.updates, monitor.seconds()
        done = share_done(settings.train, update, monitor.seconds())
        while True:
            batch = self.batch(batch_index(update, settings))
            update += 1
            rates = rates_at(update, done, settings)
            self.state, metrics = self.updater.update(self.state, batch, rates)
            monitor.expect(metrics, float(rates.lr))

            # After the first batch too, so that the curve shows where it started.
            if settings.eval.every and (
                update % settings.eval.every == 0 or update == settings.model.n
            ):
                self._validate(monitor)
            done, stopping = share_done(settings.train, update, monitor.seconds()), bool(signals)
            overdue = 0 < 60 * settings.checkpoint.minutes < monitor.seconds() - saved_at
            if done == 1 or stopping or overdue or update % settings.checkpoint.every == 0:
                self._save(monitor, last=done == 1)
                saved_at = monitor.seconds()
            if stopping:
                raise Interrupted(signals[0], f"Saved at update {update}. Run again to resume.")
            if done == 1:
                return

    def _batch(self, index: int) -> Batch:
        return make_batch(self.task, self.data.train.examples, self.settings, index)

    def _validate(self, monitor: Monitor) -> None:
        valid, n = self.data.valid, self.settings.model.n
        with monitor.paused():
            scored = score(self.solver, self.state.average, self.task, valid.examples, Budget(n))
            monitor.write_validation(valid.name, scored.means())

    def _save(self, monitor: Monitor, last: bool) -> None:
        progress = self.progress
        with monitor.paused():
            if last:
                monitor.write_window()
            progress.seconds = monitor.seconds()
            progress.peak_memory_bytes = max(
                progress.peak_memory_bytes, devices.peak_memory_bytes()
            )
            self.checkpoints.save_state(progress.updates, self.state, dataclasses.asdict(progress))
