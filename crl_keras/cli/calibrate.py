"""Fits a run's latent to true angles, and says how far off each joint will be.

    python -m crl_keras.calibrate --model_dir=RUN --input=EPISODE --labels=angles.csv

EPISODE is a recording in which all joints move. angles.csv has the column `frame` or `time`, and a
column for each joint, in any unit. A dataset or a bag that holds the angles needs no --labels.
Repeat --input and --labels for more recordings; 20 to 40 frames in all are enough. To be shown
which frames are best to measure:

    python -m crl_keras.calibrate --model_dir=RUN --input=EPISODE --suggest=to_measure
    python -m crl_keras.calibrate --model_dir=RUN --labels=to_measure/angles.csv
"""

from __future__ import annotations

import dataclasses
import functools
import pathlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
from absl import flags

from crl_keras import files
from crl_keras.cli import command_line
from crl_keras.data import images
from crl_keras.data.schema import Columns, joined
from crl_keras.errors import InputError
from crl_keras.runs.run_folder import RunFolder
from crl_keras.runtime import threads
from crl_keras.settings import flag_files
from crl_keras.sources.recordings import units

if TYPE_CHECKING:
    from crl_keras.inference.estimator import Estimator
    from crl_keras.inference.matching import Labelled
    from crl_keras.sources.recordings.recording import Timeline

# The frames among which --suggest chooses.
_CANDIDATES = 1500
# The most episodes of a dataset whose own angles are read, if none is named.
_EPISODES = 30


def _flags() -> flags.FlagValues:
    values = flags.FlagValues()
    flags.DEFINE_string("model_dir", "", "The run folder.", values)
    flags.DEFINE_multi_string("input", [], "A folder of CAMERA.mp4, a video, or an array.", values)
    flags.DEFINE_multi_string("labels", [], "The table of angles of each --input.", values)
    flags.DEFINE_multi_string("episode", [], "For each --input that holds many: which.", values)
    flags.DEFINE_list("joints", [], "The columns to use. Default: all with numbers.", values)
    doc = "That of angles which name none. Default: they keep their own scale."
    flags.DEFINE_enum("unit", None, units.CHOICES, doc, values)
    doc = "With no --labels, the field or topic of --input with the angles. Default: its state."
    flags.DEFINE_string("state_field", "", doc, values)
    doc = "For each --input: what its log's clock reads at the first frame. Default: finds that."
    flags.DEFINE_multi_float("offset", [], doc, flag_values=values)
    doc = "A new folder for pictures of the frames to measure, and a table to fill in."
    flags.DEFINE_string("suggest", "", doc, values)
    flags.DEFINE_integer("count", 30, "Frames to suggest. Default: 30.", 20, 500, values)
    return values


def _inputs(values: flags.FlagValues) -> list[tuple[str, str]]:
    command_line.require(values, "input")
    episodes = values.episode or [""] * len(values.input)
    if len(episodes) != len(values.input):
        raise InputError("Give any --episode once for each --input.")
    return list(zip(values.input, episodes, strict=True))


def _measured(estimator: Estimator, timeline: Timeline, frames: np.ndarray) -> Columns:
    """What the estimator makes of those frames."""
    from crl_keras.sources.recordings import streaming

    metadata = estimator.run.record.metadata
    steadiers = estimator.steadiers(metadata.recorded)
    with streaming.views(timeline, frames, metadata, steadiers) as views:
        found = joined(threads.mapped(estimator.measure, views))
    command_line.say_moves([source.name for source in timeline.sources], steadiers)
    return found


