"""What one camera recorded: a video, a stretch of one, pictures, or an array."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import pathlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from typing import Any, Protocol

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image, ImageOps

from crl_keras.data.images import at_most
from crl_keras.errors import InputError
from crl_keras.sources.recordings.clocks import SLACK, Clock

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
_TICK = Fraction(1, 10_000)


class Footage(Protocol):
    @property
    def name(self) -> str:
        """Says in a message which file is meant."""

    def clock(self) -> Clock:
        """With a tick for each frame."""

    def frames(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        """Upright uint8 (H, W, 1 or 3) frames, for `indices` that never fall."""


def unreadable(path: pathlib.Path, otherwise: str) -> InputError:
    """Why a file could not be read."""
    if not path.is_file():
        return InputError(f"{path} is missing.")
    with path.open("rb") as file:
        if file.read(64).startswith(b"version https://git-lfs"):
            otherwise = "a Git LFS pointer, and not the file itself. Run `git lfs pull`"
    return InputError(f"{path} is {otherwise}.")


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
        raise unreadable(path, f"cut short, damaged or not a video ({error.strerror})") from error


def displayed(frame: Any, converter: VideoReformatter) -> np.ndarray:
    """RGB, turned and mirrored as a player would show it."""
    pixels = converter.reformat(frame, format="rgb24", threads=1).to_ndarray()
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return pixels
    (a, b, _), (c, d, _), _ = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3).tolist()
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]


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
                pixels = displayed(frame, converter)
        yield pixels


@dataclasses.dataclass(frozen=True)
class Video:
    path: pathlib.Path

    @property
    def name(self) -> str:
        return str(self.path)

    def clock(self) -> Clock:
        """Reads the packets without decoding them, and so finds out early if some are missing."""
        with _opened(self.path, decoding=False) as (container, stream):
            # Only MP4 gives the video's own duration. In other formats sound may outlast it.
            own = "mp4" in container.format.name and stream.duration
            sound = [] if own else container.streams.audio
            packets = (
                (p.pts or 0, p.duration or 0, p.time_base, p.stream is stream, p.is_corrupt)
                for p in container.demux(stream, *sound)
                if p.size and not p.is_discard
            )
            starts, lengths, unit, seen, corrupt = np.fromiter(packets, (float, 5)).T
            clock = Clock(np.sort((starts * unit)[seen > 0]), timed=True)
            promised = (container.duration or 0) / av.time_base
            if own:
                promised = float(stream.duration * stream.time_base)
        if len(clock) and not clock.ticks.any() and not corrupt.any():
            return Clock.counting(len(clock))
        end = ((starts + lengths) * unit).max(initial=0) + (SLACK + 1) * clock.period
        if not len(clock) or corrupt.any() or end < promised:
            raise InputError(f"{self.path} is cut short: it ends after {len(clock)} frames.")
        return clock

    def is_only(self, comment: str) -> bool:
        """Whether the file has that comment, and no track but the video."""
        with _opened(self.path) as (container, _):
            return container.metadata.get("comment") == comment and len(container.streams) == 1

    def frames(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        with _opened(self.path) as (container, stream):
            yield from _chosen(container.decode(stream), indices, self.path)


@dataclasses.dataclass(frozen=True)
class Stretch:
    """Some frames of a video: those so many `rows` after the one at the time `start`."""

    path: pathlib.Path
    start: float
    rows: np.ndarray
    rate: float

    @property
    def name(self) -> str:
        return f"{self.path} at {self.start:g} s" if self.start else str(self.path)

    def clock(self) -> Clock:
        return Clock(self.rows / self.rate, timed=True)

    def frames(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        with _opened(self.path) as (container, stream):
            container.seek(int(self.start / stream.time_base), stream=stream)
            early = self.start - 0.5 / self.rate
            frames = (frame for frame in container.decode(stream) if frame.time > early)
            yield from _chosen(frames, self.rows[list(indices)].tolist(), self.path)


@dataclasses.dataclass(frozen=True)
class Pictures:
    """Picture files, or their contents, with their `ticks` if those are known."""

    name: str
    pictures: Sequence[pathlib.Path | bytes]
    ticks: Clock | None = None

    def clock(self) -> Clock:
        return self.ticks or Clock.counting(len(self.pictures))

    def frames(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        return eight_bits(map(self._read, indices), map(self._read, at_most(len(self.pictures), 8)))

    def _read(self, index: int) -> np.ndarray:
        source = self.pictures[index]
        if isinstance(source, bytes):
            return picture(f"Frame {index} of {self.name}", source)
        return picture(str(source), source)


def eight_bits(frames: Iterable[np.ndarray], sample: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Cameras store 10 or 12 bits in 16. The `sample`, which is read only then, shows how many."""
    spare = None
    for frame in frames:
        if frame.dtype != np.uint8:
            if spare is None:
                bits = int(max(each.max() for each in sample)).bit_length()
                spare = max(bits + bits % 2 - 8, 0)
            frame = np.minimum(frame >> spare, 255).astype(np.uint8)
        yield frame


