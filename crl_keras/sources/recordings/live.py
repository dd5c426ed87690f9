"""Cameras, pipes and streams, of which only the newest frame is ever wanted (docs/live.md)."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import pathlib
import re
import stat
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter

from crl_keras.errors import InputError
from crl_keras.sources.recordings import footage, names

# Seconds after which a frame is too old to stand for the present.
STALE = 0.5
# The first frame may take this many times as long as any other, since it waits for a keyframe.
_FIRST_FRAME = 3
# What FFmpeg may use to reach each kind of address. A pipe can thus never lead to the network.
_PROTOCOLS = {
    "tcp": "tcp",
    "udp": "udp",
    "rtp": "rtp,udp",
    "srt": "srt,udp",
    "rtsp": "rtsp,rtp,tcp,udp",
    "rtsps": "rtsps,rtp,tcp,tls,udp",
    "rtmp": "rtmp,tcp",
    "http": "http,https,tcp,tls",
    "https": "https,tcp,tls",
}
_DEVICES = ("v4l2", "avfoundation", "dshow")


@dataclasses.dataclass(frozen=True)
class Address:
    """How FFmpeg opens a live source. A `piped` one may end without any fault."""

    target: str
    protocols: str = "file"
    form: str | None = None
    piped: bool = False

    @classmethod
    def of(cls, typed: str) -> Address | None:
        """None for anything that is not live, such as a file."""
        scheme, _, rest = typed.partition(":")
        if scheme.lower() in _PROTOCOLS and rest.startswith("//"):
            return cls(f"{scheme.lower()}:{rest}", _PROTOCOLS[scheme.lower()])
        if scheme in _DEVICES and rest:
            return cls(rest, form=scheme)
        if typed == "-":
            return cls("pipe:0", "pipe", piped=True)
        path = os.path.abspath(os.path.expanduser(typed))
        mode = os.stat(path).st_mode if os.path.exists(path) else 0
        if stat.S_ISCHR(mode):
            return cls(path, form="v4l2")
        return cls(path, piped=True) if stat.S_ISFIFO(mode) else None


def addresses(typed: Sequence[str], cameras: Sequence[str]) -> dict[str, Address] | None:
    """Each camera's, from values such as `front=/dev/video0`, or None if the input is not live."""
    if len(typed) == 1 and (folder := pathlib.Path(typed[0]).expanduser()).is_dir():
        live = [entry for entry in names.entries(folder) if Address.of(str(entry))]
        typed = [f"{entry.stem}={entry}" for entry in live] or typed
    known, found = {names.key(name): name for name in cameras}, {}
    for place, entry in enumerate(typed):
        named = None if Address.of(entry) else re.fullmatch("([^=/]+)=(.+)", entry)
        if (address := Address.of(named[2] if named else entry)) is None:
            if len(typed) == 1:
                return None
            raise InputError(
                f"--input number {place + 1} is no camera, pipe or stream. Only those are given "
                "one by one; the files of a recording go in one folder."
            )
        if not named and len(cameras) > 1:
            raise InputError(
                f"Say which camera each --input is, as in --input={cameras[0]}=ADDRESS. The run "
                f"has {', '.join(cameras)}."
            )
        found[known.get(names.key(named[1]), named[1]) if named else cameras[0]] = address
    if set(found) != set(cameras) or len(found) < len(typed):
        raise InputError(f"Give one --input for each of the cameras {', '.join(cameras)}.")
    return {name: found[name] for name in cameras}


@dataclasses.dataclass(frozen=True)
class Shot:
    """A camera's frame of that `number`, which `arrived` at that time of `time.monotonic`."""

    number: int
    arrived: float
    frame: Any


class Feed:
    """One camera. A thread takes its packets as they come, and drops those that no frame needs.

    Attributes:
        ended: Why no more will come, or "" while they do.
        period: The usual seconds between two frames.
    """

    def __init__(
        self, address: Address, options: Mapping[str, str], arrival: threading.Event
    ) -> None:
        self.address, self.ended, self.failed, self.period = address, "", False, 0.0
        self._arrival, self._lock, self._closed = arrival, threading.Lock(), threading.Event()
        self._pending: list[Any] = []
        self._converter = VideoReformatter()
        # Nothing can wake a thread that waits on a pipe, so it must not keep the process alive.
        threading.Thread(target=self._read, args=(options,), daemon=True).start()

    def newest(self) -> Shot | None:
        """The latest frame since the last call, if there is one."""
        with self._lock:
            pending, self._pending = self._pending, []
        shot = None
        for packet in pending:
            # A stream that is joined midway, or loses packets, recovers at its next keyframe.
            with contextlib.suppress(av.FFmpegError):
                for frame in packet.decode():
                    if frame.opaque and not frame.is_corrupt:
                        shot = Shot(frame.opaque[0], frame.opaque[1], frame)
        return shot

    def pixels(self, shot: Shot) -> np.ndarray:
        return footage.displayed(shot.frame, self._converter)

    def close(self) -> None:
        self._closed.set()

    def _read(self, options: Mapping[str, str]) -> None:
        # FFmpeg would otherwise study a stream for seconds before it hands over the first frame.
        quick = {"analyzeduration": "1", "fpsprobesize": "0", "probesize": "4096"}
        options = {**quick, **options, "protocol_whitelist": self.address.protocols}
        with contextlib.ExitStack() as stack:
            try:
                opened = av.open(self.address.target, format=self.address.form, options=options)
                self._take(stack.enter_context(opened))
                self.ended = "has ended"
            except (av.FFmpegError, InputError, ValueError) as error:
                # The address is left out, since it may hold a password.
                cause = error.strerror if isinstance(error, av.FFmpegError) else error
                self.failed, self.ended = True, f"cannot be read ({cause})"
            self._arrival.set()
            # The packets that are still to be decoded need their container.
            self._closed.wait()

    def _take(self, container: Any) -> None:
        if not container.streams.video:
            raise InputError("it holds no video")
        stream, before = container.streams.video[0], time.monotonic()
        stream.codec_context.thread_count, stream.codec_context.copy_opaque = 1, True
        for number, packet in enumerate(container.demux(stream)):
            if self._closed.is_set():
                return
            now = time.monotonic()
            self.period, before = self.period + (min(now - before, STALE) - self.period) / 8, now
            packet.opaque = (number, now)
            with self._lock:
                if packet.is_keyframe:
                    self._pending.clear()
                self._pending.append(packet)
            self._arrival.set()


