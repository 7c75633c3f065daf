"""The calibration against the truth, with everything estimated, over several scenes and kinds of trouble.

The image is compared with that of an ideal run: the same scene without the trouble, told the true shifts
and the PSF that was estimated. So no bound depends on how well the PSF is found.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest
from scipy import ndimage
from scoring import psnr, rms

from napari_subpixel import reconstruct
from napari_subpixel.calibrate import refine
from napari_subpixel.samples import Simulation, scenes, simulate

SCENES = (scenes.leaves, scenes.cells, scenes.chart)
NOISE = 0.01
ROWS, COLUMNS = np.indices((64, 64))
POINTS = np.indices((4, 4)).reshape(2, -1) * 10.0 + 16  # where the motion is checked


@dataclass
class Case:
    """A stack, and what its calibration should be."""

    stack: np.ndarray
    ideal: Simulation
    """The same scene without the trouble."""
    noise: np.ndarray | float = NOISE
    gains: np.ndarray | float = 1.0
    kind: str = "translation"
    places: np.ndarray | None = None
    """(frames, 2, n) where POINTS lie in the reference, unless the ideal shifts say so."""
    left_out: tuple[int, ...] = ()
    pattern: bool = False


@cache
def shot(scene, shape=(64, 64), **options):
    return simulate(scene, shape, **{"reach": 2.5, "seed": 3} | options)


def spoiled(scene, **options):
    """A case whose stack may be changed in place."""
    ideal = shot(scene, **options)
    return Case(ideal.stack.copy(), ideal, options.get("noise", NOISE))


def with_noise(light, deviation=NOISE):
    return light + np.random.default_rng(1).normal(0, deviation, light.shape)


def relit(scene, gains, offsets=0.0):
    light = shot(scene, noise=0).stack * gains[:, None, None] + np.reshape(offsets, (-1, 1, 1))
    stack = with_noise(light)
    ideal = replace(shot(scene), stack=shot(scene, noise=0).stack + (stack - light) / gains[:, None, None])
    return Case(stack, ideal, gains=gains)


def warped(scene, kind, displacement):
    """Pixel p of each frame but the first shows the scene at `p + displacement(frame, p - centre)`."""
    sharp = shot(scene, (112, 112), frames=2, factor=4).truth
    optics, fine = ndimage.gaussian_filter(sharp, 1.1), (np.indices((192, 192)) + 0.5) / 3 - 0.5
    shifts = shot(scene).shifts

    def places(points, strength):
        return [
            (points.T - shift).T + strength * (frame > 0) * displacement(frame, *(points - 31.5))
            for frame, shift in enumerate(shifts)
        ]

    def frames(strength):
        light = [
            ndimage.map_coordinates(optics, 4 * place + 97.5, order=1) for place in places(fine, strength)
        ]
        return with_noise(np.reshape(light, (16, 64, 3, 64, 3)).mean(axis=(2, 4)))

    truth = sharp[96:-96, 96:-96].reshape(128, 2, 128, 2).mean(axis=(1, 3))
    ideal = replace(shot(scene), stack=frames(0), truth=truth)
    return Case(frames(1), ideal, kind=kind, places=np.array(places(POINTS, 1)))


def turn(degrees, y, x):
    cosine, sine = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.array([cosine * y - sine * x - y, sine * y + cosine * x - x])


def plain(scene):
    return spoiled(scene)


def large(scene):
    return spoiled(scene, shape=(150, 200), frames=8)


def three_frames(scene):
    return spoiled(scene, frames=3)


def still(scene):
    return spoiled(scene, reach=0)


def sharp_optics(scene):
    return spoiled(scene, psf=0.1, noise=0.003)


def noisy(scene):
    return spoiled(scene, noise=0.1)


def faint(scene):
    case = spoiled(scene, photons=4, psf=0.5)
    return replace(case, noise=np.sqrt(case.ideal.truth.mean() / 4))


def shot_noise(scene):
    case = spoiled(scene, photons=100)
    return replace(case, noise=np.sqrt(case.ideal.truth.mean() / 100 + NOISE**2))


def uneven_noise(scene):
    return spoiled(scene, noise=(0.004, 0.02, 0.02, 0.02) * 4)


def uneven_blur(scene):
    return spoiled(scene, psf=(0.3, 0.8, 0.3, 0.55) * 4)


def bleaching(scene):
    return relit(scene, np.geomspace(1, 0.25, 16))


def flicker(scene):
    return relit(scene, 1 + 0.15 * np.sin(2.0 * np.arange(16)), 0.1 * np.sin(np.arange(16)))


def flashes(scene):
    return relit(scene, np.where(np.arange(16) % 5 == 4, 5.0, 1.0))


def pixel_pattern(scene):
    case = spoiled(scene)
    case.stack += np.random.default_rng(2).normal(0, 0.05, (64, 64))
    return replace(case, pattern=True)


def column_pattern(scene):
    case = spoiled(scene)
    case.stack += np.random.default_rng(2).normal(0, 0.06, 64)
    return replace(case, pattern=True)


def hot_pixels(scene):
    case = spoiled(scene)
    case.stack[:, np.random.default_rng(2).random((64, 64)) < 0.005] += 10
    return case


def cosmic_rays(scene):
    case = spoiled(scene)
    case.stack[np.random.default_rng(2).random(case.stack.shape) < 0.005] += 10
    return case


def bad_frames(scene):
    case = spoiled(scene)
    case.stack[3] = shot(scene, seed=4).stack[3].T
    case.stack[7] = with_noise(case.stack[7], 0.15)
    case.stack[12] = with_noise(np.full((64, 64), 0.4), 0.2)
    return replace(case, left_out=(3, 7, 12))


def cut(scene):
    case = spoiled(scene)
    case.stack[9:] = shot(scenes.leaves, seed=4).stack[9:]
    return replace(case, left_out=tuple(range(9, 16)))


def intruder(scene):
    case = spoiled(scene)
    for frame in range(1, 16):
        inside = np.hypot(ROWS - 20 - 1.5 * frame, COLUMNS - 4 * frame) < 9
        case.stack[frame][inside] = (0.6 + 0.3 * np.sin(COLUMNS + ROWS / 2 + frame))[inside]
    return case


def bright_intruder(scene, brightness=1.5):
    case = spoiled(scene)
    for frame in range(16):
        case.stack[frame] += (frame > 0) * brightness * (np.hypot(ROWS - 30, COLUMNS - 4 * frame) < 4)
    return case


def long_drift(scene):
    shifts = np.arange(16)[:, None] * [1.1, -2.3] + shot(scene).shifts / 5
    return spoiled(scene, shifts=tuple(map(tuple, shifts)))


def jumps(scene):
    return spoiled(scene, reach=14)


def faint_drift(scene):
    shifts = np.arange(16)[:, None] * [0.7, -1.2] + shot(scene).shifts / 5
    return spoiled(scene, shifts=tuple(map(tuple, shifts)), noise=0.25)


def letterbox(scene):
    case = spoiled(scene)
    case.stack[:, :9] = case.stack[:, -9:] = 0
    return case


def rotation(scene):
    return warped(scene, "affine", lambda frame, y, x: turn(3 * np.sin(2 * frame), y, x))


def steady_turn(scene):
    return warped(scene, "affine", lambda frame, y, x: turn(2.5 * frame, y, x))


def wobble(scene):
    def displacement(frame, y, x):
        return 0.5 * np.array([np.sin(x / 9 + frame), np.cos(y / 11 + x / 15 + 2 * frame)])

    return warped(scene, "dense", displacement)


def parallax(scene):
    return warped(scene, "dense", lambda frame, y, x: np.array([0 * y, 0.2 * frame * np.sin(y / 11)]))


def colour(scene):
    ideal = shot(
        {scenes.leaves: scenes.colour_leaves, scenes.cells: scenes.stained_cells}.get(
            scene, scenes.shopfronts
        )
    )
    return Case(ideal.stack, ideal)


class Errors(NamedTuple):
    motion: float
    """Root mean square, in input pixels."""
    gains: float
    noise: float
    """Both are the root mean square of the logarithm of the estimate over the truth."""
    image: float
    """Decibels below the ideal run."""
    rounds: float
    """Of the refinement, which takes most of the calibration's time."""


