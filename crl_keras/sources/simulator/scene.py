"""The benchmark scene. No other module imports PyBullet."""

from __future__ import annotations

import dataclasses
import itertools
import os
import pathlib
import weakref
from collections.abc import Callable, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from crl_keras import files
from crl_keras.data.images import to_grey
from crl_keras.errors import InputError
from crl_keras.runtime.console import silenced
from crl_keras.sources.simulator import installed, urdf_files
from crl_keras.sources.simulator.cameras import Camera

installed.require()
with silenced():
    import pybullet
    from panda_gym.envs.robots.panda import Panda
    from panda_gym.pybullet import PyBullet

_Vector = Sequence[float]

JOINTS = tuple(f"joint_{number}" for number in range(1, 8))
_BASE, _AWAY = (-0.6, 0.0, 0.0), (0.0, 0.0, -1000.0)
_OBJECTS = 16
# Metres that a real arm's plan keeps clear. Two links that are nearer than that in this share of
# so many poses belong together.
_CLEARANCE, _ALWAYS, _SURVEYED = 0.01, 0.95, 100
# Seven joints, then the two closed fingers.
_REST = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.79, 0.0, 0.0)
# Fixed inside panda-gym's `render`.
_FIELD_OF_VIEW, _NEAR, _FAR = 60.0, 0.1, 100.0
_KINDS = {
    getattr(pybullet, f"GEOM_{kind.upper()}"): kind
    for kind in ("mesh", "box", "cylinder", "sphere", "capsule")
}


@dataclasses.dataclass(frozen=True)
class Visual:
    """A shape on a link. `placement` (4, 4) takes the shape's coordinates to the link's.

    Attributes:
        kind: "mesh", which is in the file `path`, or "box", "cylinder", "sphere" or "capsule".
        sizes: A box's sides; a cylinder's or a capsule's length and radius; a sphere's radius.
    """

    link: int
    kind: str
    sizes: tuple[float, ...]
    path: str
    placement: np.ndarray
    colour: tuple[float, ...]


def _matrices(positions: Sequence[_Vector], quaternions: Sequence[_Vector]) -> np.ndarray:
    matrices = np.tile(np.eye(4), (len(positions), 1, 1))
    matrices[:, :3, :3] = Rotation.from_quat(quaternions).as_matrix()
    matrices[:, :3, 3] = positions
    return matrices


