"""Fills a run's `run.html` in."""

from __future__ import annotations

from typing import Any

import jinja2
import numpy as np

from crl_keras import command_line
from crl_keras.data import reading
from crl_keras.evaluation.protocol import Evaluation
from crl_keras.pipeline import Pipeline
from crl_keras.report import figures, pictures
from crl_keras.run_folder import Record

_STAGE_NAMES = {
    "features": "AE1's features",
    "head": "AE1's head",
    "logits": "LDR's logits",
    "latent": "AE2's latent",
}


def environment() -> jinja2.Environment:
    """Loads this package's templates, in which every value stays text."""
    return jinja2.Environment(
        loader=jinja2.PackageLoader("crl_keras.report", ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )


def _curves(results: dict[str, Any]) -> str:
    curves = results["curves"]
    if "mse" in curves:
        panels = {name.upper(): {"test": (curves["step"], curves[name])} for name in ("mse", "mcc")}
        return figures.lines(panels, "step")
    level = [results["test"]["features_r2"]] * len(curves["step"])
    found = {"active": curves["active_r2"], "all latent": curves["latent_r2"], "features": level}
    return figures.lines({"R²": {name: (curves["step"], y) for name, y in found.items()}}, "step")


def render(
    record: Record,
    results: dict[str, Any],
    evaluation: Evaluation,
    pipeline: Pipeline,
    dataset: reading.Dataset,
) -> str:
    """The page. `results` is the contents of metrics.json."""
    metadata, test, survival = dataset.metadata, evaluation.test, results["r2_per_joint"]
    coordinates = [f"latent {index}" for index in range(test["latent"].shape[1])]
    views = next(dataset.frames("test", ["views"]))["views"][:3]
    drawn = {
        "samples": pictures.samples(dataset),
        "angles": pictures.angles(
            test["angles"], evaluation.calibrated.angles(test["active"]), metadata.block
        ),
        "reconstructions": pictures.reconstructions(pipeline, metadata, {"input": views}),
        "curves": _curves(results),
        "score_differences": figures.matrix(
            np.array(results["score_difference_matrix"]), coordinates, metadata.contrasts
        ),
        "correlations": figures.matrix(
            np.array(results["correlation_matrix"]), coordinates, metadata.joints
        ),
        "survival": figures.matrix(
            np.array(list(survival.values())), [_STAGE_NAMES[n] for n in survival], metadata.block
        ),
    }
    if "graph" in results:
        drawn["graph"] = pictures.graph(results["graph"], metadata.contrasts)
    template = environment().get_template("run.html")
    return template.render(
        record=record,
        results=results,
        design=metadata.design,
        splits=[name for name in results if name.startswith("test")] + ["validation"],
        stages={**results["earlier_stages"], "latent": results},
        stage_names=_STAGE_NAMES,
        pictures=drawn,
        flags=command_line.flag_file(record.flags),
    )
