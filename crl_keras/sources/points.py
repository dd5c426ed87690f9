"""The arguments of `crl_keras.fit`, saved by NumPy, as a dataset that may hold its true latents."""

from __future__ import annotations

import dataclasses
import pathlib
import zlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from crl_keras import files
from crl_keras.data import arrays, schema
from crl_keras.errors import InputError
from crl_keras.runtime import console
from crl_keras.sources import storing
from crl_keras.sources.recordings import names
from crl_keras.sources.recordings.layouts import arrays as saved


def are_at(path: pathlib.Path) -> bool:
    """Whether it holds an array `x`, where a recording has `images`."""
    held = {name.casefold() for name in saved.listed(path)}
    return "x" in held and "images" not in held


def write(
    path: pathlib.Path, truth: str, data_dir: files.Path, name: str
) -> tuple[str, schema.Metadata]:
    """Returns `NAME:VERSION` and its description. `truth` names an array, or is empty."""
    if not (held := saved.listed(path)):
        raise InputError("--truth takes NumPy arrays. For other layouts, see `calibrate`.")
    found = {key.casefold(): array for key, array in saved.load(path).items()}
    if len(found) < len(held):
        raise InputError(f"{path} has arrays whose names differ only in letter case.")
    wanted = ["x" if "x" in found else "images", *[truth.casefold()] * bool(truth)]
    for key in set(wanted) - found.keys():
        raise InputError(f"{path} has no array `{key}`; it has {names.some(held, 20)}.")
    x, *true = (found.pop(key) for key in wanted)
    labels = {key: saved.plain(key, found.pop(key)) for key in arrays.LABELS if key in found}
    data = arrays.given(x, labels)
    if true:
        data.add_truth(*true)
    checksum = 0
    for column in (x, *labels.values()):
        checksum = zlib.crc32(np.ascontiguousarray(column).view(np.uint8), checksum)
    left = f"The array {names.some(found, 20)} was left out. If it holds true latents, use --truth."
    notes = (*data.metadata.notes, *[left] * bool(found))
    notes += (arrays.encoder(data.metadata.architecture, data.metadata),)
    metadata = dataclasses.replace(data.metadata, checksum=checksum, notes=notes)
    with (
        storing.aside(data_dir, name) as folder,
        console.progress("Ingesting", len(x), "rows") as bar,
    ):

        def records(split: str) -> Iterator[dict[str, Any]]:
            for record in data.stored(split):
                yield record
                bar.update(len(record["side"]))

        storing.write(folder, {split: records(split) for split in data.records}, lambda: metadata)
    return f"{name}:{folder.name}", metadata
