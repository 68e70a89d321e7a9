"""The training loop: it feeds the update, and stops now and then to validate and to save."""

import contextlib
import dataclasses
import math
import signal
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator

import jax
import numpy as np
from tqdm import tqdm

from sr2_jax.errors import Interrupted, UserError
from sr2_jax.mechanisms import devices
from sr2_jax.model.cost import update_flops
from sr2_jax.runs.batches import batch_index, make_batch
from sr2_jax.runs.checkpoints import Checkpoints
from sr2_jax.runs.data import Dataset
from sr2_jax.runs.metrics import MetricsLog, Window
from sr2_jax.runs.scoring import score
from sr2_jax.steps.schedule import rates_at
from sr2_jax.steps.solver import Solver
from sr2_jax.steps.update import Metrics, Updater
from sr2_jax.tasks import TASKS

UPDATES_AHEAD = 3  # The host reads an update's metrics this many updates late, so no device waits.
SLOW_UPDATE_SECONDS = 2.0  # Beyond this, running ahead gains nothing and delays Ctrl-C.


@dataclasses.dataclass
class Progress:
    """What a checkpoint holds besides arrays."""

    updates: int = 0
    batches: float = 0.0  # Puzzles taken in, over the batch size.
    seconds: float = 0.0
    # Without compiling, validating and saving.
    timed_updates: int = 0
    timed_seconds: float = 0.0
    peak_memory_bytes: int = 0


@contextlib.contextmanager
def caught_signals() -> Iterator[list[int]]:
    """Collects a first SIGINT or SIGTERM. A second one acts as usual."""
    caught: list[int] = []
    numbers = (signal.SIGINT, signal.SIGTERM)
    on_main_thread = threading.current_thread() is threading.main_thread()
    usual = {number: signal.getsignal(number) for number in numbers if on_main_thread}

    def restore() -> None:
        for number, handler in usual.items():
            signal.signal(number, handler)

    def catch(number: int, frame: object) -> None:
        caught.append(number)
        restore()

    for number in usual:
        signal.signal(number, catch)
    try:
        yield caught
    finally:
        restore()


