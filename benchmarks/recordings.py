"""The benchmark's inputs. `samples.simulate` is exact, but too slow for large frames, and cannot warp."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

OVERSAMPLING = 3
MARGIN = 16  # camera pixels
REACH = 3.0  # camera pixels, of the shifts and of the turns at the frame's edge
WARP, WARP_PERIOD = 0.6, 90  # camera pixels
PHOTONS, BLACK = 8000, 100


class Recording(NamedTuple):
    """Frames of uint16 with shot noise."""

    frames: int = 20
    area: int = 1
    """In squares of the benchmark's side."""
    motion: str = "translation"
    colour: bool = False
    suffix: str = ".npy"

    def saved(self, side, folder):
        """The path of its file, which is made unless an earlier run has left it."""
        side = round(side * self.area**0.5)
        path = folder / f"{self.frames}x{side}-{self.motion}{'-colour' * self.colour}{self.suffix}"
        if path.exists():
            return path
        draft = path.with_stem("draft")
        if self.suffix == ".npy":
            np.save(draft, self._simulated(side))
        else:
            _convert(self._replace(suffix=".npy", area=1).saved(side, folder), draft)
        return draft.rename(path)

    def _simulated(self, side):
        from scipy import ndimage

        from napari_subpixel.samples import Canvas, scenes

        scene = scenes.colour_leaves if self.colour else scenes.leaves
        light = scene(Canvas((side, side), MARGIN, OVERSAMPLING), np.random.default_rng(0))
        planes = [
            ndimage.gaussian_filter(ndimage.uniform_filter(plane, OVERSAMPLING), 0.25 * OVERSAMPLING)
            for plane in np.moveaxis(np.atleast_3d(light), -1, 0)
        ]

        def frame(index):
            rng = np.random.default_rng([1, index])
            places = (self._places(side, rng) + MARGIN + 0.5) * OVERSAMPLING - 0.5
            # An unfiltered quadratic spline blurs alike at every sub-pixel position.
            seen = [ndimage.map_coordinates(plane, places, order=2, prefilter=False) for plane in planes]
            return (BLACK + rng.poisson(PHOTONS * np.stack(seen, axis=-1).squeeze())).astype(np.uint16)

        with ThreadPoolExecutor(4) as pool:
            return np.stack(list(pool.map(frame, range(self.frames))))

    def _places(self, side, rng):
        """(2, rows, columns) where one frame's pixels lie in the scene."""
        grid = np.indices((side, side), float)
        places = grid + rng.uniform(-REACH, REACH, (2, 1, 1))
        if self.motion == "affine":
            places += np.tensordot(rng.uniform(-REACH, REACH, (2, 2)) / side, grid - side / 2, 1)
        if self.motion == "dense":
            phases = rng.random((2, 2, 1, 1))
            places += WARP * np.sin(2 * np.pi * (grid / WARP_PERIOD + phases)).prod(axis=1)
        return places


def _convert(source, path):
    import tifffile
    import zarr

    stack = np.load(source)
    if path.suffix == ".tif":
        tifffile.imwrite(path, stack, ome=True, metadata={"axes": "TYX"})
    else:
        zarr.create_array(
            path, data=stack, chunks=(1, 512, 512), dimension_names=("t", "y", "x"), overwrite=True
        )
