"""Pictures of the frames to measure, with a table to fill in."""

from __future__ import annotations

import dataclasses
import pathlib
from collections.abc import Sequence

import numpy as np

from crl_keras.sources.recordings import labels, planning, spreadsheet
from crl_keras.sources.recordings.preview import side_by_side
from crl_keras.sources.recordings.recording import Timeline

TABLE = "angles.csv"
# Small frames are enlarged to this height, so that a protractor can be laid on them.
_LEAST_HEIGHT = 512


@dataclasses.dataclass(frozen=True)
class Chosen:
    """Some rising `frames` of the `episode` of a recording at `path`."""

    path: str
    episode: str
    timeline: Timeline
    frames: np.ndarray


def write(folder: pathlib.Path, chosen: Sequence[Chosen], joints: Sequence[str]) -> None:
    """Makes `folder`. Each picture shows one moment from every camera."""
    folder.mkdir()
    rows: list[list[object]] = []
    for each in chosen:
        for frame, views in zip(each.frames, each.timeline.frames(each.frames), strict=True):
            name = f"pose_{len(rows) + 1:03}.png"
            side_by_side(views, max(_LEAST_HEIGHT, *map(len, views))).save(folder / name)
            place = map(spreadsheet.as_text, (each.path, each.episode))
            rows.append([name, *[""] * len(joints), *place, frame])
    header = ["picture", *joints, labels.RECORDING, "episode", "frame"]
    planning.write_table(folder / TABLE, header, rows)
