"""Whatever stops a command, repeating it ends with the weights of a run that nothing stopped."""

import json
import os
import resource
import signal

import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from running import TINY, command, kill, outcome, start, train, wait_for, weights

from crl_keras.errors import InputError
from crl_keras.runs.history import Progress
from crl_keras.runs.run_folder import RunFolder
from crl_keras.training.checkpoints import Checkpoints

# In the order in which a run reaches them.
POINTS = [
    "data/*/*/incomplete.*",
    *(f"data/*/*/.partial-*/*-{split}.tfrecord*" for split in ("train", "calibration", "test")),
    "data/*/*/1.0.0",
    "run/run.json",
    *(
        point
        for stage, phases in [("ae1", "ae1 harden"), ("ldr", "ldr"), ("ae2", "warm_start ae2")]
        for point in (
            *(
                point
                for phase in phases.split()
                for point in (
                    f"run/logs/{phase}",
                    f"run/checkpoints/{stage}/{phase}_*/*[12].npz",
                    f"run/checkpoints/{stage}/{phase}_*/*[45].npz",
                )
            ),
            f"run/{stage}.keras",
        )
    ),
    "run/metrics.json",
]
FLAGS = (*TINY, "--data_dir=data", "--model_dir=run", "--workers=1", "--checkpoint_seconds=0")


def assert_ends_as_if_unbroken(path, run_dir):
    np.testing.assert_array_equal(weights(path), weights(run_dir))
    found, expected = (json.loads((run / "metrics.json").read_text()) for run in (path, run_dir))
    for results in (found, expected):
        # These are means over as many steps as happened to run in one call.
        del results["curves"]["losses"]
    assert (found["test"], found["curves"]) == (expected["test"], expected["curves"])
    assert set(os.listdir(path)) == set(os.listdir(run_dir))


def steps_kept(folder, phase):
    return [int(file.stem) for file in sorted(folder.glob(f"run/checkpoints/*/{phase}_*/*.npz"))]


@pytest.mark.exhaustive
def test_kills_all_through_the_build_and_every_stage(run_dir, tmp_path):
    assert len(POINTS) >= 20
    for point in POINTS:
        process = start(*FLAGS, cwd=tmp_path)
        wait_for(process, tmp_path, point)
        kill(process)
        assert outcome(process)[0] == -signal.SIGKILL
    if not RunFolder(tmp_path / "run").record.finished:
        train(tmp_path / "run", tmp_path / "data", *TINY)
    assert_ends_as_if_unbroken(tmp_path / "run", run_dir)


def test_kills_a_rival_a_damaged_checkpoint_and_sigterm(data_dir, run_dir, tmp_path, capsys):
    flags, path = (*FLAGS, f"--data_dir={data_dir}"), tmp_path / "run"
    process = start(*flags, cwd=tmp_path)
    wait_for(process, path, "run.json")
    with pytest.raises(InputError, match="Another command is training"):
        train(path, data_dir, *TINY)
    wait_for(process, path, "checkpoints/ae1/harden_*/*[468].npz")
    kill(process)
    *_, before, last = sorted(path.glob("checkpoints/ae1/harden_*/*.npz"))
    last.write_bytes(last.read_bytes()[:-100])

    process = start(*flags, cwd=tmp_path)
    wait_for(process, path, "checkpoints/ldr/*/*.npz")
    kill(process)
    output = outcome(process)[1]
    assert f"{last} is damaged" in output
    assert "Training ae1" not in output
    assert f" {int(before.stem)}/10 " in output.partition("Training harden")[2].splitlines()[0]
    assert "another --seed" in command("train", *flags, "--seed=5", cwd=tmp_path).stderr

    process = start(*flags, "--checkpoint_seconds=1000", cwd=tmp_path)
    wait_for(process, path, "logs/ae2/*")
    process.terminate()
    status, output = outcome(process)
    assert (status, output.splitlines()[-1]) == (143, "Interrupted. Repeat the command to go on.")
    (kept,) = steps_kept(tmp_path, "ae2")
    assert 0 < kept < 6

    train(path, data_dir, *TINY)
    assert "Training warm_start" not in capsys.readouterr().err
    assert_ends_as_if_unbroken(path, run_dir)


@pytest.mark.exhaustive
def test_a_write_that_finds_no_room_is_named_and_loses_nothing(run_dir, tmp_path):
    """A limit on the size of files fails a write half way, as a full disk does."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for most_bytes, file in [(200_000, "train.tfrecord"), (1_500_000, "000000001.npz")]:
        resource.setrlimit(resource.RLIMIT_FSIZE, (most_bytes, limits[1]))
        try:
            with pytest.raises(OSError, match=file):
                train(tmp_path / "run", tmp_path / "data", *TINY, "--checkpoint_seconds=0")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert not list(tmp_path.rglob(f"*{file}*"))
    train(tmp_path / "run", tmp_path / "data", *TINY)
    assert_ends_as_if_unbroken(tmp_path / "run", run_dir)


@given(place=st.floats(0, 0.999), bit=st.integers(0, 8))
def test_no_damage_to_a_checkpoint_is_taken_for_weights(tmp_path_factory, place, bit):
    checkpoints = Checkpoints(tmp_path_factory.mktemp("checkpoints"), 0)
    variable = keras.Variable(np.zeros(50, "f"))
    for step in (1, 2, 3):
        variable.assign(np.full(50, step, "f"))
        checkpoints.save(Progress(step, snapshots=[np.ones(3)]), [variable])
    _, last = sorted(checkpoints.folder.iterdir())
    contents = bytearray(last.read_bytes())
    at = int(place * len(contents))
    contents[at:] = [contents[at] ^ (1 << bit), *contents[at + 1 :]] if bit < 8 else []
    last.write_bytes(contents)
    variable.assign(np.zeros(50, "f"))
    # Some bytes of an archive, such as its dates, mean nothing.
    step = checkpoints.restore([variable]).steps
    assert step == 2 or (step == 3 and bit < 8)
    np.testing.assert_array_equal(variable.numpy(), step)
