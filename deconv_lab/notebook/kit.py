"""Widgets that are made together and closed together: closing a box closes none of its children."""

from collections.abc import Callable
from importlib.resources import files
from typing import Any

import ipywidgets as widgets

from deconv_lab.charts.palette import COLOURS


class Kit:
    """Makes and remembers widgets. Their looks come from classes in panel.css, so that one Layout serves them all."""

    def __init__(self) -> None:
        self._layout = widgets.Layout()
        self._made: list[widgets.Widget] = [self._layout]
        self._quiet = False

    def make(self, kind: type, classes: str = "", **traits: Any) -> Any:
        if issubclass(kind, widgets.DOMWidget):
            traits |= {"layout": self._layout, "_dom_classes": tuple(f"dl-{name}" for name in classes.split())}
        widget = kind(**traits)
        if widget.has_trait("style"):
            self._made.append(widget.style)
        self._made.append(widget)
        return widget

    def box(self, classes: str, *children: widgets.Widget) -> widgets.Box:
        return self.make(widgets.Box, classes, children=children)

    def text(self, classes: str) -> widgets.HTML:
        return self.make(widgets.HTML, f"text {classes}")

    def root(self, classes: str, *children: widgets.Widget, css: str = "") -> widgets.Box:
        """The outermost box, which carries the style sheet."""
        light, dark = ("".join(f"--dl-{name}:{pair[k]};" for name, pair in COLOURS.items()) for k in (0, 1))
        css += f'.dl-root{{{light}}} :is([data-jp-theme-light="false"], .vscode-dark) .dl-root{{{dark}}}'
        css += files(__package__).joinpath("panel.css").read_text(encoding="utf-8")
        return self.box(f"root {classes}", self.make(widgets.HTML, "hidden", value=f"<style>{css}</style>"), *children)

    def control(self, kind: type, classes: str, changed: Callable[[Any], None], **traits: Any) -> Any:
        """A widget that calls `changed` with each value that the user gives it."""
        widget = self.make(kind, classes, **traits)
        widget.observe(lambda change: None if self._quiet else changed(change["new"]), "value")
        return widget

    def button(self, classes: str, clicked: Callable[[], None], text: str, tooltip: str) -> widgets.Button:
        button = self.make(widgets.Button, classes, description=text, tooltip=tooltip)
        button.on_click(lambda _: clicked())
        return button

    def set(self, widget: widgets.Widget, **traits: Any) -> None:
        """Change a control, in the order given, without it counting as the user's doing."""
        self._quiet = True
        try:
            with widget.hold_sync():
                for name, value in traits.items():
                    setattr(widget, name, value)
        finally:
            self._quiet = False

    def close(self) -> None:
        while self._made:
            self._made.pop().close()


def flag(widget: widgets.DOMWidget, name: str, on: bool) -> None:
    """Give a widget one of panel.css's classes, or take it away."""
    if on != (f"dl-{name}" in widget._dom_classes):
        (widget.add_class if on else widget.remove_class)(f"dl-{name}")


def reveal(widget: widgets.DOMWidget, shown: bool) -> None:
    flag(widget, "hidden", not shown)
