"""Importing this package registers `panda_single_camera` with TFDS."""

from .panda_single_camera_dataset_builder import Builder

__all__ = ["Builder"]
