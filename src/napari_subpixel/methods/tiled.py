"""Methods that solve the image tile by tile, on threads or on a cluster."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import ClassVar, get_args

import numpy as np
from scipy import ndimage

from ..base.arrays import Array, Window, binned
from ..base.steps import Outcome, Step, Steps
from ..base.workers import Workers
from ..data.frames import Frames
from ..model.blur import smoothed
from ..model.calibration import Calibration
from ..model.camera import Camera
from ..model.motion import MotionKind
from ..model.prior import Prior
from ..model.psf import GaussianPSF
from ..model.sampling import Cutouts, joint_outline
from ..solve.edge_prior import as_published
from ..solve.posterior import posterior_deviations
from ..solve.tile import Tile
from ..solve.tiling import tile_side, tiles, working_factor
from .protocol import Problem, Size, Solution

WIDE_PSF = GaussianPSF(0.8)  # assumed by the estimate of the memory, until the blur is known
BYTES_PER_SAMPLE, BYTES_PER_EQUATION = 32, 100


def halo_for(calibration: Calibration) -> int:
    """The input pixels beyond a tile that still bear on it."""
    return _halo(calibration.psf.reach, calibration.frame_blur.max())


def _halo(reach: float, frame_blur: float = 0) -> int:
    return 3 + math.ceil(min(reach, 32) + 2 * frame_blur)


def frames_for(frames: Frames, calibration: Calibration, window: Window) -> Steps[Frames]:
    """The calibration's frames, spooled wherever any of them bears on `window`."""
    motion = calibration.motion.select(np.flatnonzero(calibration.used))
    bounds = (
        joint_outline(window.grown(halo_for(calibration)), motion)
        .grown(1)
        .clipped(Window(0, 0, *frames.shape))
    )
    return frames.only(calibration.frames).spooled(bounds if bounds.area else Window(0, 0, 1, 1))


@dataclass(frozen=True, eq=False)
class TileProblem:
    """All that solving one tile needs. It can be sent to another machine."""

    camera: Camera
    cutouts: Cutouts
    core: Window
    """The part of the tile that is kept."""
    halo: int
    priors: tuple[Prior, ...]
    """With `strength` applied."""
    strength: float
    nonnegative: bool
    binning: int
    """Fine pixels of the tile per pixel of the result."""

    def tile(self) -> Tile:
        return Tile(self.camera, self.cutouts, self.core.grown(self.halo), nonnegative=self.nonnegative)

    def parts(self) -> list["TileProblem"]:
        """What is solved apart: each stain, or all colours together."""
        return [
            replace(
                self,
                camera=self.camera.channel(n),
                cutouts=replace(self.cutouts, pixels=self.cutouts.pixels[[n]]),
                priors=(self.priors[n],),
            )
            for n in range(len(self.camera.calibration.stain_psfs))
        ] or [self]

    def kept(self, tile: Tile, planes: Array) -> Array:
        """From (..., *tile.grid.shape) to the result's pixels of the core."""
        return binned(tile.grid.crop(planes, self.core), self.binning)


