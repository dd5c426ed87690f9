"""Tables as people save them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crl_keras.errors import InputError
from crl_keras.recordings import labels, names, planning, spreadsheet

CLEAN = "frame,épaule,coude\n0,0.5,-1.25\n1,0.75,2\n"


def read(tmp_path, content, joints=(), unit="auto"):
    (tmp_path / "a.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return labels.read(tmp_path / "a.csv", joints, unit)


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("é", "e\N{COMBINING ACUTE ACCENT}").replace(",", "\t"),
        "sep=;\r\n" + CLEAN.replace(",", ";").replace(".", ","),
        'Run 3, May\n\n"Frame" , épaule,coude,,\n,,\n1,"0,75",2,,\n0.0,.5,\N{MINUS SIGN}1.25\n\n',
        ",time,frame,épaule,coude,note\n0,0.0,0,0.5,-1.25,ok\n1,0.1,1,0.75,2,\n2,0.2,2,,1,lost\n",
        "frame,épaule (deg),coude_rad\n0,28.6479,-1.25\n1,42.9718°,2\n",
        "frame,épaule,coude\n0,28.6479,-71.6197\n1,42.9718,114.5916\n",
    ],
)
def test_a_table_of_angles_reads_the_same_however_it_was_saved(content, tmp_path):
    found = read(tmp_path, content)
    assert (found.joints, found.frames.tolist()) == (["épaule", "coude"], [0, 1])
    np.testing.assert_allclose(found.angles, [[0.5, -1.25], [0.75, 2]], atol=1e-5)


@given(
    st.lists(
        st.tuples(st.integers(0, 10**6), st.floats(-6, 6)), min_size=1, unique_by=lambda r: r[0]
    ),
    st.sampled_from(",;\t"),
)
def test_any_numbers_come_back(tmp_path_factory, rows, separator):
    text = "\n".join(separator.join(map(str, row)) for row in [("frame", "a"), *rows])
    found = read(tmp_path_factory.mktemp("table"), text)
    assert list(zip(found.frames, found.angles[:, 0], strict=True)) == sorted(rows)


def test_a_thousand_is_not_taken_for_one(tmp_path):
    assert read(tmp_path, 'frame,a\n900,1\n"1,000",2\n').frames.tolist() == [900, 1000]
    assert read(tmp_path, "frame,a\n0.000,1\n1.000,2\n").frames.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "needs a header"),
        ("image,a\n0,1", "needs a header with the column frame"),
        ("frame,a\n", "no rows"),
        (b"PK\3\4\0\0\x81\x8d\xff", "Save it as CSV"),
        ("frame,a\n0,1\n1,2\n2,1.2.3", "line 4: a is '1.2.3'"),
        ("frame,a\n0,1,5\n", "line 2: it has more cells"),
        ("frame,a\n0.5,1\n", "line 2: frame is '0.5'"),
        ("frame,a\n0,1\n0,2\n", "line 3: this frame is labelled twice"),
        ("frame,a,A\n0,1,2\n", "2 columns named"),
        ("frame,a,a_low\n0,1,2\n", "rename the joints"),
        ("frame,a\n0,9\n", "degrees or radians"),
        ("frame,a,gripper\n0,1.5,80\n", "a could be in radians and gripper could not"),
        ("frame,a\n0,x\n", "0 columns of angles"),
    ],
)
def test_a_doubtful_table_is_refused_by_name(content, cause, tmp_path):
    with pytest.raises(InputError, match=cause) as refusal:
        read(tmp_path, content)
    assert "a.csv" in str(refusal.value)


def test_a_log_may_outlast_its_video_by_a_frame_and_no_more(tmp_path):
    found = read(tmp_path, "frame,a\n" + "".join(f"{n},1\n" for n in range(10)))
    assert found.within(9, "v").frames.tolist() == list(range(9))
    with pytest.raises(InputError, match="labels frame 9, and v has only 5"):
        found.within(5, "v")
    with pytest.raises(InputError, match="Subtract 1"):
        read(tmp_path, "frame,a\n1,1\n2,1\n3,1").within(3, "v")


def test_names_are_written_as_text_and_read_back_as_they_were(tmp_path):
    (tmp_path / "r.csv").write_text('Joint;Low (deg);High (deg)\n=SUM(A1);-90;90\n"a;b";0;1,5')
    ranges = planning.read_ranges(tmp_path / "r.csv")
    np.testing.assert_allclose([ends for _, *ends in ranges], np.radians([[-90, 90], [0, 1.5]]))
    planning.write_moves(tmp_path / "e.csv", ranges, planning.Planner(ranges, 0).moves(20))
    assert ",=" not in (tmp_path / "e.csv").read_text()
    sheet = spreadsheet.read(tmp_path / "e.csv", "episode", "environment")
    assert sheet.text("environment") == ["=SUM(A1)", "a;b"] * 20
    move = (sheet.numbers("goal") - sheet.numbers("start =SUM(A1)"))[::2]
    assert (move * sheet.numbers("direction")[::2] >= np.pi / 6 - 1e-3).all()


def test_numbers_in_names_sort_as_numbers():
    assert sorted(["f10", "F2", "f1"], key=names.natural) == ["f1", "F2", "f10"]