class Scene:
    """A robot on the Reach task's table, seen by `cameras`: panda-gym's Panda, or else a `urdf`.

    A pose gives the angles of `joints`, in radians; every other joint stays at rest. Only `drive`
    uses physics, and only with the Panda. Elsewhere poses are set directly, with no joint limits.
    """

    def __init__(
        self, cameras: Sequence[Camera], joints: Sequence[str] = JOINTS[:6], urdf: str = ""
    ) -> None:
        self.cameras, self.urdf = tuple(cameras), urdf
        with silenced():
            self._simulation = PyBullet(render_mode="rgb_array", renderer="Tiny")
        # PyBullet raises at exit unless it was closed first.
        self.close = weakref.finalize(self, self._simulation.close)
        self._client = self._simulation.physics_client
        self._robot = (
            None if urdf else Panda(self._simulation, True, np.array(_BASE), control_type="joints")
        )
        self._body = self._load(urdf) if urdf else self._client.getBodyUniqueId(0)
        self._links = list(range(self._client.getNumJoints(self._body)))
        named = [self._client.getJointInfo(self._body, link)[1].decode() for link in self._links]
        self._moving = [(named if urdf else JOINTS).index(joint) for joint in joints]
        self._named = named
        self._mimics = urdf_files.mimics(pathlib.Path(urdf)) if urdf else {}
        self._simulation.create_plane(z_offset=-0.4)
        self._simulation.create_table(length=1.1, width=0.7, height=0.4, x_offset=-0.3)
        self._objects: list[int] = []
        self._backgrounds: dict[Camera, tuple[np.ndarray, np.ndarray]] = {}

    def render(self, poses: np.ndarray, colour: bool = False) -> np.ndarray:
        """Draws (N, joints) poses with panda-gym's `render`: uint8 (N, cameras, H, W, 1 or 3)."""
        images = []
        for pose in poses:
            self._set(pose)
            views = np.array([self._draw(camera) for camera in self.cameras], np.uint8)
            images.append(views if colour else to_grey(views))
        return np.array(images)

    def scatter(self, random: np.random.Generator) -> None:
        """Lays two to five objects out on the table, in place of the last. They are not solid."""
        if not self._objects:
            self._objects = [self._object(np.random.default_rng(n)) for n in range(_OBJECTS)]
        shown = random.choice(self._objects, random.integers(2, 6), replace=False)
        for body in self._objects:
            place = (*random.uniform((-0.8, -0.3), (0.2, 0.3)), 0.04) if body in shown else _AWAY
            turn = self._client.getQuaternionFromEuler((0, 0, random.uniform(0, np.pi)))
            self._client.resetBasePositionAndOrientation(body, place, turn)
            self._client.changeVisualShape(body, -1, rgbaColor=(*random.random(3), 1))
        self._backgrounds.clear()

    def limits(self) -> np.ndarray:
        """The URDF's lowest and highest angles, (joints, 2)."""
        return np.array([self._client.getJointInfo(self._body, j)[8:10] for j in self._moving])

    def allowed(self, ranges: Sequence[tuple[str, float, float]]) -> np.ndarray:
        """Each joint's range, cut to its `limits`: (joints, 2)."""
        return np.clip([ends for _, *ends in ranges], *self.limits().T[..., None])

    def collides(self, pose: np.ndarray) -> bool:
        """Whether a link other than the base reaches into the table or the floor."""
        self._set(pose)
        return any(
            point[3] >= min(self._moving)
            for index in range(1, self._client.getNumBodies())
            for point in self._client.getClosestPoints(
                self._body, self._client.getBodyUniqueId(index), 0.0
            )
        )

    def obstacles(self, ends: np.ndarray, table: float) -> Callable[[np.ndarray], bool]:
        """Tells whether a pose comes near an endless table at that height, or the arm near itself.

        Links that are near each other in almost all poses within the (joints, 2) `ends` are
        neighbours, and do not count. So it is with the base and the table.
        """
        client, first = self._client, min(self._moving)
        moved = [link for link in self._links if link >= first]
        if not any(client.getCollisionShapeData(self._body, link) for link in moved):
            raise InputError(f"{self.urdf} has no <collision> shapes, so nothing can be avoided.")
        slab = client.createCollisionShape(pybullet.GEOM_BOX, halfExtents=(20, 20, 10))
        top = client.createMultiBody(0, slab, basePosition=(0, 0, table - 10))
        solid = [n for n in (-1, *self._links) if client.getCollisionShapeData(self._body, n)]
        pairs = [(top, -1, link) for link in solid if link >= first]
        pairs += [(self._body, *pair) for pair in itertools.combinations(solid, 2)]

        def near(other: int, its_link: int, link: int) -> bool:
            return bool(client.getClosestPoints(other, self._body, _CLEARANCE, its_link, link))

        shares = np.zeros(len(pairs))
        for pose in np.random.default_rng(0).uniform(
            ends[:, 0], ends[:, 1], (_SURVEYED, len(ends))
        ):
            self._set(pose)
            shares += [near(*pair) / _SURVEYED for pair in pairs]
        parents = {link: client.getJointInfo(self._body, link)[16] for link in self._links}
        watched = [
            (other, a, b)
            for (other, a, b), share in zip(pairs, shares, strict=True)
            if (share < _ALWAYS or (other == top and b > first))
            and (other == top or parents[b] != a)
        ]

        def collides(pose: np.ndarray) -> bool:
            self._set(pose)
            return any(near(*pair) for pair in watched)

        return collides

    def drive(
        self, start: np.ndarray, goal: np.ndarray, most_frames: int, tolerance: float
    ) -> np.ndarray | None:
        """Steers from rest at `start` towards `goal`, with a proportional gain of 1 (Appendix C.1).

        Returns:
            The (frames, joints) poses, `start` first, until every joint is within `tolerance` of
            its goal. None if the arm hits the table or the floor on the way.
        """
        assert self._robot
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
        """The robot's shapes; `link` indexes the result of `link_frames`."""
        visuals = []
        for shape in self._client.getVisualShapeData(self._body):
            _, link, kind, sizes, path, position, quaternion, colour = shape
            scale = sizes if kind == pybullet.GEOM_MESH else (1.0, 1.0, 1.0)
            placement = _matrices([position], [quaternion])[0] @ np.diag([*scale, 1.0])
            found = (_KINDS[kind], sizes, os.fsdecode(path), placement, colour[:3])
            visuals.append(Visual(link + 1, *found))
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
        """The scene without the robot: uint8 RGB (H, W, 3), and depth in metres (H, W)."""
        if camera not in self._backgrounds:
            placed = self._client.getBasePositionAndOrientation(self._body)
            self._client.resetBasePositionAndOrientation(self._body, _AWAY, placed[1])
            # As panda-gym's `render` calls it, which throws the depth away.
            found = self._client.getCameraImage(
                *camera.shape[::-1], *self._camera_matrices(camera), shadow=True
            )
            colours = np.array(found[2], np.uint8).reshape(*camera.shape, 4)[..., :3]
            self._client.resetBasePositionAndOrientation(self._body, *placed)
            depth = _FAR * _NEAR / (_FAR - (_FAR - _NEAR) * np.reshape(found[3], camera.shape))
            self._backgrounds[camera] = colours, depth
        return self._backgrounds[camera]

    def _load(self, urdf: str) -> int:
        try:
            with files.scratch() as folder, silenced():
                (folder / "robot.urdf").write_bytes(urdf_files.resolved(pathlib.Path(urdf)))
                return self._client.loadURDF(str(folder / "robot.urdf"), _BASE, useFixedBase=True)
        except pybullet.error as error:
            raise InputError(
                f"PyBullet cannot load {urdf}. Are its mesh files in place?"
            ) from error

    def _object(self, random: np.random.Generator) -> int:
        kind = random.choice([pybullet.GEOM_BOX, pybullet.GEOM_BOX, pybullet.GEOM_CYLINDER])
        half = random.uniform(0.025, 0.07, 3)
        shape = self._client.createVisualShape(kind, half[0], half, length=3 * half[2])
        return self._client.createMultiBody(baseVisualShapeIndex=shape)

    def _angles(self, pose: np.ndarray) -> np.ndarray:
        angles = np.array(_REST)
        angles[self._moving] = pose
        return angles

    def _set(self, pose: np.ndarray) -> None:
        if self._robot:
            self._robot.set_joint_angles(self._angles(pose))
        else:
            angles = {self._named[joint]: a for joint, a in zip(self._moving, pose, strict=True)}
            # A follower may itself be followed.
            for name, (leader, multiplier, offset) in [*self._mimics.items()] * len(self._mimics):
                angles[name] = multiplier * angles.get(leader, 0) + offset
            for name, angle in angles.items():
                self._client.resetJointState(self._body, self._named.index(name), angle)

    def _draw(self, camera: Camera) -> np.ndarray:
        return self._simulation.render(
            *camera.shape[::-1],
            target_position=np.array(camera.target),
            distance=camera.distance,
            yaw=camera.yaw,
            pitch=camera.pitch,
        )

    def _camera_matrices(self, camera: Camera) -> tuple[Sequence[float], Sequence[float]]:
        return (
            self._client.computeViewMatrixFromYawPitchRoll(
                camera.target, camera.distance, camera.yaw, camera.pitch, 0, 2
            ),
            self._client.computeProjectionMatrixFOV(
                _FIELD_OF_VIEW, camera.shape[1] / camera.shape[0], _NEAR, _FAR
            ),
        )
