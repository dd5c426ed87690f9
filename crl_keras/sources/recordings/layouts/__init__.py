"""The layouts in which episodes come."""

from __future__ import annotations

import pathlib

from crl_keras.errors import InputError
from crl_keras.sources.recordings import names, recording
from crl_keras.sources.recordings.layouts import arrays, bags, folder, lerobot, rlds
from crl_keras.sources.recordings.layouts.base import Source


def _only_bags(folder: pathlib.Path) -> bool:
    held = names.entries(folder)
    return any(map(bags.is_bag, held)) and not any(map(recording.is_video, held))


def _dataset(path: pathlib.Path, continuous: bool = False) -> Source | None:
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.suffix.lower() in {".npz", ".npy"} or (path / "images.npy").is_file():
        return arrays.Arrays(path, continuous)
    if (path / "meta/info.json").is_file():
        return lerobot.LeRobot(path)
    if bags.is_bag(path) or (path.is_dir() and _only_bags(path)):
        return bags.Bags(path)
    found = [*path.glob("dataset_info.json"), *path.glob("*.*.*/dataset_info.json")]
    if found:
        return rlds.RLDS(max(found, key=lambda file: names.natural(file.parent.name)).parent)
    return None


def open_source(path: pathlib.Path, continuous: bool = False) -> Source:
    """The episodes at `path`, whose contents show their layout. See `Arrays` for `continuous`."""
    return _dataset(path, continuous) or folder.Folder(path)


def with_angles(path: pathlib.Path) -> Source:
    """The same, if the layout can hold the joints' measured angles."""
    if (source := _dataset(path, continuous=True)) is None:
        raise InputError(f"{path} holds no true angles. Give their table with --labels.")
    return source


def open_recording(path: pathlib.Path, episode: str = "") -> recording.Recording:
    """The one recording at `path`, or the `episode` of that name among those there."""
    source = open_source(path) if episode else _dataset(path)
    if source is None:
        return recording.at(path, loose_pictures=True)
    if isinstance(source, arrays.Arrays) and not episode:
        return source.whole()
    return next(source.recordings([place(source, episode)]))


def place(source: Source, episode: str) -> int:
    """Where the episode of that name is. A source's only one needs no name."""
    index = 0 if len(source.episodes) == 1 and not episode else source.find(episode)
    if index is None:
        held = names.some(source.episodes)
        raise InputError(f"{source.path} holds the episodes {held}. Name one with --episode.")
    return index
