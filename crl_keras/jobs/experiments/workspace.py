"""Trains what the experiments ask for, once, and keeps it."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import json
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from crl_keras import files
from crl_keras.data import reading
from crl_keras.errors import InputError
from crl_keras.inference import calibration
from crl_keras.inference.estimator import Estimator
from crl_keras.jobs import job, options
from crl_keras.jobs.baselines import encoders, robopepp
from crl_keras.jobs.baselines.task import Task
from crl_keras.jobs.experiments.spec import Model
from crl_keras.method.pipeline import Batched
from crl_keras.runs import run_record
from crl_keras.runs.run_folder import RunFolder
from crl_keras.settings import STAGES, Settings
from crl_keras.training import stages


@dataclasses.dataclass(frozen=True)
class Baseline:
    """How to train it, unless it reads the run's own AE1, and how to calibrate it.

    Attributes:
        unordered: Whether calibration must also find which coordinate goes with which joint.
    """

    train: Callable[[Task], Any] | None
    kind: type[calibration.Affine | calibration.KernelRidge] = calibration.Affine
    unordered: bool = False


BASELINES = {
    "pca": Baseline(encoders.pca, unordered=True),
    "autoencoder": Baseline(encoders.autoencoder, unordered=True),
    "contrastive": Baseline(encoders.contrastive),
    "supervised": Baseline(encoders.supervised),
    "kernel_ridge": Baseline(None, calibration.KernelRidge),
    **{
        f"robopepp_{percent}": Baseline(functools.partial(robopepp.robopepp, share=percent / 100))
        for percent in (1, 5, 10, 100)
    },
}


class Workspace:
    """Runs live in `runs_dir` under the names that `train` gives them, so the two share them.

    Args:
        arguments: Flags for every run, such as the preset.
        seeds: The seeds of a model that takes them all.
        runs_dir: Holds the run folders, and the folder `baselines`.
    """

    def __init__(
        self, arguments: Sequence[str], seeds: Sequence[int], runs_dir: files.Path
    ) -> None:
        self._arguments, self._seeds, self._runs_dir = arguments, seeds, runs_dir
        self._encoded: dict[str, stages.Tables] = {}
        self._estimators: dict[files.Path, Estimator] = {}
        self._encoders: dict[tuple[str, str], Batched] = {}

    def settings(self, model: Model) -> list[Settings]:
        """The model's settings, for each of its seeds."""
        found = []
        for seed in self._seeds if model.every_seed else self._seeds[:1]:
            arguments = [*self._arguments, f"--seed={seed}"]
            arguments += [f"--{name}={value}" for name, value in model.flags.items()]
            usual = options.resolve(arguments).flags if model.scaled else {}
            for name, factor in model.scaled.items():
                arguments.append(f"--{name}={type(usual[name])(usual[name] * factor)}")
            found.append(options.resolve(arguments))
        return found

    def dataset(self, settings: Settings) -> reading.Dataset:
        return job.ensure(settings)

    def run(self, settings: Settings) -> RunFolder:
        """The finished run, trained now from whatever stages other runs can lend it."""
        path = self._runs_dir / options.run_name(settings)
        identity = job.identity(settings)
        recipes = {stage: run_record.recipe(settings, identity, stage) for stage in STAGES}
        if (path / "run.json").exists() and (found := RunFolder(path)).record.finished:
            if found.record.stages["ae2"].recipe != recipes["ae2"]:
                raise InputError(
                    f"{path} was trained with other settings than it would be now. Move it, or "
                    "choose another --runs_dir."
                )
            return found
        print(f"Training {path.name}", file=sys.stderr)
        placement = dataclasses.replace(settings.placement, reuse_from=self._lender(path, recipes))
        job.run(
            dataclasses.replace(settings, placement=placement), path, self._encoded, report=False
        )
        return RunFolder(path)

    def metrics(self, settings: Settings) -> dict[str, Any]:
        with self.run(settings).reading("metrics.json") as stored:
            return stored

    def estimator(self, settings: Settings) -> Estimator:
        run = self.run(settings)
        if run.path not in self._estimators:
            self._estimators[run.path] = Estimator(run)
        return self._estimators[run.path]

    def encoder(self, model: Model, settings: Settings) -> Callable[[np.ndarray], np.ndarray]:
        """From uint8 images to the model's coordinates, before any calibration."""
        key = (model.baseline, options.run_name(settings))
        if key not in self._encoders:
            baseline = BASELINES.get(model.baseline)
            if baseline and baseline.train:
                task = Task(settings, self.dataset(settings), self._own_folder(settings))
                steps = [task.kept(model.baseline, functools.partial(baseline.train, task))]
            else:
                pipeline = self.run(settings).pipeline()
                steps = [pipeline.ae1] if baseline else [pipeline.ae1, pipeline.ae2.encoder]
            self._encoders[key] = Batched(
                lambda batch: {"out": functools.reduce(lambda x, f: f(x), steps, batch["views"])},
                4 if settings.networks.architecture == "paper" else 128,
            )
        return lambda views: self._encoders[key]({"views": views})["out"]

    def remembered(self, settings: Settings, name: str, compute: Callable[[], Any]) -> Any:
        """What `compute` returns, kept as JSON."""
        file = self._own_folder(settings) / f"{name}.json"
        if not file.exists():
            text = json.dumps(compute())
            files.write_text(file, text)
        return json.loads(file.read_bytes())

    def _own_folder(self, settings: Settings) -> files.Path:
        """For what is not a run. The name changes with anything that could change its contents."""
        identity = job.identity(settings)
        causes = (run_record.recipe(settings, identity, "ae1"), robopepp.SIZES.get(settings.preset))
        digest = hashlib.sha256(repr(causes).encode()).hexdigest()[:8]
        return self._runs_dir / "baselines" / f"{options.run_name(settings)}_{digest}"

    def _lender(self, path: files.Path, recipes: dict[str, str]) -> str:
        """The run that has finished most of these stages, if any has."""
        best, most = "", 0
        for other in files.entries(self._runs_dir):
            try:
                count = len(RunFolder(other).sound_stages(recipes))
            except InputError:
                # A folder that cannot be read as a run has nothing to lend.
                continue
            if count > most and other != path:
                best, most = str(other), count
        return best
