"""Cameras that have moved: finding the move, and undoing it in every command."""

import shutil

import cv2
import filmed
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from filmed import ingested_from, picture, signs, walks, write_video
from hypothesis import given
from hypothesis import strategies as st
from learned import TEST, TOUR, calibrated, film, images, predicted, table

import crl_keras
from crl_keras import export
from crl_keras.data.images import fingerprint
from crl_keras.data.registration import Move, Scenery
from crl_keras.data.schema import Crop
from crl_keras.data.steadying import Steadier
from crl_keras.errors import InputError

CROP, SIZE = Crop(180, 240, 3, 30, 10, 210, 170), (96, 96, 3)
# Larger than a frame, so that a camera that moves sees something new.
WORLD = cv2.GaussianBlur(np.random.default_rng(0).normal(size=(400, 400, 3)), (0, 0), 4)
WORLD = (128 + 90 * np.tanh(40 * WORLD)).astype(np.uint8)


def filmed_from(right=0.0, down=0.0, degrees=0.0, zoom=1.0, stretch=1.0, light=1.0, arm=60):
    matrix = cv2.getRotationMatrix2D((119.5, 89.5), -degrees, zoom) * [[stretch], [1]]
    matrix[:, 2] += [right, down] - matrix[:, :2] @ [80, 110]
    frame = cv2.warpAffine(WORLD, matrix, (240, 180), flags=cv2.INTER_CUBIC)
    frame[50:130, arm : arm + 20] = 250
    return (light * frame).astype(np.uint8)


def steadied(frames):
    def views(steadier, given):
        steadier.fill(given, made := np.empty((len(given), *SIZE), np.uint8))
        return made

    usual = views(Steadier(CROP), [filmed_from(arm=240)])[0]
    steadier = Steadier(CROP, Scenery(usual[..., 1:2] // 2 + usual[..., :1] // 2, CROP))
    return steadier, views(steadier, frames), views(Steadier(CROP), frames), usual


@given(st.floats(4, 20), st.floats(-18, 18), st.floats(-4, 4), st.floats(0.96, 1.04))
def test_a_move_is_measured_and_undone_whatever_the_light_and_the_arm(right, down, degrees, zoom):
    steadier, (view,), _, usual = steadied([filmed_from(right, down, degrees, zoom, light=0.8)])
    found = steadier.move
    assert (found.right, found.down) == pytest.approx((right, down), abs=0.7)
    assert (found.degrees, 50 * found.zoom) == pytest.approx((degrees, 50 * zoom), abs=0.4)
    assert np.median(np.abs(view - 0.8 * usual)) < 8


@pytest.mark.parametrize("how", [{}, {"right": 70}, {"degrees": 30}, {"stretch": 1.12}])
def test_a_still_camera_a_large_move_and_a_new_viewpoint_are_left_as_they_are(how):
    steadier, found, plain, _ = steadied([filmed_from(**how, arm=a) for a in range(40, 200, 20)])
    assert (steadier.knocks, steadier.move) == (0, Move())
    np.testing.assert_array_equal(found, plain)


def test_knocks_are_followed_from_their_second_frame_and_a_torn_frame_is_none():
    places = [0] * 3 + [9] * 5 + [-6] * 4 + [0] * 5 + [7, 0, 0, 7, 7, 0, 0, 0]
    frames = [filmed_from(right, arm=240).repeat(2, 0).repeat(2, 1) for right in places]
    steadier, found, plain, _ = steadied(frames)
    assert (steadier.knocks, steadier.move) == (3, Move())
    wrong = np.abs(found - plain[0].astype(int)).mean(axis=(1, 2, 3)) > 1
    assert np.flatnonzero(wrong).tolist() == [3, 8, 12, 17, 20]


def error(angles):
    return np.mean((angles - TEST) ** 2)


def test_every_command_undoes_a_knock_and_says_so(arm, tmp_path, capsys):
    run, estimator = shutil.copytree(arm / "run", tmp_path / "run"), crl_keras.load(arm / "run")
    clean = estimator.estimate(filmed.decoded(arm / "test"))
    seen = filmed.decoded(film(tmp_path / "moved", TEST, (4, -2)))
    found = estimator.estimate(seen)
    assert error(found.angles) < 1.5 * error(clean.angles)
    assert found.unfamiliar.mean() < 0.1
    assert np.mean((found.low < TEST) & (found.high > TEST)) > 0.8
    moves = estimator.moves(seen[:5])
    assert (moves["back"], round(moves["front"].right)) == (Move(), 4)

    written = predicted(run, tmp_path / "moved", tmp_path / "out.csv")
    np.testing.assert_allclose(written["elbow"], found.angles[:, 1], atol=0.02)
    assert "Camera front has moved by 4.5 pixels" in capsys.readouterr().err

    flags = [f"--model_dir={run}", "--format=litert", f"--output={tmp_path}/model"]
    export.main([*flags, f"--input={tmp_path}/moved"])
    model = Interpreter(f"{tmp_path}/model").get_signature_runner()
    served = [model(images=pose[None]) for pose in seen]
    assert error(np.concatenate([each["angles"] for each in served])) < 2 * error(clean.angles)
    assert np.mean([each["unfamiliar"] for each in served]) < 0.1

    calibrated(run, film(tmp_path / "tour", TOUR, (-3, 2)), arm / "tour.csv")
    again = predicted(run, arm / "test", tmp_path / "out.csv")
    assert error(np.c_[again["shoulder"], again["elbow"]]) < 1.5 * error(clean.angles)

    np.save(tmp_path / "far.npy", far := images(TEST[:30], (25, -14))[:, ::-1])
    assert estimator.unfamiliar(far).all()
    with pytest.raises(InputError, match="moved too far"):
        export.main([*flags, f"--input={tmp_path}/far.npy"])


def test_footage_of_several_days_is_one_dataset(tmp_path):
    found = {}
    for name, shifts in {"still": [(0, 0)] * 3, "days": [(4, -2), (0, 0), (0, 0)]}.items():
        for index, (targets, shift) in enumerate(zip(walks(3, 90), shifts, strict=True)):
            episode = tmp_path / name / f"day {index}"
            write_video(episode / "top.mp4", [picture(pose, shift) for pose in targets])
            table(episode / "commands.csv", signs(targets))
        found[name] = ingested_from(tmp_path / name, tmp_path, "--commands=velocity", "--crop=none")
    still, days = (each.read("train", ["views"])["views"].astype(int) for each in found.values())
    assert np.mean(np.abs(still - days) > 30) < 0.005
    assert not found["still"].metadata.notes
    (note,) = found["days"].metadata.notes
    assert "top stood elsewhere in day 0," in note and "by 4.5 pixels" in note
    first = filmed.decoded(tmp_path / "days/day 0")[0]
    assert fingerprint(first) in found["days"].metadata.fingerprints
