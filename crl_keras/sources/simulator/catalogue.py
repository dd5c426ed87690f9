"""Finds a dataset by name and settings, and builds it if it is missing."""

from __future__ import annotations

import contextlib
import importlib
import io

import tensorflow_datasets as tfds

from crl_keras import files
from crl_keras.data import reading
from crl_keras.files.remote import RemotePath
from crl_keras.settings import DataSettings, Placement
from crl_keras.sources.simulator import beam, builder, installed


def builder_class(name: str) -> type[builder.PandaBuilder]:
    return importlib.import_module(f"tfds_builders.{name}.{name}_dataset_builder").Builder


def identity(name: str, data: DataSettings) -> str:
    """`name/config/version`: the dataset's place in a data folder, unique to its contents."""
    cls = builder_class(name)
    return f"{name}/{cls.config_for(data).name}/{cls.VERSION}"


def ensure(name: str, data: DataSettings, placement: Placement) -> reading.Dataset:
    """Opens the dataset, after building it if need be."""
    data_dir, place = files.data_folder(placement.data_dir), identity(name, data)
    folder = data_dir / place
    if not files.has_dataset(folder):
        installed.require()
        files.require_writable(folder.parent, "data folder")
        # Beam's workers write to the data folder themselves.
        if isinstance(folder, RemotePath) and not placement.beam_pipeline_options:
            with files.scratch() as scratch:
                _build(name, data, str(scratch), placement)
                files.upload(scratch / place, folder)
        else:
            _build(name, data, str(data_dir), placement)
    return reading.Dataset(folder)


def _build(name: str, data: DataSettings, data_dir: str, placement: Placement) -> None:
    cls, config = builder_class(name), tfds.download.DownloadConfig()
    if placement.beam_pipeline_options:
        config.beam_options = beam.options(placement.beam_pipeline_options)
    made = cls(data_dir=data_dir, config=cls.config_for(data), workers=placement.workers)
    # TFDS announces a download, which never happens.
    with contextlib.redirect_stdout(io.StringIO()):
        made.download_and_prepare(download_config=config)
