"""A run on disk (docs/runs.md).

`run.json` is the record of what is finished. It is replaced whole, and only after the files that it
names are in place, so a run that is killed at any point is never taken for more than it is.
"""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import importlib.metadata
import json
import os
import pathlib
import platform
import shutil
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import filelock

import crl_keras
from crl_keras import command_line, folders
from crl_keras.data import schema
from crl_keras.errors import InputError
from crl_keras.settings import STAGES, Settings

if TYPE_CHECKING:
    import keras

    from crl_keras.history import History
    from crl_keras.pipeline import Pipeline
    from crl_keras.trust.familiarity import Limits

FORMAT_VERSION = 1

_RECORD, _LOCK, _HISTORY = "run.json", ".lock", "ae2_history.npz"
_LIBRARIES = ("tensorflow", "keras", "tensorflow-datasets", "numpy", "panda-gym", "pybullet")


@dataclasses.dataclass
class Stage:
    """A finished stage. Two stages with one `recipe` are interchangeable.

    Attributes:
        files: The SHA-256 of each of its files, by name.
        findings: What it worked out about the data.
    """

    recipe: str
    files: dict[str, str]
    seconds: float
    validation_losses: dict[str, dict[str, float]]
    findings: dict[str, Any]


@dataclasses.dataclass
class Record:
    """The contents of `run.json`."""

    flags: dict[str, Any]
    dataset: str
    data_dir: str
    metadata: schema.Metadata
    versions: dict[str, str]
    hardware: str
    stages: dict[str, Stage]
    finished: bool = False


