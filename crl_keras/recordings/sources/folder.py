"""A folder with a folder, or one video, for each episode."""

from __future__ import annotations

import pathlib
from collections.abc import Iterator, Sequence

from crl_keras.errors import InputError
from crl_keras.recordings import names, recording
from crl_keras.recordings.sources.base import Source


class Folder(Source):
    def __init__(self, path: pathlib.Path) -> None:
        super().__init__(path)
        entries = names.entries(path) if path.is_dir() else []
        self._paths = [entry for entry in entries if entry.is_dir() or recording.is_video(entry)]
        self.episodes = [entry.name if entry.is_dir() else entry.stem for entry in self._paths]
        if not self.episodes:
            raise InputError(
                f"{path} holds no episodes. Give a folder of EPISODE/CAMERA.mp4, a LeRobot or RLDS "
                "dataset, or an .npz file."
            )

    def recordings(self, indices: Sequence[int]) -> Iterator[recording.Recording]:
        return (recording.at(self._paths[index]) for index in indices)
