"""How each kind of experiment measures a row, and draws."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import optimize

from crl_keras.evaluation import metrics
from crl_keras.inference import calibration
from crl_keras.jobs.experiments import synthetic
from crl_keras.jobs.experiments.spec import Experiment, Row
from crl_keras.jobs.experiments.workspace import BASELINES, Workspace
from crl_keras.report import figures, pictures
from crl_keras.settings import Settings
from crl_keras.sources.simulator import regime, simulated, stills


@dataclasses.dataclass
class Measured:
    """One row under one seed: `numbers` by quantity, a picture, and lines over training steps."""

    numbers: dict[str, float] = dataclasses.field(default_factory=dict)
    picture: str = ""
    lines: dict[str, figures.Line] = dataclasses.field(default_factory=dict)


def _per_joint(scores: dict[str, Any], name: str, joints: list[str]) -> dict[str, float]:
    values = scores[f"{name}_per_joint"]
    return {f"{name} {joint}": value for joint, value in zip(joints, values, strict=True)}


def _estimates(work: Workspace, row: Row, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    """Calibrated and true angles. Runs and baselines all go through this."""
    dataset, encode = work.dataset(settings), work.encoder(row.model, settings)
    baseline = BASELINES.get(row.model.baseline)
    labelled = dataset.read("calibration", ["views", "joints"])
    latent = encode(labelled["views"][: row.calibration_poses])
    angles = labelled["joints"][: row.calibration_poses]
    order: Any = slice(None)
    if baseline and baseline.unordered:
        strength = np.abs(metrics.correlation_matrix(latent, angles)).T
        order = optimize.linear_sum_assignment(strength, maximize=True)[1]
    fitted = (baseline.kind if baseline else calibration.Affine).fit(latent[:, order], angles)
    test = dataset.read(row.split, ["views", "joints"])
    views = row.fault(test["views"], np.random.default_rng(0))
    return fitted(encode(views)[:, order]), test["joints"]


def errors(work: Workspace, experiment: Experiment, row: Row, settings: Settings) -> Measured:
    estimated, angles = _estimates(work, row, settings)
    found, joints = metrics.errors(estimated, angles), list(work.dataset(settings).metadata.joints)
    measured = Measured()
    for name in experiment.quantities:
        measured.numbers |= {name: found[name], **_per_joint(found, name, joints)}
    if experiment.kind == "scatter":
        measured.picture = pictures.angles(angles, estimated, joints)
    return measured


def scores(work: Workspace, experiment: Experiment, row: Row, settings: Settings) -> Measured:
    """Values from the run's metrics.json. "head r2" is an earlier stage's."""
    stored, measured = work.metrics(settings), Measured()
    found = stored | stored[row.split]
    for stage, splits in stored["earlier_stages"].items():
        found |= {f"{stage} {name}": value for name, value in splits[row.split].items()}
    for name in experiment.quantities:
        if name.endswith("_per_joint"):
            measured.numbers |= _per_joint(found, name.removesuffix("_per_joint"), found["joints"])
        elif name in found:
            measured.numbers[name] = found[name]
    return measured


def curves(work: Workspace, experiment: Experiment, row: Row, settings: Settings) -> Measured:
    stored, measured = work.metrics(settings), Measured()
    course = stored["curves"]
    points = [dict(losses) for losses in course["losses"]]
    for index, point in enumerate(points):
        point |= stored["test"] | {name: values[index] for name, values in course.items()}
        point |= _per_joint(point, "mcc", stored["joints"])
    for name in experiment.quantities:
        known = [point for point in points if name in point]
        measured.lines[name] = [p["step"] for p in known], [p[name] for p in known]
        measured.numbers[name] = known[-1][name]
    return measured


def reconstructions(work: Workspace, _: Experiment, row: Row, settings: Settings) -> Measured:
    """Also each stage's mean squared distance from the clean pixels, on a scale from 0 to 1."""
    dataset, pipeline = work.dataset(settings), work.run(settings).pipeline()
    clean = next(dataset.frames(row.split, ["views"]))["views"]
    views = row.fault(clean, np.random.default_rng(0))
    shown = {"input": views[:3]}
    if not np.array_equal(views, clean):
        shown = {"original": clean[:3], **shown}
    decoded = pipeline.batched(pipeline.reconstructions)({"views": views})
    numbers = {f"{n} pixel mse": float(np.mean((d - clean / 255) ** 2)) for n, d in decoded.items()}
    return Measured(numbers, pictures.reconstructions(pipeline, dataset.metadata, shown))


