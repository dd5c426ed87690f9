"""`ingest` and `predict` against decoding alone, with their memory, on the output of `rehearse`.

    ./run python benchmarks/recordings.py --rehearsal=FOLDER --model_dir=RUN

RUN is calibrated for those cameras. Each command is timed whole, start-up included. Decoding alone
is PyAV turning every frame into an RGB array, file after file, and then with a process a core.
"""

import contextlib
import pathlib
import subprocess
import sys
import tempfile
import time

import av
import joblib
import psutil
from absl import app, flags

REHEARSAL = flags.DEFINE_string("rehearsal", None, "The output of `rehearse`.", required=True)
MODEL_DIR = flags.DEFINE_string("model_dir", None, "A calibrated run.", required=True)
REPEATS = flags.DEFINE_list("repeats", ["15", "150"], "Times that `test` is looped for `predict`.")


def decode(path: pathlib.Path) -> int:
    with av.open(str(path), "r") as video:
        return sum(1 for frame in video.decode(video=0) if frame.to_ndarray(format="rgb24").size)


def loop(source: pathlib.Path, target: pathlib.Path, repeats: int) -> None:
    """Copies a video's packets over and over."""
    with av.open(str(target), "w") as output:
        stream, offset = None, 0
        for _ in range(repeats):
            with av.open(str(source), "r") as video:
                own = video.streams.video[0]
                stream = stream or output.add_stream_from_template(own)
                for packet in video.demux(own):
                    if packet.pts is not None and packet.dts is not None:
                        packet.pts, packet.dts = packet.pts + offset, packet.dts + offset
                        packet.stream = stream
                        output.mux(packet)
                offset += own.duration or 0


def compare(name: str, files: list[pathlib.Path], *arguments: str) -> None:
    seconds = {}
    for workers in (1, -1):
        started = time.perf_counter()
        frames = sum(joblib.Parallel(workers)(map(joblib.delayed(decode), files)))
        seconds[workers] = time.perf_counter() - started
    started, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", f"crl_keras.{name}", *arguments]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            peak = max(peak, sum(p.memory_info().rss for p in [process, *process.children()]))
        time.sleep(0.2)
    taken = time.perf_counter() - started
    if process.returncode:
        sys.exit(f"{name} failed")
    print(
        f"{name}, {frames} images: {taken:.1f} s and {peak / 1e9:.2f} GB. Decoding takes "
        f"{seconds[1]:.1f} s ({seconds[1] / taken:.0%}), or on every core {seconds[-1]:.1f} s "
        f"({seconds[-1] / taken:.0%}).",
        flush=True,
    )


def main(_: list[str]) -> None:
    rehearsal = pathlib.Path(REHEARSAL.value)
    with tempfile.TemporaryDirectory() as scratch:
        episodes, folder = rehearsal / "episodes", pathlib.Path(scratch, "long")
        files = sorted(episodes.glob("*/*.mp4"))
        compare("ingest", files, f"--input={episodes}", "--name=timed", f"--data_dir={scratch}")
        folder.mkdir()
        for repeats in REPEATS.value:
            for file in (rehearsal / "test").glob("*.mp4"):
                loop(file, folder / file.name, int(repeats))
            output, run = f"--output={scratch}/joints.csv", f"--model_dir={MODEL_DIR.value}"
            compare("predict", sorted(folder.iterdir()), run, f"--input={folder}", output)


if __name__ == "__main__":
    app.run(main)
