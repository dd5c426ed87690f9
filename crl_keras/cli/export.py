"""Writes a run as a model that needs nothing of crl-keras, crop and calibration included.

    python -m crl_keras.export --model_dir=RUN --format=saved_model|litert --output=PATH

It takes uint8 `images` (poses, cameras, H, W, channels), as the cameras recorded them. It gives
`latent` and `unfamiliar` and, if the run is calibrated, `angles`, `low`, `high` and `recovered`.
"""

from __future__ import annotations

import pathlib
import zipfile
from collections.abc import Sequence

from absl import flags

from crl_keras import files
from crl_keras.cli import command_line
from crl_keras.runs.run_folder import RunFolder
from crl_keras.settings import flag_files

_SAVED_MODEL_FILES = {"saved_model.pb", "fingerprint.pb", "variables", "assets"}
_SAVED_MODEL_FILES |= {"variables/variables.index", "variables/variables.data-00000-of-00001"}


def _flags() -> flags.FlagValues:
    values = flags.FlagValues()
    flags.DEFINE_string("model_dir", "", "The run folder.", values)
    formats = ("saved_model", "litert")
    flags.DEFINE_enum("format", "saved_model", formats, "Default: saved_model.", values)
    flags.DEFINE_string("output", "", "The folder, or the .tflite file, to write.", values)
    doc = "1 for grey input, 3 for RGB. Default: as recorded."
    flags.DEFINE_enum("channels", None, ("1", "3"), doc, values)
    return values


def _is_saved_model(path: pathlib.Path) -> bool:
    held = {file.relative_to(path).as_posix() for file in path.rglob("*")} - {".DS_Store"}
    return held == _SAVED_MODEL_FILES and b"unfamiliar" in (path / "saved_model.pb").read_bytes()


def _is_litert(path: pathlib.Path) -> bool:
    """LiteRT's tools add labels and the like as a ZIP archive at the end."""
    model = path.read_bytes() if path.is_file() else b""
    return model[4:8] == b"TFL3" and b"unfamiliar" in model and not zipfile.is_zipfile(path)


def main(arguments: Sequence[str]) -> None:
    values = flag_files.parse(_flags(), arguments)
    command_line.require(values, "model_dir", "output")
    run = RunFolder(values.model_dir)
    ours = _is_litert if values.format == "litert" else _is_saved_model
    output = files.output(values.output, "output", ours)

    estimator = command_line.estimator(run)
    from crl_keras.inference import exporting

    with files.replacing(output) as scratch:
        specs = getattr(exporting, values.format)(estimator, int(values.channels or 0), scratch)
    print(f"Wrote {output}.")
    for spec in specs:
        print(f"Input {spec.name}: uint8 {tuple(spec.shape)}")
    print(f"Cameras: {', '.join(estimator.cameras)}")
    uncalibrated = "The run is not calibrated, so the model gives no angles."
    print(f"Joints: {', '.join(estimator.joints)}" if estimator.calibrated else uncalibrated)
    if estimator.calibrated and estimator.calibrated.own_scale:
        print(f"On the scale of their labels: {', '.join(estimator.calibrated.own_scale)}")
    for line in run.warning() + (estimator.calibrated.cautions() if estimator.calibrated else []):
        print(line)


def start() -> None:
    command_line.run(main, __doc__, _flags())
