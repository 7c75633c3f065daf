"""Other designs for the thorough method, each started from the default's image.

Prints the comparison in docs/thorough.md. The rivals get the best of several strengths, picked on the truth.
"""

from functools import partial
from unittest.mock import patch

import numpy as np
from intervals import SHOTS, SIDE, all_scenes
from scipy import fft

from napari_subpixel import reconstruct
from napari_subpixel.methods import thorough
from napari_subpixel.methods.adaptive import Adaptive
from napari_subpixel.model.blur import smoothed
from napari_subpixel.model.stencil import Stencil, flat_offsets
from napari_subpixel.samples import simulate
from napari_subpixel.solve.image_solver import solve_image

STRENGTHS = (0.25, 0.5, 1, 2, 4)


def neighbours(radius):
    """A pixel itself, then the half of its surroundings that follows it."""
    steps = np.mgrid[: radius + 1, -radius : radius + 1].reshape(2, -1).T
    return steps[radius:]


def ahead(image, step):
    return np.roll(image, np.negative(step), (0, 1))


def inner(grid, reach):
    """1 where no link of this reach leaves the grid."""
    mask = grid.zeros()
    mask[grid.margin + reach : -grid.margin - reach, reach:-reach] = 1
    return mask


def filter_bank(image, grid, sparsity):
    """The default's rule on the eight 3 x 3 cosine filters."""
    steps, taps = neighbours(2), np.mgrid[-1:2, -1:2].reshape(2, -1).T
    basis = fft.dct(np.eye(3, dtype=np.float32), axis=0, norm="ortho")
    planes, plane_of = grid.zeros(len(steps)), {tuple(step): number for number, step in enumerate(steps)}
    for kernel in np.kron(basis, basis)[1:]:
        response = sum(value * ahead(image, tap) for value, tap in zip(kernel, taps, strict=True))
        weights = 0.7 * inner(grid, 1) * (smoothed(response**2, 0.65) + 0.002) ** -sparsity
        for first, tap in zip(kernel, taps, strict=True):
            moved = first * ahead(weights, -tap)
            for second, other in zip(kernel, taps, strict=True):
                if (step := tuple(other - tap)) in plane_of:
                    planes[plane_of[step]] += second * moved
    return planes, steps


def non_local(image, grid, sparsity):
    """Links within 7 x 7 pixels, the firmer the more alike the patches at their ends."""
    steps = neighbours(3)
    planes = grid.zeros(len(steps))
    for plane, step in zip(planes[1:], steps[1:], strict=True):
        distances = smoothed((image - ahead(image, step)) ** 2, 1.2)
        weights = inner(grid, 3) * (distances + 0.002) ** -sparsity / float(step @ step) ** 0.5
        plane -= weights / 2
        planes[0] += (weights + ahead(weights, -step)) / 2
    return planes, steps


def reweighted(design, strength, tile, problem):
    weights = Adaptive().solve_tile(tile, problem)
    [channel], [image], [prior], grid = tile.channels, tile.images, problem.priors, tile.grid
    for _ in range(4):
        planes, steps = design(image * (grid.factor / prior.slope), grid, prior.sparsity)
        planes *= strength * prior.strength / prior.slope**2
        planes[0] += 1e-3 * prior.strength / prior.slope**2  # holds the pixels that no link reaches
        stencil = Stencil(planes.reshape(len(steps), -1), flat_offsets(steps, grid.shape[1]))
        right_hand_side = (
            channel.equations.right_hand_side + np.float32(1e-3 * prior.strength / prior.slope**2) * image
        )
        solve_image(channel.equations, image, stencil, right_hand_side=right_hand_side, fewest=12)
    return weights


def scores(shot):
    """Each design's mean PSNR over the scenes, in dB."""
    factor, cases = shot.get("factor", 2), []
    for seed, scene in enumerate(all_scenes()):
        taken = simulate(scene, (SIDE // factor,) * 2, seed=seed, **shot)
        cases.append((taken, reconstruct(taken.stack, factor, psf=shot.get("psf", 0.3)).calibration))

    def score(method="thorough"):
        errors = (
            reconstruct(taken.stack, factor, calibration=calibration, method=method).image - taken.truth
            for taken, calibration in cases
        )
        return np.mean([-10 * np.log10(np.mean(error**2)) for error in errors])

    def rival(design, strength):
        with patch.object(
            thorough.Thorough, "solve_tile", staticmethod(partial(reweighted, design, strength))
        ):
            return score()

    with patch.object(thorough, "TURNS", (0,)):
        one_side = score()
    return {
        "The default": score("adaptive"),
        "Non-local weights": max(rival(non_local, strength) for strength in STRENGTHS),
        "A bank of 8 filters": max(rival(filter_bank, strength) for strength in STRENGTHS),
        "The network, from one side": one_side,
        "The network, from four sides": score(),
    }


def main():
    names = ["16 frames, factor 2", "4 frames, factor 2", "40 frames, factor 4", "60 photons"]
    columns = [scores(SHOTS[name]) for name in names]
    print("| Prior |", " | ".join(names), "|\n" + "|---" * (len(names) + 1) + "|")
    for design in columns[0]:
        print("|", design, "|", " | ".join(f"{column[design]:.2f}" for column in columns), "|")


if __name__ == "__main__":
    main()
