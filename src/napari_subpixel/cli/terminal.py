"""What a run shows in the terminal. Standard output carries only the paths that were written."""

import sys

from tqdm import tqdm

from ..base.steps import Outcome, Step, Steps, drain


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


def print_notes(name: str, notes: tuple[str, ...]) -> None:
    for note in notes:
        print(f"{name}: {note}", file=sys.stderr)
