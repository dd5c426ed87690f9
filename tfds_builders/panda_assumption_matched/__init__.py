"""Importing this package registers `panda_assumption_matched` with TFDS."""

from .panda_assumption_matched_dataset_builder import Builder

__all__ = ["Builder"]
