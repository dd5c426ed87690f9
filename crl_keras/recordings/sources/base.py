"""What `ingest` asks of a layout."""

from __future__ import annotations

import abc
import collections
import dataclasses
import functools
import pathlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from crl_keras.errors import InputError
from crl_keras.recordings import names
from crl_keras.recordings.recording import Recording


def _loose(name: str) -> str:
    """Spreadsheets turn 007 into 7, or 7.0."""
    match = re.fullmatch(r"0*([0-9]+)(?:[.,]0+)?", name.strip())
    return match[1] if match else names.key(name)


@dataclasses.dataclass(frozen=True)
class Log:
    """An episode's commands as logged: `values` (frames, joints), from the frame `first` on."""

    name: str
    joints: list[str]
    values: np.ndarray
    first: int = 0

    @classmethod
    def of_rows(cls, name: str, rows: Any, joints: Sequence[str] = ()) -> Log:
        """From an array's rows. Columns with no names are called joint_0, joint_1 and so on."""
        try:
            values = np.asarray(rows, float).reshape(len(rows), -1)
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} must hold a number for each joint and frame.") from error
        count = values.shape[1]
        named = len(set(joints)) == len(joints) == count
        return cls(name, list(joints) if named else [f"joint_{n}" for n in range(count)], values)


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

    def has_logs(self, field: str) -> bool:
        """Whether it keeps commands, in that `field` if the layout has fields."""
        return bool(self._matching(field))

    @abc.abstractmethod
    def logs(self, field: str, indices: Sequence[int]) -> Iterator[Log]:
        """The commands of the episodes at these rising places in `episodes`."""

    def _matching(self, name: str) -> list[str]:
        """The last part of a name such as `steps/task` is enough."""
        return [f for f in self.fields if f == name] or [
            f for f in self.fields if f.casefold().endswith(f"/{name}".casefold())
        ]

    def _named(self, name: str) -> str:
        if len(found := self._matching(name)) != 1:
            raise InputError(
                f"{self.path} has no single field {name!r}. It has {names.some(self.fields, 40)}."
            )
        return found[0]

    def field(self, name: str) -> list[str]:
        """Each episode's value."""
        field, column = self._named(name), []
        for index, episode in enumerate(self.episodes):
            taken = {names.tidy(str(value)) for value in self.values(field, index)}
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
