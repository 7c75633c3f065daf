"""The user's mask, dark frame and flat frame, checked against the stack."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..base.arrays import Array
from .frames import Frames
from .gamma import Gamma, decoded
from .indexing import take
from .mosaic import filters
from .stack import Stack


def corrected_frames(stack: Stack, mask: Any, dark: Any, flat: Any, gamma: Gamma, cfa: str | None) -> Frames:
    """All frames of all planes, to be read with these corrections. Each array may be None."""
    response = None if cfa is None else np.where(filters(cfa, stack.frame_shape), np.float32(1), np.nan)
    if dark is not None:
        dark = decoded(_picture("dark", dark, stack), gamma)
    if flat is not None:
        flat = decoded(_picture("flat", flat, stack), gamma) - (0 if dark is None else dark)
        flat = flat if response is None else flat * response
        lit = np.isfinite(flat) & (flat > 0)
        if not lit.any(axis=(1, 2)).all():
            raise ValueError("flat is nowhere brighter than dark, or than 0. Give a picture of even light.")
        response = np.where(lit, flat / flat.mean(axis=(1, 2), where=lit, keepdims=True), np.nan)
    by_frame = None if mask is None else _mask_by_frame(Stack.plain(mask), stack)
    if mask is not None and by_frame is None:
        valid = _picture("mask", mask, stack)
        response = np.where(valid, np.float32(1) if response is None else response, np.nan)
    return replace(Frames.of(stack), gamma=gamma, dark=dark, response=response, mask=by_frame, cfa=cfa)


def _picture(name: str, array: Any, stack: Stack) -> Array:
    """(channels or 1, rows, columns)"""
    given, shape = Stack.plain(array), stack.frame_shape
    if given.shape not in (shape, (*shape, stack.channels)):
        raise ValueError(
            f"{name} must be one picture of the frames' shape {shape}, with any channels last, "
            f"got {given.shape}. Average a stack of them first."
        )
    return np.atleast_3d(take(given.data, (slice(None),))).transpose(2, 0, 1).astype(np.float32)


def _mask_by_frame(mask: Stack, stack: Stack) -> Stack | None:
    """The mask with the stack's axes, or None if it is one picture for all frames."""
    grey = stack if stack.channel_axis is None else stack.at({stack.channel_axis: 0})
    for like in (stack, grey):  # a Labels layer has no channels beside a colour layer
        if mask.shape == like.shape:
            return replace(like, data=mask.data)
    if mask.shape != stack.frame_shape:
        raise ValueError(
            f"mask must have a frame's shape {stack.frame_shape} or the stack's {stack.shape}, "
            f"got {mask.shape}."
        )
    return None
