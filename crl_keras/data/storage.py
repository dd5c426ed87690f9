"""Tables of frames. A column too large for memory is kept in a scratch file and streamed."""

from __future__ import annotations

import contextlib
import copy
import math
import pathlib
import shutil
import tempfile
import threading
import weakref
import zipfile
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from isal import isal_zlib

from crl_keras.data.schema import Columns
from crl_keras.errors import InputError
from crl_keras.runtime import console

MOST_BYTES_IN_MEMORY = 2**27

# Each column is an array or a `DiskColumn`, with a row for each frame.
Table = dict[str, Any]


class DiskColumn:
    """Rows in a `file`, or else in a nameless one, which goes when the column or the process does.

    Rows are read one by one. With `np.memmap`, a column of 490 MB added all 490 MB to the process's
    resident memory, which would then grow with the data.
    """

    def __init__(
        self, shape: tuple[int, ...], dtype: np.dtype, file: pathlib.Path | None = None
    ) -> None:
        self.shape, self.dtype = shape, dtype
        self._row_bytes = math.prod(shape[1:]) * dtype.itemsize
        needed, folder = len(self) * self._row_bytes, tempfile.gettempdir()
        stored = file is not None and file.exists()
        if not stored and needed > (free := shutil.disk_usage(folder).free):
            raise InputError(
                f"Training needs {needed / 1e9:.1f} GB of scratch space, and {folder} has "
                f"{free / 1e9:.1f} GB. Set TMPDIR to a folder with more."
            )
        mode = "r+b" if stored else "w+b"
        self._file: Any = file.open(mode) if file else tempfile.TemporaryFile()  # noqa: SIM115
        self._seeking = threading.Lock()
        weakref.finalize(self, self._file.close)
        self._rows: np.ndarray | None = None
        self._owner: DiskColumn | None = None

    def __len__(self) -> int:
        return self.shape[0]

    def checksum(self) -> int:
        self._file.seek(0)
        found = 0
        while part := self._file.read(2**20):
            found = isal_zlib.crc32(part, found)
        return found

    def picked(self, rows: np.ndarray) -> DiskColumn:
        """A column of those rows, in the same file."""
        view = copy.copy(self)
        view.shape, view._rows, view._owner = (len(rows), *self.shape[1:]), self._stored(rows), self
        return view

    def _stored(self, rows: np.ndarray | slice) -> np.ndarray:
        if self._rows is not None:
            return self._rows[rows]
        return np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else rows

    def __getitem__(self, rows: np.ndarray | slice) -> np.ndarray:
        wanted = self._stored(rows).tolist()
        values = np.empty((len(wanted), *self.shape[1:]), self.dtype)
        with self._seeking:
            for row, buffer in zip(wanted, values.reshape(len(wanted), -1), strict=True):
                self._file.seek(row * self._row_bytes)
                self._file.readinto(buffer.data)
        return values

    def __setitem__(self, rows: np.ndarray, values: np.ndarray) -> None:
        for row, value in zip(rows.tolist(), values, strict=True):
            self._file.seek(row * self._row_bytes)
            self._file.write(value.tobytes())
        self._file.flush()


def select(table: Table, rows: np.ndarray) -> Table:
    """Those rows of a table. What was on disk stays there."""
    return {
        name: column.picked(rows) if isinstance(column, DiskColumn) else column[rows]
        for name, column in table.items()
    }


def collect(
    batches: Iterable[Columns],
    rows: np.ndarray,
    description: str,
    folder: pathlib.Path | None = None,
) -> Table:
    """Joins batches, putting the i-th example at `rows[i]`, without holding anything twice.

    Large columns get files in `folder`, which must be on the disk of TMPDIR.
    """
    table: Table = {}
    done = 0
    with console.progress(description, len(rows), "poses") as bar:
        for batch in batches:
            for name, column in batch.items():
                if name not in table:
                    shape, file = (len(rows), *column.shape[1:]), folder / name if folder else None
                    table[name] = (
                        np.empty(shape, column.dtype)
                        if len(rows) * column[0].nbytes <= MOST_BYTES_IN_MEMORY
                        else DiskColumn(shape, column.dtype, file)
                    )
                table[name][rows[done : done + len(column)]] = column
            done += len(column)
            bar.update(len(column))
    assert done == len(rows)
    return table


def kept(folder: pathlib.Path, recipe: str, collected: Callable[[pathlib.Path], Table]) -> Table:
    """The table that was last `collected` in `folder`, if it is whole and of the same `recipe`."""
    index = folder / "index.npz"
    damage = (OSError, EOFError, LookupError, RuntimeError, ValueError, zipfile.BadZipFile)
    with contextlib.suppress(*damage):
        stored = dict(np.load(index))
        if stored.pop("recipe") == recipe:
            for name, rows, checksum in stored.pop("large").tolist():
                shape = (int(rows), *stored[name].shape[1:])
                file = folder / pathlib.Path(name).name
                stored[name] = DiskColumn(shape, stored[name].dtype, file)
                if stored[name].checksum() != int(checksum):
                    break
            else:
                return stored
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    table = collected(folder)
    large = {name: c for name, c in table.items() if isinstance(c, DiskColumn)}
    held: Table = table | {n: np.empty((0, *c.shape[1:]), c.dtype) for n, c in large.items()}
    listed = [(name, len(c), c.checksum()) for name, c in large.items()]
    np.savez(index, recipe=recipe, large=np.array(listed, str), **held)
    return table
