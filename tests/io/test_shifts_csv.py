import numpy as np
import pytest

from napari_subpixel import io

SHIFTS = [[0, 0], [0.25, -1.5], [np.nan, np.nan], [-12.125, 3]]
CLEAN = "frame,row_shift,column_shift\n0,0,0\n1,0.25,-1.5\n2,,\n3,-12.125,3\n"
FORMS = {
    "clean": CLEAN,
    "byte order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "quoted decimal commas": CLEAN.replace("0.25,-1.5", '"0,25","-1,5"').replace("-12.125", '"-12,125"'),
    "title and empty rows": "Drift, day 2\n,,\n\n" + CLEAN.replace("\n2,", "\n,,\n\n2,") + ",,\n",
    "other headings": "X (px), Y (px), Frame, note\n3, -12.125, 3, a\n0,0,0\nNaN,NaN,2\n-1.5,.25,1.0",
    "no frame column": "dy,dx\n0,0\n2.5E-1,\N{MINUS SIGN}1.5\n#N/A,#N/A\n-12.125,+3\n",
    "planes that share their motion": CLEAN + CLEAN.partition("\n")[2],
}
FAULTS = {
    "headings row_shift and column_shift": CLEAN.partition("\n")[2],
    "line 3 has '0.25 µm'": CLEAN.replace("0.25", "0.25 µm"),
    "line 3 has 5 cells": CLEAN.replace(".", ","),
    "line 5 has '1,003'": CLEAN.replace(",3\n", ',"1,003"\n'),
    "line 3 has only one": CLEAN.replace("-1.5", ""),
    "line 6 gives frame 1 a second shift": CLEAN + "1,0.3,-1.5\n",
    "line 6 has 'mean'": CLEAN + "Mean,1,1\n",
    "two columns are headed 'dy'": "dy,dx,dy\n1,2,3\n",
    "no rows": "dy,dx\n",
}


def saved(tmp_path, text):
    (tmp_path / "shifts.csv").write_bytes(text.encode())
    return tmp_path / "shifts.csv"


@pytest.mark.parametrize("form", FORMS)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, form):
    np.testing.assert_array_equal(io.read_shifts(saved(tmp_path, FORMS[form])), SHIFTS)


@pytest.mark.parametrize("message", FAULTS)
def test_a_doubtful_table_is_refused_with_its_line(tmp_path, message):
    with pytest.raises(ValueError, match=message):
        io.read_shifts(saved(tmp_path, FAULTS[message]))


def test_rows_are_matched_to_the_chosen_frames(tmp_path):
    path = saved(tmp_path, CLEAN)
    np.testing.assert_array_equal(io.read_shifts(path, [3, 1]), [SHIFTS[3], SHIFTS[1]])
    with pytest.raises(ValueError, match="no row for frame 4"):
        io.read_shifts(path, range(5))
