"""The experiment of Chantas et al.: 20 real frames at factor 2, by SAR and by the non-stationary prior.

A recording has no truth, so the claims on edges and ringing are also measured on simulations.
"""

import time
from dataclasses import replace
from itertools import islice
from pathlib import Path

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from scipy import ndimage

from ..assess.estimate import Estimate
from ..base.arrays import Array
from ..io import guess_axes, read_stack
from ..methods.protocol import Problem
from ..methods.published.circulant import CirculantModel
from ..methods.published.driver import PublishedMethod, Setup
from ..methods.published.options import Chantas, Sar
from ..methods.published.sar import sar
from ..model.prior import DEGREES
from ..samples import scenes, simulate
from .common import FACTOR, bilinear, pairwise_shifts, photographed, plain_problem, psnr, run, sheet, table

FIGURES = ("pictures", "weights", "objective", "simulated")
FRAMES = 20
PADDED_TO = 64
LARGEST_SIDE = 512
WIDTHS = np.arange(0.5, 4.01, 0.25)
"""The blur widths that are tried, as sigma in fine pixels."""


def repeat(path: Path) -> tuple[str, list[Figure]]:
    """The measurements in Markdown, and the `FIGURES`."""
    stack = _first_frames(path)
    _, rows, columns = stack.shape
    # A first guess of the noise, which EM replaces.
    shifts, noise = pairwise_shifts(stack), stack.std() / 10
    widths = widths_by_trial(plain_problem(stack, shifts, WIDTHS[-1], noise))
    padded = np.pad(stack, ((0, 0), (0, -rows % PADDED_TO), (0, -columns % PADDED_TO)))
    inside = np.s_[..., : FACTOR * rows, : FACTOR * columns]

    results, pictures, lines = {}, [], []
    for borders, frames, periodic in (("zero padding", padded, True), ("free margin", stack, False)):
        problem = plain_problem(frames, shifts, widths, noise)
        pictures.append({"Frame 0, bilinear": bilinear(stack[0])})
        for name, method in (("SAR", Sar(periodic=periodic)), ("Non-stationary", Chantas(periodic=periodic))):
            result, seconds = _timed(problem, method)
            results[name, borders] = result
            image = pictures[-1][f"{name}, {borders}"] = result.image[inside]
            # Edges set the gradient's 99th percentile, and ripple sets its median.
            slopes = np.percentile(np.hypot(*np.gradient(image)), [99, 50])
            measures = [f"{value:.3g}" for value in (*slopes, np.median(result.noise))]
            lines.append([borders, name, *measures, str(len(result.objective)), f"{seconds:.3f}"])

    header = ["Borders", "Method", "Steepest slopes", "Median slope", "Noise", "Iterations"]
    simulated, simulated_pictures = _simulations()
    text = [
        f"{len(stack)} frames of {rows} x {columns}, padded to {padded.shape[1]} x {padded.shape[2]}.",
        f"Blur widths by trial, in fine pixels: {', '.join(f'{width:g}' for width in widths)}.",
        table([*header, "CPU s per iteration"], lines),
        "The paper reports 15 to 20 s per iteration, on frames of 64 x 64.",
        simulated,
    ]
    weights = results["Non-stationary", "free margin"].edge_weights
    maps = {f"a at {degrees} degrees (dark: small)": a for degrees, a in zip(DEGREES, weights, strict=True)}
    figures = [
        sheet(pictures, vmin=stack.min(), vmax=stack.max() + 0.15 * np.ptp(stack)),
        sheet([maps], norm=LogNorm(weights.min(), weights.max())),
        _objectives(results),
        sheet(simulated_pictures, vmin=-0.1, vmax=1.1),
    ]
    return "\n\n".join(text), figures


