"""The layouts in which episodes come."""

from __future__ import annotations

import pathlib

from crl_keras.errors import InputError
from crl_keras.recordings import names, recording
from crl_keras.recordings.sources import arrays, folder, lerobot, rlds
from crl_keras.recordings.sources.base import Source


def _dataset(path: pathlib.Path, continuous: bool = False) -> Source | None:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.suffix.lower() in {".npz", ".npy"} or (path / "images.npy").is_file():
        return arrays.Arrays(path, continuous)
    if (path / "meta/info.json").is_file():
        return lerobot.LeRobot(path)
    found = [*path.glob("dataset_info.json"), *path.glob("*.*.*/dataset_info.json")]
    if found:
        return rlds.RLDS(max(found, key=lambda file: names.natural(file.parent.name)).parent)
    return None


def open_source(path: pathlib.Path, continuous: bool = False) -> Source:
    """The episodes at `path`, whose contents show their layout. See `Arrays` for `continuous`."""
    return _dataset(path, continuous) or folder.Folder(path)


def open_recording(path: pathlib.Path, episode: str = "") -> recording.Recording:
    """The one recording at `path`, or the `episode` of that name among those there."""
    source = open_source(path) if episode else _dataset(path)
    if source is None:
        return recording.at(path, loose_pictures=True)
    if isinstance(source, arrays.Arrays) and not episode:
        return source.whole()
    index = source.find(episode)
    if index is None:
        raise InputError(
            f"{path} holds the episodes {names.some(source.episodes)}. Name one with --episode."
        )
    return next(source.recordings([index]))
