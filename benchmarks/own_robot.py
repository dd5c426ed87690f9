"""From video files to a CSV through the four commands: each joint's R^2, and the time taken.

    ./run rehearse --output=FOLDER [--clutter]
    ./run python benchmarks/own_robot.py --rehearsal=FOLDER --method=directed --episodes=25,200

`--episodes` takes so many of each joint, to show how the error falls with the minutes filmed.
"""

import pathlib
import subprocess
import sys
import tempfile
import time

import numpy as np
from absl import app, flags
from sklearn import metrics

from crl_keras.recordings import footage, labels, spreadsheet

REHEARSAL = flags.DEFINE_string("rehearsal", None, "The output of `rehearse`.", required=True)
TOURS = flags.DEFINE_string("tours", "", "Another, whose calibration and test are used.")
METHOD = flags.DEFINE_string("method", "directed", "The method.")
EPISODES = flags.DEFINE_list("episodes", ["200"], "Episodes of each joint.")


def run(command: str, *arguments: str) -> None:
    subprocess.run([sys.executable, "-m", f"crl_keras.{command}", *arguments], check=True)


def measure(episodes: pathlib.Path, tours: pathlib.Path, each: int, scratch: str) -> str:
    true = labels.read(tours / "test.csv", [], "radians")
    header, *rows = (episodes / "episodes.csv").read_text(encoding="utf-8").splitlines()
    rows, table = rows[: each * len(true.joints)], pathlib.Path(scratch, "episodes.csv")
    table.write_text("\n".join([header, *rows]), encoding="utf-8")
    videos = (footage.Video(episodes / row.split(",")[0] / "front.mp4") for row in rows)
    minutes = sum(video.times()[-1] for video in videos) / 60

    data, model, started = f"--data_dir={scratch}", f"--model_dir={scratch}/run", time.time()
    run("ingest", f"--input={episodes}", f"--episodes={table}", "--name=arm", data)
    run("train", "--dataset=arm", f"--method={METHOD.value}", data, model)
    run("calibrate", model, f"--input={tours}/calibration", f"--labels={tours}/calibration.csv")
    run("predict", model, f"--input={tours}/test", f"--output={scratch}/joints.csv")
    seconds = time.time() - started

    sheet = spreadsheet.read(pathlib.Path(scratch, "joints.csv"), "frame")
    found, low, high = (
        sheet.radians([name + end for name in true.joints], "radians")
        for end in ("", "_low", "_high")
    )
    r2 = metrics.r2_score(true.angles, found, multioutput="raw_values")
    covered = np.mean((low <= true.angles) & (true.angles <= high))
    return (
        f"{len(rows)} episodes, {minutes:.1f} min filmed, {seconds:.0f} s: R^2 {r2.round(3)}, "
        f"coverage {covered:.0%}, unfamiliar {sheet.numbers('unfamiliar').mean():.1%}"
    )


def main(_: list[str]) -> None:
    rehearsal, lines = pathlib.Path(REHEARSAL.value), []
    for each in EPISODES.value:
        with tempfile.TemporaryDirectory() as scratch:
            tours = pathlib.Path(TOURS.value or rehearsal)
            lines.append(measure(rehearsal / "episodes", tours, int(each), scratch))
    print(*lines, sep="\n")


if __name__ == "__main__":
    app.run(main)
