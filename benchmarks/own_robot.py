"""From video files to a CSV through the four commands: each joint's R^2, and the time taken.

./run rehearse --output=FOLDER [--motion=staged] [--clutter]
./run python benchmarks/own_robot.py --rehearsal=FOLDER [-- FLAGS OF TRAIN]
"""

import pathlib
import tempfile

import measuring
import numpy as np
from absl import app, flags
from sklearn import metrics

from crl_keras.sources.recordings import exported, log, spreadsheet

REHEARSAL = flags.DEFINE_string("rehearsal", None, "The output of `rehearse`.", required=True)
FOLDER = flags.DEFINE_string("folder", "", "Keeps the dataset and the run.")
TOURS = flags.DEFINE_string("tours", "", "Another, whose calibration and test are used.")


def main(arguments: list[str]) -> None:
    episodes = pathlib.Path(REHEARSAL.value, "episodes").absolute()
    tours = pathlib.Path(TOURS.value or REHEARSAL.value).absolute()
    logged = ["--commands=velocity"] * (not (episodes / "episodes.csv").exists())
    data, run, tour = "--data_dir=data", "--model_dir=run", tours / "calibration"
    with tempfile.TemporaryDirectory() as temporary:
        scratch = FOLDER.value or temporary
        pathlib.Path(scratch).mkdir(exist_ok=True)
        measuring.commands(
            pathlib.Path(scratch),
            ("ingest", f"--input={episodes}", "--name=arm", data, *logged),
            ("train", "--dataset=arm", data, run, *arguments[1:]),
            ("calibrate", run, f"--input={tour}", f"--labels={tour}.csv"),
            ("predict", run, f"--input={tours}/test", "--output=joints.csv"),
        )
        sheet = spreadsheet.read(pathlib.Path(scratch, "joints.csv"), "frame")
    true = exported.read(exported.sheet(tours / "test.csv"), log.MEASURED)
    found, low, high = (
        np.transpose([sheet.numbers(name + end) for name in true.joints])
        for end in ("", "_low", "_high")
    )
    r2 = metrics.r2_score(true.values, found, multioutput="raw_values")
    if FOLDER.value:
        measuring.keep(pathlib.Path(FOLDER.value, "run"), true.joints, r2)
    covered = np.mean((low <= true.values) & (true.values <= high))
    marked = sheet.numbers("unfamiliar").mean()
    print(f"R^2 {r2.round(3)}, coverage {covered:.0%}, unfamiliar {marked:.1%}")


if __name__ == "__main__":
    app.run(main)
