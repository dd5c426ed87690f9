"""How far a phase has come, on disk. Batches depend on the step alone, so this is all its state.

With `tf.train.CheckpointManager`, one damaged index file hid both checkpoints without a word. Here
each is a file of its own, so damage costs only the steps since the one before.
"""

from __future__ import annotations

import dataclasses
import io
import json
import re
import sys
import zipfile
from collections.abc import Callable, Sequence

import keras
import numpy as np

from crl_keras import files
from crl_keras.runs.history import Progress


@dataclasses.dataclass(frozen=True)
class Checkpoints:
    """One phase's `STEP.npz` files, of which the last two are kept.

    Attributes:
        seconds: The time between two of them.
        before_writing: Fails if the folder is no longer this command's.
    """

    folder: files.Path
    seconds: float
    before_writing: Callable[[], None] = lambda: None

    def save(self, progress: Progress, variables: Sequence[keras.Variable]) -> None:
        self.before_writing()
        log = dict(vars(progress))
        snapshots = log.pop("snapshots")
        with files.replacing(self.folder / f"{progress.steps:09}.npz") as scratch:
            values = [variable.numpy() for variable in variables]
            np.savez(scratch, *values, log=json.dumps(log), snapshots=snapshots)
        for older in self._files()[:-2]:
            files.remove(older)

    def restore(self, variables: Sequence[keras.Variable]) -> Progress:
        """Sets the variables from the latest sound checkpoint, if there is one."""
        files.remove_leftovers(self.folder)
        for file in reversed(self._files()):
            try:
                progress, values = _read(file.read_bytes(), variables)
            except (EOFError, KeyError, RuntimeError, ValueError, zipfile.BadZipFile):
                print(f"{file} is damaged, so training goes on from before it.", file=sys.stderr)
                files.remove(file)
                continue
            for variable, value in zip(variables, values, strict=True):
                variable.assign(value)
            return progress
        return Progress()

    def _files(self) -> list[files.Path]:
        return [f for f in files.entries(self.folder) if re.fullmatch(r"[0-9]{9}\.npz", f.name)]


def _read(
    contents: bytes, variables: Sequence[keras.Variable]
) -> tuple[Progress, list[np.ndarray]]:
    with zipfile.ZipFile(io.BytesIO(contents)) as archive:
        # Reading a member whole checks its CRC, before anything in it is believed.
        stored = {
            name.removesuffix(".npy"): np.load(io.BytesIO(archive.read(name)), allow_pickle=False)
            for name in archive.namelist()
        }
    values = [stored[f"arr_{n}"].reshape(variable.shape) for n, variable in enumerate(variables)]
    return Progress(**json.loads(str(stored["log"])), snapshots=list(stored["snapshots"])), values
