"""Regenerates a table or figure of the paper, or one of ours, as HTML and CSV.

    python -m crl_keras.reproduce --list
    python -m crl_keras.reproduce --experiment=table1,figure9 --preset=quick
    python -m crl_keras.reproduce --experiment=all
    python -m crl_keras.reproduce --dataset=mine --experiment=baselines --sweep=width=64,128

Runs are kept and shared, stage by stage. Repeating an interrupted command goes on from there.
"""

from __future__ import annotations

import difflib
import sys
from collections.abc import Sequence

from absl import flags

from crl_keras import files, runtime
from crl_keras.cli import command_line
from crl_keras.data import ingested
from crl_keras.errors import InputError
from crl_keras.jobs import options
from crl_keras.jobs.experiments import adapting
from crl_keras.jobs.experiments.catalogue import EXPERIMENTS
from crl_keras.runtime import console
from crl_keras.settings import flag_files

# The flags of `train` that apply to every run.
_PASSED_ON = (
    "dataset",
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
    doc = "FLAG=VALUE,VALUE: a run with each value of a flag of `train`, on every seed."
    flags.DEFINE_multi_string("sweep", [], doc, values)
    flags.DEFINE_bool("list", False, "Lists the experiments.", values)
    flags.DEFINE_list("seeds", "0,1,2", "Headlines take all (0,1,2); other rows the first.", values)
    flags.DEFINE_string("output_dir", "", "Takes the results. Default: results/PRESET.", values)
    flags.DEFINE_string("runs_dir", "runs", "Holds the runs. Default: runs/, like train.", values)
    return command_line.borrow(values, *_PASSED_ON)


def _chosen(typed: Sequence[str]) -> list[str]:
    names = [name.lower().replace(" ", "") for name in typed]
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
    chosen = {name: EXPERIMENTS[name] for name in _chosen(values.experiment)}
    chosen |= dict(map(adapting.sweep, values.sweep))
    if not chosen:
        raise InputError("Name an experiment with --experiment. --list shows them.")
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
    preset = runs[0].preset
    if values.dataset:
        chosen = adapting.for_own(chosen, runs[0], feasibility.described(runs[0]))
        passed.append(f"--dataset={runs[0].dataset}")
        preset = f"{ingested.title(runs[0].dataset)}_{preset}"
    for row in (row for name in chosen if name not in EXPERIMENTS for row in chosen[name].rows):
        options.resolve([*passed, *(f"--{n}={value}" for n, value in row.model.flags.items())])
    preset += f"_{values.method}" if values["method"].present else ""
    preset += f"_{values.precision}" if values.precision != "float32" else ""
    output_dir = files.path(values.output_dir or f"results/{preset}")
    runs_dir = files.path(values.runs_dir)
    files.require_writable(output_dir, "output folder")
    files.require_writable(runs_dir, "folder of runs")

    runtime.start(runs[0].flags, baselines=True)
    from crl_keras.jobs.experiments import results, workspace

    work = workspace.Workspace(passed, list(dict.fromkeys(run.seed for run in runs)), runs_dir)
    with console.progress("Reproducing", len(chosen), "experiments") as bar:
        for name, experiment in chosen.items():
            bar.write(str(results.write(name, experiment, work, output_dir)), sys.stdout)
            bar.update()


def start() -> None:
    groups = {
        "What to run": "list experiment sweep dataset",
        "How": "preset method seeds",
        "Where": "output_dir runs_dir data_dir",
    }
    command_line.run(main, __doc__, _flags(), groups)
