"""The speed of `predict`: to its first row, on live cameras, and on a long file (docs/speed.md).

    ./run python benchmarks/live.py --model_dir=RUN --recording=EPISODE [--minutes=30]

Live, each camera is a pipe of MJPEG at 30 frames a second, as from a webcam. Its frames are the
recording's, enlarged to as many pixels as 640 x 480.
"""

import contextlib
import io
import os
import pathlib
import subprocess
import sys
import tempfile
import threading
import time

import footage
import measuring
import numpy as np
import psutil
from absl import app, flags
from PIL import Image

from crl_keras.sources.recordings import recording

MODEL_DIR = flags.DEFINE_string("model_dir", None, "A calibrated run.", required=True)
RECORDING = flags.DEFINE_string("recording", None, "A folder of CAMERA.mp4.", required=True)
MINUTES = flags.DEFINE_float("minutes", 1, "Of live use.")
REPEATS = flags.DEFINE_integer("repeats", 80, "The long file is the recording so many times.")
RATE = 30


def _parts(frames: list[np.ndarray]) -> list[bytes]:
    """In the multipart form of an IP camera, which says how long each picture is."""
    height, width, _ = frames[0].shape
    size, parts = [round(s * (640 * 480 / (height * width)) ** 0.5) for s in (width, height)], []
    for frame in frames:
        Image.fromarray(frame).resize((size[0], size[1])).save(
            picture := io.BytesIO(), "JPEG", quality=90
        )
        head = f"--next\r\nContent-Type: image/jpeg\r\nContent-Length: {picture.tell()}\r\n\r\n"
        parts.append(head.encode() + picture.getvalue() + b"\r\n")
    return parts


def _live(folder: pathlib.Path, found: recording.Recording) -> None:
    timeline, sent = found.timeline(), []
    every = [
        _parts(list(own))
        for own in zip(*timeline.frames(range(min(300, len(timeline)))), strict=True)
    ]
    for name in found.cameras:
        os.mkfifo(folder / name)

    def play() -> None:
        with contextlib.ExitStack() as stack:
            pipes = [stack.enter_context((folder / n).open("wb", 0)) for n in found.cameras]
            first = time.time()
            for number in range(round(MINUTES.value * 60 * RATE)):
                time.sleep(max(first + number / RATE - time.time(), 0))
                sent.append(time.time())
                for pipe, parts in zip(pipes, every, strict=True):
                    pipe.write(parts[number % len(parts)])

    threading.Thread(target=play, daemon=True).start()
    given = [
        f"--model_dir={MODEL_DIR.value}",
        *(f"--input={n}={folder / n}" for n in found.cameras),
    ]
    started, rows, memory = time.time(), [], []
    arguments = [sys.executable, "-m", "crl_keras.predict", *given, "--output=-"]
    with psutil.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            if line[0].isdigit() and "nan" not in line:
                rows.append((time.time(), int(line.partition(",")[0]), int(line[-2])))
                if len(rows) % (10 * RATE) == 0:
                    memory.append(process.memory_info().rss / 1e6)
    when, frame, marked = np.transpose(rows)
    late = 1000 * np.quantile(when - np.take(sent, frame.astype(int)), [0.5, 0.95])
    held = np.take(memory, np.linspace(0, len(memory) - 1, 6, dtype=int)).round()
    print(
        f"First row after {when[0] - started:.2f} s; {len(rows) / np.ptp(when):.1f} rows a second, "
        f"{marked.mean():.0%} marked; from frame to row {late.round()} ms at the median and the "
        f"95th percentile; MB at six moments {held}"
    )


def _file(folder: pathlib.Path, episode: pathlib.Path) -> None:
    (folder / "long").mkdir()
    for video in episode.glob("*.mp4"):
        footage.loop(video, folder / "long" / video.name, REPEATS.value)
    given = f"--model_dir={pathlib.Path(MODEL_DIR.value).absolute()}", "--input=long"
    cost = measuring.command(folder, "predict", *given, "--output=out.csv")
    cost |= footage.decoding(sorted(folder.glob("long/*")))
    share = cost["decoding_seconds"] / cost["seconds"]
    print(f"A file, at {share:.0%} of the rate of decoding alone: {cost}")


def main(_: list[str]) -> None:
    episode = pathlib.Path(RECORDING.value)
    with tempfile.TemporaryDirectory() as folder:
        if MINUTES.value:
            _live(pathlib.Path(folder), recording.at(episode))
        if REPEATS.value:
            _file(pathlib.Path(folder), episode)


if __name__ == "__main__":
    app.run(main)
