"""Videos, decoded frame by frame when they are indexed."""

import threading
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import Interpolation

from ..base.arrays import Array, Index
from ..data.lazy import LazyArray
from ..data.stack import Stack
from .reading import Unreadable
from .transfer_curves import CODED, in_colour

SCIENTIFIC = (".avi",)  # what microscopes and telescopes record to
# By default FFmpeg repeats the chroma and rounds down, which leaves blocks and darkens every frame.
ACCURATE = (
    Interpolation.BICUBIC
    | Interpolation.ACCURATE_RND
    | Interpolation.FULL_CHR_H_INT
    | Interpolation.FULL_CHR_H_INP
)


def read_video(path: Path) -> Stack:
    with path.open("rb") as file, av.open(file, "r") as container:
        if not container.streams.video:
            raise Unreadable("it has no video track")
        rate, codec = container.streams.video[0].average_rate, container.streams.video[0].codec_context
        stated, consumer = (
            CODED.get(codec.color_trc),
            path.suffix.lower() not in SCIENTIFIC and codec.codec.lossy,
        )
        count, stamps, keyframes = _list_frames(container)
    decoder = _Decoder(path, stamps, keyframes)
    first = decoder((0,), ())
    data = LazyArray((count, *first.shape), first.dtype, 1, decoder, (1, *first.shape))
    stack = Stack.plain(data, ("time", "y", "x", "colour")[: data.ndim])
    stack = replace(stack, gamma=stated or ("bt709" if consumer and in_colour(first) else 1.0))
    if not rate:
        return stack
    return replace(stack, scale=(float(1 / rate), *stack.scale[1:]), units=("s", *stack.units[1:]))


def _list_frames(container: Any) -> tuple[int, list[int], list[int]]:
    """The number of frames, their time stamps, and the keyframes' numbers, all without decoding.

    A header's count is often absent or off by a few. The lists are empty where stamps cannot be trusted.
    """
    stream = container.streams.video[0]
    shown, count, end, damaged = [], 0, 0.0, False
    for packet in container.demux():
        stamp = packet.dts if packet.pts is None else packet.pts
        if stamp is not None:
            end = max(end, float((stamp + (packet.duration or 0)) * packet.time_base))
        if packet.size and packet.stream.index == stream.index:
            count += 1
            damaged |= packet.is_corrupt
            if not packet.is_discard:
                shown.append((packet.pts, packet.is_keyframe))
    period = float(1 / (stream.average_rate or 1))
    if stream.frames:  # a recorder that drops frames leaves gaps, but still reaches the end
        short = count < stream.frames and end < (stream.frames - 0.5) * period
    else:
        short = end < (container.duration or 0) / av.time_base - max(2 * period, 0.2)
    if damaged or short or not shown:
        raise Unreadable("it ends before its last frame")
    stamps = {stamp for stamp, _ in shown}
    # AVI stores frames in the order of decoding and has no stamps, so FFmpeg guesses them.
    guessed = container.format.name == "avi" and stream.codec_context.has_b_frames
    if guessed or None in stamps or len(stamps) < len(shown):
        return len(shown), [], []
    shown.sort()
    return len(shown), sorted(stamps), [number for number, (_, key) in enumerate(shown) if key]


class _Decoder:
    """Goes on from the last frame where it can, and else from the keyframe before the wanted one."""

    def __init__(self, path: Path, stamps: list[int], keyframes: list[int]) -> None:
        self._path, self._stamps, self._keyframes = path, stamps, keyframes
        self._lock = threading.Lock()
        self._frames: Iterator[tuple[int, av.VideoFrame]] | None = None
        self._number, self._pixels = -1, np.empty(0)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._path, self._stamps, self._keyframes)

    def __call__(self, index: Index, key: tuple[Any, ...]) -> Array:
        with self._lock:
            if index[0] != self._number:
                self._pixels, self._number = _pixels(self._find(index[0])), index[0]
            return self._pixels[key]

    def _find(self, wanted: int) -> av.VideoFrame:
        place = bisect_right(self._keyframes, wanted)
        keyframe = self._keyframes[place - 1] if place else 0
        ahead = self._frames is not None and keyframe <= self._number + 1 <= wanted
        attempts = [self._frames if ahead else self._decode(keyframe), self._decode(0)]
        self._frames = None
        try:
            for frames in attempts:  # in some containers a seek lands too late
                number, frame = next((found for found in frames or () if found[0] >= wanted), (-1, None))
                if frame is not None and number == wanted:
                    self._frames = frames
                    return frame
        except av.FFmpegError as error:
            raise ValueError(f"Frame {wanted} of {self._path.name} is damaged ({error.strerror}).") from error
        raise ValueError(f"Frame {wanted} of {self._path.name} cannot be decoded. Choose other frames.")

    def _decode(self, keyframe: int) -> Iterator[tuple[int, av.VideoFrame]]:
        with self._path.open("rb") as file, av.open(file, "r") as container:
            stream = container.streams.video[0]
            if keyframe:
                container.seek(self._stamps[keyframe], stream=stream)
            for count, frame in enumerate(container.decode(stream)):
                stamped = self._stamps and frame.pts is not None
                yield bisect_right(self._stamps, frame.pts or 0) - 1 if stamped else count, frame


def _pixels(frame: av.VideoFrame) -> Array:
    """Upright, in 8 or 16 bits, and grey only if stored so."""
    stored = frame.format  # a Bayer mosaic's bits are listed as shared out among its colours
    deep = (stored.bits_per_pixel if stored.is_bayer else stored.components[0].bits) > 8
    forms = ("gray", "gray16le") if stored.name.startswith("gray") else ("rgb24", "rgb48le")
    return np.rot90(frame.to_ndarray(format=forms[deep], interpolation=ACCURATE), round(frame.rotation / 90))
