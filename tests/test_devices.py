"""Replicas, workers, micro-batches, XLA and bfloat16 all train what one plain device does."""

import functools
import itertools
import os
import re
import signal
import sys
import time

import numpy as np
import pytest
import test_blocks
import test_methods
from running import (
    TINY,
    close,
    kill,
    loopback_cluster,
    outcome,
    spawn,
    start,
    trained,
    wait_for,
    weights,
)

from crl_keras.cli import check
from crl_keras.errors import InputError, TrainingError
from crl_keras.jobs import comparison, options
from crl_keras.runs.run_folder import RunFolder
from crl_keras.settings import STAGES, Placement, flag_files
from crl_keras.training import cluster, steps

EXHAUSTIVE = pytest.mark.exhaustive
EXACT = 5e-5
SMALL = ["--preset=smoke", "--cells=12", "--width=16", "--cell_width=8", "--features=8"]
METHODS = {
    "paper": "assumption_matched",
    "grouped": "assumption_matched",
    "guided": "embodied",
    "directed": "embodied",
}


def flags(method, *more, micro_batch=0):
    found = [*SMALL, f"--method={method}", f"--regime={METHODS[method]}", *more]
    for phase in options.resolve(found).phases:
        found += [f"--{phase.name}_steps=3", f"--{phase.name}_micro_batch={micro_batch}"]
    return found


@pytest.fixture(scope="module")
def toys(tmp_path_factory):
    stills = test_methods.toy(tmp_path_factory.mktemp("stills"), 20)
    video = test_blocks.toy(tmp_path_factory.mktemp("video"), 8, test_blocks.truth)
    return {method: video if regime == "embodied" else stills for method, regime in METHODS.items()}


