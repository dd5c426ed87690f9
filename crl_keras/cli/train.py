"""Builds the data if it is missing, trains AE1, the LDR and AE2, and evaluates them.

    python -m crl_keras.train --regime=assumption_matched

The regime, the preset and the method are files in flags/. They apply in that order, and the command
line wins over all three. Repeating an interrupted command goes on from its last checkpoint.
"""

from __future__ import annotations

from collections.abc import Sequence

from crl_keras import files, runtime
from crl_keras.cli import command_line
from crl_keras.jobs import options
from crl_keras.runs import run_folder
from crl_keras.settings import flag_files


def main(arguments: Sequence[str]) -> None:
    settings = options.resolve(arguments)
    placement = settings.placement
    path = files.path(placement.model_dir or f"runs/{options.run_name(settings)}")
    # Imported here so that `--help` waits for none of it.
    from crl_keras.jobs import feasibility

    feasibility.check(settings)
    # Among several workers the chief checks this, once the others can hear its answer.
    if placement.strategy != "multi_worker":
        run_folder.check_available(path, settings)
    if not (data_dir := files.data_folder(placement.data_dir)).is_dir():
        files.require_writable(data_dir, "data folder")

    runtime.start(settings.flags)
    from crl_keras.jobs import job, results

    print(results.summary(job.run(settings, path, compile_it=True), path))


def start() -> None:
    groups = {
        "What to train on, one of": "dataset regime",
        "How to train": "preset method architecture seed",
        "Where": "model_dir data_dir strategy",
    }
    command_line.run(main, __doc__, flag_files.training_flags(), groups)
