"""A run's networks in LiteRT, which starts in milliseconds where TensorFlow takes seconds."""

from __future__ import annotations

import contextlib
import io
import json
import sys
import threading
import zipfile
from typing import TYPE_CHECKING, Any

import numpy as np

from crl_keras import files, runtime
from crl_keras.data.schema import Columns
from crl_keras.runs.run_folder import RunFolder
from crl_keras.runtime import console

if TYPE_CHECKING:
    from crl_keras.method.pipeline import Pipeline

FILE = "compiled.npz"
# Raising this has every run compiled again.
_VERSION = 1
_OUTPUTS = ("latent", "residual", "oddness", "mismatch")


class Compiled:
    """Takes uint8 views (N, cameras, H, W, channels), from any number of threads.

    Each call has so many `threads` of its own.

    Attributes:
        scenes: `AE1.still_scenes`.
    """

    def __init__(self, model: bytes, scenes: np.ndarray, threads: int = 1) -> None:
        self._model, self.scenes, self._threads = model, scenes, threads
        self._own = threading.local()
        # The first one that a process starts prints a banner.
        with console.silenced():
            self._own.parts = self._started()

    def __call__(self, views: np.ndarray) -> Columns:
        """The columns of `Pipeline.checked` that an estimate needs."""
        if not hasattr(self._own, "parts"):
            self._own.parts = self._started()
        interpreter, given, outputs = self._own.parts
        found = {n: np.empty((len(views), *shape), "f") for n, (_, shape) in outputs.items()}
        for row in range(len(views)):
            interpreter.set_tensor(given, views[row : row + 1])
            interpreter.invoke()
            for name, (index, _) in outputs.items():
                found[name][row] = interpreter.get_tensor(index)[0]
        return found

    def _started(self) -> tuple[Any, int, dict[str, Any]]:
        from ai_edge_litert.interpreter import Interpreter

        interpreter = Interpreter(model_content=self._model, num_threads=self._threads)
        runner = interpreter.get_signature_runner()
        given, details = runner.get_input_details()["views"], runner.get_output_details()
        del runner
        interpreter.allocate_tensors()
        outputs = {name: (each["index"], each["shape"][1:]) for name, each in details.items()}
        return interpreter, given["index"], outputs


def _source(run: RunFolder) -> str:
    return json.dumps([_VERSION, *(stage.files for stage in run.record.stages.values())])


def stored(run: RunFolder, threads: int = 1) -> Compiled | None:
    """The run's own, unless it has none, or that is damaged or of other networks."""
    with contextlib.suppress(OSError, EOFError, LookupError, ValueError, zipfile.BadZipFile):
        held = np.load(io.BytesIO((run.path / FILE).read_bytes()))
        if str(held["source"]) == _source(run):
            return Compiled(held["model"].tobytes(), held["scenes"], threads)
    return None


def make(run: RunFolder, pipeline: Pipeline, threads: int = 1) -> Compiled:
    """Compiles the run's networks, and keeps the result in its folder if that can be written."""
    import tensorflow as tf

    def serve(views: Any) -> dict[str, Any]:
        return {n: c for n, c in pipeline.checked({"views": views}).items() if n in _OUTPUTS}

    spec = tf.TensorSpec((1, *run.record.metadata.image_shape), tf.uint8, "views")
    module = tf.Module()
    module.weights = [v.value for part in (pipeline.ae1, pipeline.ae2) for v in part.variables]
    module.serve = tf.function(serve, input_signature=[spec], autograph=False)
    with console.silenced():
        traced = [module.serve.get_concrete_function()]
        model = tf.lite.TFLiteConverter.from_concrete_functions(traced, module).convert()
    scenes = pipeline.ae1.still_scenes()
    with contextlib.suppress(OSError), files.replacing(run.path / FILE) as scratch:
        np.savez(scratch, source=_source(run), model=np.frombuffer(model, "u1"), scenes=scenes)
    return Compiled(model, scenes, threads)


def ensure(run: RunFolder, threads: int = 1) -> Compiled:
    """Starts TensorFlow only for a run that has not been compiled before."""
    run.record.metadata.require_cameras()
    if (found := stored(run, threads)) is None:
        print(f"Compiling {run.path} for LiteRT, which takes TensorFlow once.", file=sys.stderr)
        runtime.tensorflow()
        return make(run, run.pipeline(), threads)
    return found
