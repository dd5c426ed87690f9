"""Plays a plan on a robot, and films it as `ingest` reads it (docs/live.md)."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import json
import math
import pathlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent import futures

import numpy as np

from crl_keras import files
from crl_keras.errors import InputError
from crl_keras.runtime import console, interruption
from crl_keras.sources.recordings import footage, free_motion, live, names, planning, spreadsheet
from crl_keras.sources.recordings.layouts.folder import LOG

# A device, a pipe or a stream, or a function that returns the present RGB frame.
Camera = str | Callable[[], np.ndarray]

# Seconds of frames that may wait for their encoder, and for which a live camera may be silent.
_BACKLOG, _PATIENCE = 2.0, 5.0
# The share of the plan's top speed at which the arm goes to its first pose.
_APPROACH = 0.5
# No angle in radians is larger.
_WIDEST = 4 * np.pi


def _poses(sheet: spreadsheet.Sheet, joints: Sequence[str]) -> np.ndarray:
    """These move a robot, so nothing is guessed."""
    columns, named = zip(*map(sheet.measures, joints), strict=True)
    poses, frames = np.transpose(columns), sheet.counts("frame")
    sound = np.all((np.abs(poses) <= _WIDEST) & np.isin(named, ("", "radians")).T, axis=1)
    for row in np.flatnonzero(~sound | (frames != np.arange(len(frames)))).tolist():
        raise sheet.fault(row, f"this must be frame {row}, with each joint's angle in radians.")
    return poses


@dataclasses.dataclass(frozen=True)
class Plan:
    """The folder that `plan` wrote: each episode's (frames, joints) poses, at a `rate` a second."""

    joints: list[str]
    episodes: dict[str, np.ndarray]
    rate: float

    @classmethod
    def read(cls, folder: pathlib.Path) -> Plan:
        found = [e for e in names.entries(folder) if e.is_dir()] if folder.is_dir() else []
        try:
            settings = json.loads((folder / free_motion.SETTINGS).read_bytes())
            rate, joints = float(settings["rate"]), list(map(str, settings["joints"]))
        except (OSError, LookupError, TypeError, ValueError):
            rate, joints = 0.0, []
        if not (found and joints and 0 < rate < math.inf):
            raise InputError(
                f"{folder} is not a plan of continuous motion, with its rate and joints in "
                f"{free_motion.SETTINGS}. The command `plan` writes one."
            )
        episodes = {
            episode.name: _poses(spreadsheet.read(episode / free_motion.POSES, "frame"), joints)
            for episode in found
        }
        plan = cls(joints, episodes, rate)
        steps = np.abs(np.diff(np.concatenate([*episodes.values()]), axis=0))
        if np.any(steps > 3 * plan.fastest + 1e-3):
            raise InputError(
                f"The poses in {folder} jump, which could damage the arm. Is an episode or a row "
                "missing? Make the plan again."
            )
        return plan

    @property
    def fastest(self) -> np.ndarray:
        """Each joint's top speed in radians a frame, leaving out any rare jump."""
        steps = np.concatenate([np.abs(np.diff(p, axis=0)) for p in self.episodes.values()])
        return np.array([np.quantile(s[s > 0], 0.95) if s.any() else 1e-3 for s in steps.T])


class _Arm:
    """Sends one command a frame, and reckons where the arm has been told to be."""

    def __init__(
        self, send: Callable[[np.ndarray], object], kind: str, start: np.ndarray, plan: Plan
    ) -> None:
        self._send, self._by_velocity, self.pose = send, kind == "velocity", start
        self._rate, self._most = plan.rate, 1.5 * plan.fastest
        self._velocity, self._sent, self._due = np.zeros_like(start), -math.inf, -math.inf

    def wait(self) -> float:
        """Until the next frame is due, which it returns the time of. It never hurries after one."""
        time.sleep(max(self._due - time.monotonic(), 0))
        now = time.monotonic()
        self._due = max(self._due, now - 0.5 / self._rate) + 1 / self._rate
        return now

    def steer(self, goal: np.ndarray) -> None:
        now = time.monotonic()
        if self._velocity.any():
            self.pose = self.pose + self._velocity * (now - self._sent)
        if self._by_velocity:
            self._velocity = np.clip(goal - self.pose, -self._most, self._most) * self._rate
        else:
            self.pose = goal
        self._sent = now
        self._send((self._velocity if self._by_velocity else goal).copy())

    def stop(self) -> None:
        self._send(np.zeros_like(self.pose) if self._by_velocity else self.pose.copy())


