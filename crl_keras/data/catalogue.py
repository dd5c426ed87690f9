"""Finds a dataset by name and settings, and builds it if it is missing."""

from __future__ import annotations

import contextlib
import importlib
import io
import pathlib

from crl_keras import folders
from crl_keras.data import builder, reading
from crl_keras.settings import DataSettings


def builder_class(name: str) -> type[builder.PandaBuilder]:
    return importlib.import_module(f"tfds_builders.{name}.{name}_dataset_builder").Builder


def identity(name: str, data: DataSettings) -> str:
    """`name/config/version`: the dataset's place in a data folder, unique to its contents."""
    cls = builder_class(name)
    return f"{name}/{cls.config_for(data).name}/{cls.VERSION}"


def ensure(
    name: str, data: DataSettings, data_dir: pathlib.Path, workers: int = 0
) -> reading.Dataset:
    """Opens the dataset, after building it if need be."""
    folder = data_dir / identity(name, data)
    if not folder.exists():
        folders.require_writable(folder, "data folder")
        cls = builder_class(name)
        made = cls(data_dir=data_dir, config=cls.config_for(data), workers=workers)
        # TFDS announces a download, which never happens.
        with contextlib.redirect_stdout(io.StringIO()):
            made.download_and_prepare()
    return reading.Dataset(folder)
