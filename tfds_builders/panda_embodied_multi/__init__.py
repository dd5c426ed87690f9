"""Importing this package registers `panda_embodied_multi` with TFDS."""

from .panda_embodied_multi_dataset_builder import Builder

__all__ = ["Builder"]
