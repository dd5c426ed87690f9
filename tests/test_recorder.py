"""The recorder, on the simulator and on arms that go wrong, and plans that avoid collisions."""

import os
import re
import signal
import types

import numpy as np
import pytest
from filmed import decoded, ingested_from, picture
from learned import calibrated, predicted
from running import ROOT, TINY, train

import crl_keras
from crl_keras import plan
from crl_keras.errors import InputError
from crl_keras.sources.recordings import recording
from crl_keras.sources.simulator import regime, robots, scene
from crl_keras.sources.simulator.cameras import Camera


def planned(folder, joints, *flags):
    rows = "".join(f"{name},{low},{high}\n" for name, (low, high) in joints.items())
    (folder / "ranges.csv").write_text(f"joint,low (rad),high (rad)\n{rows}")
    plan.main([f"--ranges={folder}/ranges.csv", f"--output={folder}/my_plan", *flags])
    files = sorted(folder.glob("my_plan/*/poses.csv"))
    return np.concatenate([np.loadtxt(f, delimiter=",", skiprows=1)[:, 1:] for f in files])


def test_the_manuals_recording_of_the_simulator_goes_through_to_predict(tmp_path, monkeypatch):
    joints = {"joint_1": (0, 2), "joint_2": (-1, 1)}
    poses = planned(tmp_path, joints, "--minutes=0.1", "--rate=10", "--speed=1")
    world = regime.renderer(regime.scene((Camera(yaw=45),), tuple(joints)), "fast")
    sent = [poses[0] + 0.3]
    names = {
        "robot": types.SimpleNamespace(send=sent.append, home=sent[0]),
        "cameras": {"front": lambda: world.render(sent[-1][None], colour=True)[0, 0]},
    }
    monkeypatch.chdir(tmp_path)
    exec(re.findall(r"```python\n(.*?)```", (ROOT / "docs/live.md").read_text(), re.S)[1], names)

    assert np.abs(np.diff(sent, axis=0)).max() < 0.21
    np.testing.assert_allclose(sent[-len(poses) - 2 : -2], poses, atol=1e-9)
    episode = tmp_path / "recordings/episode_0"
    shown = world.render(poses, colour=True).astype(int)
    assert np.mean(np.abs(decoded(episode) - shown) > 60) < 0.2 * np.mean(
        np.abs(np.diff(shown, axis=0)) > 60
    )
    log = np.loadtxt(episode / "commands.csv", delimiter=",", skiprows=1)
    np.testing.assert_allclose(
        recording.at(episode).timeline().clock.ticks, log[:, 1] - log[0, 1], atol=2e-3
    )
    np.testing.assert_allclose(log[:-1, 2:], np.diff(poses, axis=0), atol=1e-5)

    ingested_from(tmp_path / "recordings", tmp_path, "--commands=velocity", "--size=64")
    train(tmp_path / "run", tmp_path, "--dataset=arm", "--architecture=compact", *TINY)
    calibrated(tmp_path / "run", episode, tmp_path / "my_plan/episode_0/poses.csv")
    assert len(predicted(tmp_path / "run", episode, tmp_path / "out.csv")["joint_2"]) == len(poses)


def fail(error):
    raise error


FAULTS = {
    "send": (OSError, lambda: fail(OSError("unplugged"))),
    "ctrl-c": (KeyboardInterrupt, lambda: os.kill(os.getpid(), signal.SIGINT)),
    "sigterm": (KeyboardInterrupt, lambda: os.kill(os.getpid(), signal.SIGTERM)),
}


@pytest.mark.parametrize("commands", ["position", "velocity"])
@pytest.mark.parametrize("fault", FAULTS)
def test_whatever_goes_wrong_the_arm_stops_and_the_footage_is_kept(fault, commands, tmp_path):
    poses = planned(tmp_path, {"a": (-1, 1), "b": (-1, 1)}, "--minutes=0.5", "--rate=60")
    sent, (raised, strike) = [], FAULTS[fault]

    def send(command):
        sent.append(command)
        if len(sent) == 12:
            strike()

    cameras, how = (
        {"top": lambda: picture(poses[len(sent)])},
        {"commands": commands, "start": poses[0]},
    )
    with pytest.raises(raised):
        crl_keras.record(tmp_path / "my_plan", tmp_path / "out", send, cameras, **how)
    assert len(sent) == 13 and np.any(sent[-2])
    np.testing.assert_array_equal(sent[-1], sent[-2] if commands == "position" else 0)
    assert os.listdir(tmp_path / "out") == ["episode_0"]
    rows = (tmp_path / "out/episode_0/commands.csv").read_text().splitlines()
    assert len(decoded(tmp_path / "out/episode_0")) == len(rows) - 1 == 11


def test_the_arm_does_not_move_for_a_bad_camera_start_or_plan(tmp_path):
    poses = planned(tmp_path, {"a": (-1, 1), "b": (-1, 1)}, "--minutes=3")
    good, sent = {"top": lambda: picture(poses[0])}, []

    def refused(cause, cameras=good, start=poses[0], commands="position"):
        with pytest.raises(InputError, match=cause):
            folders = tmp_path / "my_plan", tmp_path / "out"
            crl_keras.record(*folders, sent.append, cameras, commands=commands, start=start)

    refused("uint8 RGB", {"top": lambda: np.zeros((4, 4, 3))})
    refused("cannot name a camera", {"../top": good["top"]})
    refused("must be a device", {"top": str(tmp_path / "missing")})
    refused("in radians", start=[90, 45])
    refused('"position" or "velocity"', commands="torque")
    (tmp_path / "my_plan/episode_1").rename(tmp_path / "episode_1")
    refused("jump")
    assert not sent and not (tmp_path / "out").exists()


def test_with_a_urdf_the_plan_keeps_clear_of_the_table_and_of_the_arm(tmp_path):
    joints = {"panda_joint2": (-1.8, 1.8), "panda_joint4": (-3.1, -1), "panda_joint6": (0, 3)}
    urdf, clearances = "franka_panda/panda.urdf", {}
    world = scene.Scene((), tuple(joints), robots._from_file(urdf).urdf)
    client, hand = world._client, 8
    for name, flags in {"blind": [], "careful": [f"--urdf={urdf}"]}.items():
        (tmp_path / name).mkdir()
        found = []
        for pose in planned(tmp_path / name, joints, "--minutes=2", "--rate=10", *flags)[::4]:
            world._set(pose)
            own = [p for n in (-1, 0) for p in client.getClosestPoints(0, 0, 0.1, n, hand)]
            height = client.getLinkState(0, hand, computeForwardKinematics=True)[4][2]
            found.append([height, min((point[8] for point in own), default=0.1)])
        clearances[name] = np.min(found, axis=0)
    assert np.all(clearances["blind"] < 0) and np.all(clearances["careful"] > 0.005), clearances
    with pytest.raises(InputError, match="its limits in the URDF"):
        planned(tmp_path, {"panda_joint4": (-1, 1)}, f"--urdf={urdf}")
