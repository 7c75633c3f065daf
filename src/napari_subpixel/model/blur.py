"""A PSF as short filters on the fine grid, and the kernels that apply them."""

import math
from functools import lru_cache

import numpy as np

from ..base.arrays import Array
from ..base.compiled import kernel
from .psf import PSF, fine_transfer
from .spline import spline_transfer

CHUNK = 2048  # values that a kernel finishes at a time, so that they stay in the fastest cache
MOST_GROUPS = 4
GROUP_TOLERANCE = 0.015  # of a frame's extra variance, in square input pixels


def blur_filters(psf: PSF, extras: Array, factor: int) -> Array:
    """Filters that turn an image into the spline coefficients of its blurred copy.

    `extras` is (groups, 2), each group's own sigma. The result is (groups, terms, 2, taps): a group's
    blur is a sum of terms, each a filter down the rows followed by one along them.
    """
    return _blur_filters(psf, tuple(map(tuple, extras.tolist())), factor)


@lru_cache(maxsize=32)
def _blur_filters(psf: PSF, extras: tuple[tuple[float, float], ...], factor: int) -> Array:
    reach = math.hypot(psf.reach, 3 * np.max(extras))
    radius = (
        3 * max(math.ceil((0.9 * reach * factor - 0.7) / 3), 1) + 1
    )  # `convolve` takes three taps at a time
    frequencies = np.linspace(-0.5, 0.5, 6 * radius + 1)
    # A truncated filter cannot match everywhere: favour low frequencies, where the light is.
    emphasis = 1 / (np.abs(frequencies) + 0.02)
    waves = np.exp(2j * np.pi * np.outer(frequencies, np.arange(-radius, radius + 1)))
    fit = np.linalg.pinv(emphasis[:, None] * waves) * emphasis / spline_transfer(frequencies)
    kernels = [
        fit @ fine_transfer(psf, frequencies, frequencies, factor, np.array(extra)) @ fit.T
        for extra in extras
    ]
    down, sizes, across = np.linalg.svd(np.real(kernels))
    terms = np.count_nonzero(sizes > 0.004 * sizes[:, :1], axis=1).max()
    filters = np.stack([down.swapaxes(1, 2) * sizes[..., None], across], axis=2)[:, :terms]
    filters[:, :, 0] /= filters.sum(axis=3).prod(axis=2).sum(axis=1)[:, None, None]
    return np.ascontiguousarray(filters, np.float32)


def margin_for(filters: Array) -> int:
    """The fine pixels that a grid needs round its window."""
    return filters.shape[-1] // 2 + 2


def blur_groups(frame_blur: Array) -> tuple[Array, Array]:
    """Sort frames by their extra sigma, (frames, 2): each frame's group, and each group's sigma."""
    variances = frame_blur**2
    labels, centres = np.zeros(len(variances), np.intp), variances.mean(axis=0, keepdims=True)
    while len(centres) < MOST_GROUPS:
        misfits = np.abs(variances - centres[labels]).max(axis=1)
        if misfits.max() <= GROUP_TOLERANCE:
            break
        centres = np.vstack([centres, variances[misfits.argmax()]])
        for _ in range(5):
            labels = ((variances[:, None] - centres) ** 2).sum(axis=2).argmin(axis=1)
            for group in np.unique(labels):
                centres[group] = variances[labels == group].mean(axis=0)
    present, labels = np.unique(labels, return_inverse=True)
    return labels, np.sqrt(centres[present])


def blurred(image: Array, filters: Array) -> Array:
    """(groups, rows, columns) spline coefficients of an image on a grid."""
    coefficients = np.zeros((len(filters), *image.shape), np.float32)
    scratch = np.zeros(image.size, np.float32)
    for terms, out in zip(filters, coefficients, strict=True):
        blur(image.ravel(), terms, image.shape[1], scratch, out.ravel(), False)
    return coefficients


def mirrored(filters: Array) -> Array:
    """The filters of the adjoint blur."""
    return np.ascontiguousarray(filters[..., ::-1])


@lru_cache(maxsize=32)
def gaussian_filters(sigma: float) -> Array:
    """One term, (1, 2, taps), for `blur`."""
    radius = 3 * max(math.ceil((2.2 * sigma - 1) / 3), 0) + 1
    taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return np.tile(taps / taps.sum(), (1, 2, 1)).astype(np.float32)


def smoothed(images: Array, sigma: float) -> Array:
    """A Gaussian over the last two axes, with zero beyond them. Many times faster than SciPy's."""
    filters = gaussian_filters(sigma)
    radius = filters.shape[-1] // 2
    rows, columns = images.shape[-2:]
    padded = np.zeros((*images.shape[:-2], rows + 2 * radius, columns + radius), np.float32)
    inside = (..., slice(radius, radius + rows), slice(columns))
    padded[inside] = images
    flat = padded.ravel()
    blur(flat, filters, columns + radius, np.zeros_like(flat), flat, False)
    return padded[inside]


def without_gaps(images: Array) -> Array:
    """Each NaN becomes the mean of the pixels round it, as in a mosaic's gaps, or 0 if there are none."""
    known = np.isfinite(images)
    if known.all():
        return images
    sums, counts = smoothed(np.stack([np.where(known, images, 0), known]), 0.45)
    return np.where(known, images, sums / (counts + np.float32(1e-20)))


@kernel
def blur(source: Array, terms: Array, width: int, scratch: Array, out: Array, add: bool | np.bool_) -> None:
    """Filter a flattened picture `width` wide, into `out` or on top of it."""
    for term in range(len(terms)):
        convolve(source, terms[term, 1], np.intp(1), scratch, np.bool_(False))
        convolve(scratch, terms[term, 0], width, out, add or term > 0)


@kernel
def convolve(source: Array, taps: Array, stride: int | np.intp, out: Array, add: bool | np.bool_) -> None:
    """Correlate with taps `stride` apart, wherever they all fall inside. Their number is a multiple of 3."""
    reach = len(taps) // 2 * stride
    step = np.uint64(stride)
    for start in range(reach, len(source) - reach, CHUNK):
        first, count = np.uint64(start), np.uint64(min(CHUNK, len(source) - reach - start))
        for tap in range(0, len(taps), 3):
            a, b, c = taps[tap], taps[tap + 1], taps[tap + 2]
            at = np.uint64(start - reach + tap * stride)
            keep = add or tap > 0
            for i in range(count):
                total = a * source[at + i] + b * source[at + step + i] + c * source[at + step + step + i]
                out[first + i] = out[first + i] + total if keep else total
