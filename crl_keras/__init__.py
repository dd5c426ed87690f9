"""Joint angles from camera images with no joint labels, by score-based CRL."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from crl_keras.estimator import Estimator

__version__ = "0.2.0"


def load(model_dir: str | os.PathLike[str]) -> Estimator:
    """Opens a finished run as an estimator. No code from the folder is run."""
    # Imported here so that `--help` and the render workers start without TensorFlow.
    from crl_keras.estimator import Estimator
    from crl_keras.run_folder import RunFolder

    return Estimator(RunFolder(model_dir))
