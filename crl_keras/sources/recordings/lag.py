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

from crl_keras.data.commands import correlations
from crl_keras.data.images import at_most
from crl_keras.data.schema import Crop
from crl_keras.errors import InputError
from crl_keras.runtime import console
from crl_keras.sources.recordings import names, offsets, stretches
from crl_keras.sources.recordings.clocks import Clock
from crl_keras.sources.recordings.logs import Steps
from crl_keras.sources.recordings.recording import Timeline

# All in kept frames, of which there are about ten a second: those that the map is fitted to, the
# most that are looked at in each of many episodes, the length of a move, and the range of lags.
_SURVEYED, _OF_AN_EPISODE, _SPAN, _LAGS = 6000, 600, 8, (-5, 15)
_FOLDS, _PENALTY, _FEWEST_MOVES = 10, 0.3, 40
# Below this correlation in every joint, the map has found nothing.
_CHANCE = 0.4
# Where episodes usually agree with their logs this well, one that falls below the first share of
# that is refused, and one below the second is named.
_CLEAR, _WRONG, _ODD = 0.5, 0.35, 0.55

# Up to this share of the episodes are left out if they disagree, since in a large dataset there is
# always some mishap. More are refused.
_MISHAPS = 0.05

Episodes = Callable[[Sequence[int]], Iterable[Timeline]]


@dataclasses.dataclass(frozen=True)
class Match:
    """How the logs go with the footage.

    Attributes:
        lag: In frames, or None if the pictures do not show it apart from the offsets.
        steps: Each episode's with its offset, or None if the episode is to be left out.
    """

    lag: int | None
    steps: list[Steps | None]
    notes: list[str]


@dataclasses.dataclass(frozen=True)
class _Moves:
    """How an episode's thumbnails `changed` from each of its `places` to the one `_SPAN` on."""

    steps: Steps
    places: Clock
    period: float
    changed: np.ndarray

    def commanded(self, lag: int, shifts: np.ndarray | float = 0.0) -> np.ndarray:
        """(moves, joints), or that for each of some (N, 1) `shifts` of the offset."""
        done = self.steps.done_by(self.places.ticks + shifts, lag * self.period)
        return done[..., _SPAN:, :] - done[..., :-_SPAN, :]


def _moves(timeline: Timeline, steps: Steps, crops: Sequence[Crop], most: int) -> _Moves:
    frames, places = stretches.kept(timeline)[:most], steps.places(timeline)
    views = np.concatenate(list(timeline.views(frames, crops, (32, 32, 1))), dtype="f")[..., 0]
    views /= views.mean(axis=(2, 3), keepdims=True) + 1
    flat = ndimage.gaussian_filter(views, 1, axes=(2, 3))[..., ::2, ::2].reshape(len(views), -1)
    return _Moves(steps, places.only(frames), places.period, flat[_SPAN:] - flat[:-_SPAN])


def _placed(timeline: Timeline, moves: _Moves) -> _Moves:
    """With the offset of a log that goes by time. The map is then fitted to this episode alone."""
    steps = moves.steps
    if not steps.clock.timed:
        steps.check_length(timeline)
        return moves
    offset = given = offsets.stated(timeline, steps.clock)
    if len(moves.changed) >= _FEWEST_MOVES and not steps.clock.shares_with(timeline.clock):
        changed = moves.changed[: 2 * _OF_AN_EPISODE]
        held_out = _fitted(changed, np.eye(len(changed)))[1]

        def misfit(tried: np.ndarray) -> np.ndarray:
            told = moves.commanded(0, tried[:, None])[:, : len(changed)]
            fits = np.maximum([_agreement(held_out @ each, each) for each in told], 0)
            return np.log(1.001 - fits**2).sum(axis=1)

        places = moves.places.only(np.s_[: len(changed) + _SPAN])
        offset = offsets.search(misfit, places, steps.clock, places.period, given)
        # A small difference from the stated offset is the lag, which all episodes show better.
        if given is not None and _LAGS[0] < (given - (offset or 0)) / places.period < _LAGS[1]:
            offset = given
    if offset is None:
        raise InputError(
            f"The motion does not show when {steps.name} starts against the video, or fits at "
            "several times. Is its time in seconds? Cut the log to start and end with the video, "
            "or give it a column `frame`."
        )
    return dataclasses.replace(
        moves, steps=dataclasses.replace(steps, offset=offset, seen=offset != given)
    )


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


