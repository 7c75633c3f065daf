"""A simulated camera. It shares no code with the solver, so that tests built on it can fail."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from ..base.arrays import Array
from .canvas import Canvas, Scene
from .scenes import leaves


@dataclass(frozen=True, eq=False)
class Simulation:
    """Frames, and the answers that a reconstruction should find.

    Attributes
    ----------
    stack : ndarray of float32, (frames, rows, columns[, channels])
        With light from 0 to about 1.
    truth : ndarray of float32, (factor * rows, factor * columns[, channels])
        The scene's mean over each pixel of the result.
    shifts : ndarray, (frames, 2)
        How far the centre of the scene has moved, (row, column), in camera pixels.
    angles : ndarray, (frames,)
        How far the scene has turned about its centre, in degrees anticlockwise.
    """

    stack: Array
    truth: Array
    shifts: Array
    angles: Array


def simulate(
    scene: Scene = leaves,
    shape: tuple[int, int] = (64, 64),
    *,
    frames: int = 16,
    factor: int = 2,
    psf: ArrayLike = 0.3,
    noise: ArrayLike = 0.01,
    photons: float | None = None,
    reach: float = 1.5,
    shifts: ArrayLike | None = None,
    rotation: ArrayLike = 0.0,
    seed: int = 0,
) -> Simulation:
    """Draw a scene at least 8 times finer than the camera, and photograph it while it moves.

    Parameters
    ----------
    scene : callable
        A function from `samples.scenes`, or your own.
    shape : tuple of int
        (rows, columns) of a frame.
    frames : int
        How many frames to take, unless `shifts` says so.
    factor : int
        How much finer the truth is than a frame.
    psf : float or (frames,)
        Gaussian sigma of the optics, in camera pixels, on top of a square pixel.
    noise : float or (frames,)
        Standard deviation of the read noise, where the light runs from 0 to 1.
    photons : float, optional
        Photons per pixel where the light is 1. None adds no shot noise.
    reach : float
        Random shifts lie within this many camera pixels along each axis. Frame 0 is not moved.
    shifts : (frames, 2), optional
        (row, column) in camera pixels, to use instead of random ones.
    rotation : float or (frames,)
        Random turns lie within this many degrees; or one angle per frame.
    seed : int
        Chooses the scene, the motion and the noise.

    Returns
    -------
    Simulation

    Examples
    --------
    >>> shot = simulate(shape=(32, 40), frames=6, factor=3)
    >>> shot.stack.shape, shot.truth.shape, shot.shifts.shape
    ((6, 32, 40), (96, 120), (6, 2))
    """
    scene_rng, motion_rng, noise_rng = np.random.default_rng(seed).spawn(3)
    moves = _random_motion((frames, 2), reach, motion_rng) if shifts is None else np.array(shifts, float)
    angles = np.array(rotation, float)
    if angles.ndim == 0:
        angles = _random_motion((len(moves),), float(angles), motion_rng)
    sigmas = np.broadcast_to(np.asarray(psf, float), len(moves))

    swing = math.hypot(*shape) * math.sin(math.radians(np.abs(angles).max()) / 2)
    travel = np.hypot(*moves.T).max() + swing + 5 * sigmas.max()
    # In steps of 8, so that a small change of motion or blur leaves a seed's scene as it is.
    canvas = Canvas(shape, 8 * math.ceil((travel + 1) / 8), factor * math.ceil(8 / factor))
    light = np.asarray(scene(canvas, scene_rng), np.float32)
    planes = np.ascontiguousarray(np.moveaxis(np.atleast_3d(light), -1, 0))

    views = zip(moves, angles, sigmas, strict=True)
    stack = np.stack([_expose(_turned(planes, angle), canvas, move, sigma) for move, angle, sigma in views])
    truth = _expose(planes, canvas, np.zeros(2), 0.0, factor)
    if light.ndim == 2:
        stack, truth = stack[..., 0], truth[..., 0]
    return Simulation(add_noise(stack, noise, photons, noise_rng), truth, moves, angles)


def add_noise(stack: Array, noise: ArrayLike, photons: float | None, rng: np.random.Generator) -> Array:
    """`stack` as a sensor records it, float32. The arguments are those of `simulate`."""
    if photons is not None:
        stack = rng.poisson(np.maximum(stack, 0) * photons) / photons
    deviations = np.reshape(noise, (-1,) + (1,) * (stack.ndim - 1))
    return (stack + deviations * rng.standard_normal(stack.shape, np.float32)).astype(np.float32)


def _random_motion(shape: tuple[int, ...], reach: float, rng: np.random.Generator) -> Array:
    values = rng.uniform(-reach, reach, shape)
    values[0] = 0
    return values


def _turned(planes: Array, angle: float) -> Array:
    if angle == 0:
        return planes
    from scipy.ndimage import rotate  # slow to import, and no bundled sample turns

    return rotate(planes, angle, axes=(1, 2), reshape=False, order=1, mode="nearest")


def _expose(planes: Array, canvas: Canvas, shift: Array, sigma: float, factor: int = 1) -> Array:
    """From (channels, fine rows, fine columns) to (factor * rows, factor * columns, channels)."""
    width, starts = canvas.oversampling // factor, (canvas.margin - shift) * canvas.oversampling
    axes = zip(canvas.shape, planes.shape[1:], starts, strict=True)
    down, across = (_shares(n * factor, fine, width, at, sigma * canvas.oversampling) for n, fine, at in axes)
    return np.moveaxis(down @ planes @ across.T, 0, -1)


def _shares(pixels: int, fine: int, width: int, start: float, sigma: float) -> Array:
    """(pixels, fine) how much of each pixel's value comes from each fine pixel, along one axis.

    The first pixel begins at `start`; that, the pixels' `width` and `sigma` are in fine pixels. Two boxes
    and a Gaussian convolve to second differences of a smoothed ramp, so nothing is interpolated.
    """
    sigma = max(sigma, 1e-9)

    def ramp(distance: Array) -> Array:
        scaled = distance / sigma
        return distance * ndtr(scaled) + sigma * np.exp(-(scaled**2) / 2) / math.sqrt(2 * math.pi)

    gaps = np.arange(-fine, pixels * width) + start
    profile = (ramp(gaps + width) - ramp(gaps + width - 1) - ramp(gaps) + ramp(gaps - 1)) / width
    profile[profile < 1e-10] = 0  # rounding errors, which would slow the products as subnormal numbers
    return profile.astype(np.float32)[width * np.arange(pixels)[:, None] - np.arange(fine) + fine]
