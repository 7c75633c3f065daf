"""The ways to solve a calibrated stack. Each follows the `Method` protocol."""

from .adaptive import Adaptive
from .protocol import Method
from .published.options import PUBLISHED_METHODS
from .thorough import Thorough

METHODS: dict[str, type[Method]] = {"adaptive": Adaptive, "thorough": Thorough, **PUBLISHED_METHODS}
