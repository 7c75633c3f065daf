"""Each input, from its file to all that is written for it. Standard output carries only those paths."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from tqdm import tqdm

from .. import io
from ..base.arrays import Index
from ..base.steps import Outcome, Step, Steps, drain
from ..io.atomic import atomic, check_free, check_not_input
from ..io.display_writer import DISPLAY_SUFFIXES, check_displayable
from ..io.placement import files_read
from ..io.reading import short_name
from ..io.script import source_expression, stack_expression
from ..run.execute import execute
from .arguments import Arguments
from .parser import EXTRAS


def image_paths(inputs: list[Path], output: str | None, factor: int) -> list[tuple[Path, Path]]:
    """Each input, and where its image goes."""
    sources = list(dict.fromkeys(Path(os.path.normpath(path.expanduser().absolute())) for path in inputs))
    place = Path(output).expanduser() if output else None
    if place is not None and place.suffix.lower() in (".tif", ".tiff", ".zarr", *DISPLAY_SUFFIXES):
        if len(sources) > 1:
            raise ValueError(f"-o {output} is one file, but there are {len(sources)} inputs. Give a folder.")
        targets = [place]
    elif place is None or not place.suffix or place.is_dir() or str(output).endswith(("/", os.sep)):
        targets = [(place or path.parent) / f"{short_name(path)}_x{factor}.ome.tif" for path in sources]
    else:
        raise ValueError(f"-o {output} must end in .tif, .zarr, .png, .jpg or .mp4, or in / for a folder.")
    # An input counts as taken too: no option lets a result replace a recording.
    taken = {path.resolve(): f"the input {path}" for path in sources}
    for source, target in zip(sources, targets, strict=True):
        if target.resolve() in taken:
            raise ValueError(
                f"The result of {source} would replace {taken[target.resolve()]}. Choose another -o for it."
            )
        taken[target.resolve()] = f"that of {source}"
    return list(zip(sources, targets, strict=True))


def reconstruct_file(source: Path, target: Path, arguments: Arguments) -> None:
    options, to_store = arguments.options, target.suffix.lower() == ".zarr"
    stack = io.read_stack(source)
    job = arguments.job_for(stack)
    if target.suffix.lower() in DISPLAY_SUFFIXES:
        check_displayable(target, job.layout, options.dtype)
    extras = list(_extras(target, options.save, job.layout.shape[: job.layout.kept]))
    for path in [target, *(path for _, _, path in extras)]:
        check_not_input(path, files_read(job.settings, stack) + arguments.files)
    target.parent.mkdir(parents=True, exist_ok=True)
    for path in [path for _, _, path in extras] + ([] if to_store else [target]):
        check_free(path, options.overwrite)

    output, writing = None, {"dtype": options.dtype, "overwrite": options.overwrite}
    if to_store:
        from ..io.zarr_output import ZarrOutput  # slow to import

        output = ZarrOutput(target, job, edge_weights="edges" in options.save, **writing)
    series = with_progress(execute(job, output), stack.name, options.quiet)
    if not to_store:
        io.write_image(target, series, stack, **writing)
    written = [target]
    for kind, index, path in extras:
        if kind == "script":
            expression = stack_expression(source_expression(stack), stack)
            script = io.python_script(series, expression, arrays=arguments.expressions)
            with atomic(path, options.overwrite) as draft:
                draft.write_text(script, encoding="utf-8")
        elif kind == "edges":
            io.write_edge_weights(path, series, stack, overwrite=options.overwrite)
        elif kind == "shifts":
            io.write_shifts(path, series, overwrite=options.overwrite)
        elif index in series.results:
            io.write_calibration(path, series.results[index].calibration, overwrite=options.overwrite)
        else:  # a blank plane has no calibration
            continue
        written.append(path)
    if not options.quiet:
        print_outcome(stack.name, series.notes, written)


def _extras(target: Path, kinds: list[str], kept: tuple[int, ...]) -> Iterator[tuple[str, Index, Path]]:
    """The kind, picture and path of each file beside the image. Only calibrations go picture by picture."""
    stem = short_name(target)
    for kind in dict.fromkeys(kinds):
        if kind != "edges" or target.suffix.lower() != ".zarr":  # a store holds its own edge weights
            for index in np.ndindex(kept if kind == "calibration" else ()):
                yield kind, index, target.with_name("_".join([stem, *map(str, index)]) + EXTRAS[kind])


def with_progress(steps: Steps[Outcome], name: str, quiet: bool = False) -> Outcome:
    """Run a job under a progress bar, which is left out where no terminal would show it."""
    form = "{percentage:3.0f}% |{bar:24}| {elapsed} {desc}"
    with tqdm(total=1, desc=name, bar_format=form, leave=False, disable=quiet or None) as bar:

        def show(step: Step) -> None:
            label = f"{name}: {step.stage}"
            if not bar.disable and bar.desc != label:
                bar.set_description_str(label)
            bar.update(min(step.fraction, 1) - bar.n)

        return drain(steps, show)


def print_outcome(name: str, notes: tuple[str, ...], paths: list[Path]) -> None:
    for note in notes:
        print(f"{name}: {note}", file=sys.stderr)
    print(*paths, sep="\n", flush=True)
