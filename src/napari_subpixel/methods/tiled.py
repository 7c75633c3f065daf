"""The image, solved tile by tile."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..arrays import Array, Window, binned
from ..calibration import Calibration
from ..frames import Frames
from ..model.prior import Prior
from ..model.sampling import Cutouts
from ..model.sensor import encoded
from ..settings import Settings
from ..solve.edge_prior import as_published
from ..solve.tile import Tile, samples_of
from ..solve.tiling import tile_side, tiles
from ..workers import Workers, cluster
from .adaptive import adaptive
from .thorough import Thorough

Recipe = Callable[[Tile, tuple[Prior, ...]], Array]
# Each makes its recipe from the user's strength.
RECIPES: dict[str, Callable[[float], Recipe]] = {"adaptive": lambda _: adaptive, "thorough": Thorough}


def working_factor(factor: int) -> int:
    """A spline on the input's grid cannot follow aliased detail, so factor 1 is solved at 2 and binned."""
    return max(factor, 2)


@dataclass(frozen=True, eq=False)
class TileSolver:
    """All that a tile needs beside its pixels. Small, and can be sent to another machine."""

    calibration: Calibration
    recipe: Recipe
    factor: int
    halo: int
    gamma: float
    nonnegative: bool

    def __call__(self, job: tuple[Window, Cutouts]) -> tuple[Array, ...]:
        """A window's image, (rows, columns, channels), its edge weights, and the tile's `changes`."""
        core, tile, factor = job[0], self.tile(job), working_factor(self.factor)
        weights = as_published(self.recipe(tile, self.calibration.priors))
        image, weights = (
            binned(tile.grid.crop(part, core), factor // self.factor) for part in (tile.light(), weights)
        )
        return encoded(image, self.gamma).transpose(1, 2, 0), weights, np.array(tile.changes)

    def tile(self, job: tuple[Window, Cutouts]) -> Tile:
        core, cutouts = job
        factor = working_factor(self.factor)
        return Tile(cutouts, self.calibration, core.grown(self.halo), factor, nonnegative=self.nonnegative)


def solve_tiles(
    frames: Frames,
    calibration: Calibration,
    settings: Settings,
    window: Window,
    workers: Workers,
    kind: type[TileSolver] = TileSolver,
) -> Iterator[tuple[Window, tuple[Array, ...]]]:
    """Each tile of `window`, with its image and edge weights, or what another `kind` of solver finds."""
    frames = frames.select(np.flatnonzero(calibration.used))
    calibration = calibration.select(frames.indices)
    priors = tuple(
        replace(prior, strength=prior.strength * settings.strength, floor=prior.floor * settings.strength)
        for prior in calibration.priors
    )
    halo = halo_for(calibration)
    solver = kind(
        replace(
            calibration,
            priors=priors,
            sensors=tuple(replace(sensor, pattern=None, stuck=None) for sensor in calibration.sensors),
        ),
        RECIPES[str(settings.method)](settings.strength),
        settings.factor,
        halo,
        settings.gamma,
        settings.nonnegative,
    )
    cores = tiles(window, tile_side(len(frames) * frames.channels, working_factor(settings.factor), halo))

    def job(core: Window) -> tuple[Window, Cutouts]:
        return core, samples_of(frames, calibration, core.grown(halo))

    if settings.scheduler is None:
        solved = workers.map(lambda core: solver(job(core)), cores)
        yield from zip(cores, solved, strict=True)
    else:  # the cluster need not see the stack: each tile's pixels are read here and sent with it
        with cluster(settings.scheduler) as remote:
            solved = remote.map(solver, workers.map(job, cores))
            yield from zip(cores, solved, strict=True)


def halo_for(calibration: Calibration) -> int:
    """The input pixels beyond a tile that still bear on it."""
    return 3 + math.ceil(min(calibration.psf.reach, 32) + 2 * calibration.frame_blur.max())
