"""Any URDF in the simulator."""

import numpy as np
import pytest
import trimesh
from running import built

from crl_keras.errors import InputError
from crl_keras.jobs import options
from crl_keras.sources.simulator import cameras, rasteriser, robots, scene

ARM = """<robot name="arm">
<link name="base"><visual><geometry><cylinder length="0.2" radius="0.1"/></geometry></visual></link>
<link name="boom"><visual><origin xyz="0 0 0.3"/><geometry>{}</geometry></visual></link>
<joint name="pitch" type="continuous"><parent link="base"/><child link="boom"/>
<origin xyz="0 0 0.6"/><axis xyz="0 1 0"/></joint></robot>"""
BOX = '<box size="0.1 0.2 0.6"/>'


@pytest.mark.parametrize(
    ("urdf", "joints"), [("kuka_iiwa/model.urdf", 7), ("xarm/xarm6_robot.urdf", 6), ("", 1)]
)
def test_the_fast_renderer_draws_a_urdf_as_panda_gym_does(urdf, joints, tmp_path):
    (tmp_path / "arm.urdf").write_text(ARM.format(BOX))
    robot = robots.read(urdf or str(tmp_path / "arm.urdf"))
    assert len(robot.joints) == joints
    world = scene.Scene(
        robot.framed([cameras.Camcorder(yaw=60, size=96)]), robot.joints, robot.urdf
    )
    poses = robot.model().sample(np.random.default_rng(0))[:3]
    fast, real = (
        r.render(poses, colour=True).astype(int) for r in (rasteriser.if_faithful(world), world)
    )
    assert fast.shape == (3, 1, 96, 128, 3)
    assert np.abs(fast - real).mean() < 0.2 < np.abs(real[1] - real[2]).mean()


def test_a_robot_is_a_dataset_of_the_common_schema(tmp_path):
    def made(shape):
        (tmp_path / "arm.urdf").write_text(ARM.format(shape))
        flags = ["--regime=urdf", "--preset=smoke", f"--urdf={tmp_path}/arm.urdf"]
        settings = options.resolve([*flags, f"--ranges={tmp_path}/r.csv"])
        return built(settings.dataset, settings.data, tmp_path, 1)

    (tmp_path / "r.csv").write_text("joint,low (deg),high (deg)\npitch,10,60")
    dataset = made(BOX)
    assert dataset.metadata.paired == ("pitch",)
    angles = np.degrees(dataset.read("train", ["joints"])["joints"])
    assert 10 <= angles.min() < 25 < 45 < angles.max() <= 60
    assert made('<sphere radius="0.1"/>').folder != dataset.folder
    with pytest.raises(InputError, match="mesh files"):
        made('<mesh filename="absent.stl"/>')


@pytest.mark.parametrize(
    ("text", "cause"), [("<robot", "not a valid URDF"), ("<robot/>", "no joint")]
)
def test_a_bad_urdf_is_named(text, cause, tmp_path):
    (tmp_path / "a.urdf").write_text(text)
    with pytest.raises(InputError, match=cause):
        robots.read(str(tmp_path / "a.urdf"))


def test_a_mimic_joint_follows_in_a_package_whose_folder_was_renamed(tmp_path):
    (root := tmp_path / "arm-main").joinpath("urdf").mkdir(parents=True)
    trimesh.creation.box((0.1, 0.2, 0.6)).export(root / "boom.stl")
    follower = """<link name="twin"/><joint name="copy" type="continuous"><parent link="base"/>
    <child link="twin"/><axis xyz="0 1 0"/><mimic joint="pitch" multiplier="-2"/></joint></robot>"""
    text = ARM.format('<mesh filename="package://arm/boom.stl"/>').replace("</robot>", follower)
    (root / "urdf/arm.urdf").write_text(text)
    robot = robots.read(str(root / "urdf/arm.urdf"))
    assert robot.joints == ("pitch",)
    frames = scene.Scene((), robot.joints, robot.urdf).link_frames(np.array([[0.3]]))[0]
    np.testing.assert_allclose(np.arcsin(frames[1:, 0, 2]), [0.3, -0.6], atol=1e-5)


def test_an_arm_that_lies_level_at_zero_is_kept_above_the_table(tmp_path):
    shape = '<origin xyz="0.2 0 0"/><geometry><box size="0.4 0.06 0.06"/></geometry>'
    text = '<robot name="arm"><link name="0"/>' + "".join(
        f'<link name="{n}"><visual>{shape}</visual><collision>{shape}</collision></link>'
        f'<joint name="j{n}" type="continuous"><parent link="{n - 1}"/><child link="{n}"/>'
        f'<origin xyz="{place}"/><axis xyz="0 1 0"/></joint>'
        for n, place in [(1, "0 0 0.09"), (2, "0.4 0 0")]
    )
    (tmp_path / "arm.urdf").write_text(text + "</robot>")
    model, random = robots.read(str(tmp_path / "arm.urdf")).model(), np.random.default_rng(0)
    lift, elbow = np.concatenate([model.sample(random) for _ in range(200)]).T
    assert np.mean(0.09 - 0.4 * np.sin(lift) - 0.4 * np.sin(lift + elbow) < -0.05) < 0.03
    assert min(np.ptp(lift), np.ptp(elbow)) > 1.3
