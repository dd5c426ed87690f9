"""A calibration from a few labelled frames of recordings, and the frames that are best to label."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Sequence

import numpy as np
from scipy import special, stats

from crl_keras.data.commands import correlations
from crl_keras.inference import calibration
from crl_keras.inference.calibration import Additive, Calibrated, Intervals
from crl_keras.sources.recordings import names

# Ridge penalties for each labelled frame. The first leaves a term out.
_PENALTIES = (1e6, 0.1, 0.003)
# However many frames a tour has, it passes through only about so many distinct poses.
_MOST_DISTINCT = 40
# What a curve or another coordinate must gain in log-likelihood to weigh as much as a line alone.
_COST = 1.0


def _moments(terms: np.ndarray, angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return terms.T @ terms, terms.T @ angles


def _fit(own: np.ndarray, active: np.ndarray, angles: np.ndarray) -> Additive:
    """Each joint gets a line in its `own` coordinate, and more only as far as that helps.

    A few labels cannot choose reliably among the fits, so these are averaged, each weighted by how
    well it does on contiguous stretches. Neighbouring frames are so alike that any curve would
    seem to help.
    """
    blank = Additive(active.mean(axis=0), active.std(axis=0) + 1e-9, np.empty(0), np.empty(0))
    terms = np.c_[blank.terms(active), np.ones(len(active))]
    whole, stretches = _moments(terms, angles), calibration.folds(len(active))
    parts = [_moments(terms[rows], angles[rows]) for rows in stretches]
    gram, cross = (w - np.array(p) for w, p in zip(whole, zip(*parts, strict=True), strict=True))
    best = np.abs(correlations(active, angles)).argmax(axis=0)
    weights = []
    for joint, (true, line) in enumerate(zip(angles.T, np.where(own < 0, best, own), strict=True)):
        fits, evidence = [], []
        for choice in itertools.product(_PENALTIES, repeat=3):
            own_bumps, lines, bumps = choice
            penalty = np.full((active.shape[1], Additive.TERMS), bumps)
            penalty[line], penalty[:, 0], penalty[line, 0] = own_bumps, lines, 1e-6
            ridge = np.diag(np.append(penalty, 0) * len(active))
            found = np.linalg.solve(gram + ridge, cross[..., [joint]])[..., 0]
            estimates = [terms[rows] @ w for rows, w in zip(stretches, found, strict=True)]
            error = np.mean((np.concatenate(estimates) - true) ** 2) + 1e-12
            cost = _COST * np.count_nonzero(np.less(choice, _PENALTIES[0]))
            evidence.append(-min(len(active), _MOST_DISTINCT) / 2 * np.log(error) - cost)
            fits.append(np.linalg.solve(whole[0] + ridge, whole[1][:, joint]))
        weights.append(special.softmax(evidence) @ fits)
    stacked = np.transpose(weights)
    return dataclasses.replace(blank, weights=stacked[:-1], offset=stacked[-1])


def calibrate(
    joints: list[str],
    active: np.ndarray,
    residual: np.ndarray,
    angles: np.ndarray,
    coordinates: Sequence[str] = (),
    flattery: np.ndarray | float = 0.0,
) -> tuple[Calibrated, np.ndarray, np.ndarray]:
    """The calibration, each frame's angles from one without its stretch, and the MSE to expect.

    Args:
        joints: A name for each column of `angles`.
        active: (N, coordinates).
        residual: (N,).
        angles: (N, joints).
        coordinates: Their names, if they have any. A joint of the same name goes with that one.
        flattery: The variance that each coordinate's error gains on fresh frames, if training saw
            these. The error to expect is no less than that.
    """
    keys, active = [names.key(name) for name in coordinates], active.astype(float)
    own = np.array([keys.index(key) if key in keys else -1 for key in map(names.key, joints)])
    fit = functools.partial(_fit, own)
    held_out, fitted = calibration.held_out(fit, active, angles), fit(active, angles)
    errors, noise = np.abs(held_out - angles), np.sqrt(flattery) * np.eye(active.shape[1])
    unseen = sum(np.mean((fitted(active + step) - fitted(active)) ** 2, axis=0) for step in noise)
    # Both measures hold the noise of the commands, so they are not added.
    mse = np.mean(errors**2, axis=0)
    unseen, intervals = np.maximum(unseen - mse, 0), Intervals.fit(residual, errors)
    reach = intervals(residual).mean(axis=0) + 1e-12
    wider = np.hypot(1, stats.norm.ppf((1 + calibration.COVERAGE) / 2) * np.sqrt(unseen) / reach)
    intervals = dataclasses.replace(intervals, width=intervals.width * wider)
    missed = (mse + unseen) / angles.var(axis=0)
    return Calibrated(joints, fitted, intervals).judged(active, missed), held_out, mse + unseen


def best_frames(active: np.ndarray, count: int) -> np.ndarray:
    """The rows of `count` (N, coordinates) poses that are spread over all that the arm does.

    Each is the most typical of a cluster. The extremes would fix a line more firmly, but intervals
    hold for frames like the labelled ones, and the extremes are often misread.
    """
    from sklearn import cluster, preprocessing

    poses = preprocessing.scale(active.astype(float))
    distances = cluster.KMeans(count, n_init=4, random_state=0).fit_transform(poses)
    return np.unique(distances.argmin(axis=0))
