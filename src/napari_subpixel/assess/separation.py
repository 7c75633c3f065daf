"""Telling fine detail from aliases of coarse detail.

Waves a whole number of cycles per pixel apart look alike in one frame, and differ only in how their phases
change from frame to frame. A reconstruction that does not separate them fully repeats the coarse wave at
the fine frequency, and so does every other reconstruction of that scene.
"""

import numpy as np
from scipy import fft

from ..base.arrays import Array, Window
from ..model.motion import Motion
from .rings import Rings

RIDGE = 1e-6


def spectrum_less_aliases(picture: Array, rings: Rings) -> Array:
    """`Rings.spectrum`, less the part of each ring that the picture's own coarse waves predict."""
    spectrum = rings.spectrum(picture)
    frequencies = np.reshape(np.meshgrid(*rings.axes, indexing="ij"), (2, -1))
    orders = np.rint(frequencies)
    coarse = frequencies - orders
    bins = np.rint(coarse * np.array(picture.shape)[:, None] / rings.factor).astype(np.intp)
    waves = fft.fft2((picture - picture.mean()) * rings.taper)[*bins]

    # Along one ring and within one order, an alias's strength changes about linearly.
    fine = np.flatnonzero(orders.any(axis=0) & (rings.labels < len(rings.frequencies)))
    span = rings.factor + 1
    arcs = ((rings.labels * span + orders[0]) * span + orders[1])[fine]
    by_arc = np.argsort(arcs)
    values = spectrum.ravel()
    for arc in np.split(fine[by_arc], np.flatnonzero(np.diff(arcs[by_arc])) + 1):
        aliases = (waves[arc] * np.vstack([np.ones(len(arc)), coarse[:, arc]])).T
        values[arc] -= aliases @ np.linalg.lstsq(aliases, values[arc])[0]
    return values.reshape(spectrum.shape)


def separation(motion: Motion, weights: Array, window: Window, frequencies: Array) -> Array:
    """(n,) the share, 0 to 1, of each wave's samples that no coarser wave can mimic.

    `frequencies` is (n, 2), in cycles per input pixel.
    """
    reach = int(np.ceil(2 * np.abs(frequencies).max()))
    orders = np.indices((2 * reach + 1,) * 2).reshape(2, -1).T - reach
    # Order k is coarser at f if |f - k| < |f|. Few sets of orders occur, so each is solved for once.
    coarser = 2 * frequencies @ orders.T > (orders**2).sum(axis=1) + 1e-9
    alias_sets, which = np.unique(coarser, axis=0, return_inverse=True)

    # Unless the motion is a translation, the positions differ from place to place.
    count = 1 if motion.kind == "translation" else 3
    rows, columns = np.linspace(window[:2], window[2:], count + 2)[1:-1].T
    places = motion.to_frames(np.stack([np.repeat(rows, count), np.tile(columns, count)]))
    roots = np.sqrt(weights / weights.sum())
    phases = roots[:, None] * np.exp(2j * np.pi * places.transpose(2, 0, 1) @ orders.T)

    shares = []
    for chosen in alias_sets:
        others = phases[..., chosen]
        gram = others.conj().mT @ others + RIDGE * np.eye(chosen.sum())
        overlap = (roots @ others.conj())[..., None]
        shares.append(1 - (overlap.conj().mT @ np.linalg.solve(gram, overlap)).real.mean())
    return np.array(shares)[which]
