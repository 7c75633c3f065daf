"""The papers' experiments, repeated: `python -m napari_subpixel.experiments --help`."""
