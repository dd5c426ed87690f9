"""Scores a trained run on its dataset, and writes metrics.json and report.html again.

python -m crl_keras.evaluate --model_dir=RUN
"""

from __future__ import annotations

from collections.abc import Sequence

from absl import flags

from crl_keras import command_line, folders
from crl_keras.errors import InputError
from crl_keras.run_folder import RunFolder


def _flags() -> flags.FlagValues:
    values = flags.FlagValues()
    flags.DEFINE_string("model_dir", "", "The run folder.", values)
    flags.DEFINE_string(
        "data_dir", "", "Holds the datasets. Default: where training found it.", values
    )
    flags.DEFINE_string("output_dir", "", "Takes the results. Default: the run folder.", values)
    return values


def main(arguments: Sequence[str]) -> None:
    values = command_line.parse(_flags(), arguments)
    if not values.model_dir:
        raise InputError("Name the run with --model_dir.")
    run = RunFolder(values.model_dir)
    output_dir = folders.local(values.output_dir or run.path, "output folder")
    if output_dir.resolve() != run.path.resolve() and (output_dir / "run.json").exists():
        raise InputError(
            f"--output_dir={output_dir} holds another run, which is never overwritten."
        )
    folders.require_writable(output_dir, "output folder")
    data_dir = folders.local(values.data_dir or run.record.data_dir, "data folder")
    if not (data_dir / run.record.dataset).is_dir():
        raise InputError(
            f"The run's dataset, {run.record.dataset}, is missing from {data_dir}. Give its place "
            "with --data_dir, or build it again as docs/datasets.md shows."
        )

    command_line.start_tensorflow(run.record.flags)
    from crl_keras.data import reading
    from crl_keras.evaluation import results

    pipeline = run.pipeline()
    dataset = reading.Dataset(data_dir / run.record.dataset)
    dataset.verify()
    print(results.summary(results.write(run, pipeline, dataset, output_dir), output_dir))


if __name__ == "__main__":
    command_line.run(main, __doc__, _flags())
