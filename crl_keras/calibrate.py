"""Fits a run's latent to true angles, and says how far off each joint will be.

    python -m crl_keras.calibrate --model_dir=RUN --input=EPISODE --labels=angles.csv

EPISODE is a recording in which all joints move. angles.csv has the column `frame`, counted from 0,
and a column for each joint, in degrees or radians. Repeat --input and --labels for more recordings;
20 to 40 frames in all are enough. To be shown which frames are best to measure:

    python -m crl_keras.calibrate --model_dir=RUN --input=EPISODE --suggest=to_measure
    python -m crl_keras.calibrate --model_dir=RUN --labels=to_measure/angles.csv
"""

from __future__ import annotations

import pathlib
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from absl import flags

from crl_keras import command_line, folders, images, threads
from crl_keras.data.schema import Columns
from crl_keras.errors import InputError
from crl_keras.recordings import spreadsheet
from crl_keras.run_folder import RunFolder

if TYPE_CHECKING:
    from crl_keras.estimator import Estimator
    from crl_keras.recordings.labels import Labels
    from crl_keras.recordings.recording import Timeline

# A joint's estimate is of no use below this R^2.
_USELESS = 0.5
# The frames among which --suggest chooses.
_CANDIDATES = 1500


def _flags() -> flags.FlagValues:
    values = flags.FlagValues()
    flags.DEFINE_string("model_dir", "", "The run folder.", values)
    flags.DEFINE_multi_string("input", [], "A folder of CAMERA.mp4, a video, or an array.", values)
    flags.DEFINE_multi_string("labels", [], "The table of angles of each --input.", values)
    flags.DEFINE_multi_string("episode", [], "For each --input that holds many: which.", values)
    flags.DEFINE_list("joints", [], "The columns to use. Default: all with numbers.", values)
    flags.DEFINE_enum("unit", "auto", spreadsheet.UNITS, "That of the angles.", values)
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


def _timeline(run: RunFolder, path: str, episode: str) -> Timeline:
    from crl_keras.recordings import sources

    recording = sources.open_recording(folders.fetch(path), episode)
    return recording.select(run.record.metadata.cameras).timeline()


def _measured(estimator: Estimator, wanted: Sequence[tuple[Timeline, np.ndarray]]) -> Columns:
    """What the estimator makes of those frames of each recording."""
    from crl_keras.recordings import streaming

    batches: list[Columns] = []
    for timeline, frames in wanted:
        with streaming.views(timeline, frames, estimator.run.record.metadata) as views:
            batches += threads.mapped(estimator.measure, views)
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}


def _suggest(run: RunFolder, values: flags.FlagValues) -> None:
    if values.labels:
        raise InputError("--suggest comes first, and takes no --labels.")
    inputs, output = _inputs(values), folders.output(values.suggest, "folder for --suggest")
    timelines = [_timeline(run, *each) for each in inputs]
    total = sum(map(len, timelines))
    frames = [images.at_most(len(t), -(-len(t) * _CANDIDATES // total)) for t in timelines]
    estimator = run.estimator()
    found = _measured(estimator, list(zip(timelines, frames, strict=True)))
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
        worksheet.Chosen(str(folders.path(path)), episode, timeline, own[picked])
        for (path, episode), timeline, own, picked in zip(
            inputs, timelines, frames, picks, strict=False
        )
    ]
    with folders.replacing(output) as scratch:
        worksheet.write(scratch, chosen, values.joints or run.record.metadata.block)
    print(
        f"Wrote {best.sum()} pictures to {output}. Fill each one's angles into {worksheet.TABLE}, "
        "leaving empty the columns of joints that you do not need. Then run calibrate with "
        f"--labels={output / worksheet.TABLE} and no --input."
    )


def _labelled(run: RunFolder, values: flags.FlagValues) -> list[tuple[Timeline, Labels]]:
    from crl_keras.recordings import labels

    tables, joints = [folders.fetch(table) for table in values.labels], values.joints
    found: list[tuple[tuple[str, str], Labels]] = []
    if all(map(labels.names_recordings, tables)):
        if values.input:
            raise InputError(f"{tables[0]} names its own recordings, so leave --input out.")
        for table in tables:
            for (path, episode), each in labels.read_each(table, joints, values.unit).items():
                # A relative path starts from the table's folder.
                whole = "://" in path or pathlib.Path(path).expanduser().is_absolute()
                found.append(((path if whole else str(table.parent / path), episode), each))
                joints = each.joints
    else:
        if len(inputs := _inputs(values)) != len(tables):
            raise InputError("Give --labels once for each --input.")
        for place, table in zip(inputs, tables, strict=True):
            found.append((place, labels.read(table, joints, values.unit)))
            joints = found[-1][1].joints
    timelines = [_timeline(run, *place) for place, _ in found]
    pairs = zip(timelines, found, strict=True)
    return [(timeline, each.within(len(timeline), place[0])) for timeline, (place, each) in pairs]


def _trained_on(run: RunFolder, timeline: Timeline) -> bool:
    metadata = run.record.metadata
    first = next(timeline.views([0], metadata.recorded, metadata.image_size))
    return images.fingerprint(first) in metadata.fingerprints


def _calibrate(run: RunFolder, values: flags.FlagValues) -> None:
    command_line.require(values, "labels")
    folders.require_writable(run.path, "run folder")

    from crl_keras.recordings import labels

    labelled = _labelled(run, values)
    joints, angles = labelled[0][1].joints, np.concatenate([each.angles for _, each in labelled])
    labels.check_enough(joints, angles)
    seen = sum(len(each.frames) for timeline, each in labelled if _trained_on(run, timeline))
    found = _measured(run.estimator(), [(timeline, each.frames) for timeline, each in labelled])

    from crl_keras import calibration
    from crl_keras.inference import few_labels
    from crl_keras.report import calibration_page

    calibrated, held_out, mse = few_labels.calibrate(
        joints,
        found["active"],
        found["residual"],
        angles,
        [verdict["environment"] for verdict in run.findings["verdicts"]],
        np.multiply(run.findings.get("flattery", 0), seen / len(angles)),
    )
    rows = calibration_page.errors(calibrated, mse, angles, found["residual"])
    cautions = run.warning()
    if (share := found["unfamiliar"].mean()) > 0.2:
        cautions.append(f"{share:.0%} of the frames are unfamiliar. Has a camera moved?")
    cautions += [f"{r.joint} is not recovered." for r in rows if not r.r2 >= _USELESS]
    remarks = [
        f"Training saw the recordings of {seen} of these frames, so the errors and intervals "
        "include what the run loses on held-out footage."
    ] * bool(seen)
    page = calibration_page.render(rows, held_out, angles, cautions, remarks)
    calibration.save(calibrated, run)
    folders.write_text(run.path / "calibration.html", page)
    print(calibration_page.table(rows, len(angles)), *remarks, *cautions, sep="\n")
    print(f"Report: {run.path / 'calibration.html'}")


def main(arguments: Sequence[str]) -> None:
    values = command_line.parse(_flags(), arguments)
    command_line.require(values, "model_dir")
    if values["count"].present and not values.suggest:
        raise InputError("--count has no effect without --suggest.")
    (_suggest if values.suggest else _calibrate)(RunFolder(values.model_dir), values)


if __name__ == "__main__":
    command_line.run(main, __doc__, _flags())
