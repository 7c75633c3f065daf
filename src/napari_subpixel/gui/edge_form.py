"""The part of the second dock that shows the edge maps."""

from collections.abc import Callable, Sequence
from functools import partial

from ..model.prior import DEGREES
from .controls import Choice, Form, Text, button, column
from .pictures import edge_view
from .runs import LayerFactory, Run

EXPLANATION = (
    "A small weight, or a large variance, marks an edge across that direction: less is smoothed there."
)
ORIENTATION = "Vertical edges are red, horizontal ones cyan, spots white, and flat areas black."
HINT = "Point at the result to read its values."


class EdgeForm(Form):
    def __init__(self, add: Callable[[LayerFactory], None]) -> None:
        self._add = add
        self.variance = Choice([("weight a^k", False), ("variance 1 / a^k", True)], label="Quantity")
        self.direction = Choice(
            [*[(f"{degrees}°", place) for place, degrees in enumerate(DEGREES)], ("by orientation", None)],
            label="Direction",
            tooltip="Of the difference between neighbours: 0° is along a row, and 90° down a column.",
        )
        self.show_button = button("Show on a log scale", "Add the map as a layer.", self.show_map)
        self.explanation, self.values = Text(EXPLANATION), Text(HINT)
        super().__init__(self.variance, self.direction, self.show_button)
        self._texts = column(self.explanation, self.values)
        self.native.layout().addWidget(self._texts.native)
        self.variance.changed.connect(self.show_map)
        self.direction.changed.connect(self.show_map)

    def show_map(self) -> None:
        self.explanation.say(ORIENTATION if self.direction.value is None else EXPLANATION)
        self._add(partial(edge_view, variance=self.variance.value, direction=self.direction.value))

    def read(self, run: Run, point: Sequence[float]) -> None:
        """Show the four values at a point of the world."""
        weights = run.edge_weights_at(point)
        if weights is None:
            return self.values.say(HINT)
        values = 1 / weights if self.variance.value else weights
        self.values.say("   ".join(f"{at}°: {value:.3g}" for at, value in zip(DEGREES, values, strict=True)))