class TiledMethod(ABC):
    """A `Method`, of which subclasses supply only the solving of one tile."""

    objective: ClassVar[str] = "change of the image"
    motions: ClassVar[tuple[MotionKind, ...]] = get_args(MotionKind)
    shows_field: ClassVar[bool] = False
    unsupported: ClassVar[tuple[str, ...]] = ()
    separable: ClassVar[bool] = True
    bytes_per_fine_pixel: ClassVar[int] = 180
    """Of working arrays, which the channels use in turn."""

    @abstractmethod
    def solve_tile(self, tile: Tile, problem: TileProblem) -> Array:
        """Leave the image in the tile, and return the (4, *grid.shape) edge weights of its last solve."""

    def tile_deviations(self, tile: Tile, problem: TileProblem) -> Array:
        """Solve the tile, and return (channels, rows, columns) the deviations over its window, binned."""
        self.solve_tile(tile, problem)
        return posterior_deviations(tile, problem.priors, problem.binning)

    def memory(self, size: Size, threads: int) -> int:
        factor, halo = working_factor(size.factor), _halo((size.psf or WIDE_PSF).reach)
        cores = tiles(size.window, tile_side(size.frames * size.channels, factor, halo))
        per_channel = size.frames * BYTES_PER_SAMPLE + factor**2 * BYTES_PER_EQUATION
        per_pixel = size.channels * per_channel + factor**2 * self.bytes_per_fine_pixel
        return (
            min(threads, len(cores)) * cores[-1].grown(halo + halo // 2).area * per_pixel
        )  # with its margin

    def solve(self, problem: Problem, workers: Workers) -> Steps[Solution]:
        shape = problem.window.scaled(problem.factor).shape
        light = np.full((problem.frames.channels, *shape), np.nan, np.float32)
        edge_weights, changes, done, unsupported = np.empty((4, *shape), np.float32), [], 0, 0.0
        for core, place, (part, weights, change, support) in _each_tile(problem, workers, self._solved):
            light[:, *place], edge_weights[:, *place] = part, weights
            changes.append((core.area, change))
            done += core.area
            unsupported += np.count_nonzero(support < 0.5) / edge_weights[0].size
            yield Step("Solving", done / problem.window.area, lambda: light)
        return Solution(light, edge_weights, pooled_objective(changes), None, unsupported)

    def support(self, problem: Problem, workers: Workers) -> Array:
        """(rows, columns) the share of the frames' samples that each pixel of the solution rests on."""
        support = np.empty(problem.window.scaled(problem.factor).shape, np.float32)
        for _, place, (*_, part) in _each_tile(problem, workers, self._solved):
            support[place] = part
        return support

    def deviations(self, problem: Problem, light: Array, workers: Workers) -> Array:
        deviations = np.empty(light.shape, np.float32)
        for _, place, part in _each_tile(problem, workers, self._deviations):
            deviations[:, *place] = part
        return deviations

    def _solved(self, problem: TileProblem) -> tuple[Array, ...]:
        light, weights, changes, support = zip(*map(self._solved_part, problem.parts()), strict=True)
        objective = pooled_objective([(1, one) for one in changes])
        return np.concatenate(light), geometric_mean(weights), objective, reduce(np.minimum, support)

    def _deviations(self, problem: TileProblem) -> Array:
        return np.concatenate([self._deviations_of_part(one) for one in problem.parts()])

    def _solved_part(self, problem: TileProblem) -> tuple[Array, ...]:
        tile = problem.tile()
        weights = as_published(self.solve_tile(tile, problem))
        support = np.ones(()) if tile.unsupported is None else 1 - problem.kept(tile, tile.unsupported)
        return problem.kept(tile, tile.light()), problem.kept(tile, weights), np.sqrt(tile.changes), support

    def _deviations_of_part(self, problem: TileProblem) -> Array:
        tile = problem.tile()
        factor = tile.grid.factor // problem.binning
        inside = problem.core.scaled(factor).within(tile.grid.window.scaled(factor))
        deviations = self.tile_deviations(tile, problem)[:, *inside]
        # An error of the blur's variance changes the image by half of it, times the image's Laplacian.
        laplacian = [ndimage.laplace(smoothed(image, tile.grid.factor * 0.25)) for image in tile.images]
        spread = 0.5 * problem.camera.calibration.psf_spread * tile.grid.factor**2
        return np.hypot(deviations, spread * problem.kept(tile, np.sqrt(smoothed(np.square(laplacian), 1.0))))


def geometric_mean(weights: Sequence[Array] | Array) -> Array:
    """Of the channels' edge weights, which differ in their units."""
    return weights[0] if len(weights) == 1 else np.prod(np.power(weights, 1 / len(weights)), axis=0)


def pooled_objective(parts: list[tuple[int, Array]]) -> Array:
    """The root mean square over parts of a picture, each (area, changes). One that has stopped adds 0."""
    if len(parts) == 1:
        return parts[0][1]
    squares = np.zeros(max(len(changes) for _, changes in parts))
    for area, changes in parts:
        squares[: len(changes)] += area * changes**2
    return np.sqrt(squares / sum(area for area, _ in parts))


def _each_tile(
    problem: Problem, workers: Workers, work: Callable[[TileProblem], Outcome]
) -> Iterator[tuple[Window, tuple[slice, slice], Outcome]]:
    """Each tile's core, its place among the window's fine pixels, and what `work` makes of it."""
    calibration, strength = problem.calibration.select(problem.calibration.used_frames), problem.strength
    frames, camera = (
        problem.frames.only(calibration.frames),
        Camera(calibration, working_factor(problem.factor)),
    )
    halo = halo_for(calibration)
    tile_problem = partial(
        TileProblem,
        camera.after_correction(),
        halo=halo,
        priors=tuple(
            replace(prior, strength=prior.strength * strength, floor=prior.floor * strength)
            for prior in calibration.priors
        ),
        strength=strength,
        nonnegative=problem.nonnegative,
        binning=camera.factor // problem.factor,
    )
    cores = tiles(problem.window, tile_side(len(frames) * frames.channels, camera.factor, halo))
    outcomes = workers.distribute(
        lambda core: tile_problem(camera.cut_out(frames, core.grown(halo)), core), work, cores
    )
    for core, outcome in zip(cores, outcomes, strict=True):
        yield core, core.scaled(problem.factor).within(problem.window.scaled(problem.factor)), outcome