def run(case):
    """The result, with its errors."""
    channels = {"channel_axis": -1} if case.stack.ndim == 4 else {}
    with mock.patch.object(refine, "_sum_patches", wraps=refine._sum_patches) as rounds:
        result = reconstruct(case.stack, 2, reference=0, **channels)
    calibration, ideal = result.calibration, case.ideal
    best = reconstruct(ideal.stack, 2, shifts=ideal.shifts, psf=calibration.psf, **channels)
    used, sensor = calibration.used, calibration.sensors[0]
    places = POINTS - ideal.shifts[..., None] if case.places is None else case.places
    inside = np.s_[28:-28, 8:-8]  # clear of a letterbox
    return result, Errors(
        rms((calibration.motion.to_reference(POINTS) - places)[used]),
        rms(np.log(sensor.gains / case.gains)[used]),
        rms(np.log(sensor.noise / case.noise)[used]),
        psnr(best.image[inside], ideal.truth[inside]) - psnr(result.image[inside], ideal.truth[inside]),
        rounds.call_count,
    )


# On the mean over the scenes. They leave about a quarter to spare, or 0.3 dB, or most of a round.
BOUNDS = {
    plain: Errors(0.008, 0.002, 0.06, 0.4, 3.1),
    large: Errors(0.007, 0.002, 0.06, 0.4, 3.7),
    three_frames: Errors(0.008, 0.002, 0.23, 0.3, 3.7),
    still: Errors(0.005, 0.002, 0.05, 0.5, 2.7),
    sharp_optics: Errors(0.009, 0.002, 0.47, 0.3, 4.4),
    noisy: Errors(0.034, 0.002, 0.04, 0.4, 2.7),
    faint: Errors(0.26, 0.002, 0.05, 0.5, 3.1),
    shot_noise: Errors(0.02, 0.002, 0.04, 0.4, 2.7),
    uneven_noise: Errors(0.008, 0.002, 0.31, 0.6, 2.7),
    uneven_blur: Errors(0.007, 0.002, 0.065, 0.4, 4.1),
    bleaching: Errors(0.01, 0.009, 0.07, 0.5, 3.1),
    flicker: Errors(0.008, 0.006, 0.05, 0.5, 3.7),
    flashes: Errors(0.008, 0.006, 0.23, 0.4, 3.7),
    pixel_pattern: Errors(0.008, 0.002, 0.05, 0.5, 7.1),
    column_pattern: Errors(0.009, 0.002, 0.17, 0.5, 8.5),
    hot_pixels: Errors(0.007, 0.002, 0.06, 0.4, 3.4),
    cosmic_rays: Errors(0.007, 0.002, 0.06, 0.4, 3.7),
    bad_frames: Errors(0.008, 0.002, 0.06, 0.7, 3.7),
    cut: Errors(0.008, 0.002, 0.06, 0.5, 3.4),
    intruder: Errors(0.008, 0.002, 0.06, 0.4, 4.4),
    bright_intruder: Errors(0.008, 0.002, 0.05, 0.4, 3.4),
    long_drift: Errors(0.01, 0.015, 0.17, 0.6, 3.4),
    jumps: Errors(0.007, 0.002, 0.05, 0.4, 3.4),
    faint_drift: Errors(0.12, 0.002, 0.03, 0.5, 2.7),
    letterbox: Errors(0.008, 0.002, 0.06, 0.4, 3.1),
    rotation: Errors(0.005, 0.002, 0.06, 0.6, 4.1),
    steady_turn: Errors(0.004, 0.002, 0.06, 0.4, 4.1),
    wobble: Errors(0.026, 0.002, 0.12, 0.8, 6.1),
    parallax: Errors(0.042, 0.002, 0.13, 1.3, 6.1),
    colour: Errors(0.007, 0.002, 0.05, 0.3, 9.8),
}


