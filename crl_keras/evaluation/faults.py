"""Changes to test images (Appendices D.4 and D.5, and more). They never touch `calibration`.

They share no code with `training/corruption.py`, so that they test more than what was trained.
"""

from __future__ import annotations

import dataclasses
import io

import numpy as np


@dataclasses.dataclass(frozen=True)
class Fault:
    """What happens to each view, in this order.

    Attributes:
        shift: Pixels by which the picture moves to the right and down.
        blur: The standard deviation of a Gaussian blur, in pixels.
        gamma: The power to which the grey level is raised, on a scale from 0 to 1.
        contrast: Multiplies each pixel's distance from mid-grey.
        brightness: Multiplies every pixel.
        vignette: The share of the light that is lost in the corners.
        noise: The standard deviation of Gaussian noise, in grey levels.
        square: The side of a square, at a uniformly random place inside the view.
        square_grey: Its grey level.
        crf: If not 0, each camera's frames become one H.264 video of this quality.
        covered: If given, the last camera sees only this grey level, and its own noise.
        swapped: Whether the cameras come in the opposite order.
    """

    shift: int = 0
    blur: float = 0.0
    gamma: float = 1.0
    contrast: float = 1.0
    brightness: float = 1.0
    vignette: float = 0.0
    noise: float = 0.0
    square: int = 0
    square_grey: int = 255
    crf: int = 0
    covered: int | None = None
    swapped: bool = False

    def __call__(self, views: np.ndarray, random: np.random.Generator) -> np.ndarray:
        """uint8 (N, cameras, H, W, 1), and the same again."""
        if self == Fault():
            return views
        # Imported here so that `reproduce --list` does not wait for it.
        from scipy import ndimage

        flat = views.reshape(-1, *views.shape[2:4]).astype(np.float32)
        if self.shift:
            flat = ndimage.shift(flat, (0, self.shift, self.shift), order=0, mode="nearest")
        flat = 255 * (ndimage.gaussian_filter(flat, (0, self.blur, self.blur)) / 255) ** self.gamma
        down, across = np.meshgrid(*(np.linspace(-1, 1, n) for n in flat.shape[1:]), indexing="ij")
        light = self.brightness * (1 - self.vignette * (down**2 + across**2) / 2)
        flat = (128 + self.contrast * (flat - 128)) * light.astype(np.float32)
        if self.noise:
            flat += self.noise * random.standard_normal(flat.shape, np.float32)
        for view in flat:
            top, left = random.integers(np.array(view.shape) - self.square + 1)
            view[top : top + self.square, left : left + self.square] = self.square_grey
        changed = np.clip(flat.round(), 0, 255).astype(np.uint8).reshape(views.shape)
        if self.covered is not None:
            dark = random.normal(self.covered, 2, changed[:, -1].shape)
            changed[:, -1] = np.clip(dark.round(), 0, 255)
        if self.swapped:
            changed = changed[:, ::-1].copy()
        if self.crf:
            for camera in range(views.shape[1]):
                changed[:, camera, ..., 0] = _through_h264(changed[:, camera, ..., 0], self.crf)
        return changed


def _through_h264(frames: np.ndarray, crf: int) -> np.ndarray:
    import av

    buffer = io.BytesIO()
    with av.open(buffer, "w", "mp4") as video:
        stream = video.add_stream("libx264", 25, {"crf": str(crf), "threads": "1"})
        stream.codec_context.height, stream.codec_context.width = frames.shape[1:]
        for frame in frames:
            colour = np.repeat(frame[..., None], 3, axis=-1)
            video.mux(stream.encode(av.VideoFrame.from_ndarray(colour, "rgb24")))
        video.mux(stream.encode())
    buffer.seek(0)
    with av.open(buffer, "r") as video:
        return np.array(
            [frame.to_ndarray(format="rgb24")[..., 1] for frame in video.decode(video=0)]
        )