@pytest.fixture(scope="module")
def alone(toys, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    return functools.cache(
        lambda method: trained(toys[method], folder / method, *flags(method)).path
    )


def assert_same_weights(found, expected):
    for stage in STAGES:
        assert close((found, expected), stage), stage


def test_every_method_is_covered():
    assert sorted(METHODS) == flag_files.choices("method")


@pytest.mark.parametrize(
    ("method", "replicas"),
    [
        case if case == ("paper", 4) else pytest.param(*case, marks=EXHAUSTIVE)
        for case in itertools.product(METHODS, (2, 4))
    ],
)
def test_replicas_learn_what_one_does(method, replicas, toys, alone, tmp_path):
    spread = flags(method, "--strategy=mirrored", f"--replicas={replicas}")
    assert cluster.choose(options.resolve(spread).placement).replicas == replicas
    assert_same_weights(trained(toys[method], tmp_path, *spread).path, alone(method))


@pytest.mark.parametrize("methods", [["paper"], pytest.param(METHODS, marks=EXHAUSTIVE)])
def test_two_workers_learn_what_one_does(methods, toys, alone, tmp_path):
    runs = [(str(toys[m].folder), m, [*flags(m), "--strategy=multi_worker"]) for m in methods]
    script = f"""
import pathlib, sys
from crl_keras import runtime
runtime.start({{"preset": "smoke"}})
from crl_keras.data import reading
from running import trained
for data, name, flags in {runs!r}:
    trained(reading.Dataset(pathlib.Path(data)), pathlib.Path(sys.argv[1], name), *flags)
"""
    workers = [
        spawn(
            [sys.executable, "-c", script, tmp_path / f"{n}"],
            env=env,
            cwd=os.path.dirname(__file__),
        )
        for n, env in enumerate(loopback_cluster())
    ]
    for status, output in [outcome(worker) for worker in workers]:
        assert status == 0, output[-3000:]
    for method in methods:
        assert_same_weights(tmp_path / "0" / method, alone(method))
        np.testing.assert_array_equal(*(weights(tmp_path / n / method) for n in "01"))


@EXHAUSTIVE
@pytest.mark.parametrize("victim", [1, 0])
def test_workers_build_once_leave_writing_to_the_chief_and_survive_a_kill(
    victim, run_dir, tmp_path
):
    def begin():
        shared = [*TINY, "--strategy=multi_worker", "--data_dir=data", "--workers=1"]
        return [
            start(*shared, "--checkpoint_seconds=0", f"--model_dir=run{n}", env=env, cwd=tmp_path)
            for n, env in enumerate(loopback_cluster())
        ]

    workers = begin()
    wait_for(workers[0], tmp_path, "run0/checkpoints/ae1/harden_*/*.npz")
    kill(workers[victim])
    status, output = outcome(workers[1 - victim])
    assert status == 1, output[-3000:]
    assert output.splitlines()[-1].startswith("error: Another worker has stopped")
    assert "Traceback" not in output
    assert ["Rendering train" in text for text in (output, outcome(workers[victim])[1])] == [
        victim == 1,
        victim == 0,
    ]

    for status, output in [outcome(worker) for worker in begin()]:
        assert status == 0, output[-3000:]
        assert not re.search("Rendering|Training ae1", output)
    assert sorted(os.listdir(tmp_path)) == ["data", "run0"]
    assert "2 replicas on 2 worker" in RunFolder(tmp_path / "run0").record.hardware
    assert close((tmp_path / "run0", run_dir), "ae1")


@pytest.mark.exhaustive
def test_sigterm_to_one_worker_stops_both_and_the_chiefs_refusal_reaches_both(
    data_dir, run_dir, tmp_path
):
    def begin(folder, *seeds):
        shared = [*TINY, "--strategy=multi_worker", f"--data_dir={data_dir}", "--ae1_steps=9999"]
        return [
            start(*shared, f"--model_dir={folder}", f"--seed={seed}", env=env)
            for seed, env in zip(seeds, loopback_cluster(), strict=True)
        ]

    for folder, seeds, cause in [(run_dir, (0, 0), "finished"), (tmp_path, (0, 1), "different")]:
        for status, output in [outcome(worker) for worker in begin(folder, *seeds)]:
            assert status == 1
            assert cause in output.splitlines()[-1]
    workers = begin(tmp_path, 0, 0)
    wait_for(workers[0], tmp_path, "logs/ae1/*")
    (events,) = tmp_path.glob("logs/ae1/*")
    # Once a step is logged, both are in the loop.
    while b"ae1/train" not in events.read_bytes():
        assert workers[0].poll() is None
        time.sleep(0.05)
    workers[1].send_signal(signal.SIGTERM)
    assert [outcome(worker)[0] for worker in workers] == [143, 143]
    assert len(list(tmp_path.glob("checkpoints/ae1/*/*.npz"))) == 1


@pytest.fixture(scope="module")
def off_by(toys):
    """The relative error of each phase's gradient. Adam's weights would hide a wrong scale."""
    expected = {}

    def errors(method, *more, micro_batch=0):
        settings = options.resolve(flags(method, *more, micro_batch=micro_batch))
        if method not in expected:
            expected[method] = comparison.reference(settings, toys[method])
        found = comparison.gradients(settings, toys[method], cluster.choose(settings.placement))
        return comparison.errors(found, expected[method])

    return errors


@pytest.mark.parametrize(
    ("method", "more"),
    [
        ("grouped", []),
        pytest.param("directed", ["--strategy=mirrored", "--replicas=2"], marks=EXHAUSTIVE),
    ],
)
def test_micro_batches_give_the_exact_gradient_of_a_squared_mean(method, more, off_by):
    assert max(off_by(method, *more, micro_batch=6).values()) < EXACT


def test_so_do_parts_that_run_side_by_side(toys):
    settings = options.resolve(flags("paper", "--ae1_batch_size=96"))
    expected = comparison.reference(settings, toys["paper"])
    found = comparison.gradients(settings, toys["paper"], cluster.Cluster(lanes=4))
    assert 0 < comparison.errors(found, expected)["ae1"] < EXACT


def test_they_would_not_without_the_first_pass(off_by, monkeypatch):
    monkeypatch.setattr(steps.Step, "_whole_means", lambda *_: [])
    found = off_by("grouped", micro_batch=6)
    assert min(found["ae1"], found["ae2"]) > EXACT > found["ldr"]


@EXHAUSTIVE
def test_bfloat16_is_close_and_not_the_same(off_by):
    found = off_by("directed", "--precision=bfloat16", "--xla=on")
    assert 1e-4 < min(found.values()) <= max(found.values()) < 0.15


@pytest.mark.exhaustive
@pytest.mark.parametrize("method", METHODS)
def test_every_step_compiles_on_several_replicas(method, off_by):
    more = ("--xla=on", "--strategy=mirrored", "--replicas=2")
    assert max(off_by(method, *more, micro_batch=6).values()) < 1e-3


def test_auto_stays_local_and_a_missing_device_is_named(monkeypatch):
    monkeypatch.setenv("TF_CONFIG", loopback_cluster()[0]["TF_CONFIG"])
    assert cluster.choose(Placement()) == cluster.Cluster()
    with pytest.raises(InputError, match="no TPU"):
        cluster.choose(Placement(strategy="tpu"))
    with pytest.raises(InputError, match="more than the 4 CPUs"):
        cluster.choose(Placement(strategy="mirrored", replicas=5))


@EXHAUSTIVE
def test_the_hardware_check_fails_on_a_wrong_gradient(monkeypatch, capsys):
    weights = steps.Step._weights
    monkeypatch.setattr(
        steps.Step, "_weights", lambda step: weights(step) * (1 + step._cluster.xla)
    )
    with pytest.raises(TrainingError, match="phase ae1 is wrong"):
        check.main(["--xla=on", "--method=paper", "--regime=single_camera"])
    assert "ldr          gradient off by 100.0" in capsys.readouterr().out
