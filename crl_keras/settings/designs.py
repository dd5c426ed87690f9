"""The designs of data. Each class says all that sets its design apart, so no code asks its name."""

from __future__ import annotations


class Design:
    """What the LDR compares, and what follows from that.

    Attributes:
        name: Its value of `--design`, and the ending of its flag files.
        grouping: The `Metadata.grouping` of such data, where no anchors are known.
        sides: The interventions on each latent, if they are hard ones on stills.
        moving: Whether frames follow one another in time.
        staged: Whether they are episodes of one move each.
        logged: Whether a log of commands takes the place of environments.
        elementwise: Whether AE2 takes Eq. 9. Otherwise it takes Eq. 10.
        affine: Whether the benchmark calibrates each coordinate by a line, or else by Eq. 11.
        guess: The column from which AE2's active block starts.
        classes: The function of `method/contrasts.py` that gives the LDR its two classes.
        head: The class of `method/networks/heads.py` for AE1, and `plain_head` for the plain AE1.
        evidence: The function of `trust/evidence.py` behind its verdicts.
        graph: The function of `trust/graph.py` that finds its graph, if it has one.
        followed: What a coordinate is to follow, for a message.
        terms: The loss terms that suit it and not every design, and `flags` likewise.
    """

    name: str
    grouping, sides = "none", 0
    moving = staged = logged = elementwise = affine = False
    guess = "logits"
    classes: str
    head: str
    plain_head = ""
    evidence: str
    graph = ""
    followed = "an environment"
    terms: frozenset[str]
    flags: frozenset[str]


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


class Pairs(Design):
    """Two hard interventions on each latent, which the LDR tells apart (Section 4.2)."""

    name, sides = "paired", 2
    elementwise = affine = True
    classes, head, plain_head, evidence, graph = (
        "sides",
        "PairHead",
        "MechanismHead",
        "paired",
        "paired",
    )
    terms = _names("environment side invariance acyclicity sparsity")
    flags = _names("anchors validation_anchors strength")


class Unpaired(Design):
    """Any interventions on a block, each against the observational data (Theorem 1)."""

    name = "unpaired"
    classes, head, evidence = "observational", "UnpairedHead", "unpaired"
    terms = _names("environment block_sparsity scale")
    flags = _names("anchors validation_anchors block active_size")


class Single(Design):
    """One hard intervention on each latent, against the observational data."""

    name, sides, affine = "single", 1, True
    # The logit of one hard intervention depends on its latent's parents too.
    guess = "head"
    classes, head, evidence, graph = "observational", "MechanismHead", "single", "single"
    terms = _names("environment acyclicity block_sparsity scale")
    flags = _names("active_size")


class Episodes(Design):
    """Video of one move at a time, whose halves the LDR tells apart (Appendix C.2)."""

    name, grouping = "video", "episode"
    moving = staged = True
    classes, head, evidence = "halves", "MotionHead", "video"
    terms = _names("commanded_move displacement straightness stillness axis block_sparsity scale")
    flags = _names(
        "episodes validation_episodes frames off_target moving_joints active_size speed_spread"
    )


class Logs(Design):
    """Video with its commands. The frames before and after a joint's rise are a pair."""

    name, grouping = "commands", "log"
    moving = logged = elementwise = True
    classes, head, evidence, followed = "rises", "MotionHead", "logged", "commands"
    terms = _names("commanded_move sparsity")
    flags = _names("logged_frames speed_spread")


PAIRS, UNPAIRED, SINGLE, EPISODES, LOGS = _ALL = Pairs(), Unpaired(), Single(), Episodes(), Logs()
DESIGNS = {design.name: design for design in _ALL}


def unsuited(design: Design) -> set[str]:
    """The terms and flags that belong to other designs only."""
    every = {name for other in _ALL for name in other.terms | other.flags}
    return every - design.terms - design.flags
