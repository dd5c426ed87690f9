"""The verdicts as a classifier, and false edges among independent joints (docs/results.md).

    ./run python benchmarks/verdicts.py --folder=FOLDER [--also=RUN,RUN]

It trains small runs on stills, good and bad. `--also` adds others with a coordinate for each joint,
such as those that real_arm.py, teleoperation.py and own_robot.py leave as FOLDER/run.
"""

import json
import pathlib
from collections.abc import Iterator

import numpy as np
from absl import app, flags

from crl_keras import runtime
from crl_keras.jobs import options

SMALL = "--preset=quick --anchors=2000 --test_poses=200 --ae1_steps=1200 --ae1_batch_size=384"
SOFT = "--phases=ae1,ldr,warm_start,ae2"
RUNS = [
    *[SOFT] * 4,
    *[f"{SOFT} --ae1_steps=150"] * 2,
    *[f"{SOFT} --anchors=250 --ae1_steps=600"] * 2,
    f"{SOFT} --features=4",
    "--method=paper",
    f"{SOFT} --environments=shuffled --ae1_steps=400",
]
FOLDER = flags.DEFINE_string("folder", None, "Takes the runs.", required=True)
ALSO = flags.DEFINE_list("also", [], "Further runs.")


def _coordinates(run: pathlib.Path) -> Iterator[tuple[str, float]]:
    """Each verdict, with the R^2 of its joint's calibrated estimate on the test frames."""
    results = json.loads((run / "metrics.json").read_text())
    if "test" in results:
        scores = dict(zip(results["joints"], results["test"]["r2_per_joint"], strict=True))
    else:
        scores = json.loads((run / "r2.json").read_text())
    for found in results["verdicts"]:
        if found["environment"] in scores:
            yield found["verdict"], scores[found["environment"]]


def main(_: list[str]) -> None:
    runtime.start({"architecture": "compact"})
    from crl_keras.jobs import job

    paths = [pathlib.Path(FOLDER.value, str(seed)).absolute() for seed in range(len(RUNS))]
    for seed, (path, typed) in enumerate(zip(paths, RUNS, strict=True)):
        if not (path / "metrics.json").exists():
            job.run(
                options.resolve(f"{SMALL} {typed} --seed={10 + seed}".split()), path, None, False
            )
    edges = [len(json.loads((path / "metrics.json").read_text())["graph"]) for path in paths]
    print(f"False edges in each run: {edges}")
    pairs = [p for run in (*paths, *map(pathlib.Path, ALSO.value)) for p in _coordinates(run)]
    verdicts, r2 = map(np.array, zip(*pairs, strict=True))
    print(f"{len(r2)} coordinates; with R^2 below 0.5, to 0.8, to 0.9, and above:")
    for verdict in ("trusted", "doubtful", "failed"):
        counts = np.bincount(np.digitize(r2[verdicts == verdict], [0.5, 0.8, 0.9]), minlength=4)
        print(f"  {verdict:10} {counts}")
    trusted = verdicts == "trusted"
    print(f"Trusted ones with 0.8 or more: {np.mean(r2[trusted] >= 0.8):.1%}")
    print(f"Ones with 0.9 or more that are trusted: {np.mean(trusted[r2 >= 0.9]):.1%}")


if __name__ == "__main__":
    app.run(main)