def interventions(work: Workspace, _: Experiment, row: Row, settings: Settings) -> Measured:
    """The row's label is a joint. Also its mean angle on each side of its pair."""
    dataset = work.dataset(settings)
    metadata, frames = dataset.metadata, dataset.read("train", ["environment", "side", "joints"])
    own = frames["environment"] == metadata.environments.index(row.label)
    angles = frames["joints"][:, metadata.joints.index(row.label)]
    means = {f"side {s} mean": float(angles[own & (frames["side"] == s)].mean()) for s in (0, 1)}
    return Measured(means, pictures.interventions(dataset, [row.label]))


def _turned(settings: Settings, poses: np.ndarray, yaw: float, pitch: float) -> np.ndarray:
    """The poses, with the first camera turned about the arm by so many degrees."""
    stills_regime = _paired(settings)
    first, *others = stills_regime.cameras
    moved = dataclasses.replace(first, yaw=first.yaw + yaw, pitch=first.pitch + pitch)
    return regime.scene((moved, *others), stills_regime.model.names).render(poses)


def _paired(settings: Settings) -> stills.Paired:
    found = simulated.REGIMES[settings.dataset]
    assert isinstance(found, stills.Paired)
    return found


def trust(work: Workspace, _: Experiment, row: Row, settings: Settings) -> Measured:
    """All that the run's own estimator says of faulty frames."""
    test = work.dataset(settings).read(row.split, ["views", "joints"])
    views = test["views"] if row.turn == (0, 0) else _turned(settings, test["joints"], *row.turn)
    views = row.fault(views, np.random.default_rng(0))
    found, angles = work.estimator(settings).estimate(views), test["joints"]
    covered = metrics.intervals(found.angles, found.high - found.angles, angles)
    return Measured(
        {
            "mse": metrics.errors(found.angles, angles)["mse"],
            **{name: covered[name] for name in ("coverage", "width")},
            "unfamiliar": float(found.unfamiliar.mean()),
        }
    )


def graph(work: Workspace, _: Experiment, row: Row, settings: Settings) -> Measured:
    """The edges that were found, against the simulator's."""
    stored = work.metrics(settings)
    joints, model = stored["joints"], _paired(settings).model
    true = {(parent, joint.name) for joint in model.joints for parent in joint.parents}
    found = {(joints[edge["parent"]], joints[edge["child"]]) for edge in stored["graph"]}
    counts = {"true": true, "found": found, "missed": true - found, "false": found - true}
    numbers = {f"{name} edges": float(len(edges)) for name, edges in counts.items()}
    return Measured(numbers, pictures.graph(stored["graph"], joints))


def verdicts(work: Workspace, _: Experiment, row: Row, settings: Settings) -> Measured:
    """How many coordinates get each verdict, beside the errors that the verdicts never see."""
    stored = work.metrics(settings)
    given = [found["verdict"] for found in stored["verdicts"]]
    numbers = {name: float(given.count(name)) for name in ("trusted", "doubtful", "failed")}
    return Measured(numbers | _per_joint(stored[row.split], "r2", stored["joints"]))


def exact_scores(work: Workspace, _: Experiment, row: Row, settings: Settings) -> Measured:
    name = f"synthetic {row.label} {synthetic.schedule(settings).steps}".replace(" ", "_")
    return Measured(work.remembered(settings, name, lambda: synthetic.run(row.label, settings)))


KINDS: dict[str, Callable[[Workspace, Experiment, Row, Settings], Measured]] = {
    "errors": errors,
    "scatter": errors,
    "scores": scores,
    "curves": curves,
    "reconstructions": reconstructions,
    "interventions": interventions,
    "synthetic": exact_scores,
    "trust": trust,
    "graph": graph,
    "verdicts": verdicts,
}
