"""Turns a recording, or live cameras, into a CSV of joint angles with a 90% interval for each.

    python -m crl_keras.predict --model_dir=RUN --input=EPISODE --output=joints.csv
    python -m crl_keras.predict --model_dir=RUN --input=front=/dev/video0 \\
        --input=side=rtsp://HOST/stream --output=-

The columns are `frame`, each joint, JOINT_low and JOINT_high, and `unfamiliar`, which is 1 where a
frame's angles cannot be relied on. A joint that calibration did not recover has JOINT_unrecovered.
Live rows have a `time` too (docs/live.md).
"""

from __future__ import annotations

import contextlib
import dataclasses
import sys
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
from absl import flags

from crl_keras import files, runtime
from crl_keras.cli import command_line
from crl_keras.data.schema import joined
from crl_keras.errors import InputError, UnrecoveredJointWarning
from crl_keras.runs.run_folder import RunFolder
from crl_keras.runtime import threads
from crl_keras.settings import flag_files
from crl_keras.sources.recordings import units

if TYPE_CHECKING:
    from crl_keras.report.predictions import Table
    from crl_keras.sources.recordings.live import Address


def _flags() -> flags.FlagValues:
    values = flags.FlagValues()
    flags.DEFINE_string("model_dir", "", "A calibrated run.", values)
    doc = (
        "A folder of CAMERA.mp4, a video, or an array. Or, for each camera, NAME=ADDRESS: a "
        "device, a pipe, - for standard input, or a stream such as rtsp://HOST/stream."
    )
    flags.DEFINE_multi_string("input", [], doc, values)
    flags.DEFINE_string("episode", "", "If --input holds many: which.", values)
    flags.DEFINE_string("output", "", "The CSV file to write, or - for standard output.", values)
    flags.DEFINE_string("video", "", "An .mp4 to write too, with the estimates drawn on.", values)
    doc = "Default: radians. A joint that was calibrated with no unit keeps its labels' scale."
    flags.DEFINE_enum("unit", None, units.CHOICES, doc, values)
    doc = "Filters the estimates over time. --nofilter takes each frame alone."
    flags.DEFINE_bool("filter", True, doc, values)
    doc = "FFmpeg's options for live input, as in video_size=640x480,framerate=30."
    flags.DEFINE_list("live_options", [], doc, values)
    doc = "Seconds without a frame after which a live camera is given up. Default: 5."
    flags.DEFINE_float("patience", 5, doc, 0.5, flag_values=values)
    return values


def _recorded(run: RunFolder, table: Table, values: flags.FlagValues) -> None:
    from crl_keras.inference import filtering
    from crl_keras.report import predictions
    from crl_keras.sources.recordings import streaming
    from crl_keras.trust.streaks import Streaks

    output = None
    if values.output != "-":
        output = files.output(values.output, "output", predictions.is_table)
    video = files.output(values.video, "video", predictions.is_video) if values.video else None
    if video and (video.suffix.lower() not in {".mp4", ".mov", ".mkv"} or video == output):
        raise InputError(f"--video must be an .mp4, .mov or .mkv file of its own; got {video}.")
    metadata = run.record.metadata
    timeline = command_line.timeline(run, values.input[0], values.episode)
    estimator = command_line.estimator(run)
    steadiers, streaks = estimator.steadiers(metadata.recorded), Streaks()
    with streaming.views(timeline, np.arange(len(timeline)), metadata, steadiers) as views:
        found = joined(map(streaks, threads.mapped(estimator.measure, views)))
    found["unfamiliar"] |= timeline.unpaired
    found = filtering.both_ways(found, timeline.clock.ticks) if values.filter else found
    with contextlib.ExitStack() as stack:
        path = stack.enter_context(files.replacing(output)) if output else None
        with table.writing(path) as add:
            add(np.arange(len(timeline)), found)
        if video:
            table.film(stack.enter_context(files.replacing(video)), timeline, found)
    command_line.say_moves(metadata.cameras, steadiers)
    print(table.summary(output), file=sys.stdout if output else sys.stderr)


def _live(
    run: RunFolder, table: Table, sources: Mapping[str, Address], values: flags.FlagValues
) -> None:
    from crl_keras.inference.tracker import Tracker
    from crl_keras.sources.recordings import live

    if not all("=" in each for each in values.live_options):
        raise InputError("--live_options takes NAME=VALUE pairs, as in video_size=640x480.")
    options = dict(each.split("=", 1) for each in values.live_options)
    # Live rows cannot be made again, so no file is ever replaced by them or takes their place.
    output = None if values.output == "-" else files.output(values.output, "output")
    if isinstance(output, files.RemotePath):
        raise InputError("Live rows are written as they come, so --output must be local.")
    runtime.keep_memory()
    with warnings.catch_warnings(action="ignore", category=UnrecoveredJointWarning):
        tracker = Tracker(run, values.filter)
    knocks = [0] * len(sources)
    with (
        live.Cameras(sources, options, values.patience) as cameras,
        contextlib.ExitStack() as stack,
        contextlib.suppress(KeyboardInterrupt),
    ):
        add = None
        for moment in cameras.moments():
            found = table.blank()
            if moment.frames:
                estimate = tracker(moment.frames, moment.time)
                found = {n: np.array([c]) for n, c in dataclasses.asdict(estimate).items()}
            add = add or stack.enter_context(table.writing(output, live=True))
            add(np.array([moment.number]), found | {"time": np.array([moment.time])})
            for index, steadier in enumerate(tracker.steadiers):
                if steadier.knocks > knocks[index]:
                    knocks[index] = steadier.knocks
                    command_line.say_moves([tracker.cameras[index]], [steadier])
        print("The input has ended.", file=sys.stderr)
    print(table.summary(output), file=sys.stdout if output else sys.stderr)


def main(arguments: Sequence[str]) -> None:
    values = flag_files.parse(_flags(), arguments)
    command_line.require(values, "model_dir", "input", "output")
    run = RunFolder(values.model_dir)

    from crl_keras.inference import calibration
    from crl_keras.report.predictions import Table
    from crl_keras.sources.recordings import live

    if (calibrated := calibration.load(run)) is None:
        raise calibration.missing(run)
    table = Table(calibrated, values.unit)
    sources = live.addresses(values.input, run.record.metadata.cameras)
    for name in ("episode", "video") if sources else ("live_options", "patience"):
        if values[name].present:
            raise InputError(f"--{name} has no effect on {'live input' if sources else 'files'}.")
    cautions = run.warning() + calibrated.cautions()
    if not sources:
        _recorded(run, table, values)
    for line in cautions:
        print(line, file=sys.stderr)
    if sources:
        _live(run, table, sources, values)


def start() -> None:
    groups = {"Flags": "model_dir input output unit video", "Live": "live_options patience"}
    command_line.run(main, __doc__, _flags(), groups)
