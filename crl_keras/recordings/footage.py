"""What one camera recorded: a video, a stretch of one, pictures, or an array."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import pathlib
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from typing import Any, Protocol

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image, ImageOps

from crl_keras.errors import InputError

VIDEO_SUFFIXES = {
    f".{suffix}"
    for group in (
        "mp4 m4v mov avi mkv webm mpg mpeg ts mts m2ts wmv asf flv ogv 3gp vob mxf nut dv",
        "gif mjpeg mjpg h264 264 h265 265 hevc ivf obu y4m",
    )
    for suffix in group.split()
}
PICTURE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".webp", ".pgm", ".ppm"}
MOST_PIXELS = 8192 * 4352
# Frames by which two cameras, or a camera and a log, may differ in length.
SLACK = 2


class Footage(Protocol):
    @property
    def name(self) -> str:
        """Says in a message which file is meant."""

    def times(self) -> np.ndarray:
        """Each frame's time in seconds from the first, or NaN if the footage has no clock."""

    def frames(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        """Upright uint8 (H, W, 1 or 3) frames, for `indices` that never fall."""


def _checked(name: str, height: int, width: int) -> None:
    if height * width > MOST_PIXELS:
        raise InputError(f"{name} is {width} x {height}, and the limit is 8K video's size.")


@contextlib.contextmanager
def _opened(path: pathlib.Path, decoding: bool = True) -> Iterator[tuple[Any, Any]]:
    # A playlist in a video's clothing could otherwise make FFmpeg fetch what it lists.
    options = {"protocol_whitelist": "file"}
    if not decoding:
        # Opening would decode a frame, which takes longer than listing a short video's packets.
        options["codec_whitelist"] = "none"
    try:
        with av.open(str(path.absolute()), options=options) as container:
            if not container.streams.video:
                raise InputError(f"{path} holds no video.")
            stream = container.streams.video[0]
            _checked(str(path), stream.codec_context.height, stream.codec_context.width)
            # Episodes and cameras are decoded side by side, which is quicker than threads in each.
            stream.codec_context.thread_count = 1
            yield container, stream
    except av.FFmpegError as error:
        cause = "missing" if not path.exists() else "cut short, damaged or not a video"
        raise InputError(f"{path} is {cause} ({error.strerror}).") from error


def _chosen(
    frames: Iterator[Any], indices: Sequence[int], path: pathlib.Path
) -> Iterator[np.ndarray]:
    """Decodes every frame, as it must, but converts only those that are wanted."""
    # One converter for all frames: making it takes longer than using it.
    converter, place = VideoReformatter(), -1
    pixels: np.ndarray
    for index in indices:
        while place < index:
            frame, place = next(frames, None), place + 1
            if frame is None or frame.is_corrupt:
                raise InputError(f"{path} is cut short or damaged at frame {place}.")
            if place == index:
                pixels = converter.reformat(frame, format="rgb24", threads=1).to_ndarray()
                pixels = np.rot90(pixels, round(frame.rotation / 90)) if frame.rotation else pixels
        yield pixels


@dataclasses.dataclass(frozen=True)
class Video:
    path: pathlib.Path

    @property
    def name(self) -> str:
        return str(self.path)

    def times(self) -> np.ndarray:
        """Reads the packets without decoding them, and so finds out early if some are missing."""
        with _opened(self.path, decoding=False) as (container, stream):
            packets = (packet for packet in container.demux(stream) if packet.size)
            found = np.fromiter(
                ((p.pts or 0, p.is_discard, p.is_corrupt) for p in packets), (float, 3)
            )
            times = np.sort(found[found[:, 1] == 0, 0]) * float(stream.time_base)
            # AVI counts the gaps of a variable rate as frames, and Matroska gives only a duration.
            cut = "mp4" in container.format.name and len(found) < stream.frames
            alone = len(container.streams) == 1
            if len(times) > 1 and times.any() and container.duration and alone:
                last = times[-1] + (SLACK + 1) * np.diff(times).max()
                cut |= "mp4" not in container.format.name and last < container.duration / 1e6
        if cut or not len(times) or found[:, 2].any():
            raise InputError(f"{self.path} is cut short: it ends after {len(times)} frames.")
        return times - times[0] if times.any() else np.full(len(times), np.nan)

    def comment(self) -> str:
        with _opened(self.path) as (container, _):
            return container.metadata.get("comment", "")

    def frames(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        with _opened(self.path) as (container, stream):
            yield from _chosen(container.decode(stream), indices, self.path)


@dataclasses.dataclass(frozen=True)
class Stretch:
    """`length` frames of a video that several episodes share, from the time `start`."""

    path: pathlib.Path
    start: float
    length: int
    rate: float

    @property
    def name(self) -> str:
        return f"{self.path} at {self.start:g} s"

    def times(self) -> np.ndarray:
        return np.arange(self.length) / self.rate

    def frames(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        with _opened(self.path) as (container, stream):
            container.seek(int(self.start / stream.time_base), stream=stream)
            early = self.start - 0.5 / self.rate
            frames = (frame for frame in container.decode(stream) if frame.time > early)
            yield from _chosen(frames, indices, self.path)


@dataclasses.dataclass(frozen=True)
class Pictures:
    """Picture files, or their contents."""

    name: str
    pictures: Sequence[pathlib.Path | bytes]

    def times(self) -> np.ndarray:
        return np.full(len(self.pictures), np.nan)

    def frames(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        for index in indices:
            source = self.pictures[index]
            name = f"Frame {index} of {self.name}" if isinstance(source, bytes) else str(source)
            try:
                yield _picture(name, io.BytesIO(source) if isinstance(source, bytes) else source)
            except (OSError, SyntaxError, Image.DecompressionBombError) as error:
                raise InputError(f"{name} is cut short, damaged or not a picture.") from error


def _picture(name: str, source: pathlib.Path | io.BytesIO) -> np.ndarray:
    with Image.open(source, formats=["PNG", "JPEG", "BMP", "TIFF", "WEBP", "PPM"]) as picture:
        _checked(name, picture.height, picture.width)
        ImageOps.exif_transpose(picture, in_place=True)
        if picture.mode.startswith("I"):
            return (np.asarray(picture) >> 8).astype(np.uint8)[..., None]
        return np.atleast_3d(np.asarray(picture.convert("L" if picture.mode == "L" else "RGB")))


@dataclasses.dataclass(frozen=True)
class Pixels:
    """An array (N, H, W, 1 or 3) of grey levels or RGB, which `scale` brings to 0 to 255."""

    name: str
    array: np.ndarray
    scale: float

    def times(self) -> np.ndarray:
        return np.full(len(self.array), np.nan)

    def frames(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        for index in indices:
            frame = self.array[index]
            plain = frame.dtype == np.uint8 and self.scale == 1
            yield frame if plain else np.rint(frame * np.float32(self.scale)).astype(np.uint8)


@contextlib.contextmanager
def writing(
    path: pathlib.Path, rate: float, comment: str = ""
) -> Iterator[Callable[[np.ndarray], None]]:
    """Yields a function that appends an RGB frame, with even sides, to a new H.264 video."""
    with av.open(str(path), "w") as container:
        container.metadata["comment"] = comment
        options = {"crf": "23", "preset": "veryfast", "threads": "1"}
        stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options)
        converter = VideoReformatter()

        def write(pixels: np.ndarray) -> None:
            if not stream.codec_context.is_open:
                stream.codec_context.height, stream.codec_context.width = pixels.shape[:2]
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            container.mux(stream.encode(converter.reformat(frame, format="yuv420p", threads=1)))

        yield write
        container.mux(stream.encode())
