"""Simulated stacks: a camera with known answers, and the bundled samples that it makes."""

from . import scenes
from .bundled import SAMPLES, load_sample
from .canvas import Canvas
from .simulator import Simulation, simulate

__all__ = ["SAMPLES", "Canvas", "Simulation", "load_sample", "scenes", "simulate"]
