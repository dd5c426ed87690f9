"""Tables, the batches drawn from them, and the LDR's classes."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crl_keras.data import storage
from crl_keras.errors import InputError
from crl_keras.method import contrasts
from crl_keras.settings import designs
from crl_keras.training.batches import Batches

lengths = st.lists(st.integers(2, 12), min_size=1, max_size=6)


def episodes(counts):
    return {
        "group": np.repeat(np.arange(len(counts)), counts),
        "time": np.concatenate([np.linspace(0, 1, count) for count in counts]),
        "place": np.concatenate([np.arange(count) for count in counts]),
        "contrast": np.repeat(np.arange(len(counts)) % 2, counts),
    }


@given(length=st.integers(1, 40), size=st.integers(1, 50), step=st.integers(0, 30))
def test_a_batch_depends_on_its_step_alone_and_an_epoch_holds_each_row_once(length, size, step):
    def batches():
        noise = lambda random, count: {"noise": random.random(count)}  # noqa: E731
        return Batches({"row": np.arange(length)}, size, (3,), noise)

    running = batches()
    history = [running(earlier) for earlier in range(step + length)]
    np.testing.assert_equal(batches()(step), history[step])
    rows = np.concatenate([batch["row"] for batch in history])
    assert sorted(rows[:length]) == list(range(length))


@given(counts=lengths, clip=st.integers(2, 5), step=st.integers(0, 30))
def test_a_clip_is_one_episode_in_order(counts, clip, step):
    batch = Batches(episodes(counts), clip * len(counts), (0,), clip=clip)(step)
    episode, place = (batch[name].reshape(-1, clip) for name in ("group", "place"))
    assert (episode == episode[:, :1]).all()
    assert sorted(episode[:, 0]) == list(range(len(counts)))
    assert (np.diff(place) >= 0).all()
    assert (place[:, -1] > place[:, 0]).all()


@given(counts=lengths, step=st.integers(0, 30))
def test_the_ldr_takes_one_frame_from_each_half(counts, step):
    batch = Batches(contrasts.examples(designs.EPISODES, episodes(counts)), 8, (0,), clip=2)(step)
    assert batch["side"].tolist() == [1, 0] * 4


@given(counts=lengths, clip=st.integers(2, 5), step=st.integers(0, 30))
def test_a_clip_of_stills_is_different_poses_of_one_anchor(counts, clip, step):
    batch = Batches(episodes(counts), clip * len(counts), (0,), clip=clip, ordered=False)(step)
    for group, place in zip(*(batch[n].reshape(-1, clip) for n in ("group", "place")), strict=True):
        assert len(set(group)) == 1
        assert len(set(place)) == min(clip, counts[group[0]])


def test_subtle_episodes_are_favoured_once_the_focus_starts():
    table = episodes([4] * 100)
    table["subtlety"] = np.where(table["contrast"], 3.0, 1.0)
    batches = Batches(table, 2000, (0,), clip=2, focused_from=5)
    assert batches(4)["contrast"].mean() == 0.5
    assert batches(5)["contrast"].mean() == pytest.approx(0.75, abs=0.04)


def test_a_given_direction_overrules_the_head():
    table = episodes([2, 2, 2])
    table["head"] = np.c_[-table["place"], -table["place"]]
    table["direction"] = np.repeat([1, -1, 0], 2)
    assert contrasts.examples(designs.EPISODES, table)["side"].tolist() == [1, 0, 0, 1, 0, 1]


def test_a_head_turns_falling_episodes_round():
    table = episodes([4, 4])
    table["head"] = np.c_[table["place"], -table["place"]]
    assert contrasts.examples(designs.EPISODES, table)["side"].tolist() == [1, 1, 0, 0, 0, 0, 1, 1]


def test_each_unpaired_intervention_faces_all_the_observational_poses():
    table = {"contrast": np.array([-1, 0, 1, -1, 1, 0]), "row": np.arange(6)}
    found = contrasts.examples(designs.UNPAIRED, table)
    for contrast, own in [(0, {1, 5}), (1, {2, 4})]:
        for side, rows in [(0, own), (1, {0, 3})]:
            chosen = (found["contrast"] == contrast) & (found["side"] == side)
            assert sorted(found["row"][chosen]) == sorted(rows)


@given(seed=st.integers(0, 1000), shape=st.sampled_from([(7,), (7, 3), (7, 2, 5)]))
def test_a_column_on_disk_reads_like_an_array(seed, shape):
    random = np.random.default_rng(seed)
    array, order = random.normal(size=shape).astype(np.float32), random.permutation(7)
    column = storage.DiskColumn(shape, array.dtype)
    column[order] = array[order]
    for rows in (random.integers(7, size=9), slice(2, 100), slice(None, None, 3)):
        np.testing.assert_array_equal(column[rows], array[rows])


@pytest.mark.parametrize(
    ("change", "again"),
    [("nothing", False), ("recipe", True), ("tiles", True), ("index.npz", True), ("gone", True)],
)
def test_a_kept_table_is_made_again_unless_it_is_whole(change, again, tmp_path, monkeypatch):
    monkeypatch.setattr(storage, "MOST_BYTES_IN_MEMORY", 100)
    columns, made = {"tiles": np.arange(700).reshape(7, 100), "places": np.arange(7)}, []

    def collected(folder):
        made.append(folder)
        return storage.collect([columns], np.arange(7), "", folder)

    storage.kept(tmp_path, "first", collected)
    if change == "gone":
        (tmp_path / "tiles").unlink()
    elif (file := tmp_path / change).exists():
        file.write_bytes(file.read_bytes().replace(b"\6\0\0\0\0\0\0", b"\7\0\0\0\0\0\0"))
    table = storage.kept(tmp_path, "second" if change == "recipe" else "first", collected)
    assert len(made) == 1 + again
    assert table.keys() == columns.keys()
    for name, column in columns.items():
        np.testing.assert_array_equal(table[name][:], column)


def test_too_little_scratch_space_is_named():
    with pytest.raises(InputError, match="Set TMPDIR"):
        storage.DiskColumn((10**9, 10**9), np.dtype(np.uint8))
