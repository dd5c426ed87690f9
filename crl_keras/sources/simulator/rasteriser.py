"""A z-buffer in Numba that draws what PyBullet's Tiny renderer draws.

The Panda has a hundred triangles for each pixel that it covers, so nearly all of them fall between
pixel centres. Those are dropped with a few integer operations, and only the winner of each pixel
is shaded.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numba
import numpy as np

from crl_keras.data.images import GREY_WEIGHTS, to_grey
from crl_keras.sources.simulator import meshes

if TYPE_CHECKING:
    from crl_keras.sources.simulator.scene import Scene

# The Tiny renderer's lighting under panda-gym, whose shadow pass dims nearly all direct light to
# 0.8. The few patches that it leaves brighter are not reproduced.
_LIGHT = np.array([-50.0, 30.0, 100.0]) / np.linalg.norm([-50.0, 30.0, 100.0])
_AMBIENT, _DIFFUSE, _SPECULAR = 0.6, 0.28, 0.04
# It skips triangles below this doubled area, in pixels, which leaves pinholes in the arm.
_SMALLEST = np.float32(0.01)
# Grey levels, on average over the arm, by which a faithful picture may be off.
_MOST_DIFFERENCE = 4.0

_compiled = numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")


@_compiled
def _project(
    xs: np.ndarray,
    ys: np.ndarray,
    zs: np.ndarray,
    matrix: np.ndarray,
    height: int,
    width: int,
    columns: np.ndarray,
    rows: np.ndarray,
    nearness: np.ndarray,
    cells: np.ndarray,
) -> None:
    """Fills in each vertex's pixel position, 1 / depth, and the grid square that holds it."""
    (a, b, c, d), (e, f, g, h), (i, j, k, m) = matrix[0], matrix[1], matrix[2]
    one, low = np.float32(1), np.float32(0)
    right, bottom = np.float32(width + 1), np.float32(height + 1)
    for n in range(len(xs)):
        x, y, z = xs[n], ys[n], zs[n]
        inverse = one / (i * x + j * y + k * z + m)
        column = (a * x + b * y + c * z + d) * inverse
        row = (e * x + f * y + g * z + h) * inverse
        columns[n], rows[n], nearness[n] = column, row, inverse
        cells[n] = np.int32(min(max(column + one, low), right)) | (
            np.int32(min(max(row + one, low), bottom)) << 16
        )


@_compiled
def _candidates(triangles: np.ndarray, start: int, cells: np.ndarray, kept: np.ndarray) -> int:
    """Lists in `kept` those of as many triangles, from `start`, whose box holds a pixel centre."""
    count = np.uint64(0)
    for n in range(np.uint64(start), np.uint64(start + len(kept))):
        first = cells[triangles[n, 0]]
        differ = (first ^ cells[triangles[n, 1]]) | (first ^ cells[triangles[n, 2]])
        # No branch: it would be mispredicted too often.
        kept[count] = n
        count += np.uint64(((differ & 0xFFFF) != 0) & ((differ >> 16) != 0))
    return int(count)


@_compiled
def _front_facing(triangles: np.ndarray, screen: np.ndarray, kept: np.ndarray) -> int:
    """Moves the triangles that face the camera to the start of `kept`, and counts them."""
    xs, ys = screen[0], screen[1]
    count = np.uint64(0)
    for index in range(len(kept)):
        n = kept[index]
        a, b, c = triangles[n, 0], triangles[n, 1], triangles[n, 2]
        kept[count] = n
        area = (xs[c] - xs[a]) * (ys[b] - ys[a]) - (xs[b] - xs[a]) * (ys[c] - ys[a])
        count += np.uint64(area > _SMALLEST)
    return int(count)


