"""Finds how a camera has moved from its picture of the still scene, and undoes that.

A *move* is a (3, 3) matrix from a place in the scene's picture to where the camera shows that place
now. Only a shift, a turn and a zoom are undone. From a new viewpoint the arm looks different.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools

import cv2
import numpy as np

from crl_keras.data import framing
from crl_keras.data.schema import Crop

STILL = np.eye(3)
# Pairs of pixels that watch the scene's edges, and the least step between them, in grey levels.
_LANDMARKS, _EDGE = 256, 10
# An edge is gone once it has less than this share of its contrast. Blur leaves more than that.
_FADED = 0.25
# The share of the edges that may be gone from a picture of the same scene. The arm hides some.
MOSTLY_THERE = 0.4
# How many more of them a move must bring back to be believed.
_GAIN = 0.1
# The largest shift that is undone, as a share of the picture, and the same for a turn or a zoom.
_FARTHEST, _MOST_TURNED = 0.17, 0.15
# A picture that is stretched or sheared by more than this is from another viewpoint.
_MOST_BENT = 0.025
# Pixels of the scene within which a move is taken to be none, or to be a whole shift.
_NEGLIGIBLE = 0.3


@dataclasses.dataclass(frozen=True)
class Move:
    """How a camera's picture has moved, at the size at which it recorded for training.

    Attributes:
        right: With `down`, the shift of the middle of the crop, in pixels.
        degrees: The turn, clockwise.
        zoom: 1.02 if things have become 2% larger.
    """

    right: float = 0.0
    down: float = 0.0
    degrees: float = 0.0
    zoom: float = 1.0

    def __str__(self) -> str:
        return (
            f"{np.hypot(self.right, self.down):.1f} pixels, turned by {abs(self.degrees):.1f} "
            f"degrees and zoomed by {self.zoom - 1:+.1%}"
        )


def _detail(look: np.ndarray, blur: float) -> np.ndarray:
    """What is left of a picture without its noise and its uneven light."""
    fine, broad = (cv2.GaussianBlur(look.astype("f"), (0, 0), s * blur) for s in (1, 3))
    return fine - broad


def _warped(picture: np.ndarray, matrix: np.ndarray, **options: object) -> np.ndarray:
    how = {"flags": cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, "borderMode": cv2.BORDER_REPLICATE}
    found = cv2.warpAffine(picture, matrix[:2], picture.shape[1::-1], **how | options)  # type: ignore[call-overload]
    return np.atleast_3d(found)


class Scenery:
    """What a camera sees in its `crop` but the arm: a small uint8 `picture` (h, w, 1 or 3)."""

    def __init__(self, picture: np.ndarray, crop: Crop) -> None:
        self.picture, self.crop = picture, crop
        self.grey = self.look(picture)
        places = np.arange(self.grey.size).reshape(self.grey.shape)
        pairs = np.vstack([np.c_[p[:-1].ravel(), p[1:].ravel()] for p in (places, places.T)])
        steps = np.diff(self.grey.ravel()[pairs].astype("f"))[:, 0]
        # Edges of either direction count alike, so that a shift along the commoner ones shows.
        chosen = np.concatenate(
            [
                half[np.argsort(-np.abs(steps[half]), kind="stable")[: 2 * _LANDMARKS : 4]]
                for half in np.array_split(np.arange(len(steps)), 2)
            ]
        )
        chosen = chosen[np.abs(steps[chosen]) >= _EDGE]
        self._pairs, self._steps = pairs[chosen].T, steps[chosen]

    def look(self, frame: np.ndarray, crop: Crop | None = None) -> np.ndarray:
        """A grey picture (h, w) like the scene's, from a frame and its `crop`, or from a view."""
        look = np.empty((*self.picture.shape[:2], 1), np.uint8)
        framing.apply(frame, crop or Crop.whole(*frame.shape), look)
        return look[..., 0]

    def gone(self, views: np.ndarray) -> np.ndarray:
        """The share of the scene's edges that each of some (N, H, W, 1 or 3) views lacks."""
        if views.shape[1:] != (*self.grey.shape, 1):
            views = np.array([self.look(view) for view in views])
        if len(self._steps) < _LANDMARKS // 8:
            return np.zeros(len(views))
        first, second = views.reshape(len(views), -1).take(self._pairs, 1).swapaxes(0, 1)
        kept = np.subtract(second, first, dtype="f") / self._steps
        # The faint edges that an arm leaves in a median count for little.
        return (kept < _FADED) @ np.abs(self._steps) / np.abs(self._steps).sum()

    def explain(self, frame: np.ndarray, gone: float) -> tuple[Undoing, float] | None:
        """For a frame with so many edges `gone`: what brings them back, and how many it leaves."""
        if (move := self.locate(frame)) is None:
            return None
        undoing = Undoing(self, move, frame)
        left = self.gone(self.look(undoing(frame), self.crop)[None, ..., None])[0]
        return (undoing, left) if left < min(MOSTLY_THERE, gone - _GAIN) else None

    def locate(self, frame: np.ndarray) -> np.ndarray | None:
        """The move that fits a frame best, or None if it would be too large or bend the picture."""
        move = self._sought(self.look(frame, self.crop))
        with contextlib.suppress(cv2.error):
            # The frame is turned back for each round, so that what left the crop is seen again.
            for blur in (2.0, 1.0, 0.7):
                move = move @ self._refined(frame, move, blur)
            return self._plain(move)
        return None

    def described(self, move: np.ndarray) -> Move:
        crop = self.crop
        found = self.in_frame(move, crop.height, crop.width)
        middle = np.array([crop.left + crop.right - 1, crop.top + crop.bottom - 1, 2]) / 2
        turn = complex(found[0, 0], found[1, 0])
        right, down, _ = (found @ middle - middle).tolist()
        return Move(right, down, float(np.angle(turn, deg=True)), abs(turn))

    def in_frame(self, move: np.ndarray, height: int, width: int) -> np.ndarray:
        """The same move, among the pixels of a frame of that size."""
        placing = self.placing(height, width)
        return placing @ move @ np.linalg.inv(placing)

    def placing(self, height: int, width: int) -> np.ndarray:
        """From the scene's pixels to a frame's."""
        crop, found = self.crop, np.eye(3)
        scale = np.array([width / crop.width, height / crop.height])
        size = scale * [crop.right - crop.left, crop.bottom - crop.top] / self.grey.shape[::-1]
        found[:2] = np.c_[np.diag(size), scale * [crop.left, crop.top] + (size - 1) / 2]
        return found

    def _sought(self, look: np.ndarray) -> np.ndarray:
        """The best shift by whole pixels."""
        rows, columns = (round(_FARTHEST * side) + 1 for side in look.shape)
        # Only the signs count, or the arm would outweigh a plain scene.
        seen, usual = (np.clip(_detail(each, 1.5), -2, 2) for each in (look, self.grey))
        padded = np.pad(seen, [(rows, rows), (columns, columns)])
        best = cv2.minMaxLoc(cv2.matchTemplate(padded, usual, cv2.TM_CCORR))[3]
        return np.array([[1, 0, best[0] - columns], [0, 1, best[1] - rows], [0, 0, 1.0]])

    def _refined(self, frame: np.ndarray, move: np.ndarray, blur: float) -> np.ndarray:
        """What is left of the move, by OpenCV's ECC on the pixels that show the scene."""
        look = self.look(_warped(frame, self.in_frame(move, *frame.shape[:2])), self.crop)
        outside = self._outside(move, *frame.shape[:2])
        gain = np.median((look[~outside] + 1.0) / (self.grey[~outside] + 1.0))
        near = np.ones((2 * round(blur + 0.1) + 1,) * 2, np.uint8)
        low, high = (gain * change(self.grey, near) for change in (cv2.erode, cv2.dilate))
        hidden = outside | (look < low - 20) | (look > high + 20)
        # Otherwise the outline of what hides the scene would count as an edge of it.
        look = np.where(cv2.dilate(hidden.astype(np.uint8), near), gain * self.grey, look)
        shown = 1 - cv2.dilate(hidden.astype(np.uint8), near, iterations=2)
        found = cv2.findTransformECC(
            _detail(self.grey, blur),
            _detail(look, blur),
            np.eye(2, 3, dtype="f"),
            cv2.MOTION_AFFINE,
            (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 15, 1e-4),
            shown,
            1,
        )[1]
        return np.vstack([found, [0, 0, 1]])

    def _outside(self, move: np.ndarray, height: int, width: int) -> np.ndarray:
        """Which of the scene's pixels a frame of that size no longer shows."""
        y, x = np.indices(self.grey.shape)
        across, down = np.tensordot((self.placing(height, width) @ move)[:2], [x, y, x**0], 1)
        return (across < 0) | (across > width - 1) | (down < 0) | (down > height - 1)

    def _plain(self, move: np.ndarray) -> np.ndarray | None:
        """The nearest shift, turn and zoom, if they explain it. Whole pixels keep a frame sharp."""
        placing = self.placing(self.crop.height, self.crop.width)
        height, width = self.grey.shape
        corners = np.array([[0, width, 0, width], [0, 0, height, height], [1, 1, 1, 1]])
        before, after = ([1, 1j, 0] @ placing @ each for each in (corners, move @ corners))
        radius, shift = np.abs(before - before.mean()).max(), np.mean(after - before)
        turn, offset = np.polyfit(before, after, 1)
        bent = np.abs(turn * before + offset - after).max() / radius
        if bent > _MOST_BENT or abs(turn - 1) > _MOST_TURNED or abs(shift) > 2 * _FARTHEST * radius:
            return None
        for whole in (0j, np.round(shift)):
            if np.abs((turn - 1) * before + offset - whole).max() < _NEGLIGIBLE * placing[0, 0]:
                turn, offset = 1 + 0j, whole
                break
        if (turn, offset) == (1, 0):
            return STILL
        found = [
            [turn.real, -turn.imag, offset.real],
            [turn.imag, turn.real, offset.imag],
            STILL[2],
        ]
        return np.linalg.inv(placing) @ found @ placing


