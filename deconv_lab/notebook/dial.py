"""A slider with a field to type in."""

from collections.abc import Callable

import ipywidgets as widgets

from deconv_lab.charts.axis import Axis, significant
from deconv_lab.notebook.kit import Kit


class Dial:
    """The slider counts whole notches along an axis.

    A float slider will not do: the browser rounds whatever value it is given to a step, and sends that back as if the
    user had chosen it.
    """

    def __init__(self, kit: Kit, name: str, notches: int, changed: Callable[[float], None]) -> None:
        self._kit, self._changed = kit, changed
        self._axis, self._value, self._subject = Axis("", 0, 1), float("nan"), ""
        self.slider = kit.control(widgets.IntSlider, "", self._slid, max=notches, readout=False)
        self.field = kit.control(widgets.FloatText, "number", self._typed)
        self.widget = kit.box(f"dial {name}", self.slider, self.field)

    def place(self, value: float, axis: Axis, tooltip: str) -> None:
        """Show a value. If it is the user's own, the slider stays as it is, since it may still be in their hand."""
        self._kit.set(self.slider, description=axis.label, tooltip=tooltip)
        if (value := significant(value)) != self._value or tooltip != self._subject:
            self._axis, self._value, self._subject = axis, value, tooltip
            self._kit.set(self.slider, value=round(float(axis.fraction(value)) * self.slider.max))
            self._kit.set(self.field, value=value)

    def _slid(self, notch: int) -> None:
        self._value = significant(float(self._axis.value(notch / self.slider.max)))
        self._kit.set(self.field, value=self._value)
        self._changed(self._value)

    def _typed(self, value: float) -> None:
        self._value = float("nan")
        self._changed(value)
