"""The calibration of a long series, segment by segment.

One calibration serves every window near its reference frame. When the view has moved on, the scene has
changed or the segment ends, the next is made, so each frame is studied about once however far the camera
pans. The first segment sets the PSF for all, and the prior until the scene is cut.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ...base.arrays import Window
from ...base.steps import Steps, part
from ...calibrate.known import Known
from ...data.limits import Unusable
from ...model.calibration import Calibration
from ..task import Calibrations
from .chain import chained, cut_between
from .sliding import Timeline

LONGEST_SEGMENT = 32  # frames beyond one window. More would save little, and scenes change.
FARTHEST_DRIFT = 0.2  # of the studied window's sides, from a segment's reference frame
FARTHEST_DENSE_DRIFT = 0.05  # a dense motion is known only where the reference frame looks
FARTHEST_FLOW = 2.0  # input pixels; things that have moved further uncover what the reference does not show
LEAST_WEIGHT = 0.01  # below which a reference is noise that the others were matched to by chance
OVERLAP = 4  # frames of the last segment that the next one takes in, however long the gap between them

Calibrator = Callable[[Window, Known], Steps[Calibration]]
"""Calibrates a region of the frames that are known, of one plane."""


def calibrate_segments(
    calibrate: Calibrator, region: Window, known: Known, timeline: Timeline
) -> Steps[Calibrations]:
    """Calibrate outwards from the reference. If stabilising, all motions end up on its grid."""
    # A held view has to be followed through the frames between the stops too.
    wanted = set(timeline.frames if timeline.sliding.stabilise else timeline.stops)
    origin = timeline.frames[0] if known.reference is None else known.reference
    wanted = (wanted | {origin}) - known.excluded
    split = timeline.position[origin]
    forwards = [frame for frame in timeline.frames[split:] if frame in wanted]
    backwards = [frame for frame in reversed(timeline.frames[:split]) if frame in wanted]
    walk = _Walk(calibrate, region, known, timeline)
    share = len(forwards) / max(len(wanted), 1)
    yield from part(walk.cover(forwards), 0, share)
    yield from part(walk.cover(backwards), share, 1)
    if not walk.segments:
        raise walk.refusal or Unusable("Every frame is excluded. Exclude fewer.")
    return {frame: segment for segment in walk.segments for frame in segment.used_frames} | walk.serving


class _Walk:
    def __init__(self, calibrate: Calibrator, region: Window, known: Known, timeline: Timeline) -> None:
        self.calibrate, self.region, self.known, self.timeline = calibrate, region, known, timeline
        self.serving: Calibrations = {}
        self.segments: list[Calibration] = []
        self.refusal: Unusable | None = None

    def cover(self, frames: list[int]) -> Steps[None]:
        """Find or make a segment for each frame in turn."""
        sliding = self.timeline.sliding
        longest = max(LONGEST_SEGMENT // (1 if sliding.stabilise else min(sliding.step, sliding.length)), 1)
        # The one before last is kept, since a single odd frame may have interrupted it.
        recent = self.segments[:1]
        served = Counter(dict.fromkeys(recent, longest))
        for done, frame in enumerate(frames):
            found = next((segment for segment in recent if self._serves(segment, frame)), None)
            if found is None:
                last = recent[0] if recent else None
                # Under a fast pan long segments go to waste, so each is sized by the last one's use.
                span = longest if last is None else min(2 * served[last], longest)
                if last is not None and frame in last.frames and frame not in last.used_frames:
                    span = 1
                for count in sorted({span, 1}, reverse=True):
                    steps = self._segment(frames[done : done + count], last)
                    found = yield from part(steps, done / len(frames), (done + 1) / len(frames))
                    if found is not None:
                        break
            if found is not None:
                self.serving[frame] = found
                served[found] += 1
                recent = [found, *(segment for segment in recent if segment is not found)][:2]

    def _serves(self, segment: Calibration, frame: int) -> bool:
        if frame not in segment.used_frames or not set(self.timeline.around(frame)) <= set(segment.frames):
            return False
        field = segment.motion_of(frame).field
        if field is not None and np.quantile(np.abs(field), 0.98) > FARTHEST_FLOW:
            return False
        top, left, bottom, right = segment.window
        corners = np.array([[top, top, bottom, bottom], [left, right, left, right]], float)
        moved = segment.motion_of(frame).to_frames(segment.motion_of(segment.reference).to_reference(corners))
        limit = FARTHEST_DRIFT if segment.motion.field is None else FARTHEST_DENSE_DRIFT
        return bool(np.all(np.abs(moved[0] - corners).max(axis=1) <= limit * np.array(segment.window.shape)))

    def _segment(self, ahead: list[int], last: Calibration | None) -> Steps[Calibration | None]:
        """Calibrate the windows of some frames against the first of them. None if that is unusable."""
        timeline, reference, stabilise = self.timeline, ahead[0], self.timeline.sliding.stabilise
        frames = {neighbour for frame in ahead for neighbour in timeline.around(frame)}
        known, region = self.known, self.region
        if last is not None:
            overlap = sorted(last.used_frames, key=partial(timeline.distance, reference))[:OVERLAP]
            # A prior is in its reference's units, and must follow them as the series bleaches.
            priors = last.with_reference(overlap[0], keep_grid=True).priors
            known = replace(known.with_psf_of(last), priors=priors)
            if stabilise:
                frames.update(overlap)
                region = self._held_view(last, overlap[0])
        known = known.select(sorted(frames, key=timeline.position.__getitem__), reference)
        try:
            segment = yield from self.calibrate(region, known)
            if last is not None and segment.used.sum() > 1 and cut_between(last, segment):
                # Another scene has another contrast, which the last one's prior would blur or roughen.
                anew = replace(known, priors=self.known.priors)
                segment = yield from part(self.calibrate(region, anew), 1, 1)
        except Unusable as refusal:
            if reference == self.known.reference and len(ahead) == 1:
                raise
            self.refusal = self.refusal or refusal
            return None
        if segment.frame_weights[segment.reference_position] < LEAST_WEIGHT or segment.used.sum() < 2:
            self.refusal = self.refusal or Unusable(
                "A movie needs different frames of one scene, but these are copies or unrelated. "
                "Check the frame axis and the chosen frames."
            )
            return None
        if stabilise and last is not None:
            # With no frame in common the scene was cut, and the view is held anew.
            segment = chained(segment, last) or segment
        self.segments.append(segment)
        return segment

    def _held_view(self, segment: Calibration, frame: int) -> Window:
        """Where the region has got to in a frame, or the nearest place that is still inside it."""
        corner, size = self.region.corner, np.array(self.region.shape)
        centre = segment.motion_of(frame).to_frames((corner + size / 2)[:, None])[0, :, 0]
        corner = np.clip(np.rint(centre - size / 2).astype(int), 0, segment.frame_shape - size)
        return Window(*corner.tolist(), *(corner + size).tolist())
