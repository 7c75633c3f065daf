import json
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import pytest

from napari_subpixel import Calibration, DiffractionPSF, GaussianPSF, MeasuredPSF, Motion, Prior, io
from napari_subpixel.base.arrays import Window
from napari_subpixel.model.sensor import Sensor

VERSION_1 = Path(__file__).with_name("calibration_version_1.npz")
CALIBRATION = Calibration(
    frames=(2, 4, 6),
    reference=4,
    frame_shape=(20, 30),
    window=Window(1, 2, 5, 8),
    motion=replace(
        Motion.from_shifts(np.array([[0.25, -1.5], [0, 0], [np.nan, np.nan]])),
        kind="dense",
        field=np.arange(96, dtype=np.float32).reshape(3, 2, 4, 4) / 128,
        origin=(-4.0, -2.0),
        spacing=8.0,
    ),
    psf=GaussianPSF((0.3, 0.4), aperture=0.8),
    frame_blur=np.array([[0, 0.1], [0, 0], [0.2, 0.2]]),
    sensors=(
        Sensor(np.array([1.1, 1, 1]), np.array([-3.0, 0, 0]), np.array([2, 2.5, np.nan]), 90.0, 0.01, 255.0),
        replace(Sensor.plain(np.ones(3)), pattern=np.eye(4, 6, dtype=np.float32)),
    ),
    priors=(Prior(12.5, 0.5, 0.75), Prior(np.float32(3), 2.0, 0.0)),
    left_out={np.int64(6): "it is blank"},
)


@pytest.mark.parametrize("psf", [GaussianPSF(0.3), DiffractionPSF(0.9), MeasuredPSF(np.ones((3, 5)), 2)])
def test_every_value_survives(tmp_path, psf):
    io.write_calibration(tmp_path / "saved", calibration := replace(CALIBRATION, psf=psf))
    opened = io.read_calibration(tmp_path / "saved")
    np.testing.assert_equal(asdict(opened), asdict(calibration))
    assert (type(opened.psf), opened.window.shape, opened.motion.field.dtype) == (
        type(psf),
        (4, 6),
        np.float32,
    )


def test_a_file_of_version_1_still_opens():
    np.testing.assert_equal(asdict(io.read_calibration(VERSION_1)), asdict(CALIBRATION))


def test_a_newer_version_asks_for_an_update(tmp_path):
    outline = {"format": "napari-subpixel calibration", "version": 99}
    np.savez(tmp_path / "new.npz", outline=json.dumps(outline))
    with pytest.raises(ValueError, match=r"format 99.*Update"):
        io.read_calibration(tmp_path / "new.npz")


def test_other_files_and_pickles_are_refused(tmp_path):
    (tmp_path / "cut.npz").write_bytes(VERSION_1.read_bytes()[:900])
    (tmp_path / "empty.npz").touch()
    (tmp_path / "text.npz").write_text("frame,dy,dx")
    np.savez(tmp_path / "other.npz", image=np.ones(3))
    np.save(tmp_path / "array.npy", np.ones(3))
    np.savez(tmp_path / "pickled.npz", outline=np.array({"version": 1}))
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match="is not a calibration"):
            io.read_calibration(path)
