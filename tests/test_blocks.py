"""Eq. 10, and learning from video."""

import dataclasses
import json
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from running import SEEDS, TINY, blob, stored, train, trained, weights
from scipy import stats

import crl_keras
from crl_keras.data import reading, schema
from crl_keras.errors import InputError
from crl_keras.evaluation import metrics
from crl_keras.jobs import options
from crl_keras.jobs.experiments import synthetic
from crl_keras.method import active_block, motion
from crl_keras.runs.run_folder import RunFolder
from crl_keras.sources.simulator import tables

VIDEO = ("--regime=embodied", *TINY)
TOY = schema.Metadata("episode", ("a",), (32, 32, 1), ("x", "y"), (), ("x", "y"), ("x", "y"), ())


def slide(random):
    """Half of the range, either way, slowing as the simulator's moves do."""
    start, end = random.uniform(0, 0.5) + random.permutation([0, 0.5])
    return start + (end - start) * np.linspace(0, 1, 6) ** 0.7


def toy_episodes(count, hidden=None):
    """The spot slides along one axis, in either direction."""
    random = np.random.default_rng(count)
    for index in range(count):
        places = np.tile(random.random(2), (6, 1))
        places[:, index % 2] = slide(random)
        yield {
            "views": blob(places),
            "frame_index": np.arange(6, dtype=np.int32),
            "environment": np.full(6, index % 2, np.int32),
            "side": np.full(6, -1, np.int32),
            **(hidden(places) if hidden else {}),
        }


def toy(folder, count, hidden=None):
    optional = {"optional_columns": ("direction", "joints") if hidden else ()}
    splits = {"train": toy_episodes(count, hidden), "validation": toy_episodes(4, hidden)}
    return stored(folder, schema.Metadata(**vars(TOY) | optional), splits)


@pytest.fixture(scope="module")
def video_dir(tmp_path_factory, data_dir):
    path = tmp_path_factory.mktemp("runs") / "video"
    train(path, data_dir, *VIDEO)
    return path


def truth(places):
    direction = np.full(6, np.sign(np.sum(places[-1] - places[0])), np.int32)
    return {"joints": places.astype(np.float32), "direction": direction}


SMALL = ["--cells=12", "--width=32", "--cell_width=16", "--latent_size=4"]
SMALL += ["--ae1_steps=800", "--ae1_batch_size=96", "--ae1_learning_rate=0.01"]
SMALL += ["--ldr_steps=200", "--warm_start_steps=200", "--ae2_steps=100", "--ae1_optimizer=muon"]
SMALL += ["--head_match_weight=3", "--phases=ae1,ldr,warm_start,ae2"]
PLACES = np.random.default_rng(1).random((200, 2))


def recovered(dataset, path, *flags):
    """The correlation of each coordinate with its own latent."""
    latent = crl_keras.load(trained(dataset, path, *flags).path).encode(blob(PLACES))
    return np.diagonal(metrics.correlation_matrix(latent, PLACES))


# Eq. 10 may mix a block, and these tests read its coordinates one by one.
UNMIXED = (
    "--ae2_terms=feature_reconstruction,block_sparsity,scale,encoder_fit",
    "--encoder_fit_weight=300",
)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("method", "terms"),
    [
        ("guided", ("displacement", "straightness", "stillness", "axis")),
        pytest.param("directed", ("commanded_move",), marks=pytest.mark.exhaustive),
    ],
)
def test_a_method_learns_from_video_and_owes_that_to_its_motion_terms(
    method, terms, seed, tmp_path
):
    flags = [*VIDEO, *SMALL, *UNMIXED, f"--method={method}", f"--seed={seed}"]
    dataset = toy(tmp_path / "data", 600, truth)
    found = recovered(dataset, tmp_path / "on", *flags)
    off = recovered(dataset, tmp_path / "off", *flags, *(f"--{term}_weight=0" for term in terms))
    # Only the directions can tell which way is up.
    assert (found if method == "directed" else np.abs(found)).min() > 0.98
    assert np.abs(off).min() < 0.9


@pytest.mark.parametrize("seed", SEEDS)
def test_episodes_that_drive_two_joints_are_told_apart_by_their_commands(seed, tmp_path):
    def episodes(count):
        random = np.random.default_rng(count)
        for index in range(count):
            places = np.c_[slide(random), slide(random)]
            commands = np.tile(np.sign(places[1] - places[0]), (6, 1)).astype("f")
            commands[0] = np.nan
            yield next(toy_episodes(1)) | {
                "views": blob(places),
                "environment": np.full(6, index % 2, np.int32),
                "direction": np.int32(commands[[1] * 6, index % 2]),
                "commands": commands,
            }

    metadata = dataclasses.replace(TOY, optional_columns=("direction", "commands"))
    dataset = stored(tmp_path, metadata, {"train": episodes(400), "validation": episodes(8)})
    flags = ["--regime=embodied_multi", *TINY, *SMALL, "--method=directed", f"--seed={seed}"]
    found, off = (
        recovered(dataset, tmp_path / "on", *flags),
        recovered(dataset, tmp_path / "off", *flags, "--commanded_move_weight=0"),
    )
    assert found.min() > 0.98
    assert off.min() < 0.9


