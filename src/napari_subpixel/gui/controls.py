"""The small widgets that both docks are built from."""

import inspect
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from magicgui.widgets import ComboBox, Container, Label, PushButton, Widget
from magicgui.widgets.bases import ValueWidget
from napari.components import ViewerModel
from napari.layers import Layer
from qtpy.QtCore import QEvent, QSize, Qt
from qtpy.QtWidgets import QAbstractSpinBox, QComboBox, QMenu, QScrollArea, QSizePolicy, QToolButton, QWidget

DOCK_WIDTH = 320
LABEL_WIDTH = 96


def column(*widgets: Widget, **options: Any) -> Container:
    container: Container = Container(widgets=widgets, labels=False, **options)
    container.margins = (0, 0, 0, 0)
    return container


def row(*widgets: Widget, label: str = "") -> Container:
    container = column(*widgets, layout="horizontal", label=label)
    container.native.layout().setSpacing(4)
    return container


class Scroller(QScrollArea):
    """A narrow panel that scrolls up and down, without the wheel changing the values that it passes."""

    def __init__(self, body: QWidget) -> None:
        super().__init__()
        self.setWidgetResizable(True)
        self.setFrameShape(QScrollArea.Shape.NoFrame)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setWidget(body)
        for box in (*body.findChildren(QAbstractSpinBox), *body.findChildren(QComboBox)):
            box.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
            box.installEventFilter(self)

    def eventFilter(self, watched: Any, event: Any) -> bool:
        is_box = isinstance(watched, QAbstractSpinBox | QComboBox)
        if is_box and event.type() == QEvent.Type.Wheel and not watched.hasFocus():
            event.ignore()  # so that it goes on to the panel
            return True
        return super().eventFilter(watched, event)

    def sizeHint(self) -> QSize:
        return QSize(DOCK_WIDTH, 600)

    def minimumSizeHint(self) -> QSize:
        return QSize(DOCK_WIDTH - 20, 120)


class Form(Container):
    """Labelled rows, whose labels have one width in every form."""

    def __init__(self, *widgets: Widget) -> None:
        super().__init__(widgets=widgets)
        self.margins = (0, 0, 0, 0)
        self._initial = [(widget, widget.value) for widget in widgets if isinstance(widget, ValueWidget)]
        layout = self.native.layout()
        layout.setSpacing(4)
        for line in (layout.itemAt(place).widget().layout() for place in range(layout.count())):
            if line is not None:
                line.itemAt(0).widget().setFixedWidth(LABEL_WIDTH)
                line.itemAt(0).widget().setWordWrap(True)
                line.setStretch(1, 1)

    def reset(self) -> None:
        for widget, value in self._initial:
            widget.value = value

    def show_rows(self, choice: Any, rows: Mapping[str, Collection[Widget]]) -> None:
        """From now on show, of `rows`, only those that belong to the chosen value."""

        def update() -> None:
            for value, widgets in rows.items():
                for widget in widgets:
                    widget.visible = value == choice.value

        choice.changed.connect(update)
        update()


class Fold(Container):
    """A widget under a heading that unfolds it."""

    def __init__(self, title: str, body: Widget) -> None:
        super().__init__(widgets=[body], labels=False)
        self.margins = (0, 0, 0, 0)
        self.heading = heading = QToolButton()
        heading.setText(title)
        heading.setCheckable(True)
        heading.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        heading.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        heading.setStyleSheet("QToolButton { border: none; background: transparent; font-weight: bold; }")
        heading.toggled.connect(self.unfold)
        self.native.layout().insertWidget(0, heading)
        self.native.layout().setSpacing(2)
        self.unfold(False)

    def unfold(self, unfolded: bool = True) -> None:
        self.heading.setChecked(unfolded)
        self.heading.setArrowType(Qt.ArrowType.DownArrow if unfolded else Qt.ArrowType.RightArrow)
        self[0].native.setVisible(unfolded)


def button(text: str, tooltip: str, action: Callable[[], object]) -> PushButton:
    widget = PushButton(text=text, tooltip=tooltip)
    widget.changed.connect(lambda: action())
    return widget


def menu_button(text: str, tooltip: str, actions: Mapping[str, Callable[[], object]]) -> PushButton:
    widget = PushButton(text=text, tooltip=tooltip)
    menu = QMenu(widget.native)
    for title, action in actions.items():
        menu.addAction(title, action)
    widget.native.setMenu(menu)
    return widget


class Text(Label):
    """Sentences that wrap, can be copied, and take no room while there are none."""

    def __init__(self, text: str = "") -> None:
        super().__init__()
        self.native.setTextFormat(Qt.TextFormat.PlainText)  # a layer's name must not be read as markup
        self.native.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        self.native.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.native.setWordWrap(True)
        self.say(text)

    def say(self, text: str, colour: str = "") -> None:
        self.value = text
        self.native.setStyleSheet(f"color: {colour};" if colour else "")
        if not text or self.native.parent() is not None:  # without a parent it would open as a window
            self.native.setVisible(bool(text))


class Choice(ComboBox):
    """A drop-down list whose long entries do not widen the dock."""

    def __init__(self, choices: Sequence[Any] = (), **options: Any) -> None:
        self._offered = list(choices)
        super().__init__(choices=lambda _: self._offered, **options)
        self.native.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.native.setMinimumContentsLength(6)
        self.native.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
        self.native.currentIndexChanged.connect(self._announce_none)

    def _announce_none(self) -> None:
        if self.value is None:  # the one value for which magicgui stays silent
            self.changed.emit(None)

    def offer(self, choices: Sequence[tuple[str, Any]]) -> None:
        """Change the entries, and stay on the chosen value even if its title has changed."""
        if list(choices) == self._offered:
            return
        chosen, self._offered = self.value, list(choices)
        with self.changed.blocked():
            self.native.clear()
            self.reset_choices()
            if chosen in self.choices:
                self.value = chosen
        if self.value != chosen:
            self.changed.emit(self.value)


class LayerChoice(Choice):
    """The viewer's layers that pass a test. With `nothing`, that is the title of a first, empty entry."""

    def __init__(self, accepts: Callable[[Layer], bool], nothing: str = "", **options: Any) -> None:
        self._accepts, self._nothing = accepts, [(nothing, None)] if nothing else []
        super().__init__(self._nothing, **options)

    def refresh(self, viewer: ViewerModel) -> None:
        self.offer([*self._nothing, *[(one.name, one) for one in viewer.layers if self._accepts(one)]])


def field_docs(values: type) -> dict[str, str]:
    """The description of each attribute in a class's numpydoc docstring, to serve as its tooltip."""
    entries = re.findall(r"^(\w+) : .*\n((?: {4}.*\n?)+)", inspect.getdoc(values) or "", re.MULTILINE)
    return {name: " ".join(text.split()) for name, text in entries}
