"""Renders a split shard by shard, so that a build holds little and an interruption loses little."""

from __future__ import annotations

import contextlib
import warnings
from typing import Any

import joblib
import tensorflow_datasets as tfds

from crl_keras import files
from crl_keras.data.shards import described, write_file
from crl_keras.runtime import console
from crl_keras.sources.simulator import regime

# A few seconds of work.
RECORDS_A_SHARD = 250


def write(
    split: regime.Split,
    info: tfds.core.DatasetInfo,
    template: Any,
    folder: files.Path,
    workers: int,
) -> tfds.core.SplitInfo:
    """Writes the shards that `folder` lacks, under the names that TFDS's `template` gives."""
    starts = range(0, split.records, RECORDS_A_SHARD)
    shards = {
        folder / name: range(split.records)[start : start + RECORDS_A_SHARD]
        for name, start in zip(template.sharded_filenames(len(starts)), starts, strict=True)
    }
    missing = {file: indices for file, indices in shards.items() if not file.exists()}
    jobs = (joblib.delayed(split.record)(i) for indices in missing.values() for i in indices)
    done = split.records - sum(map(len, missing.values()))
    with (
        # joblib warns of the jobs that an interruption cancels.
        warnings.catch_warnings(action="ignore", category=UserWarning),
        contextlib.closing(joblib.Parallel(workers, return_as="generator")(jobs)) as records,
        console.progress(f"Rendering {split.name}", split.records, "records", done) as bar,
    ):
        for file, indices in missing.items():
            made = []
            for _, record in zip(indices, records, strict=False):
                made.append(record)
                bar.update()
            write_file(info, file, made)
    return described(template, {file: len(indices) for file, indices in shards.items()})
