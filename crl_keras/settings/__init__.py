"""Everything that can be set, as frozen dataclasses, which Python can build directly.

Each field is also the flag of the same name, and `flag_files` fills them in from those.
"""

from __future__ import annotations

import dataclasses
import math
import re
from collections.abc import Mapping
from typing import Any

from crl_keras.errors import InputError
from crl_keras.settings import designs

VERSION = "0.2.0"
# The regime of every dataset that is not the simulator's.
OWN = "own"
# The pipeline of Figure 1. A stage is named after the network that it trains.
STAGES = ("ae1", "ldr", "ae2")

# What training may be told beyond environments and episodes.
FACTS = {
    "none": "nothing more",
    "anchors": "which poses share an anchor and differ in one joint alone",
    "directions": "how each joint was told to move",
}

# The length at which an episode is cut off (Appendix C.1).
MOST_FRAMES = 40


@dataclasses.dataclass(frozen=True)
class Kind:
    """A kind of phase. A method lists the phases that it runs, and their terms.

    Attributes:
        stage: The network that it trains.
        group: The terms that it may use.
        clips: Whether it can draw several frames of one episode or anchor together.
        distils: Whether it teaches a trained AE1 to see through faults, and so cannot stand alone.
    """

    stage: str
    group: str
    clips: bool = False
    distils: bool = False


PHASES = {
    "ae1": Kind("ae1", "ae1", clips=True),
    "harden": Kind("ae1", "distil", distils=True),
    "ldr": Kind("ldr", "ldr", clips=True),
    "warm_start": Kind("ae2", "ae2"),
    "ae2": Kind("ae2", "ae2"),
}


@dataclasses.dataclass(frozen=True)
class Term:
    """A loss term. `designs.py` says which designs it suits.

    Attributes:
        group: That of the phases that may use it.
        source: "paper" if the paper has it, and "head" if it trains AE1's head.
        needs: The value of `--facts` without which it cannot be computed.
        reads: "head" if it takes the head's estimates as given, and "commanded" for the commands.
        pools: Whether it is a function of means over the whole batch (`training/steps.py`).
        clips: Whether it compares the frames of a clip.
        flags: Those that have no effect without it.
    """

    group: str
    meaning: str
    source: str = "ours"
    needs: str = "none"
    reads: str = ""
    pools: bool = False
    clips: bool = False
    flags: tuple[str, ...] = ()


def _on_clips(meaning: str, **more: Any) -> Term:
    return Term("ae1", meaning, "head", clips=True, **more)


# `method/terms.py` has a method of each name.
TERMS = {
    "image_reconstruction": Term("ae1", "AE1's squared pixel error", "paper"),
    "environment": Term("ae1", "the head's cross-entropy over environments", "head"),
    "acyclicity": Term("ae1", "the cycles among the head's mechanisms", "head"),
    "side": Term("ae1", "the head's cross-entropy within a pair", "head"),
    "invariance": _on_clips(
        "the spread of what an anchor's poses share", needs="anchors", pools=True
    ),
    "commanded_move": _on_clips(
        "the head's distance from the commanded move", reads="commanded", flags=("speed_spread",)
    ),
    "displacement": _on_clips("a moving code's distance from unit speed"),
    "straightness": _on_clips("a moving code's distance from a line"),
    "stillness": _on_clips("the spread of the other codes", flags=("moving_joints",)),
    "axis": _on_clips("the part of a code's move that its scalar misses"),
    "clean_features": Term("distil", "the change in Y when the image is corrupted"),
    "clean_head": Term("distil", "the change in the head's estimates when it is", reads="head"),
    "log_ratio": Term("ldr", "the LDR's cross-entropy", "paper"),
    "head_match": Term("ldr", "the LDR's distance from the estimates of AE1's head", reads="head"),
    "encoder_fit": Term("ae2", "the distance of the active block from a guess made of the logits"),
    "decoder_fit": Term("ae2", "the error of AE2's decoder when it is given that guess"),
    "feature_reconstruction": Term("ae2", "AE2's reconstruction loss", "paper"),
    "sparsity": Term("ae2", "the sparsity loss of Eq. 9, lambda", "paper", pools=True),
    "block_sparsity": Term("ae2", "the block sparsity loss of Eq. 10, lambda", "paper", pools=True),
    "scale": Term("ae2", "the scale loss of Eq. 10, lambda_s", "paper", pools=True),
    "logit_reconstruction": Term("ae2", "the change in the LDR's logits after a pass through AE2"),
}


def _flag(default: Any, doc: str, **limits: Any) -> Any:
    """A field. `limits` may hold `low` and `high` (inclusive), `choices` and `regime`."""
    return dataclasses.field(default=default, metadata={"doc": doc, **limits})


