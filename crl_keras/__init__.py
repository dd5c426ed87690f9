"""Joint angles from camera images with no joint labels, by score-based CRL."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from crl_keras.errors import InputError
from crl_keras.settings import VERSION, Settings

if TYPE_CHECKING:
    from crl_keras.inference.estimator import Estimator

__version__ = VERSION


def load(
    model_dir: str | os.PathLike[str], custom_objects: Mapping[str, Any] | None = None
) -> Estimator:
    """Opens a finished run. No code from the folder is run, so name any `custom_objects`."""
    # Imported here so that `--help` and the render workers start without TensorFlow.
    from crl_keras.inference.estimator import Estimator
    from crl_keras.runs.run_folder import RunFolder

    run = RunFolder(model_dir)
    return Estimator(run, pipeline=run.pipeline(custom_objects))


def fit(
    x: Any,
    environment: Any = None,
    side: Any = None,
    *,
    episode: Any = None,
    direction: Any = None,
    commands: Any = None,
    encoder: Any = None,
    terms: Sequence[Callable[..., Any]] = (),
    settings: Settings | None = None,
    **flags: Any,
) -> Estimator:
    """Trains the three stages on arrays, with a row for each point (docs/fit.md).

    Args:
        x: Float vectors (N, D), or uint8 images (N, cameras, H, W, 1 or 3), which may leave out
            the cameras or the channels.
        environment: Which latent was intervened on, by any name, or else "observational".
        side: 0 or 1 within each pair of interventions. Without it, each latent has one.
        episode: For video, which episode a frame belongs to.
        direction: 1 or -1, as the episode's latent rises or falls.
        commands: (N, joints): the move that leads from each frame to the next, or its sign.
        encoder: A Keras model from a batch of `x` to features (N, size), which is trained.
        terms: Further losses for AE1, each a function of a `method.terms.View`.
        settings: All the settings, in place of those that suit the data and the `flags`.
        **flags: Flags of `train`, such as `seed`, `preset` and `ae1_steps`.
    """
    from crl_keras.data import arrays

    labels = (environment, side, episode, direction, commands)
    data = arrays.given(x, dict(zip(arrays.LABELS, labels, strict=True)))
    if settings and flags:
        raise InputError(f"Give `{min(flags)}` in `settings`, or leave `settings` out.")
    from crl_keras.jobs import fit as job

    own = {} if encoder is None else {"architecture": "plain"}
    return job.fit(data, encoder, terms, settings or job.settings_for(data.metadata, own | flags))
