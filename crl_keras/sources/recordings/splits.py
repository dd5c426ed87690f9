"""Deals ingested records out to `train` and `validation`."""

from __future__ import annotations

import collections
import dataclasses
import math
import pickle
import zlib
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any

import numpy as np

from crl_keras.data import schema
from crl_keras.data.images import fingerprint
from crl_keras.errors import InputError
from crl_keras.sources.recordings import diagnosis, preview
from crl_keras.sources.recordings.records import Record

# One record in ten of each class is held out, up to this many.
_HELD_OUT = 100
# Of this many logged episodes or more, whole ones are held out. That is the stricter test.
_MANY_EPISODES = 20


class Splits:
    """Deals the records out as they come, and completes the metadata once it has seen them all.

    The held-out ones wait in the nameless file `spool`. `marks` has the fingerprints of the
    episodes whose frames were changed by registration.

    Attributes:
        shown: The first views of a few records from all along the data.
    """

    def __init__(
        self,
        metadata: schema.Metadata,
        joints: int,
        episodes: int,
        spool: IO[bytes],
        marks: Mapping[int, int],
    ) -> None:
        self.metadata, self._spool, self._held = metadata, spool, 0
        self._marks = marks
        self._whole = metadata.design.logged and episodes >= _MANY_EPISODES
        self._evidence = diagnosis.Evidence(metadata, joints)
        self.shown: list[np.ndarray] = []

    def train(self, made: Iterable[Record]) -> Iterator[dict[str, Any]]:
        counts: collections.Counter[tuple[int, int]] = collections.Counter()
        # The fingerprints of the logged episodes so far, and of those with records in `train`.
        episodes: dict[int, int] = {}
        trained: dict[int, int] = {}
        frames = checksum = 0
        # The latest is kept back, in case nothing else is held out.
        waiting: list[dict[str, Any]] = []
        was_held, stride = False, 1
        for record in made:
            self._evidence.add(record)
            index = record.episode.index
            if counts.total() % stride == 0:
                self.shown.append(self._first_views(record))
                if len(self.shown) == 2 * preview.VIEWS:
                    del self.shown[1::2]
                    stride *= 2
            kind = (record.episode.environment, record.episode.side)
            labels = repr(dataclasses.astuple(record.episode)[2:]).encode()
            for part in (record.columns["views"], labels, record.columns.get("commands", b"")):
                checksum = zlib.crc32(part, checksum)
            turn, place = divmod(counts[kind], 10)
            counts[kind] += 1
            if "commands" in record.columns and index not in episodes:
                episodes[index] = fingerprint(self._first_views(record))
            held = place == 1 and turn < _HELD_OUT
            if self._whole:
                held = len(episodes) % 10 == 2 and self._held < _HELD_OUT
            if "commands" in record.columns and held != was_held:
                # The frame before this record's first is in the other split.
                record.columns["commands"][0] = np.nan
            if was_held := held:
                self._hold(record.columns)
            else:
                if "commands" in record.columns and index not in trained:
                    trained[index] = self._marks.get(index, episodes[index])
                yield from waiting
                waiting, frames = [record.columns], frames + len(record)
        if counts.total() < 2:
            raise InputError(
                "There is only one short episode. Training needs two, or a longer command log."
            )
        if self._held:
            yield from waiting
        else:
            self._hold(*waiting)
        findings = self._evidence.findings()
        self.metadata = dataclasses.replace(
            self.metadata,
            problems=tuple(text for text, fatal in findings if fatal),
            notes=(*self.metadata.notes, *(text for text, fatal in findings if not fatal)),
            training_frames=frames,
            checksum=checksum,
            fingerprints=tuple(trained.values()),
        )

    def validation(self) -> Iterator[dict[str, Any]]:
        self._spool.seek(0)
        yield from (pickle.load(self._spool) for _ in range(self._held))

    def _hold(self, columns: dict[str, Any]) -> None:
        pickle.dump(columns, self._spool)
        self._held += 1

    def _first_views(self, record: Record) -> np.ndarray:
        shape = self.metadata.image_shape
        first = zlib.decompressobj().decompress(record.columns["views"], math.prod(shape))
        return np.frombuffer(first, np.uint8).reshape(shape)
