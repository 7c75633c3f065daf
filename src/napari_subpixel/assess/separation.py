"""Which frequencies a set of sub-pixel positions can tell from their aliases."""

import numpy as np

from ..arrays import Array, Window
from ..model.motion import Motion

RIDGE = 1e-6


def separation(motion: Motion, weights: Array, window: Window, frequencies: Array) -> Array:
    """(n,) the share, 0 to 1, of each wave's samples that no coarser wave can mimic.

    `frequencies` is (n, 2), in cycles per input pixel. Waves a whole number of cycles per pixel apart
    look alike in one frame, and differ only in how their phases change from frame to frame. Where those
    changes agree too, whatever a result holds at the finer frequency is an echo of the coarser one.
    """
    reach = int(np.ceil(2 * np.abs(frequencies).max()))
    orders = np.indices((2 * reach + 1,) * 2).reshape(2, -1).T - reach
    # Order k is coarser at f if |f - k| < |f|. Few sets of orders occur, so each is solved for once.
    coarser = 2 * frequencies @ orders.T > (orders**2).sum(axis=1) + 1e-9
    rivals, which = np.unique(coarser, axis=0, return_inverse=True)

    # Unless the motion is a translation, the positions differ from place to place.
    count = 1 if motion.kind == "translation" else 3
    rows, columns = np.linspace(window[:2], window[2:], count + 2)[1:-1].T
    places = motion.to_frames(np.stack([np.repeat(rows, count), np.tile(columns, count)]))
    roots = np.sqrt(weights / weights.sum())
    phases = roots[:, None] * np.exp(2j * np.pi * places.transpose(2, 0, 1) @ orders.T)

    shares = []
    for chosen in rivals:
        others = phases[..., chosen]
        gram = others.conj().mT @ others + RIDGE * np.eye(chosen.sum())
        overlap = (roots @ others.conj())[..., None]
        shares.append(1 - (overlap.conj().mT @ np.linalg.solve(gram, overlap)).real.mean())
    return np.array(shares)[which]
