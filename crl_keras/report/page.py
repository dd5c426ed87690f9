"""Fills `template.html` in."""

from __future__ import annotations

from typing import Any

import jinja2
import numpy as np

from crl_keras import command_line
from crl_keras.data import reading, schema
from crl_keras.evaluation.protocol import Evaluation
from crl_keras.pipeline import Pipeline
from crl_keras.report import figures
from crl_keras.run_folder import Record

_STAGE_NAMES = {
    "features": "AE1's features",
    "head": "AE1's head",
    "logits": "LDR's logits",
    "latent": "AE2's latent",
}
_RECONSTRUCTED_POSES = 3


def _interventions(dataset: reading.Dataset) -> str:
    """The first anchor of the training set, with each side of each pair."""
    metadata = dataset.metadata
    frames = next(dataset.frames("train", ["views", "environment", "side"]))

    def views(environment: str, side: int) -> np.ndarray:
        wanted = frames["environment"] == metadata.environments.index(environment)
        return frames["views"][np.argmax(wanted & (frames["side"] == side)), ..., 0] / 255

    anchor = views(schema.OBSERVATIONAL, schema.UNPAIRED)
    sides = [[anchor, *(views(pair, side) for pair in metadata.paired)] for side in (0, 1)]
    return figures.image_grid(
        np.concatenate(np.swapaxes(sides, 1, 2)),
        [f"side {side}\n{camera}" for side in (0, 1) for camera in metadata.cameras],
        ["anchor", *metadata.paired],
    )


def _reconstructions(pipeline: Pipeline, dataset: reading.Dataset) -> str:
    views = next(dataset.frames("test", ["views"]))["views"][:_RECONSTRUCTED_POSES]
    decoded = pipeline.batched(pipeline.reconstructions)({"views": views})
    return figures.image_grid(
        np.array([views / 255, decoded["ae1"], decoded["ae2"]]).reshape(3, -1, *views.shape[2:4]),
        ["input", "AE1", "AE1 and AE2"],
        list(dataset.metadata.cameras) * len(views),
    )


def render(
    record: Record,
    results: dict[str, Any],
    evaluation: Evaluation,
    pipeline: Pipeline,
    dataset: reading.Dataset,
) -> str:
    """The page. `results` is the contents of metrics.json."""
    joints, test, survival = results["joints"], evaluation.test, results["r2_per_joint"]
    coordinates = [f"latent {index}" for index in range(test["latent"].shape[1])]
    errors = zip(joints, results["test"]["mse_per_joint"], strict=True)
    pictures = {
        "interventions": _interventions(dataset),
        "angles": figures.scatter(
            test["joints"],
            evaluation.calibration(test["latent"]),
            [f"{joint}: MSE {error:.3f}" for joint, error in errors],
        ),
        "reconstructions": _reconstructions(pipeline, dataset),
        "score_differences": figures.matrix(
            np.array(results["score_difference_matrix"]), coordinates, dataset.metadata.paired
        ),
        "correlations": figures.matrix(
            np.array(results["correlation_matrix"]), coordinates, joints
        ),
        "survival": figures.matrix(
            np.array(list(survival.values())), [_STAGE_NAMES[name] for name in survival], joints
        ),
    }
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("crl_keras.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    return environment.get_template("template.html").render(
        record=record,
        results=results,
        splits=[name for name in results if name.startswith("test")] + ["validation"],
        stages={**results["earlier_stages"], "latent": results},
        stage_names=_STAGE_NAMES,
        pictures=pictures,
        flags=command_line.flag_file(record.flags),
    )
