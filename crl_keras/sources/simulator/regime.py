"""What a builder asks of a regime, and what regimes share. Nothing here imports TensorFlow."""

from __future__ import annotations

import functools
import sys
import zlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from crl_keras.data import schema
from crl_keras.settings import DataSettings
from crl_keras.sources.simulator.cameras import Camera

if TYPE_CHECKING:
    from crl_keras.sources.simulator.rasteriser import FastRenderer
    from crl_keras.sources.simulator.robots import Robot
    from crl_keras.sources.simulator.scene import Scene


class Split(Protocol):
    """How to make one split. Its `repr` must show everything that decides its records."""

    @property
    def name(self) -> str: ...

    @property
    def records(self) -> int: ...

    def record(self, index: int) -> dict[str, Any]:
        """Makes one record, as a function of the split and `index` alone."""


class Regime(Protocol):
    """A way of posing the robot."""

    def metadata(self, data: DataSettings) -> schema.Metadata: ...

    def splits(self, data: DataSettings) -> Sequence[Split]:
        """`train` comes first. The splits that score a model are always drawn by panda-gym."""


def random_stream(seed: int, split: str, index: int) -> np.random.Generator:
    """Each record has its own, so no two splits share a pose, whoever renders them."""
    return np.random.default_rng([seed, zlib.crc32(split.encode()), index])


def camera_metadata(cameras: Sequence[Camera]) -> dict[str, Any]:
    """The fields of `schema.Metadata` that describe the images."""
    size = cameras[0].size
    return {"cameras": tuple(camera.name for camera in cameras), "image_size": (size, size, 1)}


@functools.lru_cache(maxsize=2)
def scene(
    cameras: tuple[Camera, ...], joints: tuple[str, ...], robot: Robot | None = None
) -> Scene:
    """This process's simulator."""
    # Imported here so that reading a finished dataset loads neither PyBullet nor Numba.
    from crl_keras.sources.simulator.scene import Scene

    return Scene(cameras, joints, robot.urdf if robot else "")


@functools.lru_cache(maxsize=4)
def renderer(world: Scene, name: str) -> FastRenderer | Scene:
    """The fast one, if that is asked for and draws this robot as panda-gym does."""
    if name != "fast":
        return world
    from crl_keras.sources.simulator import rasteriser

    fast = rasteriser.FastRenderer(world) if not world.urdf else rasteriser.if_faithful(world)
    if fast is None:
        print(
            f"Only panda-gym can draw the shapes of {world.urdf}, which is slow.", file=sys.stderr
        )
    return fast or world


def views(world: Scene, drawn_by: str, poses: np.ndarray) -> bytes:
    """A record's `views`, drawn by the renderer of that name."""
    return schema.compress(renderer(world, drawn_by).render(poses))
