"""The lens of each channel, from OME-XML."""

import math
from xml.etree.ElementTree import Element

from ..data.lens import Lens
from ..data.units import NANOMETRES, unit_symbol

CONFOCAL = (
    *("LaserScanningConfocalMicroscopy", "SpinningDiskConfocal", "SlitScanConfocal", "SweptFieldConfocal"),
    *("MultiPhotonMicroscopy", "SpectralImaging"),
)
BEYOND_DIFFRACTION = ("StructuredIllumination", "STED", "PALM", "STORM", "NearFieldScanningOpticalMicroscopy")


def ome_lenses(ome: Element, image: Element) -> tuple[Lens | None, ...]:
    """One for each channel of an image of the document, or none if no channel has one."""
    used = image.find("{*}ObjectiveSettings")
    objectives = ome.iterfind("{*}Instrument/{*}Objective")
    apertures = {one.get("LensNA") for one in objectives if used is None or one.get("ID") == used.get("ID")}
    aperture = _number(apertures.pop()) if len(apertures) == 1 else math.nan
    lenses = tuple(_lens(aperture, channel) for channel in image.iterfind("{*}Pixels/{*}Channel"))
    return lenses if any(lenses) else ()


def _lens(aperture: float, channel: Element) -> Lens | None:
    unit, mode = unit_symbol(channel.get("EmissionWavelengthUnit", "nm")), channel.get("AcquisitionMode")
    wavelength = _number(channel.get("EmissionWavelength")) * NANOMETRES.get(unit, math.nan)
    lens = Lens(aperture, wavelength, mode in CONFOCAL)
    return lens if lens.plausible and mode not in BEYOND_DIFFRACTION else None


def _number(text: str | None) -> float:
    try:
        return float(text or "nan")
    except ValueError:
        return math.nan
