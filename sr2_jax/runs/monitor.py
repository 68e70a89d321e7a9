"""Follows the updates as their metrics arrive: the counts, the clock, the bar and the log."""

import contextlib
import math
import sys
import time
from collections import deque
from collections.abc import Iterator

import jax
import numpy as np
from tqdm import tqdm

from sr2_jax.mechanisms import devices, hosts
from sr2_jax.model.cost import update_flops
from sr2_jax.runs.metrics import MetricsLog
from sr2_jax.runs.progress import Progress, Row, Window, share_done
from sr2_jax.steps.update import UPDATES_AHEAD, Metrics, Updater

SLOW_UPDATE_SECONDS = 2.0  # Beyond this, running ahead gains nothing and delays Ctrl-C.


class NotFinite(ArithmeticError):
    pass


class Monitor:
    def __init__(
        self, updater: Updater, progress: Progress, log: MetricsLog | None, started: float
    ) -> None:
        """`started` is when this attempt began, by `time.perf_counter`. One host has the log."""
        self.plan, self.settings = updater.plan, updater.settings
        self.progress, self.log = progress, log
        self.origin = started - progress.seconds
        self.pending: deque[tuple[Metrics, float]] = deque()
        self.timed_from: float | None = None  # None until the first update has compiled.
        self.bar = tqdm(
            total=1,
            initial=share_done(self.settings.train, progress.updates, progress.seconds),
            bar_format="{percentage:3.0f}%|{bar}| {elapsed}, {remaining} left{postfix}",
            mininterval=0.2 if sys.stderr.isatty() else 10,
            smoothing=0.1,
            disable=not hosts.is_leader(),
        )

    def seconds(self) -> float:
        return time.perf_counter() - self.origin

    def expect(self, metrics: Metrics, lr: float) -> None:
        """Takes the metrics of an update that may still be running."""
        self.pending.append((metrics, lr))
        quick = (self.progress.updates_per_second or 0) > 1 / SLOW_UPDATE_SECONDS
        while len(self.pending) > (UPDATES_AHEAD if quick and self.timed_from else 0):
            self._receive()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Waits for all updates and checks them. What is done inside does not count as theirs."""
        while self.pending:
            self._receive()
        yield
        self.timed_from = self.seconds()

    def _receive(self) -> None:
        progress, train, n = self.progress, self.settings.train, self.settings.model.n
        metrics, self.lr = self.pending.popleft()
        metrics = jax.device_get(jax.block_until_ready(metrics))  # Ctrl-C can break this wait.
        progress.updates += 1
        if not all(np.isfinite(values).all() for values in metrics):
            raise NotFinite
        progress.batches += float(metrics.by_segment[0, 0]) / train.batch_size
        progress.window.add(metrics)

        progress.seconds = self.seconds()
        if self.timed_from:
            progress.timed_updates += 1
            progress.timed_seconds += progress.seconds - self.timed_from
        self.timed_from = progress.seconds

        loss = metrics.by_segment[:, 1].sum() / train.batch_size
        self.bar.set_postfix_str(f"update {progress.updates}, loss {loss:.3f}", refresh=False)
        self.bar.update(share_done(train, progress.updates, progress.seconds) - self.bar.n)
        # Whole batches, so that each row has every segment.
        if progress.updates % (n * math.ceil(self.settings.log.every / n)) == 0:
            self.write_window()

    def write_window(self) -> None:
        if self.progress.window.by_segment:
            self._write("train", self.progress.window.means() | {"lr": self.lr} | self._speed())
            self.progress.window = Window()

    def write_validation(self, data: str, scores: Row) -> None:
        self._write("valid", {"data": data} | scores)
        if not self.log:
            return
        self.bar.write(
            f"update {self.progress.updates}: {scores['exact_accuracy']:.1%} of {scores['n']} "
            f"held-out puzzles solved, loss {scores['loss']:.3f}; {data}",
            file=sys.stderr,
        )

    def _write(self, split: str, values: Row) -> None:
        counts = {name: getattr(self.progress, name) for name in ("updates", "batches", "seconds")}
        if self.log:
            self.log.write({"split": split} | counts | values)

    def _speed(self) -> Row:
        rate, settings = self.progress.updates_per_second, self.settings
        if rate is None:
            return {}
        flops = rate * update_flops(self.plan.network, settings.halting, settings.train.batch_size)
        peak = devices.peak_flops(self.plan.mesh)
        speed = {"updates_per_second": rate, "tflops": flops / 1e12}
        return speed | ({"share_of_peak": flops / peak} if peak else {})
