"""Tang's experiment: 4 simulated frames at factor 2, with and without weights, and with known motion."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from ..base.arrays import Array
from ..methods.protocol import Problem
from ..methods.published.driver import Setup
from ..methods.published.options import Tang
from ..methods.published.tang_setup import chosen_penalties, starting_views
from ..model.motion import Motion
from ..samples import scenes, simulate
from .common import FACTOR, bilinear, pairwise_shifts, photographed, plain_problem, psnr, run, sheet, table

FIGURES = ("curves", "pictures")
SNRS = (10, 20, 30, 40)
"""A frame's variance over its noise's, in dB."""
PICTURED_SNR = 30
CASES = {"Equal noise": (0, 0, 0, 0), "One noisy frame": (0, 0, 0, 15)}
"""By how many dB each frame falls short of the SNR."""
METHODS = ("Start", "Unweighted", "Weighted, same lambdas", "Weighted", "Known motion")
"""The third takes the unweighted method's lambdas, where the fourth has its own defaults."""
_MARGIN = 8


class Trial(NamedTuple):
    pictures: dict[str, Array]
    """The truth, and the image of each of `METHODS`."""
    scores: Array
    """(methods, 2) the PSNR and the motion error."""
    weights: Array
    """(2, frames) the sorted c_k of the two weighted methods that estimate the motion."""


def repeat(trials: int, size: int) -> tuple[str, list[Figure]]:
    """The measurements in Markdown, and the `FIGURES`."""
    if trials < 1 or not 16 <= size <= 512:
        raise ValueError(f"Ask for at least 1 trial and a size from 16 to 512, not {trials} and {size}.")
    curves = Figure(figsize=(9, 7), layout="constrained")
    text, pictures = [], []
    for (case, shortfalls), panels in zip(CASES.items(), curves.subplots(len(CASES), 2), strict=True):
        found = [[trial(snr - np.array(shortfalls), size, seed) for seed in range(trials)] for snr in SNRS]
        scores = np.mean([[one.scores for one in row] for row in found], axis=1)
        weights = np.mean([[one.weights for one in row] for row in found], axis=1)
        text += [f"{case}, mean of {trials} trials:", _table(scores, weights)]
        shown = found[SNRS.index(PICTURED_SNR)][0].pictures
        pictures.append({f"{name}\n{case}, {PICTURED_SNR} dB": image for name, image in shown.items()})

        panels[0].semilogy(SNRS, scores[:, :-1, 1], "o-", label=METHODS[:-1])
        panels[1].plot(SNRS, scores[..., 0], "o-", label=METHODS)[-1].set(linestyle=":", marker="x")
        for panel, measure in zip(panels, ("Relative squared motion error", "PSNR, dB"), strict=True):
            panel.set(title=case, xlabel="SNR, dB", ylabel=measure, xticks=SNRS)
    curves.legend(*panels[1].get_legend_handles_labels(), loc="outside lower center", ncols=len(METHODS))
    return "\n\n".join(text), [curves, sheet(pictures, vmin=0, vmax=1)]


def trial(snrs: Array, size: int, seed: int) -> Trial:
    """One scene with shifts of 0 to 4 fine pixels and a blur of variance 1. `snrs` is per frame, in dB."""
    rng = np.random.default_rng(seed)
    whole = simulate(scenes.leaves, (size + _MARGIN, size + _MARGIN), frames=1, seed=seed).truth
    truth = whole[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN]
    shifts = np.vstack([(0, 0), rng.uniform(0, 4, (len(snrs) - 1, 2))])
    stack = photographed(whole, shifts, 1.0, _MARGIN)
    noise = stack.std(axis=(1, 2)) / 10 ** (snrs / 20)
    stack += noise[:, None, None] * rng.standard_normal(stack.shape)

    # The true noise only sets the two lambdas, which the paper picks by hand. The c_k start at 1.
    rough = plain_problem(stack, pairwise_shifts(stack), 1.0, noise)
    known = replace(plain_problem(stack, shifts / FACTOR, 1.0, noise), refine_motion=False)
    methods = (Tang(weighted=False), _with_unweighted_penalties(rough), Tang())
    results = [*(run(rough, method) for method in methods), run(known, Tang())]
    images = [bilinear(stack[0]), *(result.image for result in results)]
    motions = [rough.calibration.motion, *(result.calibration.motion for result in results)]
    errors = [motion_error(motion, known.calibration.motion, size) for motion in motions]
    scores = np.column_stack([[psnr(truth, image) for image in images], errors])
    pictures = {"Truth": truth} | dict(zip(METHODS, images, strict=True))
    return Trial(pictures, scores, np.sort([result.frame_weights for result in results[1:3]]))


def motion_error(motion: Motion, truth: Motion, size: int) -> float:
    """`|m - m_true|^2 / |m_true|^2` over all pixels of all frames."""
    pixels = np.indices((size, size), float).reshape(2, -1)
    places = truth.to_reference(pixels)
    return float(np.sum((motion.to_reference(pixels) - places) ** 2) / np.sum((places - pixels) ** 2))


def _table(scores: Array, weights: Array) -> str:
    """`scores` and `weights` are a trial's, with one row per SNR."""
    measures = [
        ("PSNR, dB", METHODS, scores[..., 0], ".2f"),
        ("Motion error, 1e-4", METHODS[:-1], 1e4 * scores[:, :-1, 1], ".1f"),
        ("Least c_k", METHODS[2:4], weights[..., 0], ".2f"),
        ("Greatest c_k", METHODS[2:4], weights[..., -1], ".2f"),
    ]
    lines = (
        [measure, method, *(format(value, style) for value in row)]
        for measure, methods, values, style in measures
        for method, row in zip(methods, values.T, strict=True)
    )
    return table(["Measure", "Method", *(f"{snr} dB" for snr in SNRS)], lines)


def _with_unweighted_penalties(problem: Problem) -> Tang:
    setup = Setup(problem)
    views = starting_views(setup.observations, problem.calibration.motion, setup.aliasing, setup.blurs)
    penalties = chosen_penalties(setup.observations, views, None, None, weighted=False)
    return Tang(image_penalty=penalties.image[0], motion_penalty=penalties.motion)
