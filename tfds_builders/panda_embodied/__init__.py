"""Importing this package registers `panda_embodied` with TFDS."""

from .panda_embodied_dataset_builder import Builder

__all__ = ["Builder"]
