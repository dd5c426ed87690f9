"""`predict` on real pipes and loopback streams, and the tracker, all without TensorFlow."""

import contextlib
import csv
import inspect
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time

import av
import numpy as np
import pytest
from filmed import decoded, picture
from learned import TEST, images, predicted
from running import ROOT, command

import crl_keras
from crl_keras import plan, predict
from crl_keras.errors import InputError

WITHOUT_TENSORFLOW = os.environ | {"PYTHONPATH": f"{ROOT}/tests/without_tensorflow"}
FRAMES = dict(zip(("front", "back"), images(TEST).swapaxes(0, 1), strict=True))


def send(opener, frames, together, rate=30, form="nut", codec="mjpeg", then=None):
    """Plays a camera in a thread. It waits for `then` before it closes."""

    def play():
        with contextlib.suppress(OSError, av.FFmpegError), opener() as file:
            with av.open(file, "w", form, container_options={"flush_packets": "1"}) as container:
                options = {"qmax": "2"} if codec == "mjpeg" else {"tune": "zerolatency", "g": "10"}
                stream = container.add_stream(codec, 30, options, width=96, height=64)
                stream.codec_context.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
                together.wait(60)
                started = time.monotonic()
                for number, pixels in enumerate(frames):
                    time.sleep(max(started + number / rate - time.monotonic(), 0))
                    frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
                    container.mux(stream.encode(frame))
            if then:
                then.wait(60)

    threading.Thread(target=play, daemon=True).start()


def piped(folder, counts=(60, 60), **how):
    together = threading.Barrier(2)
    for (name, frames), count in zip(FRAMES.items(), counts, strict=True):
        os.mkfifo(path := folder / name)
        repeated = np.resize(frames, (count, *frames.shape[1:]))
        send(lambda path=path: path.open("wb", 0), repeated, together, **how)
    return [f"--input={name}={folder / name}" for name in FRAMES]


def started(arm, *flags):
    arguments = [sys.executable, "-m", "crl_keras.predict", f"--model_dir={arm}/run", *flags]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(arguments, env=WITHOUT_TENSORFLOW, **pipes)


def columns(text):
    header, *rows = csv.reader(text.splitlines())
    return dict(zip(header, np.array(rows, float).T, strict=True))


def assert_follows(found):
    live = np.isfinite(found["elbow"])
    angles = np.c_[found["shoulder"], found["elbow"]][live]
    assert live.sum() >= 5 and found["unfamiliar"][~live].all()
    assert np.median(np.abs(angles - TEST[found["frame"][live].astype(int)])) < 0.15


def test_pipes_give_timed_rows_until_they_end(arm, tmp_path):
    before = time.time()
    piped(tmp_path)
    process = started(arm, f"--input={tmp_path}", f"--output={tmp_path}/out.csv")
    _, said = process.communicate(timeout=60)
    assert process.returncode == 0 and "The input has ended" in said, said
    found = columns((tmp_path / "out.csv").read_text())
    assert_follows(found)
    assert np.all(np.diff([before, *found["time"], time.time()]) > 0)
    assert np.isnan(found["elbow"][-1])
    with pytest.raises(InputError, match="would be lost"):
        predicted(arm / "run", arm / "test", tmp_path / "out.csv")


def test_old_frames_are_dropped_and_ctrl_c_keeps_the_rows(arm, tmp_path):
    process = started(arm, *piped(tmp_path, (5000, 5000), rate=300), "--output=-")
    first = process.stdout.readline() + process.stdout.readline()
    process.send_signal(signal.SIGSTOP)
    time.sleep(0.3)
    process.send_signal(signal.SIGCONT)
    first += "".join(process.stdout.readline() for _ in range(30))
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 0
    assert np.diff(columns(first + process.stdout.read())["frame"]).max() > 10


def test_a_camera_that_stalls_gives_marked_rows_and_then_a_message(arm, tmp_path):
    inputs = piped(tmp_path, (600, 30), then=(over := threading.Event()))
    process = started(arm, *inputs, "--output=-", "--patience=2")
    rows, said = process.communicate(timeout=60)
    over.set()
    assert process.returncode == 1
    assert re.fullmatch(r"error: Camera back has sent no frame for .*\n", said)
    assert_follows(found := columns(rows))
    assert np.isnan(found["elbow"][-3:]).all()


def test_a_stream_that_goes_away_is_named_and_its_address_is_not(arm):
    together, inputs = threading.Barrier(2), []
    with contextlib.ExitStack() as stack:
        for (name, frames), count in zip(FRAMES.items(), (45, 200), strict=True):
            server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            inputs.append(f"--input={name}=tcp://me:secret@127.0.0.1:{server.getsockname()[1]}")
            how = {"form": "mpegts", "codec": "libx264"}
            send(lambda s=server: s.accept()[0].makefile("wb", 0), frames[:count], together, **how)
        process = started(arm, *inputs, "--output=-")
        rows, said = process.communicate(timeout=60)
    assert process.returncode == 1 and "Camera front has ended" in said and "secret" not in said
    assert_follows(found := columns(rows))
    assert np.isnan(found["elbow"][-1])


