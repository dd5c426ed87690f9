"""What was done in each episode: its environment, and its direction or its side."""

from __future__ import annotations

import dataclasses
import math
import pathlib
from collections.abc import Callable, Mapping

from crl_keras.data import schema
from crl_keras.errors import InputError
from crl_keras.settings import designs
from crl_keras.sources.recordings import names, spreadsheet
from crl_keras.sources.recordings.layouts.base import Source

TABLE = "episodes.csv"
MOST_EPISODES = 10**6

# The values that each label may have. The first is that of an empty cell.
_ALLOWED = {"direction": (0, 1, -1), "side": (schema.UNPAIRED, 0, 1)}


@dataclasses.dataclass(frozen=True)
class Episode:
    """`index` is its place in the source; the rest are as in the schema's columns."""

    index: int
    name: str
    environment: int
    direction: int
    side: int


@dataclasses.dataclass(frozen=True)
class Experiment:
    design: designs.Design
    environments: tuple[str, ...]
    episodes: list[Episode]
    notes: list[str]


@dataclasses.dataclass(frozen=True)
class _Columns:
    """As text, for the episodes at `indices` of the source. `fault` blames one of those rows."""

    indices: list[int]
    text: dict[str, list[str]]
    fault: Callable[[int, str], InputError]


def _listed(source: Source, sheet: spreadsheet.Sheet) -> list[int]:
    """The place in the source of each row's episode."""
    indices = []
    for row, name in enumerate(sheet.text("episode")):
        index = source.find(name)
        if index is None:
            raise sheet.fault(row, f"{source.path} has no single episode named {name!r}.")
        indices.append(index)
    return indices


def _from_table(source: Source, path: pathlib.Path, fields: Mapping[str, str]) -> _Columns:
    sheet = spreadsheet.read(path, "episode", fields["environment"] or "environment")
    indices = _listed(source, sheet)
    text = {role: sheet.text(f or role) for role, f in fields.items() if f or sheet.has(role)}
    return _Columns(indices, text, sheet.fault)


def _from_fields(source: Source, fields: Mapping[str, str]) -> _Columns:
    text = {
        role: source.field(f or role) for role, f in fields.items() if f or role in source.fields
    }
    if "environment" not in text:
        raise InputError(
            f"Name the field of {source.path} that gives the environment with --environment, or a "
            f"table with --episodes. It has {names.some(source.fields, 40)}."
            if source.fields
            else f"{source.path} has no {TABLE}. Write one with the columns episode and "
            "environment, and put it there or name it with --episodes. Or give each episode a "
            "commands.csv."
        )

    def fault(row: int, cause: str) -> InputError:
        return InputError(f"{source.path}, episode {source.episodes[row]}: {cause}")

    return _Columns(list(range(len(source.episodes))), text, fault)


def _coded(columns: _Columns, role: str) -> list[int]:
    values, (empty, *others) = [], _ALLOWED[role]
    for row, cell in enumerate(columns.text.get(role, [""] * len(columns.indices))):
        try:
            value = spreadsheet.number(f"{cell}1" if cell in {"+", "-"} and not empty else cell)
            values.append(
                empty if math.isnan(value) else _ALLOWED[role][_ALLOWED[role].index(value)]
            )
        except ValueError as error:
            cause = f"{role} is {cell!r}, and must be {others[0]}, {others[1]} or empty."
            raise columns.fault(row, cause) from error
    return values


def _check_size(source: Source) -> None:
    if len(source.episodes) > MOST_EPISODES:
        raise InputError(f"{source.path} has more episodes than the limit, {MOST_EPISODES:,}.")


def free(source: Source, table: pathlib.Path | None) -> Experiment:
    """Episodes whose commands say what was done: all, or those that the `table` lists."""
    _check_size(source)
    indices = list(range(len(source.episodes)))
    if table:
        indices = sorted(set(_listed(source, spreadsheet.read(table, "episode", alone=True))))
    episodes = [Episode(i, source.episodes[i], 0, 0, schema.UNPAIRED) for i in indices]
    return Experiment(designs.LOGS, (schema.OBSERVATIONAL,), episodes, [])


