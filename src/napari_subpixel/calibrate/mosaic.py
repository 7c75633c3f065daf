"""Raw colour mosaics that were taken for grey frames."""

import numpy as np
from scipy import ndimage

from ..base.arrays import binned
from ..data.frames import Frames
from .patches import Patches

SIDE = 4  # of the blocks, in cells of 2 x 2 pixels
CLEARLY = 5.0  # times by which the greens differ more from red or blue than from each other
FAINTEST = 0.25  # of that difference, as a share of a site's own variation


def refuse_mosaic(frames: Frames, patches: Patches) -> None:
    """Raise a ValueError if two diagonal sites of every 2 x 2 pixels agree, and the other two do not."""
    blocks = []
    for window in patches.windows:
        window = window._replace(top=window.top + window.top % 2, left=window.left + window.left % 2)
        rows, columns = np.array(window.shape) // 2 * 2
        picture = frames.read(patches.reference, window)[0, :rows, :columns].astype(float)
        # Less its smooth part, so that a gradient does not set the sites apart.
        detail = picture - ndimage.gaussian_filter(picture, 1.5)
        cells = [part[y::2, x::2] for part in (detail, picture) for y, x in np.ndindex(2, 2)]
        blocks.append(binned(np.array(cells), SIDE).reshape(8, -1))
    sites = np.concatenate(blocks, axis=1)
    sites = sites[:, np.isfinite(sites).all(axis=0)]
    if sites.shape[1] < 8:
        return
    for greens, others, orders in (([1, 2], [0, 3], "RGGB or BGGR"), ([0, 3], [1, 2], "GRBG or GBRG")):
        apart = np.median(np.abs(sites[others] - sites[greens].mean(axis=0)).max(axis=0))
        if apart > max(
            CLEARLY * np.median(np.abs(np.subtract(*sites[greens]))), FAINTEST * sites[4 + greens[0]].std()
        ):
            raise ValueError(
                f"The frames look like raw Bayer mosaics in the order {orders}; the pixels cannot tell red "
                "from blue. Give the order as cfa or, if they are grey, cfa=False (none, in the dock and "
                "the command)."
            )
