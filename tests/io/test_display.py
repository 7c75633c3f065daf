"""PNG, JPEG and MP4."""

from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

import napari_subpixel as sp
from napari_subpixel import io
from napari_subpixel.cli import main
from napari_subpixel.samples import simulate

LIGHT = simulate(shape=(25, 33), frames=8, noise=0.002, psf=0.6).stack.clip(0, 1)
BYTES, COUNTS = (40 + 150 * LIGHT).astype(np.uint8), (100 + 900 * LIGHT).astype(np.uint16)
COLOUR = np.stack([BYTES, BYTES // 2, 255 - BYTES], axis=-1)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(name, found, source=None):
    io.write_image(name, found, source)
    return np.asarray(io.read_stack(name).data).astype(float)


@pytest.mark.parametrize(("name", "error"), [("a.png", 0.3), ("a.JPG", 3)])
@pytest.mark.parametrize("alpha", [0, 1])
def test_eight_bits_keep_their_levels(name, error, alpha):
    pixels = np.pad(COLOUR, [(0, 0)] * 3 + [(0, alpha)], constant_values=255)
    found = sp.reconstruct(pixels, channel_axis=-1, psf=0.3)
    assert np.abs(written(name, found) - found.image[..., :3]).mean() < error
    with Image.open(name) as picture:
        assert "factor = 2" in str(picture.info)
    with pytest.raises(FileExistsError):
        io.write_image(name, found)


def test_counts_are_stretched_and_each_stain_has_its_own_range():
    grey = written("a.png", found := sp.reconstruct(COUNTS, psf=0.3))
    assert (grey.min(), grey.max()) == (0, 255)
    assert np.corrcoef(grey.ravel(), found.image.ravel())[0, 1] > 0.999
    two = written("b.png", sp.reconstruct(np.stack([COUNTS, 20 * COUNTS], 1), channel_axis=1, psf=0.3))
    assert np.abs(two - grey[..., None]).mean() < 5


@pytest.mark.parametrize(
    ("step", "unit", "rate"),
    [(1001 / 30000, "s", Fraction(15000, 1001)), (40, "ms", 12.5), (5, "min", 10), (1, "pixel", 10)],
)
def test_a_movie_of_odd_size_plays_at_the_rate_of_its_source(step, unit, rate):
    source = io.Stack.plain(COLOUR, ("time", "y", "x", "colour"))
    source = replace(source, scale=(step, 1, 1, 1), units=(unit, *source.units[1:]))
    movie = sp.reconstruct_series(source, 3, channel_axis=-1, psf=0.3, sliding=sp.Sliding(5, step=2))
    played = written("a.mp4", movie, source)
    assert played.shape == (4, 76, 100, 3)
    error = played[:, :75, :99] - movie.image
    assert np.abs(error).mean() < 3 and np.abs(error.mean(axis=(0, 1, 2))).max() < 1
    with av.open("a.mp4") as container:
        assert container.streams.video[0].average_rate == rate


def test_a_movie_keeps_its_changes_of_brightness():
    fading = LIGHT * np.linspace(1, 0.5, 8)[:, None, None]
    played = written("a.mp4", sp.reconstruct_series(fading, psf=0.3, sliding=sp.Sliding(5, step=7)))
    assert played[1].mean() < 0.6 * played[0].mean()


@pytest.mark.parametrize(
    ("options", "refusal"),
    [
        ("-o b.png", ""),
        ("-o b.mp4 --window 5 --window-step 4", ""),
        ("-o b.mp4", "sliding window"),
        ("-o b.jpg --window 5", ".tif or .mp4"),
        ("-o b.png --dtype uint16", "8 bits"),
    ],
)
def test_the_command_writes_them_or_refuses_before_the_run(options, refusal, capsys, monkeypatch):
    io.write_stack("a.tif", io.Stack.plain(COUNTS, ("time", "y", "x")))
    if refusal:
        monkeypatch.delattr("napari_subpixel.cli.reconstruct.execute")
    assert main(["reconstruct", "a.tif", "-q", *options.split()]) == bool(refusal)
    assert refusal in capsys.readouterr().err
    assert len(list(Path().iterdir())) == (1 if refusal else 2)
