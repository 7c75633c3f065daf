"""Scenes photographed by random cameras: the PSF estimator's evidence, and what its answer would cost."""

from io import BytesIO
from typing import NamedTuple

import numpy as np
import scenes
from PIL import Image
from scenes import SIDE, log_uniform
from scipy import fft, ndimage, special

from napari_subpixel import Calibration, DiffractionPSF, GaussianPSF, Motion, Prior, Sensor, Window
from napari_subpixel.calibrate.cross_validation import stationary_tile
from napari_subpixel.calibrate.patches import HALO
from napari_subpixel.calibrate.psf.evidence import FACTOR, NO_BLUR, joint_evidence, patch_evidence
from napari_subpixel.calibrate.psf.network import LENS, PLAIN, SHARPENED
from napari_subpixel.model.camera import Camera
from napari_subpixel.model.sampling import Cutouts

PATCH = 48  # input pixels
SURROUND = HALO + 5  # read round a patch, so that sharpening and compression have no border in it
# The cells of the spectrum, along each axis, in which an answer's cost is summed; cycles per input pixel.
CELLS = np.concatenate(
    [[0, 0.015], np.arange(0.04, 0.5, 0.04), np.arange(0.55, 1, 0.09), [1.12, 1.3, 1.5, 1.75, 2]]
)
FREQUENCIES = (CELLS[1:] + CELLS[:-1]) / 2


class Example(NamedTuple):
    edges: np.ndarray
    summary: np.ndarray
    kind: int
    power: np.ndarray
    """(cells, cells) of the true image, and 0 beyond what its grid holds."""
    transfer: np.ndarray
    """(cells, cells) of the true PSF."""
    recovered: np.ndarray
    """(cells, cells) the share of the blurred scene that the frames give, beside noise and aliases."""
    noise: np.ndarray
    """(cells, cells) the power of the noise in the mean of the frames."""
    single: float
    """The squared error of one frame, enlarged."""


def lattice(rng):
    """Waves or bars, over a faint scene."""
    rows, columns = np.ogrid[:SIDE, :SIDE]
    angle, rate = rng.uniform(0, np.pi), 2 * np.pi / log_uniform(rng, 8, 70)
    turns = angle + np.pi * np.arange(count := rng.integers(1, 4)) / count
    waves = sum(np.sin(rate * (rows * np.cos(turn) + columns * np.sin(turn))) for turn in turns)
    if rng.random() < 0.3:
        waves = np.tanh(waves * log_uniform(rng, 0.5, 6))
    return 0.45 + 0.12 * waves + log_uniform(rng, 0.005, 0.3) * (scenes.scene(rng) - 0.5)


def mist(rng):
    """A random field with no edges at all."""
    field = rng.standard_normal((SIDE, SIDE)) if rng.random() < 0.6 else scenes.clouds(rng)
    field = ndimage.gaussian_filter(field, log_uniform(rng, 1.5, 14), mode="wrap")
    return 0.5 + field / field.std() * log_uniform(rng, 0.03, 0.16)


def stars(rng):
    """Points or blobs of one size on a plain ground."""
    points, count = np.zeros((SIDE, SIDE)), int(log_uniform(rng, 6, 1500))
    points[*rng.integers(0, SIDE, (2, count))] = log_uniform(rng, log_uniform(rng, 0.02, 0.7), 1, count)
    points = ndimage.gaussian_filter(
        points, log_uniform(rng, 0.4, 1.3) if rng.random() < 0.65 else log_uniform(rng, 1.3, 7)
    )
    return log_uniform(rng, 0.003, 0.2) + points / points.max()


def photograph(rng):
    """Mostly shrunk: the world is sharper than any photograph of it."""
    return scenes.photograph(rng, (1.0, 2.0))


def relief(picture, rng):
    """Halos or shadows that belong to the scene, as in phase contrast or under a low sun."""
    if rng.random() < 0.5:
        other = ndimage.gaussian_filter(picture, log_uniform(rng, 0.8, 3))
    else:
        other = ndimage.shift(picture, rng.integers(-5, 6, 2), order=0, mode="mirror")
    return picture + rng.uniform(0.3, 1.3) * (picture - other)