@contextlib.contextmanager
def _cameras(
    given: Mapping[str, Camera], options: Mapping[str, str]
) -> Iterator[Callable[[], dict[str, np.ndarray]]]:
    """Yields a function that returns each one's present frame."""
    sources = {}
    shapes: dict[str, tuple[int, ...]] = {}
    for name, camera in given.items():
        if not names.tidy(name) or name.startswith(".") or set(name) & set("/\\"):
            raise InputError(f"{name!r} cannot name a camera, since it is to name a file.")
        if not callable(camera):
            if (address := live.Address.of(str(camera))) is None:
                raise InputError(f"Camera {name} must be a device, a pipe, a stream or a function.")
            sources[name] = address

    def grab() -> dict[str, np.ndarray]:
        found = feeds.latest() | {n: np.array(c()) for n, c in given.items() if callable(c)}
        for name, frame in found.items():
            shape = shapes.setdefault(name, (*frame.shape[:2], 3))
            if frame.dtype != np.uint8 or frame.shape != shape:
                raise InputError(
                    f"Camera {name} must give uint8 RGB frames (H, W, 3) of one size; got "
                    f"{frame.dtype} {frame.shape}."
                )
        return found

    with live.Cameras(sources, options, _PATIENCE) as feeds:
        yield grab


class _Take:
    """One episode's files. It appears in `output` only when it is closed, and then whole."""

    def __init__(self, folder: pathlib.Path, plan: Plan, cameras: Sequence[str]) -> None:
        self._folder, self._plan, self._stack = folder, plan, contextlib.ExitStack()
        self._rows: list[tuple[float, np.ndarray]] = []
        self._scratch = self._stack.enter_context(files.scratch(folder.parent)) / folder.name
        self._scratch.mkdir()
        self._videos = self._stack.enter_context(contextlib.ExitStack())
        self._writers = {
            name: self._videos.enter_context(
                footage.writing(self._scratch / f"{name}.mp4", plan.rate)
            )
            for name in cameras
        }

    def add(self, frames: Mapping[str, np.ndarray], when: float, step: np.ndarray) -> None:
        """`when` is in Unix seconds, and `step` the move that is commanded after these frames."""
        first = self._rows[0][0] if self._rows else when
        for name, frame in frames.items():
            self._writers[name](frame, when - first)
        self._rows.append((when, step))

    def close(self) -> None:
        with self._stack:
            if not self._rows:
                self._videos.pop_all()
                return
            self._videos.close()
            rows = (
                [frame, round(when, 4), *step.round(6).tolist()]
                for frame, (when, step) in enumerate(self._rows)
            )
            planning.write_table(self._scratch / LOG, ["frame", "time", *self._plan.joints], rows)
            self._scratch.rename(self._folder)


def record(
    folder: str,
    output: str,
    send: Callable[[np.ndarray], object],
    cameras: Mapping[str, Camera],
    commands: str,
    start: Sequence[float],
    options: Mapping[str, str],
) -> None:
    """See `crl_keras.record`."""
    plan, target = Plan.read(files.fetch(folder)), files.output(output, "output")
    pose = np.array(start, float)
    if commands not in {"position", "velocity"}:
        raise InputError(f'`commands` must be "position" or "velocity"; got {commands!r}.')
    if pose.shape != (len(plan.joints),) or not np.all(np.abs(pose) <= _WIDEST):
        raise InputError(f"`start` needs the angles of {', '.join(plan.joints)}, in radians.")
    if not cameras or not isinstance(target, pathlib.Path):
        raise InputError("Recording needs a camera, and a local folder as its output.")
    arm, every = _Arm(send, commands, pose, plan), np.concatenate([*plan.episodes.values()])
    steps = np.diff(every, axis=0, append=every[-1:])
    approach = math.ceil(np.max(np.abs(every[0] - pose) / (_APPROACH * plan.fastest)))
    take, done, epoch = None, 0, time.time() - time.monotonic()
    waiting: collections.deque[futures.Future[None]] = collections.deque()
    with interruption.raised(), _cameras(cameras, options) as grab:
        # The arm does not move until every camera has been seen to work.
        grab()
        encoder = futures.ThreadPoolExecutor(1)
        try:
            for goal in np.linspace(pose, every[0], approach + 1)[1:]:
                arm.wait()
                arm.steer(goal)
            with console.progress("Recording", len(every), "frames") as bar:
                for name, poses in plan.episodes.items():
                    take = _Take(target / name, plan, list(cameras))
                    for row in range(done, done := done + len(poses)):
                        now, frames = arm.wait(), grab()
                        arm.steer(every[row] + steps[row])
                        waiting.append(encoder.submit(take.add, frames, epoch + now, steps[row]))
                        _keep_up(waiting, plan.rate)
                        bar.update()
                    waiting.append(encoder.submit(take.close))
                    take = None
            arm.wait()
        finally:
            # A second Ctrl-C must not come between the arm and its stop.
            with interruption.deferred():
                try:
                    arm.stop()
                finally:
                    waiting += [encoder.submit(take.close)] if take else []
                    encoder.shutdown()
    _keep_up(waiting, plan.rate)


def _keep_up(waiting: collections.deque[futures.Future[None]], rate: float) -> None:
    """Raises what went wrong in writing."""
    while waiting and waiting[0].done():
        waiting.popleft().result()
    if len(waiting) > _BACKLOG * rate + 2:
        raise InputError(
            "The frames come faster than they can be encoded. Make them smaller, or plan with a "
            "lower --rate."
        )
