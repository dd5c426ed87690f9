"""From one episode's footage to its records. Workers import this module, and no TensorFlow."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from crl_keras.data import schema
from crl_keras.data.images import CHANGE, at_most, coarse
from crl_keras.sources.recordings.experiment import Episode
from crl_keras.sources.recordings.recording import Recording

# An episode is looked at this many times for each frame that is kept, to find where its move lies.
_LOOKS = 4
# Until this share of its most changed pixels has changed, the arm is taken to be waiting.
_IDLE = 0.05
MOST_STILLS, _STILLS_A_RECORD = 5000, 8


@dataclasses.dataclass(frozen=True)
class Record:
    """A record of the schema, and what `diagnosis` needs of it.

    Attributes:
        glimpse: Its first, middle and last frames, small and grey: uint8 (3, cameras, H, W).
        change: For each camera, the most pixels in which a frame differs from the first, as a
            share of the view.
    """

    episode: Episode
    columns: dict[str, Any]
    glimpse: np.ndarray
    change: np.ndarray

    def __len__(self) -> int:
        return len(self.columns["frame_index"])


def _changed(views: np.ndarray, reference: int) -> np.ndarray:
    """The share of pixels in which each view differs from that of one frame, (N, cameras)."""
    lines = views[:, :, ::2].reshape(*views.shape[:2], -1)
    differs = np.maximum(lines, lines[reference]) - np.minimum(lines, lines[reference]) > CHANGE
    return np.bitwise_count(np.packbits(differs, axis=-1)).sum(axis=-1) / lines.shape[-1]


def _move(views: np.ndarray) -> np.ndarray:
    """The frames from the last one before the arm sets off to the first one after it arrives."""
    since, until = (_changed(views, end).sum(axis=1) for end in (0, -1))
    first = int(np.argmax(since > _IDLE * since.max())) - 1
    last = len(views) - int(np.argmax(until[::-1] > _IDLE * until.max()))
    return (
        np.arange(first, last + 1)
        if 0 <= first < last - 1 < len(views) - 1
        else np.arange(len(views))
    )


def record(
    episode: Episode, views: np.ndarray, indices: np.ndarray, more: schema.Columns
) -> Record:
    """From the `views` at those `indices` of the episode, and any `more` columns."""
    labels = {"environment": episode.environment, "side": episode.side}
    columns = {name: np.full(len(views), value, np.int32) for name, value in labels.items()}
    small = coarse(views)
    height, width = (size // 2 * 2 for size in small.shape[2:])
    shown = small[[0, len(views) // 2, -1], :, :height, :width].astype(np.uint16)
    glimpse = sum(shown[..., y::2, x::2] for y in (0, 1) for x in (0, 1)) // 4
    return Record(
        episode,
        {
            "name": episode.name,
            "views": schema.compress(views),
            "frame_index": indices,
            **columns,
            **more,
        },
        np.asarray(glimpse, np.uint8),
        _changed(small, 0).max(axis=0),
    )


def make(
    episode: Episode, recording: Recording, metadata: schema.Metadata, frames: int
) -> list[Record]:
    """One record with `frames` frames of an episode's move, or several records of stills."""
    timeline, video = recording.timeline(), metadata.design.staged
    indices = timeline.paired()
    indices = indices[at_most(len(indices), _LOOKS * frames if video else MOST_STILLS)]
    views = np.concatenate(list(timeline.views(indices, metadata.crops, metadata.image_size)))
    if video:
        move = _move(coarse(views))
        groups = [move[at_most(len(move), frames)]]
    else:
        groups = np.array_split(np.arange(len(views)), -(-len(views) // _STILLS_A_RECORD))
    more = {
        name: np.full(len(views), episode.direction, np.int32) for name in metadata.optional_columns
    }
    return [
        record(episode, views[rows], indices[rows], {name: c[rows] for name, c in more.items()})
        for rows in groups
    ]
