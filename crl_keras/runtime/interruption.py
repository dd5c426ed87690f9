"""Ctrl-C and SIGTERM, by which a user or a scheduler asks a command to stop."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator
from typing import Any, NoReturn


class Interrupted(KeyboardInterrupt):
    """Unwinds the command, so that scratch files go. `status` is what a shell expects."""

    def __init__(self, number: int) -> None:
        self.status = 128 + number


def _interrupt(number: int, _: object) -> NoReturn:
    raise Interrupted(number)


def treat_sigterm_as_interrupt() -> None:
    signal.signal(signal.SIGTERM, _interrupt)


@contextlib.contextmanager
def _handled_by(handler: Any) -> Iterator[None]:
    # Only the main thread can handle signals.
    main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if main else ()
    earlier = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, each in earlier.items():
            signal.signal(number, each or signal.SIG_DFL)


def raised() -> contextlib.AbstractContextManager[None]:
    """Within the block SIGTERM unwinds the stack, as Ctrl-C does."""
    return _handled_by(_interrupt)


def at_once() -> contextlib.AbstractContextManager[None]:
    """For a long wait in native code, during which Python would handle nothing."""
    return _handled_by(signal.SIG_DFL)


@contextlib.contextmanager
def deferred() -> Iterator[Callable[[], int]]:
    """Holds the first request back. Yields a function that gives its signal's number, or 0."""
    received = 0

    def note(number: int, frame: object) -> None:
        nonlocal received
        if received == number == signal.SIGINT:
            _interrupt(number, frame)
        received = number

    with _handled_by(note):
        yield lambda: received
    if received:
        raise Interrupted(received)
