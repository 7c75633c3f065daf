"""From the typed options to the core's settings: first what holds for every input, then for one."""

from argparse import Namespace
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from .. import io
from ..data.stack import axis_name
from ..data.units import NANOMETRES
from ..io.psf_picture import psf_in
from ..io.script import source_expression
from ..methods.published.options import PUBLISHED_METHODS
from ..model.psf import DiffractionPSF, GaussianPSF
from ..run.job import Job
from ..run.movie.sliding import Sliding
from ..run.settings import Settings
from ..run.validation import chosen_frames

# An option gives the setting of its name. These four are worked out first, by `_psf` and `job_for`.
_SETTINGS = {field.name for field in fields(Settings)} - {"psf", "frame_axis", "channel_axis", "shifts"}
_READERS = {
    "mask": "read_mask",
    "dark": "read_frame",
    "flat": "read_frame",
    "calibration": "read_calibration",
}
_NEEDS = {
    "aperture": ("psf", "lens"),
    "psf_oversampling": ("psf_file",),
    "window_step": ("window",),
    "stabilise": ("window",),
}


class Arguments:
    """What was asked of every input."""

    def __init__(self, options: Namespace) -> None:
        self.options, typed = options, _given(**vars(options))
        self.files = [*options.inputs, *(path for path in typed.values() if isinstance(path, Path))]
        """All that the command reads: the inputs, and every option that names a file."""
        for name, others in _NEEDS.items():
            if name in typed and typed.keys().isdisjoint(others):
                raise ValueError(f"--{name} needs --{' or --'.join(others)}.".replace("_", "-"))
        chosen = {name: value for name, value in typed.items() if name in _SETTINGS}
        self.expressions: dict[str, str] = {}
        """Python for the settings that came from files, as `io.python_script` takes it."""
        for name, reader in _READERS.items():
            if name in typed:
                chosen[name] = getattr(io, reader)(typed[name])
                self.expressions[name] = f"sp.io.{reader}({str(typed[name].resolve())!r})"
        for name in ("motion", "priors"):
            if path := typed.get(f"{name}_from"):
                chosen[name] = getattr(io.read_calibration(path), name)
                self.expressions[name] = f"sp.io.read_calibration({str(path.resolve())!r}).{name}"
        chosen["psf"] = _psf(options)
        if options.psf_file:
            picture, fine = io.read_stack(options.psf_file), typed.get("psf_oversampling", 1)
            chosen["psf"], self.expressions["psf"] = psf_in(picture.data, source_expression(picture), fine)
        if options.option:
            chosen["method"] = _paper_method(options.method, dict(options.option))
        sliding = _given(length=options.window, step=options.window_step, stabilise=options.stabilise)
        self.settings = Settings(**chosen)
        self.sliding = Sliding(**sliding) if sliding else None

    def job_for(self, stack: io.Stack) -> Job:
        """The settings are completed by what depends on the input's axes, length and pixel size."""
        frame_axis, channel_axis = _axes(stack, self.options.frame_axis, self.options.channel_axis)
        settings = replace(self.settings, frame_axis=frame_axis, channel_axis=channel_axis)
        if self.options.lens:
            settings = replace(settings, psf=_lens(stack, self.options))
        if self.options.shifts:
            chosen = chosen_frames(settings, stack.shape[frame_axis])
            settings = replace(settings, shifts=io.read_shifts(self.options.shifts, chosen))
        return Job(stack, settings, shared_motion=self.options.shared_motion, sliding=self.sliding)


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _paper_method(name: str | None, values: dict[str, Any]) -> Any:
    if name not in PUBLISHED_METHODS:
        raise ValueError(f"--option needs --method with one of {', '.join(PUBLISHED_METHODS)}.")
    known = [field.name for field in fields(PUBLISHED_METHODS[name])]
    if unknown := values.keys() - known:
        raise ValueError(f"{name} has no option {min(unknown)}. It has {', '.join(known)}.")
    return PUBLISHED_METHODS[name](**values)


def _psf(options: Namespace) -> Any:
    if options.psf:
        sigma = options.psf[0] if len(options.psf) == 1 else options.psf
        return GaussianPSF(sigma, **_given(aperture=options.aperture))
    return options.psf_per_frame


def _lens(stack: io.Stack, options: Namespace) -> DiffractionPSF:
    lens, across = options.lens, stack.axes.index("x") if "x" in stack.axes else -1
    if len(lens) == 2 and stack.units[across] in NANOMETRES:
        lens = (*lens, stack.scale[across] * NANOMETRES[stack.units[across]])
    if len(lens) != 3 or min(lens[1:]) < 5:
        raise ValueError(
            "--lens takes the numerical aperture, the wavelength in nanometres and, where the file has none, "
            "the pixel size in nanometres, such as 1.4,520,108."
        )
    return replace(DiffractionPSF.from_lens(*lens), **_given(aperture=options.aperture))


def _axes(stack: io.Stack, frames: str | None, channels: str | None) -> tuple[int, int | None]:
    listing = ", ".join(f"{axis} = {name} ({stack.data.shape[axis]})" for axis, name in enumerate(stack.axes))

    def find(text: str, option: str) -> int:
        for axis, name in enumerate(stack.axes):
            if axis_name(text) in (name, str(axis), str(axis - len(stack.axes))):
                return axis
        raise ValueError(f"{option} {text} is not an axis of {stack.name}, which has {listing}.")

    if len(stack.axes) - stack.rgb < 3 and frames is None:
        raise ValueError(
            f"{stack.name} is a single picture. Give a stack, a video, or a folder of its frames."
        )
    labels = list(stack.axes)
    channel_axis = None if channels in (None, "none") else find(str(channels), "--channel-axis")
    if channel_axis is not None:
        labels[channel_axis] = "channel"
    frame_axis, guessed = io.guess_axes(labels, None if frames is None else find(frames, "--frame-axis"))
    if frame_axis is None:
        raise ValueError(f"Say with --frame-axis which axis of {stack.name} holds the frames: {listing}.")
    return frame_axis, guessed if channels is None else channel_axis
