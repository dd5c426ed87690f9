"""ROS 1 and ROS 2 bags, and MCAP files, read with no ROS installed."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import pathlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

import av
import numpy as np

from crl_keras.errors import InputError
from crl_keras.sources.recordings import footage, names
from crl_keras.sources.recordings.clocks import Clock
from crl_keras.sources.recordings.layouts.base import Source
from crl_keras.sources.recordings.log import MEASURED, VELOCITY, Log
from crl_keras.sources.recordings.recording import Recording

_IMAGES = {"sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"}
_STATE = "sensor_msgs/msg/JointState"
_COMMANDS = {
    _STATE,
    "std_msgs/msg/Float32MultiArray",
    "std_msgs/msg/Float64MultiArray",
    "trajectory_msgs/msg/JointTrajectory",
    "control_msgs/msg/JointJog",
}
_COMMANDING = re.compile("command|cmd|target|goal|desired|action|joint_trajectory", re.I)
# Each encoding of a raw image: its samples' type, and the places of its red, green and blue.
_PLAIN = {
    **dict.fromkeys(("mono8", "8uc1"), ("u1", 1, [0])),
    "mono16": ("u2", 1, [0]),
    "rgb8": ("u1", 3, [0, 1, 2]),
    "rgba8": ("u1", 4, [0, 1, 2]),
    "rgb16": ("u2", 3, [0, 1, 2]),
    **dict.fromkeys(("bgr8", "8uc3"), ("u1", 3, [2, 1, 0])),
    "bgra8": ("u1", 4, [2, 1, 0]),
    "bgr16": ("u2", 3, [2, 1, 0]),
}
# Those that FFmpeg converts, with their bytes a pixel.
_PACKED = {
    **{f"bayer_{order}8": (f"bayer_{order}8", 1) for order in ("rggb", "bggr", "gbrg", "grbg")},
    **dict.fromkeys(("yuv422", "uyvy"), ("uyvy422", 2)),
    **dict.fromkeys(("yuv422_yuy2", "yuyv"), ("yuyv422", 2)),
}
# A header's stamp is used if it lies within so many seconds of the message's arrival. Otherwise it
# is unset, or on a device's own clock.
_LATEST = 2.0


def is_bag(path: pathlib.Path) -> bool:
    if path.is_dir():
        return (path / "metadata.yaml").is_file() and any(map(is_bag, names.entries(path)))
    return path.suffix in {".bag", ".mcap", ".db3"}


@contextlib.contextmanager
def _opened(path: pathlib.Path) -> Iterator[Any]:
    from rosbags import highlevel, typesys

    try:
        types = typesys.get_typestore(typesys.Stores.LATEST)
        with highlevel.AnyReader([path], default_typestore=types) as reader:
            yield reader
    except InputError:
        raise
    # Each storage format, compressor and message parser has errors of its own.
    except Exception as error:
        cause = f"cut short, damaged or not a bag ({error})"
        raise (
            footage.unreadable(path, cause) if path.is_file() else InputError(f"{path} is {cause}.")
        ) from error


def _raw(reader: Any, topic: str) -> Iterator[tuple[float, Any]]:
    """Each message's time of arrival, and a function that parses it."""
    connections = [each for each in reader.connections if each.topic == topic]
    for connection, arrived, data in reader.messages(connections):
        yield arrived / 1e9, functools.partial(reader.deserialize, data, connection.msgtype)


def _time(arrived: float, message: Any) -> float:
    stamp = message.header.stamp if hasattr(message, "header") else None
    stamped = stamp.sec + stamp.nanosec / 1e9 if stamp else 0
    return stamped if stamped and abs(stamped - arrived) < _LATEST else arrived


def _is_picture(message: Any) -> bool:
    if hasattr(message, "format"):
        return not re.search("depth|16UC1|32FC1", message.format, re.I)
    return message.encoding.lower() in _PLAIN | _PACKED


def _pixels(name: str, message: Any) -> np.ndarray:
    if hasattr(message, "format"):
        return footage.picture(name, message.data.tobytes())
    encoding, height, width = message.encoding.lower(), message.height, message.width
    lines = message.data.reshape(height, message.step)
    if encoding in _PACKED:
        layout, size = _PACKED[encoding]
        frame = av.VideoFrame(width, height, layout)
        plane = np.frombuffer(frame.planes[0], np.uint8).reshape(height, -1)
        plane[:, : width * size] = lines[:, : width * size]
        return frame.to_ndarray(format="rgb24")
    kind, channels, order = _PLAIN[encoding]
    samples = lines.view(f"{'>' if message.is_bigendian else '<'}{kind}")[:, : width * channels]
    return samples.reshape(height, width, channels)[..., order]


