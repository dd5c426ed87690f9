"""One worker against two, and against one that only adds its batches up in other pieces.

    ./run python benchmarks/workers.py --folder=FOLDER [--preset=quick] [--pieces=2,4,8]

Both workers are processes on this machine. Finished runs are not repeated.
"""

import json
import os
import pathlib
import socket
import subprocess
import sys

import measuring
import numpy as np
from absl import app, flags

import crl_keras
from crl_keras import runtime
from crl_keras.jobs import feasibility, options
from crl_keras.training import sizes

FOLDER = flags.DEFINE_string("folder", None, "Takes the data and the runs.", required=True)
PRESET = flags.DEFINE_string("preset", "smoke", "The size of the runs.")
PIECES = flags.DEFINE_list("pieces", ["2", "4", "8"], "The numbers of pieces to try.")


def two_workers(typed: list[str]) -> None:
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in (a, b)]}
    command = [sys.executable, "-m", "crl_keras.train", *typed, "--strategy=multi_worker"]
    tasks = ({"cluster": cluster, "task": {"type": "worker", "index": n}} for n in (0, 1))
    workers = [
        subprocess.Popen(command, env=os.environ | {"TF_CONFIG": json.dumps(t)}) for t in tasks
    ]
    if any([worker.wait() for worker in workers]):  # noqa: C419  (waits for both)
        sys.exit("A worker failed.")


def main(_: list[str]) -> None:
    folder = pathlib.Path(FOLDER.value).absolute()
    folder.mkdir(parents=True, exist_ok=True)
    common = [f"--preset={PRESET.value}", f"--data_dir={folder / 'data'}"]
    settings = options.resolve(common)
    poses = {
        p.name: sizes.poses_a_step(p, feasibility.described(settings)) for p in settings.phases
    }
    runs: dict[str, list[str]] = {"one_worker": [], "two_workers": []}
    for count in map(int, PIECES.value):
        runs[f"{count}_pieces"] = [f"--{p}_micro_batch={n // count}" for p, n in poses.items()]
    paths = {name: folder / PRESET.value / name for name in runs}
    for name, more in runs.items():
        typed = [*common, *more, f"--model_dir={paths[name]}"]
        if (paths[name] / "metrics.json").exists():
            continue
        if name == "two_workers":
            two_workers(typed)
        else:
            measuring.command(folder, "train", *typed)

    runtime.start()
    from crl_keras.jobs import job

    views = job.ensure(settings).read("test", ["views"])["views"]
    latents = {name: crl_keras.load(path).encode(views) for name, path in paths.items()}
    print("The test MSE, and the largest difference of a latent from that of", *runs)
    for name, path in paths.items():
        mse = json.loads((path / "metrics.json").read_text())["test"]["mse"]
        apart = (f"{np.abs(latents[name] - other).max():9.2g}" for other in latents.values())
        print(f"{name:12} {mse:.4f}", *apart)


if __name__ == "__main__":
    app.run(main)
