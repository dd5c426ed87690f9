"""LeRobot's datasets: v2, with files for each episode, and v3.0, where episodes share files."""

from __future__ import annotations

import contextlib
import functools
import json
import pathlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from crl_keras.errors import InputError
from crl_keras.recordings import footage
from crl_keras.recordings.recording import Recording
from crl_keras.recordings.sources.base import Log, Source


def _parquet(path: pathlib.Path, *columns: str) -> Any:
    from pyarrow import ArrowException, parquet

    try:
        with parquet.ParquetFile(path) as file:
            kept = [name for name in file.schema_arrow.names if not name.startswith("stats/")]
            return file.read(list(columns) or kept)
    except (ArrowException, OSError) as error:
        raise InputError(f"{path} is missing or damaged: {error}") from error


class LeRobot(Source):
    """The episodes come from their own table, since the totals in `info.json` can be wrong."""

    def __init__(self, path: pathlib.Path) -> None:
        super().__init__(path)
        self._column = functools.lru_cache(maxsize=1)(_parquet)
        with self._reading():
            self._info = json.loads((path / "meta/info.json").read_bytes())
            version = self._info["codebase_version"]
            if version not in {"v2.0", "v2.1", "v3.0"}:
                raise InputError(f"{path} is LeRobot {version}; v2.0, v2.1 and v3.0 can be read.")
            self._shared = version == "v3.0"
            if self._shared:
                files = sorted(path.glob("meta/episodes/*/[!.]*.parquet"))
                rows = [row for file in files for row in _parquet(file).to_pylist()]
            else:
                lines = (path / "meta/episodes.jsonl").read_bytes().splitlines()
                rows = [json.loads(line) for line in lines if line.strip()]
            self._rows = sorted(rows, key=lambda row: row["episode_index"])
            for row in self._rows:
                row["task"] = row.get("tasks", [])
            kinds = {name: found["dtype"] for name, found in self._info["features"].items()}
        self._cameras = {name: kind for name, kind in kinds.items() if kind in {"video", "image"}}
        if not (self._cameras and rows):
            raise InputError(f"{path} has no {'cameras' if rows else 'episodes'}.")
        self.episodes = [str(row["episode_index"]) for row in self._rows]
        every = dict.fromkeys([*kinds, *self._rows[0]])
        self.fields = [name for name in every if name not in self._cameras and "/" not in name]

    def values(self, field: str, index: int) -> Sequence[object]:
        row = self._rows[index]
        with self._reading():
            return np.ravel(row[field] if field in row else self._frames(row, field)).tolist()

    def logs(self, field: str, indices: Sequence[int]) -> Iterator[Log]:
        field = self._named(field)
        with self._reading():
            # A list, a list within a list, or a dictionary with one list, as in {"motors": [...]}.
            listed = self._info["features"][field].get("names") or []
            joints = np.ravel([*listed.values()] if isinstance(listed, dict) else listed).tolist()
            for index in indices:
                name = f"`{field}` in episode {self.episodes[index]} of {self.path}"
                yield Log.of_rows(name, self._frames(self._rows[index], field), joints)

    def recordings(self, indices: Sequence[int]) -> Iterator[Recording]:
        for index in indices:
            name, row = f"Episode {self.episodes[index]} of {self.path}", self._rows[index]
            with self._reading():
                cameras = {camera: self._footage(name, row, camera) for camera in self._cameras}
            yield Recording(name, cameras)

    def _footage(self, name: str, row: dict[str, Any], camera: str) -> footage.Footage:
        if self._cameras[camera] == "image":
            return footage.Pictures(name, [cell["bytes"] for cell in self._frames(row, camera)])
        prefix = f"videos/{camera}"
        file = self._file("video_path", row, prefix, video_key=camera)
        if not self._shared:
            return footage.Video(file)
        start, end = (row[f"{prefix}/{side}_timestamp"] for side in ("from", "to"))
        rate = self._info["fps"]
        return footage.Stretch(file, start, min(row["length"], round((end - start) * rate)), rate)

    def _frames(self, row: dict[str, Any], column: str) -> list[Any]:
        """The episode's part of a column that has a row for each frame."""
        file = self._file("data_path", row, "data")
        table = self._column(file, *dict.fromkeys(["episode_index", column]))
        own = table["episode_index"].to_numpy() == row["episode_index"]
        return table[column].filter(own).to_pylist()

    def _file(self, template: str, row: dict[str, Any], prefix: str, **more: str) -> pathlib.Path:
        if self._shared:
            place = {name: row[f"{prefix}/{name}"] for name in ("chunk_index", "file_index")}
        else:
            index = row["episode_index"]
            chunk = index // self._info.get("chunks_size", 1000)
            place = {"episode_index": index, "episode_chunk": chunk}
        return self.path / self._info[template].format(**place, **more)

    @contextlib.contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"The files in {self.path / 'meta'} are damaged: {error!r}."
            ) from error