def _suggest(run: RunFolder, values: flags.FlagValues) -> None:
    if values.labels:
        raise InputError("--suggest comes first, and takes no --labels.")
    inputs, output = _inputs(values), files.output(values.suggest, "folder for --suggest")
    timelines = [command_line.timeline(run, *each) for each in inputs]
    total = sum(map(len, timelines))
    frames = [t.paired()[:: -(-total // _CANDIDATES)] for t in timelines]
    estimator = command_line.estimator(run, calibrated=False)
    found = joined(_measured(estimator, *each) for each in zip(timelines, frames, strict=True))
    usable = np.flatnonzero(~found["unfamiliar"])
    if len(usable) < values.count:
        raise InputError(
            f"{len(usable)} of these frames are like the training data, and --count is "
            f"{values.count}. Add recordings, or check that no camera has moved."
        )

    from crl_keras.inference import few_labels
    from crl_keras.sources.recordings import worksheet

    sound = np.not_equal(estimator.verdicts, "failed")
    active = found["active"][usable][:, sound | ~sound.any()]
    best = np.isin(
        np.arange(len(found["active"])), usable[few_labels.best_frames(active, values.count)]
    )
    picks = np.split(best, np.cumsum([len(each) for each in frames]))
    chosen = [
        worksheet.Chosen(str(files.path(path)), episode, timeline, own[picked])
        for (path, episode), timeline, own, picked in zip(
            inputs, timelines, frames, picks, strict=False
        )
    ]
    with files.replacing(output) as scratch:
        worksheet.write(scratch, chosen, values.joints or run.record.metadata.block)
    print(
        f"Wrote {best.sum()} pictures to {output}. Fill each one's angles into {worksheet.TABLE}, "
        "leaving empty the columns of joints that you do not need. Then run calibrate with "
        f"--labels={output / worksheet.TABLE} and no --input."
    )


def _own_angles(run: RunFolder, values: flags.FlagValues) -> Iterator[Labelled]:
    """From the datasets and bags that keep them."""
    from crl_keras.inference.matching import Labelled
    from crl_keras.sources.recordings import layouts
    from crl_keras.sources.recordings.log import MEASURED

    for path, episode in _inputs(values):
        source = layouts.with_angles(files.fetch(path))
        places = images.at_most(len(source.episodes), _EPISODES).tolist()
        places = [layouts.place(source, episode)] if episode else places
        logs = source.logs(values.state_field, places, MEASURED)
        for recording, log in zip(source.recordings(places), logs, strict=True):
            timeline = recording.select(run.record.metadata.cameras).timeline()
            yield Labelled(recording.name, timeline, log.only(values.joints))


def _from_tables(run: RunFolder, values: flags.FlagValues) -> Iterator[Labelled]:
    from crl_keras.inference.matching import Labelled
    from crl_keras.sources.recordings import exported, labels
    from crl_keras.sources.recordings.log import MEASURED

    tables, joints = [exported.sheet(files.fetch(t)) for t in values.labels], values.joints
    if all(table.has(labels.RECORDING) for table in tables):
        if values.input:
            raise InputError(f"{tables[0].path} names its own recordings, so leave --input out.")
        for table in tables:
            for (path, episode), log in labels.of_each(table, joints).items():
                # A relative path starts from the table's folder.
                whole = "://" in path or pathlib.Path(path).expanduser().is_absolute()
                timeline = command_line.timeline(
                    run, path if whole else str(table.path.parent / path), episode
                )
                # The frames that --suggest numbered are certain.
                yield Labelled(path, timeline, log, 0 if table.has("picture") else None)
                joints = log.joints
        return
    if len(inputs := _inputs(values)) != len(tables):
        raise InputError("Give --labels once for each --input.")
    for (path, episode), table in zip(inputs, tables, strict=True):
        log = exported.read(table, MEASURED, joints, episode)
        yield Labelled(path, command_line.timeline(run, path, episode), log)
        joints = log.joints


def _labelled(run: RunFolder, values: flags.FlagValues) -> list[Labelled]:
    from crl_keras.sources.recordings import labels

    if values.labels and values.state_field:
        raise InputError("--state_field has no effect with --labels.")
    found = list((_from_tables if values.labels else _own_angles)(run, values))
    if len(offsets := values.offset or [each.offset for each in found]) != len(found):
        raise InputError("Give any --offset once for each recording.")
    return [
        dataclasses.replace(each, log=labels.of(each.log, values.unit), offset=offset)
        for each, offset in zip(found, offsets, strict=True)
    ]


def _trained_on(run: RunFolder, timeline: Timeline) -> bool:
    metadata = run.record.metadata
    first = next(timeline.views([0], metadata.recorded, metadata.image_size))
    return images.fingerprint(first) in metadata.fingerprints


def _could_do_better(run: RunFolder) -> bool:
    """Whether the run is known to hold some joint, so that to recover none is the labels' fault."""
    from crl_keras.inference import calibration

    verdicts = {found["verdict"] for found in run.findings["verdicts"]}
    try:
        earlier = calibration.load(run)
    except InputError:
        # A damaged calibration is what this command is to replace.
        earlier = None
    if earlier and earlier.unrecovered != earlier.joints:
        return earlier.extent is not None or verdicts != {"failed"}
    return "trusted" in verdicts


def _calibrate(run: RunFolder, values: flags.FlagValues) -> None:
    files.require_writable(run.path, "run folder")
    from crl_keras.inference import matching

    labelled = _labelled(run, values)
    estimator = functools.cache(lambda: command_line.estimator(run, calibrated=False))
    found, remarks = matching.matched(labelled, lambda *which: _measured(estimator(), *which))
    from crl_keras.inference import calibration, few_labels
    from crl_keras.report import calibration_page

    log, angles = labelled[0].log, found["true"]
    seen = np.array([_trained_on(run, each.timeline) for each in labelled])[found["recording"]]
    calibrated, held_out, mse = few_labels.calibrate(
        log.joints,
        found["active"],
        found["residual"],
        angles,
        [verdict["environment"] for verdict in run.findings["verdicts"]],
        np.multiply(run.findings.get("flattery", 0), seen.mean()),
    )
    own_scale = [joint for joint in log.joints if joint not in log.units]
    calibrated = dataclasses.replace(calibrated, own_scale=own_scale)
    rows = calibration_page.errors(calibrated, mse, angles, found["residual"])
    cautions = run.warning() + calibrated.cautions()
    if (share := found["unfamiliar"].mean()) > 0.2:
        cautions.append(f"{share:.0%} of the frames are unfamiliar. Has a camera moved?")
    if calibrated.unrecovered == calibrated.joints and _could_do_better(run):
        raise InputError(
            f"These labels recover no joint: the best R^2 is {max(r.r2 for r in rows):.2f}, and "
            f"{share:.0%} of their frames are unfamiliar. Are they of this recording, and at its "
            "rate? The run was left as it was."
        )
    if own_scale:
        remarks.append(
            f"No unit of angle was named for {', '.join(own_scale)}, so the estimates keep the "
            "scale of the labels."
        )
    if seen.any():
        remarks.append(
            f"Training saw the recordings of {seen.sum()} of these frames, so the errors and "
            "intervals include what the run loses on held-out footage."
        )
    page = calibration_page.render(rows, held_out, angles, cautions, remarks)
    files.write_texts(calibration.as_file(calibrated, run) | {run.path / "calibration.html": page})
    print(calibration_page.table(rows, len(angles)), *remarks, *cautions, sep="\n")
    print(f"Report: {run.path / 'calibration.html'}")


def main(arguments: Sequence[str]) -> None:
    values = flag_files.parse(_flags(), arguments)
    command_line.require(values, "model_dir")
    if values["count"].present and not values.suggest:
        raise InputError("--count has no effect without --suggest.")
    (_suggest if values.suggest else _calibrate)(RunFolder(values.model_dir), values)


def start() -> None:
    groups = {"To calibrate": "model_dir input labels unit", "To choose frames": "suggest count"}
    command_line.run(main, __doc__, _flags(), groups)
