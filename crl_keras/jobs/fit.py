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
from crl_keras.data import arrays, schema
from crl_keras.errors import InputError
from crl_keras.inference.estimator import Estimator
from crl_keras.jobs import feasibility, options
from crl_keras.runs.run_folder import RunFolder
from crl_keras.settings import Settings, flag_files
from crl_keras.training import cluster as clusters
from crl_keras.training import stages
from crl_keras.trust import assessment


def settings_for(metadata: schema.Metadata, typed: Mapping[str, Any]) -> Settings:
    """Those that `train` would give such a dataset, with these flags."""
    arguments = flag_files.flag_file(typed).splitlines()
    return options.for_own(arguments, metadata)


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
    settings: Settings,
) -> Estimator:
    """Trains in a scratch folder, which lasts as long as the estimator."""
    architecture, cluster = settings.networks.architecture, clusters.choose(settings.placement)
    if encoder is not None and architecture != "plain":
        raise InputError("An encoder of your own needs the architecture `plain`.")
    feasibility.check(settings, cluster.replicas, data.metadata)
    chosen = (
        arrays.encoder(architecture, data.metadata) if encoder is None else "The encoder is yours."
    )
    print(cluster.announcement(), chosen, file=sys.stderr)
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
