"""Tables as people save them, and logs as robots' tools export them."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from crl_keras.errors import InputError
from crl_keras.sources.recordings import exported, labels, names, planning, spreadsheet

CLEAN = "frame,épaule,coude\n0,0.5,-1.25\n1,0.75,2\n"
ANGLES = [[0.5, -1.25], [0.75, 2]]


def read(tmp_path, content, joints=(), unit=None, quantity="measured", episode=""):
    (tmp_path / "a.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    table = exported.sheet(tmp_path / "a.csv")
    return labels.of(exported.read(table, quantity, joints, episode), unit)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("é", "e\N{COMBINING ACUTE ACCENT}").replace(",", "\t"),
        "sep=;\r\n" + CLEAN.replace(",", ";").replace(".", ","),
        "# " + CLEAN.replace(",", "  "),
        "Time, angles\n" + CLEAN,
        'Run 3, May\n\n"Frame" , épaule,coude,,\n,,\n1,"0,75",2,,\n0.0,.5,\N{MINUS SIGN}1.25\n\n',
        ",time,frame,épaule,coude,note\n0,0.0,0,0.5,-1.25,ok\n1,0.1,1,0.75,2,\n2,0.2,2,,1,lost\n",
        "frame,épaule (deg),coude_rad\n0,28.6479,-1.25\n1,42.9718°,2\n",
        "frame,épaule,coude\n0,28.6479 deg,-1.25\n1,42.9718 deg,2\n",
    ],
)
def test_a_table_of_angles_reads_the_same_however_it_was_saved(content, tmp_path):
    found = read(tmp_path, content)
    assert (found.joints, found.clock.ticks.tolist()) == (["épaule", "coude"], [0, 1])
    np.testing.assert_allclose(found.values, ANGLES, atol=1e-5)


ROSTOPIC = """%time,field.header.seq,field.name0,field.name1,field.position0,field.position1,\
field.velocity0,field.velocity1
5000000000,1,a,b,0.5,-1.25,7,8
5100000000,2,b,a,2,0.75,8,7"""
PLOTJUGGLER = """__time,/js/a/effort,/js/a/position,/js/b/position,/js/header/stamp,/other
5.0,3,0.5,-1.25,5.0,
5.05,,,,,4
5.1,3,0.75,2,5.1,"""
RTDE = """timestamp target_q_0 target_q_1 actual_q_0 actual_q_1 actual_qd_0 actual_qd_1
5.0 9 9 0.5 -1.25 7 7
5.1 9 9 0.75 2 7 7"""


@pytest.mark.parametrize(
    ("content", "joints"),
    [
        (ROSTOPIC, ["a", "b"]),
        (PLOTJUGGLER, ["a", "b"]),
        (RTDE, ["actual_q_0", "actual_q_1"]),
        ("time (ms);a;b\n5000;0,5;-1,25\n5100;0,75;2", ["a", "b"]),
        ("stamp,a,b\n1700000005000,0.5,-1.25\n1700000005100,0.75,2", ["a", "b"]),
        ("time,a,b\n2026-05-01 10:00:05,0.5,-1.25\n2026-05-01 10:00:05.1,0.75,2", ["a", "b"]),
    ],
)
def test_a_log_that_goes_by_time_reads_as_it_was_exported(content, joints, tmp_path):
    found = read(tmp_path, content)
    assert (found.joints, found.clock.timed) == (joints, True)
    assert found.clock.span == pytest.approx(0.1, abs=1e-4)
    np.testing.assert_allclose(found.values, ANGLES)


def test_commands_come_from_their_own_columns_of_an_export(tmp_path):
    assert read(tmp_path, ROSTOPIC, quantity="velocity").values.tolist() == [[7, 8]] * 2
    assert read(tmp_path, RTDE, quantity="position").joints == ["target_q_0", "target_q_1"]
    assert read(tmp_path, ROSTOPIC, ["b"]).values.tolist() == [[-1.25], [2]]


def test_lerobots_rows_give_one_episodes_state(tmp_path):
    rows = [
        {"action": [9, 9], "observation.state": pose, "frame_index": n, "episode_index": episode}
        for episode, poses in enumerate([[[1.0, 1.0]], ANGLES])
        for n, pose in enumerate(poses)
    ]
    parquet.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    stored = exported.read(exported.sheet(tmp_path / "a.parquet"), "measured", episode="1")
    text = "\n".join(",".join(str(c).replace(",", "") for c in r.values()) for r in rows)
    text = ",".join(rows[0]) + "\n" + text
    assert stored.values.tolist() == read(tmp_path, text, episode="1").values.tolist() == ANGLES
    with pytest.raises(InputError, match="--episode"):
        read(tmp_path, text)


def test_only_a_named_unit_is_converted(tmp_path):
    content = "frame,a,b (rev),gripper (mm)\n0,2048,0.5,80\n"
    found = read(tmp_path, content)
    assert (found.joints, found.units) == (["a", "b", "gripper (mm)"], {"b": "radians"})
    assert found.values.tolist() == [[2048, np.pi, 80]]
    found = read(tmp_path, "frame,a,gripper (mm)\n0,180,80\n", unit="degrees")
    assert found.values.tolist() == [[np.pi, 80]]


def test_no_column_is_dropped_without_a_word(tmp_path):
    found = read(tmp_path, "frame,thumb,index,row,who\n0,1,0.3,0,me\n1,2,0.1,1,me\n2,1,0.2,2,me")
    assert found.joints == ["thumb", "index"]
    assert "who holds no numbers" in found.notes[0]
    assert "row counts rows" in found.notes[1]
    assert "and not %time, field.header.seq" in read(tmp_path, ROSTOPIC).notes[0]


@given(
    st.lists(
        st.tuples(st.integers(0, 10**6), st.floats(-6, 6)), min_size=1, unique_by=lambda r: r[0]
    ),
    st.sampled_from(",;\t "),
)
def test_any_numbers_come_back(tmp_path_factory, rows, separator):
    text = "\n".join(separator.join(map(str, row)) for row in [("frame", "a"), *rows])
    found = read(tmp_path_factory.mktemp("table"), text)
    assert list(zip(found.clock.ticks, found.values[:, 0], strict=True)) == sorted(rows)


def test_a_thousand_is_not_taken_for_one(tmp_path):
    assert read(tmp_path, 'frame,a\n900,1\n"1,000",2\n').clock.ticks.tolist() == [900, 1000]
    assert read(tmp_path, "frame,a\n0.000,1\n1.000,2\n").clock.ticks.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "needs a header"),
        ("image,a\n0,1", "needs a header with the column frame or time"),
        ("frame,a\n", "no rows"),
        ('frame,a,b\n0,"1,200",0.5\n1,"1,231",0.7\n', "thousands or decimals"),
        ("frame;a;b\n0;1.200;0,5\n1;1.231;0,7\n", "thousands or decimals"),
        ("frame;a;b\n0;1 200;0,5\n1;1 231;0,7\n", "not a number"),
        (b"PK\3\4\0\0\x81\x8d\xff", "not a text file"),
        ("frame,a\n0,1\n1,2\n2,1.2.3", "line 4: a is '1.2.3'"),
        ("frame,a\n0,1,5\n", "line 2: it has more cells"),
        ("frame,a\n0.5,1\n", "line 2: frame is '0.5'"),
        ("frame,a\n0,1\n0,2\n", "line 3: frame 0 has two rows"),
        ("frame,a,A\n0,1,2\n", "2 columns named"),
        ("frame,a,a_low\n0,1,2\n", "rename the joints"),
        ('frame,a\n0,900\n1,"2,048"', "could be thousands or decimals"),
        ("frame,a\n0,1 deg\n1,2 rad", "mixes units"),
        ("time,a\nnoon,1\n", "not a time"),
        ("frame,a\n0,x\n", "no column of numbers"),
    ],
)
def test_a_doubtful_table_is_refused_by_name(content, cause, tmp_path):
    with pytest.raises(InputError, match=cause) as refusal:
        read(tmp_path, content)
    assert "a.csv" in str(refusal.value)


@pytest.mark.parametrize(
    ("content", "unit", "expected"),
    [
        ("joint,low,high,unit\na,-5,5,deg", None, np.radians(5)),
        ("joint,low,high\na,-5°,5°", None, np.radians(5)),
        ("joint,low,high\na,-5,5", "degrees", np.radians(5)),
        ("joint,low,high\na,-5,5", None, "degrees or radians"),
        ("joint,low (deg),high (deg)\na,-5,5", "radians", "needs one unit"),
        ("joint,low,high,unit\na,0,80,mm", None, "must be an angle's"),
        ("joint,low,high\na,0,4095", "radians", "more than two turns"),
    ],
)
def test_the_unit_of_a_range_is_never_guessed(content, unit, expected, tmp_path):
    (tmp_path / "r.csv").write_text(content)
    if isinstance(expected, str):
        with pytest.raises(InputError, match=expected):
            planning.read_ranges(tmp_path / "r.csv", unit)
    else:
        assert planning.read_ranges(tmp_path / "r.csv", unit) == (("a", -expected, expected),)


def test_names_are_written_as_text_and_read_back_as_they_were(tmp_path):
    (tmp_path / "r.csv").write_text('Joint;Low (deg);High (deg)\n=SUM(A1);-90;90\n"a;b";0;1,5')
    ranges = planning.read_ranges(tmp_path / "r.csv")
    np.testing.assert_allclose([ends for _, *ends in ranges], np.radians([[-90, 90], [0, 1.5]]))
    planning.write_moves(
        tmp_path / "e.csv", ranges, planning.Planner(ranges, 0, lambda _: False).moves(20)
    )
    assert ",=" not in (tmp_path / "e.csv").read_text()
    sheet = spreadsheet.read(tmp_path / "e.csv", "episode", "environment")
    assert sheet.text("environment") == ["=SUM(A1)", "a;b"] * 20
    move = (sheet.numbers("goal") - sheet.numbers("start =SUM(A1)"))[::2]
    assert (move * sheet.numbers("direction")[::2] >= np.pi / 6 - 1e-3).all()


def test_numbers_in_names_sort_as_numbers():
    assert sorted(["f10", "F2", "f1"], key=names.natural) == ["f1", "F2", "f10"]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_refused_and_never_misread(encoding, tmp_path):
    (tmp_path / "a.csv").write_text(CLEAN, encoding)
    with pytest.raises(InputError, match="CSV UTF-8"):
        spreadsheet.read(tmp_path / "a.csv", "frame")
