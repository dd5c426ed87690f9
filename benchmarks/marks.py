"""Marks and intervals when the cameras go wrong, on a simulator's run (docs/results.md).

./run python benchmarks/marks.py --model_dir=RUN
"""

import numpy as np
from absl import app, flags

import crl_keras
from crl_keras import files
from crl_keras.data import reading
from crl_keras.inference.estimator import Estimator


def _faults(images: np.ndarray) -> dict[str, np.ndarray]:
    first, second = images.swapaxes(0, 1)
    found = {
        "one camera frozen": np.stack([first, second[[0] * len(first)]], axis=1),
        "views of different moments": np.stack([first, np.roll(second, 30, axis=0)], axis=1),
        "an empty scene": np.broadcast_to(np.median(images, axis=0).astype("u1"), images.shape),
    }
    return found | ({"BGR": images[..., ::-1]} if images.shape[-1] == 3 else {})


def show(name: str, estimator: Estimator, images: np.ndarray, truth: np.ndarray) -> None:
    found = estimator.estimate(images)
    kept, covered = ~found.unfamiliar, (found.low <= truth) & (truth <= found.high)
    worst = np.abs(found.angles - truth).max(axis=1).argsort()[-5:]
    share = f"{covered[kept].mean():.1%}" if kept.any() else "none"
    print(
        f"{name:28} marked {1 - kept.mean():.1%}, unmarked covered {share}; of the five worst "
        f"{found.unfamiliar[worst].sum()} marked",
        flush=True,
    )


def show_faults(estimator: Estimator, images: np.ndarray, truth: np.ndarray) -> None:
    for name, changed in _faults(images).items():
        show(name, estimator, changed, truth)


def main(_: list[str]) -> None:
    estimator = crl_keras.load(flags.FLAGS.model_dir)
    record = estimator.run.record
    dataset = reading.Dataset(files.path(record.data_dir) / record.dataset)
    for split in (name for name in dataset.records if name.startswith("test")):
        show(split, estimator, *dataset.read(split, ["views", "joints"]).values())
    show_faults(estimator, *dataset.read("test", ["views", "joints"]).values())


if __name__ == "__main__":
    flags.DEFINE_string("model_dir", None, "A run on two cameras.", required=True)
    app.run(main)
