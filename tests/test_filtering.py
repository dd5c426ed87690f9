"""The filter over time, on estimates whose truth is known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crl_keras.data.schema import joined
from crl_keras.inference import filtering
from crl_keras.sources.walks import Gait

NOISE = 0.1


def causal(found):
    step = filtering.Causal()
    return joined(
        step({n: c[[row]] for n, c in found.items()}, None) for row in range(len(found["low"]))
    )


either_way = pytest.mark.parametrize("way", [filtering.both_ways, causal])


def walk(seed=0, frames=400, speed=0.03):
    ends, random = np.tile([-1.5, 1.5], (4, 1)), np.random.default_rng(seed)
    return Gait((12, 45), speed).walk(ends, frames, random, lambda _: False)


def estimated(truth, noise=NOISE, follows=True):
    angles = (truth + noise * np.random.default_rng(1).normal(size=truth.shape)).astype("f")
    reach = np.float32(1.645 * noise)
    return {
        "angles": angles,
        "low": angles - reach,
        "high": angles + reach,
        "unreadable": (marks := np.zeros(len(truth), bool)),
        "unfamiliar": marks,
        "follows": np.full(len(truth), follows),
    }


def error(found, truth):
    return np.mean((found["angles"] - truth) ** 2)


def covered(found, truth):
    return (found["low"] <= truth) & (truth <= found["high"])


@pytest.mark.parametrize(("way", "left"), [(filtering.both_ways, 0.3), (causal, 0.65)])
def test_flicker_goes_and_intervals_still_cover(way, left):
    truth = walk(speed=0.06)
    found = way(estimated(truth, follows=False))
    assert error(found, truth) < left * NOISE**2
    assert covered(found, truth).mean() > 0.9


@either_way
def test_an_arm_at_rest_is_filtered_too(way):
    truth = np.zeros((100, 3))
    assert error(way(estimated(truth)), truth) < 0.3 * NOISE**2


@given(st.integers(0, 1000), st.integers(1, 60), st.sampled_from([0.02, 0.3, 3]))
def test_unrelated_stills_come_back_exactly(seed, count, noise):
    found = estimated(np.random.default_rng(seed).uniform(-1, 1, (count, 6)), noise, False)
    for way in (filtering.both_ways, causal):
        after = way(found)
        np.testing.assert_equal({name: after[name] for name in found}, found)


@either_way
def test_neither_a_cut_nor_a_fast_move_is_smeared(way):
    truth = walk(frames=200)
    truth[70:] += 1.0
    truth[130:] -= np.minimum(np.arange(70) / 3, 1)[:, None] * 1.5
    found = way(estimated(truth))
    for rows in (np.s_[66:74], np.s_[127:137]):
        assert np.mean((found["angles"] - truth)[rows] ** 2) < NOISE**2


@either_way
def test_a_short_occlusion_is_carried_with_wider_intervals_and_a_long_one_is_not(way):
    truth = walk(speed=0.06)
    found, short, long = estimated(truth, 0.03), np.s_[100:106], np.s_[200:300]
    for rows in (short, long):
        found["unreadable"][rows] = True
        for name in ("angles", "low", "high"):
            found[name][rows] += 2
    after = way(found)
    assert np.abs(after["angles"] - truth)[short].mean() < 0.1
    assert covered(after, truth)[short].mean() >= 0.9
    assert np.all((after["high"] - after["low"])[short] > (found["high"] - found["low"])[short])
    np.testing.assert_array_equal(after["angles"][220:280], found["angles"][220:280])
    assert np.abs(after["angles"] - truth)[[99, 106, 199, 300]].max() < 0.12


def test_only_a_lone_torn_frame_of_a_file_loses_its_mark():
    truth = walk()
    found = estimated(truth)
    found["unreadable"][[0, 50, 100, 101]] = True
    found["angles"][50] += 2
    after = filtering.both_ways(found)
    assert np.flatnonzero(after["unfamiliar"]).tolist() == [0, 100, 101]
    assert covered(after, truth)[50].all()
    assert causal(found)["unfamiliar"][50]


def test_a_frame_counts_for_less_the_wider_its_interval_is():
    truth = walk()
    noise = np.where(np.arange(len(truth)) % 2, 0.02, 0.2)[:, None]
    assert error(filtering.both_ways(estimated(truth, noise)), truth) < 0.025**2


def test_dropped_frames_are_allowed_for_by_their_times():
    kept = np.flatnonzero(np.random.default_rng(0).random(900) < 0.4)
    truth = walk(frames=900)[kept]
    timed, even = (filtering.both_ways(estimated(truth, 0.03), t) for t in (kept / 30, None))
    assert error(timed, truth) < 0.8 * error(even, truth)
