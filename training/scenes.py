"""Scenes to learn from: drawn ones, and photographs free of copyright. Light is from 0 to about 1."""

import string
from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
import pywt.data
from PIL import Image, ImageDraw, ImageFont
from scipy import fft, ndimage
from skimage import color, data, util

SIDE = 384
FONTS = sorted(
    path
    for path in (Path(matplotlib.get_data_path()) / "fonts/ttf").glob("*.ttf")
    if path.stem.startswith(("DejaVu", "STIXGeneral", "cmr", "cmss", "cmtt")) and "Display" not in path.stem
)


@cache
def photographs():
    """Each is in the public domain or under CC0; docs/thorough.md has the credits."""
    portrait = np.asarray(Image.open(Path(matplotlib.get_data_path()) / "sample_data/grace_hopper.jpg"))
    varied = [portrait, pywt.data.ascent(), data.chelsea(), data.rocket(), data.coins()]
    plain = [data.grass(), data.gravel(), data.text(), data.retina()[300:1100:2, 300:1100:2]]
    greys = [color.rgb2gray(one) if one.ndim == 3 else util.img_as_float(one) for one in varied + plain]
    return [*greys, *greys[: len(varied)]]


def log_uniform(rng, low, high, size=None):
    return np.exp(rng.uniform(np.log(low), np.log(high), size))


