"""Which frames take part, and why the others do not. Frames go by their position here."""

from dataclasses import dataclass, replace

import numpy as np

from ..base.arrays import Array
from ..data.limits import BRIGHTEST, FAINTEST, Unusable
from ..model.calibration import Calibration
from .known import Known
from .thumbnails import Thumbnails


@dataclass(frozen=True, eq=False)
class FrameSelection:
    indices: tuple[int, ...]
    """In the stack, of all the chosen frames."""
    reasons: dict[int, str]
    originals: dict[int, int]
    """The frame that each exact copy repeats."""

    @classmethod
    def of(cls, thumbnails: Thumbnails, known: Known) -> "FrameSelection":
        """Leave out the frames that are blank, excluded or copies."""
        reasons = dict.fromkeys(np.flatnonzero(~thumbnails.has_contrast).tolist(), "blank")
        if known.motion is not None:
            reasons |= dict.fromkeys(np.flatnonzero(~known.motion.known).tolist(), "no motion was given")
        reasons |= {known.position_of[frame]: "excluded" for frame in known.excluded}
        if len(reasons) == len(thumbnails.indices):
            causes = " or ".join(sorted(set(reasons.values())))
            raise Unusable(
                f"No frame is left to work with ({causes}). Check the stack, its axes and the mask."
            )
        if (reference := known.reference_position) in reasons:
            raise Unusable(
                f"Frame {known.reference} cannot be the reference "
                f"({reasons[reference]}). Choose another, or none."
            )
        largest = np.fmax.reduce(np.abs(thumbnails.images), axis=None)
        if 0 < largest < FAINTEST or largest > BRIGHTEST:
            raise ValueError(
                f"The frames' largest value is {largest:.0e}, outside the range from {FAINTEST:.0e} to "
                f"{BRIGHTEST:.0e}. Change their unit, or mask values that only mark missing data."
            )
        firsts: dict[bytes, int] = {}
        originals = {}
        present = cls(thumbnails.indices, reasons, {}).present.tolist()
        for position in sorted(present, key=lambda position: position != reference):
            content = thumbnails.images[position].tobytes() + thumbnails.crops[position].tobytes()
            if (first := firsts.setdefault(content, position)) != position:
                originals[position] = first
        return cls(
            thumbnails.indices,
            reasons | dict.fromkeys(originals, "an exact copy of another frame"),
            originals,
        )

    @property
    def present(self) -> Array:
        return np.array([position for position in range(len(self.indices)) if position not in self.reasons])

    def without(self, reasons: dict[int, str]) -> "FrameSelection":
        return replace(self, reasons=self.reasons | reasons)

    def completed(self, calibration: Calibration) -> Calibration:
        """Extend a calibration of the used frames to all of them. A copy takes its original's values."""
        positions = np.flatnonzero(np.isin(self.indices, calibration.frames))

        def spread(values: Array, blank: float) -> Array:
            full = np.full((len(self.indices), *values.shape[1:]), blank, values.dtype)
            full[positions] = values
            full[list(self.originals)] = full[list(self.originals.values())]
            return full

        lines = calibration.line_offsets
        field = None if calibration.motion.field is None else spread(calibration.motion.field, 0)
        sensors = [
            replace(
                sensor,
                gains=spread(sensor.gains, 1),
                offsets=spread(sensor.offsets, 0),
                noise=spread(sensor.noise, np.nan),
            )
            for sensor in calibration.sensors
        ]
        left_out = {self.indices[position]: reason for position, reason in self.reasons.items()}
        return replace(
            calibration,
            frames=self.indices,
            motion=replace(
                calibration.motion, matrices=spread(calibration.motion.matrices, np.nan), field=field
            ),
            frame_blur=spread(calibration.frame_blur, 0),
            line_offsets=None if lines is None else spread(lines, 0),
            sensors=tuple(sensors),
            left_out=dict(sorted((left_out | calibration.left_out).items())),
        )
