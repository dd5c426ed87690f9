"""The speed of `encode` and `estimate`, on one pose and on many, and of one pose through LiteRT.

./run python benchmarks/estimator.py --model_dir=RUN
"""

import pathlib
import tempfile
import time
from collections.abc import Callable

import numpy as np
from absl import app, flags
from ai_edge_litert.interpreter import Interpreter

import crl_keras
from crl_keras import files, runtime

MODEL_DIR = flags.DEFINE_string("model_dir", None, "A finished run.", required=True)


def seconds(function: Callable[[np.ndarray], object], images: np.ndarray, repeats: int) -> float:
    """For each pose."""
    function(images)
    started = time.perf_counter()
    for _ in range(repeats):
        function(images)
    return (time.perf_counter() - started) / (len(images) * repeats)


def main(_: list[str]) -> None:
    runtime.tensorflow()
    from crl_keras.data import reading
    from crl_keras.inference import exporting

    estimator = crl_keras.load(MODEL_DIR.value)
    record = estimator.run.record
    dataset = reading.Dataset(files.path(record.data_dir) / record.dataset)
    views = dataset.read("validation", ["views"])["views"][:2000]
    inputs = {"1": views[:1], "grey": views, "colour": views.repeat(3, axis=-1)}
    for method in (estimator.encode, estimator.estimate):
        for name, images in inputs.items():
            rate = 1 / seconds(method, images, 200 if len(images) == 1 else 3)
            print(f"{method.__name__}, {name}: {rate:.0f} poses/s")
    with tempfile.TemporaryDirectory() as folder:
        (spec,) = exporting.litert(estimator, 0, pathlib.Path(folder, "model"))
        model = Interpreter(f"{folder}/model").get_signature_runner()
        frames = np.random.default_rng(0).integers(256, size=spec.shape, dtype=np.uint8)
        taken = seconds(lambda images: model(images=images), frames, 300)
    print(f"LiteRT, {spec.shape}: {1000 * taken:.2f} ms")


if __name__ == "__main__":
    app.run(main)
