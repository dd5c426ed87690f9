"""Experiments of a user's own: a sweep of any flag, and the baselines on their dataset."""

from __future__ import annotations

import dataclasses
import re

from crl_keras.data import schema
from crl_keras.errors import InputError
from crl_keras.jobs.experiments.catalogue import EXPERIMENTS
from crl_keras.jobs.experiments.spec import Experiment, Model, Row
from crl_keras.settings import Settings


def sweep(typed: str) -> tuple[str, Experiment]:
    """Its name, and itself, from `FLAG=VALUE,VALUE`."""
    if not (match := re.fullmatch(r"-*(\w+)=(.+)", typed)):
        raise InputError(f"--sweep is written as in --sweep=sparsity_weight=0,1,10; got {typed!r}.")
    flag, values = match[1], dict.fromkeys(match[2].split(","))
    rows = tuple(Row(f"{flag} {value}", Model({flag: value}, every_seed=True)) for value in values)
    quantities = ("mcc", "r2", "mse", "head mcc", "mcc_per_joint")
    return f"sweep_{flag}", Experiment(f"Each value of --{flag}", "scores", rows, quantities)


def for_own(
    chosen: dict[str, Experiment], settings: Settings, metadata: schema.Metadata
) -> dict[str, Experiment]:
    """The same experiments, with the rows that suit an ingested dataset, each on every seed."""
    if metadata.simulated or "joints" not in metadata.optional_columns:
        raise InputError(
            f"{settings.dataset} was not ingested with --truth, so nothing can be scored on it."
        )
    for name in chosen.keys() & EXPERIMENTS.keys() - {"baselines"}:
        raise InputError(
            f"{name} needs the simulator's data. --dataset takes baselines and --sweep."
        )

    def adapted(experiment: Experiment) -> Experiment:
        rows = []
        for row in experiment.rows:
            flags = {name: value for name, value in row.model.flags.items() if name != "regime"}
            if not (
                metadata.design.moving
                and (flags.get("method") or row.model.baseline == "contrastive")
            ):
                model = dataclasses.replace(row.model, flags=flags, every_seed=True)
                rows.append(dataclasses.replace(row, model=model, paper=""))
        return dataclasses.replace(experiment, rows=tuple(rows))

    return {name: adapted(experiment) for name, experiment in chosen.items()}
