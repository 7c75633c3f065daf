"""Units, spelled so that both OME and napari understand them."""

from .stack import MICROMETRE, PIXEL

# Our symbol, then its name in OME-Zarr and in napari, then what ImageJ and people write.
LENGTHS = {
    "pm": ("picometer",),
    "Å": ("angstrom",),
    "nm": ("nanometer",),
    MICROMETRE: ("micrometer", "micrometre", "micron", "um", r"\u00b5m"),
    "mm": ("millimeter",),
    "cm": ("centimeter",),
    "m": ("meter",),
    "km": ("kilometer",),
    "in": ("inch", "inches"),
}
TIMES = {
    "ns": ("nanosecond",),
    "µs": ("microsecond", "us", "usec"),
    "ms": ("millisecond", "msec"),
    "s": ("second", "sec"),
    "min": ("minute",),
    "h": ("hour", "hr"),
    "d": ("day",),
}
NANOMETRES = {"pm": 1e-3, "Å": 0.1, "nm": 1.0, MICROMETRE: 1e3, "mm": 1e6, "cm": 1e7, "m": 1e9}
SECONDS = {"µs": 1e-6, "ms": 1e-3, "s": 1.0, "min": 60.0}
UNITS = LENGTHS | TIMES
_SYMBOLS = {word.casefold(): symbol for symbol, words in UNITS.items() for word in (symbol, *words)}


def unit_symbol(unit: object) -> str:
    """Such as "µm" for "Microns" or for napari's micrometer. "pixel" for anything else."""
    word = str(unit).strip().casefold()
    return _SYMBOLS.get(word) or _SYMBOLS.get(word.removesuffix("s"), PIXEL)
