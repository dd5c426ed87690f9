"""A whole run: the dataset, the three stages, and the results."""

from __future__ import annotations

import pathlib
import platform
import sys
from typing import Any

import joblib
import tensorflow as tf

from crl_keras import folders
from crl_keras.data import catalogue, ingested, reading
from crl_keras.errors import InputError
from crl_keras.evaluation import results
from crl_keras.run_folder import RunFolder
from crl_keras.settings import Settings
from crl_keras.training import inputs, loop, stages


def hardware() -> str:
    gpus = [
        tf.config.experimental.get_device_details(gpu).get("device_name", "GPU")
        for gpu in tf.config.list_physical_devices("GPU")
    ]
    return ", ".join([f"{joblib.cpu_count()} {platform.machine()} CPU cores", *gpus])


def run(
    settings: Settings,
    path: pathlib.Path,
    encoded: dict[str, stages.Tables] | None = None,
    report: bool = True,
) -> dict[str, Any]:
    """Trains into the run folder `path`, and returns the contents of its metrics.json.

    Passing one dictionary as `encoded` to several runs lets them share AE1's features.
    """
    placement = settings.placement
    source = RunFolder(placement.reuse_from) if placement.reuse_from else None
    strategy = loop.choose_strategy(placement.strategy)
    # Everything that can be refused is, before minutes go into the data.
    metadata = settings.ingested or catalogue.builder_class(settings.dataset).REGIME.metadata(
        settings.data
    )
    if metadata.design != settings.design:
        raise InputError(
            f"The dataset {settings.dataset} is {metadata.design}, and these settings are for "
            f"{settings.design} data. Choose it with --regime."
        )
    if settings.networks.architecture == "paper" and metadata.image_size[:2] != (128, 128):
        raise InputError("The paper's networks need views of 128 x 128. Choose another --preset.")
    inputs.check_facts(settings.method, settings.knowledge, metadata)
    stages.known_active_size(settings, metadata)
    for phase in settings.phases:
        loop.check_divisible(phase, stages.poses_a_step(phase, metadata), strategy)

    data_dir = folders.data_folder(placement.data_dir)
    if settings.ingested:
        identity = ingested.identity(settings.dataset)
        dataset = reading.Dataset(data_dir / identity)
        print(*ingested.diagnosis(metadata), sep="\n", file=sys.stderr)
    else:
        identity = catalogue.identity(settings.dataset, settings.data)
        dataset = catalogue.ensure(settings.dataset, settings.data, data_dir, placement.workers)
    dataset.verify()
    with RunFolder.training(
        path, settings, identity, data_dir, dataset.metadata, hardware()
    ) as folder:
        if source:
            shared = ", ".join(folder.reuse(source)) or "no stage, since the settings differ,"
            print(f"Reusing {shared} from {source.path}", file=sys.stderr)
        pipeline = stages.Trainer(settings, dataset, folder, strategy, encoded).run()
        scores = results.write(folder, pipeline, dataset, path, report)
        folder.finish()
    return scores