def scene(rng):
    """Scenes that glow are often soft all over, and others seldom, though parts of them are out of focus."""
    solid, others = (
        [photograph, scenes.leaves, scenes.page],
        [scenes.glow, scenes.tissue, lattice, mist, stars],
    )
    draw = rng.choice(solid + others, p=[0.33, 0.31, 0.04, 0.12, 0.04, 0.06, 0.04, 0.06])
    picture, chance = draw(rng), rng.random()
    if draw in (scenes.glow, scenes.tissue) and chance < 0.45:
        picture = ndimage.gaussian_filter(picture, log_uniform(rng, 0.6, 5))
    elif draw in solid and chance < 0.12:
        soft = ndimage.gaussian_filter(picture, log_uniform(rng, 2, 10))
        in_focus = special.expit(
            4 * (ndimage.gaussian_filter(scenes.clouds(rng), 12) - rng.uniform(-0.3, 0.7))
        )
        picture = soft + (chance < 0.105) * in_focus * (picture - soft)
    elif draw in solid and chance < 0.38:
        picture = ndimage.gaussian_filter(picture, log_uniform(rng, 0.4, 1.0))
    if draw in solid and rng.random() < 0.18:
        picture = relief(picture, rng)
    if rng.random() < 0.3:  # the grain of a picture that is itself a recording
        grain = ndimage.gaussian_filter(rng.standard_normal((SIDE, SIDE)), rng.uniform(0, 1.2))
        picture = picture + log_uniform(rng, 0.002, 0.03) * grain / grain.std() * np.sqrt(np.abs(picture))
    return np.clip(picture, 0, None).astype(np.float32)


def random_optics(rng):
    aperture = 1.0 if rng.random() < 0.85 else rng.uniform(0.35, 0.9)
    if rng.random() < 0.15:
        return DiffractionPSF(log_uniform(rng, 0.25, 1.8), aperture)
    low, high = [(0.02, 0.15), (0.15, 0.5), (0.5, 0.9), (0.9, 2.0)][rng.choice(4, p=[0.1, 0.6, 0.25, 0.05])]
    sigma = np.full(2, rng.uniform(low, high))
    if rng.random() < 0.08:
        sigma[rng.integers(2)] += rng.uniform(0.1, 0.9)
    return GaussianPSF(tuple(sigma), aperture)


def compressed(frames, quality):
    low, span, file = frames.min(), max(np.ptp(frames), 0.5), BytesIO()
    levels = np.rint((np.vstack(frames) - low) / span * 255).astype(np.uint8)
    Image.fromarray(levels).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file), np.float32).reshape(frames.shape) * (span / 255) + low


def example(picture, rng):
    factor = int(rng.choice([2, 3, 4], p=[0.64, 0.22, 0.14]))
    step = 2 * factor if rng.random() < 0.7 else int(rng.integers(3, 9))  # scene pixels per input pixel
    optics, unsharp = random_optics(rng), GaussianPSF(0, 0)
    if isinstance(optics, GaussianPSF) and np.max(optics.sigma) < 0.9 and rng.random() < 0.22:
        unsharp = GaussianPSF(0, 0, rng.uniform(0.25, 1.4), log_uniform(rng, 0.6, 2.4))
    gamma = 2.2 if rng.random() < (0.5 if unsharp.sharpening else 0.1) else 1.0
    picture = np.rot90(picture.T if rng.random() < 0.5 else picture, rng.integers(4))
    cycles = np.arange(SIDE) / (2 * SIDE) * step
    blur = (optics.transfer(cycles, cycles) / np.outer(*[np.sinc(cycles / step)] * 2)).astype(np.float32)
    light = np.pad(np.maximum(fft.idctn(fft.dctn(picture**gamma) * blur), 0) ** (1 / gamma), 160, "symmetric")

    count = int(np.clip(factor**2 * log_uniform(rng, 0.7, 7), 2, 40))
    offsets = rng.integers(0, step, (count, 2)) * (rng.random() > 0.1)
    offsets[0] = 0
    size, slack = PATCH + 2 * SURROUND, max(SIDE - PATCH * step, 2)
    corners = 160 - SURROUND * step + rng.integers(0, slack, (rng.choice([1, 2, 4], p=[0.15, 0.35, 0.5]), 2))
    clean = np.array(
        [light[y::step, x::step][:size, :size] for y, x in (corners[:, None] + offsets).reshape(-1, 2)]
    )
    frames, sensor = record(clean, unsharp, rng, count)

    shifts = -offsets / step + rng.normal(0, log_uniform(rng, 0.002, 0.04), offsets.shape)
    evidence = observe(frames.reshape(len(corners), count, size, size), sensor, shifts, factor)
    kind = LENS if isinstance(optics, DiffractionPSF) else SHARPENED if unsharp.sharpening else PLAIN
    transfer = optics.transfer(FREQUENCIES, FREQUENCIES) * unsharp.transfer(FREQUENCIES, FREQUENCIES)
    costs = spectra(picture, cycles, transfer, sensor.noise[0] ** 2, shifts, factor)
    return Example(evidence.edges.astype(np.float16), evidence.summary, kind, *costs)


