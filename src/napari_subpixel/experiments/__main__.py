"""Repeat a paper's experiment: print its measurements, and write them and its figures to a folder."""

import sys
from argparse import ArgumentParser
from collections.abc import Sequence
from pathlib import Path

from ..io.atomic import atomic, check_free


def main(arguments: Sequence[str] | None = None) -> int:
    parser = ArgumentParser(prog="python -m napari_subpixel.experiments", description=__doc__)
    papers = parser.add_subparsers(dest="paper", required=True)
    first = papers.add_parser("chantas", help="SAR beside the non-stationary prior, on a recording")
    first.add_argument("file", type=Path, help="a stack that moves by translation; 20 frames are used")
    second = papers.add_parser("tang", help="weighted, unweighted and known motion, on simulations")
    second.add_argument("--trials", type=int, default=5, help="scenes per point of a curve (default: 5)")
    second.add_argument("--size", type=int, default=64, help="side of a frame, in pixels (default: 64)")
    for paper in (first, second):
        paper.add_argument("-o", "--output", type=Path, required=True, metavar="FOLDER")
        paper.add_argument("--overwrite", action="store_true", help="replace files of an earlier run")
    options = parser.parse_args(arguments)

    try:
        from . import chantas, tang
    except ImportError as error:
        parser.exit(1, f"{error}. Install napari-subpixel with its experiments extra.\n")
    names = chantas.FIGURES if options.paper == "chantas" else tang.FIGURES
    endings = (".md", *(f"-{name}.png" for name in names))
    report, *pictures = paths = [options.output / f"{options.paper}{ending}" for ending in endings]
    try:
        options.output.mkdir(parents=True, exist_ok=True)
        for path in paths:
            check_free(path, options.overwrite)
        if options.paper == "chantas":
            text, figures = chantas.repeat(options.file)
        else:
            text, figures = tang.repeat(options.trials, options.size)
        print(text)
        with atomic(report, options.overwrite) as draft:
            draft.write_text(text + "\n", encoding="utf-8")
        for path, figure in zip(pictures, figures, strict=True):
            with atomic(path, options.overwrite) as draft:
                figure.savefig(draft, format="png", dpi=110)
    except FileExistsError as error:
        parser.exit(1, f"{error} The option is --overwrite.\n")
    except (ValueError, OSError) as error:
        parser.exit(1, f"{error}\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
