"""AE2's encoder at intervals through its training.

The curves of Figures 2 to 6 and 13 to 16 are scored from this once training is over, so no true
angle is ever in reach of a choice inside a run.
"""

from __future__ import annotations

import dataclasses
import json
import pathlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np


@dataclasses.dataclass
class Progress:
    """What a phase has done, over all the commands that worked on it.

    Attributes:
        seconds: Spent in its loop, of which `input_seconds` waiting for batches.
        validation: Each term's latest value on held-out batches.
        watches: At intervals, the step and the terms' values.
        snapshots: At each of those, the watched weights as one vector.
    """

    steps: int = 0
    seconds: float = 0.0
    input_seconds: float = 0.0
    validation: dict[str, float] = dataclasses.field(default_factory=dict)
    watches: list[tuple[int, dict[str, float]]] = dataclasses.field(default_factory=list)
    snapshots: list[np.ndarray] = dataclasses.field(default_factory=list)

    def timing(self) -> dict[str, float]:
        return {"steps": self.steps, "seconds": self.seconds, "input_seconds": self.input_seconds}


@dataclasses.dataclass
class History:
    """Each list has an entry for each snapshot. `steps` counts on from one phase to the next."""

    phases: list[str] = dataclasses.field(default_factory=list)
    steps: list[int] = dataclasses.field(default_factory=list)
    losses: list[dict[str, float]] = dataclasses.field(default_factory=list)
    weights: list[np.ndarray] = dataclasses.field(default_factory=list)

    def add(
        self,
        phase: str,
        watches: Sequence[tuple[int, dict[str, float]]],
        snapshots: Sequence[np.ndarray],
    ) -> None:
        """Appends a phase's snapshots, each with its step in that phase and its losses."""
        earlier = self.steps[-1] if self.steps else 0
        self.phases += [phase] * len(watches)
        self.steps += [earlier + step for step, _ in watches]
        self.losses += [losses for _, losses in watches]
        self.weights += snapshots

    def encoders(self, variables: Sequence[Any]) -> Iterator[list[np.ndarray]]:
        """Each snapshot's weights, in the shapes of `variables`."""
        ends = np.cumsum([np.prod(variable.shape) for variable in variables])
        for flat in self.weights:
            parts = np.split(flat, ends[:-1])
            yield [part.reshape(v.shape) for part, v in zip(parts, variables, strict=True)]

    def save(self, path: pathlib.Path) -> None:
        np.savez(path, log=json.dumps([self.phases, self.steps, self.losses]), weights=self.weights)

    @classmethod
    def load(cls, path: pathlib.Path) -> History:
        with np.load(path, allow_pickle=False) as stored:
            phases, steps, losses = json.loads(str(stored["log"]))
            return cls(phases, steps, losses, list(stored["weights"]))
