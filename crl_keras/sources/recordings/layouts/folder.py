"""A folder with a folder, or one video, for each episode."""

from __future__ import annotations

import pathlib
from collections.abc import Iterator, Sequence

from crl_keras.errors import InputError
from crl_keras.sources.recordings import exported, names, recording
from crl_keras.sources.recordings.layouts.base import Source
from crl_keras.sources.recordings.log import Log

LOG = "commands.csv"


class Folder(Source):
    def __init__(self, path: pathlib.Path) -> None:
        super().__init__(path)
        entries = names.entries(path) if path.is_dir() else []
        self._paths = [entry for entry in entries if entry.is_dir() or recording.is_video(entry)]
        # With a log of its own, the folder is one episode, and its videos are the cameras.
        self._paths = [path] if _log_file(path) else self._paths
        self.episodes = [entry.name if entry.is_dir() else entry.stem for entry in self._paths]
        if not self.episodes:
            raise InputError(
                f"{path} holds no episodes. Give a folder of EPISODE/CAMERA.mp4, a LeRobot or RLDS "
                "dataset, or an .npz file."
            )

    def recordings(self, indices: Sequence[int]) -> Iterator[recording.Recording]:
        return (recording.at(self._paths[index]) for index in indices)

    def has_logs(self, field: str) -> bool:
        return any(map(_log_file, self._paths))

    def logs(self, field: str, indices: Sequence[int], quantity: str) -> Iterator[Log]:
        for episode in (self._paths[index] for index in indices):
            if (file := _log_file(episode)) is None:
                raise InputError(f"{episode} is not a folder with a {LOG}.")
            yield exported.read(exported.sheet(file), quantity, episode=episode.name)


def _log_file(episode: pathlib.Path) -> pathlib.Path | None:
    held = episode.iterdir() if episode.is_dir() else ()
    return next((path for path in held if path.name.casefold() == LOG), None)
