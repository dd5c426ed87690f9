"""Everything that can be set, as frozen dataclasses. Each field is the flag of the same name.

The defaults here are the bottom layer; `flag_files` lays the files in `flags/` over them.
"""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Mapping
from typing import Any

from crl_keras.errors import InputError

VERSION = "0.2.0"
# The regime of every dataset that is not the simulator's.
OWN = "own"
# The pipeline of Figure 1. A stage is named after the network that it trains.
STAGES = ("ae1", "ldr", "ae2")

# What the two classes of each of the LDR's logits are: the sides of a pair of interventions, an
# intervention and the observational data, the halves of each episode, or the frames before and
# after a joint is told to rise. `single` is `unpaired` with one hard intervention on each latent.
DESIGNS = ("paired", "unpaired", "single", "video", "commands")
# Those with a pair of interventions on each joint take Eq. 9, and the others Eq. 10.
ELEMENTWISE = ("paired", "commands")
MOVING = ("video", "commands")
_STILLS, _BLOCKS = ("paired", "unpaired", "single"), ("unpaired", "single", "video")

# What training may be told beyond environments and episodes.
FACTS = {
    "none": "nothing more",
    "anchors": "which poses share an anchor and differ in one joint alone",
    "directions": "how each joint was told to move",
}

# The length at which an episode is cut off (Appendix C.1).
MOST_FRAMES = 40

# Each phase, with its stage. A method lists the phases that it runs, and their terms.
PHASES = {"ae1": "ae1", "harden": "ae1", "ldr": "ldr", "warm_start": "ae2", "ae2": "ae2"}


@dataclasses.dataclass(frozen=True)
class Term:
    """A loss term.

    Attributes:
        group: The stage whose phases may use it, or "harden", whose batches are of another kind.
        source: "paper" if the paper has it, and "head" if it trains AE1's head.
        needs: The value of `--facts` without which it cannot be computed.
    """

    group: str
    meaning: str
    designs: tuple[str, ...] = DESIGNS
    source: str = "ours"
    needs: str = "none"


# `method/terms.py` has a method of each name.
TERMS = {
    "image_reconstruction": Term("ae1", "AE1's squared pixel error", source="paper"),
    "environment": Term("ae1", "the head's cross-entropy over environments", _STILLS, "head"),
    "acyclicity": Term(
        "ae1", "the cycles among the head's mechanisms", ("paired", "single"), "head"
    ),
    "side": Term("ae1", "the head's cross-entropy within a pair", ("paired",), "head"),
    "invariance": Term(
        "ae1", "the spread of what an anchor's poses share", ("paired",), "head", "anchors"
    ),
    "commanded_move": Term("ae1", "the head's distance from the commanded move", MOVING, "head"),
    "displacement": Term("ae1", "a moving code's distance from unit speed", ("video",), "head"),
    "straightness": Term("ae1", "a moving code's distance from a line", ("video",), "head"),
    "stillness": Term("ae1", "the spread of the other codes", ("video",), "head"),
    "axis": Term("ae1", "the part of a code's move that its scalar misses", ("video",), "head"),
    "clean_features": Term("harden", "the change in Y when the image is corrupted"),
    "clean_head": Term("harden", "the change in the head's estimates when it is"),
    "log_ratio": Term("ldr", "the LDR's cross-entropy", source="paper"),
    "head_match": Term("ldr", "the LDR's distance from the estimates of AE1's head"),
    "encoder_fit": Term("ae2", "the distance of the active block from a guess made of the logits"),
    "decoder_fit": Term("ae2", "the error of AE2's decoder when it is given that guess"),
    "feature_reconstruction": Term("ae2", "AE2's reconstruction loss", source="paper"),
    "sparsity": Term("ae2", "the sparsity loss of Eq. 9, lambda", ELEMENTWISE, "paper"),
    "block_sparsity": Term("ae2", "the block sparsity loss of Eq. 10, lambda", _BLOCKS, "paper"),
    "scale": Term("ae2", "the scale loss of Eq. 10, lambda_s", _BLOCKS, "paper"),
    "logit_reconstruction": Term("ae2", "the change in the LDR's logits after a pass through AE2"),
}
_OVER_BATCHES = {"invariance", "sparsity", "block_sparsity", "scale"}
_OVER_CLIPS = {"invariance", "commanded_move", "displacement", "straightness", "stillness", "axis"}


def _flag(default: Any, doc: str, **limits: Any) -> Any:
    """A field. `limits` may hold `low` and `high` (inclusive), `choices`, `designs`, `regime`."""
    return dataclasses.field(default=default, metadata={"doc": doc, **limits})


