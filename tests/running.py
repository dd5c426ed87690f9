"""Ways to run the product that several test files need."""

import contextlib
import json
import os
import pathlib
import signal
import socket
import subprocess
import sys
import tempfile
import time

import numpy as np
import pytest

from crl_keras.jobs import options
from crl_keras.runs.run_folder import RunFolder
from crl_keras.settings import Placement

ROOT = pathlib.Path(__file__).parent.parent
TINY = ("--preset=smoke", "--ae1_steps=6", "--ldr_steps=6", "--ae2_steps=6")
# Every test of learning must pass on each of these. CI has time for the first.
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.exhaustive) for seed in range(1, 5))]


def train(path, data_dir, *flags):
    """Runs the whole job in this process, and returns its metrics."""
    from crl_keras.jobs import job

    return job.run(options.resolve([f"--data_dir={data_dir}", "--workers=1", *flags]), path)


def trained(dataset, path, *flags):
    """Trains on any dataset without evaluating, which would need the true joints."""
    from crl_keras.training import cluster, stages
    from crl_keras.trust.assessment import assess

    settings = options.resolve(flags)
    with RunFolder.training(path, settings, "x", dataset.metadata, "x") as folder:
        stages.Trainer(settings, dataset, folder, cluster.choose(settings.placement), assess).run()
    return folder


def built(name, data, folder, workers=1, **placement):
    from crl_keras.sources.simulator import catalogue

    return catalogue.ensure(name, data, Placement(str(folder), workers=workers, **placement))


def stored(folder, metadata, splits):
    """A dataset of real TFRecords, from the records of each split."""
    import tensorflow_datasets as tfds

    from crl_keras.data import features, reading

    builder = tfds.dataset_builders.store_as_tfds_dataset(
        name="stored",
        version="1.0.0",
        features=features.record(metadata),
        split_datasets={
            split: [(index, {"name": "x", **record}) for index, record in enumerate(records)]
            for split, records in splits.items()
        },
        data_dir=folder,
        disable_shuffling=True,
    )
    (folder / "stored/1.0.0/metadata.json").write_text(json.dumps(metadata.to_json()))
    return reading.Dataset(folder / builder.info.full_name)


def blob(places):
    """A bright spot at each of (N, 2) places, from 0 to 1."""
    offsets = np.indices((32, 32)) - (5 + 22 * places)[:, :, None, None]
    return (20 + 220 * np.exp(-np.sum(offsets**2, axis=1) / 12)).astype(np.uint8)[
        :, None, ..., None
    ]


def start(*flags, **options):
    """`train` in a process group of its own, with its output kept."""
    arguments = [sys.executable, "-m", "crl_keras.train", *map(str, flags)]
    return spawn(arguments, **options)


def spawn(arguments, **options):
    log = tempfile.TemporaryFile("w+")  # noqa: SIM115
    process = subprocess.Popen(arguments, stdout=log, stderr=log, start_new_session=True, **options)
    process.log = log
    return process


def outcome(process):
    """Its status and its output, once it has ended."""
    try:
        status = process.wait(300)
    finally:
        kill(process)
    with process.log as log:
        log.seek(0)
        return status, log.read()


def kill(process):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def wait_for(process, folder, pattern):
    """Returns as soon as such a file appears."""
    while True:
        with contextlib.suppress(FileNotFoundError):
            if any(folder.glob(pattern)):
                return
        assert process.poll() is None, outcome(process)[1][-3000:]
        time.sleep(0.002)


def loopback_cluster():
    """The environment of each of two workers."""
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        cluster = {"worker": [f"127.0.0.1:{each.getsockname()[1]}" for each in (a, b)]}
    tasks = ({"cluster": cluster, "task": {"type": "worker", "index": n}} for n in (0, 1))
    return [os.environ | {"TF_CONFIG": json.dumps(task)} for task in tasks]


def close(paths, stage):
    """Trained alike but for rounding, which Adam magnifies in the few weights with no gradient."""
    # Oddness holds eigenvectors, whose signs rounding decides.
    first, second = (weights(path, [stage], ["oddness/directions"]) for path in paths)
    return np.quantile(np.abs(first - second), 0.999) < 1e-4


def command(module, *flags, **options):
    """Runs `python -m crl_keras.MODULE` as a user would."""
    arguments = [sys.executable, "-m", f"crl_keras.{module}", *map(str, flags)]
    return subprocess.run(arguments, capture_output=True, text=True, **options)


def weights(path, stages=("ae1", "ldr", "ae2"), without=()):
    networks = map(RunFolder(path).network, stages)
    kept = (w for found in networks for w in found.weights if not w.path.endswith(tuple(without)))
    return np.concatenate([w.numpy().ravel() for w in kept])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
