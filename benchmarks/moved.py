"""Moved cameras, and filtering over time, on a run of paired stills (docs/results.md).

    ./run python benchmarks/moved.py --model_dir=RUN

real_arm.py gives the same for the AL5D.
"""

import dataclasses

import cv2
import numpy as np
from absl import app, flags
from sklearn import metrics

import crl_keras
from crl_keras import files
from crl_keras.data import reading
from crl_keras.inference.estimator import Estimate, Estimator
from crl_keras.sources.simulator import regime, simulated, stills
from crl_keras.sources.walks import Gait


def _show(name: str, found: Estimate, truth: np.ndarray) -> None:
    covered = np.mean((found.low <= truth) & (truth <= found.high))
    print(
        f"{name:34} MSE {np.mean((found.angles - truth) ** 2):.4f}, mean R^2 "
        f"{metrics.r2_score(truth, found.angles):.3f}, covered {covered:.1%}, marked "
        f"{np.mean(found.unfamiliar):.1%}",
        flush=True,
    )


def _joined(parts: list[Estimate], join: object = np.concatenate) -> Estimate:
    columns = zip(*map(dataclasses.astuple, parts), strict=True)
    return Estimate(*map(join, columns))  # type: ignore[call-overload]


def moved(images: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Each camera's pictures under its (right, down, degrees, zoom). What comes in is black."""
    found, (height, width) = np.empty_like(images), images.shape[2:4]
    for camera, (right, down, degrees, zoom) in enumerate(moves):
        matrix = cv2.getRotationMatrix2D((width / 2, height / 2), degrees, zoom)
        matrix[:, 2] += right, down
        for frame, view in zip(images[:, camera], found[:, camera], strict=True):
            view[:] = np.atleast_3d(cv2.warpAffine(frame, matrix, (width, height)))
    return found


def show_knocks(estimator: Estimator, episodes: list[np.ndarray], truth: np.ndarray) -> None:
    """Each view of each episode moves by up to 10 pixels, 3 degrees and 3%, in four draws."""
    random, most = np.random.default_rng(0), np.array([10, 10, 3, 0.03])
    for draw in range(4):
        moves = random.uniform(-most, most, (len(episodes), episodes[0].shape[1], 4))
        found = map(moved, episodes, moves + np.array([0, 0, 0, 1]))
        _show(f"moved, draw {draw}", _joined([*map(estimator.estimate, found)]), truth)


def show_filtering(
    name: str, estimator: Estimator, episodes: list[np.ndarray], truth: np.ndarray
) -> None:
    for how, filtered in {"each frame alone": False, "as a file": True}.items():
        _show(f"{name}, {how}", _joined([estimator.estimate(e, filtered) for e in episodes]), truth)
    trackers = [crl_keras.track(str(estimator.run.path)) for _ in episodes]
    live = [track(pose) for track, own in zip(trackers, episodes, strict=True) for pose in own]
    _show(f"{name}, live", _joined(live, np.array), truth)


def main(_: list[str]) -> None:
    estimator = crl_keras.load(flags.FLAGS.model_dir)
    record = estimator.run.record
    dataset = reading.Dataset(files.path(record.data_dir) / record.dataset)
    views, truth = (dataset.read("test", [name])[name] for name in ("views", "joints"))
    _show("clean", estimator.estimate(views), truth)
    for shift in ((8, 0), (-8, 0), (0, 8), (0, -8), (8, 8), (-8, -8)):
        shifted = moved(views, np.array([[*shift, 0, 1]] * views.shape[1], float))
        _show(f"shifted by {shift}", estimator.estimate(shifted), truth)
    made = simulated.REGIMES[record.flags["dataset"]]
    assert isinstance(made, stills.Paired)
    for yaw in (2, 5, 10):
        cameras = (
            dataclasses.replace(made.cameras[0], yaw=made.cameras[0].yaw + yaw),
            *made.cameras[1:],
        )
        seen = regime.renderer(regime.scene(cameras, made.model.names), "fast").render(truth)
        _show(f"one camera {yaw} degrees round", estimator.estimate(seen), truth)
    world = regime.renderer(regime.scene(made.cameras, made.model.names), "fast")
    ends = np.quantile(truth, [0.05, 0.95], axis=0).T
    gaits = {
        "a plan at 30 frames a second": Gait((12, 45), tuple(np.ptp(ends, axis=1) * 0.4 / 30)),
        "babbling's pace": Gait((4, 15), 0.225),
    }
    for name, gait in gaits.items():
        poses = gait.walk(ends, 3000, np.random.default_rng(2), lambda pose: False)
        show_filtering(name, estimator, [world.render(poses)], poses)


if __name__ == "__main__":
    flags.DEFINE_string("model_dir", None, "A run of `train`.", required=True)
    app.run(main)