@dataclasses.dataclass(frozen=True)
class DataSettings:
    """What decides a dataset's contents, besides its regime."""

    anchors: int = _flag(
        10_000, "Training poses of each environment.", low=1, high=200_000, designs=_STILLS
    )
    validation_anchors: int = _flag(500, "Held-out ones.", low=2, high=20_000, designs=_STILLS)
    strength: float = _flag(
        1.0, "Scales the distance between a pair's means.", low=0.0, high=3.0, designs=("paired",)
    )
    block: str = _flag(
        "2,3,4", "The intervened joints.", choices=("2,3,4", "2,4"), designs=("unpaired",)
    )
    episodes: int = _flag(
        4000, "Training episodes of each environment.", low=1, high=80_000, designs=("video",)
    )
    validation_episodes: int = _flag(100, "Held-out ones.", low=1, high=4000, designs=("video",))
    frames: int = _flag(
        MOST_FRAMES, "Frames kept of each episode.", low=4, high=MOST_FRAMES, designs=("video",)
    )
    off_target: float = _flag(
        0.05, "Most radians that other joints are sent.", low=0.0, high=1.5, designs=("video",)
    )
    logged_frames: int = _flag(
        12_000, "Training frames.", low=40, high=1_200_000, designs=("commands",)
    )
    urdf: str = _flag("kuka_iiwa/model.urdf", "A file, or one that PyBullet ships.", regime="urdf")
    ranges: str = _flag("", "A table of the joints to move: joint, low, high.", regime="urdf")
    test_poses: int = _flag(1000, "Poses in `calibration` and each test split.", low=4, high=10_000)
    renderer: str = _flag("fast", "Draws `train` and `validation`.", choices=("fast", "panda_gym"))
    data_seed: int = _flag(0, "Seeds the poses.", low=0, high=2**31 - 1)


@dataclasses.dataclass(frozen=True)
class Knowledge:
    """What training is told of each frame, besides its image."""

    facts: str = _flag(
        "none",
        "What it sees beyond environments and episodes. Set by the method.",
        choices=tuple(FACTS),
    )
    environments: str = _flag(
        "true", "`shuffled` is a control that must fail.", choices=("true", "shuffled")
    )


@dataclasses.dataclass(frozen=True)
class NetworkSettings:
    """The three networks. `paper` has the fixed sizes of Tables 15 to 17."""

    architecture: str = _flag(
        "compact",
        "The networks. Recorded video takes `pretrained`, and `plain` needs no still background.",
        choices=("compact", "pretrained", "plain", "paper"),
    )
    cells: int = _flag(24, "AE1: cells read from each view.", low=8, high=256)
    cell_width: int = _flag(64, "AE1: width of the cell network.", low=4, high=1024)
    width: int = _flag(128, "Width of other hidden layers.", low=4, high=2048)
    features: int = _flag(64, "AE1: size of the features Y.", low=4, high=1024)
    corrupted: float = _flag(
        0.0, "Share of the training frames that AE1 sees only with faults.", low=0.0, high=1.0
    )
    moving_joints: int = _flag(
        1, "Head: joints that an episode drives.", low=1, high=2, designs=("video",)
    )
    speed_spread: float = _flag(
        0.0, "Head: how far the speeds behind signs may vary.", low=0.0, high=3.0, designs=MOVING
    )
    latent_size: int = _flag(0, "d_b; 0 is the size of the active block.", low=0, high=256)
    active_size: str = _flag(
        "known",
        "m: `known` from the dataset, `auto` from the score differences, or a number.",
        designs=_BLOCKS,
    )
    residuals: str = _flag("on", "AE2's residual connections (Figure 16).", choices=("on", "off"))
    precision: str = _flag("float32", "That of training.", choices=("float32", "bfloat16"))

    def __post_init__(self) -> None:
        if not re.fullmatch("known|auto|[1-9][0-9]{0,2}", self.active_size):
            raise InputError(
                f"--active_size must be known, auto or a number from 1; got {self.active_size!r}."
            )