def test_bad_live_input_writes_nothing(arm, tmp_path):
    os.mkfifo(junk := tmp_path / "junk")
    threading.Thread(target=junk.write_bytes, args=(b"not a video" * 99,), daemon=True).start()
    os.mkfifo(silent := tmp_path / "silent")
    for inputs, cause in [
        ([f"front={junk}", f"back={silent}"], "front cannot be read"),
        ([f"front={silent}"], "each of the cameras back, front"),
        ([silent, silent], "Say which camera"),
        ([f"front={silent}", f"back={arm}/test/back.mp4"], "number 2 is no camera"),
    ]:
        flags = [f"--model_dir={arm}/run", f"--output={tmp_path}/out.csv"]
        with pytest.raises(InputError, match=cause):
            predict.main([*flags, *(f"--input={each}" for each in inputs)])
    assert not (tmp_path / "out.csv").exists()


def test_the_recorder_stops_the_arm_when_a_camera_goes_away(tmp_path):
    (tmp_path / "ranges.csv").write_text("joint,low (rad),high (rad)\na,-1,1\nb,-1,1")
    plan.main([f"--ranges={tmp_path}/ranges.csv", "--minutes=0.5", f"--output={tmp_path}/plan"])
    poses = np.loadtxt(tmp_path / "plan/episode_0/poses.csv", delimiter=",", skiprows=1)[:, 1:]
    cameras = dict(flag.split("=")[1:] for flag in piped(tmp_path, (300, 45)))
    times, sent = [], []

    def send(velocities):
        times.append(time.monotonic())
        sent.append(velocities)

    with pytest.raises(InputError, match="Camera back has ended"):
        how = {"commands": "velocity", "start": poses[0]}
        crl_keras.record(tmp_path / "plan", tmp_path / "out", send, cameras, **how)
    assert not sent[-1].any()
    reached = poses[0] + np.cumsum(np.diff(times)[:, None] * sent[:-1], axis=0)
    assert np.median(np.abs(reached - poses[1 : len(sent)])) < 0.05
    assert len(decoded(tmp_path / "out/episode_0")) == len(sent) - 1 > 10


ROBOT = """
import numpy as np
from PIL import Image, ImageDraw

class Robot:
    pose, steps = np.array([0.6, -0.5]), 0
    def running(self):
        self.steps += 1
        return self.steps < 100
    def frame(self, name):
        return picture(self.pose)[:, :: 1 if name == "front" else -1]
    def set_velocities(self, velocities):
        self.pose = self.pose + velocities / 10

robot, goal = Robot(), np.array([-0.3, 0.3])
"""


def test_the_manuals_control_loop_reaches_its_goal(arm, tmp_path):
    shutil.copytree(arm / "run", tmp_path / "runs/my_arm")
    loop = re.search(r"```python\n(.*?)```", (ROOT / "docs/live.md").read_text(), re.S)[1]
    check = "assert np.abs(robot.pose - goal).max() < 0.25, robot.pose"
    script = inspect.getsource(picture) + ROBOT + loop + check
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=WITHOUT_TENSORFLOW, check=True)


def test_the_tracker_gives_what_the_estimator_does_and_carries_a_covered_camera(arm):
    estimator = crl_keras.load(arm / "run")
    seen = np.stack([FRAMES[name] for name in estimator.cameras], axis=1)
    alone, plain = estimator.estimate(seen, filtered=False), crl_keras.track(arm / "run", False)
    np.testing.assert_allclose([plain(pose).angles for pose in seen], alone.angles, atol=1e-4)
    seen[100:102] = 0
    tracker = crl_keras.track(arm / "run")
    found = [tracker(pose) for pose in seen[:102]][-1]
    assert found.unfamiliar and np.all((found.low < TEST[101]) & (found.high > TEST[101]))
    assert np.abs(found.angles - TEST[101]).max() < 0.5
    with pytest.raises(InputError, match="one frame for each camera"):
        tracker([seen[0, 0]])


def test_a_run_of_the_first_release_is_compiled_once_and_predicts_as_it_did(tmp_path):
    run = shutil.copytree(ROOT / "tests/formats/1/run", tmp_path / "run")
    stored = np.load(ROOT / "tests/formats/1/expected.npz")
    np.save(tmp_path / "in.npy", stored["images"])
    (run / "compiled.npz").write_text("damaged")
    predicted(run, tmp_path / "in.npy", tmp_path / "out.csv")
    flags = [f"--model_dir={run}", f"--input={tmp_path}/in.npy", "--output=-"]
    finished = command("predict", *flags, env=WITHOUT_TENSORFLOW)
    assert finished.stdout == (tmp_path / "out.csv").read_text(), finished.stderr
    found = np.transpose([*columns(finished.stdout).values()])[:, 1:4]
    np.testing.assert_allclose(found, stored["angles"], atol=0.01)
