"""Runs an estimator over a recording of any length, decoding while it computes."""

from __future__ import annotations

import collections
import contextlib
import math
from collections.abc import Iterator
from concurrent import futures
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from crl_keras import command_line, console
from crl_keras.data.schema import Metadata
from crl_keras.recordings.recording import BATCH, Timeline
from crl_keras.run_folder import RunFolder

if TYPE_CHECKING:
    from crl_keras.estimator import Estimator

# Views that are decoded ahead of the estimator, and so while TensorFlow loads, take this much.
_AHEAD_BYTES = 2**27

Item = TypeVar("Item")


@contextlib.contextmanager
def _ahead(items: Iterator[Item], count: int) -> Iterator[Iterator[Item]]:
    """The same items, of which another thread starts at once to make `count` in advance."""
    pool = futures.ThreadPoolExecutor(1)
    pending = collections.deque(pool.submit(next, items, None) for _ in range(count))

    def taken() -> Iterator[Item]:
        while (item := pending.popleft().result()) is not None:
            pending.append(pool.submit(next, items, None))
            yield item

    try:
        yield taken()
    finally:
        pool.shutdown(cancel_futures=True)


@contextlib.contextmanager
def views(
    timeline: Timeline, indices: np.ndarray, metadata: Metadata
) -> Iterator[Iterator[np.ndarray]]:
    """Yields the batches of `Timeline.views`, with a thread decoding each camera."""
    count = max(_AHEAD_BYTES // (BATCH * math.prod(metadata.image_shape)), 2)
    with contextlib.ExitStack() as stack:
        cameras = [
            stack.enter_context(
                _ahead(timeline.camera(index).views(indices, [crop], metadata.image_size), count)
            )
            for index, crop in enumerate(metadata.recorded)
        ]

        def joined() -> Iterator[np.ndarray]:
            with console.progress("Estimating", len(indices), "frames") as bar:
                for parts in zip(*cameras, strict=True):
                    yield np.concatenate(parts, axis=1)
                    bar.update(len(parts[0]))

        yield joined()


def estimator(run: RunFolder) -> Estimator:
    command_line.start_tensorflow(run.record.flags)
    from crl_keras.estimator import Estimator

    return Estimator(run.path)


def warning(run: RunFolder) -> list[str]:
    """What anyone who uses the run's angles should be told first."""
    reasons = [f"  - {reason}" for reason in run.objections()]
    first = "The joints were not identifiable in this run, so do not rely on its angles."
    return [first, *reasons] if reasons else []
