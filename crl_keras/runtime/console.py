"""What reaches the terminal: progress bars, and none of the native libraries' banners."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
from collections.abc import Iterator

import tqdm

C_LIBRARY = {"win32": "ucrtbase", "darwin": "libSystem.dylib"}.get(sys.platform, "libc.so.6")


def progress(description: str, total: int, unit: str, done: int = 0) -> tqdm.tqdm:
    """A bar with the time left, which is sparing in a log file, and unseen if it has no name."""
    interval = 0.2 if sys.stderr.isatty() else 20.0
    return tqdm.tqdm(
        desc=description,
        total=total,
        initial=done,
        unit=f" {unit}",
        mininterval=interval,
        maxinterval=60,
        disable=not description,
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
