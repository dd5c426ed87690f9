"""From an episode of any length, with its commands, to records of a few seconds each."""

from __future__ import annotations

import itertools
from collections.abc import Iterator

import numpy as np

from crl_keras.data import schema
from crl_keras.sources.recordings import streaming
from crl_keras.sources.recordings.experiment import Episode
from crl_keras.sources.recordings.logs import Steps
from crl_keras.sources.recordings.recording import Timeline

# Frames a second that are kept. Those in between are so like them that they would only cost time.
_RATE = 10

# An episode, some of its views, their places in its video, and their other columns.
Part = tuple[Episode, np.ndarray, np.ndarray, schema.Columns]


def stride(timeline: Timeline) -> int:
    """Footage with no clock is kept whole."""
    return max(round(timeline.rate / _RATE), 1) if timeline.clock.timed else 1


def kept(timeline: Timeline) -> np.ndarray:
    return timeline.paired()[:: stride(timeline)]


def parts(
    episode: Episode, timeline: Timeline, steps: Steps, metadata: schema.Metadata
) -> Iterator[Part]:
    """Decodes as it goes, so an episode is never in memory whole."""
    clock, frames = steps.places(timeline), kept(timeline)
    frames = frames[steps.covers(clock)[frames]]
    done = steps.done_by(clock.ticks[frames], (metadata.lag or 0) * clock.period)
    commands = np.diff(done, axis=0, prepend=np.nan)
    places = np.array_split(np.arange(len(frames)), -(-len(frames) // schema.FRAMES_A_RECORD))
    with streaming.views(timeline, frames, metadata, verb="") as batches:
        every = itertools.chain.from_iterable(batches)
        for rows in places:
            views = np.array(list(itertools.islice(every, len(rows))))
            yield episode, views, frames[rows], {"commands": commands[rows].astype(np.float32)}
