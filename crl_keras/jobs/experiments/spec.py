"""What an experiment is made of. Nothing here imports TensorFlow."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Literal

from crl_keras.evaluation.faults import Fault


@dataclasses.dataclass(frozen=True)
class Model:
    """Something to train, under the command's preset and method.

    Attributes:
        flags: Those of `crl_keras.train`, without the dashes.
        scaled: Flags to multiply by a factor, where the right value depends on the preset.
        baseline: If given, a key of `workspace.BASELINES`, which is trained in place of the run.
        every_seed: Whether it takes all of the command's seeds, or the first alone.
    """

    flags: Mapping[str, object] = dataclasses.field(default_factory=dict)
    scaled: Mapping[str, float] = dataclasses.field(default_factory=dict)
    baseline: str = ""
    every_seed: bool = False


@dataclasses.dataclass(frozen=True)
class Row:
    """A row of a table, or a line of a figure.

    Attributes:
        label: Its name.
        model: What is measured.
        split: On which poses.
        fault: What is done to their images.
        turn: Degrees of yaw and pitch by which the first camera is moved. For kind `trust`.
        calibration_poses: The most labelled poses that calibration may use.
        paper: The row's name in `paper_values.csv`, if the paper has it.
        x: Its place on the horizontal axis, in a sweep.
    """

    label: str
    model: Model
    split: str = "test"
    fault: Fault = dataclasses.field(default_factory=Fault)
    turn: tuple[float, float] = (0, 0)
    calibration_poses: int | None = None
    paper: str = ""
    x: float | None = None


@dataclasses.dataclass(frozen=True)
class Experiment:
    """A table or a figure.

    Attributes:
        title: Says what it shows.
        kind: The function in `kinds.py` that measures and draws its rows.
        quantities: What that function reports of each row.
        note: What a reader should know of how it differs from the paper's.
        x_label: If given, the first quantity is also drawn against each row's `x`.
    """

    title: str
    kind: Literal[
        "errors",
        "scores",
        "curves",
        "scatter",
        "reconstructions",
        "interventions",
        "synthetic",
        "trust",
        "graph",
        "verdicts",
    ]
    rows: tuple[Row, ...]
    quantities: tuple[str, ...] = ()
    note: str = ""
    x_label: str = ""
