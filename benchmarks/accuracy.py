"""The runs behind docs/results.md, each with its error, wall time and peak memory.

    ./run python benchmarks/accuracy.py --folder=FOLDER [--runs=NAME,NAME]

Runs of one regime and size share their data, so the first of them pays for the build. To time each
from an empty data folder, give each its own FOLDER. Finished runs are not repeated.
"""

import contextlib
import json
import pathlib
import subprocess
import sys
import time

import psutil
from absl import app, flags

RUNS = {
    "main_seed0": [],
    "main_seed1": ["--seed=1"],
    "main_seed2": ["--seed=2"],
    "main_lambda0": ["--reuse_from=main_seed0", "--sparsity_weight=0"],
    "main_paper": ["--method=paper", "--ae2_steps=3500"],
    "grouped": ["--method=grouped"],
    "quick": ["--preset=quick"],
    "causal": ["--regime=causal"],
    "causal_lambda0": ["--regime=causal", "--reuse_from=causal", "--sparsity_weight=0"],
    "single": ["--regime=single_camera"],
    "single_lambda0": ["--regime=single_camera", "--reuse_from=single", "--sparsity_weight=0"],
    "embodied": ["--regime=embodied"],
    "directed": ["--regime=embodied", "--method=directed"],
    "smoke_main": ["--preset=smoke"],
    "smoke_causal": ["--preset=smoke", "--regime=causal"],
    "smoke_single": ["--preset=smoke", "--regime=single_camera"],
}

FOLDER = flags.DEFINE_string("folder", None, "Takes the data and the runs.", required=True)
CHOSEN = flags.DEFINE_list("runs", list(RUNS), "The runs to make, in order.")


def measure(name: str, folder: pathlib.Path) -> dict[str, float]:
    """Memory is that of the command and its workers together."""
    command = [sys.executable, "-m", "crl_keras.train", "--data_dir=data", f"--model_dir={name}"]
    data_before = set(folder.glob("data/*/*/*/dataset_info.json"))
    started, peak = time.time(), 0
    process = psutil.Popen([*command, *RUNS[name]], cwd=folder, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_info().rss for member in family))
        time.sleep(0.5)
    if process.returncode:
        sys.exit(f"{name} failed")
    built = set(folder.glob("data/*/*/*/dataset_info.json")) - data_before
    return {
        "seconds": time.time() - started,
        "build_seconds": max((path.stat().st_mtime - started for path in built), default=0),
        "gigabytes": peak / 1e9,
    }


def main(_: list[str]) -> None:
    folder = pathlib.Path(FOLDER.value)
    folder.mkdir(parents=True, exist_ok=True)
    for name in CHOSEN.value:
        stored = folder / f"{name}.json"
        if not stored.exists():
            stored.write_text(json.dumps(measure(name, folder)))
        cost = json.loads(stored.read_text())
        results = json.loads((folder / name / "metrics.json").read_text())
        print(
            f"{name}: {cost['seconds']:.0f} s, of which {cost['build_seconds']:.0f} s built the "
            f"data; {cost['gigabytes']:.1f} GB"
        )
        rows = {split: results[split] for split in results if split.startswith("test")}
        rows |= {stage: splits["test"] for stage, splits in results["earlier_stages"].items()}
        for label, row in rows.items():
            joints = " ".join(f"{error:.4f}" for error in row["mse_per_joint"])
            means = f"MSE {row['mse']:.4f}  MCC {row['mcc']:.3f}  R^2 {row['r2']:.3f}"
            print(f"  {label:20} {means}  {joints}", flush=True)


if __name__ == "__main__":
    app.run(main)