@dataclasses.dataclass(frozen=True)
class _Limited:
    """Holds its fields to their limits, however they were filled in."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value, limits = getattr(self, field.name), field.metadata
            if value not in limits.get("choices", [value]):
                raise InputError(
                    f"{field.name} must be one of {', '.join(limits['choices'])}; got {value!r}."
                )
            if "low" in limits and not limits["low"] <= value <= limits.get("high", math.inf):
                high = f" to {limits['high']}" if "high" in limits else ""
                raise InputError(f"{field.name} must be from {limits['low']}{high}; got {value}.")


@dataclasses.dataclass(frozen=True)
class DataSettings(_Limited):
    """What decides a dataset's contents, besides its regime."""

    anchors: int = _flag(10_000, "Training poses of each environment.", low=1, high=200_000)
    validation_anchors: int = _flag(500, "Held-out ones.", low=2, high=20_000)
    strength: float = _flag(1.0, "Scales the distance between a pair's means.", low=0.0, high=3.0)
    block: str = _flag("2,3,4", "The intervened joints.", choices=("2,3,4", "2,4"))
    episodes: int = _flag(4000, "Training episodes of each environment.", low=1, high=80_000)
    validation_episodes: int = _flag(100, "Held-out ones.", low=1, high=4000)
    frames: int = _flag(MOST_FRAMES, "Frames kept of each episode.", low=4, high=MOST_FRAMES)
    off_target: float = _flag(0.05, "Most radians that other joints are sent.", low=0.0, high=1.5)
    logged_frames: int = _flag(12_000, "Training frames.", low=40, high=1_200_000)
    urdf: str = _flag("kuka_iiwa/model.urdf", "A file, or one that PyBullet ships.", regime="urdf")
    ranges: str = _flag("", "A table of the joints to move: joint, low, high.", regime="urdf")
    test_poses: int = _flag(1000, "Poses in `calibration` and each test split.", low=4, high=10_000)
    renderer: str = _flag("fast", "Draws `train` and `validation`.", choices=("fast", "panda_gym"))
    data_seed: int = _flag(0, "Seeds the poses.", low=0, high=2**31 - 1)


@dataclasses.dataclass(frozen=True)
class Knowledge(_Limited):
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
class NetworkSettings(_Limited):
    """The three networks. `paper` has the fixed sizes of Tables 15 to 17."""

    architecture: str = _flag(
        "compact",
        "The networks. Recorded video takes `pretrained`, and `plain` needs no still background.",
        choices=("compact", "pretrained", "plain", "paper"),
    )
    cells: int = _flag(24, "AE1: cells read from each view.", low=8, high=256)
    cell_width: int = _flag(64, "AE1: width of the cell network.", low=4, high=1024)
    width: int = _flag(128, "Width of other hidden layers.", low=4, high=2048)
    features: int = _flag(64, "AE1: size of the features Y.", low=1, high=1024)
    corrupted: float = _flag(
        0.0, "Share of the training frames that AE1 sees only with faults.", low=0.0, high=1.0
    )
    moving_joints: int = _flag(1, "Head: joints that an episode drives.", low=1, high=2)
    speed_spread: float = _flag(
        0.0, "Head: how far the speeds behind signs may vary.", low=0.0, high=3.0
    )
    latent_size: int = _flag(0, "d_b; 0 is the size of the active block.", low=0, high=256)
    active_size: str = _flag(
        "known", "m: `known` from the dataset, `auto` from the score differences, or a number."
    )
    residuals: str = _flag("on", "AE2's residual connections (Figure 16).", choices=("on", "off"))
    feature_scaling: str = _flag(
        "none",
        "The units in which AE2 reconstructs Y; `scores` makes the score differences white.",
        choices=("none", "scores"),
    )
    precision: str = _flag("float32", "That of training.", choices=("float32", "bfloat16"))

    def __post_init__(self) -> None:
        super().__post_init__()
        if not re.fullmatch("known|auto|[1-9][0-9]{0,2}", self.active_size):
            raise InputError(
                f"--active_size must be known, auto or a number from 1; got {self.active_size!r}."
            )


@dataclasses.dataclass(frozen=True)
class Schedule(_Limited):
    """How one phase is optimised. Its flags start with the phase's name: `--ae1_steps`."""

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
    decay: str = _flag(
        "cosine", "The learning rate's course.", choices=("cosine", "linear", "constant")
    )
    weight_decay: float = _flag(0.0, "Decoupled weight decay of the kernels.", low=0.0)


@dataclasses.dataclass(frozen=True)
class Phase:
    """Training one network on a weighted sum of terms. A baseline's has a name of its own."""

    name: str
    schedule: Schedule
    weights: Mapping[str, float]

    @property
    def kind(self) -> Kind:
        return PHASES.get(self.name, Kind("", ""))

    @property
    def stage(self) -> str:
        return self.kind.stage

    @property
    def terms(self) -> list[Term]:
        return [TERMS[name] for name in self.weights if name in TERMS]

    @property
    def pools(self) -> bool:
        return any(term.pools for term in self.terms)

    def check(self) -> None:
        """Fails unless this can be a phase of the pipeline."""
        allowed = [name for name, term in TERMS.items() if term.group == self.kind.group]
        if not self.weights or not set(self.weights) <= set(allowed):
            raise InputError(
                f"--{self.name}_terms={','.join(self.weights)} must list some of "
                f"{', '.join(allowed)}."
            )
        if unknown := set(self.schedule.ramped) - set(TERMS):
            raise InputError(f"--{self.name}_ramped names {min(unknown)}, which is not a term.")
        if not any(self.weights.values()):
            raise InputError(f"Every term of phase {self.name} has weight 0, so it cannot learn.")
        if not self.kind.clips and self.schedule.clip > 1:
            raise InputError(f"--{self.name}_clip must be 1: that phase takes frames one by one.")
        if self.schedule.clip < 2 and any(term.clips for term in self.terms):
            raise InputError(
                f"--{self.name}_clip must be 2 or more, for its terms to compare frames."
            )


