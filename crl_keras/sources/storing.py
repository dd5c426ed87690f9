"""Writes a user's records as the next version of a TFDS dataset."""

from __future__ import annotations

import contextlib
import io
import pathlib
import shutil
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from crl_keras import files, runtime
from crl_keras.data import ingested, schema
from crl_keras.errors import InputError


@contextlib.contextmanager
def aside(data_dir: files.Path, name: str) -> Iterator[pathlib.Path]:
    """Yields a scratch `NAME/VERSION`, and puts it in place whole, so a failure leaves nothing."""
    # It is made on the data folder's own disk, since video takes gigabytes.
    with (
        warnings.catch_warnings(action="ignore", category=UserWarning),
        files.scratch(data_dir if isinstance(data_dir, pathlib.Path) else None) as scratch,
    ):
        version = f"{max(ingested.versions(data_dir, name), default=0) + 1}.0.0"
        yield scratch / name / version
        with files.locked(data_dir / name):
            files.remove_leftovers(data_dir / name)
            if files.has_dataset(data_dir / name / version):
                raise InputError(f"Another command has just written {name}:{version}. Repeat this.")
            with files.replacing(data_dir / name / version) as placed:
                shutil.move(scratch / name / version, placed)


def write(
    folder: pathlib.Path,
    splits: Mapping[str, Iterable[dict[str, Any]]],
    metadata: Callable[[], schema.Metadata],
) -> None:
    """Writes the splits in turn. The `metadata` is asked for again once they are done."""
    runtime.start()
    import tensorflow_datasets as tfds

    from crl_keras.data import features, shards

    class Builder(tfds.core.dataset_builder.FileReaderBuilder, skip_registration=True):  # type: ignore[call-arg]
        VERSION = tfds.core.Version(folder.name)

        def _info(self) -> tfds.core.DatasetInfo:
            return tfds.core.DatasetInfo(
                builder=self,
                description="Recordings for crl-keras.",
                features=features.record(metadata()),
                metadata=tfds.core.MetadataDict(),
                disable_shuffling=True,
            )

        def _download_and_prepare(self, dl_manager: Any, download_config: Any = None) -> None:
            def written(split: str, found: Iterable[dict[str, Any]]) -> tfds.core.SplitInfo:
                template = self._get_filename_template(split)
                file = pathlib.Path(template.sharded_filepath(shard_index=0, num_shards=1))
                return shards.described(template, {file: shards.write_file(self.info, file, found)})

            self.info.set_splits(tfds.core.SplitDict([written(*s) for s in splits.items()]))
            self.info.metadata.update(metadata().to_json())

    Builder.name = folder.parent.name
    # TFDS announces a download, which never happens.
    with contextlib.redirect_stdout(io.StringIO()):
        Builder(data_dir=folder.parent.parent).download_and_prepare()
