"""`crl_keras.fit`, and the same arrays through `ingest`, `train` and `reproduce`."""

import csv
import json
import random
import re
import subprocess
import sys

import keras
import numpy as np
import pytest
from running import ROOT, SEEDS, blob, contents, train, weights

import crl_keras
from crl_keras.cli import ingest, predict, reproduce
from crl_keras.data import arrays
from crl_keras.errors import InputError
from crl_keras.settings import NetworkSettings, Phase, Schedule, Settings, designs

QUICK = {"ae1_steps": 1200, "ae1_batch_size": 240, "width": 48, "features": 12}
QUICK |= {"ldr_steps": 200, "warm_start_steps": 400, "ae2_steps": 50}
MIXING = np.random.default_rng(0).normal(size=(2, 3, 12))


def mixed(z):
    return z @ MIXING[0] + np.tanh(z @ MIXING[1] / 2)


def latents(count, target=-1, mean=0.0, seed=0):
    """The first is the parent of the second, and the third is on its own."""
    z = np.random.default_rng([seed, target + 1, int(mean > 0)]).normal(size=(count, 3))
    z[:, target] = mean + 0.7 * z[:, target] if target >= 0 else z[:, target]
    z[:, 1] += 0.9 * z[:, 0] * (target != 1)
    return z


def experiment(count, means):
    classes = [(-1, 0.0), *((target, mean) for target in range(3) for mean in means)]
    z = np.concatenate([latents(count, *each) for each in classes])
    target, mean = np.repeat(classes, count, axis=0).T
    labels = {"environment": np.array(["observational", "z0", "z1", "z2"])[target.astype(int) + 1]}
    return z, labels | ({"side": (mean < 0).astype(int)} if len(means) == 2 else {})


FRESH = latents(1000, seed=1)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("means", [(1.5, -1.5), (2.0,)], ids=["paired", "single"])
def test_vectors_give_each_latent_and_the_graph_and_owe_that_to_the_environments(means, seed):
    z, labels = experiment(2500, means)
    found = crl_keras.fit(mixed(z), **labels, **QUICK, seed=seed)
    assert found.score(mixed(FRESH), FRESH)["mcc"] > 0.96
    assert found.graph == [(0, 1)]
    assert "failed" not in found.verdicts
    off = crl_keras.fit(mixed(z), **labels, **QUICK, seed=seed, environment_weight=0)
    assert off.score(mixed(FRESH), FRESH)["mcc"] < 0.88


def test_a_hue_is_found_on_a_changing_background():
    def pictures(z):
        colour = np.clip(0.5 + z[:, [2, 2, 2]] * [0.12, 0, -0.12], 0, 1)[:, None, None]
        ground = np.random.default_rng(0).uniform(0, 60, (len(z), 1, 1, 1))
        spot = blob(np.clip(0.5 + z[:, :2] / 8, 0, 1))[:, 0, ::2, ::2] - 20
        return np.uint8(np.maximum(spot * colour, ground))

    z, labels = experiment(600, (1.5, -1.5))
    found = crl_keras.fit(pictures(z), **labels, **QUICK | {"ae1_steps": 700, "ae1_batch_size": 96})
    latent = found.encode(pictures(FRESH))
    assert min(abs(np.corrcoef(latent[:, k], FRESH[:, k])[0, 1]) for k in range(3)) > 0.85


@pytest.mark.parametrize("design", ["commands", "episode"])
def test_moves_give_each_latent_with_its_sign(design):
    generator = np.random.default_rng(0)
    moves = generator.choice([-0.2, 0.2], (300, 1, 3)).repeat(8, axis=1)
    labels = {"episode": np.arange(300).repeat(8)}
    if design == "episode":
        moves *= np.eye(3)[np.arange(300) % 3, None]
        labels |= {"environment": labels["episode"] % 3, "direction": np.sign(moves.sum(2)).ravel()}
    else:
        labels["commands"] = np.sign(moves).reshape(-1, 3)
    z = (generator.normal(size=(300, 1, 3)) + moves.cumsum(axis=1)).reshape(-1, 3)
    latent = crl_keras.fit(mixed(z), **labels, **QUICK).encode(mixed(FRESH))
    assert min(np.corrcoef(latent[:, k], FRESH[:, k])[0, 1] for k in range(3)) > 0.97


