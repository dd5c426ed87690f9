"""Joint angles from camera images with no joint labels, by score-based CRL."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from crl_keras.settings import VERSION

if TYPE_CHECKING:
    from crl_keras.inference.estimator import Estimator

__version__ = VERSION


def load(model_dir: str | os.PathLike[str]) -> Estimator:
    """Opens a finished run as an estimator. No code from the folder is run."""
    # Imported here so that `--help` and the render workers start without TensorFlow.
    from crl_keras.inference.estimator import Estimator
    from crl_keras.runs.run_folder import RunFolder

    return Estimator(RunFolder(model_dir))
