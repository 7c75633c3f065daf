"""Runs the subcommand that was asked for, and turns what goes wrong into one line and an exit status."""

import logging
import sys
import traceback
from argparse import Namespace
from collections.abc import Sequence

FAILED, INTERRUPTED = 1, 130


def main(arguments: Sequence[str] | None = None) -> int:
    # tifffile logs what it works round, and we report what it cannot.
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    try:
        # The imports take a moment, in which Ctrl-C should work too.
        from .demo import demo
        from .parser import build_parser

        options = build_parser().parse_args(arguments)
        return {"reconstruct": _reconstruct, "view": _view, "demo": demo}[options.command](options)
    except KeyboardInterrupt:
        print("subpixel: Interrupted.", file=sys.stderr)
        return INTERRUPTED
    except Exception as error:
        print(f"subpixel: {_explain(error)}", file=sys.stderr)
        return FAILED


def _reconstruct(options: Namespace) -> int:
    from .arguments import Arguments
    from .reconstruct import image_paths, reconstruct_file

    arguments = Arguments(options)
    jobs = image_paths(options.inputs, options.output, arguments.settings.factor)
    if len(jobs) == 1:
        reconstruct_file(*jobs[0], arguments)
        return 0
    failures = []
    for source, target in jobs:
        try:
            reconstruct_file(source, target, arguments)
        except Exception as error:
            failures.append(f"  {source}: {_explain(error)}")
    if failures or not options.quiet:
        summary = f"{len(jobs) - len(failures)} of {len(jobs)} done" + (". Failed:" if failures else ".")
        print(summary, *failures, sep="\n", file=sys.stderr)
    return FAILED if failures else 0


def _view(options: Namespace) -> int:
    from ..io import read_stack
    from ..samples import load_sample

    stack = read_stack(options.input) if options.input else load_sample(options.sample)
    try:
        from ..gui import view
    except ImportError as error:
        raise ValueError(f'The viewer cannot start ({error}). Run: pip install "napari[pyqt6]"') from error
    view(stack)
    return 0


def _explain(error: Exception) -> str:
    if isinstance(error, FileExistsError):
        return str(error).replace("ask to overwrite it", "add --overwrite")
    if isinstance(error, ValueError | OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return "Out of memory. Choose a --region, or write tile by tile with -o NAME.ome.zarr."
    traceback.print_exception(error)  # a fault of ours, which a report will need
    return f"{type(error).__name__}: {error}"
