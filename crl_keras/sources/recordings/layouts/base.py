"""What `ingest` asks of a layout."""

from __future__ import annotations

import abc
import collections
import functools
import pathlib
from collections.abc import Iterator, Sequence

from crl_keras.errors import InputError
from crl_keras.sources.recordings import names
from crl_keras.sources.recordings.log import MEASURED, Log
from crl_keras.sources.recordings.recording import Recording

# The fields in which datasets keep the measured angles.
_STATES = ("joint_state", "joint_position", "joint_pos", "qpos", "observation.state", "state")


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

    def notes(self) -> list[str]:
        """What it holds that has not been used, and why."""
        return []

    def has_logs(self, field: str) -> bool:
        """Whether it keeps commands, in that `field` if the layout has fields."""
        return bool(self._matching(field or "action"))

    @abc.abstractmethod
    def logs(self, field: str, indices: Sequence[int], quantity: str) -> Iterator[Log]:
        """That `quantity` of `log.py`, for the episodes at these rising places in `episodes`.

        With no `field`, it is read from where the layout usually keeps it.
        """

    def _logged(self, field: str, quantity: str) -> str:
        """The field that `logs` is to read."""
        usual = _STATES if quantity == MEASURED else ["action"]
        return self._named(field or next((f for f in usual if self._matching(f)), usual[-1]))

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
        for spelling in (("", names.tidy(typed)), ("loose", names.loose(typed))):
            if len(self._places.get(spelling, ())) == 1:
                return self._places[spelling][0]
        return None

    @functools.cached_property
    def _places(self) -> dict[tuple[str, str], list[int]]:
        places = collections.defaultdict(list)
        for index, name in enumerate(self.episodes):
            places["", names.tidy(name)].append(index)
            places["loose", names.loose(name)].append(index)
        return places