def record(clean, unsharp, rng, count):
    """Noisy frames, and the sensor as a calibration would describe it."""

    def sharpened(frames):
        if not unsharp.sharpening:
            return frames
        halos = frames - ndimage.gaussian_filter(frames, unsharp.sharpening_radius, axes=(1, 2))
        return frames + np.float32(unsharp.sharpening) * halos

    level, read = (
        float(clean.mean()),
        log_uniform(rng, *((0.002, 0.025) if rng.random() < 0.8 else (0.001, 0.2))),
    )
    photon = 1 / log_uniform(rng, 3, 3000) if rng.random() < 0.25 else 0.0
    read = min(read, 0.015) if photon else read
    noise = np.sqrt(read**2 + photon * clean, dtype=np.float32) * rng.standard_normal(clean.shape, np.float32)
    expected = sharpened(clean)
    frames = expected + (sharpened(noise) if rng.random() < 0.5 else noise)  # or noise is added later
    if rng.random() < (0.4 if unsharp.sharpening else 0.06):
        frames = compressed(frames, int(rng.integers(60, 96)))
    deviation = np.std(frames - expected) * np.exp(rng.normal(0.03, 0.08))
    shot = photon / (read**2 + photon * level)
    return frames, Sensor(np.ones(count), np.zeros(count), np.full(count, deviation), level, shot)


def observe(patches, sensor, shifts, factor):
    """The evidence in (patches, frames, rows, columns), by the product's own steps."""
    count, size = patches.shape[1:3]
    window = Window(0, 0, size, size)
    core = window.grown(-SURROUND)
    mean = ndimage.gaussian_filter(patches.mean(axis=1), 0.4, axes=(1, 2))
    slope = 2 * np.sqrt(np.mean([np.mean(np.diff(mean, axis=axis) ** 2) for axis in (1, 2)]))
    motion, priors = Motion.from_shifts(shifts), (Prior(float(slope), 1, 0),)
    calibration = Calibration(
        tuple(range(count)), 0, window.shape, window, motion, NO_BLUR, np.zeros((count, 2)), (sensor,), priors
    )
    camera, seen, found = Camera(calibration, FACTOR), core.grown(HALO), []
    for frames in patches:
        pixels = sensor.to_light(frames[:, *seen.slices].astype(np.float32))
        cutouts = Cutouts(pixels[None], np.tile(seen.corner, (count, 1)), slice(None))
        found.append(patch_evidence(stationary_tile(camera, cutouts, core), core))
    return joint_evidence(found, calibration, factor)


def spectra(picture, cycles, transfer, variance, shifts, factor):
    """The last five fields of an `Example`."""
    cell_of = (np.searchsorted(CELLS, cycles, "right") - 1 == np.arange(len(FREQUENCIES))[:, None]).astype(
        "f"
    )
    power = cell_of @ fft.dctn(picture - picture.mean(), norm="ortho") ** 2 @ cell_of.T / picture.size
    noise = variance * 4 * np.outer(np.diff(CELLS), np.diff(CELLS))
    recorded, coarse = power * transfer**2, np.maximum.outer(FREQUENCIES, FREQUENCIES) < 0.5
    # Beyond a frame's own limit, only frames at distinct sub-pixel positions count.
    distinct = len(np.unique(np.rint(shifts * factor) % factor, axis=0))
    recovered = (
        recorded / (recorded + noise / len(shifts)) * np.where(coarse, 1, (distinct - 1) / (factor**2 - 1))
    )
    pixel = np.outer(*[np.sinc(FREQUENCIES / factor) * (factor / 2 > FREQUENCIES)] * 2)
    single = (
        np.sum(np.where(coarse, power * (pixel - transfer) ** 2, power * pixel**2 + recorded))
        + 0.8 * variance
    )
    return *(
        np.float32(part) for part in (power * pixel**2, transfer, recovered, noise / len(shifts) * pixel**2)
    ), single


def examples(seed, count):
    """Each scene is photographed several times, since drawing it costs more than that."""
    rng, found = np.random.default_rng(seed), []
    while len(found) < count:
        picture = scene(rng)
        found += [example(picture, rng) for _ in range(8)]
    return found
