"""Small tiles, photographed by random cameras and solved by the default method."""

from dataclasses import dataclass, replace
from io import BytesIO

import numpy as np
from PIL import Image
from scenes import log_uniform
from scipy import fft, ndimage

from napari_subpixel.base.arrays import Window, binned
from napari_subpixel.calibrate.strength import EMISSION_FLOOR, emission_prior, usual_prior
from napari_subpixel.methods.adaptive import solve_by_turns
from napari_subpixel.model.calibration import Calibration
from napari_subpixel.model.camera import Camera
from napari_subpixel.model.motion import Motion
from napari_subpixel.model.prior import Prior
from napari_subpixel.model.psf import DiffractionPSF, GaussianPSF
from napari_subpixel.model.sampling import Cutouts
from napari_subpixel.model.sensor import Sensor
from napari_subpixel.solve.ground import Ground
from napari_subpixel.solve.guided import Guided
from napari_subpixel.solve.tile import Tile

SIDE = 60  # fine pixels; every factor up to 6 divides it
SURROUND = 32  # scene pixels round the tile
PHASES = 16  # places between two scene pixels at which a camera pixel can lie


@dataclass(frozen=True)
class Problem:
    guided: Guided
    first: np.ndarray
    """What the frames add to the default's image under a loose guide."""
    answer: np.ndarray
    """The correction that would give the truth."""


