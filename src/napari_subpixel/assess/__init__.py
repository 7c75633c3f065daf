"""How good a result is: coverage, residuals, resolution, uncertainty and notes."""

import lazy_loader

# Loaded on first use, since the pipeline needs the notes and the resolution needs the pipeline.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
