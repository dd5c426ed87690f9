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
from typing import TextIO

import numpy as np

from crl_keras.errors import InputError
from crl_keras.sources.recordings import names, units

MOST_BYTES = 200 * 10**6
# The header is looked for in this many rows.
_PREAMBLE = 50
_MISSING = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none"}
_FORMULA = tuple("=+-@\t\r")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([,. '][0-9]{3})+")
_MEASURE = re.compile(rf"(.*[0-9.,])\s*({units.ANY})", re.I)
_NUMBER = re.compile(
    rf"\W?[0-9.,]+(?:[\s'][0-9]{{3}}[0-9.,]*)*([eE]\W?[0-9]+)?\s*({units.ANY}|\W*)", re.I
)


def as_text(name: str) -> str:
    """A cell's contents, with the mark that keeps a spreadsheet from evaluating them."""
    return f"'{name}" if name.startswith(_FORMULA) else name


def _cell(text: str) -> str:
    text = names.tidy(text.replace("\N{BOM}", ""))
    return text[1:] if text.startswith("'") and text[1:].startswith(_FORMULA) else text


def number(text: str) -> float:
    """NaN for a missing value. A lone comma is a decimal mark."""
    if text.casefold() in _MISSING:
        return math.nan
    value = float(text.replace("\N{MINUS SIGN}", "-").replace(",", "."))
    if not math.isfinite(value):
        raise ValueError(text)
    return value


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
        return [_cell(row[place]) for row in self.rows]

    def only(self, rows: Iterable[int]) -> Sheet:
        kept = list(rows)
        lines = [self.lines[row] for row in kept]
        return Sheet(self.path, self.header, [self.rows[row] for row in kept], lines)

    def sample(self, column: str) -> list[str]:
        """Its first cells that are not missing."""
        place = self._place(column)
        cells = (_cell(row[place]) for row in self.rows if row[place])
        return list(itertools.islice((c for c in cells if c.casefold() not in _MISSING), 1000))

    def is_numeric(self, column: str) -> bool:
        """Whether most of its cells, missing values aside, look like numbers."""
        cells = self.sample(column)
        return 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) > len(cells)

    def numbers(self, column: str) -> np.ndarray:
        return self.measures(column)[0]

    def measures(self, column: str) -> tuple[np.ndarray, list[str]]:
        """Its numbers, and the unit that each one's cell or else the header names, or ""."""
        heading = units.split(self.header[self._place(column)])[1]
        values, stated = np.empty(len(self.rows)), [heading] * len(self.rows)
        cells = self.text(column)
        for row, cell in enumerate(cells):
            try:
                if not cell[-1:].isdigit() and (match := _MEASURE.fullmatch(cell)):
                    cell, stated[row] = match[1], units.named(match[2])
                values[row] = number(cell)
            except ValueError as error:
                raise self.fault(row, f"{column} is {cell!r}, which is not a number.") from error
            if heading and stated[row] != heading:
                raise self.fault(row, f"{cells[row]!r} has another unit than its header gives.")
        # Among whole numbers in the hundreds, such as an encoder's, 2,048 is not about 2.
        marked = [row for row, cell in enumerate(cells) if "," in cell or "." in cell]
        grouped = all(_GROUPED.fullmatch(cells[row].lstrip("-")) for row in marked)
        if (
            marked
            and grouped
            and (
                np.abs(values[marked]).max() < 100 <= np.nanmax(np.abs(values))
                or self._has_other_mark(cells[marked[0]])
            )
        ):
            cause = f"{column} is {cells[marked[0]]!r}, which could be thousands or decimals."
            raise self.fault(marked[0], f"{cause} Save it with no thousands separator.")
        return values, stated

    def _has_other_mark(self, cell: str) -> bool:
        """Whether the table shows that its decimal mark is not the one in this cell."""
        decimal = re.compile(rf"-?[0-9]*[{'.' if ',' in cell else ','}]([0-9]{{1,2}}|[0-9]{{4,}})")
        return any(decimal.fullmatch(other.strip()) for row in self.rows[:1000] for other in row)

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

    def _place(self, column: str) -> int:
        places = _places(self.header, column)
        if len(places) != 1:
            raise InputError(
                f"{self.path} has {len(places) or 'no'} column{'s' * bool(places)} named "
                f"{column!r}. Its header is {names.some(self.header, 20)}."
            )
        return places[0]


def _places(header: Sequence[str], column: str) -> list[int]:
    wanted = names.key(units.split(column)[0])
    return [place for place, name in enumerate(header) if names.key(units.split(name)[0]) == wanted]


def read(path: pathlib.Path, *required: str, alone: bool = False) -> Sheet:
    """The table whose header has the `required` columns, and others unless one may be `alone`."""

    def is_header(row: Sequence[str]) -> bool:
        return (len(row) > 1 or alone) and all(_places(row, name) for name in required)

    others = " and others" * (len(required) == 1 and not alone)
    wanted = f"the column{'s' * (len(required) > 1)} {' and '.join(required)}{others}"
    return find(path, is_header, wanted)


def find(path: pathlib.Path, is_header: Callable[[Sequence[str]], bool], wanted: str) -> Sheet:
    """The header is the first row that `is_header`, split one way or another, above data."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is larger than a table may be, {MOST_BYTES // 10**6} MB.")
    content = path.read_text("utf-8-sig", errors="replace")
    if "\0" in content or "\N{REPLACEMENT CHARACTER}" in content:
        raise InputError(f'{path} is not a text file in UTF-8. Save it as "CSV UTF-8".')
    for delimiter in ",;\t| ":
        text = io.StringIO(content, newline=None)
        reader = csv.reader(text, delimiter=delimiter, skipinitialspace=True)
        try:
            for row in itertools.islice(reader, _PREAMBLE):
                # NumPy's `savetxt` puts a # before the header.
                header = [_cell(cell) for cell in row[row[:1] == ["#"] :]]
                header[:1] = [name.removeprefix("#").strip() for name in header[:1]]
                if is_header(header):
                    body = [(row, reader.line_num) for row in reader if "".join(row).strip()]
                    # A title can look like a header.
                    while body and is_header(below := [_cell(cell) for cell in body[0][0]]):
                        header, body = below, body[1:]
                    return _sheet(path, header, [each for each in body if each[0] != row])
        except csv.Error as error:
            raise InputError(f"{path}, line {reader.line_num}: {error}.") from error
    raise InputError(
        f"{path} needs a header with {wanted}, separated by commas, semicolons, tabs or spaces."
    )


def _sheet(path: pathlib.Path, header: list[str], body: list[tuple[list[str], int]]) -> Sheet:
    if not body:
        raise InputError(f"{path} has no rows under its header.")
    for row, line in body:
        if "".join(row[len(header) :]).strip():
            raise InputError(
                f"{path}, line {line}: it has more cells than the header. If commas are decimal "
                "marks, separate the cells with semicolons."
            )
        row.extend([""] * (len(header) - len(row)))
    return Sheet(path, header, [row for row, _ in body], [line for _, line in body])


@contextlib.contextmanager
def writing(
    target: pathlib.Path | TextIO, header: Sequence[str]
) -> Iterator[Callable[[Iterable[Sequence[object]]], None]]:
    """Yields a function that appends rows to a new CSV file, or to a stream, at once."""
    with contextlib.ExitStack() as stack:
        if isinstance(target, pathlib.Path):
            target.parent.mkdir(parents=True, exist_ok=True)
            target = stack.enter_context(target.open("w", encoding="utf-8", newline=""))
        file, writer = target, csv.writer(target, lineterminator="\n")
        writer.writerow(map(as_text, header))

        def write(rows: Iterable[Sequence[object]]) -> None:
            writer.writerows(rows)
            file.flush()

        yield write
