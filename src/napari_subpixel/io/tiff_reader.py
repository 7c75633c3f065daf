"""TIFF files, with the axes and the pixel size that ImageJ, OME and others record."""

import json
import re
import struct
import weakref
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import tifffile

from ..base.arrays import Array, Index
from ..data.gamma import white_of
from ..data.lazy import SMALL_BYTES, LazyArray
from ..data.lens import Lens
from ..data.levels import Levels
from ..data.stack import COLOURS, MICROMETRE, PIXEL, Stack, axis_name
from ..data.units import unit_symbol
from .ome_lenses import ome_lenses
from .reading import Unreadable
from .transfer_curves import profile_curve

AxisSteps = dict[str, tuple[float, str]]
"""The step and its unit, by tifffile's letter for the axis."""


def read_tiff(path: Path) -> Stack:
    """The file's largest image. Others of the same shape join it along a new first axis."""
    with tifffile.TiffFile(path) as tiff:
        if _cut_short(tiff):
            raise Unreadable("it ends before its last frame")
        largest = max(tiff.series, key=lambda series: series.size)
        kind = largest.shape, largest.dtype
        numbers = [number for number, one in enumerate(tiff.series) if (one.shape, one.dtype) == kind]
        letters = largest.get_axes(squeeze=True)  # by default, tifffile keeps axes of 1 in its own files
        if letters == "SYX" and largest.kind == "shaped":  # how tifffile saves three or four grey frames
            letters = "QYX"
        if len(numbers) > 1:
            letters = ("Q" if letters.startswith("Y") else "R") + letters
        data = _pixels(tiff, numbers, path)
        ome = ElementTree.fromstring(tiff.ome_metadata or "<OME/>")
        image = next(iter(ome.findall("{*}Image")[numbers[0] :]), ElementTree.Element("Image"))
        steps = _tag_steps(tiff, largest.keyframe) | _ome_steps(image)
        lenses = ome_lenses(ome, image) or _lsm_lenses(tiff.lsm_metadata or {})
        rgb, profile = largest.keyframe.photometric == tifffile.PHOTOMETRIC.RGB, largest.keyframe.iccprofile
        pages = (page for n in numbers if tiff.series[n].is_multifile for page in tiff.series[n])
        files = tuple({Path(page.parent.filehandle.path) for page in pages if page is not None})
    axes = tuple(_name(letters, axis, data.shape[axis]) for axis in range(len(letters)))
    scale, units = zip(*(steps.get(letter, (1.0, PIXEL)) for letter in letters), strict=True)
    origins = json.loads(ome.findtext(".//{*}MapAnnotation//{*}M[@K='subpixel origin']") or "{}")
    translate = tuple(origins.get(letter, 0.0) for letter in letters)
    names = tuple(channel.get("Name", "") for channel in image.iterfind(".//{*}Channel"))
    names = names if "C" in letters and all(names) else ()
    if rgb and "S" in letters[:-1] and "C" not in letters:  # each colour is stored as a plane of its own
        names = COLOURS[: data.shape[letters.index("S")]]
    gamma = json.loads(ome.findtext(".//{*}MapAnnotation//{*}M[@K='subpixel gamma']") or "null")
    gamma = (white_of(data) and (gamma or (rgb and profile_curve(profile)))) or 1.0
    stack = Stack(data, axes, scale, units, path.name, translate, names, files=files)
    cfa = ome.findtext(".//{*}MapAnnotation//{*}M[@K='subpixel cfa']")
    levels = json.loads(ome.findtext(".//{*}MapAnnotation//{*}M[@K='subpixel levels']") or "null")
    return replace(stack, lenses=lenses, gamma=gamma, cfa=cfa, levels=levels and Levels(**levels))


def spans_files(path: Path) -> bool:
    """Whether the file's metadata joins it to its neighbours, as in a multi-file OME-TIFF."""
    with tifffile.TiffFile(path) as tiff:
        return any(series.is_multifile for series in tiff.series)


def _cut_short(tiff: tifffile.TiffFile) -> bool:
    """tifffile only logs that a file ends early, and goes on with the pages and tags that it found."""
    if not len(tiff.pages):
        return True

    def number_at(offset: int, form: str) -> int:
        tiff.filehandle.seek(offset)
        return struct.unpack(form, tiff.filehandle.read(struct.calcsize(form)))[0]

    first, last = tiff.pages.first, tiff.pages[-1]
    ends = [start + size for start, size in zip(last.dataoffsets, last.databytecounts, strict=False)]
    listed = (tiff.imagej_metadata or {}).get("images", 1) <= len(tiff.pages)
    return (
        number_at(tiff.pages.next_page_offset or 0, tiff.tiff.offsetformat) != 0
        or not 0 < max(ends, default=0) <= tiff.filehandle.size
        # OME's description comes last in the file, and a large ImageJ file lists only its first page.
        or (not first.description and number_at(first.offset, tiff.tiff.tagnoformat) > len(first.tags))
        or (not listed and tiff.series[0].kind == "generic")
    )


def _name(letters: str, axis: int, size: int) -> str:
    letter = letters[axis]
    if letter == "S":
        return "colour" if axis == len(letters) - 1 and size in (3, 4) else "channel"
    if letter in "QI":
        return "frame" if letters.count("Q") + letters.count("I") == 1 else f"axis {axis}"
    return "position" if letter == "R" else axis_name(tifffile.TIFF.AXES_NAMES[letter])


