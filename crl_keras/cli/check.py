"""Checks in about a minute that training on this hardware computes what it does on one CPU.

    python -m crl_keras.check [--strategy=tpu] [--precision=bfloat16]

It renders a few poses, or reads your own --dataset, takes two steps of every phase in both places,
and compares the gradients.
"""

from __future__ import annotations

import json
from collections.abc import Sequence

from absl import flags

from crl_keras import files, runtime
from crl_keras.cli import command_line
from crl_keras.errors import TrainingError
from crl_keras.jobs import options
from crl_keras.settings import flag_files

_PASSED_ON = ("regime", "dataset", "data_dir", "method", "precision", "strategy", "replicas", "xla")
_SMALL = ("--preset=smoke", "--workers=1", "--ae1_optimizer=muon")
# Accelerators round the inputs of their products, in float32 too. A real fault is off by more.
_TOLERANCE = 0.25


def _flags() -> flags.FlagValues:
    return command_line.borrow(flags.FlagValues(), *_PASSED_ON)


def main(arguments: Sequence[str]) -> None:
    values = flag_files.parse(_flags(), arguments)
    with files.scratch() as data_dir:
        rendered = ["--test_poses=4", f"--data_dir={data_dir}"]
        typed = command_line.typed(values, _PASSED_ON)
        settings = options.resolve([*_SMALL, *rendered * (not values.dataset), *typed])
        from crl_keras.jobs import feasibility

        feasibility.check(settings)
        runtime.start(settings.flags)
        from crl_keras.jobs import comparison, job
        from crl_keras.training import cluster as clusters

        cluster = clusters.choose(settings.placement)
        feasibility.check(settings, cluster.replicas)
        with cluster.explained():
            dataset = job.open_dataset(settings, cluster)
            found = comparison.gradients(settings, dataset, cluster)

            def compare() -> bytes:
                expected = comparison.reference(settings, dataset)
                return json.dumps(comparison.errors(found, expected)).encode()

            errors = json.loads(cluster.from_chief(compare))
    print(f"{cluster.announcement()} {values.precision}; XLA {'on' if cluster.xla else 'off'}.")
    for phase, error in errors.items():
        print(f"  {phase:12} gradient off by {error:.3%}")
    if wrong := [phase for phase, error in errors.items() if not error < _TOLERANCE]:
        raise TrainingError(f"The gradient of phase {wrong[0]} is wrong on this hardware.")
    if any(map(runtime.tensorflow().config.list_physical_devices, ("GPU", "TPU"))):
        print("Passed.")
    else:
        print("No accelerator was found, so none was checked. These settings agree on the CPU.")


def start() -> None:
    command_line.run(main, __doc__, _flags())
