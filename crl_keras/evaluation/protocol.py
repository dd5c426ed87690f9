"""The benchmark's protocol: calibrate on one split, and score every stage on the others."""

from __future__ import annotations

import dataclasses
from typing import Any

import keras
import numpy as np

from crl_keras.data import reading, schema
from crl_keras.data.schema import Columns
from crl_keras.evaluation import metrics
from crl_keras.inference import calibration
from crl_keras.inference.calibration import Affine, Calibrated
from crl_keras.method.kernel_ridge import KernelRidge
from crl_keras.method.pipeline import Batched, Pipeline
from crl_keras.runs.history import History
from crl_keras.runtime import console
from crl_keras.settings.designs import Design
from crl_keras.trust.familiarity import Limits


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """`scores` goes into metrics.json; the rest is for the estimator and the report."""

    scores: dict[str, Any]
    calibrated: Calibrated
    test: Columns


def _outputs(pipeline: Pipeline, dataset: reading.Dataset) -> dict[str, Columns]:
    """For each split but `train`: every stage's output, all true `joints`, the block's `angles`."""
    stages = pipeline.batched(pipeline.stages)
    splits = [split for split in dataset.records if split != "train"]
    outputs = {}
    with console.progress("Evaluating", len(splits), "splits") as bar:
        for split in splits:
            batches = []
            for frames in dataset.frames(split, ["views", "joints", "side"]):
                # Like `test`, so that the two can be compared.
                keep = (frames["side"] == schema.UNPAIRED) | (split != "validation")
                keep |= not dataset.metadata.simulated
                if keep.any():
                    batch = stages({"views": frames["views"][keep]})
                    batches.append({**batch, "joints": frames["joints"][keep]})
            columns = schema.joined(batches)
            columns["angles"] = columns["joints"][:, dataset.metadata.block_columns]
            outputs[split] = columns
            bar.update()
    return outputs


def _scored(
    kind: type[Affine | KernelRidge], name: str, labelled: Columns, splits: dict[str, Columns]
) -> dict[str, dict[str, Any]]:
    """The errors on each split, once the column `name` is calibrated."""
    fitted = kind.fit(labelled[name], labelled["angles"])
    return {split: metrics.errors(fitted(c[name]), c["angles"]) for split, c in splits.items()}


def _curves(
    pipeline: Pipeline, history: History, design: Design, labelled: Columns, test: Columns
) -> dict[str, Any]:
    """The scores that AE2 had on `test` as it trained, worked out afterwards from its history."""
    encoder = keras.models.clone_model(pipeline.ae2.encoder)
    encode = Batched(lambda batch: {"latent": encoder(batch["features"])}, 256)
    points = []
    for weights in history.encoders(encoder.weights):
        encoder.set_weights(weights)
        fit, held = (c | encode({"features": c["features"]}) for c in (labelled, test))
        for columns in (fit, held):
            columns["active"] = columns["latent"][:, : pipeline.ae2.active_size]
        found = _scored(calibration.kind(design), "active", fit, {"test": held})["test"]
        if design.affine:
            points.append({name: found[name] for name in ("mse", "mcc", "mcc_per_joint")})
        else:
            whole = _scored(KernelRidge, "latent", fit, {"test": held})["test"]
            points.append({"active_r2": found["r2"], "latent_r2": whole["r2"]})
    return {"step": history.steps, "phase": history.phases, "losses": history.losses} | {
        name: [point[name] for point in points] for name in points[0]
    }


def evaluate(
    pipeline: Pipeline,
    history: History,
    limits: Limits,
    dataset: reading.Dataset,
    calibrated: Calibrated | None,
) -> Evaluation:
    """Scores the run's own `calibrated` angles, or fits some if it has none yet."""
    metadata = dataset.metadata
    outputs = _outputs(pipeline, dataset)
    labelled, test = outputs.pop("calibration"), outputs["test"]
    kind = calibration.kind(metadata.design)
    earlier = [name for name in ("head", "logits") if name in labelled]
    by_kernel = {
        name: _scored(KernelRidge, name, labelled, outputs)
        for name in ("features", *earlier, "latent")
    }
    fitted = calibrated or Calibrated.fit(
        metadata.design,
        labelled["active"],
        labelled["residual"],
        labelled["angles"],
        metadata.block,
    )
    if not (calibrated or metadata.simulated):
        fitted = dataclasses.replace(fitted, own_scale=fitted.joints)
    splits = {}
    for split, columns in outputs.items():
        given, angles = fitted(columns, limits), columns["angles"]
        estimated, marks = given["angles"], given["unfamiliar"]
        splits[split] = scores = metrics.errors(estimated, angles)
        scores |= metrics.intervals(estimated, given["high"] - estimated, angles)
        scores["unfamiliar"] = float(marks.mean())
        covered = np.abs(estimated - angles) <= given["high"] - estimated
        scores["unmarked_coverage"] = float(covered[~marks].mean()) if not marks.all() else None
        if kind is KernelRidge:
            scores["active_r2"] = scores["r2"]
            scores |= {f"{n}_r2": by_kernel[n][split]["r2"] for n in ("latent", "features")}
        if metadata.block != metadata.joints and split != "validation":
            block = metadata.block_columns
            scores["leakage"] = metrics.leakage(columns["active"], columns["joints"], block)
            scores["own_r2_per_joint"] = metrics.own_r2(estimated, angles)
    scores = {
        "joints": list(metadata.block),
        "unrecovered": fitted.unrecovered,
        "active_size": pipeline.ae2.active_size,
        **splits,
        "earlier_stages": {
            name: by_kernel[name] if kind is KernelRidge else _scored(kind, name, labelled, outputs)
            for name in earlier
        },
        "r2_per_joint": {name: found["test"]["r2_per_joint"] for name, found in by_kernel.items()},
        "score_difference_matrix": np.abs(test["score_differences"]).mean(axis=0).tolist(),
        "correlation_matrix": metrics.correlation_matrix(test["latent"], test["joints"]).tolist(),
        "curves": _curves(pipeline, history, metadata.design, labelled, test),
    }
    return Evaluation(scores, fitted, test)
