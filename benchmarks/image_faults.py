"""A run's test error when the pictures change, and the speed of `encode`.

./run python benchmarks/image_faults.py --model_dir=RUN
"""

import pathlib
import time

import numpy as np
from absl import app, flags

import crl_keras
from crl_keras import command_line
from crl_keras.evaluation.faults import Fault
from crl_keras.run_folder import RunFolder

MODEL_DIR = flags.DEFINE_string("model_dir", None, "A finished run.", required=True)
SPLIT = flags.DEFINE_string("split", "test", "The split to score.")


def main(_: list[str]) -> None:
    command_line.start_tensorflow()
    from crl_keras.data import reading

    record = RunFolder(MODEL_DIR.value).record
    dataset = reading.Dataset(pathlib.Path(record.data_dir, record.dataset))
    test = dataset.read(SPLIT.value, ["views", "joints"])
    views, random = test["views"], np.random.default_rng(0)
    estimator = crl_keras.load(MODEL_DIR.value)
    faults = {
        "clean": Fault(),
        "brightness x0.8": Fault(brightness=0.8),
        "brightness x1.25": Fault(brightness=1.25),
        "noise of 5 grey levels": Fault(noise=5),
        "white 32 x 32 square": Fault(square=32),
    }
    for name, fault in faults.items():
        estimated = estimator.predict(fault(views, random))
        print(f"{name:24} MSE {np.mean((estimated - test['joints']) ** 2):.4f}")

    for count, repeats in [(1, 200), (len(views), 5)]:
        started = time.perf_counter()
        for _repeat in range(repeats):
            estimator.encode(views[:count])
        rate = count * repeats / (time.perf_counter() - started)
        print(f"encode, {count} at a time: {rate:.0f} poses/s")


if __name__ == "__main__":
    app.run(main)
