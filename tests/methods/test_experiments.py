import imageio.v3 as imageio
import numpy as np
import pytest
import tifffile

from napari_subpixel.experiments import chantas, common, tang
from napari_subpixel.experiments.__main__ import main
from napari_subpixel.samples import simulate


def table_rows(path):
    """Each row's numbers, by its first two cells."""
    rows = (line.strip("| ").split(" | ") for line in path.read_text().splitlines() if line.startswith("|"))
    return {(row[0], row[1]): row[2:] for row in rows}


@pytest.fixture(autouse=True)
def small_experiments(monkeypatch):
    monkeypatch.setattr(chantas, "FRAMES", 8)
    monkeypatch.setattr(chantas, "PADDED_TO", 32)
    monkeypatch.setattr(chantas, "WIDTHS", np.array([0.5, 1, 1.5, 2.5]))
    monkeypatch.setattr(tang, "SNRS", (10, 30))


def test_chantas(tmp_path):
    stack = simulate(shape=(24, 28), frames=6).stack
    tifffile.imwrite(tmp_path / "frames.tif", stack, photometric="minisblack")
    assert main(["chantas", str(tmp_path / "frames.tif"), "-o", str(tmp_path / "out")]) == 0
    rows = table_rows(tmp_path / "out" / "chantas.md")
    assert float(rows["free margin", "Non-stationary"][0]) > float(rows["free margin", "SAR"][0])
    assert float(rows["leaves", "l = 2.1"][2]) < float(rows["leaves", "SAR"][2])
    assert [imageio.imread(path).std() > 10 for path in (tmp_path / "out").glob("*.png")] == [True] * 4


def test_tang_and_a_second_run_into_its_folder(tmp_path, capsys):
    command = ["tang", "--trials", "1", "--size", "20", "-o", str(tmp_path)]
    assert main(command) == 0
    rows = table_rows(tmp_path / "tang.md")  # the later table, with one noisy frame
    assert float(rows["PSNR, dB", "Weighted"][0]) > float(rows["PSNR, dB", "Unweighted"][0]) + 1
    assert len(list(tmp_path.glob("*.png"))) == 2
    with pytest.raises(SystemExit, match="1"):
        main(command)
    assert "--overwrite" in capsys.readouterr().err


def test_a_single_picture_is_refused(tmp_path, capsys):
    tifffile.imwrite(tmp_path / "one.tif", np.eye(32, dtype=np.float32))
    with pytest.raises(SystemExit, match="1"):
        main(["chantas", str(tmp_path / "one.tif"), "-o", str(tmp_path)])
    assert "frames" in capsys.readouterr().err


def test_the_trial_tells_a_blurred_frame_from_the_others():
    rng, scene = np.random.default_rng(0), simulate(shape=(40, 40), frames=1).truth
    shifts, widths = rng.uniform(-1, 1, (8, 2)) * (np.arange(8) > 0)[:, None], [1] * 7 + [2.5]
    stack = np.concatenate(
        [common.photographed(scene, s[None], w, 8) for s, w in zip(shifts, widths, strict=True)]
    )
    stack += rng.normal(0, 0.005, stack.shape)
    found = chantas.widths_by_trial(common.plain_problem(stack, shifts / 2, 2.5, 0.01))
    assert found == pytest.approx(widths)
