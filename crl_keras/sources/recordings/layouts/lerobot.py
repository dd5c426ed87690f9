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
from crl_keras.sources.recordings import footage
from crl_keras.sources.recordings.clocks import SLACK, Clock
from crl_keras.sources.recordings.exported import parquet
from crl_keras.sources.recordings.layouts.base import Source
from crl_keras.sources.recordings.log import Log
from crl_keras.sources.recordings.recording import Recording

_PLACE = ("chunk_index", "file_index")


class LeRobot(Source):
    """The episodes come from their own table, since the totals in `info.json` can be wrong."""

    def __init__(self, path: pathlib.Path) -> None:
        super().__init__(path)
        self._column = functools.lru_cache(maxsize=4)(parquet)
        self._clock = functools.lru_cache(maxsize=16)(footage.Video.clock)
        with self._reading():
            self._info = json.loads((path / "meta/info.json").read_bytes())
            version = self._info["codebase_version"]
            if version not in {"v2.0", "v2.1", "v3.0"}:
                raise InputError(f"{path} is LeRobot {version}; v2.0, v2.1 and v3.0 can be read.")
            self._shared = version == "v3.0"
            if self._shared:
                files = sorted(path.glob("meta/episodes/*/[!.]*.parquet"))
                rows = [row for file in files for row in parquet(file).to_pylist()]
            else:
                lines = (path / "meta/episodes.jsonl").read_bytes().splitlines()
                rows = [json.loads(line) for line in lines if line.strip()]
            self._rows = sorted(rows, key=lambda row: row["episode_index"])
            features = self._info["features"]
            kinds = {name: found["dtype"] for name, found in features.items()}
            self._depths = [
                name
                for name, found in features.items()
                if (found.get("info") or found.get("video_info") or {}).get("video.is_depth_map")
            ]
        kinds = {name: kind for name, kind in kinds.items() if name not in self._depths}
        self._cameras = {name: kind for name, kind in kinds.items() if kind in {"video", "image"}}
        if not (self._cameras and rows):
            raise InputError(f"{path} has no {'cameras' if rows else 'episodes'}.")
        self.episodes = [str(row["episode_index"]) for row in self._rows]
        every = dict.fromkeys([*kinds, *self._rows[0], "task"])
        self.fields = [name for name in every if name not in self._cameras and "/" not in name]

    def notes(self) -> list[str]:
        return [f"{name} holds depth, not a picture, and was left out." for name in self._depths]

    def values(self, field: str, index: int) -> Sequence[object]:
        row = self._rows[index]
        with self._reading():
            if field == "task":
                listed = row.get("tasks") or row.get("task")
                return np.ravel(listed or self._tasks_of(row)).tolist()
            return np.ravel(row[field] if field in row else self._frames(row, field)).tolist()

    def logs(self, field: str, indices: Sequence[int], quantity: str) -> Iterator[Log]:
        field = self._logged(field, quantity)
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
        clock, rate = self._clock(footage.Video(file)), self._info["fps"]
        rows = self._frame_numbers(row)
        if not self._shared:
            if len(clock) == len(rows) or 0 < rows[-1] + 1 - len(clock) <= SLACK:
                return footage.Video(file)
            if len(clock) <= rows[-1]:
                raise InputError(f"{file} has {len(clock)} frames for {rows[-1] + 1} rows.")
            return footage.Stretch(file, 0, rows, rate)
        start, end = self._offsets(row, prefix)
        self._check_offsets(name, row, prefix, file, clock)
        return footage.Stretch(file, start, rows[rows < round((end - start) * rate)], rate)

    def _offsets(self, row: dict[str, Any], prefix: str) -> tuple[float, float]:
        return row[f"{prefix}/from_timestamp"], row[f"{prefix}/to_timestamp"]

    def _check_offsets(
        self, name: str, row: dict[str, Any], prefix: str, file: pathlib.Path, clock: Clock
    ) -> None:
        """Merging and splitting datasets is known to leave these wrong."""
        (start, end), slack = self._offsets(row, prefix), (SLACK + 0.5) / self._info["fps"]
        place, cause = self.find(str(row["episode_index"])) or 0, ""
        for other in self._rows[max(place - 1, 0) : place + 2]:
            first, last = self._offsets(other, prefix)
            same = all(other[f"{prefix}/{n}"] == row[f"{prefix}/{n}"] for n in _PLACE)
            if same and other is not row and min(end, last) - max(start, first) > slack:
                cause = f"episode {other['episode_index']} is said to lie there too"
        if end > clock.ticks[-1] + slack:
            cause = f"that video ends at {clock.ticks[-1]:.2f} s"
        if end - start < row["length"] / self._info["fps"] - slack:
            cause = f"its {row['length']} rows last longer"
        if cause:
            raise InputError(
                f"{name} has the offsets {start:.2f} to {end:.2f} s in {file}, but {cause}. The "
                "timestamps in meta/episodes are wrong, as they can be after a merge."
            )

    def _frame_numbers(self, row: dict[str, Any]) -> np.ndarray:
        """Each row's frame, from the episode's start. Rows that were deleted leave theirs out."""
        table = self._table(row, "timestamp")
        if "timestamp" in table.column_names:
            places = np.ravel(table["timestamp"].to_pylist()) * self._info["fps"]
            whole = places.round().astype(int)
            rising = 0 <= whole[0] < len(whole) and (np.diff(whole) > 0).all()
            if rising and np.abs(places - whole).max() < 0.25:
                return whole
        return np.arange(len(table))

    def _tasks_of(self, row: dict[str, Any]) -> list[str]:
        """Their texts if the dataset lists them, and otherwise their numbers."""
        numbers = np.unique(self._frames(row, "task_index")).tolist()
        return [self._tasks.get(number, str(number)) for number in numbers]

    @functools.cached_property
    def _tasks(self) -> dict[int, str]:
        listed = []
        if (file := self.path / "meta/tasks.parquet").exists():
            listed = parquet(file).to_pylist()
        elif (file := self.path / "meta/tasks.jsonl").exists():
            listed = [json.loads(line) for line in file.read_bytes().splitlines() if line.strip()]
        return {t["task_index"]: t.get("task") or t["__index_level_0__"] for t in listed}

    def _frames(self, row: dict[str, Any], column: str) -> list[Any]:
        """The episode's part of a column that has a row for each frame."""
        return self._table(row, column)[column].to_pylist()

    def _table(self, row: dict[str, Any], column: str) -> Any:
        file, episode = self._file("data_path", row, "data"), row["episode_index"]
        if self._shared:
            # The file that the table of episodes names may be stale.
            file = self._holders.get(episode, file)
        table = self._column(file, "episode_index", column)
        own = table.filter(table["episode_index"].to_numpy() == episode)
        if not len(own):
            raise InputError(f"No file in {self.path / 'data'} has rows of episode {episode}.")
        return own

    @functools.cached_property
    def _holders(self) -> dict[int, pathlib.Path]:
        """The data file of each episode."""
        return {
            episode: file
            for file in sorted(self.path.glob("data/**/[!.]*.parquet"))
            for episode in np.unique(parquet(file, "episode_index")["episode_index"].to_numpy())
        }

    def _file(self, template: str, row: dict[str, Any], prefix: str, **more: str) -> pathlib.Path:
        if self._shared:
            place = {name: row[f"{prefix}/{name}"] for name in _PLACE}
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
