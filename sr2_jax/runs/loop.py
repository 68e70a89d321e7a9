"""The training loop: it feeds the update, and stops now and then to validate and to save."""

import dataclasses
import functools
from collections.abc import Callable

import jax
import numpy as np

from sr2_jax.errors import Interrupted, UserError
from sr2_jax.mechanisms import devices, hosts
from sr2_jax.model.network import Variables
from sr2_jax.runs.attempts import Budget
from sr2_jax.runs.batches import Batches, batch_index
from sr2_jax.runs.checkpoints import Checkpoints
from sr2_jax.runs.data import Dataset
from sr2_jax.runs.metrics import MetricsLog
from sr2_jax.runs.monitor import Monitor, NotFinite
from sr2_jax.runs.progress import Progress, share_done
from sr2_jax.runs.scoring import score
from sr2_jax.runs.signals import caught_signals
from sr2_jax.steps.schedule import rates_at
from sr2_jax.steps.solver import Solver
from sr2_jax.steps.update import Updater
from sr2_jax.tasks import Task


class Loop:
    def __init__(
        self,
        updater: Updater,
        solver: Solver,
        task: Task,
        data: Dataset,
        checkpoints: Checkpoints,
        first_weights: Callable[[], Variables] | None,
    ) -> None:
        """Takes up the latest checkpoint, if there is one."""
        self.updater, self.solver, self.data, self.checkpoints = updater, solver, data, checkpoints
        self.settings, self.task, mesh = updater.settings, task, updater.plan.mesh
        batches = Batches(task, data.train.examples, self.settings)
        share = hosts.share(self.settings.train.batch_size, mesh)
        # One may serve N updates.
        self.batch = functools.lru_cache(1)(lambda i: hosts.assemble(batches(i, share), mesh))

        seed, like = np.int32(self.settings.seed), self.batch(0).puzzles
        self.progress = Progress()
        if checkpoints.latest:
            self.state, saved = checkpoints.restore_state(
                updater.initial_state.eval_shape(seed, like)
            )
            self.progress = Progress.from_json(saved)
        elif first_weights:
            start = jax.jit(updater.state_from, out_shardings=updater.shardings)
            self.state = start(first_weights(), like)
        else:
            self.state = updater.initial_state(seed, like)

    def run(self, log: MetricsLog | None, started: float) -> None:
        """Trains to the end. `started` is when this attempt began, by `time.perf_counter`."""
        if share_done(self.settings.train, self.progress.updates, self.progress.seconds) == 1:
            return
        monitor = Monitor(self.updater, self.progress, log, started)
        try:
            with monitor.bar, caught_signals() as signals:
                self._train(monitor, signals)
        except NotFinite:
            self.checkpoints.wait()
            good = self.checkpoints.latest
            kept = f"The checkpoint of update {good} is intact." if good else "None was saved yet."
            raise UserError(
                f"The loss, gradient or weights are not finite at update {self.progress.updates}. "
                f"{kept}\nA lower optimizer.lr or a longer optimizer.warmup usually helps."
            ) from None

    def _train(self, monitor: Monitor, signals: list[int]) -> None:
        settings, update = self.settings, self.progress.updates
        agreed = hosts.Agreement(self.updater.plan.mesh)
        saved_at, _ = agreed([monitor.seconds(), 0])
        done = share_done(settings.train, update, saved_at)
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
            seconds, signal = agreed([monitor.seconds(), signals[0] if signals else 0])
            done = share_done(settings.train, update, seconds)
            overdue = 0 < 60 * settings.checkpoint.minutes < seconds - saved_at
            if done == 1 or signal or overdue or update % settings.checkpoint.every == 0:
                self._save(monitor, last=done == 1)
                saved_at = seconds
            if signal or done == 1:
                self.checkpoints.wait()
            if signal:
                raise Interrupted(int(signal), f"Saved at update {update}. Run again to resume.")
            if done == 1:
                return

    def _validate(self, monitor: Monitor) -> None:
        valid, budget = self.data.valid, Budget(self.settings.model.n)
        if len(valid.examples):
            with monitor.paused():
                average = self.updater.average(self.state)
                scored = score(self.solver, average, self.task, valid.examples, budget)
                monitor.write_validation(valid.name, scored.means())

    def _save(self, monitor: Monitor, last: bool) -> None:
        progress = self.progress
        with monitor.paused():
            if last:
                monitor.write_window()
            if monitor.log:
                monitor.log.upload()
            progress.seconds = monitor.seconds()
            progress.peak_memory_bytes = max(
                progress.peak_memory_bytes, devices.peak_memory_bytes()
            )
            average = self.updater.average(self.state)
            self.checkpoints.save(
                progress.updates, self.state, average, dataclasses.asdict(progress)
            )