def match(episodes: Episodes, steps: Sequence[Steps], crops: Sequence[Crop]) -> Match:
    """Finds each log's offset and the arm's lag, and checks that each log is its episode's.

    Args:
        episodes: Gives the footage at some rising places in `steps`.
        steps: Each episode's commands.
        crops: Each camera's.
    """
    first = next(iter(episodes([0])))
    stride, placed = stretches.stride(first), list(steps)
    spans = [each.clock.span * (first.rate if each.clock.timed else 1) for each in steps]
    usual = np.clip(np.median(spans) / stride, 1, _OF_AN_EPISODE)
    chosen = at_most(len(steps), round(_SURVEYED / usual)).tolist()
    with console.progress("Matching the commands", len(steps), "episodes") as bar:

        def looked_at(places: Sequence[int]) -> Iterator[_Moves]:
            most = max(_SURVEYED // len(chosen), _OF_AN_EPISODE)
            for place, timeline in zip(places, episodes(places), strict=True):
                moves = _placed(timeline, _moves(timeline, steps[place], crops, most))
                placed[place] = moves.steps
                yield moves
                bar.update()

        survey = list(looked_at(chosen))
        lags = range(_LAGS[0] * stride, _LAGS[1] * stride + 1)
        lags = range(1) if all(moves.steps.seen for moves in survey) else lags
        fit = _Fit.of(survey, lags)
        for moves in looked_at(sorted(set(range(len(steps))) - set(chosen))):
            if fit:
                fit.score(moves, moves.changed @ fit.weights)
    seen = [offsets.described(s.offset, s.clock, s.name) for s in placed if s.seen]
    notes = seen[:8] + [f"The motion showed {len(seen) - 8} more offsets."] * (len(seen) > 8)
    if fit is None:
        unseen = (
            "The pictures show no sign of following the commands, so no lag could be found and 0 "
            "is assumed. Do the logs belong to these videos?"
        )
        return Match(None, [*placed], [*notes, unseen])
    wrong, odd = _odd(fit.scores)
    kept = [None if each.name in wrong else each for each in placed]
    return Match(fit.lag if len(lags) > 1 else None, kept, notes + odd)


@dataclasses.dataclass(frozen=True)
class _Fit:
    """The map at the best lag. It follows each joint to the correlation in `fits`.

    Attributes:
        variance: Of each joint's commanded moves.
        scores: How well each episode agrees with its log, by the log's name.
    """

    lag: int
    weights: np.ndarray
    fits: np.ndarray
    variance: np.ndarray
    scores: dict[str, float]

    @classmethod
    def of(cls, survey: Sequence[_Moves], lags: range) -> _Fit | None:
        changed = np.concatenate([moves.changed for moves in survey])
        if len(changed) < _FEWEST_MOVES:
            return None
        told = [np.concatenate([moves.commanded(lag) for moves in survey]) for lag in lags]
        weights, held_out = (np.hsplit(a, len(lags)) for a in _fitted(changed, np.hstack(told)))
        fits = np.maximum([_agreement(*pair) for pair in zip(held_out, told, strict=True)], 0)
        best = int(np.argmax(np.sum(fits**2, axis=1)))
        if fits[best].max() < _CHANCE:
            return None
        if lags[best] and best in {0, len(lags) - 1}:
            raise InputError(
                f"The arm is out of step with its commands by {abs(lags[best])} frames or more. "
                "Make the logs start with the videos, or give them a column `time` and no `frame`."
            )
        fit = cls(lags[best], weights[best], fits[best], told[best].var(axis=0) + 1e-30, {})
        ends = np.cumsum([len(moves.changed) for moves in survey])
        for moves, estimated in zip(survey, np.split(held_out[best], ends), strict=False):
            fit.score(moves, estimated)
        return fit

    def score(self, moves: _Moves, estimated: np.ndarray) -> None:
        commanded = moves.commanded(self.lag)
        if len(commanded) >= _FEWEST_MOVES:
            # A joint counts as far as the map can see it, and as it moves in this episode.
            shares = self.fits**2 * np.minimum(commanded.var(axis=0) / self.variance, 1)
            if shares.sum() > 0.25 * np.sum(self.fits**2):
                agreement = _agreement(estimated, commanded)
                self.scores[moves.steps.name] = float(np.average(agreement, weights=shares))


def _odd(scores: dict[str, float]) -> tuple[list[str], list[str]]:
    """The logs to leave out, and notes."""
    usual = np.quantile(list(scores.values()), 0.75) if len(scores) > 2 else 0
    if usual < _CLEAR:
        return [], []
    cause = "Is it the log of another episode, or was a camera moved?"
    wrong = [name for name, score in scores.items() if score < _WRONG * usual]
    fault = f"The arm does not move as {names.some(wrong)} says, though it follows the other logs."
    if len(wrong) > _MISHAPS * len(scores):
        raise InputError(f"{fault} {cause} --episodes can leave an episode out.")
    odd = names.some(n for n, score in scores.items() if _WRONG <= score / usual < _ODD)
    notes = [f"{fault} {cause} That episode was left out."] * bool(wrong)
    return wrong, notes + [f"The arm follows {odd} less closely than the others. {cause}"] * bool(
        odd
    )