@pytest.mark.parametrize("seed", SEEDS)
def test_unpaired_interventions_give_their_block_and_leave_the_rest(seed, tmp_path):
    """Both environments shift the spot's second coordinate, which is the block."""

    def records(count):
        random = np.random.default_rng(count)
        for _ in range(count):
            places = np.c_[random.random(3), random.normal([0.5, 0.3, 0.7], 0.15)]
            labels = {"frame_index": [0, 1, 2], "environment": [0, 1, 2], "side": [-1] * 3}
            yield {"views": blob(places), **{name: np.int32(c) for name, c in labels.items()}}

    metadata = dataclasses.replace(
        TOY, grouping="none", environments=("observational", "a", "b"), block=("y",)
    )
    dataset = stored(tmp_path, metadata, {"train": records(1200), "validation": records(50)})
    flags = ["--regime=partial_block", *TINY, *SMALL, f"--seed={seed}"]

    def share(name, *more):
        estimator = crl_keras.load(trained(dataset, tmp_path / name, *flags, *more).path)
        assert estimator.active_block == [0]
        return abs(metrics.correlation_matrix(estimator.encode(blob(PLACES)), PLACES)[0, 1])

    found, off = share("on"), share("off", "--environment_weight=0", "--log_ratio_weight=0")
    # An untrained coordinate can point the right way by luck, but it is not precise.
    assert 1 - found**2 < 0.02
    assert 1 - off**2 > 0.08


@pytest.mark.parametrize("method", ["guided", "paper"])
def test_joints_and_directions_never_reach_the_weights(method, tmp_path):
    flags = (*VIDEO, "--cells=12", f"--method={method}")
    with_them, without = (
        weights(trained(toy(tmp_path / name, 8, hidden), tmp_path / name / "run", *flags).path)
        for name, hidden in [("with", truth), ("without", None)]
    )
    np.testing.assert_array_equal(with_them, without)


def test_a_block_run_predicts_what_it_reports(video_dir, data_dir):
    reported = json.loads((video_dir / "metrics.json").read_text())
    dataset = reading.Dataset(data_dir / RunFolder(video_dir).record.dataset)
    test, estimator = dataset.read("test", ["views", "joints"]), crl_keras.load(video_dir)
    assert estimator.encode(test["views"]).shape == (12, 16)
    assert estimator.active_block == list(range(6))
    found = metrics.errors(estimator.predict(test["views"]), test["joints"])["r2"]
    assert found == pytest.approx(reported["test"]["active_r2"], abs=1e-3)
    assert estimator.predict(test["views"][:0]).shape == (0, 6)
    curves = reported["curves"]
    assert (curves["step"][0], curves["step"][-1]) == (0, 40 + 6)
    assert curves["active_r2"][-1] == pytest.approx(found, abs=1e-3)
    assert curves["active_r2"][0] != curves["active_r2"][-1]


def test_a_damaged_history_or_kernel_is_named(video_dir, tmp_path):
    run = shutil.copytree(video_dir, tmp_path / "run")
    (run / "ae2_history.npz").write_bytes(b"PK")
    with pytest.raises(InputError, match=r"ae2_history\.npz is damaged"):
        RunFolder(run).history()
    kernel = json.loads((run / "calibration.json").read_text())
    kernel["angles"]["centres"].pop()
    (run / "calibration.json").write_text(json.dumps(kernel))
    with pytest.raises(InputError, match=r"calibration\.json is damaged"):
        crl_keras.load(run)


@given(seed=st.integers(0, 1000), bend=st.floats(0.1, 1), drift=st.floats(0.1, 1))
def test_the_motion_terms_are_least_for_a_straight_unit_move_either_way(seed, bend, drift):
    random = np.random.default_rng(seed)
    time = np.float32([[0, 0.5, 1]] * 2)
    axes = np.linalg.qr(random.normal(size=(3, 3)))[0].astype(np.float32)
    ideal = np.tile(random.normal(size=(2, 1, 2, 3)), (1, 3, 1, 1)).astype(np.float32)
    ideal[:, :, 0] += (time**0.7 * [[1], [-1]])[..., None] * axes[0]

    def terms(codes):
        found = motion.Motion(codes, time, np.float32([[1, 0]] * 2))
        values = found.displacement(), found.straightness(), found.stillness(), found.axis(axes[:2])
        return np.array(values)

    np.testing.assert_allclose(terms(ideal), [0, 0, 0.1, 0], atol=1e-4)
    assert terms(ideal * np.float32(1 + bend))[0] > 0.01
    bent, drifting = ideal.copy(), ideal.copy()
    bent[:, 1, 0] += bend * axes[1]
    drifting[:, 2, 1] += drift * axes[2]
    assert terms(bent)[1] > 0.01
    assert terms(drifting)[2] > 0.15


@pytest.mark.parametrize("block", [(2, 3, 4), (2, 4)])
def test_the_blocks_size_is_found_from_noisy_log_ratios_of_higher_linear_rank(block):
    model, random = tables.soft_model(block), np.random.default_rng(0)
    poses = np.concatenate([model.sample(random) for _ in range(50)])
    logs = [
        stats.multivariate_normal(m, s @ s.T).logpdf(poses)
        for m, s in zip(*model.affine(), strict=True)
    ]
    logits = np.transpose(logs[1:] - logs[0])
    assert np.linalg.matrix_rank(logits, 0.1) > len(block) + 1
    noisy = logits + random.normal(0, 0.2, logits.shape)
    assert active_block.size(active_block.unexplained(noisy)) == len(block)


def test_equation_10_finds_the_block_and_reconstruction_alone_does_not():
    settings = options.resolve(["--regime=partial_block", "--ae2_steps=700"])
    found = synthetic.run("conditions hold", settings)
    assert found["active_r2"] > 0.95
    assert found["leakage"] < 0.03
    off = synthetic.run("conditions hold", settings, synthetic.WEIGHTS | {"block_sparsity": 0.0})
    assert off["active_r2"] < 0.8
    assert off["leakage"] > 0.2