def _pixels(tiff: tifffile.TiffFile, numbers: list[int], path: Path) -> Array | LazyArray:
    images = [tiff.series[number] for number in numbers]
    first, page = images[0], images[0].keyframe
    shape = (len(images),) * (len(images) > 1) + first.get_shape(squeeze=True)
    if first.nbytes * len(images) <= SMALL_BYTES:
        return np.stack([image.asarray() for image in images]).reshape(shape)
    leading = len(shape) - len(page.shape)
    if page.is_final and shape[leading:] == page.shape and not first.transform:
        places = [place for image in images for place in _places(image)]
        stored = first.dtype.newbyteorder(tiff.byteorder)
        return LazyArray(shape, first.dtype, leading, partial(_raw_plane, places, shape, stored))
    chunk = page.chunks if page.is_tiled and len(page.chunks) == len(page.shape) else shape[leading:]
    planes = _EncodedPlanes(path, numbers, "strile" if page.is_tiled else "page")
    return LazyArray(shape, first.dtype, leading, planes, (1,) * leading + chunk)


def _places(image: tifffile.TiffPageSeries) -> list[tuple[str, int] | None]:
    """The file and the offset of each uncompressed page. None for one that was never recorded."""
    if image.dataoffset is not None:  # ImageJ lists only the first page of a file beyond 4 GB
        file, page = image.keyframe.parent.filehandle.path, image.keyframe
        return [(file, image.dataoffset + start) for start in range(0, image.nbytes, page.nbytes)]
    return [None if page is None else (page.parent.filehandle.path, page.dataoffsets[0]) for page in image]


def _raw_plane(places: list, shape: tuple[int, ...], dtype: np.dtype, index: Index, key: Any) -> Array:
    """Maps one plane for the length of one read, so that what was read does not stay resident."""
    place = places[np.ravel_multi_index(index, shape[: len(index)]) if index else 0]
    if place is None:
        return np.zeros((), dtype)
    return np.memmap(place[0], dtype, "r", place[1], shape[len(index) :])[key]


@dataclass(frozen=True)
class _EncodedPlanes:
    """Decodes pages or tiles through tifffile's Zarr store, which each process opens for itself."""

    path: Path
    numbers: list[int]
    chunk_mode: str

    @cached_property
    def _images(self) -> list[Any]:
        import zarr

        with tifffile.TiffFile(self.path) as tiff:  # a store reopens the file when it reads
            options: dict[str, Any] = {"level": 0, "chunkmode": self.chunk_mode, "squeeze": True}
            stores = [tiff.series[number].aszarr(**options) for number in self.numbers]
            for number in self.numbers:
                list(tiff.series[number])  # pages are listed on first use, which needs the open file
        for store in stores:
            weakref.finalize(self, store.close)
        return [zarr.open_array(store, mode="r") for store in stores]

    def __call__(self, index: Index, key: tuple[Any, ...]) -> Array:
        image, *within = index if len(self.numbers) > 1 else (0, *index)
        return self._images[image][*within, *key]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path, self.numbers, self.chunk_mode)


def _tag_steps(tiff: tifffile.TiffFile, page: tifffile.TiffPage) -> AxisSteps:
    imagej = tiff.imagej_metadata or {}
    unit = imagej.get("unit")
    steps: AxisSteps = {}
    for letter, density in zip("XY", page.resolution, strict=True):
        if density > 0 and unit:
            steps[letter] = 1 / density, unit_symbol(imagej.get(f"{letter.lower()}unit", unit))
        # Dots per inch are a printer's setting, which most programs fill in with 72.
        elif density > 0 and page.resolutionunit > tifffile.RESUNIT.INCH:
            per_micrometre = page.get_resolution(tifffile.RESUNIT.MICROMETER)["XY".index(letter)]
            steps[letter] = 1 / per_micrometre, MICROMETRE
    if unit:  # ImageJ leaves out a spacing of 1
        steps["Z"] = abs(float(imagej.get("spacing", 1))) or 1.0, unit_symbol(imagej.get("zunit", unit))
    if imagej.get("finterval"):
        steps["T"] = float(imagej["finterval"]), unit_symbol(imagej.get("tunit", "s"))
    for letter in "XYZ":
        if (metres := (tiff.lsm_metadata or {}).get(f"VoxelSize{letter}", 0)) > 0:
            steps[letter] = 1e6 * metres, MICROMETRE
    return steps


def _lsm_lenses(lsm: dict[str, Any]) -> tuple[Lens | None, ...]:
    """Zeiss gives the aperture in a name such as "Plan-Apochromat 63x/1.4 Oil", and each band in metres."""
    aperture = re.search(r"x/ ?(\d\.\d+)", lsm.get("ScanInformation", {}).get("Objective", ""))
    if aperture is None:
        return ()
    bands = lsm.get("ChannelWavelength", ())
    lenses = (Lens(float(aperture[1]), 1e9 * float(np.mean(band)), confocal=True) for band in bands)
    return tuple(lens if lens.plausible else None for lens in lenses)


def _ome_steps(image: ElementTree.Element) -> AxisSteps:
    pixels = next(image.iterfind("{*}Pixels"), image).attrib
    fields = {letter: (f"PhysicalSize{letter}", MICROMETRE) for letter in "XYZ"}
    fields["T"] = "TimeIncrement", "s"
    return {
        letter: (float(pixels[field]), unit_symbol(pixels.get(f"{field}Unit", default)))
        for letter, (field, default) in fields.items()
        if float(pixels.get(field, 0)) > 0
    }