def expose(scene, shifts, sigma, factor):
    """(frames, rows, columns) through Gaussian optics and square pixels. Lengths are in camera pixels."""
    step, length = 2 * factor, 512
    cycles = fft.rfftfreq(length)
    transfer = np.exp(-2 * (np.pi * sigma * step * cycles) ** 2) * np.sinc(step * cycles) / np.sinc(cycles)
    transfer *= np.clip((0.5 - cycles) / 0.1, 0, 1)
    profile = (PHASES * fft.irfft(transfer, length * PHASES)).astype(np.float32)
    centres = SURROUND - 0.5 + step * (np.arange(SIDE // factor) + 0.5 - shifts[..., None])
    shares = profile[np.rint(PHASES * centres).astype(int)[..., None] - PHASES * np.arange(len(scene))]
    shares /= shares.sum(axis=-1, keepdims=True)
    return shares[:, 0] @ scene @ shares[:, 1].swapaxes(1, 2)


def through_lens(scene, cutoff, factor):
    cycles = np.arange(len(scene)) / len(scene) * factor
    return fft.idctn(fft.dctn(scene) * DiffractionPSF(cutoff, 0).transfer(cycles, cycles).astype(np.float32))


def record(light, glows, rng):
    """Noisy frames, and the sensor as a calibration would describe it."""
    level, read = float(light.mean()), log_uniform(rng, 0.004, 0.025)
    if rng.random() < 0.35:
        read = log_uniform(rng, 0.001, 0.2)
    photon = 1 / log_uniform(rng, 3, 2000) if rng.random() < 0.2 else 0.0
    if glows and rng.random() < 0.85:
        photon, read = 1 / log_uniform(rng, 10, 5000), log_uniform(rng, 0.0005, 0.015)
    if photon:
        light, read = rng.poisson(np.maximum(light, 0) / photon) * photon, min(read, 0.02)
    frames = light + read * rng.standard_normal(light.shape, np.float32)
    variance = read**2 + photon * max(level, 0)
    noise = np.full(len(light), np.sqrt(variance) * np.exp(rng.normal(0.02, 0.05)))
    sensor = Sensor(np.ones(len(light)), np.zeros(len(light)), noise, level, photon / variance)
    return frames.astype(np.float32), sensor


def as_video(light, frames, sensor, rng):
    """The frames sharpened and compressed, and the sensor with that counted as noise."""
    amount, quality = rng.uniform(0, 0.4), int(rng.integers(65, 96))
    light, frames = (
        one + amount * (one - ndimage.gaussian_filter(one, (0, 0.8, 0.8))) for one in (light, frames)
    )
    low, span, file = frames.min(), max(np.ptp(frames), 1), BytesIO()
    strip = np.pad(frames, ((0, 0), (0, -frames.shape[1] % 8), (0, 0)), mode="edge")  # whole blocks per frame
    Image.fromarray(np.rint((np.vstack(strip) - low) / span * 255).astype(np.uint8)).save(
        file, "JPEG", quality=quality
    )
    frames = (
        np.asarray(Image.open(file), np.float32).reshape(strip.shape)[:, : frames.shape[1]] * (span / 255)
        + low
    )
    return frames, replace(sensor, noise=np.full(len(frames), np.std(frames - light) + 1e-3), shot=0.0)


def problem(scene, glows, rng):
    """`glows` says whether the scene is emission."""
    size = 2 * (SIDE + SURROUND)
    top, left = rng.integers(0, len(scene) - size, 2)
    scene = scene[top : top + size, left : left + size]
    if rng.random() < 0.05:  # next to nothing, which must stay so
        scene = scene.mean() + log_uniform(rng, 0.001, 0.1) * (scene - scene.mean())
    scene = np.ascontiguousarray(np.rot90(scene.T if rng.random() < 0.5 else scene, rng.integers(4)))
    truth = binned(scene[SURROUND:-SURROUND, SURROUND:-SURROUND], 2)

    factor = int(rng.choice([2, 3, 4, 6], p=[0.52, 0.23, 0.22, 0.03]))
    count = int(np.clip(factor**2 * log_uniform(rng, 0.7, 7), 2, 48))
    if rng.random() < 0.1:
        count = int(rng.integers(1, 5))
    sigma = rng.uniform(0.2, 1.4) / factor if rng.random() < 0.85 else rng.uniform(0, 3.2) / factor
    shifts = rng.integers(-PHASES * factor, PHASES * factor, (count, 2)) / (2 * PHASES * factor)
    shifts *= rng.random() > 0.04  # a camera that stands still
    shifts[0] = 0
    cutoff = factor * log_uniform(rng, 0.15, 0.75) if rng.random() < (0.7 if glows else 0.08) else 0
    if cutoff:  # often with an aberration that nobody knows of
        sigma = rng.uniform(0, 0.3) / cutoff * (rng.random() < 0.2)
    light = expose(through_lens(scene, cutoff, factor) if cutoff else scene, shifts, sigma, factor)
    frames, sensor = record(light, glows, rng)
    # A calibration reports model error in the prior's floor: a little for an estimated PSF, much for video.
    kind, floor = (
        rng.choice(["known", "estimated", "video"], p=[0.65, 0.35, 0] if glows else [0.5, 0.3, 0.2]),
        0.0,
    )
    if kind != "known":
        floor = log_uniform(rng, 4e-4, 3e-3) if kind == "video" else log_uniform(rng, 1e-5, 3e-4)
        sigma = np.sqrt(max(sigma**2 + rng.normal(0.3, 1) * 0.15 * floor**0.2, 0))
        cutoff *= np.exp(rng.normal(0.03, 0.08))
    if kind == "video":
        frames, sensor = as_video(light, frames, sensor, rng)
        shifts = shifts + rng.normal(0, rng.uniform(0, 0.1), shifts.shape) * (np.arange(count) > 0)[:, None]
    if rng.random() < 0.2:  # the border of the picture, which not every frame reaches
        edge = rng.integers(frames.shape[1] // 2)
        frames[0, :edge] = truth[: edge * factor] = np.nan
        for frame in frames[1:]:
            frame[: max(edge + rng.integers(-3, 4), 0)] = np.nan

    if rng.random() < 0.3:  # the shifts are a little off
        shifts = shifts + rng.normal(0, log_uniform(rng, 0.003, 0.03), shifts.shape)
    slope = factor * np.sqrt(np.mean(np.diff(binned(scene, 2)) ** 2)) * np.exp(rng.normal(-0.1, 0.35))
    slope = float(np.hypot(slope, 2 * sensor.noise[0] / np.sqrt(count)))  # measured slopes hold noise too
    sparsity = rng.choice([0.75, 0.35, 0.0], p=[0.7, 0.22, 0.08])
    priors = (
        Prior(slope, usual_prior(slope, factor).strength * np.exp(rng.normal(-0.2, 0.55)), sparsity, floor),
    )
    window = Window(0, 0, *frames.shape[1:])
    calibration = Calibration(
        frames=tuple(range(count)),
        reference=0,
        frame_shape=window.shape,
        window=window,
        motion=Motion.from_shifts(shifts),
        psf=DiffractionPSF(round(cutoff, 2)) if cutoff else GaussianPSF(round(float(sigma), 2)),
        frame_blur=np.zeros((count, 2)),
        sensors=(sensor,),
        priors=priors,
    )
    if glows := glows and rng.random() < 0.9:
        prior, floor = emission_prior(calibration), EMISSION_FLOOR * floor
        priors = (replace(prior, strength=prior.strength * np.exp(rng.normal(0.15, 0.4)), floor=floor),)
    cutouts = Cutouts(sensor.to_light(frames)[None], np.zeros((count, 2), np.intp), slice(None))
    tile = Tile(Camera(calibration, factor), cutouts, window)
    solve_by_turns(tile, priors)

    [channel], [image] = tile.channels, tile.images
    guided = Guided(
        channel.equations, image, channel.variances, floor, Ground.of(image, channel) if glows else None
    )
    first = guided.first_correction()
    return Problem(guided, first, (truth - np.float32(sensor.level)) / guided.unit - guided.picture)
