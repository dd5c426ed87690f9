"""NumPy arrays: an .npz file or a folder of .npy files, with a row for each frame."""

from __future__ import annotations

import pathlib
import zipfile
from collections.abc import Iterator, Sequence

import numpy as np

from crl_keras.errors import InputError
from crl_keras.sources.recordings import clocks, footage, names
from crl_keras.sources.recordings.layouts.base import Source
from crl_keras.sources.recordings.log import Log
from crl_keras.sources.recordings.recording import SOLE_CAMERA, Recording

# An archive has to be read into memory whole, where .npy files are mapped.
MOST_ARCHIVE_BYTES = 8 * 10**9
# Stills are handed out this many at a time.
_BUNDLE = 256
_ROLES = {"episode", "environment", "direction", "side", "timestamp"}


def listed(path: pathlib.Path) -> list[str]:
    """The names of the arrays in an .npz file or a folder, if it is one."""
    if path.suffix.lower() == ".npz" and zipfile.is_zipfile(path):
        return [entry.stem for entry in zipfile.Path(path).iterdir()]
    return [file.stem for file in path.glob("[!.]*.npy")]


def load(path: pathlib.Path) -> dict[str, np.ndarray]:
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


def plain(name: str, array: np.ndarray) -> np.ndarray:
    """A column (N, 1) as (N,), and bytes as text."""
    array = array[:, 0] if array.shape[1:] == (1,) else array
    try:
        return np.strings.decode(array, "utf-8") if array.dtype.kind == "S" else array
    except UnicodeDecodeError as error:
        raise InputError(f"The bytes of `{name}` are not UTF-8. Save them as text.") from error


class Arrays(Source):
    """`images`, and labels under any other names. With `episode` the frames are video.

    So they are if they are `continuous`, and with no `episode` they are then one episode.
    """

    def __init__(self, path: pathlib.Path, continuous: bool = False) -> None:
        super().__init__(path)
        self._columns = load(path)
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
        if continuous:
            self._columns.setdefault("episode", np.zeros(len(images), int))
        self._arrays = {name: plain(name, c) for name, c in self._columns.items()}
        self._arrays = {
            n.casefold() if n.casefold() in _ROLES else n: c for n, c in self._arrays.items()
        }
        rowed = {name: c for name, c in self._arrays.items() if c.shape[:1] == images.shape[:1]}
        self._columns = {name: c for name, c in rowed.items() if c.ndim == 1}
        for name in _ROLES & self._arrays.keys() - self._columns.keys():
            raise InputError(
                f"{path} has {len(images)} images, and `{name}` of shape "
                f"{self._arrays[name].shape}. It needs one value for each image."
            )
        self._used = {"episode", "timestamp"}
        self.fields = list(self._arrays)
        self.stills = "episode" not in self._columns
        if self.stills:
            self._rows = self._bundles()
            self.episodes = [f"rows_from_{rows[0]}" for rows in self._rows]
        else:
            found, self._rows = _groups(self._columns["episode"])
            self.episodes = found.astype(str).tolist()

    def whole(self) -> Recording:
        return self._recording(str(self.path), np.arange(len(self._images)))

    def notes(self) -> list[str]:
        unused = names.some((f"`{name}`" for name in self._arrays if name not in self._used), 20)
        return [f"No flag names the array {unused}, so that was left out."] * bool(unused)

    def values(self, field: str, index: int) -> Sequence[object]:
        return np.unique(self._rows_of(field, index)).astype(str).tolist()

    def recordings(self, indices: Sequence[int]) -> Iterator[Recording]:
        return (
            self._recording(f"{self.episodes[i]} of {self.path}", self._rows[i]) for i in indices
        )

    def logs(self, field: str, indices: Sequence[int], quantity: str) -> Iterator[Log]:
        field = self._logged(field, quantity)
        for index in indices:
            name = f"`{field}` in episode {self.episodes[index]} of {self.path}"
            yield Log.of_rows(name, self._rows_of(field, index))

    def _rows_of(self, field: str, index: int) -> np.ndarray:
        self._used.add(field)
        array, count = self._arrays[field], len(self._images)
        if array.shape[:1] != (count,):
            raise InputError(f"{self.path} has {count} images and `{field}` of {array.shape}.")
        return array[self._rows[index]]

    def _bundles(self) -> list[np.ndarray]:
        """Rows that agree in every label that could name an environment or a side."""
        labels = [np.unique(c, return_inverse=True)[1] for c in self._columns.values()]
        few = [label for label in labels if label.max() < _BUNDLE]
        _, groups = _groups(np.transpose([np.zeros(len(self._images), int), *few]))
        return [rows[at : at + _BUNDLE] for rows in groups for at in range(0, len(rows), _BUNDLE)]

    def _recording(self, name: str, rows: np.ndarray) -> Recording:
        # A slice of a mapped file stays on the disk, however long it is.
        unbroken = rows[-1] - rows[0] + 1 == len(rows)
        images = self._images[rows[0] : rows[-1] + 1] if unbroken else self._images[rows]
        clock = None
        if "timestamp" in self._columns:
            ticks = self._columns["timestamp"][rows].astype(float)
            if (np.diff(ticks) > 0).all():
                clock = clocks.Clock(ticks * (clocks.date_unit(ticks[0]) or 1), timed=True)
        count = images.shape[1]
        cameras = (
            [f"{SOLE_CAMERA}_{index}" for index in range(count)] if count > 1 else [SOLE_CAMERA]
        )
        views = (
            footage.Pixels(name, images[:, index], self._scale, clock) for index in range(count)
        )
        return Recording(name, dict(zip(cameras, views, strict=True)))


def _groups(labels: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
    """The distinct labels, and the rows of each in order."""
    found, group, counts = np.unique(labels, axis=0, return_inverse=True, return_counts=True)
    return found, np.split(np.argsort(group, kind="stable"), counts.cumsum()[:-1])
