"""NumPy arrays: an .npz file or a folder of .npy files, with a row for each frame."""

from __future__ import annotations

import pathlib
import zipfile
from collections.abc import Iterator, Sequence

import numpy as np

from crl_keras.errors import InputError
from crl_keras.recordings import footage
from crl_keras.recordings.recording import SOLE_CAMERA, Recording
from crl_keras.recordings.sources.base import Log, Source

# An archive has to be read into memory whole, where .npy files are mapped.
MOST_ARCHIVE_BYTES = 8 * 10**9
# Stills are handed out this many at a time.
_BUNDLE = 256


def _load(path: pathlib.Path) -> dict[str, np.ndarray]:
    file = path
    try:
        if path.suffix.lower() == ".npz":
            with np.load(path, allow_pickle=False) as archive:
                if sum(entry.file_size for entry in archive.zip.infolist()) > MOST_ARCHIVE_BYTES:
                    raise InputError(f"{path} unpacks to over 8 GB. Save its arrays as .npy files.")
                return dict(archive)
        found = {}
        for file in path.glob("[!.]*.npy") if path.is_dir() else [path]:
            name = file.stem if path.is_dir() else "images"
            found[name] = np.load(file, mmap_mode="r", allow_pickle=False)
        return found
    except InputError:
        raise
    except (ValueError, EOFError, TypeError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{file} is damaged, or holds Python objects, which are never loaded."
        ) from error


def _scale(path: pathlib.Path, images: np.ndarray) -> float:
    if images.dtype.kind not in "buif":
        raise InputError(f"The images in {path} must be numbers; got {images.dtype}.")
    low, high = images.min(), images.max()
    if not 0 <= low <= high <= 255:
        raise InputError(
            f"The images in {path} must lie from 0 to 1, or from 0 to 255; they go from {low} to "
            f"{high}."
        )
    return 255 if high <= 1 else 1


class Arrays(Source):
    """`images`, and labels under any other names. With `episode` the frames are video.

    So they are if they are `continuous`, and with no `episode` they are then one episode.
    """

    def __init__(self, path: pathlib.Path, continuous: bool = False) -> None:
        super().__init__(path)
        self._columns = _load(path)
        if "images" not in self._columns:
            raise InputError(f"{path} has no array `images`; it has {', '.join(self._columns)}.")
        images = given = self._columns.pop("images")
        if images.ndim in {3, 4} and images.shape[-1] > 4:
            images = images[..., None]
        images = images[:, None] if images.ndim == 4 else images
        if images.ndim != 5 or images.shape[-1] not in {1, 3} or not images.size:
            raise InputError(
                f"The images in {path} have shape {given.shape}. They must be (N, cameras, H, W, "
                "1 or 3), and may leave out the cameras or the channels."
            )
        self._images, self._scale = images, _scale(path, images)
        self._tables = {name: c for name, c in self._columns.items() if c.ndim in {1, 2}}
        if continuous:
            self._columns.setdefault("episode", np.zeros(len(images), int))
        self._columns = {name: c for name, c in self._columns.items() if c.ndim == 1}
        for name, column in self._columns.items():
            if len(column) != len(images):
                raise InputError(f"{path} has {len(images)} images and {len(column)} of `{name}`.")
        self.fields = list(self._columns)
        self.stills = "episode" not in self._columns
        if self.stills:
            self._rows = self._bundles()
            self.episodes = [f"rows_from_{rows[0]}" for rows in self._rows]
        else:
            found, self._rows = _groups(self._columns["episode"])
            self.episodes = found.astype(str).tolist()

    def whole(self) -> Recording:
        return self._recording(str(self.path), self._images)

    def values(self, field: str, index: int) -> Sequence[object]:
        return np.unique(self._columns[field][self._rows[index]]).astype(str).tolist()

    def recordings(self, indices: Sequence[int]) -> Iterator[Recording]:
        for index in indices:
            name = f"{self.episodes[index]} of {self.path}"
            rows = self._rows[index]
            # A slice of a mapped file stays on the disk, however long it is.
            unbroken = rows[-1] - rows[0] + 1 == len(rows)
            images = self._images[rows[0] : rows[-1] + 1] if unbroken else self._images[rows]
            yield self._recording(name, images)

    def has_logs(self, field: str) -> bool:
        return field in self._tables

    def logs(self, field: str, indices: Sequence[int]) -> Iterator[Log]:
        if field not in self._tables:
            raise InputError(f"{self.path} has no array `{field}` with a row for each image.")
        table = self._tables[field]
        if len(table) != len(self._images):
            count = len(self._images)
            raise InputError(f"{self.path} has {count} images and {len(table)} of `{field}`.")
        for index in indices:
            name = f"`{field}` in episode {self.episodes[index]} of {self.path}"
            yield Log.of_rows(name, table[self._rows[index]])

    def _bundles(self) -> list[np.ndarray]:
        """Rows that agree in every label that could name an environment or a side."""
        labels = [np.unique(c, return_inverse=True)[1] for c in self._columns.values()]
        few = [label for label in labels if label.max() < _BUNDLE]
        _, groups = _groups(np.transpose([np.zeros(len(self._images), int), *few]))
        return [rows[at : at + _BUNDLE] for rows in groups for at in range(0, len(rows), _BUNDLE)]

    def _recording(self, name: str, images: np.ndarray) -> Recording:
        count = images.shape[1]
        cameras = (
            [f"{SOLE_CAMERA}_{index}" for index in range(count)] if count > 1 else [SOLE_CAMERA]
        )
        views = (footage.Pixels(name, images[:, index], self._scale) for index in range(count))
        return Recording(name, dict(zip(cameras, views, strict=True)))


def _groups(labels: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """The distinct labels, and the rows of each in order."""
    found, group, counts = np.unique(labels, axis=0, return_inverse=True, return_counts=True)
    return found, np.split(np.argsort(group, kind="stable"), counts.cumsum()[:-1])
