"""Writes records as the shards of a TFDS split."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import tensorflow as tf
import tensorflow_datasets as tfds

from crl_keras import files


def write_file(
    info: tfds.core.DatasetInfo, file: files.Path, records: Iterable[dict[str, Any]]
) -> int:
    """Streams records to one shard, and counts them. TFDS's writer would hold them all."""
    count = 0

    def examples() -> Iterator[tuple[int, bytes]]:
        nonlocal count
        for record in records:
            yield count, info.features.serialize_example(record)
            count += 1

    with files.replacing(file) as scratch:
        try:
            adapter = tfds.core.file_adapters.ADAPTER_FOR_FORMAT[info.file_format]
            adapter.write_examples(scratch, examples())
        except tf.errors.OpError as error:
            cause = error.message.splitlines()[0].rpartition("; ")[2]
            raise OSError(f"Cannot write {file}: {cause}.") from error
    return count


def described(template: Any, lengths: Mapping[files.Path, int]) -> tfds.core.SplitInfo:
    """The split of that `template`, from the number of records in each of its shards."""
    return tfds.core.SplitInfo(
        name=template.split,
        shard_lengths=list(lengths.values()),
        num_bytes=sum(tf.io.gfile.stat(str(file)).length for file in lengths),
        filename_template=template,
    )
