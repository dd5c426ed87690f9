"""Finds how late an arm follows its commands, from its pictures and with no labels.

A linear map of blurred thumbnails follows the large joints roughly. The lag is the delay of the
commands at which such a map best explains them on stretches that it was not fitted to. An episode
that the map cannot explain, when it explains the others, has the wrong log.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from scipy import linalg, ndimage

from crl_keras import console
from crl_keras.data.schema import Crop
from crl_keras.errors import InputError
from crl_keras.images import at_most
from crl_keras.method.commands import correlations
from crl_keras.recordings import names
from crl_keras.recordings.recording import Timeline
from crl_keras.sources.recordings import stretches
from crl_keras.sources.recordings.logs import Steps

# All in kept frames, of which there are about ten a second: those that the map is fitted to, the
# most that are looked at in each of many episodes, the length of a move, and the range of lags.
_SURVEYED, _OF_AN_EPISODE, _SPAN, _LAGS = 6000, 600, 8, (-5, 15)
_FOLDS, _PENALTY, _FEWEST_MOVES = 10, 0.3, 40
# Below this correlation in every joint, the map has found nothing.
_CHANCE = 0.4
# Where episodes usually agree with their logs this well, one that falls below the first share of
# that is refused, and one below the second is named.
_CLEAR, _WRONG, _ODD = 0.5, 0.35, 0.55

Episodes = Callable[[Sequence[int]], Iterable[Timeline]]


@dataclasses.dataclass(frozen=True)
class _Moves:
    """How an episode's thumbnails `changed` from each of the `frames` to the one `_SPAN` on."""

    steps: Steps
    frames: np.ndarray
    changed: np.ndarray

    def commanded(self, lag: int) -> np.ndarray:
        done = self.steps.done_by(self.frames, lag)
        return done[_SPAN:] - done[:-_SPAN]


def _moves(timeline: Timeline, steps: Steps, crops: Sequence[Crop], most: int) -> _Moves:
    frames = stretches.kept(timeline)[:most]
    views = np.concatenate(list(timeline.views(frames, crops, (32, 32, 1))), dtype="f")[..., 0]
    views /= views.mean(axis=(2, 3), keepdims=True) + 1
    flat = ndimage.gaussian_filter(views, 1, axes=(2, 3))[..., ::2, ::2].reshape(len(views), -1)
    return _Moves(steps, frames, flat[_SPAN:] - flat[:-_SPAN])


def _fitted(changed: np.ndarray, commanded: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ridge regression's weights, and each row's estimate from a fit without its stretch."""
    changed = changed.astype(float)
    gram, cross = changed.T @ changed, changed.T @ commanded
    gram += (_PENALTY * np.diagonal(gram).mean() + 1e-9) * np.eye(len(gram))
    parts = zip(*(np.array_split(rows, _FOLDS) for rows in (changed, commanded)), strict=True)
    held_out = [x @ linalg.solve(gram - x.T @ x, cross - x.T @ y, assume_a="pos") for x, y in parts]
    return linalg.solve(gram, cross, assume_a="pos"), np.concatenate(held_out)


def _agreement(estimated: np.ndarray, commanded: np.ndarray) -> np.ndarray:
    return np.diagonal(correlations(estimated, commanded))


def find(
    episodes: Episodes, steps: Sequence[Steps], crops: Sequence[Crop]
) -> tuple[int | None, list[str]]:
    """The lag in frames, or None if the pictures do not show it, and notes on odd episodes.

    Args:
        episodes: Gives the footage at some rising places in `steps`.
        steps: Each episode's commands.
        crops: Each camera's.
    """
    first = next(iter(episodes([0])))
    stride = stretches.stride(first)
    usual = np.clip(np.median([len(each.values) for each in steps]) / stride, 1, _OF_AN_EPISODE)
    chosen = at_most(len(steps), round(_SURVEYED / usual)).tolist()
    with console.progress("Matching the commands", len(steps), "episodes") as bar:

        def looked_at(places: Sequence[int]) -> Iterator[_Moves]:
            most = max(_SURVEYED // len(chosen), _OF_AN_EPISODE)
            for place, timeline in zip(places, episodes(places), strict=True):
                steps[place].check_length(len(timeline), timeline.sources[0].name)
                yield _moves(timeline, steps[place], crops, most)
                bar.update()

        survey = list(looked_at(chosen))
        changed = np.concatenate([moves.changed for moves in survey])
        if len(changed) < _FEWEST_MOVES:
            return None, []
        lags = range(_LAGS[0] * stride, _LAGS[1] * stride + 1)
        told = [np.concatenate([moves.commanded(lag) for moves in survey]) for lag in lags]
        weights, held_out = (np.hsplit(a, len(lags)) for a in _fitted(changed, np.hstack(told)))
        fits = np.maximum([_agreement(*pair) for pair in zip(held_out, told, strict=True)], 0)
        best = int(np.argmax(np.sum(fits**2, axis=1)))
        if fits[best].max() < _CHANCE:
            return None, []
        if best in {0, len(lags) - 1}:
            raise InputError(
                f"The arm is out of step with its commands by {abs(lags[best])} frames or more. "
                "Make the logs start with the videos."
            )
        scores: dict[str, float] = {}

        def score(moves: _Moves, estimated: np.ndarray) -> None:
            commanded = moves.commanded(lags[best])
            if len(commanded) >= _FEWEST_MOVES:
                # A joint counts as far as the map can see it, and as it moves in this episode.
                moved = np.minimum(commanded.var(axis=0) / (told[best].var(axis=0) + 1e-30), 1)
                shares = fits[best] ** 2 * moved
                if shares.sum() > 0.25 * np.sum(fits[best] ** 2):
                    agreement = _agreement(estimated, commanded)
                    scores[moves.steps.name] = float(np.average(agreement, weights=shares))

        ends = np.cumsum([len(moves.changed) for moves in survey])
        for moves, estimated in zip(survey, np.split(held_out[best], ends), strict=False):
            score(moves, estimated)
        for moves in looked_at(sorted(set(range(len(steps))) - set(chosen))):
            score(moves, moves.changed @ weights[best])
    return lags[best], _odd(scores)


def _odd(scores: dict[str, float]) -> list[str]:
    usual = np.quantile(list(scores.values()), 0.75) if len(scores) > 2 else 0
    if usual < _CLEAR:
        return []
    cause = "Is it the log of another episode, or was a camera moved?"
    if wrong := [name for name, score in scores.items() if score < _WRONG * usual]:
        raise InputError(
            f"The arm does not move as {names.some(wrong)} says, though it follows the other logs. "
            f"{cause} --episodes can leave an episode out."
        )
    odd = names.some(name for name, score in scores.items() if score < _ODD * usual)
    return [f"The arm follows {odd} less closely than the other logs. {cause}"] * bool(odd)