def photograph(rng, shrinking=(0.65, 1.4)):
    """A photograph, often turned and stretched, under a random tone curve."""
    picture = photographs()[rng.integers(len(photographs()))].astype(np.float32)
    centre = rng.uniform(0.15, 0.85, 2) * picture.shape
    if rng.random() < 0.4:
        matrix, centre = np.eye(2), centre.round()
    else:
        angle = rng.uniform(0, 2 * np.pi) if rng.random() < 0.6 else rng.normal(0, 0.05)
        turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        matrix = turn * log_uniform(rng, *shrinking) * log_uniform(rng, 0.85, 1.18, 2)
    offset = centre - matrix @ np.full(2, SIDE // 2)
    picture = ndimage.affine_transform(picture, matrix, offset, (SIDE, SIDE), order=2, mode="mirror")
    picture = np.clip(picture, 0, 1) ** log_uniform(rng, 0.6, 1.8)
    return 1 - picture if rng.random() < 0.25 else picture


def clouds(rng):
    """Noise with a power-law spectrum, perhaps with a grain; its standard deviation is 1."""
    rows, columns = fft.fftfreq(SIDE)[:, None], fft.rfftfreq(SIDE)
    angle, stretch = rng.uniform(0, np.pi), log_uniform(rng, 1, 8) if rng.random() < 0.4 else 1
    along, across = (
        rows * np.cos(angle) + columns * np.sin(angle),
        columns * np.cos(angle) - rows * np.sin(angle),
    )
    radii = np.hypot(np.hypot(along * stretch, across), log_uniform(rng, 0.004, 0.08)).astype(np.float32)
    noise = fft.rfft2(rng.standard_normal((SIDE, SIDE), np.float32))
    field = fft.irfft2(noise * radii ** np.float32(-rng.uniform(0.9, 2.4)))
    return field / field.std()


def stripes(rng):
    """Bands that bend a little, from -1 to 1."""
    rows, columns = np.ogrid[:SIDE, :SIDE]
    angle = rng.uniform(0, np.pi)
    phase = (rows * np.cos(angle) + columns * np.sin(angle)) * (2 * np.pi / log_uniform(rng, 6, 40))
    phase = phase + rng.uniform(0, 12) * np.sin(rows / rng.uniform(30, 200) + columns / rng.uniform(30, 200))
    return np.tanh((np.sin(phase.astype(np.float32)) + rng.uniform(-0.9, 0.9)) * log_uniform(rng, 0.7, 4))


def shape(rng, radius):
    """A mask with smooth edges: an ellipse, a blob, a polygon, a bar or a curved line."""
    side, kind = 2 * int(radius) + 4, rng.integers(5)
    count = (48, 48, rng.integers(3, 7), 4, 24)[kind]
    angles = np.sort(rng.uniform(0, 2 * np.pi, count)) if kind == 2 else np.arange(count) * 2 * np.pi / count
    points = np.exp(1j * (angles + np.pi / 4))
    if kind in (1, 4):
        points *= 0.7 + sum(
            rng.normal(0, 0.15 / n) * np.cos(n * angles + rng.uniform(0, 7)) for n in range(2, 7)
        )
    points = points.real + 1j * points.imag * log_uniform(rng, 0.03 if kind == 3 else 0.4, 1)
    points *= np.exp(1j * (rng.normal(0, 0.04) if rng.random() < 0.2 else rng.uniform(0, 7)))
    outline = (3 * (points * radius + side / 2 * (1 + 1j))).view(float).tolist()
    mask = Image.new("L", (3 * side, 3 * side))
    if kind == 4:
        ImageDraw.Draw(mask).line(outline, 255, int(log_uniform(rng, 3, 18)), "curve")
    else:
        ImageDraw.Draw(mask).polygon(outline, 255)
    return np.asarray(mask.reduce(3), np.float32) / 255


def leaves(rng):
    """Shapes of all sizes that cover each other, with textures, and some out of focus."""
    textures = [
        clouds(rng),
        clouds(rng),
        stripes(rng),
        5 * (photograph(rng) - 0.5),
        5 * (photograph(rng) - 0.5),
    ]
    scene, roughness = 0.5 + 0.05 * textures[0], log_uniform(rng, 0.01, 0.12)
    smallest, contrast = log_uniform(rng, 3, 25), rng.uniform(0.1, 0.3)
    for radius in np.minimum(smallest / rng.random(int(2500 / smallest)) ** 0.7, 120):
        mask = shape(rng, radius)
        if rng.random() < 0.3:
            mask = ndimage.gaussian_filter(np.pad(mask, 6), log_uniform(rng, 0.6, 3))
        if radius > 30:  # or the large shapes would gather in the middle
            scene = np.roll(scene, rng.integers(SIDE, size=2), (0, 1))
        top, left, row, column = rng.integers(0, SIDE - len(mask), 4)
        texture = textures[rng.integers(len(textures))][row : row + len(mask), column : column + len(mask)]
        paint = rng.normal(0.5, contrast) + roughness * rng.normal() * texture
        part = scene[top : top + len(mask), left : left + len(mask)]
        part += mask * (paint - part)
    return np.clip(scene, 0, 1.2)


def page(rng):
    sheet, top = Image.new("L", (2 * SIDE, 2 * SIDE)), 0.0
    letters = list(string.ascii_lowercase * 3 + string.ascii_uppercase + string.digits + " " * 20 + ".,-")
    while top < 2 * SIDE:
        font = ImageFont.truetype(FONTS[rng.integers(len(FONTS))], log_uniform(rng, 22, 110))
        ImageDraw.Draw(sheet).text((0, top), "".join(rng.choice(letters, int(1800 / font.size))), 255, font)
        top += font.size * rng.uniform(1, 1.5)
    sheet = sheet.rotate(rng.normal(0, rng.choice([1, 20])), Image.Resampling.BILINEAR).reduce(2)
    ink = np.asarray(sheet, np.float32) / 255
    ground = 0.1 + log_uniform(rng, 0.002, 0.04) * clouds(rng)
    return np.clip(ground + 0.8 * (ink if rng.random() < 0.3 else 1 - ink), 0, None)


def glow(rng):
    """Spots, filaments and patches that add their light to a dark ground."""
    scene = np.zeros((SIDE, SIDE), np.float32)
    for _ in range(3):
        layer, width = np.zeros_like(scene), log_uniform(rng, 0.7, 4)
        if rng.random() < 0.6:
            count = int(log_uniform(rng, 20, 900))
            fluxes = np.minimum(0.04 / rng.random(count) ** 0.8, 1.5) * 2 * np.pi * width**2
            np.add.at(layer, tuple(rng.integers(0, SIDE, (2, count))), fluxes)
        else:
            for radius in log_uniform(rng, 4, 90, rng.integers(10, 60)):
                mask = shape(rng, radius)
                top, left = rng.integers(0, SIDE - len(mask), 2)
                layer[top : top + len(mask), left : left + len(mask)] += log_uniform(rng, 0.03, 0.5) * mask
            layer *= np.exp(rng.uniform(0, 0.4) * clouds(rng))
        scene += ndimage.gaussian_filter(layer, width)
    return scene + log_uniform(rng, 0.005, 0.1) * np.exp(rng.uniform(0, 0.4) * clouds(rng))


def tissue(rng):
    """Random fields, bent so that they have ridges and borders."""
    field = clouds(rng)
    field = (field, np.abs(field), np.tanh(field * log_uniform(rng, 1, 5)))[rng.integers(3)]
    return np.clip(0.45 + log_uniform(rng, 0.03, 0.2) * (field + 0.4 * rng.random() * clouds(rng)), 0, None)


def scene(rng):
    """(SIDE, SIDE) float32, twice as fine as a result."""
    draw = rng.choice([photograph, leaves, page, glow, tissue], p=[0.4, 0.36, 0.08, 0.11, 0.05])
    picture = draw(rng)
    if draw is not photograph and rng.random() < 0.55:
        picture = ndimage.gaussian_filter(picture, log_uniform(rng, 0.4, 1.5))
    if rng.random() < 0.4:
        picture = picture + log_uniform(rng, 0.002, 0.02) * rng.standard_normal(picture.shape)
    return np.asarray(picture, np.float32)


def threads(rng):
    """Thin curves that cross, some of them labelled unevenly."""
    layer, bend = np.zeros((SIDE, SIDE)), log_uniform(rng, 0.05, 1)
    for _ in range(int(log_uniform(rng, 4, 70))):
        along = np.arange(0, log_uniform(rng, 40, 600), 0.35)
        waves = rng.normal(0, 1, 4) @ np.sin(
            np.outer(log_uniform(rng, 0.005, 0.06, 4), along) + rng.uniform(0, 7, (4, 1))
        )
        path = 0.35 * np.cumsum(np.exp(1j * (rng.uniform(0, 7) + bend * waves)))
        places = (rng.uniform(0, SIDE, (2, 1)) + np.array([path.real, path.imag])).astype(int) % SIDE
        np.add.at(layer, tuple(places), log_uniform(rng, 0.25, 1))
    return layer * np.exp(rng.uniform(0, 0.5) ** 2 * clouds(rng))


def puncta(rng):
    layer, count = np.zeros((SIDE, SIDE)), int(log_uniform(rng, 50, 1500))
    np.add.at(
        layer,
        tuple(rng.integers(0, SIDE, (2, count))),
        log_uniform(rng, log_uniform(rng, 0.02, 0.7), 1, count),
    )
    return layer


def membranes(rng):
    """The outlines of vesicles and cells, with or without a stain inside."""
    layer, largest, filling = np.zeros((SIDE, SIDE)), log_uniform(rng, 8, 60), rng.choice([0, 0.3, 2])
    for radius in log_uniform(rng, 3, largest, int(log_uniform(rng, 15, 120))):
        mask = np.pad(shape(rng, radius), 2)
        top, left = rng.integers(0, SIDE - len(mask), 2)
        stain = np.hypot(*np.gradient(mask)) + filling * mask
        layer[top : top + len(mask), left : left + len(mask)] += log_uniform(rng, 0.25, 1) * stain
    return layer * np.exp(rng.uniform(0, 0.6) * clouds(rng))


def emission(rng):
    """As `scene`: things that glow, on a ground that is flat or hazy."""
    if rng.random() < 0.2:
        picture = glow(rng) if rng.random() < 0.5 else photograph(rng).clip(0) ** rng.uniform(2, 5)
    else:
        layers = [
            ndimage.gaussian_filter(draw(rng), log_uniform(rng, 0.6, 2.6))
            for draw in rng.choice([threads, puncta, membranes], rng.choice([1, 1, 2, 3]))
        ]
        picture = sum(log_uniform(rng, 0.3, 1) * layer / layer.max() for layer in layers)
    haze = ndimage.gaussian_filter(picture if rng.random() < 0.5 else clouds(rng), log_uniform(rng, 6, 40))
    haze = (rng.random() < 0.45) * log_uniform(rng, 0.03, 0.6) * (haze - haze.min()) / (np.ptp(haze) + 1e-9)
    picture = picture / (picture.max() + 1e-9) + haze + log_uniform(rng, 0.003, 0.1)
    if rng.random() < 0.2:
        picture = picture + log_uniform(rng, 0.003, 0.05) * np.sqrt(picture) * rng.standard_normal(
            picture.shape
        )
    return np.asarray(picture, np.float32)