def check_order(phases: list[str]) -> None:
    order = [name for name in PHASES if name in phases]
    trained = {PHASES[name].stage for name in order if not PHASES[name].distils}
    if order != phases or trained != {*STAGES}:
        raise InputError(
            f"--phases={','.join(phases)} must train every stage, with phases from "
            f"{','.join(PHASES)} in that order."
        )


@dataclasses.dataclass(frozen=True)
class Placement(_Limited):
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
        regime: With `preset` and `method`, names the flag files that filled it in, if any did.
        checksum: Of the dataset's records, unless it is the simulator's.
    """

    design: designs.Design
    phases: tuple[Phase, ...]
    networks: NetworkSettings = NetworkSettings()
    knowledge: Knowledge = Knowledge()
    seed: int = 0
    placement: Placement = Placement()
    regime: str = OWN
    preset: str = "default"
    method: str = "guided"
    dataset: str = ""
    data: DataSettings = DataSettings()
    checksum: int | None = None

    @property
    def ingested(self) -> bool:
        return self.checksum is not None

    @property
    def terms(self) -> dict[str, Term]:
        return {name: TERMS[name] for phase in self.phases for name in phase.weights}

    @property
    def has_head(self) -> bool:
        return any(term.source == "head" for term in self.terms.values())

    @property
    def flags(self) -> dict[str, Any]:
        """Every flag that has an effect, but for the `placement`. Equal flags give equal runs."""
        found = {n: getattr(self, n) for n in ("regime", "preset", "method", "seed", "dataset")}
        found |= {"design": self.design.name} | vars(self.data) | vars(self.knowledge)
        found |= vars(self.networks) | {"phases": [phase.name for phase in self.phases]}
        weights = {name: w for phase in self.phases for name, w in phase.weights.items()}
        found |= {f"{name}_weight": weights[name] for name in TERMS if name in weights}
        for phase in self.phases:
            own = {"terms": tuple(phase.weights), **vars(phase.schedule)}
            found |= {
                f"{phase.name}_{n}": list(v) if isinstance(v, tuple) else v for n, v in own.items()
            }
        unused = self._unused()
        return {name: value for name, value in found.items() if name not in unused}

    def _unused(self) -> set[str]:
        design, unused = self.design, designs.unsuited(self.design)
        unused |= {f for name, term in TERMS.items() if name not in self.terms for f in term.flags}
        for phase in self.phases:
            clipped = phase.schedule.clip > 1
            used = {
                "clip": design.moving or self.knowledge.facts == "anchors",
                "window": design.moving and clipped,
                "focus": design.staged and clipped,
                "ramp": phase.schedule.ramped,
            }
            unused |= {f"{phase.name}_{name}" for name, holds in used.items() if not holds}
        for field in dataclasses.fields(DataSettings):
            if self.regime == OWN or self.regime != field.metadata.get("regime", self.regime):
                unused.add(field.name)
        if self.networks.architecture == "paper":
            unused |= {"cells", "cell_width", "width", "features"}
        return unused

    def __post_init__(self) -> None:
        facts, others = self.knowledge.facts, designs.unsuited(self.design)
        if self.design.logged and facts != "directions":
            raise InputError(
                f"--method={self.method} may not see commands, and this data has nothing else to "
                "learn from. Use --method=directed."
            )
        check_order([phase.name for phase in self.phases])
        for phase in self.phases:
            phase.check()
        if unsuited := self.terms.keys() & others:
            raise InputError(f"The term {min(unsuited)} does not apply to {self.design.name} data.")
        papers = {name for name, term in TERMS.items() if term.source == "paper"} - others
        if self.method == "paper" and self.terms.keys() != papers:
            raise InputError(
                "--method=paper has exactly the paper's terms: "
                f"{', '.join(sorted(papers))}. Use --method=guided to change them."
            )
        if self.method in {"paper", "guided"} and facts != "none":
            raise InputError(f"--method={self.method} may not see {facts}. Choose another method.")
        for name, term in sorted(self.terms.items()):
            if term.needs not in {"none", facts}:
                raise InputError(f"The term {name} needs a method that sees {term.needs}.")
            if term.reads == "head" and not self.has_head:
                raise InputError(f"The term {name} needs a head: add its terms to --ae1_terms.")
        for name, value in self.flags.items():
            if isinstance(value, float) and not math.isfinite(value):
                raise InputError(f"--{name} must be a finite number; got {value}.")