def picture(name: str, source: pathlib.Path | bytes) -> np.ndarray:
    """Upright (H, W, 1 or 3), in the file's own 8 or 16 bits."""
    try:
        contents = source if isinstance(source, bytes) else source.read_bytes()
        formats = ["PNG", "JPEG", "BMP", "TIFF", "WEBP", "PPM"]
        with Image.open(io.BytesIO(contents), formats=formats) as opened:
            _checked(name, opened.height, opened.width)
            if opened.mode == "F":
                raise InputError(f"{name} holds floats, as depth does, and not a camera's picture.")
            if opened.format == "PNG" and contents[24] == 16 and "RGB" in opened.mode:
                # Pillow would drop the low byte, which holds most of 12-bit colour.
                decoder: Any = av.CodecContext.create("png", "r")
                return decoder.decode(av.Packet(contents))[0].to_ndarray(format="rgb48le")
            ImageOps.exif_transpose(opened, in_place=True)
            grey = opened.mode == "L" or opened.mode.startswith("I")
            return np.atleast_3d(np.asarray(opened if grey else opened.convert("RGB")))
    except (OSError, SyntaxError, Image.DecompressionBombError, av.FFmpegError) as error:
        cause = "cut short, damaged or not a picture"
        if isinstance(source, bytes):
            raise InputError(f"{name} is {cause}.") from error
        raise unreadable(source, cause) from error


@dataclasses.dataclass(frozen=True)
class Pixels:
    """An array (N, H, W, 1 or 3) of grey levels or RGB, which `scale` brings to 0 to 255."""

    name: str
    array: np.ndarray
    scale: float
    ticks: Clock | None = None

    def clock(self) -> Clock:
        return self.ticks or Clock.counting(len(self.array))

    def frames(self, indices: Sequence[int]) -> Iterator[np.ndarray]:
        for index in indices:
            frame = self.array[index]
            plain = frame.dtype == np.uint8 and self.scale == 1
            yield frame if plain else np.rint(frame * np.float32(self.scale)).astype(np.uint8)


@contextlib.contextmanager
def writing(path: pathlib.Path, rate: float, comment: str = "") -> Iterator[Callable[..., None]]:
    """Yields a function that appends an RGB frame to a new H.264 video, perhaps at some second.

    A last row or column that makes a side odd is left out.
    """
    with av.open(str(path), "w") as container:
        container.metadata["comment"] = comment
        options = {"crf": "23", "preset": "veryfast", "threads": "1"}
        stream = container.add_stream("libx264", Fraction(rate).limit_denominator(1001), options)
        converter = VideoReformatter()

        def write(pixels: np.ndarray, second: float | None = None) -> None:
            pixels = pixels[: len(pixels) // 2 * 2, : pixels.shape[1] // 2 * 2]
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24")
            if second is not None:
                frame.pts, frame.time_base = round(second / _TICK), _TICK
            if not stream.codec_context.is_open:
                stream.codec_context.height, stream.codec_context.width = pixels.shape[:2]
                if second is not None:
                    stream.codec_context.time_base = _TICK
            container.mux(stream.encode(converter.reformat(frame, format="yuv420p", threads=1)))

        yield write
        container.mux(stream.encode())
