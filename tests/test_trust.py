"""Verdicts, the causal graph and intervals, on latents whose quality is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crl_keras.data import schema
from crl_keras.inference.calibration import Calibrated
from crl_keras.method import losses
from crl_keras.settings import DataSettings, designs
from crl_keras.sources.simulator import cameras, stills, tables
from crl_keras.trust import familiarity, graph, verdicts

PAIRED = stills.Paired(tables.TABLE_4, cameras.TWO_CAMERAS).metadata(DataSettings())


def poses(model, anchors, seed=0):
    """Each joint with noise of its own, in units of its own."""
    random = np.random.default_rng(seed)
    joints = np.concatenate([model.sample(random) for _ in range(anchors)])
    environment, side = np.tile(model.labels, (anchors, 1)).T
    noisy = joints + random.normal(0, [0.07, 0.07, 0.18, 0.1, 0.22, 0.15], joints.shape)
    return {"active": noisy * [1, -3, 0.2, 5, -1, 2], "contrast": environment - 1, "side": side}


def test_figure_8_is_found_from_a_noisy_latent():
    edges = graph.paired(**poses(tables.TABLE_6, 1500))
    found = {(f"joint_{e.parent + 1}", f"joint_{e.child + 1}"): e for e in edges}
    assert set(found) == {(p, child) for child, parents in tables.FIGURE_8.items() for p in parents}
    assert found["joint_2", "joint_3"].strength == pytest.approx(0.88, abs=0.05)
    assert min(edge.stability for edge in edges) > 0.9


def test_independent_joints_have_no_edge():
    assert graph.paired(**poses(tables.TABLE_4, 500)) == []


def test_neither_little_data_nor_a_mixed_coordinate_gives_an_edge():
    for seed in range(10):
        table = poses(tables.TABLE_4, 60, seed)
        table["active"][:, 4] += 0.3 * table["active"][:, 0]
        assert graph.paired(**table) == []


@given(seed=st.integers(0, 1000))
def test_noise_gives_a_graph_without_cycles(seed):
    table = poses(tables.TABLE_4, 2, seed)
    table["active"] = np.random.default_rng(seed).normal(size=(26, 6)) * [0, 1, 1, 1, 1, 1]
    edges = np.zeros((6, 6))
    for edge in graph.paired(**table):
        edges[edge.parent, edge.child] = edge.strength
    assert not np.linalg.matrix_power(edges, 6).any()


@pytest.fixture(scope="module")
def halves():
    return poses(tables.TABLE_4, 500), poses(tables.TABLE_4, 500, seed=1)


def noisier(table, deviation):
    table["active"][:, 4] += np.random.default_rng(0).normal(0, deviation, len(table["side"]))


@pytest.mark.parametrize(
    ("case", "verdict", "reason"),
    [
        ("good", "trusted", ""),
        ("noisy", "doubtful", "loosely"),
        ("shaky", "doubtful", "few details"),
        ("mixed", "doubtful", "mixture"),
        ("impure", "doubtful", "spills"),
        ("shuffled", "failed", "does not follow"),
        ("constant", "failed", "constant"),
        ("repeated", "failed", "repeats"),
    ],
)
def test_each_fault_of_one_coordinate_is_named(halves, case, verdict, reason):
    train, held_out = ({name: column.copy() for name, column in t.items()} for t in halves)
    matrix = np.eye(6) + 0.03
    for table in (train, held_out):
        own = table["active"][:, 4]
        if case == "noisy":
            noisier(table, 1.0)
        elif case == "shuffled":
            np.random.default_rng(0).shuffle(own)
        elif case in ("constant", "repeated"):
            own[:] = 1 + table["active"][:, 5] * (case == "repeated")
        elif case == "mixed":
            own += 0.5 * table["active"][:, 0]
    held_out["shaken"] = held_out["active"] + 0.2 * (case == "shaky") * np.eye(6)[4]
    matrix[0, 4] += case == "impure"
    found = verdicts.judge(train, held_out, matrix, PAIRED)
    assert [v.verdict for v in found[:5]] == ["trusted"] * 4 + [verdict]
    assert reason in " ".join(found[4].reasons)


def test_in_video_a_coordinate_that_moves_in_every_environment_fails():
    metadata = schema.Metadata("episode", ("a",), (8, 8, 1), ("x", "y", "z"), (), (), (), ())
    random, contrast = np.random.default_rng(0), np.arange(300) % 3
    moves = np.eye(3)[contrast] * random.choice([-1, 1], (300, 1)) + random.normal(0, 0.1, (300, 3))
    moves[:, 2] = random.normal(size=300)
    start = random.normal(size=(300, 3))
    table = {
        "active": np.stack([start, start + moves], axis=1).reshape(-1, 3),
        "contrast": contrast.repeat(2),
        "group": np.arange(300).repeat(2),
    }
    table["shaken"] = table["active"]
    found = verdicts.judge(table, table, np.eye(5, 3), metadata)
    assert [v.verdict for v in found] == ["trusted", "trusted", "failed"]

    # Two environments move one joint, each through half of its range.
    angle = (random.random((300, 2)) * (-1) ** contrast[:, None]).ravel()
    table["active"][:, :2] = np.maximum(np.c_[angle, -angle] * (contrast.repeat(2) < 2)[:, None], 0)
    for found in verdicts.judge(table, table, np.eye(5, 3), metadata)[:2]:
        assert (found.verdict, "rests in one place" in found.reasons[0]) == ("failed", True)


@pytest.mark.parametrize("design", [designs.PAIRS, designs.EPISODES])
def test_intervals_cover_nine_in_ten_of_easy_frames_and_of_hard_ones(design):
    random = np.random.default_rng(0)
    angles, residual = random.uniform(-1, 1, (5000, 2)), np.exp(random.normal(0, 0.6, 5000))
    latent = 3 * angles + 0.2 * residual[:, None] * random.standard_t(5, angles.shape)
    fitted = Calibrated.fit(design, latent[:500], residual[:500], angles[:500], "ab")
    covered = (np.abs(fitted.angles(latent) - angles) <= fitted.intervals(residual))[500:]
    assert covered.mean() == pytest.approx(0.9, abs=0.025)
    for half in (residual[500:] < 1, residual[500:] > 1):
        assert covered[half].mean() == pytest.approx(0.9, abs=0.05)


def test_either_measure_marks_a_frame_and_so_does_a_missing_number():
    usual = {"mismatch": np.zeros((50, 2, 2)), "residual": np.ones(50), "oddness": np.ones((50, 3))}
    limits = familiarity.Limits.fit(usual)
    measured = {
        "mismatch": np.array([[0, 0.005], [0, 0.1], [0, 0], [0, 0]])[..., None].repeat(2, axis=-1),
        "residual": np.array([1.2, 1, 5, np.nan]),
        "oddness": np.ones((4, 3)),
    }
    assert limits.exceeded(measured).tolist() == [False, True, True, True]


@given(seed=st.integers(0, 1000), scale=st.floats(0.5, 20))
def test_invariance_forgives_the_moved_joint_and_no_change_of_scale(seed, scale):
    random = np.random.default_rng(seed)
    contrast = random.integers(-1, 3, (20, 4))
    moved = (contrast[..., None] == np.arange(3)) * random.normal(size=(20, 4, 3))
    exact = np.float32(random.normal(size=(20, 1, 3)) + moved)
    noisy = exact + np.float32(random.normal(0, 0.3, exact.shape))
    assert losses.invariance(exact, contrast) < 1e-6
    loss = float(losses.invariance(noisy, contrast))
    assert loss > 0.01
    scaled = float(losses.invariance(np.float32(scale) * noisy, contrast))
    assert scaled == pytest.approx(loss, rel=0.01)


def test_a_log_trusts_only_a_coordinate_that_follows_its_own_commands_for_long_enough():
    metadata = schema.Metadata("log", ("a",), (8, 8, 1), (), (), (), ("w", "x", "y", "z"), ())
    random = np.random.default_rng(0)

    def verdicts_on(frames):
        told = random.choice([-1.0, 1.0], (frames // 10, 4)).repeat(10, axis=0).cumsum(axis=0)
        active = told + random.normal(0, 1, told.shape)
        active[:, 1] += 0.6 * told[:, 3]
        active[:, 2] = told[::-1, 2]
        table = {"active": active, "shaken": active, "commanded": told, "group": np.zeros(frames)}
        return [v.verdict for v in verdicts.judge(table, table, np.eye(4), metadata)]

    assert verdicts_on(3000) == ["trusted", "doubtful", "failed", "trusted"]
    assert "trusted" not in verdicts_on(30)
