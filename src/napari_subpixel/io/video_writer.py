"""H.264 in MP4, in the form that every player and browser takes."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.video.reformatter import ColorRange, Colorspace

from ..base.arrays import Array
from .video_reader import ACCURATE

# FFmpeg centres the chroma when it converts, and a player assumes it at the left unless it is told.
OPTIONS = {"crf": "14", "x264-params": "chromaloc=1"}


def write_video(path: Path, pictures: Iterable[Array], rate: Fraction, comment: str) -> None:
    """`pictures` are 8-bit grey or RGB. The format needs even sides, so an odd one repeats its last line."""
    with av.open(str(path), "w", format="mp4", options={"movflags": "faststart"}) as container:
        container.metadata["comment"] = comment
        stream = container.add_stream("libx264", rate, options=OPTIONS)
        codec = stream.codec_context
        codec.pix_fmt, codec.colorspace, codec.color_range = "yuv420p", Colorspace.ITU709, ColorRange.MPEG
        for number, picture in enumerate(pictures):
            rows, columns = picture.shape[:2]
            colour = np.broadcast_to(np.atleast_3d(picture), (rows, columns, 3))
            even = np.pad(colour, ((0, rows % 2), (0, columns % 2), (0, 0)), mode="edge")
            if not number:
                codec.height, codec.width = even.shape[:2]
            frame = av.VideoFrame.from_ndarray(even, "rgb24").reformat(
                format="yuv420p",
                dst_colorspace=Colorspace.ITU709,
                dst_color_range=ColorRange.MPEG,
                interpolation=ACCURATE,
            )
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
