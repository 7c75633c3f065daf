"""A first result with no screen and no data."""

from argparse import Namespace
from itertools import count
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from .. import io
from ..base.arrays import Array
from ..io.atomic import atomic, check_free
from ..io.natural_colours import levels_of
from ..run.execute import execute
from ..run.job import Job
from ..run.settings import settings_for
from ..samples import load_sample
from .reconstruct import print_outcome, with_progress


def demo(options: Namespace) -> int:
    stack = load_sample(options.sample)
    settings = settings_for(stack, options.factor)
    fresh = (Path("subpixel-demo" + f"-{number}" * (number > 1)) for number in count(1))
    folder = options.output or next(path for path in fresh if options.overwrite or not path.exists())
    folder.mkdir(parents=True, exist_ok=True)
    endings = (".ome.tif", f"_x{settings.factor}.ome.tif", "_before_after.png")
    paths = [folder / f"{stack.name}{ending}" for ending in endings]
    for path in paths:
        check_free(path, options.overwrite)

    series = with_progress(execute(Job(stack, settings)), stack.name)
    index = list(series.results)[len(series.results) // 2]
    result = series.results[index]
    frames, after = result.source, series.image[index]
    before = frames.to_picture(np.nan_to_num(frames.read(frames.indices.index(result.reference))))
    if levels := levels_of(series):
        before, after = levels.natural(before), levels.natural(after)
    picture = _side_by_side(before, after, len(result.frames))

    io.write_stack(paths[0], stack, overwrite=options.overwrite)
    io.write_image(paths[1], series, stack, overwrite=options.overwrite)
    with atomic(paths[2], options.overwrite) as draft:
        picture.save(draft)
    print_outcome(stack.name, series.notes, paths)
    return 0


def _side_by_side(before: Array, after: Array, frames: int) -> Image.Image:
    """Both at the same size and with the same contrast."""
    low, high = np.percentile(after, (0.1, 99.9))
    zoom = -(-600 // after.shape[1])
    width, height, gap, header = zoom * after.shape[1], zoom * after.shape[0], 12, 40
    sheet = Image.new("RGB", (2 * width + 3 * gap, header + height + gap), "#262930")
    panels = {"One frame": before, f"From {frames} frames, {len(after) // len(before)} times finer": after}
    for number, (title, pixels) in enumerate(panels.items()):
        levels = np.rint(255 * ((pixels - low) / (high - low)).clip(0, 1)).astype(np.uint8)
        if levels.shape[2:] == (2,):  # green and magenta
            levels = levels[..., [1, 0, 1]]
        left = gap + number * (width + gap)
        sheet.paste(Image.fromarray(levels).resize((width, height), Image.Resampling.NEAREST), (left, header))
        ImageDraw.Draw(sheet).text((left, 8), title, "white", ImageFont.load_default(20))
    return sheet
