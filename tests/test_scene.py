import numpy as np
import pytest

from crl_keras.data.images import to_grey
from crl_keras.sources.simulator import cameras, rasteriser, scene, tables


def test_the_scene_is_the_benchmarks():
    simulation = scene.PyBullet(render_mode="rgb_array", renderer="Tiny")
    robot = scene.Panda(simulation, base_position=np.array([-0.6, 0, 0]))
    simulation.create_plane(z_offset=-0.4)
    simulation.create_table(length=1.1, width=0.7, height=0.4, x_offset=-0.3)

    def draw(angles, yaw):
        robot.set_joint_angles(np.array([*angles, 0.79, 0, 0]))
        image = simulation.render(128, 128, np.array([-0.6, 0, 0.52]), 1.5, yaw, -20)
        return np.round(image @ [0.299, 0.587, 0.114])

    pose = [1.0, 0.4, -0.3, 0.9, 0.5, 2.0]
    both = scene.Scene(cameras.TWO_CAMERAS).render(np.array([pose]))[0, ..., 0]
    np.testing.assert_array_equal(both, [draw(pose, 45), draw(pose, 135)])
    side = scene.Scene(cameras.SIDE_CAMERA, tables.TABLE_3.names).render(np.array([pose[1::2]]))
    np.testing.assert_array_equal(side[0, 0, ..., 0], draw([0, 0.4, 0, 0.9, 0, 2.0], 0))
    simulation.close()


@pytest.mark.parametrize(
    ("model", "views"),
    [
        (tables.TABLE_4, cameras.TWO_CAMERAS),
        (tables.TABLE_3, cameras.SIDE_CAMERA),
        (tables.TABLE_6, (cameras.Camera(yaw=200, pitch=-35, distance=1.8, size=96),)),
    ],
)
def test_the_fast_renderer_draws_what_panda_gym_draws(model, views):
    world = scene.Scene(views, model.names)
    random = np.random.default_rng(0)
    poses = np.array([model.sample(random)[row % 7] for row in range(10)])
    fast, real = rasteriser.FastRenderer(world).render(poses), world.render(poses)
    assert (fast.shape, fast.dtype) == (real.shape, real.dtype)

    empty = np.array([to_grey(world.background(view)[0]) for view in views], int)
    arm = (np.abs(real - empty) > 8) | (fast != empty)
    error = np.abs(fast.astype(int) - real)
    assert 0.02 < arm.mean() < 0.1
    assert error[arm].mean() < 4
    # Shadows account for small differences; a misplaced edge would give large ones.
    assert np.mean(error[arm] > 30) < 0.005
    assert error[~arm].mean() < 0.1
