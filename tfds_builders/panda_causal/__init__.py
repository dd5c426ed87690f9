"""Importing this package registers `panda_causal` with TFDS."""

from .panda_causal_dataset_builder import Builder

__all__ = ["Builder"]
