"""How often the 95 % intervals hold the truth. Prints the tables of docs/uncertainty.md.

No constant was fitted to these scenes, and the network has not seen them. Needs scikit-image.
"""

from argparse import ArgumentParser

import numpy as np
from PIL import Image
from scipy import ndimage
from skimage import color, data, util

from napari_subpixel import reconstruct
from napari_subpixel.samples import scenes, simulate

SIDE = 192  # of each result
SHOTS = {
    "16 frames, factor 2": {},
    "4 frames, factor 2": {"frames": 4, "psf": 0.4},
    "24 frames, factor 3": {"frames": 24, "factor": 3, "psf": 0.2},
    "40 frames, factor 4": {"frames": 40, "factor": 4, "psf": 0.15},
    "soft optics": {"psf": 0.6},
    "60 photons": {"frames": 30, "photons": 60},
    "factor 1": {"factor": 1},
}


def photograph(picture):
    """A scene that spreads the picture over the canvas."""
    grey = color.rgb2gray(picture) if picture.ndim == 3 else util.img_as_float(picture)
    square = Image.fromarray(grey[:512, :512].astype(np.float32))
    return lambda canvas, _: np.asarray(
        square.resize((canvas.extent * canvas.oversampling).tolist(), Image.Resampling.LANCZOS)
    )


def all_scenes():
    pictures = data.camera(), data.astronaut(), data.immunohistochemistry(), data.hubble_deep_field()
    return [*map(photograph, (*pictures, data.brick(), data.moon())), scenes.leaves, scenes.cells]


def coverage(shot, method, told):
    """(scenes, 3) the shares that are covered: of flat areas, of edges and of shifts."""
    factor, rows = shot.get("factor", 2), []
    for seed, scene in enumerate(all_scenes()):
        taken = simulate(scene, (SIDE // max(factor, 2),) * 2, seed=seed, **shot)
        result = reconstruct(taken.stack, factor, psf=shot.get("psf", 0.3) if told else None, method=method)
        covered = np.abs(result.image - taken.truth) <= 1.96 * result.uncertainty
        slopes = ndimage.gaussian_gradient_magnitude(taken.truth, 1)
        gentle, steep = np.quantile(slopes, [0.4, 0.9])
        shifts = np.abs(result.shifts - taken.shifts) <= 1.96 * result.shift_errors
        rows.append((covered[slopes <= gentle].mean(), covered[slopes >= steep].mean(), shifts[1:].mean()))
    return 100 * np.array(rows)


def main():
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--method", default="adaptive")
    parser.add_argument("--told", action="store_true", help="give the true PSF")
    options = parser.parse_args()
    print("| Stack | Flat areas | Edges | Shifts |\n|---|---|---|---|")
    for name, shot in SHOTS.items():
        shares = coverage(shot, options.method, options.told).T
        cells = [f"{share.mean():.0f} ({share.min():.0f} to {share.max():.0f})" for share in shares]
        print("|", " | ".join([name, *cells]), "|", flush=True)


if __name__ == "__main__":
    main()
