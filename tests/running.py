"""Ways to run the product that several test files need."""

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


def command(module, *flags, **options):
    """Runs `python -m crl_keras.MODULE` as a user would."""
    arguments = [sys.executable, "-m", f"crl_keras.{module}", *map(str, flags)]
    return subprocess.run(arguments, capture_output=True, text=True, **options)


def weights(path, stages=("ae1", "ldr", "ae2")):
    run = RunFolder(path)
    return np.concatenate([w.ravel() for stage in stages for w in run.network(stage).get_weights()])


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
