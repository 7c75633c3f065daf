"""Lets the suite run on any machine: what needs Qt or a display is skipped where there is none."""

import os
import sys

import pytest

HAS_DISPLAY = sys.platform != "linux" or bool(os.environ.get("DISPLAY"))
SKIPS_FAIL = bool(os.environ.get("CI")) and HAS_DISPLAY

if not HAS_DISPLAY:
    os.environ["QT_QPA_PLATFORM"] = "offscreen"  # Qt would abort the interpreter

try:
    import qtpy.QtWidgets  # noqa: F401
except ImportError:
    HAS_QT = False
else:
    HAS_QT = True

# Without Qt, pytest-qt would stop the whole run, so pyproject.toml turns it off and it is loaded here.
pytest_plugins = ["pytestqt.plugin"] if HAS_QT else []
collect_ignore = [] if HAS_QT or SKIPS_FAIL else ["gui"]


def pytest_runtest_setup(item):
    fixtures = getattr(item, "fixturenames", ())
    if "make_napari_viewer" in fixtures and not (HAS_QT and HAS_DISPLAY):
        pytest.skip("needs a display; on Linux, run pytest under xvfb-run")
    if "qtbot" in fixtures and not HAS_QT:
        pytest.skip("needs Qt")


def _refuse_skip(report):
    if SKIPS_FAIL and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"CI must skip nothing. {report.longrepr[-1]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _refuse_skip((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _refuse_skip((yield))
