"""Reads a recording of any length, decoding while its views are being used."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence

import numpy as np

from crl_keras.data.schema import Crop, Metadata
from crl_keras.data.steadying import Steadier
from crl_keras.runtime import console, threads
from crl_keras.sources.recordings.recording import BATCH, Timeline

# Views that are decoded ahead of their use take this much.
_AHEAD_BYTES = 2**27


@contextlib.contextmanager
def views(
    timeline: Timeline,
    indices: np.ndarray,
    metadata: Metadata,
    steadiers: Sequence[Crop | Steadier] = (),
    verb: str = "Estimating",
) -> Iterator[Iterator[np.ndarray]]:
    """Yields the batches of `Timeline.views`, with a thread decoding each camera.

    Progress is shown under the `verb`, unless that is empty.
    """
    count = max(_AHEAD_BYTES // (BATCH * math.prod(metadata.image_shape)), 2)
    with contextlib.ExitStack() as stack:
        cameras = [
            stack.enter_context(
                threads.ahead(
                    timeline.camera(index).views(indices, [crop], metadata.image_size), count
                )
            )
            for index, crop in enumerate(steadiers or metadata.recorded)
        ]

        def joined() -> Iterator[np.ndarray]:
            with console.progress(verb, len(indices), "frames") as bar:
                for parts in zip(*cameras, strict=True):
                    yield np.concatenate(parts, axis=1)
                    bar.update(len(parts[0]))

        yield joined()
