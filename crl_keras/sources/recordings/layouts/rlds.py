"""RLDS datasets, as TFDS writes them.

The records are parsed directly. TFDS would import whichever modules `features.json` names.
"""

from __future__ import annotations

import functools
import json
import pathlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from crl_keras import runtime
from crl_keras.errors import InputError
from crl_keras.runtime import console
from crl_keras.sources.recordings import footage, names
from crl_keras.sources.recordings.layouts.base import Source
from crl_keras.sources.recordings.log import Log
from crl_keras.sources.recordings.recording import Recording

_PICTURE_MARKS = (b"\x89PNG", b"\xff\xd8\xff")


def _contents(feature: Any) -> Sequence[Any]:
    return getattr(feature, feature.WhichOneof("kind") or "bytes_list").value


def _is_camera(feature: Any) -> bool:
    return any(value.startswith(_PICTURE_MARKS) for value in feature.bytes_list.value[:1])


def _depths(file: pathlib.Path) -> Iterator[str]:
    """The image features that are not of bytes. TFDS packs each float into a PNG's four colours."""

    def within(node: Any, name: str) -> Iterator[str]:
        for key, inner in node.items() if isinstance(node, dict) else ():
            if key == "features":
                for part, feature in inner.items():
                    yield from within(feature, f"{name}/{part}".lstrip("/"))
            elif key == "image" and inner.get("dtype", "uint8") != "uint8":
                yield name
            else:
                yield from within(inner, name)

    try:
        yield from within(json.loads(file.read_bytes()), "")
    except (OSError, AttributeError, ValueError) as error:
        raise InputError(f"{file} is missing or damaged.") from error


class RLDS(Source):
    """An episode's name is its split and its number there, such as `train_0`."""

    def __init__(self, path: pathlib.Path) -> None:
        super().__init__(path)
        self.episodes, self._shards = [], []
        file = path / "dataset_info.json"
        try:
            info = json.loads(file.read_bytes())
            for split in info["splits"]:
                lengths = [int(length) for length in split["shardLengths"]]
                stem = f"{info['name']}-{split['name']}.tfrecord"
                for shard, length in enumerate(lengths):
                    self._shards.append((path / f"{stem}-{shard:05}-of-{len(lengths):05}", length))
                self.episodes += [f"{split['name']}_{index}" for index in range(sum(lengths))]
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"{file} is damaged: {error!r}.") from error
        first: Any = next(self._features([0]), {})
        steps = sorted((n for n in first if n.startswith("steps/")), key=names.natural)
        self._cameras = [name for name in steps if _is_camera(first[name])]
        pictures, depths = set(self._cameras), set(_depths(path / "features.json"))
        self._depths = [name for name in self._cameras if name in depths]
        self._cameras = [name for name in self._cameras if name not in depths]
        if not self._cameras:
            raise InputError(f"{path} is not RLDS with cameras: its steps hold no PNG or JPEG.")
        self.fields = sorted(set(first) - pictures)

    def notes(self) -> list[str]:
        return [f"{name} holds depth, not a picture, and was left out." for name in self._depths]

    def values(self, field: str, index: int) -> Sequence[object]:
        found = self._facts[index].get(field, ())
        return [v.decode(errors="replace") if isinstance(v, bytes) else v for v in found]

    def has_logs(self, field: str) -> bool:
        return any(f"/{field or 'action'}/" in f"/{name}/" for name in self.fields)

    def logs(self, field: str, indices: Sequence[int], quantity: str) -> Iterator[Log]:
        field = self._logged(field, quantity)
        for index, features in zip(indices, self._features(indices), strict=True):
            name = f"`{field}` in episode {self.episodes[index]} of {self.path}"
            steps, values = (_contents(features[key]) for key in (self._cameras[0], field))
            if not values or len(values) % len(steps):
                raise InputError(f"{name} has {len(values)} values for {len(steps)} steps.")
            yield Log.of_rows(name, np.reshape(values, (len(steps), -1)))

    def recordings(self, indices: Sequence[int]) -> Iterator[Recording]:
        for index, features in zip(indices, self._features(indices), strict=True):
            name = f"Episode {self.episodes[index]} of {self.path}"
            cameras: dict[str, footage.Footage] = {
                key.removeprefix("steps/").removeprefix("observation/"): footage.Pictures(
                    f"{key} in {name}", list(features[key].bytes_list.value)
                )
                for key in self._cameras
            }
            yield Recording(name, cameras)

    @functools.cached_property
    def _facts(self) -> list[dict[str, set[Any]]]:
        """For each episode, each field's least and greatest value, which show if it varies."""
        facts = []
        with console.progress("Listing", len(self.episodes), "episodes") as bar:
            for features in self._features(range(len(self.episodes))):
                columns = ((name, _contents(features[name])) for name in self.fields)
                facts.append({name: {min(found), max(found)} for name, found in columns if found})
                bar.update()
        return facts

    def _features(self, indices: Sequence[int]) -> Iterator[Any]:
        runtime.start()
        import tensorflow as tf

        wanted, end = set(indices), 0
        for shard, length in self._shards:
            start, end = end, end + length
            if wanted.isdisjoint(range(start, end)):
                continue
            try:
                records = tf.data.TFRecordDataset(str(shard)).as_numpy_iterator()
                for index in range(start, end):
                    record = next(records)
                    if index in wanted:
                        yield tf.train.Example.FromString(record).features.feature
            except (tf.errors.OpError, StopIteration) as error:
                raise InputError(f"{shard} is missing, cut short or damaged.") from error