@dataclasses.dataclass(frozen=True)
class Schedule:
    """How one phase is optimised. Its flags start with the phase's name: `--ae1_steps`."""

    terms: tuple[str, ...] = _flag((), "Loss terms.")
    steps: int = _flag(1000, "Optimiser steps.", low=1, high=10**8)
    batch_size: int = _flag(
        256, "Images (ae1), poses a contrast (ldr) or poses (others) a step.", low=2, high=65_536
    )
    clip: int = _flag(1, "Frames drawn from one episode or anchor.", low=1, high=MOST_FRAMES)
    window: int = _flag(0, "Frames within which a clip lies; 0 is its whole episode.", low=0)
    focus: float = _flag(
        0.0,
        "Share of the steps, at the end, that favour subtle moves.",
        low=0.0,
        high=1.0,
    )
    ramped: tuple[str, ...] = _flag((), "Terms whose weight grows from 0.")
    ramp: float = _flag(0.5, "Share of the steps over which they grow.", low=0.0, high=1.0)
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

    @property
    def pools(self) -> bool:
        """Whether a term is a function of means over the whole batch (`training/steps.py`)."""
        return bool(self.weights.keys() & _OVER_BATCHES)

    def check(self) -> None:
        """Fails unless this can be a phase of the pipeline."""
        group = "harden" if self.name == "harden" else self.stage
        allowed = [name for name, term in TERMS.items() if term.group == group]
        if not self.weights or not set(self.weights) <= set(allowed):
            raise InputError(
                f"--{self.name}_terms={','.join(self.weights)} must list some of "
                f"{', '.join(allowed)}."
            )
        if unknown := set(self.schedule.ramped) - set(TERMS):
            raise InputError(f"--{self.name}_ramped names {min(unknown)}, which is not a term.")
        if not any(self.weights.values()):
            raise InputError(f"Every term of phase {self.name} has weight 0, so it cannot learn.")
        if group in {"harden", "ae2"} and self.schedule.clip > 1:
            raise InputError(f"--{self.name}_clip must be 1: that phase takes frames one by one.")
        if self.schedule.clip < 2 and self.weights.keys() & _OVER_CLIPS:
            raise InputError(
                f"--{self.name}_clip must be 2 or more, for its terms to compare frames."
            )


@dataclasses.dataclass(frozen=True)
class Placement:
    """Where a run happens. None of this changes what it learns."""

    data_dir: str = _flag("", "Holds the datasets. Default: TFDS's folder.")
    model_dir: str = _flag("", "The run folder. Default: under runs/, named after the settings.")
    reuse_from: str = _flag("", "A run whose stages are copied wherever their settings match.")
    trunk_dir: str = _flag("", "Holds the pretrained trunk's weights. Default: downloads them.")
    checkpoint_seconds: float = _flag(20.0, "Seconds of training between checkpoints.", low=0.0)
    strategy: str = _flag(
        "auto", "For tf.distribute.", choices=("auto", "single", "mirrored", "multi_worker", "tpu")
    )
    replicas: int = _flag(
        0, "Under `mirrored`: GPUs to use (0 is all), or else parts of the CPU.", low=0, high=64
    )
    xla: str = _flag(
        "auto", "Compiles each step; `auto` on accelerators.", choices=("auto", "on", "off")
    )
    workers: int = _flag(0, "Processes that render or decode; 0 is one a core.", low=0, high=256)
    beam_pipeline_options: tuple[str, ...] = _flag(
        (), "Builds the data on Apache Beam, as in runner=FnApiRunner,direct_num_workers=4."
    )


@dataclasses.dataclass(frozen=True)
class Settings:
    """One run.

    Attributes:
        flags: Every flag but the `placement`, resolved. Equal flags give equal runs.
        checksum: Of the dataset's records, if `ingest` wrote them.
    """

    regime: str
    preset: str
    method: str
    dataset: str
    design: str
    seed: int
    data: DataSettings
    knowledge: Knowledge
    networks: NetworkSettings
    phases: tuple[Phase, ...]
    placement: Placement
    flags: Mapping[str, Any]
    checksum: int | None = None

    @property
    def ingested(self) -> bool:
        return self.checksum is not None

    @property
    def terms(self) -> set[str]:
        return {term for phase in self.phases for term in phase.weights}

    @property
    def has_head(self) -> bool:
        return any(TERMS[name].source == "head" for name in self.terms)

    def __post_init__(self) -> None:
        for phase in self.phases:
            phase.check()
        suited = {name: term for name, term in TERMS.items() if self.design in term.designs}
        if unsuited := self.terms - suited.keys():
            raise InputError(f"The term {min(unsuited)} does not apply to {self.design} data.")
        papers = {name for name, term in suited.items() if term.source == "paper"}
        if self.method == "paper" and self.terms != papers:
            raise InputError(
                "--method=paper has exactly the paper's terms: "
                f"{', '.join(sorted(papers))}. Use --method=guided to change them."
            )
        facts = self.knowledge.facts
        if self.method in {"paper", "guided"} and facts != "none":
            raise InputError(f"--method={self.method} may not see {facts}. Choose another method.")
        for name in sorted(self.terms):
            if TERMS[name].needs not in {"none", facts}:
                raise InputError(f"The term {name} needs a method that sees {TERMS[name].needs}.")
            if name in {"head_match", "clean_head"} and not self.has_head:
                raise InputError(f"The term {name} needs a head: add its terms to --ae1_terms.")
        for name, value in self.flags.items():
            if isinstance(value, float) and not math.isfinite(value):
                raise InputError(f"--{name} must be a finite number; got {value}.")
