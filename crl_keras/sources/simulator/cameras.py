"""Where the benchmark looks from."""

from __future__ import annotations

import dataclasses


@dataclasses.dataclass(frozen=True)
class Camera:
    """The arguments of panda-gym's `render`: metres, degrees, and a square image."""

    yaw: float
    pitch: float = -20.0
    distance: float = 1.5
    target: tuple[float, float, float] = (-0.6, 0.0, 0.52)
    size: int = 128

    @property
    def name(self) -> str:
        return f"yaw_{self.yaw:g}"

    @property
    def shape(self) -> tuple[int, int]:
        """The image's height and width."""
        return self.size, self.size


@dataclasses.dataclass(frozen=True)
class Camcorder(Camera):
    """One whose image is `size` high and a third wider."""

    size: int = 240

    @property
    def shape(self) -> tuple[int, int]:
        return self.size, self.size * 4 // 3


TWO_CAMERAS = (Camera(yaw=45), Camera(yaw=135))
SIDE_CAMERA = (Camera(yaw=0),)
