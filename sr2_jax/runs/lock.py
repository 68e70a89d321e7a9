"""Keeps a second process out of a run's folder."""

import contextlib
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path

import filelock

from sr2_jax.errors import UserError
from sr2_jax.paths import is_remote

BEAT_SECONDS = 10.0


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    path = folder / ".lock"
    with contextlib.ExitStack() as stack:
        try:
            remote = is_remote(folder)
            stack.enter_context(_leased(path) if remote else filelock.FileLock(path, timeout=0))
        except filelock.Timeout:
            raise UserError(f"Another process is training in {folder}.") from None
        yield


@contextlib.contextmanager
def _leased(path: Path) -> Iterator[None]:
    """A bucket has no locks. The holder keeps rewriting a file; one that stands still is free."""

    def changes_within(beats: float) -> bool:
        before = path.read_bytes()
        time.sleep(beats * BEAT_SECONDS)
        return path.exists() and path.read_bytes() != before

    def beat() -> None:
        while not done.wait(BEAT_SECONDS):
            with contextlib.suppress(OSError):
                path.write_text(uuid.uuid4().hex)

    if path.exists() and any(changes_within(0.5) for _ in range(6)):
        raise filelock.Timeout(str(path))
    path.write_text(uuid.uuid4().hex)
    if changes_within(0.2):  # Two started together, and the later one wins.
        raise filelock.Timeout(str(path))
    done, beating = threading.Event(), threading.Thread(target=beat, daemon=True)
    beating.start()
    try:
        yield
    finally:
        done.set()
        beating.join()
        path.unlink(missing_ok=True)
