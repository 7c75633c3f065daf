"""Video in which a subject moves against its background."""

from functools import cache

import numpy as np
from scipy import ndimage
from scoring import enlarged, psnr, rms

from napari_subpixel import Sliding, reconstruct, reconstruct_series
from napari_subpixel.samples import scenes, simulate

SHAPE, MIDDLE = (56, 72), 7
TIMES = np.arange(15) - MIDDLE
BACKGROUND, SUBJECT = np.outer(TIMES, [0.23, 0.31]), np.outer(TIMES, [-0.37, 1.29])


def disc(canvas, _):
    sheet = canvas.sheet()
    sheet.disc((np.array(SHAPE) - 1) / 2, 15, 1)
    return sheet.pixels


def subject(canvas, rng):
    return disc(canvas, rng) * scenes.leaves(canvas, np.random.default_rng(3))


@cache
def scene_at(time):
    """The frames, and the truth and the subject's outline at one moment."""
    back, front, cover = (
        simulate(scene, SHAPE, shifts=path, noise=0)
        for scene, path in ((scenes.leaves, BACKGROUND), (subject, SUBJECT), (disc, SUBJECT))
    )
    stack = back.stack * (1 - cover.stack) + front.stack
    back, front, cover = (
        ndimage.shift(one.truth, 2 * path[time], mode="nearest")
        for one, path in ((back, BACKGROUND), (front, SUBJECT), (cover, SUBJECT))
    )
    return (
        stack + np.random.default_rng(0).normal(0, 0.004, stack.shape),
        back * (1 - cover) + front,
        cover > 0.5,
    )


@cache
def result_from(count):
    frames = range(MIDDLE - count // 2, MIDDLE + count // 2 + 1)
    return reconstruct(scene_at(MIDDLE)[0], frames=frames, reference=MIDDLE, psf=0.3)


def test_the_subject_and_the_background_both_gain_and_the_edge_does_not_lose():
    (stack, truth, inside), result = scene_at(MIDDLE), result_from(15)
    core, near = ndimage.binary_erosion(inside, iterations=5), ndimage.binary_dilation(inside, iterations=5)
    gains = [
        psnr(result.image[at], truth[at]) - psnr(enlarged(stack[MIDDLE])[at], truth[at])
        for at in (core, ~near, near & ~core)
    ]
    assert result.calibration.motion.kind == "dense"
    assert gains[0] > 4 and gains[1] > 4 and gains[2] > 1


def test_the_field_follows_the_subject_and_the_shifts_the_background():
    result = result_from(15)
    centre = (np.array(SHAPE) - 1) / 2
    places = result.calibration.motion.to_reference((centre + SUBJECT)[:, :, None])[..., 0]
    assert rms(places - centre) < 0.15
    assert rms(result.shifts - BACKGROUND) < 0.1


def test_more_frames_never_make_the_picture_worse():
    scores = [psnr(result_from(count).image, scene_at(MIDDLE)[1]) for count in (3, 7, 15)]
    assert np.all(np.diff(scores) > 0)


def test_a_movie_flickers_less_than_its_frames_do():
    stack, times = scene_at(MIDDLE)[0], range(4, 11)
    movie = reconstruct_series(stack, sliding=Sliding(9), psf=0.3).image
    truths = np.array([scene_at(time)[1] for time in times])[:, 8:-8, 8:-8]
    ours, single = (
        np.array(one)[:, 8:-8, 8:-8] - truths for one in (movie[4:11], [enlarged(stack[t]) for t in times])
    )
    assert rms(ours) < 0.65 * rms(single)
    assert rms(np.diff(ours, axis=0)) < 0.7 * rms(np.diff(single, axis=0))


def test_moire_is_not_taken_for_a_moving_thing():
    y, x = np.indices((384, 384)) - 191.5
    radius = np.hypot(y, x)
    wedges = (radius > 30) & (radius < 150) & (np.minimum(abs(y), abs(x)) < 0.2 * radius)
    chart = 0.5 + 0.4 * np.sign(np.cos(48 * np.arctan2(y, x))) * wedges
    frames = [np.roll(chart, shift, (0, 1)).reshape(96, 4, 96, 4).mean((1, 3)) for shift in np.ndindex(4, 4)]
    stack = np.random.default_rng(0).normal(frames, 0.005)
    assert reconstruct(stack).calibration.motion.kind == "translation"
