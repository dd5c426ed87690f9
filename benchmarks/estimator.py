"""The speed of `encode` and `estimate`, on one pose and on many.

./run python benchmarks/estimator.py --model_dir=RUN
"""

import pathlib
import time

from absl import app, flags

import crl_keras
from crl_keras import command_line
from crl_keras.run_folder import RunFolder

MODEL_DIR = flags.DEFINE_string("model_dir", None, "A finished run.", required=True)


def main(_: list[str]) -> None:
    command_line.start_tensorflow()
    from crl_keras.data import reading

    record = RunFolder(MODEL_DIR.value).record
    views = reading.Dataset(pathlib.Path(record.data_dir, record.dataset)).read("test", ["views"])
    estimator = crl_keras.load(MODEL_DIR.value)
    for method in (estimator.encode, estimator.estimate):
        for images, repeats in [(views["views"][:1], 200), (views["views"], 3)]:
            method(images)
            started = time.perf_counter()
            for _repeat in range(repeats):
                method(images)
            rate = len(images) * repeats / (time.perf_counter() - started)
            print(f"{method.__name__}, {len(images)} at a time: {rate:.0f} poses/s")


if __name__ == "__main__":
    app.run(main)