@dataclasses.dataclass(frozen=True)
class _Topic:
    """A `Footage`."""

    path: pathlib.Path
    topic: str

    @property
    def name(self) -> str:
        return f"{self.topic} in {self.path}"

    def clock(self) -> Clock:
        return _clock(self)

    def frames(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        return footage.eight_bits(self._read(indices), self._read([0]))

    def _read(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        wanted = collections.Counter(indices)
        with _opened(self.path) as reader:
            for place, (_, parse) in enumerate(_raw(reader, self.topic)):
                if place in wanted:
                    yield from [_pixels(self.name, parse())] * wanted.pop(place)
                if not wanted:
                    return


@functools.lru_cache(maxsize=256)
def _clock(camera: _Topic) -> Clock:
    with _opened(camera.path) as reader:
        times = [_time(arrived, parse()) for arrived, parse in _raw(reader, camera.topic)]
    return Clock(np.maximum.accumulate(times), True, str(camera.path))


def _values(time: float, message: Any, quantity: str) -> Iterator[tuple[str, float, float]]:
    """Each joint's name, time and value in one message."""
    joints = getattr(message, "name", None) or getattr(message, "joint_names", ())
    fields = ("velocity", "velocities") if quantity == VELOCITY else ("position", "positions")
    for point in getattr(message, "points", [message]):
        wait = getattr(point, "time_from_start", None)
        values = next((getattr(point, f) for f in (*fields, "data") if hasattr(point, f)), ())
        for place, value in enumerate(values):
            name = joints[place] if place < len(joints) else f"joint_{place}"
            yield name, time + (wait.sec + wait.nanosec / 1e9 if wait else 0), value


class Bags(Source):
    """One bag, or a folder with a bag for each episode."""

    def __init__(self, path: pathlib.Path) -> None:
        super().__init__(path)
        self._paths = [path] if is_bag(path) else list(filter(is_bag, names.entries(path)))
        self.episodes = [each.name if each.is_dir() else each.stem for each in self._paths]
        self._left_out: dict[str, None] = {}
        with _opened(self._paths[0]) as reader:
            self._types = {c.topic: c.msgtype for c in reader.connections if c.msgcount}

    def notes(self) -> list[str]:
        return [
            f"{topic} holds depth or an unknown encoding, and was left out."
            for topic in self._left_out
        ]

    def recordings(self, indices: Sequence[int]) -> Iterator[Recording]:
        for path in (self._paths[index] for index in indices):
            with _opened(path) as reader:
                topics = {
                    c.topic for c in reader.connections if c.msgtype in _IMAGES and c.msgcount
                }
                usable = {t for t in topics if _is_picture(next(_raw(reader, t))[1]())}
            self._left_out |= dict.fromkeys(sorted(topics - usable))
            # A driver publishes one camera both raw and compressed.
            cameras: dict[str, footage.Footage] = {
                topic.strip("/").removesuffix("/compressed"): _Topic(path, topic)
                for topic in sorted(usable, key=names.natural)
            }
            if not cameras:
                raise InputError(f"{path} has no topic of images.")
            yield Recording(str(path), cameras)

    def has_logs(self, field: str) -> bool:
        return bool(self._topics(field, VELOCITY))

    def logs(self, field: str, indices: Sequence[int], quantity: str) -> Iterator[Log]:
        if len(topics := self._topics(field, quantity)) != 1:
            flag = "--state_field" if quantity == MEASURED else "--command_field"
            held = names.some((t for t, kind in self._types.items() if kind in _COMMANDS), 20)
            raise InputError(
                f"Name the topic of {self.path} to read with {flag}. Its topics of joints are: "
                f"{held or 'none'}."
            )
        for path in (self._paths[index] for index in indices):
            series, name = collections.defaultdict(list), f"{topics[0]} in {path}"
            with _opened(path) as reader:
                for arrived, parse in _raw(reader, topics[0]) if topics[0] in reader.topics else ():
                    message = parse()
                    for joint, *reading in _values(_time(arrived, message), message, quantity):
                        series[joint].append(reading)
            if not series:
                raise InputError(
                    f"{name} has no {VELOCITY if quantity == VELOCITY else 'position'}."
                )
            yield Log.of_series(name, {n: np.transpose(s) for n, s in series.items()}, str(path))

    def _topics(self, field: str, quantity: str) -> list[str]:
        """Measured angles are labels, so they are never taken for commands unless named."""
        joints = {topic: kind for topic, kind in self._types.items() if kind in _COMMANDS}
        if field:
            return [topic for topic in joints if topic.strip("/") == field.strip("/")]
        if quantity == MEASURED:
            return [t for t, kind in joints.items() if kind == _STATE and not _COMMANDING.search(t)]
        return [topic for topic in joints if _COMMANDING.search(topic)]
