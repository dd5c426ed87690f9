"""Ways to run the product that several test files need."""

import json
import pathlib
import subprocess
import sys

import numpy as np

from crl_keras import command_line
from crl_keras.run_folder import RunFolder

ROOT = pathlib.Path(__file__).parent.parent
TINY = ("--preset=smoke", "--ae1_steps=6", "--ldr_steps=6", "--ae2_steps=6")


def train(path, data_dir, *flags):
    """Runs the whole job in this process, and returns its metrics."""
    from crl_keras.training import job

    return job.run(command_line.resolve([f"--data_dir={data_dir}", "--workers=1", *flags]), path)


def trained(dataset, path, *flags):
    """Trains on any dataset without evaluating, which would need the true joints."""
    from crl_keras.training import loop, stages

    settings = command_line.resolve(flags)
    with RunFolder.training(path, settings, "x", path, dataset.metadata, "x") as folder:
        stages.Trainer(settings, dataset, folder, loop.choose_strategy("single")).run()
    return folder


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


def on_two_replicas(*flags):
    script = (
        "import sys; from crl_keras import command_line, train; "
        "command_line.start_tensorflow({'preset': 'smoke'});"
        "import tensorflow as tf; (cpu,) = tf.config.list_physical_devices('CPU');"
        "two = [tf.config.LogicalDeviceConfiguration()] * 2;"
        "tf.config.set_logical_device_configuration(cpu, two); train.main(sys.argv[1:]);"
        "from crl_keras.training import loop;"
        "assert loop.choose_strategy('mirrored').num_replicas_in_sync == 2"
    )
    subprocess.run([sys.executable, "-c", script, *flags, "--strategy=mirrored"], check=True)


def close(first, second):
    """Equal but for rounding, which Adam magnifies in the few weights that have no gradient."""
    return np.quantile(np.abs(first - second), 0.99) < 1e-4


def command(module, *flags, **options):
    """Runs `python -m crl_keras.MODULE` as a user would."""
    arguments = [sys.executable, "-m", f"crl_keras.{module}", *map(str, flags)]
    return subprocess.run(arguments, capture_output=True, text=True, **options)


def weights(path, stages=("ae1", "ldr", "ae2")):
    run = RunFolder(path)
    return np.concatenate([w.ravel() for stage in stages for w in run.network(stage).get_weights()])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
