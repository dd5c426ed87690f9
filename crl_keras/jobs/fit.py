"""`crl_keras.fit`: the pipeline of `train`, on a caller's arrays."""

from __future__ import annotations

import contextlib
import functools
import random
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from crl_keras import files
from crl_keras.data import arrays, images, ingested
from crl_keras.errors import InputError
from crl_keras.inference.estimator import Estimator
from crl_keras.jobs import feasibility
from crl_keras.runs.run_folder import RunFolder
from crl_keras.settings import MOVING, Settings, flag_files
from crl_keras.training import cluster as clusters
from crl_keras.training import stages
from crl_keras.trust import assessment

# The share of the preset's steps that each phase takes on plain data, which is far easier than
# the benchmark's.
_SHORTER = {"ae1": 0.4, "ldr": 0.4, "warm_start": 0.5, "ae2": 0.15}


def dataset(
    x: Any, environment: Any, side: Any, episode: Any, direction: Any, commands: Any
) -> arrays.Arrays:
    labels = {"environment": environment, "side": side, "episode": episode, "direction": direction}
    given = {name for name, value in labels.items() if value is not None}
    if commands is not None and given <= {"episode"}:
        return arrays.logged(x, commands, episode)
    if commands is None and given - {"direction"} == {"episode", "environment"}:
        return arrays.episodes(x, episode, environment, direction)
    if commands is None and given - {"side"} == {"environment"}:
        return arrays.stills(x, environment, side)
    raise InputError(
        "Give `environment`, and `side` if its interventions are paired; or `environment` and "
        "`episode`, and any `direction`; or `commands`, and any `episode`."
    )


def _architecture(data: arrays.Arrays) -> tuple[str, str]:
    """The one that suits the data, and why."""
    metadata = data.metadata
    if len(metadata.image_size) == 1:
        return "plain", "a perceptron, since x holds vectors"
    *sides, channels = metadata.image_size
    sample = images.coarse(next(data.frames("validation", ["views"]))["views"]).astype(np.int16)
    still = np.mean(np.abs(sample - np.median(sample, axis=0)) > images.CHANGE) < 0.1
    if still and min(sides) >= 96 and not any(side % 8 for side in sides) and not metadata.hard:
        if channels == 1:
            return "compact", "the compact one, since the images are grey with a still background"
        if metadata.design in MOVING:
            return "pretrained", "the pretrained one, since x is colour video from still cameras"
    return "plain", "a small convolutional network, which needs no still background"


def _settings(data: arrays.Arrays, architecture: str, typed: Mapping[str, Any]) -> Settings:
    metadata, arguments = data.metadata, flag_files.flag_file(typed).splitlines()

    def adjusted(laid: Mapping[str, Any]) -> list[str]:
        found = ingested.flags(metadata, laid)
        if laid["architecture"] != "plain":
            return found
        steps = {phase: laid[f"{phase}_steps"] for phase in _SHORTER}
        shorter = [
            f"--{p}_steps={max(round(_SHORTER[p] * n), min(n, 40))}" for p, n in steps.items()
        ]
        images_a_step = 512 if len(metadata.image_size) == 1 else 192 * len(metadata.cameras)
        return [*found, *shorter, f"--ae1_batch_size={images_a_step}"]

    first = [*ingested.choices(metadata), f"--architecture={architecture}"]
    given = flag_files.parse(flag_files.training_flags(), arguments)
    return flag_files.to_settings(flag_files.layered(arguments, first, adjusted), given, checksum=0)


@contextlib.contextmanager
def _seeds_kept() -> Iterator[None]:
    """Keras seeds new networks through the process's own generators."""
    python, numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    unset = tf.compat.v1.random.get_seed(None) == (None, None)
    seed = None if unset else tf.compat.v1.random.get_seed(0)[0]
    try:
        yield
    finally:
        tf.random.set_seed(seed)
        random.setstate(python)
        np.random.set_state(numpy)  # noqa: NPY002


def fit(
    data: arrays.Arrays,
    encoder: keras.Model | None,
    terms: Sequence[Callable[..., Any]],
    typed: Mapping[str, Any],
) -> Estimator:
    """Trains in a scratch folder, which lasts as long as the estimator."""
    architecture, reason = ("plain", "your own") if encoder is not None else _architecture(data)
    settings = _settings(data, architecture, typed)
    if settings.networks.architecture != architecture:
        if encoder is not None or len(data.metadata.image_size) == 1:
            raise InputError("Vectors, and an encoder of your own, need the architecture `plain`.")
        reason = f"that of `{settings.networks.architecture}`, as asked"
    cluster = clusters.choose(settings.placement)
    feasibility.check(settings, cluster.replicas, data.metadata)
    print(f"{cluster.announcement()} The encoder is {reason}.", file=sys.stderr)
    own = stages.Own(encoder, terms)
    with contextlib.ExitStack() as stack:
        path = stack.enter_context(files.scratch()) / "run"
        opening = functools.partial(RunFolder.training, path, settings, "arrays", data.metadata)
        with _seeds_kept(), cluster.explained(), opening(cluster.hardware()) as folder:
            trainer = stages.Trainer(settings, data, folder, cluster, assessment.assess, own=own)
            pipeline = trainer.run()
            folder.finish()
        estimator = Estimator(RunFolder(path), pipeline=pipeline)
        weakref.finalize(estimator, stack.pop_all().close)
    return estimator