@dataclasses.dataclass(frozen=True)
class Moment:
    """Each camera's frame, or none if one is late. `time` is that of the oldest, in Unix seconds.

    Attributes:
        number: Counts the first camera's frames, dropped ones too.
    """

    number: int
    time: float
    frames: dict[str, np.ndarray]


class Cameras(contextlib.AbstractContextManager):
    """Starts reading at once. `patience` is the seconds after which a silent one is given up."""

    def __init__(
        self, sources: Mapping[str, Address], options: Mapping[str, str], patience: float
    ) -> None:
        self._arrival, self._patience = threading.Event(), patience
        self._feeds = {name: Feed(each, options, self._arrival) for name, each in sources.items()}
        self._shots: dict[str, Shot] = {}
        self._started = time.monotonic()

    def __exit__(self, *_: object) -> None:
        for feed in self._feeds.values():
            feed.close()

    def latest(self) -> dict[str, np.ndarray]:
        """Each camera's newest frame. Waits for the first ones, and fails if one is stale."""
        self._begin()
        self._poll()
        if late := [n for n, s in self._shots.items() if time.monotonic() - s.arrived > STALE]:
            raise self._fault(late[0])
        return self._pixels()

    def moments(self) -> Iterator[Moment]:
        """One whenever every camera has a new frame, and an empty one while any has stalled.

        It ends quietly only when all are pipes, and all have ended.
        """
        self._begin()
        used: dict[str, Shot] = {}
        spoke, waited, first = time.monotonic(), False, next(iter(self._feeds))
        while True:
            ended = [name for name, feed in self._feeds.items() if feed.ended]
            self._poll()
            now, number = time.monotonic(), self._shots[first].number
            oldest, *_ = order = sorted(self._shots, key=lambda name: self._shots[name].arrived)
            age = now - self._shots[oldest].arrived
            if age <= STALE and all(s is not used.get(n) for n, s in self._shots.items()):
                # If the oldest camera's next frame is nearer in time to the others, it is awaited.
                apart = self._shots[order[-1]].arrived - self._shots[oldest].arrived
                if waited or ended or apart <= 0.6 * self._feeds[oldest].period:
                    used, spoke, waited = dict(self._shots), now, False
                    yield Moment(number, time.time() - age, self._pixels())
                    continue
                used[oldest], waited = self._shots[oldest], True
            elif len(ended) == len(self._feeds) or (age > STALE and now - spoke > STALE / 2):
                spoke = now
                yield Moment(number, time.time(), {})
                feeds = self._feeds.values()
                if all(f.address.piped and f.ended and not f.failed for f in feeds):
                    return
                if ended or age > self._patience:
                    raise self._fault([*ended, oldest][0])
            self._wait()

    def _wait(self) -> None:
        self._arrival.wait(STALE / 10)
        self._arrival.clear()

    def _poll(self) -> None:
        self._shots |= {n: shot for n, feed in self._feeds.items() if (shot := feed.newest())}

    def _pixels(self) -> dict[str, np.ndarray]:
        return {name: feed.pixels(self._shots[name]) for name, feed in self._feeds.items()}

    def _begin(self) -> None:
        while len(self._shots) < len(self._feeds):
            self._wait()
            ended = [name for name, feed in self._feeds.items() if feed.ended]
            self._poll()
            late = time.monotonic() - self._started > _FIRST_FRAME * self._patience
            for name in self._feeds:
                if name not in self._shots and (late or name in ended):
                    raise self._fault(name)

    def _fault(self, name: str) -> InputError:
        since = self._shots[name].arrived if name in self._shots else self._started
        cause = self._feeds[name].ended or f"has sent no frame for {time.monotonic() - since:.1f} s"
        return InputError(f"Camera {name} {cause}. Check its connection and its address.")
