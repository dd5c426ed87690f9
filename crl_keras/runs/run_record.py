"""What `run.json` says of a run: how it was set, and which stages are finished."""

from __future__ import annotations

import dataclasses
import hashlib
from typing import Any

from crl_keras.data import schema
from crl_keras.settings import STAGES, VERSION, Settings

FORMAT_VERSION = 2


@dataclasses.dataclass
class Stage:
    """A finished stage. Two stages with one `recipe` are interchangeable.

    Attributes:
        files: The SHA-256 of each of its files, by name.
        seconds: Spent on training steps.
        findings: What it worked out about the data.
        timings: For each phase, its `steps`, their `seconds`, and the `input_seconds` of those.
    """

    recipe: str
    files: dict[str, str]
    seconds: float
    validation_losses: dict[str, dict[str, float]]
    findings: dict[str, Any]
    timings: dict[str, dict[str, float]] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class Record:
    """The contents of `run.json`."""

    flags: dict[str, Any]
    dataset: str
    data_dir: str
    metadata: schema.Metadata
    versions: dict[str, str]
    hardware: str
    stages: dict[str, Stage]
    finished: bool = False

    def to_json(self) -> dict[str, Any]:
        stored = {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)}
        return stored | {"metadata": self.metadata.to_json()}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Record:
        del stored["format_version"]
        stored["metadata"] = schema.Metadata.from_json(stored["metadata"])
        stored["stages"] = {name: Stage(**stage) for name, stage in stored["stages"].items()}
        return cls(**stored)


def recipe(settings: Settings, dataset: str, stage: str) -> str:
    """A digest of everything that decides a stage's weights. `dataset` is its identity."""
    last = STAGES.index(stage)
    phases = [phase for phase in settings.phases if STAGES.index(phase.stage) <= last]
    sizes = settings.networks
    if stage != "ae2":
        sizes = dataclasses.replace(
            sizes, latent_size=0, active_size="known", residuals="on", feature_scaling="none"
        )
    causes = (
        VERSION,
        settings.dataset,
        settings.data,
        dataset,
        settings.seed,
        settings.knowledge,
        sizes,
        phases,
        # A name and a version can be deleted and used again for other recordings.
        *([settings.checksum] if settings.ingested else []),
    )
    return hashlib.sha256(repr(causes).encode()).hexdigest()
