"""The benchmark scene. No other module imports PyBullet."""

from __future__ import annotations

import dataclasses
import os
import weakref
from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from crl_keras.console import silenced
from crl_keras.images import to_grey
from crl_keras.simulator.cameras import Camera

with silenced():
    from panda_gym.envs.robots.panda import Panda
    from panda_gym.pybullet import PyBullet

_Vector = Sequence[float]

JOINTS = tuple(f"joint_{number}" for number in range(1, 8))
_BASE, _BASE_LINK = (-0.6, 0.0, 0.0), -1
# Seven joints, then the two closed fingers.
_REST = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.79, 0.0, 0.0)
# Fixed inside panda-gym's `render`.
_FIELD_OF_VIEW, _NEAR, _FAR = 60.0, 0.1, 100.0


@dataclasses.dataclass(frozen=True)
class Visual:
    """A mesh file on a link. `placement` (4, 4) takes the file's coordinates to the link's."""

    link: int
    path: str
    placement: np.ndarray
    colour: tuple[float, ...]


def _matrices(positions: Sequence[_Vector], quaternions: Sequence[_Vector]) -> np.ndarray:
    matrices = np.tile(np.eye(4), (len(positions), 1, 1))
    matrices[:, :3, :3] = Rotation.from_quat(quaternions).as_matrix()
    matrices[:, :3, 3] = positions
    return matrices


class Scene:
    """panda-gym's Panda on the Reach task's table, seen by `cameras`.

    A pose gives the angles of `joints`, in radians; every other joint stays at rest. Only `drive`
    uses physics. Elsewhere poses are set directly, with no joint limits.
    """

    def __init__(self, cameras: Sequence[Camera], joints: Sequence[str] = JOINTS[:6]) -> None:
        self.cameras = tuple(cameras)
        self._moving = [JOINTS.index(joint) for joint in joints]
        with silenced():
            self._simulation = PyBullet(render_mode="rgb_array", renderer="Tiny")
        # PyBullet raises at exit unless it was closed first.
        self.close = weakref.finalize(self, self._simulation.close)
        self._robot = Panda(self._simulation, True, np.array(_BASE), control_type="joints")
        self._client = self._simulation.physics_client
        self._body = self._client.getBodyUniqueId(0)
        self._links = list(range(self._client.getNumJoints(self._body)))
        self._simulation.create_plane(z_offset=-0.4)
        self._simulation.create_table(length=1.1, width=0.7, height=0.4, x_offset=-0.3)

    def render(self, poses: np.ndarray) -> np.ndarray:
        """Draws (N, joints) poses with panda-gym's own `render`: uint8 (N, cameras, H, W, 1)."""
        images = []
        for pose in poses:
            self._set(pose)
            images.append([self._draw(camera) for camera in self.cameras])
        return np.array(images)

    def limits(self) -> np.ndarray:
        """The URDF's lowest and highest angles, (joints, 2)."""
        return np.array([self._client.getJointInfo(self._body, j)[8:10] for j in self._moving])

    def collides(self, pose: np.ndarray) -> bool:
        """Whether a link other than the base reaches into the table or the floor."""
        self._set(pose)
        return any(
            point[3] != _BASE_LINK
            for index in range(1, self._client.getNumBodies())
            for point in self._client.getClosestPoints(
                self._body, self._client.getBodyUniqueId(index), 0.0
            )
        )

    def drive(
        self, start: np.ndarray, goal: np.ndarray, most_frames: int, tolerance: float
    ) -> np.ndarray | None:
        """Steers from rest at `start` towards `goal`, with a proportional gain of 1 (Appendix C.1).

        Returns:
            The (frames, joints) poses, `start` first, until every joint is within `tolerance` of
            its goal. None if the arm hits the table or the floor on the way.
        """
        self._set(start)
        target = self._angles(goal)[: len(JOINTS)]
        angles, poses = self._angles(start)[: len(JOINTS)], [start]
        while len(poses) < most_frames and np.abs(goal - poses[-1]).max() > tolerance:
            self._robot.set_action(np.clip(target - angles, -1, 1))
            self._simulation.step()
            if any(point[8] < 0 or point[9] for point in self._client.getContactPoints(self._body)):
                return None
            states = self._client.getJointStates(self._body, range(len(JOINTS)))
            angles = np.array([state[0] for state in states])
            poses.append(angles[self._moving])
        return np.array(poses)

    def visuals(self) -> list[Visual]:
        """The robot's meshes; `link` indexes the result of `link_frames`."""
        visuals = []
        for shape in self._client.getVisualShapeData(self._body):
            _, link, _, scale, path, position, quaternion, colour = shape
            placement = _matrices([position], [quaternion])[0] @ np.diag([*scale, 1.0])
            visuals.append(Visual(link + 1, os.fsdecode(path), placement, colour[:3]))
        return visuals

    def link_frames(self, poses: np.ndarray) -> np.ndarray:
        """Link-to-world matrices for (N, joints) poses, base first: (N, links, 4, 4)."""
        positions: list[_Vector] = []
        quaternions: list[_Vector] = []
        for pose in poses:
            self._set(pose)
            states = self._client.getLinkStates(
                self._body, self._links, computeForwardKinematics=True
            )
            positions += [_BASE, *(state[4] for state in states)]
            quaternions += [(0.0, 0.0, 0.0, 1.0), *(state[5] for state in states)]
        return _matrices(positions, quaternions).reshape(len(poses), -1, 4, 4)

    def projection(self, camera: Camera) -> np.ndarray:
        """The (4, 4) matrix from world to OpenGL clip coordinates."""
        view, lens = self._camera_matrices(camera)
        return np.reshape(lens, (4, 4)).T @ np.reshape(view, (4, 4)).T

    def background(self, camera: Camera) -> tuple[np.ndarray, np.ndarray]:
        """The scene without the robot: uint8 grey (H, W), and depth in metres (H, W)."""
        placed = self._client.getBasePositionAndOrientation(self._body)
        self._client.resetBasePositionAndOrientation(self._body, (0, 0, -10 * _FAR), placed[1])
        grey = self._draw(camera)[..., 0]
        size = camera.size
        buffer = self._client.getCameraImage(size, size, *self._camera_matrices(camera))[3]
        self._client.resetBasePositionAndOrientation(self._body, *placed)
        return grey, _FAR * _NEAR / (_FAR - (_FAR - _NEAR) * np.reshape(buffer, (size, size)))

    def _angles(self, pose: np.ndarray) -> np.ndarray:
        angles = np.array(_REST)
        angles[self._moving] = pose
        return angles

    def _set(self, pose: np.ndarray) -> None:
        self._robot.set_joint_angles(self._angles(pose))

    def _draw(self, camera: Camera) -> np.ndarray:
        return to_grey(
            self._simulation.render(
                camera.size,
                camera.size,
                target_position=np.array(camera.target),
                distance=camera.distance,
                yaw=camera.yaw,
                pitch=camera.pitch,
            )
        )

    def _camera_matrices(self, camera: Camera) -> tuple[Sequence[float], Sequence[float]]:
        return (
            self._client.computeViewMatrixFromYawPitchRoll(
                camera.target, camera.distance, camera.yaw, camera.pitch, 0, 2
            ),
            self._client.computeProjectionMatrixFOV(_FIELD_OF_VIEW, 1.0, _NEAR, _FAR),
        )
