"""The right arm of a teleoperated Unitree G1, from its head camera (docs/results.md).

    ./run python benchmarks/teleoperation.py --dataset=DATASET --folder=FOLDER --commands=signs

DATASET is the LeRobot v2.1 dataset of github.com/YifanTian07/G1-policy-train (MIT). Every fifth
episode is the test. Calibration has 40 frames, each from another of the training episodes.
"""

import pathlib
import shutil

import measuring
import numpy as np
import pyarrow as pa
from absl import app, flags
from pyarrow import parquet
from sklearn import metrics

import crl_keras
from crl_keras.data.images import at_most
from crl_keras.data.schema import joined
from crl_keras.sources.recordings import layouts, planning

DATASET = flags.DEFINE_string("dataset", None, "The public dataset's folder.", required=True)
FOLDER = flags.DEFINE_string("folder", None, "A new folder.", required=True)
COMMANDS = flags.DEFINE_enum("commands", "position", ["position", "signs"], "What training sees.")
RIGHT_ARM = slice(7, 14)


def _with_signs(dataset: pathlib.Path, copy: pathlib.Path) -> pathlib.Path:
    """The same dataset, whose `action` says only which way each target goes next."""
    shutil.copytree(dataset / "meta", copy / "meta", copy_function=shutil.copyfile)
    (copy / "videos").symlink_to(dataset / "videos")
    for file in dataset.glob("data/*/*.parquet"):
        table, target = parquet.read_table(file), copy / file.relative_to(dataset)
        action = np.array(table["action"].to_pylist())
        signs = pa.array(np.sign(np.diff(action, axis=0, append=action[-1:])).tolist())
        target.parent.mkdir(parents=True, exist_ok=True)
        parquet.write_table(table.drop_columns("action").append_column("action", signs), target)
    return copy


def main(arguments: list[str]) -> None:
    dataset, folder = (pathlib.Path(each.value).absolute() for each in (DATASET, FOLDER))
    folder.mkdir(parents=True)
    source = layouts.open_source(dataset)
    every = range(len(source.episodes))
    states, test = list(source.logs("", every, "measured")), every[4::5]
    training = [index for index in every if index not in test]
    planning.write_table(
        folder / "training.csv", ["episode"], ([source.episodes[i]] for i in training)
    )
    random, rows = np.random.default_rng(0), []
    for index in np.take(training, at_most(len(training), 40)):
        frame = random.integers(len(states[index].values))
        rows.append(
            [dataset, source.episodes[index], frame, *states[index].values[frame, RIGHT_ARM]]
        )
    header = ["recording", "episode", "frame", *states[0].joints[RIGHT_ARM]]
    planning.write_table(folder / "few.csv", header, rows)

    signs, data = COMMANDS.value == "signs", "--data_dir=data"
    given = (
        f"--input={_with_signs(dataset, folder / 'signs') if signs else dataset}",
        f"--commands={'velocity' if signs else 'position'}",
    )
    measuring.commands(
        folder,
        ("ingest", *given, "--joints=7-13", "--episodes=training.csv", "--name=g1", data),
        ("train", "--dataset=g1", data, "--model_dir=run", *arguments[1:]),
        ("calibrate", "--model_dir=run", "--labels=few.csv", "--unit=radians"),
    )

    estimator, batches, angles = crl_keras.load(folder / "run"), [], []
    metadata = estimator.run.record.metadata
    for index, recording in zip(test, source.recordings(test), strict=True):
        timeline = recording.timeline()
        frames = np.arange(min(len(timeline), len(states[index].values)))
        batches.append(vars(estimator.estimate(np.array([*timeline.frames(frames)]))))
        angles.append(states[index].values[frames, RIGHT_ARM])
    found, true = joined(batches), np.concatenate(angles)
    r2 = metrics.r2_score(true, found["angles"], multioutput="raw_values")
    measuring.keep(folder / "run", metadata.block, r2)
    covered = np.mean((found["low"] <= true) & (true <= found["high"]))
    print(f"R^2 {r2.round(3)}, mean {r2.mean():.3f}; coverage {covered:.0%}")
    print(f"Lag {metadata.lag}; marked {found['unfamiliar'].mean():.1%}; {estimator.verdicts}")


if __name__ == "__main__":
    app.run(main)
