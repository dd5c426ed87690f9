"""Fills a run's `run.html` in."""

from __future__ import annotations

from typing import Any

import jinja2
import numpy as np

from crl_keras.data import reading
from crl_keras.data.schema import Metadata
from crl_keras.evaluation.protocol import Evaluation
from crl_keras.method.pipeline import Pipeline
from crl_keras.report import figures, pictures
from crl_keras.runs.run_record import Record
from crl_keras.settings import flag_files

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


def _labelled(
    results: dict[str, Any], evaluation: Evaluation, metadata: Metadata
) -> dict[str, str]:
    """The figures that need true angles."""
    test, survival = evaluation.test, results["r2_per_joint"]
    correlations = np.array(results["correlation_matrix"])
    return {
        "angles": pictures.angles(
            test["angles"], evaluation.calibrated.angles(test["active"]), metadata.block
        ),
        "curves": _curves(results),
        "correlations": figures.matrix(correlations, _coordinates(correlations), metadata.joints),
        "survival": figures.matrix(
            np.array(list(survival.values())), [_STAGE_NAMES[n] for n in survival], metadata.block
        ),
    }


def _coordinates(matrix: np.ndarray) -> list[str]:
    return [f"latent {index}" for index in range(len(matrix))]


def render(
    record: Record,
    results: dict[str, Any],
    evaluation: Evaluation | None,
    pipeline: Pipeline,
    dataset: reading.Dataset,
) -> str:
    """The page. `results` is the contents of metrics.json."""
    metadata, matrix = dataset.metadata, np.array(results["score_difference_matrix"])
    views = next(dataset.frames("test" if evaluation else "validation", ["views"]))["views"]
    shown = views[:3] if evaluation else views[:: -(-len(views) // 3)]
    drawn = {
        "score_differences": figures.matrix(matrix, _coordinates(matrix), metadata.contrasts),
        **(_labelled(results, evaluation, metadata) if evaluation else {}),
    }
    if not metadata.vectors:
        drawn["samples"] = pictures.samples(dataset)
        drawn["reconstructions"] = pictures.reconstructions(pipeline, metadata, {"input": shown})
    if "graph" in results:
        drawn["graph"] = pictures.graph(results["graph"], metadata.contrasts)
    template = environment().get_template("run.html")
    return template.render(
        record=record,
        results=results,
        metadata=metadata,
        design=metadata.design,
        labelled=evaluation is not None,
        splits=[name for name in results if name.startswith("test")] + ["validation"],
        stages={**results.get("earlier_stages", {}), "latent": results},
        stage_names=_STAGE_NAMES,
        pictures=drawn,
        flags=flag_files.flag_file(record.flags),
    )
