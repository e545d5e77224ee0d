"""Clearing up in a way that Ctrl-C does not cut short."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def interrupts_deferred() -> Iterator[None]:
    """Ctrl-C takes effect at the end. A signal mask would not do, as any other thread could receive the signal."""
    if threading.current_thread() is not threading.main_thread() or not callable(signal.getsignal(signal.SIGINT)):
        yield
        return
    pressed: list[int] = []
    handler = signal.getsignal(signal.SIGINT)
    try:
        signal.signal(signal.SIGINT, lambda number, frame: pressed.append(number))
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if pressed:
            signal.raise_signal(signal.SIGINT)


def complete(cleanup: Callable[[], object]) -> None:
    """Run `cleanup` to its end. It must be safe to repeat."""
    try:
        with interrupts_deferred():
            cleanup()
    except (KeyboardInterrupt, SystemExit):
        # It may have come just too early to be deferred, or from the handler of another signal.
        with interrupts_deferred():
            cleanup()
        raise


@contextlib.contextmanager
def ending_with(cleanup: Callable[[], object]) -> Iterator[None]:
    """As `finally`, but with `complete`."""
    try:
        yield
    finally:
        complete(cleanup)
