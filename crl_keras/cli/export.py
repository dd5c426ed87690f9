"""Writes a run as a model that needs nothing of crl-keras, crop and calibration included.

    python -m crl_keras.export --model_dir=RUN --format=saved_model|litert --output=PATH

It takes uint8 `images` (poses, cameras, H, W, channels), as the cameras recorded them. It gives
`latent` and `unfamiliar` and, if the run is calibrated, `angles`, `low`, `high` and `recovered`.
If a camera has moved since training, give a recent recording as --input, and the model undoes that.
"""

from __future__ import annotations

import pathlib
import zipfile
from collections.abc import Sequence
from typing import TYPE_CHECKING

from absl import flags

from crl_keras import files, runtime
from crl_keras.cli import command_line
from crl_keras.data.schema import joined
from crl_keras.errors import InputError
from crl_keras.runs.run_folder import RunFolder
from crl_keras.settings import flag_files

if TYPE_CHECKING:
    from crl_keras.data.steadying import Steadier
    from crl_keras.inference.estimator import Estimator

_LAST_FRAMES = 30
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
    doc = "A recording that shows where the cameras stand now, if they have moved."
    flags.DEFINE_string("input", "", doc, values)
    flags.DEFINE_string("episode", "", "If --input holds many: which.", values)
    return values


def _is_saved_model(path: pathlib.Path) -> bool:
    held = {file.relative_to(path).as_posix() for file in path.rglob("*")} - {".DS_Store"}
    return held == _SAVED_MODEL_FILES and b"unfamiliar" in (path / "saved_model.pb").read_bytes()


def _is_litert(path: pathlib.Path) -> bool:
    """LiteRT's tools add labels and the like as a ZIP archive at the end."""
    model = path.read_bytes() if path.is_file() else b""
    return model[4:8] == b"TFL3" and b"unfamiliar" in model and not zipfile.is_zipfile(path)


def _steadied(estimator: Estimator, values: flags.FlagValues) -> list[Steadier]:
    """Where the cameras stand at the end of --input."""
    metadata = estimator.run.record.metadata
    timeline = command_line.timeline(estimator.run, values.input, values.episode)
    steadiers = estimator.steadiers(metadata.recorded)
    batches = timeline.views(timeline.paired()[-_LAST_FRAMES:], steadiers, metadata.image_size)
    if joined(map(estimator.measure, batches))["unreadable"].mean() > 0.5:
        raise InputError(
            f"Most frames of {values.input} are unfamiliar even when registered. Has a camera "
            "moved too far, or to another viewpoint?"
        )
    command_line.say_moves(metadata.cameras, steadiers)
    return steadiers


def main(arguments: Sequence[str]) -> None:
    values = flag_files.parse(_flags(), arguments)
    command_line.require(values, "model_dir", "output")
    run = RunFolder(values.model_dir)
    ours = _is_litert if values.format == "litert" else _is_saved_model
    output = files.output(values.output, "output", ours)

    if values.episode:
        command_line.require(values, "input")

    runtime.start(run.record.flags)
    from crl_keras.inference import exporting
    from crl_keras.inference.estimator import Estimator

    estimator, write = Estimator(run), getattr(exporting, values.format)
    steadiers = _steadied(estimator, values) if values.input else []
    with files.replacing(output) as scratch:
        specs = write(estimator, int(values.channels or 0), scratch, steadiers)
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
