"""Regenerates a table or figure of the paper, or one of ours, as HTML and CSV.

    python -m crl_keras.reproduce --list
    python -m crl_keras.reproduce --experiment=table1,figure9 --preset=quick
    python -m crl_keras.reproduce --experiment=all

Runs are kept and shared, stage by stage. Repeating an interrupted command goes on from there.
"""

from __future__ import annotations

import difflib
import sys
from collections.abc import Sequence

from absl import flags

from crl_keras import files, runtime
from crl_keras.cli import command_line
from crl_keras.errors import InputError
from crl_keras.jobs import options
from crl_keras.jobs.experiments.catalogue import EXPERIMENTS
from crl_keras.runtime import console
from crl_keras.settings import flag_files

# The flags of `train` that apply to every run.
_PASSED_ON = (
    "preset",
    "method",
    "precision",
    "data_dir",
    "strategy",
    "replicas",
    "xla",
    "workers",
    "checkpoint_seconds",
)


def _flags() -> flags.FlagValues:
    values = flags.FlagValues()
    flags.DEFINE_list("experiment", [], "Names from --list, or `all`.", values)
    flags.DEFINE_bool("list", False, "Lists the experiments.", values)
    flags.DEFINE_list("seeds", "0,1,2", "Headlines take all (0,1,2); other rows the first.", values)
    flags.DEFINE_string("output_dir", "", "Takes the results. Default: results/PRESET.", values)
    flags.DEFINE_string("runs_dir", "runs", "Holds the runs. Default: runs/, like train.", values)
    return command_line.borrow(values, *_PASSED_ON)


def _chosen(typed: Sequence[str]) -> list[str]:
    names = [name.lower().replace(" ", "") for name in typed]
    if not names:
        raise InputError("Name an experiment with --experiment. --list shows them.")
    for name in names:
        if name not in {*EXPERIMENTS, "all"}:
            close = difflib.get_close_matches(name, EXPERIMENTS, n=1)
            hint = f"Did you mean {close[0]}? " if close else ""
            raise InputError(f"There is no experiment {name!r}. {hint}--list shows them.")
    return list(EXPERIMENTS if "all" in names else dict.fromkeys(names))


def main(arguments: Sequence[str]) -> None:
    values = flag_files.parse(_flags(), arguments)
    if values.list:
        print("\n".join(f"{name:14} {entry.title}" for name, entry in EXPERIMENTS.items()))
        return
    names = _chosen(values.experiment)
    passed = command_line.typed(values, _PASSED_ON)
    runs = [options.resolve([*passed, f"--seed={seed}"]) for seed in values.seeds]
    if not runs:
        raise InputError("--seeds must list at least one seed.")
    if values.strategy == "multi_worker":
        raise InputError(
            "`reproduce` runs on one machine. Use `train` for --strategy=multi_worker."
        )
    from crl_keras.jobs import feasibility

    feasibility.check_placement(runs[0].placement)
    preset = runs[0].preset + (f"_{values.method}" if values["method"].present else "")
    preset += f"_{values.precision}" if values.precision != "float32" else ""
    output_dir = files.path(values.output_dir or f"results/{preset}")
    runs_dir = files.path(values.runs_dir)
    files.require_writable(output_dir, "output folder")
    files.require_writable(runs_dir, "folder of runs")

    runtime.start(runs[0].flags, baselines=True)
    from crl_keras.jobs.experiments import results, workspace

    work = workspace.Workspace(passed, list(dict.fromkeys(run.seed for run in runs)), runs_dir)
    with console.progress("Reproducing", len(names), "experiments") as bar:
        for name in names:
            bar.write(str(results.write(name, EXPERIMENTS[name], work, output_dir)), sys.stdout)
            bar.update()


def start() -> None:
    command_line.run(main, __doc__, _flags())
