"""Tables of frames. A column too large for memory is kept in a scratch file and streamed."""

from __future__ import annotations

import copy
import math
import shutil
import tempfile
import threading
import weakref
from collections.abc import Iterable
from typing import Any

import numpy as np

from crl_keras.data.schema import Columns
from crl_keras.errors import InputError
from crl_keras.runtime import console

MOST_BYTES_IN_MEMORY = 2**27

# Each column is an array or a `DiskColumn`, with a row for each frame.
Table = dict[str, Any]


class DiskColumn:
    """Rows in a nameless file, which goes when the column or the process does.

    Rows are read one by one. With `np.memmap`, a column of 490 MB added all 490 MB to the process's
    resident memory, which would then grow with the data.
    """

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.shape, self.dtype = shape, dtype
        self._row_bytes = math.prod(shape[1:]) * dtype.itemsize
        needed, folder = len(self) * self._row_bytes, tempfile.gettempdir()
        if needed > (free := shutil.disk_usage(folder).free):
            raise InputError(
                f"Training needs {needed / 1e9:.1f} GB of scratch space, and {folder} has "
                f"{free / 1e9:.1f} GB. Set TMPDIR to a folder with more."
            )
        self._file, self._seeking = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._rows: np.ndarray | None = None
        self._owner: DiskColumn | None = None

    def __len__(self) -> int:
        return self.shape[0]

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


def collect(batches: Iterable[Columns], rows: np.ndarray, description: str) -> Table:
    """Joins batches, putting the i-th example at `rows[i]`, without holding anything twice."""
    table: Table = {}
    done = 0
    with console.progress(description, len(rows), "poses") as bar:
        for batch in batches:
            for name, column in batch.items():
                if name not in table:
                    small = len(rows) * column[0].nbytes <= MOST_BYTES_IN_MEMORY
                    make = np.empty if small else DiskColumn
                    table[name] = make((len(rows), *column.shape[1:]), column.dtype)
                table[name][rows[done : done + len(column)]] = column
            done += len(column)
            bar.update(len(column))
    assert done == len(rows)
    return table