@_compiled
def _cover(
    triangles: np.ndarray,
    kept: np.ndarray,
    screen: np.ndarray,
    cells: np.ndarray,
    nearest: np.ndarray,
    winner: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Records each pixel's nearest triangle and its perspective-correct corner weights."""
    xs, ys, nearness = screen[0], screen[1], screen[2]
    height, width = winner.shape
    for n in kept:
        a, b, c = triangles[n, 0], triangles[n, 1], triangles[n, 2]
        left = min(cells[a] & 0xFFFF, cells[b] & 0xFFFF, cells[c] & 0xFFFF)
        right = min(max(cells[a] & 0xFFFF, cells[b] & 0xFFFF, cells[c] & 0xFFFF), width)
        top = min(cells[a], cells[b], cells[c]) >> 16
        bottom = min(max(cells[a], cells[b], cells[c]) >> 16, height)
        for row in range(top, bottom):
            ay, by, cy = ys[a] - np.float32(row), ys[b] - np.float32(row), ys[c] - np.float32(row)
            for column in range(left, right):
                x = np.float32(column)
                ax, bx, cx = xs[a] - x, xs[b] - x, xs[c] - x
                u, v, w = cx * by - bx * cy, ax * cy - cx * ay, bx * ay - ax * by
                if min(u, v, w) < 0:
                    continue
                area = u + v + w
                u, v, w = u * nearness[a], v * nearness[b], w * nearness[c]
                total = u + v + w
                if total > area * nearest[row, column]:
                    nearest[row, column] = total / area
                    winner[row, column] = n
                    weights[row, column, 0] = u / total
                    weights[row, column, 1] = v / total
                    weights[row, column, 2] = w / total


@_compiled
def _shade(
    mesh: meshes.Mesh,
    frames: np.ndarray,
    winner: np.ndarray,
    weights: np.ndarray,
    image: np.ndarray,
) -> None:
    """Paints the pixels that the robot won."""
    normals, texels, colours, textures = mesh.normals, mesh.texels, mesh.colours, mesh.part_texture
    for row in range(len(winner)):
        for column in range(winner.shape[1]):
            n = winner[row, column]
            if n < 0:
                continue
            x = y = z = u = v = 0.0
            for corner in range(3):
                weight = weights[row, column, corner]
                x += weight * normals[n, corner, 0]
                y += weight * normals[n, corner, 1]
                z += weight * normals[n, corner, 2]
                u += weight * texels[n, corner, 0]
                v += weight * texels[n, corner, 1]
            part = mesh.triangle_part[n]
            link = mesh.part_link[part]
            scale = 1.0 / max(np.sqrt(x * x + y * y + z * z), 1e-12)
            facing = world = 0.0
            for axis in range(3):
                world = scale * (
                    frames[link, axis, 0] * x
                    + frames[link, axis, 1] * y
                    + frames[link, axis, 2] * z
                )
                facing += world * _LIGHT[axis]
            # The highlight is the squared upward part of the reflected ray.
            highlight = max(2 * facing * world - _LIGHT[2], 0.0) ** 2
            light = _AMBIENT + _DIFFUSE * max(facing, 0.0) + _SPECULAR * highlight
            height, width = textures[part, 1], textures[part, 2]
            texel = textures[part, 0] + int(v * height) % height * width + int(u * width) % width
            grey = 0.5
            for channel in range(3):
                level = int(colours[texel, channel] * light + 1e-4)
                grey += GREY_WEIGHTS[channel] * level
                image[row, column, channel % image.shape[2]] = level
            if image.shape[2] == 1:
                image[row, column, 0] = np.uint8(grey)


@_compiled
def _draw(
    mesh: meshes.Mesh,
    frames: np.ndarray,
    to_pixels: np.ndarray,
    background_nearness: np.ndarray,
    images: np.ndarray,
) -> None:
    """Draws (N, links, 4, 4) `frames` over the (N, cameras, H, W, 1 or 3) `images`."""
    height, width = images.shape[2:4]
    xs, ys, zs = mesh.vertices[0], mesh.vertices[1], mesh.vertices[2]
    screen = np.empty_like(mesh.vertices)
    cells = np.empty(len(xs), np.int32)
    kept = np.empty(len(mesh.triangles), np.uint32)
    weights = np.empty((height, width, 3), np.float32)
    parts = len(mesh.part_link)
    starts = np.searchsorted(mesh.triangle_part, np.arange(parts + 1))
    counts = np.zeros(parts, np.int64)
    for camera in range(images.shape[1]):
        for pose in range(images.shape[0]):
            winner = np.full((height, width), -1, np.int32)
            nearest = background_nearness[camera].copy()
            for part in range(parts):
                matrices = to_pixels[:, camera, mesh.part_link[part]]
                listed = kept[starts[part] : starts[part + 1]]
                # An intervention leaves the links below its joint where they were.
                if pose == 0 or (matrices[pose] != matrices[pose - 1]).any():
                    own = slice(mesh.part_start[part], mesh.part_start[part + 1])
                    outputs = screen[0][own], screen[1][own], screen[2][own], cells[own]
                    _project(xs[own], ys[own], zs[own], matrices[pose], height, width, *outputs)
                    count = _candidates(mesh.triangles, starts[part], cells, listed)
                    counts[part] = _front_facing(mesh.triangles, screen, listed[:count])
                listed = listed[: counts[part]]
                _cover(mesh.triangles, listed, screen, cells, nearest, winner, weights)
            _shade(mesh, frames[pose], winner, weights, images[pose, camera])


class FastRenderer:
    """Draws a scene from the scene's own meshes, cameras and background.

    The robot must stay in front of every camera: triangles are not cut at the near plane.
    """

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._mesh = meshes.pack(scene.visuals())
        # The Tiny renderer samples each pixel at its lower left corner.
        y, x = np.divide(scene.cameras[0].shape, 2)
        viewport = np.array([[x, 0, 0, x], [0, -y, 0, y - 1], [0, 0, 0, 1]])
        self._to_pixels = np.array([viewport @ scene.projection(view) for view in scene.cameras])
        self._stamp: object = None

    def render(self, poses: np.ndarray, colour: bool = False) -> np.ndarray:
        """Draws (N, joints) poses: uint8 (N, cameras, H, W, 1 or 3), as `Scene.render` does."""
        colours, depths = zip(*map(self._scene.background, self._scene.cameras), strict=True)
        if self._stamp is not colours[0]:
            self._stamp = colours[0]
            self._backgrounds = {True: np.array(colours), False: to_grey(np.array(colours))}
            self._nearness = (1 / np.array(depths)).astype(np.float32)
        frames = self._scene.link_frames(poses)
        to_pixels = (self._to_pixels[:, None] @ frames[:, None]).astype(np.float32)
        images = np.repeat(self._backgrounds[colour][None], len(poses), axis=0)
        _draw(self._mesh, frames, to_pixels, self._nearness, images)
        return images


def if_faithful(scene: Scene) -> FastRenderer | None:
    """The renderer, if it can read the robot's files and then draws what panda-gym draws."""
    try:
        fast = FastRenderer(scene)
    except (ImportError, NotImplementedError, ValueError):
        return None
    poses = np.random.default_rng(0).uniform(-1, 1, (3, len(scene.limits())))
    drawn, real = (renderer.render(poses).astype(int) for renderer in (fast, scene))
    empty = np.array([to_grey(scene.background(camera)[0]) for camera in scene.cameras])
    arm = (drawn != empty) | (np.abs(real - empty) > 8)
    return fast if np.abs(drawn - real)[arm].mean() < _MOST_DIFFERENCE else None
