"""Tables and sheets of pictures."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from matplotlib.figure import Figure

from ..base.arrays import Array


class Report(NamedTuple):
    text: str
    """Markdown."""
    figures: Sequence[Figure]


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))


def sheet(rows: Sequence[Mapping[str, Array]], **style: Any) -> Figure:
    """Rows of equally many titled pictures, pixel for pixel. `style` goes to `imshow`."""
    figure = Figure(figsize=(3 * len(rows[0]), 3.3 * len(rows)), layout="constrained")
    for panels, pictures in zip(figure.subplots(len(rows), len(rows[0]), squeeze=False), rows, strict=True):
        for panel, (title, picture) in zip(panels, pictures.items(), strict=True):
            panel.imshow(picture, cmap="gray", interpolation="nearest", **style)
            panel.set_title(title, fontsize=10)
            panel.set_axis_off()
    return figure
