"""Scores a trained run on its dataset, and writes metrics.json and report.html again.

python -m crl_keras.evaluate --model_dir=RUN
"""

from __future__ import annotations

import functools
import pathlib
import re
from collections.abc import Sequence

from absl import flags

from crl_keras import files, runtime
from crl_keras.cli import command_line
from crl_keras.errors import InputError
from crl_keras.runs.run_folder import RunFolder
from crl_keras.settings import flag_files

# How the files that this command writes begin.
_OURS = {
    "metrics.json": rb'\{\s*"format_version": [0-9]+,\s*"regime"',
    "report.html": rb"(?s)<!doctype html>.{,200}<title>crl-keras: ",
}


def _begins(start: bytes, path: pathlib.Path) -> bool:
    return path.is_file() and bool(re.match(start, path.read_bytes()))


def _flags() -> flags.FlagValues:
    values = flags.FlagValues()
    flags.DEFINE_string("model_dir", "", "The run folder.", values)
    flags.DEFINE_string(
        "data_dir", "", "Holds the datasets. Default: where training found it.", values
    )
    flags.DEFINE_string("output_dir", "", "Takes the results. Default: the run folder.", values)
    return values


def main(arguments: Sequence[str]) -> None:
    values = flag_files.parse(_flags(), arguments)
    command_line.require(values, "model_dir")
    run = RunFolder(values.model_dir)
    output_dir = files.path(values.output_dir or run.path)
    if output_dir.resolve() != run.path.resolve() and (output_dir / "run.json").exists():
        raise InputError(
            f"--output_dir={output_dir} holds another run, which is never overwritten."
        )
    for name, start in _OURS.items():
        files.output(str(output_dir / name), "--output_dir", functools.partial(_begins, start))
    data_dir = files.path(values.data_dir or run.record.data_dir)
    if not files.has_dataset(data_dir / run.record.dataset):
        raise InputError(
            f"The run's dataset, {run.record.dataset}, is missing from {data_dir}. Give its place "
            "with --data_dir, or build it again as docs/datasets.md shows."
        )

    runtime.start(run.record.flags)
    from crl_keras.data import reading
    from crl_keras.jobs import results

    pipeline = run.pipeline()
    dataset = reading.Dataset(data_dir / run.record.dataset)
    if dataset.metadata != run.record.metadata or not dataset.is_at(run.record.dataset):
        raise InputError(f"{dataset.folder} is not the dataset that {run.path} was trained on.")
    dataset.verify()
    print(results.summary(results.write(run, pipeline, dataset, output_dir), output_dir))


def start() -> None:
    command_line.run(main, __doc__, _flags())
