"""Importing this package registers `panda_urdf` with TFDS."""

from .panda_urdf_dataset_builder import Builder

__all__ = ["Builder"]
