"""Batches side by side keep the cores busier than threads within small networks do.

Only a few results may wait at a time, or a long video would fill the memory. joblib's generator ran
all of 2,000 tasks while its reader waited, and `Executor.map` has `buffersize` only from 3.14.
"""

from __future__ import annotations

import collections
import contextlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent import futures

# Past this many, Python's own work between the batches is the limit.
_MOST_THREADS = 8


def _cores() -> int:
    # Imported here so that live use does not wait for it. It knows of a container's quota.
    import joblib

    return joblib.cpu_count()


def lanes() -> int:
    """How many parts of a batch TensorFlow can compute side by side, after `runtime.start`."""
    if os.environ.get("TF_NUM_INTRAOP_THREADS") != "1":
        return 1
    return min(int(os.environ.get("TF_NUM_INTEROP_THREADS", 0)) or _cores(), _MOST_THREADS)


def mapped[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """`map`, on a thread for each core. The first item goes alone, so that it can be traced."""
    items = iter(items)
    yield from map(function, itertools.islice(items, 1))
    count = min(_cores(), _MOST_THREADS)
    pending: collections.deque[futures.Future[Result]] = collections.deque()
    with futures.ThreadPoolExecutor(count) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * count:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)


@contextlib.contextmanager
def ahead[Item](items: Iterator[Item], count: int) -> Iterator[Iterator[Item]]:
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
