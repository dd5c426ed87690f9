"""Importing this package registers `panda_babbling` with TFDS."""

from .panda_babbling_dataset_builder import Builder

__all__ = ["Builder"]
