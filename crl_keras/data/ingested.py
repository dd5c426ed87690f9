"""Where `ingest` keeps datasets, and what follows from one. Nothing here imports TensorFlow.

A dataset is the folder `NAME/N.0.0` of a data folder. Ingesting a name again adds a version.
"""

from __future__ import annotations

import json
import math
import pkgutil
import re
from collections.abc import Mapping
from typing import Any

import tfds_builders
from crl_keras import files
from crl_keras.data import schema
from crl_keras.errors import InputError
from crl_keras.settings import OWN

# The frames for which the presets' schedules were chosen, and the least share of those that is run.
_USUAL_FRAMES, _SHORTEST = 130_000, 0.05
# Latent coordinates, beside the active ones, for whatever else changes in the pictures.
_NUISANCE = 10
# The share of the preset's steps that each phase takes under the architecture `plain`.
_PLAIN_STEPS = {"ae1": 0.4, "ldr": 0.4, "warm_start": 0.5, "ae2": 0.15}


def simulated() -> list[str]:
    """The names of the simulator's datasets."""
    return sorted(module.name for module in pkgutil.iter_modules(tfds_builders.__path__))


def check_name(name: str) -> None:
    if not re.fullmatch("[a-z][a-z0-9_]{0,63}", name):
        raise InputError(
            f"{name!r} cannot name a TFDS dataset. Use a to z, digits and _, as in my_arm."
        )
    if name in simulated():
        raise InputError(f"{name} is one of the simulator's datasets. Choose another name.")


def versions(data_dir: files.Path, name: str) -> list[int]:
    whole = filter(files.has_dataset, files.entries(data_dir / name))
    found = (re.fullmatch(r"([0-9]+)\.0\.0", path.name) for path in whole)
    return sorted(int(match[1]) for match in found if match)


def identity(dataset: str) -> str:
    """The place of `NAME:VERSION` in a data folder."""
    return dataset.replace(":", "/")


def title(dataset: str) -> str:
    """`my_arm` for its first version, and then `my_arm_v2`."""
    name, version = dataset.removesuffix(".0.0").split(":")
    return name if version == "1" else f"{name}_v{version}"


def find(data_dir: files.Path, dataset: str) -> tuple[str, schema.Metadata]:
    """`NAME:VERSION`, which is the latest unless `dataset` gives one, and its description."""
    if not dataset:
        raise InputError("Name the dataset that `ingest` wrote with --dataset.")
    name, _, version = dataset.partition(":")
    check_name(name)
    known = [f"{number}.0.0" for number in versions(data_dir, name)]
    if not known:
        raise InputError(
            f"There is no dataset {name!r} in {data_dir}. Write it with `ingest`, or give its "
            "place with --data_dir."
        )
    if version and version not in known:
        raise InputError(f"{name} has no version {version}; it has {', '.join(known)}.")
    dataset = f"{name}:{version or known[-1]}"
    file = data_dir / identity(dataset) / "metadata.json"
    try:
        return dataset, schema.Metadata.from_json(json.loads(file.read_bytes()))
    except (OSError, AttributeError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{file} is missing, damaged or not from `ingest`: {error}") from error


def choices(metadata: schema.Metadata) -> list[str]:
    """The flags that come before every flag file: what suits this kind of data."""
    colour = metadata.image_size[-1] == 3
    return [
        f"--regime={OWN}",
        f"--design={metadata.design.name}",
        *["--method=directed"] * ("directions" in metadata.facts),
        f"--architecture={metadata.architecture or ('pretrained' if colour else 'compact')}",
    ]


def flags(metadata: schema.Metadata, preset: Mapping[str, Any]) -> list[str]:
    """What a dataset's size changes in the flags of its `preset` and method.

    Less data takes fewer and smaller steps: AE1 would only learn it by heart.
    """
    share = min(max(metadata.training_frames / _USUAL_FRAMES, _SHORTEST**2), 1) ** 0.5
    steps = {name: preset[name] for name in ("ae1_steps", "harden_steps")}
    found = [f"--{name}={max(round(share * n), min(n, 40))}" for name, n in steps.items()]
    # In whole clips for two cameras and eight replicas.
    batch = preset["ae1_batch_size"]
    found.append(f"--ae1_batch_size={min(48 * math.ceil(batch * share**0.5 / 48), batch)}")
    if preset["architecture"] == "plain":
        for phase, part in _PLAIN_STEPS.items():
            usual = preset[f"{phase}_steps"]
            found.append(f"--{phase}_steps={max(round(part * usual), min(usual, 40))}")
        found.append(f"--ae1_batch_size={192 * len(metadata.cameras)}")
    if metadata.vectors:
        # A perceptron's steps are cheap, and it soon learns the environments' noise by heart.
        found += [f"--ae1_steps={steps['ae1_steps']}", f"--ae1_batch_size={batch // 48 * 48}"]
        found += ["--ae1_learning_rate=0.01", "--ae1_weight_decay=0.2"]
    if metadata.distances:
        # A sum of signs drifts from the angle within seconds. A sum of distances does not.
        found += [f"--ae1_window={6 * preset['ae1_window']}", "--speed_spread=0"]
    if metadata.design.staged and preset["method"] == "guided":
        # A short calibration cannot undo Eq. 10's mixing, so the block is held as under `directed`.
        found += [
            f"--ae2_terms={','.join(preset['ae2_terms'])},encoder_fit",
            "--encoder_fit_weight=300",
        ]
    if not metadata.design.elementwise:
        found.append(f"--latent_size={len(metadata.contrasts) + _NUISANCE}")
    return found


def diagnosis(metadata: schema.Metadata) -> list[str]:
    """What `ingest` found, as lines for the terminal."""
    lines = [f"Note: {note}" for note in metadata.notes]
    if not metadata.problems:
        return [*lines, "Nothing was found that keeps this data from identifying the joints."]
    problems = (f"  - {problem}" for problem in metadata.problems)
    return [*lines, "The joints are not identifiable from this data.", *problems]
