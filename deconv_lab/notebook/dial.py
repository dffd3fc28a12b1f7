"""Sliders with a field to type in."""

import math
from collections.abc import Callable

import ipywidgets as widgets

from deconv_lab.charts.axis import Axis, significant
from deconv_lab.notebook.kit import Kit

NORMS = (1, 1.1, 1.2, 1.35, 1.5, 1.75, 2, 2.5, 3, 4, 5, 6, 8, 10, 12, 20, math.inf)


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
        self._kit.set(self.field, tooltip=tooltip)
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


class NormDial:
    """The index of an L_p norm, from 1 to infinity. The slider stops at `NORMS`, and the field takes any."""

    def __init__(
        self, kit: Kit, name: str, text: str, changed: Callable[[float], None], refused: Callable[[Exception], None]
    ) -> None:
        self._kit, self._changed, self._refused, self._value = kit, changed, refused, math.nan
        traits = {"max": len(NORMS) - 1, "readout": False, "description": text}
        self.slider = kit.control(widgets.IntSlider, "", lambda notch: changed(NORMS[notch]), **traits)
        self.field = kit.control(widgets.Text, "number", self._typed, continuous_update=False, tooltip=text)
        self.widget = kit.box(f"dial norm {name}", self.slider, self.field)

    def place(self, value: float) -> None:
        self._value = value
        self._kit.set(self.slider, value=min(range(len(NORMS)), key=lambda k: abs(1 / NORMS[k] - 1 / value)))
        self._kit.set(self.field, value="∞" if math.isinf(value) else f"{value:g}")

    def _typed(self, text: str) -> None:
        try:
            value = float(text.replace("∞", "inf"))
        except ValueError:
            value = math.nan
        if value >= 1:
            self._changed(value)
        else:
            self.place(self._value)
            self._refused(ValueError(f"A norm is a number of at least 1, or inf; got {text!r}."))
