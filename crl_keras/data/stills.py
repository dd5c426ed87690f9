"""The records of a regime of still poses. Render workers run this without TensorFlow."""

from __future__ import annotations

import dataclasses
import functools
import zlib
from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from crl_keras.data import schema
from crl_keras.settings import DataSettings
from crl_keras.simulator.cameras import Camera
from crl_keras.simulator.distributions import CausalModel


@dataclasses.dataclass(frozen=True)
class Regime:
    """A distribution of poses, and the cameras that see them.

    Attributes:
        model: Gives the observational and interventional poses.
        cameras: One view each.
        shifted: Gives the poses of `test_ood`, if there is to be such a split.
        test_interventional: Whether to add a test split mixed from the interventions.
    """

    model: CausalModel
    cameras: tuple[Camera, ...]
    shifted: CausalModel | None = None
    test_interventional: bool = False

    @property
    def metadata(self) -> schema.Metadata:
        size = self.cameras[0].size
        return schema.Metadata(
            grouping="anchor",
            cameras=tuple(camera.name for camera in self.cameras),
            image_size=(size, size, 1),
            environments=(schema.OBSERVATIONAL, *self.model.names),
            paired=self.model.names,
            joints=self.model.names,
            optional_columns=("joints",),
        )


@dataclasses.dataclass(frozen=True)
class Split:
    """How to make one split. `keep` says which of each anchor's poses go into its record."""

    name: str
    records: int
    model: CausalModel
    cameras: tuple[Camera, ...]
    keep: Literal["all", "observational", "one_intervention"]
    renderer: str
    seed: int


def splits(regime: Regime, data: DataSettings) -> list[Split]:
    """The regime's splits. Those that score a model are always drawn by panda-gym."""
    train = Split(
        "train", data.anchors, regime.model, regime.cameras, "all", data.renderer, data.data_seed
    )
    like = dataclasses.replace
    test = like(
        train, name="test", records=data.test_poses, keep="observational", renderer="panda_gym"
    )
    result = [
        train,
        like(train, name="validation", records=data.validation_anchors),
        like(test, name="calibration"),
        test,
    ]
    if regime.shifted:
        result.append(like(test, name="test_ood", model=regime.shifted))
    if regime.test_interventional:
        result.append(like(test, name="test_interventional", keep="one_intervention"))
    return result


@functools.lru_cache(maxsize=2)
def _renderer(
    name: str, cameras: tuple[Camera, ...], joints: tuple[str, ...]
) -> Callable[[np.ndarray], np.ndarray]:
    # Imported here so that reading a finished dataset loads neither PyBullet nor Numba.
    from crl_keras.simulator import rasteriser, scene

    world = scene.Scene(cameras, joints)
    return rasteriser.FastRenderer(world).render if name == "fast" else world.render


def record(split: Split, index: int) -> dict[str, Any]:
    """Makes one record, as a function of its arguments alone."""
    random = np.random.default_rng([split.seed, zlib.crc32(split.name.encode()), index])
    poses = split.model.sample_anchor(random)
    rows = {
        "all": np.arange(len(poses)),
        "observational": np.array([0]),
        "one_intervention": np.array([1 + index % (len(poses) - 1)]),
    }[split.keep].astype(np.int32)
    render = _renderer(split.renderer, split.cameras, split.model.names)
    return {
        "name": f"{split.name}_{index}",
        "views": schema.compress(render(poses[rows])),
        "frame_index": rows,
        "environment": (rows + 1) // 2,
        "side": np.where(rows == 0, schema.UNPAIRED, (rows + 1) % 2),
        "joints": poses[rows].astype(np.float32),
    }
