name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  checks:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: bash .ci/run

  tests:
    name: ${{ matrix.os }}, ${{ matrix.qt }}, ${{ matrix.resolution }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        qt: [pyqt6, pyside6]
        python: ["3.13"]
        resolution: [highest]
        include:
          # The lower bounds of pyproject.toml.
          - { os: ubuntu-latest, qt: pyqt6, python: "3.11", resolution: lowest-direct }
    env:
      UV_SYSTEM_PYTHON: "1"
      QT_API: ${{ matrix.qt }}
      PYTEST_QT_API: ${{ matrix.qt }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: astral-sh/setup-uv@v6
      - run: uv pip install --resolution ${{ matrix.resolution }} ".[test]"
      - name: Replace PyQt6 with PySide6
        if: matrix.qt == 'pyside6'
        shell: bash
        run: |
          uv pip uninstall pyqt6 pyqt6-qt6 pyqt6-sip
          uv pip install ".[pyside6]"
      - if: runner.os == 'Linux'
        run: |
          bash .ci/install-display
          xvfb-run --auto-servernum --server-args="-screen 0 1400x900x24" python -m pytest
      - name: Install software OpenGL
        if: runner.os == 'Windows'
        uses: pyvista/setup-headless-display-action@v4
      - if: runner.os != 'Linux'
        run: python -m pytest
