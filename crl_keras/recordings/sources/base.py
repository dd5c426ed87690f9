"""What `ingest` asks of a layout."""

from __future__ import annotations

import abc
import collections
import functools
import pathlib
import re
from collections.abc import Iterator, Sequence

from crl_keras.errors import InputError
from crl_keras.recordings import names
from crl_keras.recordings.recording import Recording


def _loose(name: str) -> str:
    """Spreadsheets turn 007 into 7, or 7.0."""
    match = re.fullmatch(r"0*([0-9]+)(?:[.,]0+)?", name.strip())
    return match[1] if match else names.key(name)


class Source(abc.ABC):
    """Episodes in one layout.

    Attributes:
        episodes: Their names.
        fields: The facts that the layout itself keeps about each.
        stills: Whether their frames have no order.
    """

    episodes: list[str]
    fields: Sequence[str] = ()
    stills = False

    def __init__(self, path: pathlib.Path) -> None:
        self.path = path

    @abc.abstractmethod
    def recordings(self, indices: Sequence[int]) -> Iterator[Recording]:
        """The episodes at these rising places in `episodes`."""

    def values(self, field: str, index: int) -> Sequence[object]:
        """Every value that one of the `fields` takes during an episode."""
        raise NotImplementedError

    def field(self, name: str) -> list[str]:
        """Each episode's value. The last part of a name such as `steps/task` is enough."""
        found = [f for f in self.fields if f == name] or [
            f for f in self.fields if f.casefold().endswith(f"/{name}".casefold())
        ]
        if len(found) != 1:
            raise InputError(
                f"{self.path} has no single field {name!r}. It has {names.some(self.fields, 40)}."
            )
        column = []
        for index, episode in enumerate(self.episodes):
            taken = {names.tidy(str(value)) for value in self.values(found[0], index)}
            if len(taken) > 1:
                raise InputError(
                    f"{self.path}: {name} takes {len(taken)} values in episode {episode}, and must "
                    "keep one throughout."
                )
            column.append(min(taken, default=""))
        return column

    def find(self, typed: str) -> int | None:
        """The place of the episode that `typed` names, if it names just one."""
        for spelling in (("", names.tidy(typed)), ("loose", _loose(typed))):
            if len(self._places.get(spelling, ())) == 1:
                return self._places[spelling][0]
        return None

    @functools.cached_property
    def _places(self) -> dict[tuple[str, str], list[int]]:
        places = collections.defaultdict(list)
        for index, name in enumerate(self.episodes):
            places["", names.tidy(name)].append(index)
            places["loose", _loose(name)].append(index)
        return places
