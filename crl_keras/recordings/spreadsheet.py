"""CSV files as spreadsheets save them, and text that a spreadsheet will not take for a formula."""

from __future__ import annotations

import contextlib
import csv
import dataclasses
import io
import itertools
import math
import pathlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

import bs4
import numpy as np

from crl_keras.errors import InputError
from crl_keras.recordings import names

MOST_BYTES = 200 * 10**6
# The header is looked for in this many rows.
_PREAMBLE = 50
_MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
_FORMULA = tuple("=+-@\t\r")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([,. '][0-9]{3})+")
_UNIT = re.compile(r"(.+?)(?:[ _/]+|\s*[(\[]|(?=°))(°|deg(?:rees?)?|rad(?:ians?)?)[)\]]?", re.I)
# No joint goes past the first in radians, and none stays within it in degrees.
_MOST_RADIANS, _LEAST_DEGREES = 7.0, 15.0
# Columns of a log that are not joints.
_OTHER = {"", "frame", "index", "unnamed: 0", "t", "time", "timestamp", "seconds", "episode"}
_OTHER |= {"time (s)", "time [s]", "time_s", "time_ms", "frame_index", "episode_index"}
_OTHER |= {"picture", "recording"}
UNITS = ("auto", "degrees", "radians")


def as_text(name: str) -> str:
    """A cell's contents, with the mark that keeps a spreadsheet from evaluating them."""
    return f"'{name}" if name.startswith(_FORMULA) else name


def _cell(text: str) -> str:
    text = names.tidy(text.replace("\N{BOM}", ""))
    return text[1:] if text.startswith("'") and text[1:].startswith(_FORMULA) else text


def number(text: str) -> float:
    """NaN for a missing value. A comma is a decimal mark, since no angle reaches a thousand."""
    if text.casefold() in _MISSING:
        return math.nan
    value = float(text.replace("\N{MINUS SIGN}", "-").replace(",", ".").removesuffix("°"))
    if not math.isfinite(value):
        raise ValueError(text)
    return value


def without_unit(column: str) -> tuple[str, str]:
    """`elbow (deg)` is `elbow` in "degrees". With no unit given, that is "auto"."""
    match = _UNIT.fullmatch(column)
    if not match:
        return column, "auto"
    return match[1].strip(), "radians" if match[2][0] in "rR" else "degrees"


@dataclasses.dataclass(frozen=True)
class Sheet:
    """The rows under a header. Columns are asked for by name, in any letter case and unit."""

    path: pathlib.Path
    header: list[str]
    rows: list[list[str]]
    lines: list[int]

    def fault(self, row: int, cause: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}: {cause}")

    def has(self, column: str) -> bool:
        return bool(_places(self.header, column))

    def text(self, column: str) -> list[str]:
        place = self._place(column)
        return [row[place] for row in self.rows]

    def is_numeric(self, column: str) -> bool:
        """Whether most of its cells, missing values aside, look like numbers."""
        cells = [cell for cell in self.text(column) if cell.casefold() not in _MISSING]
        numbers = sum(bool(re.fullmatch(r"\W?[0-9.,]+([eE]\W?[0-9]+)?\W*", c)) for c in cells)
        return 2 * numbers > len(cells)

    def joints(self) -> list[str]:
        """The columns of numbers that count neither frames nor time."""
        return [n for n in self.header if names.key(n) not in _OTHER and self.is_numeric(n)]

    def numbers(self, column: str) -> np.ndarray:
        values = np.empty(len(self.rows))
        for row, cell in enumerate(self.text(column)):
            try:
                values[row] = number(cell)
            except ValueError as error:
                raise self.fault(row, f"{column} is {cell!r}, which is not a number.") from error
        return values

    def counts(self, column: str) -> np.ndarray:
        """Whole numbers from 0. Among ones like 999, 1,000 and 1.000 are both a thousand."""
        cells = self.text(column)
        grouping = any(cell.isdigit() for cell in cells)
        values = np.empty(len(cells), np.int64)
        for row, cell in enumerate(cells):
            plain = re.sub("[^0-9]", "", cell) if grouping and _GROUPED.fullmatch(cell) else cell
            match = re.fullmatch(r"([0-9]{1,15})(?:[.,]0*)?", plain)
            if not match:
                raise self.fault(row, f"{column} is {cell!r}, and must be a whole number from 0.")
            values[row] = int(match[1])
        return values

    def radians(self, columns: Sequence[str], unit: str) -> np.ndarray:
        """(rows, columns) angles. Their `unit` is as given, as the header says, or by its size."""
        values = np.transpose([self.numbers(column) for column in columns])
        stated = [without_unit(self.header[self._place(column)])[1] for column in columns]
        if unit != "auto" and set(stated) - {unit, "auto"}:
            raise InputError(f"The header of {self.path} gives another unit than --unit={unit}.")
        unstated = np.equal(stated, "auto")
        if unit == "auto" and unstated.any():
            largest = np.nanmax(np.abs(values[:, unstated]), initial=0)
            if _MOST_RADIANS < largest < _LEAST_DEGREES:
                raise InputError(
                    f"The angles in {self.path} reach {largest:g}, which could be degrees or "
                    "radians. Say which with --unit."
                )
            unit = "degrees" if largest > _MOST_RADIANS else "radians"
        return np.where(np.where(unstated, unit, stated) == "degrees", np.radians(values), values)

    def check_one_unit(self, columns: Sequence[str]) -> None:
        """Fails if, of columns whose unit must be guessed, only some are as large as degrees."""
        headers = (self.header[self._place(column)] for column in columns)
        sizes = {
            name: np.nanmax(np.abs(self.numbers(name)), initial=0)
            for name in headers
            if without_unit(name)[1] == "auto"
        }
        small = [name for name, size in sizes.items() if 0 < size <= _MOST_RADIANS]
        large = [name for name, size in sizes.items() if size >= _LEAST_DEGREES]
        if small and large:
            raise InputError(
                f"In {self.path}, {names.some(small)} could be in radians and {names.some(large)} "
                "could not. Name the joints with --joints, or their unit with --unit."
            )

    def _place(self, column: str) -> int:
        places = _places(self.header, column)
        if len(places) != 1:
            raise InputError(
                f"{self.path} has {len(places) or 'no'} column{'s' * bool(places)} named "
                f"{column!r}. Its header is {names.some(self.header, 20)}."
            )
        return places[0]


def _places(header: Sequence[str], column: str) -> list[int]:
    wanted = names.key(without_unit(column)[0])
    return [
        place for place, name in enumerate(header) if names.key(without_unit(name)[0]) == wanted
    ]


def read(path: pathlib.Path, *required: str, alone: bool = False) -> Sheet:
    """The header is the first row that, split one way or another, has the `required` columns.

    It must have two columns or more, unless one may stand `alone`.
    """
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is larger than a table may be, {MOST_BYTES // 10**6} MB.")
    decoded = bs4.UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"])
    content = decoded.unicode_markup or ""
    if "\0" in content:
        raise InputError(f"{path} is not a text file. Save it as CSV.")
    for delimiter in ",;\t|":
        text = io.StringIO(content, newline=None)
        reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
        rows = ([_cell(cell) for cell in row] for row in reader)
        try:
            for header in itertools.islice(rows, _PREAMBLE):
                if (len(header) > 1 or alone) and all(_places(header, name) for name in required):
                    return _sheet(path, header, [(row, reader.line_num) for row in rows])
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}.") from error
    others = " and others" * (len(required) == 1 and not alone)
    raise InputError(
        f"{path} needs a header with the column{'s' * (len(required) > 1)} "
        f"{' and '.join(required)}{others}, separated by commas, semicolons or tabs."
    )


def _sheet(path: pathlib.Path, header: list[str], body: list[tuple[list[str], int]]) -> Sheet:
    body = [(row, line) for row, line in body if any(row) and row != header]
    if not body:
        raise InputError(f"{path} has no rows under its header.")
    for row, line in body:
        if any(row[len(header) :]):
            raise InputError(
                f"{path}, line {line}: it has more cells than the header. If commas are decimal "
                "marks, separate the cells with semicolons."
            )
        row.extend([""] * (len(header) - len(row)))
    return Sheet(path, header, [row for row, _ in body], [line for _, line in body])


@contextlib.contextmanager
def writing(
    path: pathlib.Path, header: Sequence[str]
) -> Iterator[Callable[[Iterable[Sequence[object]]], None]]:
    """Yields a function that appends rows to a new CSV file."""
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(as_text, header))
        yield writer.writerows
