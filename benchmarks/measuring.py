"""The time and memory of a whole command, start-up included."""

import contextlib
import json
import pathlib
import sys
import tempfile
import time
from collections.abc import Sequence

import psutil


def python(folder: pathlib.Path, *arguments: str, status: int = 0) -> dict[str, float]:
    """Memory is the peak of the process and its workers together."""
    with tempfile.TemporaryFile("w+") as log:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen([sys.executable, *arguments], cwd=folder, stdout=log, stderr=log)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(min(0.5, (time.perf_counter() - started) / 50))
        seconds = time.perf_counter() - started
        if process.returncode != status:
            log.seek(0)
            sys.exit(f"{' '.join(arguments)} failed:\n{log.read()[-2000:]}")
    return {"seconds": seconds, "gigabytes": peak / 1e9}


def command(folder: pathlib.Path, name: str, *flags: str, status: int = 0) -> dict[str, float]:
    return python(folder, "-m", f"crl_keras.{name}", *flags, status=status)


def commands(folder: pathlib.Path, *lines: Sequence[str]) -> dict[str, float]:
    """Several in turn, each of which is reported as it ends: their time, and the peak of any."""
    costs = []
    for line in lines:
        costs.append(command(folder, *line))
        print("{}: {seconds:.0f} s, {gigabytes:.1f} GB".format(line[0], **costs[-1]), flush=True)
    return {
        "seconds": sum(c["seconds"] for c in costs),
        "gigabytes": max(c["gigabytes"] for c in costs),
    }


def keep(run: pathlib.Path, joints: Sequence[str], r2: Sequence[float]) -> None:
    """Leaves each joint's R^2 in its run, for verdicts.py."""
    (run / "r2.json").write_text(json.dumps(dict(zip(joints, map(float, r2), strict=True))))
