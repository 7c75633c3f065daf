"""A calibration on disk: a NumPy archive of its arrays, with a JSON outline of the rest. Nothing is pickled.

The outline names each value's type and fields. A field that is added later needs a default, so that older
files still open; any other change needs a new `VERSION`.
"""

import json
import zlib
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any, get_args
from zipfile import BadZipFile

import numpy as np

from ..base.arrays import Array, Window
from ..data.indexing import read_from
from ..model.calibration import Calibration
from ..model.motion import Motion
from ..model.prior import Prior
from ..model.psf import PSF
from ..model.sensor import Sensor
from .atomic import atomic
from .reading import PathLike

FORMAT = "napari-subpixel calibration"
VERSION = 1
_TYPES = {kind.__name__: kind for kind in (Calibration, Window, Motion, Sensor, Prior, *get_args(PSF))}


def write_calibration(path: PathLike, calibration: Calibration, *, overwrite: bool = False) -> None:
    """Save all that was estimated.

    Parameters
    ----------
    path : str or Path
        The usual suffix is .npz.
    calibration : Calibration
    overwrite : bool
        Replace the file if it exists.
    """
    write_values(path, calibration, overwrite)


def read_calibration(path: PathLike) -> Calibration:
    """Open what `write_calibration` saved.

    Parameters
    ----------
    path : str or Path

    Returns
    -------
    Calibration
        To pass as `calibration`.
    """
    calibration = read_values(path)
    if not isinstance(calibration, Calibration):
        raise ValueError(f"{path} is not a calibration of one picture. Export one.")
    files = [Path(path).expanduser().resolve()]
    for part in (calibration.motion, calibration.psf, *calibration.priors):  # each can be a setting
        read_from(files, part)
    return read_from(files, calibration)


def write_values(path: PathLike, values: Any, overwrite: bool = False) -> None:
    """Save calibrations and plain values, nested in tuples and dictionaries."""
    arrays: dict[str, Any] = {}
    outline = {"format": FORMAT, "version": VERSION, "calibration": _encode(values, arrays)}
    with atomic(path, overwrite) as draft, draft.open("wb") as file:
        np.savez_compressed(file, outline=json.dumps(outline), **arrays)


def read_values(path: PathLike) -> Any:
    path = Path(path).expanduser()
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            outline = json.loads(archive["outline"].item())
            if outline["format"] == FORMAT and outline["version"] <= VERSION:
                return _decode(outline["calibration"], archive)
    except (ValueError, KeyError, TypeError, EOFError, BadZipFile, zlib.error) as error:
        raise ValueError(f"{path.name} is not a calibration, or is damaged. Export it again.") from error
    raise ValueError(
        f"{path.name} has calibration format {outline['version']}, but this version reads up to {VERSION}. "
        "Update napari-subpixel."
    )


def _encode(value: Any, arrays: dict[str, Array]) -> Any:
    if isinstance(value, np.ndarray):
        name = f"array_{len(arrays)}"
        arrays[name] = value
        return {"array": name}
    if isinstance(value, Window) or is_dataclass(value):
        names = value._fields if isinstance(value, Window) else [field.name for field in fields(value)]
        held = {name: _encode(getattr(value, name), arrays) for name in names}
        return {"type": type(value).__name__, "fields": held}
    if isinstance(value, dict):
        return {"pairs": _encode(list(value.items()), arrays)}
    if isinstance(value, tuple | list | range):
        return [_encode(part, arrays) for part in value]
    return value.item() if isinstance(value, np.generic) else value


def _decode(value: Any, archive: Any) -> Any:
    match value:
        case {"array": name}:
            return archive[name]
        case {"type": name, "fields": held}:
            return _TYPES[name](**{field: _decode(part, archive) for field, part in held.items()})
        case {"pairs": pairs}:
            return dict(_decode(pairs, archive))
        case list():
            return tuple(_decode(part, archive) for part in value)
    return value
