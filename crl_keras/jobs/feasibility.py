"""Whether a run can be made as it is set. Nothing here imports TensorFlow, so it is quick."""

from __future__ import annotations

import json
import os
import re

from crl_keras import files
from crl_keras.data import ingested, schema
from crl_keras.errors import InputError
from crl_keras.settings import FACTS, Placement, Settings, flag_files
from crl_keras.sources.simulator import simulated
from crl_keras.training import sizes


def described(settings: Settings) -> schema.Metadata:
    """The run's dataset, which need not have been built."""
    if settings.ingested:
        return ingested.find(files.data_folder(settings.placement.data_dir), settings.dataset)[1]
    return simulated.REGIMES[settings.dataset].metadata(settings.data)


def check(settings: Settings, replicas: int = 0, metadata: schema.Metadata | None = None) -> None:
    """`replicas` is their number, once the devices are known."""
    check_placement(settings.placement)
    replicas = replicas or settings.placement.replicas or 1
    metadata = metadata or described(settings)
    if metadata.design.name != settings.design.name:
        raise InputError(
            f"The dataset {settings.dataset} is {metadata.design.name}, and these settings are for "
            f"{settings.design.name} data. Choose it with --regime."
        )
    if metadata.vectors and settings.networks.architecture != "plain":
        raise InputError("Vectors need the architecture `plain`.")
    if settings.networks.architecture == "paper" and metadata.image_size[:2] != (128, 128):
        raise InputError("The paper's networks need views of 128 x 128. Choose another --preset.")
    if settings.knowledge.facts not in metadata.facts:
        raise InputError(
            f"--method={settings.method} needs to know {FACTS[settings.knowledge.facts]}, and "
            "this dataset does not say. It supports "
            f"{', '.join(flag_files.methods_seeing(metadata.facts))}."
        )
    sizes.known_active_size(settings, metadata)
    for phase in settings.phases:
        size, clip = sizes.poses_a_step(phase, metadata), phase.schedule.clip
        if size == 0 or size % (replicas * clip):
            clips = f" in clips of {clip} frames" if clip > 1 else ""
            raise InputError(
                f"--{phase.name}_batch_size gives {size} poses a step, which do not divide "
                f"evenly among {replicas} replica(s){clips}."
            )


def check_placement(placement: Placement) -> None:
    if placement.replicas and placement.strategy != "mirrored":
        raise InputError("--replicas has no effect without --strategy=mirrored.")
    if placement.strategy == "tpu" and placement.xla == "off":
        raise InputError("--xla=off cannot be met: a TPU runs compiled steps only.")
    if placement.strategy == "multi_worker":
        _check_tf_config()


def _check_tf_config() -> None:
    """TensorFlow would train alone, or wait for ever, on most mistakes in it."""
    try:
        config = json.loads(os.environ["TF_CONFIG"])
        jobs, task = config["cluster"], config["task"]
        addresses = [address for job in jobs.values() for address in job]
        valid = (
            jobs.keys() <= {"chief", "worker"}
            and len(jobs.get("chief", ())) <= 1
            and task["index"] in range(len(jobs[task["type"]]))
            and len(set(addresses)) == len(addresses)
            and all(re.fullmatch(".+:[0-9]+", address) for address in addresses)
        )
    except (AttributeError, KeyError, TypeError, ValueError):
        valid = False
    if not valid:
        raise InputError(
            "--strategy=multi_worker needs TF_CONFIG to list every worker and name this one, as in "
            '{"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}.'
        )
