"""Reads any dataset of the common schema, as batches of frames."""

from __future__ import annotations

import json
from collections.abc import Generator, Sequence

import tensorflow as tf

from crl_keras import files
from crl_keras.data import features, schema
from crl_keras.data.schema import Columns
from crl_keras.errors import InputError

_BATCH_FRAMES = 128


class Dataset:
    """A built dataset's folder.

    The features come from our own schema and not from `features.json`, which names modules for TFDS
    to import.

    Attributes:
        metadata: Names the cameras, environments and joints.
        records: The number of records in each split.
    """

    def __init__(self, folder: files.Path) -> None:
        self.folder = folder
        try:
            self.metadata = schema.Metadata.from_json(self._json("metadata.json"))
            info = self._json(files.DATASET_MARK)
            self._names = {info["name"], info.get("configName"), info["version"]}
            self.records = {
                split["name"]: sum(map(int, split["shardLengths"])) for split in info["splits"]
            }
            self._shards = {
                split["name"]: [
                    folder / f"{info['name']}-{split['name']}.tfrecord-{shard:05}-of-{count:05}"
                    for count in [len(split["shardLengths"])]
                    for shard in range(count)
                ]
                for split in info["splits"]
            }
        except (KeyError, TypeError, ValueError) as error:
            cause = f"its description lacks {error}" if isinstance(error, KeyError) else error
            raise self._damaged(cause) from error

    def frames(self, split: str, columns: Sequence[str]) -> Generator[Columns]:
        """Yields the split's frames in order, in batches that hold only `columns`.

        Besides the schema's columns there is `record`, which counts the split's records.
        """
        every = features.record(self.metadata)
        wanted = type(every)({name: every[name] for name in columns if name != "record"})

        def parse(index: tf.Tensor, serialised: tf.Tensor) -> dict[str, tf.Tensor]:
            parsed = wanted.deserialize_example(serialised)
            record = tf.fill(tf.shape(next(iter(parsed.values())))[:1], index)
            return {name: parsed.get(name, record) for name in columns}

        batches = (
            self._serialised(split)
            .enumerate()
            .map(tf.autograph.experimental.do_not_convert(parse), num_parallel_calls=2)
            .rebatch(_BATCH_FRAMES)
            .prefetch(2)
        )
        try:
            yield from batches.as_numpy_iterator()
        except tf.errors.OpError as error:
            raise self._damaged(f"split {split} does not follow the schema") from error

    def read(self, split: str, columns: Sequence[str]) -> Columns:
        """Whole columns of a split."""
        return schema.joined(self.frames(split, columns))

    def is_at(self, identity: str) -> bool:
        """Whether it calls itself by every part of that `name/config/version`."""
        return self._names >= set(identity.split("/"))

    def verify(self) -> None:
        """Checks every record's checksum and every split's length, which takes about a second."""
        for split, expected in self.records.items():
            for shard in self._shards[split]:
                if not shard.is_file():
                    raise self._damaged(f"{shard.name} is missing")
            try:
                found = int(self._serialised(split).reduce(0, lambda count, _: count + 1))
            except tf.errors.OpError as error:
                raise self._damaged(f"a file of split {split} is corrupt or cut short") from error
            if found != expected:
                raise self._damaged(f"split {split} has {found} of its {expected} records")

    def _serialised(self, split: str) -> tf.data.Dataset:
        return tf.data.TFRecordDataset([str(shard) for shard in self._shards[split]])

    def _json(self, name: str) -> dict:
        try:
            return json.loads((self.folder / name).read_bytes())
        except (OSError, ValueError) as error:
            raise ValueError(f"{name} is missing or damaged") from error

    def _damaged(self, cause: object) -> InputError:
        return InputError(
            f"Cannot read the dataset {self.folder}: {cause}. Delete that folder. `train` builds a "
            "simulated dataset again, and `ingest` one of your own."
        )
