"""Writes a source's episodes as a TFDS dataset of the common schema."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import tempfile
from collections.abc import Generator, Iterator, Sequence

import joblib
import numpy as np

from crl_keras import files
from crl_keras.data import schema
from crl_keras.data.images import at_most, fingerprint
from crl_keras.errors import InputError
from crl_keras.runtime import console, threads
from crl_keras.sources import storing
from crl_keras.sources.recordings import cropping, lag, names, preview, records, stretches
from crl_keras.sources.recordings.experiment import Episode, Experiment
from crl_keras.sources.recordings.knocks import Registered
from crl_keras.sources.recordings.layouts.base import Source
from crl_keras.sources.recordings.logs import Commands, Steps
from crl_keras.sources.recordings.recording import Timeline
from crl_keras.sources.recordings.records import Record
from crl_keras.sources.recordings.splits import Splits

MOST_CAMERAS = 16
# With fewer episodes than this, starting other processes takes longer than it saves.
_FEWEST_FOR_WORKERS = 100
# The most pixels on a view's side, and its channels. Video is for the pretrained trunk.
_VIDEO_VIEW, _STILL_VIEW = (256, 3), (128, 1)


@dataclasses.dataclass(frozen=True)
class Options:
    """The flags of `ingest` of these names. `joints` is how many there should be, or 0."""

    cameras: Sequence[str]
    crop: Sequence[str]
    size: int | None
    frames: int
    joints: int
    workers: int


def _timelines(source: Registered, indices: Sequence[int]) -> Iterator[Timeline]:
    return (recording.timeline() for recording in source.recordings(indices))


def _describe(
    source: Source, experiment: Experiment, options: Options
) -> tuple[Registered, schema.Metadata]:
    indices = [episode.index for episode in experiment.episodes]
    surveyed = [indices[place] for place in at_most(len(indices), cropping.SURVEYED)]
    # Every camera of any of these, so that an episode that lacks one is named.
    cameras = tuple(options.cameras) or tuple(
        {names.key(c): c for r in source.recordings(surveyed) for c in r.cameras}.values()
    )
    if len(cameras) > MOST_CAMERAS:
        raise InputError(f"The limit is {MOST_CAMERAS} cameras. Choose some with --cameras.")
    # A staged episode starts from a pose of its own. A logged one passes through many.
    looks = math.ceil(3 * cropping.SURVEYED / len(surveyed)) if experiment.design.logged else 1
    most, channels = _VIDEO_VIEW if experiment.design.moving else _STILL_VIEW
    registered = Registered(source, cameras)
    choose = functools.partial(cropping.choose, typed=options.crop, most=options.size or most)
    crops, size = choose(registered.surveyed(surveyed, looks))
    if knocks := registered.find(indices):
        crops, size = choose(registered.surveyed(surveyed, looks))
    contrasts = tuple(name for name in experiment.environments if name != schema.OBSERVATIONAL)
    return registered, schema.Metadata(
        grouping=experiment.design.grouping,
        cameras=cameras,
        image_size=(*size, channels),
        environments=experiment.environments,
        paired=contrasts if experiment.design.sides == 2 else (),
        joints=contrasts,
        block=contrasts,
        optional_columns=("direction",) * any(episode.direction for episode in experiment.episodes),
        crops=crops,
        notes=(*experiment.notes, *source.notes(), *knocks),
    )


def _with_commands(
    metadata: schema.Metadata, source: Registered, experiment: Experiment, commands: Commands
) -> tuple[schema.Metadata, dict[Episode, Steps]]:
    def footage(places: Sequence[int]) -> Iterator[Timeline]:
        return _timelines(source, [experiment.episodes[p].index for p in places])

    found = lag.match(footage, commands.steps, metadata.crops)
    return dataclasses.replace(
        metadata,
        joints=commands.joints,
        block=commands.joints,
        optional_columns=("commands",),
        notes=(*metadata.notes, *commands.notes, *found.notes),
        lag=found.lag,
        distances=commands.distances,
    ), {e: steps for e, steps in zip(experiment.episodes, found.steps, strict=True) if steps}


def _staged(
    source: Registered, experiment: Experiment, metadata: schema.Metadata, options: Options
) -> Generator[Record]:
    episodes = experiment.episodes
    recordings = source.recordings([episode.index for episode in episodes])
    jobs = (
        joblib.delayed(records.make)(episode, found, metadata, options.frames)
        for episode, found in zip(episodes, recordings, strict=True)
    )
    backend = "loky" if len(episodes) >= _FEWEST_FOR_WORKERS else "threading"
    workers = joblib.Parallel(
        options.workers or -1, backend, return_as="generator", max_nbytes=None
    )
    # Started now, so that the workers decode while TensorFlow loads.
    made = workers(jobs)

    def each() -> Generator[Record]:
        with (
            contextlib.closing(made),
            console.progress("Ingesting", len(episodes), "episodes") as bar,
        ):
            for found in made:
                yield from found
                bar.update()

    return each()


def _logged(
    source: Registered, metadata: schema.Metadata, logs: dict[Episode, Steps]
) -> Generator[Record]:
    timelines = _timelines(source, [episode.index for episode in logs])

    def parts() -> Iterator[stretches.Part]:
        for done, (episode, timeline) in enumerate(zip(logs, timelines, strict=True)):
            for part in stretches.parts(episode, timeline, logs[episode], metadata):
                yield part
                bar.update(100 * done + 100 * (int(part[2][-1]) + 1) // len(timeline) - bar.n)
        bar.update(bar.total - bar.n)

    with console.progress("Ingesting", 100 * len(logs), "hundredths of an episode") as bar:
        yield from threads.mapped(lambda part: records.record(*part), parts())


def write(
    source: Source,
    experiment: Experiment,
    commands: Commands | None,
    data_dir: files.Path,
    name: str,
    options: Options,
) -> tuple[str, schema.Metadata]:
    """Returns `NAME:VERSION` of the new dataset, and its description."""
    registered, metadata = _describe(source, experiment, options)
    marks = {}
    if commands:
        # `calibrate` knows a recording by its first frame as it was filmed.
        moved = sorted(registered.moves)
        for index, each in zip(
            moved, _timelines(Registered(source, metadata.cameras), moved), strict=True
        ):
            marks[index] = fingerprint(next(each.views([0], metadata.crops, metadata.image_size)))
        metadata, logs = _with_commands(metadata, registered, experiment, commands)
        made = _logged(registered, metadata, logs)
    else:
        made = _staged(registered, experiment, metadata, options)
    with (
        contextlib.closing(made),
        storing.aside(data_dir, name) as folder,
        tempfile.TemporaryFile(dir=folder.parent.parent) as spool,
    ):
        splits = Splits(metadata, options.joints, len(experiment.episodes), spool, marks)
        records_of = {"train": splits.train(made), "validation": splits.validation()}
        storing.write(folder, records_of, lambda: splits.metadata)
        first = next(_timelines(registered, [experiment.episodes[0].index]))
        shown = np.array(splits.shown)[at_most(len(splits.shown), preview.VIEWS)]
        preview.save(folder / preview.FILE, next(first.frames([0])), shown, metadata)
    return f"{name}:{folder.name}", splits.metadata
