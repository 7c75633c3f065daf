"""What a file says of the microscope that recorded it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Lens:
    """The optics of one channel. With the pixel size, they set the least blur that there can be.

    Attributes
    ----------
    numerical_aperture : float
    wavelength : float
        Of the emitted light, in nanometres.
    confocal : bool
        Whether the illumination is focused too, which passes detail up to about twice as fine.
    """

    numerical_aperture: float
    wavelength: float
    confocal: bool = False

    def cutoff(self, pixel_size: float) -> float:
        """In cycles per pixel of this many nanometres."""
        return (4 if self.confocal else 2) * self.numerical_aperture * pixel_size / self.wavelength

    @property
    def plausible(self) -> bool:
        """Acquisition programs write 0, -1 or the wrong unit for what they do not know."""
        return 0.01 <= self.numerical_aperture <= 1.7 and 200 <= self.wavelength <= 2500