def read(
    source: Source, table: pathlib.Path | None, fields: Mapping[str, str], named: str
) -> Experiment:
    """From a table, or else from the source's own fields.

    Args:
        source: The episodes.
        table: If None, the source's `episodes.csv`, if it has one.
        fields: For "environment", "direction" and "side", the field or column that gives it. An
            empty name stands for that word itself, if there is such a one.
        named: A design, or "auto".
    """
    _check_size(source)
    if table is None and source.path.is_dir():
        table = next((p for p in source.path.iterdir() if p.name.casefold() == TABLE), None)
    columns = _from_table(source, table, fields) if table else _from_fields(source, fields)
    directions, sides = _coded(columns, "direction"), _coded(columns, "side")
    implied = designs.UNPAIRED if source.stills else designs.EPISODES
    with_sides = max(sides) >= 0 and (source.stills or not any(directions))
    design = designs.DESIGNS.get(named, designs.PAIRS if with_sides else implied)

    spellings = {} if design.staged else {schema.OBSERVATIONAL: schema.OBSERVATIONAL}
    labels: dict[int, tuple[str, int, int]] = {}
    typed = columns.text["environment"]
    sided = {names.key(name) for name, side in zip(typed, sides, strict=True) if side >= 0}
    rows = zip(columns.indices, typed, directions, sides, strict=True)
    for row, (index, name, direction, side) in enumerate(rows):
        if design.sides == 2 and side < 0:
            if names.key(name) in sided - {schema.OBSERVATIONAL}:
                raise columns.fault(row, f"side is empty, and the other rows of {name} have one.")
            name = schema.OBSERVATIONAL
        if not name and not source.fields:
            raise columns.fault(row, "environment is empty.")
        name = spellings.setdefault(names.key(name), name or "unnamed")
        paired = design.sides == 2 and name != schema.OBSERVATIONAL
        label = (name, direction * design.staged, side if paired else schema.UNPAIRED)
        if labels.setdefault(index, label) != label:
            raise columns.fault(row, f"{source.episodes[index]} is listed twice, differently.")
    return _experiment(source, design, labels)


def _experiment(
    source: Source, design: designs.Design, labels: dict[int, tuple[str, int, int]]
) -> Experiment:
    notes = []
    unlisted = [name for index, name in enumerate(source.episodes) if index not in labels]
    if unlisted:
        notes.append(f"The table does not list {names.some(unlisted)}, so that was left out.")
    plain = {i for i, (name, _, _) in labels.items() if names.key(name) == schema.OBSERVATIONAL}
    if design.staged and plain:
        notes.append(f"{len(plain)} observational episodes were left out: video needs none.")
        labels = {index: label for index, label in labels.items() if index not in plain}
    found = sorted(
        {name for name, _, _ in labels.values()} - {schema.OBSERVATIONAL}, key=names.natural
    )
    if not 0 < len(found) <= schema.MOST_ENVIRONMENTS:
        raise InputError(
            f"There are {len(found)} environments besides `observational`, and there must be from "
            f"1 to {schema.MOST_ENVIRONMENTS}: usually one for each joint."
        )
    environments = (*[schema.OBSERVATIONAL] * (not design.staged), *found)
    if not (design.staged or design.sides or plain):
        # Any environment serves as the one that the others are compared with.
        reference, *others = found
        if not others:
            raise InputError("Stills need two environments or more, to compare with each other.")
        notes.append(f"No environment is named `observational`, so {reference} stands for it.")
        environments = (schema.OBSERVATIONAL, *others)
    number = {name: index for index, name in enumerate(environments)}
    episodes = [
        Episode(index, source.episodes[index], number.get(name, 0), direction, side)
        for index, (name, direction, side) in sorted(labels.items())
    ]
    return Experiment(design, environments, episodes, notes)
