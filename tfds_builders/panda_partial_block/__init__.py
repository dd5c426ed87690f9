"""Importing this package registers `panda_partial_block` with TFDS."""

from .panda_partial_block_dataset_builder import Builder

__all__ = ["Builder"]
