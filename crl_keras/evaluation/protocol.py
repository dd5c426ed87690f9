"""The benchmark's protocol: calibrate on one split, and score every stage on the others."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from crl_keras import console
from crl_keras.calibration import Calibration
from crl_keras.data import reading, schema
from crl_keras.data.reading import Columns
from crl_keras.evaluation import metrics
from crl_keras.pipeline import Pipeline

# The stages' outputs that have one coordinate for each joint.
_ESTIMATES = ("head", "logits", "latent")


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """`scores` goes into metrics.json; the rest is for the estimator and the report."""

    scores: dict[str, Any]
    calibration: Calibration
    test: Columns


def _outputs(pipeline: Pipeline, dataset: reading.Dataset) -> dict[str, Columns]:
    """Every stage's output, and the true joints, for each split but `train`."""
    stages = pipeline.batched(pipeline.stages)
    splits = [split for split in dataset.records if split != "train"]
    outputs = {}
    with console.progress(
        "Evaluating", sum(map(dataset.records.__getitem__, splits)), "poses"
    ) as bar:
        for split in splits:
            batches = []
            for frames in dataset.frames(split, ["views", "joints", "side"]):
                # Like `test`, so that the two can be compared.
                keep = (frames["side"] == schema.UNPAIRED) | (split != "validation")
                if keep.any():
                    batch = stages({"views": frames["views"][keep]})
                    batches.append({**batch, "joints": frames["joints"][keep]})
                    bar.update(keep.sum())
            outputs[split] = {
                name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]
            }
    return outputs


def evaluate(pipeline: Pipeline, dataset: reading.Dataset) -> Evaluation:
    outputs = _outputs(pipeline, dataset)
    labelled, test = outputs.pop("calibration"), outputs["test"]
    calibrations = {
        name: Calibration.fit(labelled[name], labelled["joints"])
        for name in _ESTIMATES
        if name in labelled
    }
    by_stage = {
        name: {
            split: metrics.elementwise(calibration, columns[name], columns["joints"])
            for split, columns in outputs.items()
        }
        for name, calibration in calibrations.items()
    }
    scores = {
        "joints": list(dataset.metadata.joints),
        **by_stage.pop("latent"),
        "earlier_stages": by_stage,
        "r2_per_joint": {
            name: metrics.predictability(
                labelled[name], labelled["joints"], test[name], test["joints"]
            ).tolist()
            for name in ("features", *calibrations)
        },
        "score_difference_matrix": np.abs(test["score_differences"]).mean(axis=0).tolist(),
        "correlation_matrix": metrics.correlation_matrix(test["latent"], test["joints"]).tolist(),
    }
    return Evaluation(scores, calibrations["latent"], test)
