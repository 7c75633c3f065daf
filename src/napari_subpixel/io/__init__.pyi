from .stack import Stack as Stack
from .stack import guess_axes as guess_axes