def widths_by_trial(widest: Problem) -> Array:
    """(frames,) first the one width with the highest evidence under SAR, then the best fit to each frame."""
    setup = Setup(widest)
    (channel,), start = setup.observations.channels, setup.model()

    def blurred(model: CirculantModel, width: float) -> CirculantModel:
        sigmas = np.full(model.shifts.shape, width / FACTOR)
        return replace(model, blurs=setup.aliasing.blurs(widest.calibration.psf, sigmas))

    fits = (next(islice(sar(setup.observations, blurred(start, w), register=True), 5, None)) for w in WIDTHS)
    best = min(fits, key=lambda state: state.objective)
    misfits = [channel.misfits(blurred(best.model, width).project(best.images[0])) for width in WIDTHS]
    return WIDTHS[np.argmin(misfits, axis=0)]


def _first_frames(path: Path) -> Array:
    """(frames, rows, columns) in grey."""
    source = read_stack(path)
    frame_axis, channel_axis = guess_axes(source.axes)
    shape = source.shape
    one_plane = frame_axis == 0 and len(shape) == 3 + (channel_axis is not None)
    if not one_plane or shape[0] < 2 or max(shape[1:]) > LARGEST_SIDE:
        raise ValueError(
            f"The experiment needs one stack of frames of at most {LARGEST_SIDE} x {LARGEST_SIDE}, and "
            f"{path.name} has the shape {shape}. Save a crop of one plane over time."
        )
    stack = np.asarray(source.data[:FRAMES], float)
    if not (np.isfinite(stack).all() and np.ptp(stack)):
        raise ValueError(
            f"The experiment needs complete frames, and {path.name} is blank or has NaN. Crop it."
        )
    return stack if channel_axis is None else stack.mean(axis=channel_axis)


def _timed(problem: Problem, method: PublishedMethod) -> tuple[Estimate, float]:
    """The result, and the median CPU seconds of the method's own iterations."""
    times = []
    result = run(problem, method, progress=lambda _: times.append(time.process_time()))
    return result, float(np.median(np.diff(times)[-len(result.objective) :]))


def _objectives(results: dict[tuple[str, str], Estimate]) -> Figure:
    figure = Figure(figsize=(3 * len(results), 3), layout="constrained")
    for panel, (names, result) in zip(figure.subplots(1, len(results)), results.items(), strict=True):
        panel.plot(1 + np.arange(len(result.objective)), result.objective - result.objective[-1], ".-")
        panel.set(title=", ".join(names), xlabel="Iteration", ylabel="Objective above its last value")
    return figure


def _simulations() -> tuple[str, list[dict[str, Array]]]:
    """A table and pictures, for a blur of 1 fine pixel and noise of 1 %."""
    methods: dict[str, PublishedMethod] = {"SAR": Sar(), "l = 2.1": Chantas(), "l = 4": Chantas(l=4)}
    rng, margin = np.random.default_rng(0), 8
    lines, pictures = [], []
    for scene in (scenes.chart, scenes.leaves, scenes.cells):
        whole = simulate(scene, (PADDED_TO + margin, PADDED_TO + margin), frames=1).truth
        truth = whole[margin:-margin, margin:-margin]
        shifts = rng.uniform(-2, 2, (FRAMES, 2)) * (np.arange(FRAMES) > 0)[:, None]
        stack = photographed(whole, shifts, 1.0, margin)
        stack += rng.normal(0, 0.01, stack.shape)
        problem = plain_problem(stack, pairwise_shifts(stack), 1.0, stack.std() / 10)

        steepness = np.hypot(*np.gradient(truth))
        edges = steepness > np.percentile(steepness, 90)
        beside = ndimage.binary_dilation(edges, iterations=5) & (steepness <= np.median(steepness))
        pictures.append({f"{scene.__name__}: truth": truth})
        for name, method in methods.items():
            image = pictures[-1][name] = run(problem, method).image
            sharpness = np.hypot(*np.gradient(image))[edges].mean() / steepness[edges].mean()
            ringing = 100 * np.sqrt(np.mean((image - truth)[beside] ** 2))
            measures = psnr(truth, image), sharpness, ringing
            lines.append([scene.__name__, name, *(f"{value:.2f}" for value in measures)])
    header = ["Scene", "Method", "PSNR, dB", "Edge slope over the truth's", "Error beside edges, %"]
    return table(header, lines), pictures
