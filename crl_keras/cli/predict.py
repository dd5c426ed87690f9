"""Streams a recording to a CSV of joint angles, with a 90% interval for each.

    python -m crl_keras.predict --model_dir=RUN --input=EPISODE --output=joints.csv

The columns are `frame`, each joint, JOINT_low and JOINT_high, and `unfamiliar`, which is 1 where a
frame's angles cannot be relied on. A joint that calibration did not recover has JOINT_unrecovered.
"""

from __future__ import annotations

import contextlib
import csv
import pathlib
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from absl import flags

from crl_keras import files
from crl_keras.cli import command_line
from crl_keras.data.schema import Columns
from crl_keras.errors import InputError
from crl_keras.runs.run_folder import RunFolder
from crl_keras.runtime import threads
from crl_keras.settings import flag_files
from crl_keras.sources.recordings import units

if TYPE_CHECKING:
    from crl_keras.inference.calibration import Calibrated
    from crl_keras.sources.recordings.recording import Timeline

_MAKER = "Estimates by crl-keras"


def _flags() -> flags.FlagValues:
    values = flags.FlagValues()
    flags.DEFINE_string("model_dir", "", "A calibrated run.", values)
    flags.DEFINE_string("input", "", "A folder of CAMERA.mp4, a video, or an array.", values)
    flags.DEFINE_string("episode", "", "If --input holds many: which.", values)
    flags.DEFINE_string("output", "", "The CSV file to write.", values)
    flags.DEFINE_string("video", "", "An .mp4 to write too, with the estimates drawn on.", values)
    doc = "Default: radians. A joint that was calibrated with no unit keeps its labels' scale."
    flags.DEFINE_enum("unit", None, units.CHOICES, doc, values)
    return values


def _is_prediction(path: pathlib.Path) -> bool:
    """Whether it has our columns and rows, and no others."""
    from crl_keras.sources.recordings import labels

    if not path.is_file():
        return False
    with path.open(encoding="utf-8", errors="replace") as file:
        (header,) = csv.reader([file.readline(10**5)])
        joints = header[1 : 1 + sum(name.endswith("_high") for name in header)]
        lost = [name for name in joints if f"{name}_unrecovered" in header]
        row = re.compile(rf"[0-9]+(,[-+.0-9aefin]+){{{len(header) - 2}}},[01]\n")
        return header == labels.output_columns(joints, lost) and all(map(row.fullmatch, file))


def _is_overlay(path: pathlib.Path) -> bool:
    from crl_keras.sources.recordings import footage

    return footage.Video(path).is_only(_MAKER)


@contextlib.contextmanager
def _table(path: files.Path, calibrated: Calibrated) -> Iterator[Callable[[int, Columns], None]]:
    from crl_keras.sources.recordings import labels, spreadsheet

    header = labels.output_columns(calibrated.joints, calibrated.unrecovered)
    with files.replacing(path) as scratch, spreadsheet.writing(scratch, header) as write:

        def add(first: int, found: Columns) -> None:
            ends = np.stack([found["low"], found["high"]], axis=-1).reshape(len(found["low"]), -1)
            angles = np.c_[found["angles"], ends].round(5).tolist()
            rows = enumerate(zip(angles, found["unfamiliar"].tolist(), strict=True), first)
            lost = [1] * len(calibrated.unrecovered)
            write([frame, *row, *lost, int(mark)] for frame, (row, mark) in rows)

        yield add


@contextlib.contextmanager
def _video(
    path: files.Path, calibrated: Calibrated, unit: str, timeline: Timeline
) -> Iterator[Callable[[int, Columns], None]]:
    from crl_keras.report import overlay
    from crl_keras.sources.recordings import footage

    frames, painter = timeline.frames(np.arange(len(timeline))), overlay.Overlay(calibrated, unit)
    with (
        files.replacing(path) as scratch,
        footage.writing(scratch, timeline.rate, _MAKER) as write,
    ):

        def add(first: int, found: Columns) -> None:
            for row in range(len(found["angles"])):
                write(painter.draw(next(frames), {name: c[row] for name, c in found.items()}))

        yield add


def main(arguments: Sequence[str]) -> None:
    values = flag_files.parse(_flags(), arguments)
    command_line.require(values, "model_dir", "input", "output")
    run, output = (
        RunFolder(values.model_dir),
        files.output(values.output, "output", _is_prediction),
    )
    video = files.output(values.video, "video", _is_overlay) if values.video else None
    if video and (video.suffix.lower() not in {".mp4", ".mov", ".mkv"} or video == output):
        raise InputError(f"--video must be an .mp4, .mov or .mkv file of its own; got {video}.")

    from crl_keras.inference import calibration
    from crl_keras.sources.recordings import layouts, streaming
    from crl_keras.trust.streaks import Streaks

    calibrated, metadata = calibration.load(run), run.record.metadata
    if calibrated is None:
        raise calibration.missing(run)
    own, unit = calibrated.own_scale, values.unit or "radians"
    if values.unit and own == calibrated.joints:
        raise InputError(
            f"The run's labels named no unit, so it cannot give {unit}. Leave --unit out for the "
            "labels' own scale, or calibrate again with --unit."
        )
    factors = np.where(np.isin(calibrated.joints, own), 1, 1 / units.ANGLES[unit])
    recording = layouts.open_recording(files.fetch(values.input), values.episode)
    timeline, done, marked = recording.select(metadata.cameras).timeline(), 0, 0
    with contextlib.ExitStack() as stack:
        views = stack.enter_context(streaming.views(timeline, np.arange(len(timeline)), metadata))
        writers, streaks = [stack.enter_context(_table(output, calibrated))], Streaks()
        if video:
            writers.append(stack.enter_context(_video(video, calibrated, unit, timeline)))
        for found in threads.mapped(command_line.estimator(run).measure, views):
            found["unfamiliar"] |= timeline.unpaired[done : done + len(found["angles"])]
            found["unfamiliar"] |= streaks(found["glimpse"], found["disagree"])
            found |= {name: found[name] * factors for name in ("angles", "low", "high")}
            for add in writers:
                add(done, found)
            done, marked = done + len(found["angles"]), marked + found["unfamiliar"].sum()
    scales = [f"in {unit}"] * (own != calibrated.joints)
    scales += [f"with {', '.join(own)} on the labels' own scale"] * bool(own)
    print(f"Wrote {done} frames to {output}, {', '.join(scales)}. {marked} are marked unfamiliar.")
    for line in run.warning() + calibrated.cautions():
        print(line, file=sys.stderr)


def start() -> None:
    command_line.run(main, __doc__, _flags())
