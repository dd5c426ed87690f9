"""Evaluates a run folder, and writes its `metrics.json` and `report.html`."""

from __future__ import annotations

import json
from typing import Any

from crl_keras import files
from crl_keras.data import reading
from crl_keras.errors import InputError
from crl_keras.evaluation import protocol
from crl_keras.inference import calibration, estimator
from crl_keras.method.pipeline import Pipeline
from crl_keras.report import page
from crl_keras.runs.run_folder import RunFolder
from crl_keras.runs.run_record import FORMAT_VERSION
from crl_keras.settings import OWN

_VERBS = {"doubtful": "is doubtful", "failed": "has failed"}


def write(
    run: RunFolder,
    pipeline: Pipeline,
    dataset: reading.Dataset,
    output_dir: files.Path,
    report: bool = True,
) -> dict[str, Any]:
    """Returns the metrics, which are only the run's own findings if the dataset has no labels.

    If it has, a run with no calibration yet also gets the one fitted here.
    """
    record, findings = run.record, run.findings
    calibrated, evaluation = calibration.load(run), None
    if "calibration" in dataset.records:
        if calibrated and tuple(calibrated.joints) != dataset.metadata.block:
            raise InputError(
                f"{run.path} is calibrated for {', '.join(calibrated.joints)}, and its dataset has "
                f"{', '.join(dataset.metadata.block)}, so what `predict` gives cannot be scored. "
                "Evaluate a copy of the run without its calibration.json."
            )
        evaluation = protocol.evaluate(
            pipeline, run.history(), estimator.limits(run), dataset, calibrated
        )
    results = {
        "format_version": FORMAT_VERSION,
        **{name: record.flags[name] for name in ("regime", "preset", "method", "seed")},
        "dataset": record.dataset,
        "hardware": record.hardware,
        "training_seconds": {name: stage.seconds for name, stage in record.stages.items()},
        "identifiable": not run.objections(),
        "objections": run.objections(),
        **findings,
        **(evaluation.scores if evaluation else {"active_size": pipeline.ae2.active_size}),
    }
    texts = {output_dir / "metrics.json": json.dumps(results, indent=2) + "\n"}
    if report:
        texts[output_dir / "report.html"] = page.render(
            record, results, evaluation, pipeline, dataset
        )
    if evaluation and not calibrated:
        texts |= calibration.as_file(evaluation.calibrated, run)
    files.write_texts(texts)
    return results


def summary(results: dict[str, Any], output_dir: files.Path) -> str:
    """A few lines for the terminal."""
    lines = []
    for split, scores in results.items():
        if not split.startswith("test"):
            continue
        unit = "" if results["regime"] == OWN else " rad^2"
        text = (
            "MSE {mse:.4f} +- {mse_standard_error:.4f}" + unit + "   MCC {mcc:.3f}   R^2 {r2:.3f}"
        )
        if "active_r2" in scores:
            text = "R^2: active {active_r2:.3f} +- {r2_standard_error:.3f}, all {latent_r2:.3f}, "
            text += "features {features_r2:.3f}"
        text += "   leakage {leakage:.3f}" if "leakage" in scores else ""
        lines.append(f"{split:20} {text.format(**scores)}")
    if "unexplained_by_size" in results:
        lines.append(f"The score differences show a block of size {results['active_size']}.")
    for index, found in enumerate(results["verdicts"]):
        if found["reasons"] and results["identifiable"]:
            lines.append(
                f"Coordinate {index} ({found['environment']}) {_VERBS[found['verdict']]}: "
                f"{'; '.join(found['reasons'])}."
            )
    if results.get("unrecovered"):
        lines.append(f"Calibration did not recover {', '.join(results['unrecovered'])}.")
    if not results["identifiable"]:
        lines += ["Result: not identifiable.", *(f"  - {why}" for why in results["objections"])]
    if all(found["verdict"] == "trusted" for found in results["verdicts"]):
        lines.append("Every active coordinate is trusted.")
    return "\n".join([*lines, f"Report: {output_dir / 'report.html'}"])
