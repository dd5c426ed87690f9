"""Joint angles from camera images with no joint labels, by score-based CRL."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from crl_keras.errors import InputError
from crl_keras.settings import VERSION, Settings

if TYPE_CHECKING:
    from crl_keras.inference.estimator import Estimator
    from crl_keras.inference.tracker import Tracker

__version__ = VERSION


def load(
    model_dir: str | os.PathLike[str], custom_objects: Mapping[str, Any] | None = None
) -> Estimator:
    """Opens a finished run. No code from the folder is run, so name any `custom_objects`."""
    # Imported here so that `--help` and the render workers start without TensorFlow.
    from crl_keras.inference import compiled
    from crl_keras.inference.estimator import Estimator
    from crl_keras.runs.run_folder import RunFolder

    run = RunFolder(model_dir)
    return Estimator(run, True, run.pipeline(custom_objects), compiled.stored(run))


def track(model_dir: str | os.PathLike[str], filtered: bool = True) -> Tracker:
    """Opens a calibrated run for live use, without TensorFlow (docs/live.md)."""
    from crl_keras.inference.tracker import Tracker
    from crl_keras.runs.run_folder import RunFolder

    return Tracker(RunFolder(model_dir), filtered)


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


def record(
    plan: str | os.PathLike[str],
    output: str | os.PathLike[str],
    send: Callable[[Any], object],
    cameras: Mapping[str, str | Callable[[], Any]],
    *,
    commands: str,
    start: Sequence[float],
    options: Mapping[str, str] | None = None,
) -> None:
    """Plays a plan on your robot, and films it for `ingest --commands=velocity` (docs/live.md).

    However it ends, it tells the arm to stop, and keeps what it has filmed.

    Args:
        plan: The folder that the command `plan` wrote.
        output: A new folder.
        send: Passes a (joints,) array to the arm, and returns at once.
        cameras: For each name a device, pipe or stream, or a function that returns an RGB frame.
        commands: What `send` takes: "position" in radians, or "velocity" in radians a second.
        start: Roughly where the arm is now, in radians. It goes slowly from there to the plan.
        options: FFmpeg's options for the cameras, such as `{"video_size": "640x480"}`.
    """
    from crl_keras.sources.recordings import recorder

    folders = os.fspath(plan), os.fspath(output)
    recorder.record(*folders, send, cameras, commands, start, options or {})
