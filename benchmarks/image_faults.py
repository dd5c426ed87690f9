"""A run's test error when the pictures change, and the speed of `encode`.

./run python benchmarks/image_faults.py --model_dir=RUN
"""

import pathlib
import time

import numpy as np
from absl import app, flags

import crl_keras
from crl_keras import command_line
from crl_keras.run_folder import RunFolder

MODEL_DIR = flags.DEFINE_string("model_dir", None, "A finished run.", required=True)
SPLIT = flags.DEFINE_string("split", "test", "The split to score.")


def with_squares(views: np.ndarray, side: int, random: np.random.Generator) -> np.ndarray:
    """A white square at a uniformly random place inside each view."""
    covered = views.copy()
    for view in covered.reshape(-1, *views.shape[2:]):
        top, left = random.integers(np.array(view.shape[:2]) - side + 1)
        view[top : top + side, left : left + side] = 255
    return covered


def main(_: list[str]) -> None:
    command_line.start_tensorflow()
    from crl_keras.data import reading

    record = RunFolder(MODEL_DIR.value).record
    dataset = reading.Dataset(pathlib.Path(record.data_dir, record.dataset))
    test = dataset.read(SPLIT.value, ["views", "joints"])
    views, random = test["views"], np.random.default_rng(0)
    estimator = crl_keras.load(MODEL_DIR.value)
    faults = {
        "clean": lambda: views,
        "brightness x0.8": lambda: views * 0.8,
        "brightness x1.25": lambda: views * 1.25,
        "noise of 5 grey levels": lambda: views + random.normal(0, 5, views.shape),
        "white 32 x 32 square": lambda: with_squares(views, 32, random),
    }
    for name, make in faults.items():
        estimated = estimator.predict(np.clip(np.round(make()), 0, 255).astype(np.uint8))
        print(f"{name:24} MSE {np.mean((estimated - test['joints']) ** 2):.4f}")

    for count, repeats in [(1, 200), (len(views), 5)]:
        started = time.perf_counter()
        for _repeat in range(repeats):
            estimator.encode(views[:count])
        rate = count * repeats / (time.perf_counter() - started)
        print(f"encode, {count} at a time: {rate:.0f} poses/s")


if __name__ == "__main__":
    app.run(main)
