"""Names as people type them and file systems keep them."""

from __future__ import annotations

import pathlib
import re
import unicodedata
from collections.abc import Iterable

_SYSTEM_FOLDERS = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "lost+found"}


def tidy(name: str) -> str:
    """With single spaces, and accents composed: macOS keeps them apart from their letters."""
    return " ".join(unicodedata.normalize("NFC", name).split())


def key(name: str) -> str:
    """Equal for two spellings of one name."""
    return tidy(name).casefold()


def loose(name: str) -> str:
    """Equal for 007, 7 and 7.0 too, as spreadsheets turn one into another."""
    match = re.fullmatch(r"0*([0-9]+)(?:[.,]0+)?", name.strip())
    return match[1] if match else key(name)


def natural(name: str) -> list[str | int]:
    """Sorts `frame2` before `frame10`."""
    parts = re.split("([0-9]+)", key(name))
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def entries(folder: pathlib.Path) -> list[pathlib.Path]:
    """A folder's contents in natural order, less what operating systems leave there."""
    found = (
        path
        for path in folder.iterdir()
        if not path.name.startswith(".") and path.name.casefold() not in _SYSTEM_FOLDERS
    )
    return sorted(found, key=lambda path: (natural(path.stem), path.name))


def some(names: Iterable[str], most: int = 5) -> str:
    """For a message: the first few, and how many more there are."""
    every = list(names)
    return ", ".join(every[:most]) + (f" and {len(every) - most} more" if every[most:] else "")