@pytest.mark.parametrize("trouble", BOUNDS, ids=lambda trouble: trouble.__name__)
def test_the_calibration_is_near_the_truth(trouble):
    errors = []
    for scene in SCENES:
        case = trouble(scene)
        result, own = run(case)
        errors.append(own)
        assert result.calibration.motion.kind == case.kind
        assert tuple(result.calibration.left_out) == case.left_out
        assert (result.calibration.sensors[0].pattern is not None) == case.pattern
    for name, error, bound in zip(Errors._fields, np.mean(errors, axis=0), BOUNDS[trouble], strict=True):
        assert error < bound, name


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("trouble", [plain, sharp_optics, faint, flicker, jumps, rotation, intruder])
def test_a_good_first_frame_is_the_reference(trouble, scene):
    assert reconstruct(trouble(scene).stack, psf=0.3).reference == 0


def shift_error(result, shifts):
    return rms((result.shifts - shifts)[result.calibration.used])


@pytest.mark.parametrize("seed", range(3))
def test_small_noisy_frames_keep_the_simplest_motion(seed):
    stack = shot(scenes.leaves, (16, 16), noise=0.04, reach=1, seed=seed).stack
    assert reconstruct(stack).calibration.motion.kind == "translation"


def test_pure_noise_is_called_featureless():
    calibration = reconstruct(np.random.default_rng(0).normal(100, 5, (16, 64, 64))).calibration
    assert calibration.featureless
    assert calibration.motion.kind == "translation"


