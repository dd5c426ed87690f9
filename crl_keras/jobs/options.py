"""From the flags of `train` to a run's settings and name. Nothing here imports TensorFlow."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Sequence

from crl_keras import files, settings
from crl_keras.data import ingested, schema
from crl_keras.errors import InputError
from crl_keras.settings import flag_files


def resolve(arguments: Sequence[str]) -> settings.Settings:
    """The settings that `python -m crl_keras.train ARGUMENTS` runs with."""
    given = flag_files.parse(flag_files.training_flags(), arguments)
    if given.regime != settings.OWN and given.dataset in {"", *ingested.simulated()}:
        return flag_files.to_settings(flag_files.layered(arguments), given)
    if given["regime"].present and given.regime != settings.OWN:
        raise InputError(f"--regime={given.regime} has a dataset of its own. Leave it out.")
    name, own = ingested.find(files.data_folder(given.data_dir), given.dataset)
    return for_own([*arguments, f"--dataset={name}"], own)


def for_own(arguments: Sequence[str], metadata: schema.Metadata) -> settings.Settings:
    """The same, for data that is not the simulator's."""
    given = flag_files.parse(flag_files.training_flags(), arguments)
    adjusted = functools.partial(ingested.flags, metadata)
    values = flag_files.layered(arguments, ingested.choices(metadata), adjusted)
    return flag_files.to_settings(values, given, metadata.checksum)


def run_name(run: settings.Settings) -> str:
    """Such as `causal_quick_guided_seed0`, with a digest if any other flag was changed."""
    data = ingested.title(run.dataset) if run.ingested else run.regime
    name = f"{data}_{run.preset}_{run.method}_seed{run.seed}"
    named = [f"--{flag}={run.flags[flag]}" for flag in (*flag_files.LAYERS, "seed")]
    own = [f"--dataset={run.dataset}", f"--data_dir={run.placement.data_dir}"]
    plain = resolve(named + own if run.ingested else named)
    if plain.flags == run.flags:
        return name
    return f"{name}_{hashlib.sha256(flag_files.flag_file(run.flags).encode()).hexdigest()[:8]}"