def test_the_manuals_examples_run_in_a_process_with_a_users_own_settings(tmp_path):
    """So one test of learning has TensorFlow's graph optimiser on, which `conftest.py` does not."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/fit.md").read_text(), re.S)
    checks = [
        "assert estimator.score(mix(fresh), fresh)['mcc'] > 0.96",
        "assert estimator.graph == [(0, 1)]",
        "assert np.array_equal(again.encode(x), own.encode(x))",
        "assert own.score(mix(fresh), fresh)['mcc'] > 0.9",
        "import tensorflow as tf",
        "assert not tf.config.optimizer.get_experimental_options()['disable_meta_optimizer']",
    ]
    script = "\n".join([*blocks, *checks])
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    assert "The encoder is a perceptron" in done.stderr
    assert "Overall 100%" in done.stderr
    with pytest.raises(InputError, match="Cannot load"):
        crl_keras.load(tmp_path / "my_run")


@pytest.fixture(scope="module")
def small():
    z, labels = experiment(120, (1.5, -1.5))
    return z, labels, crl_keras.fit(mixed(z), **labels, preset="smoke")


def test_a_users_term_changes_the_weights_and_the_process_keeps_its_seeds(small):
    z, labels, plain = small
    before = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    idle, shrunk = (
        crl_keras.fit(
            mixed(z), **labels, preset="smoke", terms=[lambda view, w=w: w * view.latent**2]
        )
        for w in (0.0, 100.0)
    )
    assert before == (random.getstate(), np.random.get_state()[1].tolist())  # noqa: NPY002
    np.testing.assert_allclose(idle.encode(mixed(z)), plain.encode(mixed(z)), atol=1e-3)
    assert shrunk.encode(mixed(z)).std() < 0.7 * plain.encode(mixed(z)).std()


def test_settings_can_be_built_without_flags(small):
    z, labels, _ = small
    terms = {"ae1": "image_reconstruction", "ldr": "log_ratio", "ae2": "sparsity"}
    phases = tuple(Phase(name, Schedule(steps=3), {term: 1.0}) for name, term in terms.items())
    settings = Settings(designs.PAIRS, phases, NetworkSettings("plain", latent_size=5))
    assert crl_keras.fit(mixed(z), **labels, settings=settings).encode(mixed(z)).shape[1] == 5
    with pytest.raises(InputError, match="steps must be from 1"):
        Schedule(steps=0)


def test_a_calibration_is_saved_and_nothing_is_overwritten(small, tmp_path):
    z, _, found = small
    with pytest.raises(InputError, match="no calibration"):
        found.estimate(mixed(z))
    truth = 100 + 7 * found.encode(mixed(z))
    found.calibrate(mixed(z), truth, ["a", "b", "c"]).save(tmp_path / "run")
    again = crl_keras.load(tmp_path / "run")
    assert again.joints == ["a", "b", "c"]
    np.testing.assert_allclose(again.estimate(mixed(z)).angles, truth, atol=0.05)
    before = contents(tmp_path)
    with pytest.raises(InputError, match="would be lost"):
        found.save(tmp_path / "run")
    assert contents(tmp_path) == before
    with pytest.raises(InputError, match=r"shape \(N, 12\)"):
        again.encode(z)


X, ENVIRONMENT = np.zeros((200, 4)), np.repeat(["observational", "a"], 100)


@pytest.mark.parametrize(
    ("x", "more", "cause"),
    [
        (X[:, 0], {}, "float vectors"),
        (np.zeros((200, 16, 16)), {}, "uint8 images"),
        (np.where(np.arange(200)[:, None] == 7, np.nan, X), {}, "Row 7"),
        (X[:199], {}, "one value for each of the 199 rows"),
        (X, {"environment": np.repeat(["a", "b"], 100)}, "named 'observational'"),
        (X[:110], {"environment": ENVIRONMENT[:110]}, "a has 10, and needs 50"),
        (X, {"side": np.full(200, 2)}, "must be 0 or 1"),
        (X, {"commands": X}, "Give `environment`"),
        (X, {"ae1_step": 3}, "Did you mean --ae1_steps"),
        (X, {"architecture": "compact"}, "Vectors need"),
        (X, {"encoder": keras.layers.Reshape((2, 2))}, r"must give features \(N, size\)"),
    ],
)
def test_bad_arguments_are_named(x, more, cause):
    with pytest.raises(InputError, match=cause):
        crl_keras.fit(x, **{"environment": ENVIRONMENT} | more)


def test_environments_are_in_their_natural_order():
    names = np.repeat(["z10", "z2", "Observational", "z1"], 50)
    assert arrays.stills(X, names, None).metadata.contrasts == ("z1", "z2", "z10")


def ingested(folder, z, labels, truth):
    np.savez(folder / "points.npz", x=mixed(z), **labels, Latents=truth)
    ingest.main(
        [f"--input={folder}/points.npz", "--name=own", "--truth=latents", f"--data_dir={folder}"]
    )


def test_true_latents_score_a_run_in_any_order_and_never_reach_its_weights(tmp_path):
    z, labels = experiment(800, (1.5, -1.5))
    flags, found = ["--dataset=own", *(f"--{name}={value}" for name, value in QUICK.items())], {}
    noise = np.random.default_rng(0).normal(size=z.shape)
    for name, truth in {"true": np.c_[noise[:, 0], z[:, ::-1]], "noise": noise}.items():
        ingested(tmp_path, z, labels, truth)
        found[name] = train(tmp_path / name, tmp_path, *flags)["test"]
    np.testing.assert_array_equal(weights(tmp_path / "true"), weights(tmp_path / "noise"))
    assert min(found["true"]["mcc"], found["true"]["r2"]) > 0.9 > 0.2 > found["noise"]["mcc"]
    assert f"the MCC {found['true']['mcc']:.3f}" in (tmp_path / "true/report.html").read_text()
    assert json.loads((tmp_path / "true/calibration.json").read_text())["own_scale"]
    with pytest.raises(InputError):
        predict.main(
            [
                f"--model_dir={tmp_path}/true",
                f"--input={tmp_path}/points.npz",
                f"--output={tmp_path}/a.csv",
            ]
        )


def test_baselines_and_sweeps_run_on_ones_own_dataset(tmp_path):
    z, labels = experiment(120, (2.0,))
    ingested(tmp_path, z, labels, z)
    flags = ["--dataset=own", "--preset=smoke", "--seeds=0"]
    flags += [f"--{name}_dir={tmp_path}" for name in ("data", "output", "runs")]
    reproduce.main([*flags, "--experiment=baselines", "--sweep=block_sparsity_weight=0,50"])
    for name, count in {"baselines": 8, "sweep_block_sparsity_weight": 2}.items():
        cells = list(csv.DictReader((tmp_path / f"{name}.csv").read_text().splitlines()))
        scores = [float(cell["ours"]) for cell in cells if cell["quantity"] == "mcc"]
        assert len(set(scores)) == count
        assert not any(cell["paper"] for cell in cells)
    for wrong, cause in [("--experiment=table1", "simulator's"), ("--sweep=widht=1", "--width")]:
        with pytest.raises(InputError, match=cause):
            reproduce.main([*flags, wrong])
