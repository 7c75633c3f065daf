"""The calibration of a long series, stretch by stretch.

One calibration serves every window near its reference frame. When the view has moved on, the scene has
changed or the stretch ends, the next is made, so each frame is studied about once however far the camera
pans. The first stretch sets the PSF for all, and the prior until the scene is cut.
"""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from ..arrays import Window
from ..calibration import Calibration
from ..limits import Unusable
from ..pipeline import calibrating
from ..settings import Settings
from ..source import open_frames, region_window
from ..steps import Steps, part
from .chain import chained, cut_between, motion_of, used_frames
from .timeline import Timeline, counted_from_start
from .values import Homes

LONGEST_STRETCH = 32  # frames beyond one window. More would save little, and scenes change.
FARTHEST_DRIFT = 0.2  # of the studied window's sides, from a stretch's reference frame
FARTHEST_DENSE_DRIFT = 0.05  # a dense motion is known only where the reference frame looks
LEAST_WEIGHT = 0.01  # below which a reference is noise that the others were matched to by chance
BRIDGE = 4  # frames of the last stretch that the next one takes in, however long the gap between them


def tracking(stack: Any, settings: Settings, timeline: Timeline) -> Steps[Homes]:
    """Calibrate outwards from the reference. If stabilising, all motions end up on its grid."""
    settings = counted_from_start(stack, settings)
    # A held view has to be followed through the frames between the stops too.
    wanted = set(timeline.frames if timeline.sliding.stabilise else timeline.stops)
    origin = timeline.frames[0] if settings.reference is None else settings.reference
    if origin not in timeline.position:
        raise ValueError(
            f"The reference, frame {origin}, is not among the chosen frames. Choose one that is."
        )
    wanted = (wanted | {origin}) - set(settings.exclude)
    split = timeline.position[origin]
    forwards, backwards = (
        [frame for frame in frames if frame in wanted]
        for frames in (timeline.frames[split:], timeline.frames[:split][::-1])
    )
    tracker = _Tracker(stack, settings, timeline)
    share = len(forwards) / max(len(wanted), 1)
    yield from part(tracker.walk(forwards), 0, share)
    yield from part(tracker.walk(backwards), share, 1)
    if not tracker.stretches:
        raise tracker.refusal or Unusable("Every frame is excluded. Exclude fewer.")
    return {frame: stretch for stretch in tracker.stretches for frame in used_frames(stretch)} | tracker.homes


class _Tracker:
    def __init__(self, stack: Any, settings: Settings, timeline: Timeline) -> None:
        self.stack, self.settings, self.timeline = stack, settings, timeline
        self.shape = open_frames(stack, settings).shape
        self.window = region_window(settings.region, self.shape)
        self.homes: Homes = {}
        self.stretches: list[Calibration] = []
        self.refusal: Unusable | None = None

    def walk(self, frames: list[int]) -> Steps[None]:
        """Find a home for each frame in turn."""
        sliding = self.timeline.sliding
        longest = max(LONGEST_STRETCH // (1 if sliding.stabilise else min(sliding.step, sliding.length)), 1)
        # The one before last is kept, since a single odd frame may have interrupted it.
        recent = self.stretches[:1]
        served = Counter(dict.fromkeys(recent, longest))
        for done, frame in enumerate(frames):
            home = next((stretch for stretch in recent if self._serves(stretch, frame)), None)
            if home is None:
                last = recent[0] if recent else None
                # Under a fast pan long stretches go to waste, so each is sized by the last one's use.
                span = longest if last is None else min(2 * served[last], longest)
                if last is not None and frame in last.frames and frame not in used_frames(last):
                    span = 1
                for count in sorted({span, 1}, reverse=True):
                    steps = self._stretch(frames[done : done + count], last)
                    home = yield from part(steps, done / len(frames), (done + 1) / len(frames))
                    if home is not None:
                        break
            if home is not None:
                self.homes[frame] = home
                served[home] += 1
                recent = [home, *(stretch for stretch in recent if stretch is not home)][:2]

    def _serves(self, stretch: Calibration, frame: int) -> bool:
        if frame not in used_frames(stretch) or not set(self.timeline.around(frame)) <= set(stretch.frames):
            return False
        top, left, bottom, right = stretch.window
        corners = np.array([[top, top, bottom, bottom], [left, right, left, right]], float)
        moved = motion_of(stretch, frame).to_frames(
            motion_of(stretch, stretch.reference).to_reference(corners)
        )
        limit = FARTHEST_DRIFT if stretch.motion.field is None else FARTHEST_DENSE_DRIFT
        return bool(np.all(np.abs(moved[0] - corners).max(axis=1) <= limit * np.array(stretch.window.shape)))

    def _stretch(self, ahead: list[int], last: Calibration | None) -> Steps[Calibration | None]:
        """Calibrate the windows of some frames against the first of them. None if that is unusable."""
        timeline, reference, stabilise = self.timeline, ahead[0], self.timeline.sliding.stabilise
        frames = {neighbour for frame in ahead for neighbour in timeline.around(frame)}
        settings = self.settings
        if last is not None:
            bridge = sorted(used_frames(last), key=lambda frame: timeline.distance(frame, reference))[:BRIDGE]
            # A prior is in its reference's units, and must follow them as the series bleaches.
            settings = replace(settings, priors=last.with_reference(bridge[0], keep_grid=True).priors)
            if settings.psf is None:
                settings = replace(settings, psf=last.psf)
            if stabilise:
                frames.update(bridge)
                settings = replace(settings, region=self._held_view(last, bridge[0]).slices)
        settings = timeline.narrowed(
            settings, tuple(sorted(frames, key=timeline.position.__getitem__)), reference
        )
        try:
            stretch = yield from calibrating(self.stack, settings)
            if last is not None and stretch.used.sum() > 1 and cut_between(last, stretch):
                # Another scene has another contrast, which the last one's prior would blur or roughen.
                steps = calibrating(self.stack, replace(settings, priors=self.settings.priors))
                stretch = yield from part(steps, 1, 1)
        except Unusable as refusal:
            if reference == self.settings.reference and len(ahead) == 1:
                raise
            self.refusal = self.refusal or refusal
            return None
        if stretch.frame_weights[stretch.reference_position] < LEAST_WEIGHT or stretch.used.sum() < 2:
            self.refusal = self.refusal or Unusable(
                "A movie needs different frames of one scene, but these are copies or unrelated. "
                "Check the frame axis and the chosen frames."
            )
            return None
        if stabilise and last is not None:
            # With no frame in common the scene was cut, and the view is held anew.
            stretch = chained(stretch, last) or stretch
        self.stretches.append(stretch)
        return stretch

    def _held_view(self, stretch: Calibration, frame: int) -> Window:
        """Where the region has got to in a frame, or the nearest place that is still inside it."""
        corner, size = self.window.corner, np.array(self.window.shape)
        centre = motion_of(stretch, frame).to_frames((corner + size / 2)[:, None])[0, :, 0]
        corner = np.clip(np.rint(centre - size / 2).astype(int), 0, self.shape - size)
        return Window(*corner.tolist(), *(corner + size).tolist())
