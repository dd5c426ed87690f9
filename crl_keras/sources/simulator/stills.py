"""The records of a regime of still poses (Appendix D.1)."""

from __future__ import annotations

import dataclasses
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from crl_keras.data import schema
from crl_keras.settings import DataSettings
from crl_keras.sources.simulator import regime, robots
from crl_keras.sources.simulator.cameras import TWO_CAMERAS, Camera
from crl_keras.sources.simulator.distributions import CausalModel, SoftModel

if TYPE_CHECKING:
    from crl_keras.sources.simulator.scene import Scene


@dataclasses.dataclass(frozen=True)
class Split:
    """A `regime.Split`. `keep` says which of each draw's poses go into its record."""

    name: str
    records: int
    model: CausalModel | SoftModel
    cameras: tuple[Camera, ...]
    keep: Literal["all", "observational", "one_intervention"]
    renderer: str
    seed: int

    def scene(self) -> Scene:
        return regime.scene(self.cameras, self.model.names)

    def record(self, index: int) -> dict[str, Any]:
        poses = self.model.sample(regime.random_stream(self.seed, self.name, index))
        rows = {
            "all": np.arange(len(poses)),
            "observational": np.array([0]),
            "one_intervention": np.array([1 + index % (len(poses) - 1)]),
        }[self.keep].astype(np.int32)
        environment, side = np.array(self.model.labels, np.int32)[rows].T
        return {
            "name": f"{self.name}_{index}",
            "views": regime.views(self.scene(), self.renderer, poses[rows]),
            "frame_index": rows,
            "environment": environment,
            "side": side,
            "joints": poses[rows].astype(np.float32),
        }


def _splits(
    model: CausalModel | SoftModel, cameras: tuple[Camera, ...], data: DataSettings
) -> dict[str, Split]:
    train = Split("train", data.anchors, model, cameras, "all", data.renderer, data.data_seed)
    like = dataclasses.replace
    test = like(
        train, name="test", records=data.test_poses, keep="observational", renderer="panda_gym"
    )
    splits = (
        train,
        like(train, name="validation", records=data.validation_anchors),
        like(test, name="calibration"),
        test,
        like(test, name="test_interventional", keep="one_intervention"),
    )
    return {split.name: split for split in splits}


@dataclasses.dataclass(frozen=True)
class Paired:
    """A `regime.Regime` with a pair of hard interventions on each joint.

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

    def metadata(self, data: DataSettings) -> schema.Metadata:
        return schema.Metadata(
            grouping="anchor",
            **regime.camera_metadata(self.cameras),
            environments=(schema.OBSERVATIONAL, *self.model.names),
            paired=self.model.names,
            joints=self.model.names,
            block=self.model.names,
            dependent=tuple(joint.name for joint in self.model.joints if joint.parents),
            optional_columns=("joints",),
        )

    def splits(self, data: DataSettings) -> list[Split]:
        splits = _splits(self.model.scaled(data.strength), self.cameras, data)
        mixed = splits.pop("test_interventional")
        result = list(splits.values())
        if self.shifted:
            result.append(dataclasses.replace(splits["test"], name="test_ood", model=self.shifted))
        return [*result, mixed] if self.test_interventional else result


@dataclasses.dataclass(frozen=True)
class _RobotSplit(Split):
    robot: robots.Robot

    def scene(self) -> Scene:
        return regime.scene(self.cameras, self.model.names, self.robot)


class AnyRobot:
    """A `regime.Regime` like `Paired`, for the robot of `--urdf` and `--ranges`."""

    def metadata(self, data: DataSettings) -> schema.Metadata:
        return self._paired(robots.read(data.urdf, data.ranges)).metadata(data)

    def splits(self, data: DataSettings) -> list[Split]:
        robot = robots.read(data.urdf, data.ranges)
        return [
            _RobotSplit(**vars(split), robot=robot) for split in self._paired(robot).splits(data)
        ]

    def _paired(self, robot: robots.Robot) -> Paired:
        return Paired(robot.model(), robot.framed(TWO_CAMERAS))


@dataclasses.dataclass(frozen=True)
class Unpaired:
    """A `regime.Regime` with soft interventions on a block of the joints (Theorem 1).

    Attributes:
        models: One for each value of `--block`.
        cameras: One view each.
    """

    models: dict[str, SoftModel]
    cameras: tuple[Camera, ...]

    def metadata(self, data: DataSettings) -> schema.Metadata:
        model = self.models[data.block]
        interventions = (f"soft_{number + 1}" for number in range(len(model.interventions)))
        return schema.Metadata(
            grouping="none",
            **regime.camera_metadata(self.cameras),
            environments=(schema.OBSERVATIONAL, *interventions),
            paired=(),
            joints=model.names,
            block=model.targets,
            optional_columns=("joints",),
        )

    def splits(self, data: DataSettings) -> list[Split]:
        return list(_splits(self.models[data.block], self.cameras, data).values())
