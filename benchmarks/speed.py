"""Times every step that users wait for, at the usual size and at ten times it.

    ./run python benchmarks/speed.py --folder=FOLDER [--preset=smoke]

Ten times the size is ten times the training poses, episodes or frames. The number of training steps
stays the preset's. On two cores, `quick` takes half an hour; `default` takes twice that, and 40 GB
of disk. What has been measured is kept in FOLDER, so the command goes on from where it was stopped.
"""

import json
import pathlib
import shutil
from collections.abc import Callable

import footage
import measuring
from absl import app, flags

from crl_keras.settings import flag_files

FOLDER = flags.DEFINE_string("folder", None, "Takes the data and the runs.", required=True)
PRESET = flags.DEFINE_enum("preset", "default", flag_files.choices("preset"), "The usual size.")
SCALES = flags.DEFINE_list("scales", ["1", "10"], "The multiples of it.")

Figures = dict[str, float]
_BUILD = """
import sys
from crl_keras import runtime
from crl_keras.jobs import options
runtime.start()
from crl_keras.sources.simulator import catalogue
settings = options.resolve(sys.argv[1:])
catalogue.ensure(settings.dataset, settings.data, settings.placement)
"""


class Jobs:
    """Each public method is one measurement at `scale` times the usual size."""

    def __init__(self, folder: pathlib.Path, scale: int) -> None:
        self._folder, self._scale, self._run = folder, scale, f"run_{scale}"
        anchors = scale * flag_files.preset_data("assumption_matched", PRESET.value).anchors
        self._flags = (f"--preset={PRESET.value}", f"--anchors={anchors}", "--data_dir=data")

    def _command(self, name: str, *arguments: str) -> Figures:
        return measuring.command(self._folder, name, *arguments)

    def _fresh(self, name: str) -> pathlib.Path:
        shutil.rmtree(self._folder / name, ignore_errors=True)
        return self._folder / name

    def build(self) -> Figures:
        return measuring.python(self._folder, "-c", _BUILD, *self._flags)

    def train(self) -> Figures:
        """The whole command on built data, and the steps of each phase within it."""
        run = self._fresh(self._run)
        found = self._command("train", *self._flags, f"--model_dir={run}")
        stages = json.loads((run / "run.json").read_text())["stages"].values()
        phases = {name: timing for stage in stages for name, timing in stage["timings"].items()}
        for name, timing in phases.items():
            found[f"{name}_seconds"] = timing["seconds"]
            found[f"{name}_input_share"] = timing["input_seconds"] / timing["seconds"]
        waited, stepped = (sum(t[n] for t in phases.values()) for n in ("input_seconds", "seconds"))
        mse = json.loads((run / "metrics.json").read_text())["test"]["mse"]
        return found | {"input_share": waited / stepped, "mse": mse}

    def evaluate(self) -> Figures:
        return self._command("evaluate", f"--model_dir={self._run}")

    def _rehearsal(self) -> pathlib.Path:
        rehearsal = self._folder / "rehearsal"
        if not rehearsal.exists():
            episodes = 2 if PRESET.value == "smoke" else 200
            self._command("rehearse", f"--output={rehearsal}", f"--episodes={episodes}")
        return rehearsal

    def ingest(self) -> Figures:
        episodes, name = self._fresh("episodes"), f"arm_{self._scale}"
        footage.repeat_episodes(self._rehearsal() / "episodes", episodes, self._scale)
        found = self._command("ingest", f"--input={episodes}", f"--name={name}", "--data_dir=data")
        files = [file for episode in episodes.iterdir() for file in episode.glob("*.mp4")]
        return found | footage.decoding(files)

    def predict(self) -> Figures:
        rehearsal, long = self._rehearsal(), self._fresh("long")
        if not (self._folder / "own/calibration.json").exists():
            # These networks are as large as the default's, and so as slow.
            own = (f"--dataset=arm_{self._scale}", "--data_dir=data", "--preset=smoke")
            self._command("train", *own, f"--model_dir={self._fresh('own')}")
            tour = rehearsal / "calibration"
            self._command("calibrate", "--model_dir=own", f"--input={tour}", f"--labels={tour}.csv")
        long.mkdir()
        for file in (rehearsal / "test").glob("*.mp4"):
            footage.loop(file, long / file.name, 8 * self._scale)
        found = self._command("predict", "--model_dir=own", f"--input={long}", "--output=out.csv")
        return found | footage.decoding(sorted(long.iterdir()))


def start_up(folder: pathlib.Path) -> Figures:
    def seconds(name: str, flag: str, status: int = 0) -> float:
        return measuring.command(folder, name, flag, status=status)["seconds"]

    commands = "train evaluate reproduce plan rehearse ingest calibrate predict export check"
    return {
        "slowest_help": max(seconds(name, "--help") for name in commands.split()),
        "unknown_flag": seconds("train", "--regim=causal", 1),
        "impossible_flag": seconds("train", "--latent_size=3", 1),
    }


def main(_: list[str]) -> None:
    folder = pathlib.Path(FOLDER.value).absolute() / PRESET.value
    folder.mkdir(parents=True, exist_ok=True)

    def measure(name: str, job: Callable[[], Figures]) -> None:
        kept = folder / f"{name}.json"
        if not kept.exists():
            print(f"{name} ...", end="\r", flush=True)
            kept.write_text(json.dumps(job()))
        figures = json.loads(kept.read_text()).items()
        print(f"{name:14}", ", ".join(f"{key} {value:.4g}" for key, value in figures), flush=True)

    measure("start_up", lambda: start_up(folder))
    for scale in map(int, SCALES.value):
        jobs = Jobs(folder, scale)
        for job in (jobs.build, jobs.ingest, jobs.predict, jobs.train, jobs.evaluate):
            measure(f"{job.__name__}_x{scale}", job)


if __name__ == "__main__":
    app.run(main)