class Loop:
    def __init__(
        self, updater: Updater, solver: Solver, data: Dataset, checkpoints: Checkpoints
    ) -> None:
        self.updater, self.solver, self.data, self.checkpoints = updater, solver, data, checkpoints
        self.settings = settings = updater.settings
        self.task = TASKS[settings.task]
        self.flops = update_flops(updater.plan.network, settings.halting, settings.train.batch_size)
        self.pending: deque[tuple[Metrics, float]] = deque()

        start = (
            np.int32(settings.seed),
            make_batch(self.task, data.train.examples, settings, 0).puzzles,
        )
        if checkpoints.latest_step() is None:
            self.state, self.progress, self.window = (
                updater.initial_state(*start),
                Progress(),
                Window(),
            )
        else:
            self.state, saved = checkpoints.restore_state(updater.initial_state.eval_shape(*start))
            self.window = Window(**saved.pop("window"))
            self.progress = Progress(**saved)

    def run(self, log: MetricsLog, started: float) -> None:
        """Trains to the end. `started` is when this attempt began, by `time.perf_counter`."""
        settings, update = self.settings, self.progress.updates
        if self._share_done(update, self.progress.seconds) >= 1:
            return
        self.log, self.origin = log, started - self.progress.seconds
        self.last_result: float | None = None
        self.update_seconds = math.inf
        saved_at, index, finished = self._seconds(), None, False
        with caught_signals() as stop, self._progress_bar() as self.bar:
            while not finished:
                if index != batch_index(update, settings):
                    index = batch_index(update, settings)
                    batch = make_batch(self.task, self.data.train.examples, settings, index)
                    batch = devices.place(batch, self.updater.plan.mesh, devices.SHARDED)
                rates = rates_at(
                    update + 1, min(1, self._share_done(update, self._seconds())), settings
                )
                self.state, metrics = self.updater.update(self.state, batch, rates)
                self.pending.append((metrics, float(rates.lr)))
                self._collect(UPDATES_AHEAD if self.update_seconds < SLOW_UPDATE_SECONDS else 0)
                update += 1

                finished, stopping = self._share_done(update, self._seconds()) >= 1, bool(stop)
                every = settings.eval.every
                if every and (update % every == 0 or update == settings.model.n):
                    self._validate()
                overdue = 0 < 60 * settings.checkpoint.minutes < self._seconds() - saved_at
                if finished or stopping or overdue or update % settings.checkpoint.every == 0:
                    self._save(finished)
                    saved_at = self._seconds()
                if stopping:
                    raise Interrupted(
                        stop[0], f"Saved at update {update}. The same command resumes."
                    )

    def _seconds(self) -> float:
        return time.perf_counter() - self.origin

    def _share_done(self, updates: int, seconds: float) -> float:
        train = self.settings.train
        return seconds / (60 * train.minutes) if train.minutes else updates / train.updates

    def _progress_bar(self) -> tqdm:
        total = 60 * self.settings.train.minutes or self.settings.train.updates
        return tqdm(
            total=total,
            initial=total * self._share_done(self.progress.updates, self.progress.seconds),
            bar_format="{percentage:3.0f}%|{bar}| {elapsed}, {remaining} left{postfix}",
            mininterval=0.2 if sys.stderr.isatty() else 10,
            smoothing=0.02,
        )

    def _collect(self, keep: int) -> None:
        """Takes in the metrics of all but the last `keep` updates, waiting for them if need be."""
        settings, progress = self.settings, self.progress
        while len(self.pending) > keep:
            metrics, self.lr = self.pending.popleft()
            metrics = jax.device_get(jax.block_until_ready(metrics))  # Ctrl-C can break this wait.
            progress.updates += 1
            if not all(np.isfinite(values).all() for values in metrics):
                raise UserError(self._divergence())
            progress.batches += float(metrics.by_segment[0, 0]) / settings.train.batch_size
            self.window.add(metrics)

            progress.seconds = now = self._seconds()
            if self.last_result is not None:
                progress.timed_updates += 1
                progress.timed_seconds += now - self.last_result
                self.update_seconds = progress.timed_seconds / progress.timed_updates
            self.last_result = now

            loss = metrics.by_segment[:, 1].sum() / settings.train.batch_size
            self.bar.set_postfix_str(f"update {progress.updates}, loss {loss:.3f}", refresh=False)
            self.bar.update(
                self.bar.total * min(1, self._share_done(progress.updates, now)) - self.bar.n
            )
            # Whole batches, so that each row has every segment.
            n = settings.model.n
            if progress.updates % (n * math.ceil(settings.log.every / n)) == 0:
                self._write_window()

    def _divergence(self) -> str:
        good = self.checkpoints.latest_step()
        kept = f"The checkpoint of update {good} is intact." if good else "Nothing had been saved."
        return (
            f"The loss, its gradient or the weights are not finite at update {self.progress.updates}. "
            f"{kept}\nA lower optimizer.lr or a longer optimizer.warmup usually helps."
        )

    def _write(self, split: str, values: dict) -> None:
        counts = {name: getattr(self.progress, name) for name in ("updates", "batches", "seconds")}
        self.log.write({"split": split} | counts | values)

    def _write_window(self) -> None:
        speed = {}
        if self.update_seconds < math.inf:
            speed = {"updates_per_second": 1 / self.update_seconds}
            speed["tflops"] = self.flops / self.update_seconds / 1e12
            if peak := devices.peak_flops(self.updater.plan.mesh):
                speed["share_of_peak"] = self.flops / self.update_seconds / peak
        self._write("train", self.window.means() | {"lr": self.lr} | speed)
        self.window = Window()

    def _pause(self) -> None:
        self._collect(0)
        self.last_result = None

    def _validate(self) -> None:
        self._pause()
        valid, n = self.data.valid, self.settings.model.n
        scores = score(
            self.solver, self.state.average, self.task, valid.examples, n, label="validating"
        ).means()
        self._write("valid", {"data": valid.name} | scores)
        self.bar.write(
            f"update {self.progress.updates}: solves {scores['exact_accuracy']:.1%} of "
            f"{scores['n']} held-out puzzles ({valid.name}), loss {scores['loss']:.3f}",
            file=sys.stderr,
        )

    def _save(self, finished: bool) -> None:
        self._pause()
        if finished and self.window.by_segment:
            self._write_window()
        progress = self.progress
        progress.seconds = self._seconds()
        progress.peak_memory_bytes = max(progress.peak_memory_bytes, devices.peak_memory_bytes())
        extras = dataclasses.asdict(progress) | {"window": dataclasses.asdict(self.window)}
        self.checkpoints.save_state(progress.updates, self.state, extras)
