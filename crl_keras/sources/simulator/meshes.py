"""A scene's mesh files, packed into the flat arrays that the rasteriser reads."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import trimesh

if TYPE_CHECKING:
    from crl_keras.sources.simulator.scene import Visual


class Mesh(NamedTuple):
    """All of a robot's triangles, in their links' coordinates. A part is one mesh file."""

    vertices: np.ndarray  # float32 (3, vertices)
    triangles: np.ndarray  # uint32 (triangles, 3)
    normals: np.ndarray  # float32 (triangles, 3 corners, 3)
    texels: np.ndarray  # float32 (triangles, 3 corners, 2): places in the part's texture, 0 to 1
    triangle_part: np.ndarray  # int32 (triangles,)
    part_link: np.ndarray  # int32 (parts,)
    part_start: np.ndarray  # int32 (parts + 1,): each part's range of vertices
    part_texture: np.ndarray  # int32 (parts, 3): first row of `colours`, height, width
    colours: np.ndarray  # uint8 (texture pixels, 3)


def _pieces(visual: Visual) -> list[trimesh.Trimesh]:
    first, second, _ = visual.sizes
    if visual.kind == "box":
        solid = trimesh.creation.box(visual.sizes)
    elif visual.kind == "sphere":
        solid = trimesh.creation.icosphere(2, first)
    elif visual.kind == "cylinder":
        solid = trimesh.creation.cylinder(second, first)
    elif visual.kind == "capsule":
        solid = trimesh.creation.capsule(first, second)
    else:
        return list(trimesh.load_scene(visual.path, process=False).geometry.values())
    if visual.kind == "box":
        # Faces that share no corner keep their own normals.
        solid.unmerge_vertices()
    else:
        solid.vertex_normals = trimesh.unitize(solid.vertices)
    return [solid]


def _read(visual: Visual) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """One file's corner positions, normals and texture places, and its texture."""
    positions, normals, texels = [], [], []
    texture = np.full((1, 1, 3), 255)
    for piece in _pieces(visual):
        places = getattr(piece.visual, "uv", None)
        places = np.zeros((len(piece.vertices), 2)) if places is None else places
        positions.append(piece.vertices[piece.faces])
        normals.append(piece.vertex_normals[piece.faces])
        texels.append(places[piece.faces])
        # PyBullet ignores material colours and paints a whole file with its one texture.
        image = getattr(getattr(piece.visual, "material", None), "image", None)
        if image is not None:
            texture = np.asarray(image.convert("RGB"))[::-1]
    linear, offset = visual.placement[:3, :3], visual.placement[:3, 3]
    return (
        np.concatenate(positions) @ linear.T + offset,
        np.concatenate(normals) @ np.linalg.inv(linear),
        np.concatenate(texels),
        (texture * np.array(visual.colour)).astype(np.uint8),
    )


def pack(visuals: Sequence[Visual]) -> Mesh:
    """Reads the files, and merges corners that coincide so that each is projected once."""
    corners, normals, texels, textures = zip(*map(_read, visuals), strict=True)
    vertices, triangles, starts = [], [], [0]
    for part in corners:
        points = part.reshape(-1, 3)
        first, inverse = trimesh.grouping.unique_rows(points, digits=6, keep_order=True)
        vertices.append(points[first])
        triangles.append(starts[-1] + inverse.reshape(-1, 3))
        starts.append(starts[-1] + len(first))
    shapes = np.array([texture.shape[:2] for texture in textures])
    areas = shapes.prod(axis=1)
    return Mesh(
        vertices=np.ascontiguousarray(np.concatenate(vertices).T, np.float32),
        triangles=np.concatenate(triangles).astype(np.uint32),
        normals=np.concatenate(normals).astype(np.float32),
        texels=np.concatenate(texels).astype(np.float32),
        triangle_part=np.repeat(np.arange(len(visuals), dtype=np.int32), list(map(len, corners))),
        part_link=np.array([visual.link for visual in visuals], np.int32),
        part_start=np.array(starts, np.int32),
        part_texture=np.column_stack([areas.cumsum() - areas, shapes]).astype(np.int32),
        colours=np.concatenate([texture.reshape(-1, 3) for texture in textures]),
    )