def test_one_bright_object_does_not_make_frames_look_unrelated():
    case = bright_intruder(scenes.cells, 2.0)
    result = reconstruct(case.stack, reference=0)
    assert result.calibration.used.all()
    assert shift_error(result, case.ideal.shifts) < 0.01


def test_a_reference_that_shows_something_else_is_refused():
    stack = shot(scenes.leaves).stack.copy()
    stack[0] = shot(scenes.leaves, seed=4).stack[0]
    with pytest.raises(ValueError, match="No other frame matches frame 0"):
        reconstruct(stack, reference=0)


@pytest.mark.parametrize("spoil", [lambda frame: np.minimum(3 * frame, 1.2), lambda frame: frame / 8])
def test_a_badly_exposed_first_frame_is_not_the_reference_though_it_matches(spoil):
    stack = shot(scenes.leaves).stack.copy()
    stack[0] = spoil(stack[0])
    assert reconstruct(stack).reference == 1


def test_a_periodic_scene_that_drifts_out_of_view_is_not_matched_to_the_wrong_period():
    def wall(canvas, rng):
        light = scenes.leaves(canvas, rng)
        period = 24 * canvas.oversampling
        return 0.45 * light[:, np.arange(light.shape[1]) % period] + 0.55 * light

    shifts = np.arange(24)[:, None] * [0.13, 3.3]
    result = reconstruct(simulate(wall, (48, 48), shifts=shifts).stack)
    assert result.calibration.used[:12].all()
    assert set(result.calibration.left_out.values()) == {"no overlap with the reference"}
    assert shift_error(result, shifts) < 0.02


@pytest.mark.parametrize("along_columns", [False, True])
def test_a_pattern_as_strong_as_the_scene_does_not_hold_the_shifts_at_zero(along_columns):
    ideal = shot(scenes.cells, reach=4, noise=0.03)
    pattern = np.random.default_rng(2).normal(0, 0.25, 64 if along_columns else (64, 64))
    assert shift_error(reconstruct(ideal.stack + pattern), ideal.shifts) < 0.1


def test_a_faint_pattern_of_columns_is_averaged_along_them():
    pattern = np.random.default_rng(2).normal(0, 0.03, 64)
    [sensor] = reconstruct(shot(scenes.leaves, noise=0.04).stack + pattern).calibration.sensors
    assert rms(np.diff(sensor.pattern - pattern, axis=0)) < 0.004


def test_frames_that_barely_move_are_given_no_pattern():
    stack = shot(scenes.leaves, reach=0.6).stack + np.random.default_rng(2).normal(0, 0.03, (64, 64))
    assert reconstruct(stack).calibration.sensors[0].pattern is None


def test_a_sharp_star_that_keeps_still_is_not_a_stuck_pixel():
    stack = shot(scenes.leaves, reach=0, psf=0.1).stack.copy()
    stack[:, 30, 30] += 5
    assert reconstruct(stack, psf=0.1).calibration.sensors[0].stuck is None


def test_a_small_subject_on_a_blank_ground_is_found():
    def subject(canvas, rng):
        light = scenes.leaves(canvas, rng)
        corner = slice((canvas.margin + 4) * canvas.oversampling, (canvas.margin + 28) * canvas.oversampling)
        ground = np.full_like(light, 0.5)
        ground[corner, corner] = light[corner, corner]
        return ground

    ideal = simulate(subject, (48, 400), frames=8)
    assert shift_error(reconstruct(ideal.stack, psf=0.3), ideal.shifts) < 0.03


def test_a_black_sky_is_not_a_letterbox():
    discs = np.hypot(ROWS - 32 - shot(scenes.leaves).shifts[:, :1, None], COLUMNS - 32) < 22
    assert reconstruct(shot(scenes.leaves).stack * discs).calibration.window == (0, 0, 64, 64)
