"""Multi-frame super-resolution: one sharper image from a stack of shifted frames."""

import lazy_loader

# The public names are listed in __init__.pyi, and loaded on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
