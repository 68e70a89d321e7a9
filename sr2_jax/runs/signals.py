"""Turns Ctrl-C and SIGTERM into a request to stop at the next safe point."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator

# A terminal or a scheduler signals a sweep and its cell together, and the sweep passes it on too.
ECHO_SECONDS = 1.0


@contextlib.contextmanager
def caught_signals(pass_on: Callable[[int], None] | None = None) -> Iterator[list[int]]:
    """Yields the signals caught so far. A second one, a second or more later, stops at once."""
    caught: list[int] = []
    first_at = 0.0

    def catch(number: int, frame: object) -> None:
        nonlocal first_at
        if pass_on:
            pass_on(number)
        elif caught and time.monotonic() - first_at > ECHO_SECONDS:
            raise KeyboardInterrupt
        first_at = first_at or time.monotonic()
        caught.append(number)

    on_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main_thread else ()
    usual = {number: signal.signal(number, catch) for number in numbers}
    try:
        yield caught
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