class Undoing:
    """Undoes a `move` in frames like `frame`. The scene stands in for what they no longer show."""

    def __init__(self, scenery: Scenery, move: np.ndarray, frame: np.ndarray) -> None:
        self.matrix = scenery.in_frame(move, *frame.shape[:2]).round(9)
        self.move, self._scenery, self._frame = move, scenery, frame
        # Linear interpolation is quicker, and its blur is lost when a large frame shrinks.
        large = scenery.placing(*frame.shape[:2])[0, 0] > 3
        self._flags = cv2.WARP_INVERSE_MAP | (cv2.INTER_LINEAR if large else cv2.INTER_CUBIC)

    @functools.cached_property
    def backdrop(self) -> np.ndarray:
        """The scene in the frame's light. If it is grey, the nearest pixels lend their colour."""
        scenery, (height, width, _) = self._scenery, self._frame.shape
        near = _warped(self._frame, self.matrix)
        gain = np.median((scenery.look(near, scenery.crop) + 1.0) / (scenery.grey + 1.0))
        how = {"flags": cv2.INTER_CUBIC, "borderMode": cv2.BORDER_REPLICATE}
        placing = scenery.placing(height, width)[:2]
        picture = scenery.picture if near.shape[2] == 3 else scenery.grey
        levels = np.atleast_3d(cv2.warpAffine(picture, placing, (width, height), **how))  # type: ignore[call-overload]
        if levels.shape[2] < near.shape[2]:
            colours = cv2.blur(near, (height // 16 + 1,) * 2).astype("f") + 1
            levels = levels * colours / cv2.cvtColor(colours, cv2.COLOR_RGB2GRAY)[..., None]
        return np.clip(gain * levels + 0.5, 0, 255).astype(np.uint8)

    def resized(self, shape: tuple[int, ...]) -> Undoing:
        """The same, for frames of another size or number of channels."""
        frame = np.empty(shape, np.uint8)
        framing.apply(self._frame, Crop.whole(*self._frame.shape), frame)
        return Undoing(self._scenery, self.move, frame)

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        if self.move is STILL:
            return frame
        if frame.shape != self._frame.shape:
            return Undoing(self._scenery, self.move, frame)(frame)
        behind = {"dst": self.backdrop.copy(), "borderMode": cv2.BORDER_TRANSPARENT}
        return _warped(frame, self.matrix, flags=self._flags, **behind)
