"""A run that has really learned a drawn arm, and the recordings that go with it."""

import csv

import numpy as np
from filmed import ingested_from, picture, signs, walks, write_video
from running import train

from crl_keras import calibrate, predict

TOUR, TEST = walks(7, 200)[-2:]


def images(poses, shift=(0, 0)):
    """The second camera looks from behind. The first may have moved by a `shift`."""
    return np.array([[picture(pose, shift), picture(pose)[:, ::-1]] for pose in poses])


def film(folder, poses, shift=(0, 0)):
    for name, frames in zip(("front", "back"), images(poses, shift).swapaxes(0, 1), strict=True):
        write_video(folder / f"{name}.mp4", frames)
    return folder


def table(path, angles, header="frame,shoulder,elbow"):
    np.savetxt(path, np.c_[range(len(angles)), angles], "%g", ",", header=header, comments="")
    return path


def make(folder):
    for index, targets in enumerate(walks(5, 200)):
        table(film(folder / f"in/{index}", targets) / "commands.csv", signs(targets))
    ingested_from(folder / "in", folder / "data", "--commands=velocity")
    flags = ["--dataset=arm", "--preset=smoke", "--cells=16", "--width=32", "--cell_width=32"]
    flags += ["--ae1_steps=600", "--ldr_steps=300", "--warm_start_steps=300", "--ae2_steps=100"]
    train(folder / "run", folder / "data", *flags)
    film(folder / "test", TEST)
    calibrated(folder / "run", film(folder / "tour", TOUR), table(folder / "tour.csv", TOUR))


def calibrated(run, recording, labels, *flags):
    calibrate.main([f"--model_dir={run}", f"--input={recording}", f"--labels={labels}", *flags])


def predicted(run, recording, output, *flags):
    predict.main([f"--model_dir={run}", f"--input={recording}", f"--output={output}", *flags])
    header, *rows = csv.reader(output.read_text().splitlines())
    return dict(zip(header, np.array(rows, float).T, strict=True))
