"""What reaches the terminal: progress bars, and none of the native libraries' banners."""

from __future__ import annotations

import contextlib
import contextvars
import ctypes
import os
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any

import tqdm

C_LIBRARY = {"win32": "ucrtbase", "darwin": "libSystem.dylib"}.get(sys.platform, "libc.so.6")


class _Job:
    """The bars to come, each with its rough cost in seconds. Its own pace corrects those."""

    def __init__(self, costs: Sequence[tuple[str, float]]) -> None:
        self._ahead, self._started = list(costs), time.monotonic()
        self._done = self._current = 0.0

    def begin(self, description: str) -> None:
        names = [name for name, _ in self._ahead]
        self._done, self._current = self._done + self._current, 0.0
        if description in names:
            (_, self._current), *self._ahead = self._ahead[names.index(description) :]

    def described(self, share: float) -> str:
        done = self._done + share * self._current
        left = (1 - share) * self._current + sum(cost for _, cost in self._ahead)
        pace = (time.monotonic() - self._started + 10) / (done + 10)
        return f" Overall {done / (done + left):.0%}, {tqdm.tqdm.format_interval(left * pace)} left"


_JOB = contextvars.ContextVar[_Job | None]("job", default=None)


@contextlib.contextmanager
def overall(costs: Sequence[tuple[str, float]]) -> Iterator[None]:
    """Within the block, each bar also shows how far the whole has come. See `_Job`."""
    token = _JOB.set(_Job(costs))
    try:
        yield
    finally:
        _JOB.reset(token)


class _Bar(tqdm.tqdm):
    @property
    def format_dict(self) -> Any:
        job, share = _JOB.get(), self.n / max(self.total, 1)
        return {**super().format_dict, "job": job.described(share) if job else ""}


def progress(description: str, total: int, unit: str, done: int = 0) -> tqdm.tqdm:
    """A bar with the time left, which is sparing in a log file, and unseen if it has no name."""
    if job := _JOB.get():
        job.begin(description)

    return _Bar(
        desc=description,
        total=total,
        initial=done,
        unit=f" {unit}",
        mininterval=0.2 if sys.stderr.isatty() or "ipykernel" in sys.modules else 20.0,
        maxinterval=60,
        disable=not description,
        # What follows the time left is cut off in a narrow terminal.
        bar_format="{l_bar}{bar:10}| {n}/{total}{unit} [{elapsed}<{remaining}]{job}{postfix}",
    )


@contextlib.contextmanager
def silenced() -> Iterator[None]:
    """Discards everything written to the process's output, by C code too."""
    sys.stdout.flush()
    sys.stderr.flush()
    saved = {stream: os.dup(stream) for stream in (1, 2)}
    try:
        with open(os.devnull, "w") as sink:
            for stream in saved:
                os.dup2(sink.fileno(), stream)
        yield
    finally:
        # Output to a pipe or a file waits in the C library, and would appear at exit.
        ctypes.CDLL(C_LIBRARY).fflush(None)
        for stream, original in saved.items():
            os.dup2(original, stream)
            os.close(original)
