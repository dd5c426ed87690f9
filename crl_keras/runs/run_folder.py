"""A run on disk (docs/runs.md).

`run.json` is the record of what is finished. It is replaced whole, and only after the files that it
names are in place, so a run that is killed at any point is never taken for more than it is.
"""

from __future__ import annotations

import contextlib
import hashlib
import importlib.metadata
import io
import json
import os
import pathlib
import platform
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from crl_keras import files, runtime
from crl_keras.data import schema
from crl_keras.errors import InputError
from crl_keras.runs.run_record import FORMAT_VERSION, Record, Stage, recipe
from crl_keras.settings import PHASES, STAGES, VERSION, Settings, flag_files

if TYPE_CHECKING:
    import keras

    from crl_keras.method.pipeline import Pipeline
    from crl_keras.runs.history import History, Progress

_RECORD, _HISTORY, _CHECKPOINTS = "run.json", "ae2_history.npz", "checkpoints"
_LIBRARIES = ("keras", "tensorflow-datasets", "numpy", "panda-gym", "pybullet")


def _digest(path: files.Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def check_available(path: files.Path, settings: Settings) -> None:
    """Fails unless `path` is new, empty, or an unfinished run whose stages would all be kept."""
    held = [entry.name for entry in files.entries(path)]
    if _RECORD in held:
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
    elif any(name != files.LOCK and not name.startswith(files.PARTIAL_PREFIX) for name in held):
        raise InputError(f"{path} is not empty and is not a run. Choose another --model_dir.")
    if settings.placement.reuse_from:
        RunFolder(settings.placement.reuse_from)
    files.require_writable(path, "run folder")


class RunFolder:
    """An existing run, finished or not. One that is training has the `recipes` of its stages."""

    def __init__(self, path: str | os.PathLike[str] | files.Path) -> None:
        self.path = files.path(path)
        self.recipes: dict[str, str] = {}
        self.require_ownership: Callable[[], None] = lambda: None
        if not (self.path / _RECORD).is_file():
            cause = f"it has no {_RECORD}" if self.path.exists() else "it does not exist"
            raise InputError(f"{self.path} is not a run folder: {cause}.")
        with self.reading(_RECORD) as stored:
            version = stored["format_version"]
            if version not in range(1, FORMAT_VERSION + 1):
                raise InputError(
                    f"{self.path} has format version {version}, and this release reads up to "
                    f"{FORMAT_VERSION}. Upgrade crl-keras."
                )
            self.record = Record.from_json(stored)

    @classmethod
    @contextlib.contextmanager
    def training(
        cls,
        path: files.Path,
        settings: Settings,
        dataset: str,
        metadata: schema.Metadata,
        hardware: str,
    ) -> Iterator[RunFolder]:
        """Starts a run, or takes up an unfinished one, and keeps other writers out."""
        with files.locked(path, f"Another command is training in {path}.") as require_ownership:
            check_available(path, settings)
            files.remove_leftovers(path)
            recipes = {stage: recipe(settings, dataset, stage) for stage in STAGES}
            kept = cls(path).sound_stages(recipes) if (path / _RECORD).exists() else {}
            versions = {"crl-keras": VERSION, "python": platform.python_version()}
            # Its distribution has several names, such as tensorflow-tpu.
            versions["tensorflow"] = runtime.tensorflow().__version__
            for name in _LIBRARIES:
                # The simulator's are optional.
                with contextlib.suppress(importlib.metadata.PackageNotFoundError):
                    versions[name] = importlib.metadata.version(name)
            flags, data_dir = dict(settings.flags), files.data_folder(settings.placement.data_dir)
            _write(path, Record(flags, dataset, str(data_dir), metadata, versions, hardware, kept))
            files.write_text(path / "flags.txt", flag_files.flag_file(flags))
            folder = cls(path)
            folder.recipes, folder.require_ownership = recipes, require_ownership
            yield folder

    @property
    def findings(self) -> dict[str, Any]:
        """What the trained run found out without labels (`trust/assessment.py`)."""
        return self.record.stages["ae2"].findings

    def objections(self) -> list[str]:
        """Why the run has not identified the joints. There are none if it may have found any."""
        failed = all(found["verdict"] == "failed" for found in self.findings["verdicts"])
        own = self.record.metadata.design.followed
        lost = [f"No coordinate follows {own} of its own on held-out data."] * failed
        return list(self.record.metadata.problems) or lost

    def warning(self) -> list[str]:
        """What anyone who uses the run's angles should be told first."""
        reasons = [f"  - {reason}" for reason in self.objections()]
        first = "The joints were not identifiable in this run, so do not rely on its angles."
        return [first, *reasons] if reasons else []

    @contextlib.contextmanager
    def reading(self, name: str) -> Iterator[Any]:
        """Yields a JSON file's contents. A fault in them is reported as damage to that file."""
        with self.as_damage(name):
            yield json.loads((self.path / name).read_bytes())

    @contextlib.contextmanager
    def as_damage(self, name: str) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise InputError(f"{self.path / name} is damaged: {error!r}.") from error

    def has_stage(self, stage: str) -> bool:
        return stage in self.record.stages

    def network(self, stage: str, custom_objects: Mapping[str, Any] | None = None) -> keras.Model:
        import keras

        import crl_keras.method.networks  # noqa: F401  (registers the classes that the files name)

        file = self._checked(stage, f"{stage}.keras")
        try:
            with files.local_copy(file) as local:
                return keras.saving.load_model(local, custom_objects, compile=False, safe_mode=True)
        except (TypeError, ValueError) as error:
            raise InputError(f"Cannot load {file}: {str(error).splitlines()[0]}") from error

    def pipeline(self, custom_objects: Mapping[str, Any] | None = None) -> Pipeline:
        from crl_keras.method.pipeline import Pipeline

        return Pipeline(*(self.network(stage, custom_objects) for stage in STAGES))

    def history(self) -> History:
        from crl_keras.runs.history import History

        with files.local_copy(self._checked("ae2", _HISTORY)) as local:
            return History.load(local)

    def logs(self, phase: str) -> files.Path:
        return self.path / "logs" / phase

    def checkpoints(self, phase: str) -> files.Path:
        """Those of other settings lie in another folder, and are neither read nor overwritten."""
        return self.path / self._checkpoints(phase)

    def prepared(self) -> tuple[pathlib.Path, str] | None:
        """A folder for the frames that AE1 has prepared, and its recipe.

        They take gigabytes, so they are kept only on the disk that would hold them anyway.
        """
        if not isinstance(self.path, pathlib.Path) or os.name != "posix":
            return None
        beside = self.path.stat().st_dev == os.stat(tempfile.gettempdir()).st_dev
        return (self.path / _CHECKPOINTS / "prepared", self.recipes["ae1"]) if beside else None

    def _checkpoints(self, phase: str) -> str:
        stage = PHASES[phase].stage
        return f"{_CHECKPOINTS}/{stage}/{phase}_{self.recipes[stage][:12]}"

    def save_stage(
        self,
        stage: str,
        network: keras.Model,
        phases: Mapping[str, Progress],
        findings: dict[str, Any] | None = None,
        history: History | None = None,
    ) -> None:
        self.require_ownership()
        parts = {f"{stage}.keras": network, **({_HISTORY: history} if history else {})}
        for name, part in parts.items():
            with files.replacing(self.path / name) as scratch:
                part.save(scratch)
        names = {name: _digest(self.path / name) for name in parts}
        self.record.stages[stage] = Stage(
            self.recipes[stage],
            names,
            sum(done.seconds for done in phases.values()),
            {name: done.validation for name, done in phases.items()},
            findings or {},
            {name: done.timing() for name, done in phases.items()},
        )
        _write(self.path, self.record)
        files.remove(self.path / _CHECKPOINTS / stage)

    def packed(self) -> bytes:
        """A ZIP archive of all that training needs to go on."""
        names = [_RECORD, *(name for stage in self.record.stages.values() for name in stage.files)]
        for folder in map(self._checkpoints, PHASES):
            found = files.entries(self.path / folder)
            names += [f"{folder}/{entry.name}" for entry in found if entry.is_file()]
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            for name in names:
                archive.writestr(name, (self.path / name).read_bytes())
        return buffer.getvalue()

    def reuse(self, other: RunFolder) -> list[str]:
        """Copies the stages that `other` trained by the same recipes, and names them."""
        shared = other.sound_stages(self.recipes)
        for stage, entry in shared.items():
            for name in entry.files:
                with files.replacing(self.path / name) as scratch:
                    scratch.write_bytes((other.path / name).read_bytes())
            self.record.stages[stage] = entry
        _write(self.path, self.record)
        return list(shared)

    def finish(self) -> None:
        self.require_ownership()
        files.remove(self.path / _CHECKPOINTS)
        self.record.finished = True
        _write(self.path, self.record)

    def _checked(self, stage: str, name: str) -> files.Path:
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


def _write(path: files.Path, record: Record) -> None:
    files.write_text(path / _RECORD, json.dumps(record.to_json(), indent=2) + "\n")