def _digest(path: pathlib.Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def recipe(settings: Settings, dataset: str, stage: str) -> str:
    """A digest of everything that decides a stage's weights. `dataset` is its identity."""
    last = STAGES.index(stage)
    phases = [phase for phase in settings.phases if STAGES.index(phase.stage) <= last]
    sizes = settings.networks
    if stage != "ae2":
        sizes = dataclasses.replace(sizes, latent_size=0, active_size="known", residuals="on")
    causes = (
        crl_keras.__version__,
        settings.dataset,
        settings.data,
        dataset,
        settings.seed,
        settings.knowledge,
        sizes,
        phases,
        # A name and a version can be deleted and used again for other recordings.
        *([settings.ingested.checksum] if settings.ingested else []),
    )
    return hashlib.sha256(repr(causes).encode()).hexdigest()


def check_available(path: pathlib.Path, settings: Settings) -> None:
    """Fails unless `path` is new, empty, or an unfinished run whose stages would all be kept."""
    if (path / _RECORD).exists():
        record = RunFolder(path).record
        if record.finished:
            raise InputError(
                f"{path} holds a finished run, which is never overwritten. "
                "Choose another --model_dir or --seed."
            )
        changed = [name for name, v in settings.flags.items() if record.flags.get(name) != v]
        if changed and any(
            entry.recipe != recipe(settings, record.dataset, stage)
            for stage, entry in record.stages.items()
        ):
            raise InputError(
                f"{path} holds an unfinished run with another --{changed[0]}. Repeat its command "
                f"to finish it, or choose another --model_dir and add --reuse_from={path}."
            )
    elif path.is_dir() and any(
        entry.name != _LOCK and not entry.name.startswith(folders.PARTIAL_PREFIX)
        for entry in path.iterdir()
    ):
        raise InputError(f"{path} is not empty and is not a run. Choose another --model_dir.")
    folders.require_writable(path, "run folder")


class RunFolder:
    """An existing run, finished or not. One that is training has the `recipes` of its stages."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = folders.local(path, "run folder")
        self.recipes: dict[str, str] = {}
        if not (self.path / _RECORD).is_file():
            cause = f"it has no {_RECORD}" if self.path.exists() else "it does not exist"
            raise InputError(f"{self.path} is not a run folder: {cause}.")
        with self.reading(_RECORD) as stored:
            version = stored.pop("format_version")
            if version != FORMAT_VERSION:
                raise InputError(
                    f"{self.path} has format version {version}, and this release reads "
                    f"{FORMAT_VERSION}. Upgrade crl-keras."
                )
            stored["metadata"] = schema.Metadata.from_json(stored["metadata"])
            stored["stages"] = {name: Stage(**stage) for name, stage in stored["stages"].items()}
            self.record = Record(**stored)

    @classmethod
    @contextlib.contextmanager
    def training(
        cls,
        path: pathlib.Path,
        settings: Settings,
        dataset: str,
        data_dir: pathlib.Path,
        metadata: schema.Metadata,
        hardware: str,
    ) -> Iterator[RunFolder]:
        """Starts a run, or takes up an unfinished one, and keeps other writers out."""
        path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(path / _LOCK, blocking=False)
        try:
            lock.acquire()
        except filelock.Timeout as error:
            raise InputError(f"Another command is training in {path}.") from error
        try:
            check_available(path, settings)
            for leftover in path.glob(f"{folders.PARTIAL_PREFIX}*"):
                shutil.rmtree(leftover)
            recipes = {stage: recipe(settings, dataset, stage) for stage in STAGES}
            kept = cls(path).sound_stages(recipes) if (path / _RECORD).exists() else {}
            versions = {"crl-keras": crl_keras.__version__, "python": platform.python_version()}
            versions |= {name: importlib.metadata.version(name) for name in _LIBRARIES}
            flags = dict(settings.flags)
            _write(path, Record(flags, dataset, str(data_dir), metadata, versions, hardware, kept))
            folders.write_text(path / "flags.txt", command_line.flag_file(flags))
            folder = cls(path)
            folder.recipes = recipes
            yield folder
        finally:
            lock.release()

    @property
    def findings(self) -> dict[str, Any]:
        """What the trained run found out without labels (`trust/assessment.py`)."""
        return self.record.stages["ae2"].findings

    def objections(self) -> list[str]:
        """Why the run has not identified the joints. There are none if it may have found any."""
        failed = all(found["verdict"] == "failed" for found in self.findings["verdicts"])
        lost = ["No coordinate follows an environment of its own on held-out data."] * failed
        return list(self.record.metadata.problems) or lost

    def limits(self) -> Limits:
        from crl_keras.trust.familiarity import Limits

        with self._as_damage(_RECORD):
            return Limits(**self.findings["familiar"])

    @contextlib.contextmanager
    def reading(self, name: str) -> Iterator[Any]:
        """Yields a JSON file's contents. A fault in them is reported as damage to that file."""
        with self._as_damage(name):
            yield json.loads((self.path / name).read_bytes())

    @contextlib.contextmanager
    def _as_damage(self, name: str) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{self.path / name} is damaged: {error!r}.") from error

    def has_stage(self, stage: str) -> bool:
        return stage in self.record.stages

    def network(self, stage: str) -> keras.Model:
        import keras

        import crl_keras.networks  # noqa: F401  (registers the classes that the files name)

        file = self._checked(stage, f"{stage}.keras")
        try:
            return keras.saving.load_model(file, compile=False, safe_mode=True)
        except (TypeError, ValueError) as error:
            raise InputError(f"Cannot load {file}: {str(error).splitlines()[0]}") from error

    def pipeline(self) -> Pipeline:
        from crl_keras.pipeline import Pipeline

        return Pipeline(*map(self.network, STAGES))

    def history(self) -> History:
        from crl_keras.history import History

        return History.load(self._checked("ae2", _HISTORY))

    def fresh_logs(self, phase: str) -> pathlib.Path:
        """A phase's TensorBoard folder, cleared of what an interrupted attempt left."""
        folder = self.path / "logs" / phase
        shutil.rmtree(folder, ignore_errors=True)
        return folder

    def save_stage(
        self,
        stage: str,
        network: keras.Model,
        seconds: float,
        validation_losses: dict[str, dict[str, float]],
        findings: dict[str, Any] | None = None,
        history: History | None = None,
    ) -> None:
        parts = {f"{stage}.keras": network, **({_HISTORY: history} if history else {})}
        for name, part in parts.items():
            with folders.replacing(self.path / name) as scratch:
                part.save(scratch)
        files = {name: _digest(self.path / name) for name in parts}
        entry = Stage(self.recipes[stage], files, seconds, validation_losses, findings or {})
        self.record.stages[stage] = entry
        _write(self.path, self.record)

    def reuse(self, other: RunFolder) -> list[str]:
        """Copies the stages that `other` trained by the same recipes, and names them."""
        shared = other.sound_stages(self.recipes)
        for stage, entry in shared.items():
            for name in entry.files:
                with folders.replacing(self.path / name) as scratch:
                    shutil.copyfile(other.path / name, scratch)
            self.record.stages[stage] = entry
        _write(self.path, self.record)
        return list(shared)

    def finish(self) -> None:
        self.record.finished = True
        _write(self.path, self.record)

    def _checked(self, stage: str, name: str) -> pathlib.Path:
        """One of a stage's files, if it is as it was saved."""
        file = self.path / name
        if not self.has_stage(stage):
            raise InputError(
                f"The run in {self.path} has not finished stage {stage}. "
                "Repeat its training command to go on."
            )
        if not self._is_sound(stage, name):
            cause = "damaged: its checksum has changed" if file.exists() else "missing"
            raise InputError(f"{file} is {cause}.")
        return file

    def _is_sound(self, stage: str, name: str) -> bool:
        file = self.path / name
        return file.is_file() and _digest(file) == self.record.stages[stage].files.get(name)

    def sound_stages(self, recipes: Mapping[str, str]) -> dict[str, Stage]:
        """The stages up to the first that is absent, damaged or made by another recipe."""
        sound = {}
        for stage in STAGES:
            entry = self.record.stages.get(stage)
            if not entry or entry.recipe != recipes[stage]:
                break
            # A name from the record must never lead out of the folder.
            own = {f"{stage}.keras", _HISTORY}
            if not all(name in own and self._is_sound(stage, name) for name in entry.files):
                break
            sound[stage] = entry
        return sound


def _write(path: pathlib.Path, record: Record) -> None:
    stored = {"format_version": FORMAT_VERSION, **dataclasses.asdict(record)}
    stored["metadata"] = record.metadata.to_json()
    folders.write_text(path / _RECORD, json.dumps(stored, indent=2) + "\n")
