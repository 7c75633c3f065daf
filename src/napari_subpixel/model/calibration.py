"""All that was estimated about a stack, as a plain value that can be saved, edited and passed back."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..base.arrays import Array, Window
from .motion import Motion
from .prior import Prior
from .psf import PSF
from .sensor import Sensor


@dataclass(frozen=True, eq=False)
class Calibration:
    """All that was estimated about a stack. Edit it with `dataclasses.replace`.

    Attributes
    ----------
    frames : tuple of int
        The frames' indices in the stack. Every per-frame array has one row for each.
    reference : int
        Index in the stack of the frame whose content and units the result shows.
    frame_shape : (rows, columns)
    window : Window
        The part of the frames that was studied.
    motion : Motion
    psf : GaussianPSF, DiffractionPSF or MeasuredPSF
        The blur of the sharpest frames.
    frame_blur : ndarray, (frames, 2)
        Each frame's Gaussian sigma on top of `psf`, (row, column), in input pixels.
    sensors, priors : tuple of Sensor, tuple of Prior
        One of each per channel.
    left_out : dict of str
        Why frames are not used, by index in the stack.
    featureless : bool
        Whether the frames match each other no better than noise does.
    psf_spread : float
        How wrong the variance of an estimated `psf` may be, in square input pixels. 0 if it was given.
    held_out_error : float or None
        The error with which the other frames predicted those that were held out, over the error with which
        the reference frame alone did. None if the prior was not estimated.
    stain_psfs : tuple of PSF
        One for each channel if they are separate stains, and `psf` is then the widest. Otherwise empty.
    correlation : ndarray, (channels, channels), or None
        Of the channels' gradients, if they are the colours of one picture.
    line_offsets : ndarray, (frames, 2), or None
        How far the scene has moved in each frame's odd rows, against its even ones, in input pixels.
    """

    frames: tuple[int, ...]
    reference: int
    frame_shape: tuple[int, int]
    window: Window
    motion: Motion
    psf: PSF
    frame_blur: Array
    sensors: tuple[Sensor, ...]
    priors: tuple[Prior, ...]
    left_out: dict[int, str] = field(default_factory=dict)
    featureless: bool = False
    psf_spread: float = 0.0
    held_out_error: float | None = None
    stain_psfs: tuple[PSF, ...] = ()
    correlation: Array | None = None
    line_offsets: Array | None = None

    @property
    def reference_position(self) -> int:
        """The reference frame's row in the per-frame arrays."""
        return self.frames.index(self.reference)

    @property
    def used(self) -> Array:
        """(frames,) whether each frame adds to the image."""
        return self.motion.known & np.array([index not in self.left_out for index in self.frames])

    @property
    def used_frames(self) -> list[int]:
        """The indices in the stack of the frames that add to the image."""
        return np.array(self.frames)[self.used].tolist()

    @property
    def aliasing(self) -> Array:
        """(4,) down, across and along both diagonals: 1 if the used frames cannot tell a wave from its alias,
        and near 0 if their shifts spread evenly over a pixel."""
        shifts = self.motion.shifts(self.frame_shape)[self.used]
        return np.abs(np.mean(np.exp(2j * np.pi * shifts @ [[1, 0, 1, 1], [0, 1, 1, -1]]), axis=0))

    def motion_of(self, frame: int) -> Motion:
        """The motion of one frame, given by its index in the stack."""
        return self.motion.select(np.array([self.frames.index(frame)]))

    @property
    def frame_weights(self) -> Array:
        """(frames,) each frame's precision, with a mean of 1 over those that are used, and else 0."""
        used = self.used
        precisions = np.array([1 / sensor.light_variances[used] for sensor in self.sensors])
        weights = np.zeros(len(used))
        weights[used] = (precisions / precisions.mean(axis=1, keepdims=True)).mean(axis=0)
        return weights

    def channel(self, number: int) -> "Calibration":
        """The calibration of one channel alone."""
        psf, own = self.stain_psfs[number] if self.stain_psfs else self.psf, slice(number, number + 1)
        return replace(
            self, psf=psf, sensors=self.sensors[own], priors=self.priors[own], stain_psfs=(), correlation=None
        )

    def select(self, frames: Sequence[int]) -> "Calibration":
        """The calibration of some of the frames, given by their indices in the stack."""
        position_of = {index: position for position, index in enumerate(self.frames)}
        positions = np.array([position_of[index] for index in frames])
        return replace(
            self,
            frames=tuple(frames),
            motion=self.motion.select(positions),
            frame_blur=self.frame_blur[positions],
            line_offsets=None if self.line_offsets is None else self.line_offsets[positions],
            sensors=tuple(sensor.select(positions) for sensor in self.sensors),
            left_out={index: self.left_out[index] for index in frames if index in self.left_out},
        )

    def with_reference(self, reference: int, *, keep_grid: bool = False) -> "Calibration":
        """Show another frame's content, in its units and, unless `keep_grid`, on its grid."""
        position = self.frames.index(reference)
        return replace(
            self,
            reference=reference,
            motion=self.motion if keep_grid else self.motion.relative_to(position),
            sensors=tuple(sensor.relative_to(position) for sensor in self.sensors),
            priors=tuple(
                replace(prior, slope=float(prior.slope * sensor.gains[position]))
                for prior, sensor in zip(self.priors, self.sensors, strict=True)
            ),
        )
