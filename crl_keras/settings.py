"""Everything that can be set, as frozen dataclasses. Each field is the flag of the same name.

The defaults here are the bottom layer; `command_line` lays the files in `flags/` over them.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from crl_keras.errors import InputError

# The pipeline of Figure 1. A stage is named after the network that it trains.
STAGES = ("ae1", "ldr", "ae2")

# Each phase, with its stage. A method lists the phases that it runs, and their terms.
PHASES = {"ae1": "ae1", "ldr": "ldr", "warm_start": "ae2", "ae2": "ae2"}

# Each loss term, with its stage and meaning. `training/terms.py` has a function of each name.
TERMS = {
    "image_reconstruction": ("ae1", "AE1's squared pixel error"),
    "environment": ("ae1", "the cross-entropy of AE1's environment head"),
    "side": ("ae1", "that head's cross-entropy between the sides of a pair"),
    "log_ratio": ("ldr", "the LDR's cross-entropy between the sides of a pair"),
    "head_match": ("ldr", "the LDR's distance from the logits of AE1's head"),
    "encoder_fit": ("ae2", "the distance of AE2's latent from the LDR's logits"),
    "decoder_fit": ("ae2", "the error of AE2's decoder when it is given the LDR's logits"),
    "feature_reconstruction": ("ae2", "the reconstruction loss of Eq. 9"),
    "sparsity": ("ae2", "the sparsity loss of Eq. 9, lambda"),
    "logit_reconstruction": ("ae2", "the change in the LDR's logits after a pass through AE2"),
}

# The terms that make `--method=paper` what its name says.
_PAPER_TERMS = {"image_reconstruction", "log_ratio", "feature_reconstruction", "sparsity"}


def _flag(default: Any, doc: str, **limits: Any) -> Any:
    """A field. `limits` may hold `low` and `high` (both inclusive), or `choices`."""
    return dataclasses.field(default=default, metadata={"doc": doc, **limits})


@dataclasses.dataclass(frozen=True)
class DataSettings:
    """What decides a dataset's contents, besides its regime."""

    anchors: int = _flag(10_000, "Training anchors.", low=1, high=200_000)
    validation_anchors: int = _flag(500, "Validation anchors.", low=2, high=20_000)
    test_poses: int = _flag(1000, "Poses in `calibration` and each test split.", low=4, high=10_000)
    renderer: str = _flag("fast", "Draws `train` and `validation`.", choices=("fast", "panda_gym"))
    data_seed: int = _flag(0, "Seeds the poses.", low=0, high=2**31 - 1)


@dataclasses.dataclass(frozen=True)
class NetworkSettings:
    """The three networks. `paper` has the fixed sizes of Tables 15 to 17."""

    architecture: str = _flag("compact", "The networks.", choices=("compact", "paper"))
    cells: int = _flag(24, "Compact AE1: 8 x 8 cells read from each view.", low=8, high=256)
    cell_width: int = _flag(64, "Compact AE1: width of the cell network.", low=4, high=1024)
    width: int = _flag(128, "Compact networks: width of other hidden layers.", low=4, high=2048)
    features: int = _flag(64, "Compact AE1: size of the features Y.", low=4, high=1024)
    latent_size: int = _flag(0, "d_b; 0 is one for each intervened joint.", low=0, high=256)


@dataclasses.dataclass(frozen=True)
class Schedule:
    """How one phase is optimised. Its flags start with the phase's name: `--ae1_steps`."""

    terms: tuple[str, ...] = _flag((), "Loss terms.")
    steps: int = _flag(1000, "Optimiser steps.", low=1, high=10**8)
    batch_size: int = _flag(
        256, "Images (ae1), poses for each pair (ldr) or poses (others) a step.", low=2, high=65_536
    )
    micro_batch: int = _flag(0, "Most poses in a replica's memory at once; 0 is all.", low=0)
    optimizer: str = _flag("adam", "The optimiser.", choices=("adam", "muon"))
    learning_rate: float = _flag(1e-3, "Peak learning rate.", low=1e-12)
    decay: str = _flag("cosine", "The learning rate's course.", choices=("cosine", "constant"))
    weight_decay: float = _flag(0.0, "Decoupled weight decay of the kernels.", low=0.0)


@dataclasses.dataclass(frozen=True)
class Phase:
    """Training one network on a weighted sum of terms."""

    name: str
    schedule: Schedule
    weights: Mapping[str, float]

    @property
    def stage(self) -> str:
        return PHASES[self.name]

    def __post_init__(self) -> None:
        allowed = [term for term, (stage, _) in TERMS.items() if stage == self.stage]
        if not self.weights or not set(self.weights) <= set(allowed):
            raise InputError(
                f"--{self.name}_terms={','.join(self.weights)} must list some of "
                f"{', '.join(allowed)}."
            )
        if not any(self.weights.values()):
            raise InputError(f"Every term of phase {self.name} has weight 0, so it cannot learn.")
        if "sparsity" in self.weights and self.schedule.micro_batch:
            raise InputError(
                f"--{self.name}_micro_batch must be 0: Eq. 9 squares a mean over the whole batch."
            )


@dataclasses.dataclass(frozen=True)
class Placement:
    """Where a run happens. None of this changes what it learns."""

    data_dir: str = _flag("", "Holds the datasets. Default: TFDS's folder.")
    model_dir: str = _flag("", "The run folder. Default: under runs/, named after the settings.")
    reuse_from: str = _flag("", "A run whose stages are copied wherever their settings match.")
    strategy: str = _flag("auto", "For tf.distribute.", choices=("auto", "single", "mirrored"))
    workers: int = _flag(0, "Processes that render data; 0 is one a core.", low=0, high=256)


@dataclasses.dataclass(frozen=True)
class Settings:
    """One run.

    Attributes:
        flags: Every flag but the `placement`, resolved. Equal flags give equal runs.
    """

    regime: str
    preset: str
    method: str
    dataset: str
    seed: int
    data: DataSettings
    networks: NetworkSettings
    phases: tuple[Phase, ...]
    placement: Placement
    flags: Mapping[str, Any]

    @property
    def terms(self) -> set[str]:
        return {term for phase in self.phases for term in phase.weights}

    @property
    def has_head(self) -> bool:
        return bool(self.terms & {"environment", "side"})

    def __post_init__(self) -> None:
        if self.method == "paper" and self.terms != _PAPER_TERMS:
            raise InputError(
                "--method=paper has exactly the paper's terms: "
                f"{', '.join(sorted(_PAPER_TERMS))}. Use --method=guided to change them."
            )
        if "head_match" in self.terms and not self.has_head:
            raise InputError("The term head_match needs a head: add environment to --ae1_terms.")
        for name, value in self.flags.items():
            if isinstance(value, float) and not math.isfinite(value):
                raise InputError(f"--{name} must be a finite number; got {value}.")
