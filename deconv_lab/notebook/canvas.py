"""One chart drawn by bqplot.

Everything is sent in fractions of the axes, so the scales never change, a large offset in the data costs no
precision, and a redraw sends only the marks that moved.
"""

import io
import math
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from html import escape
from typing import Any

import bqplot
import ipywidgets as widgets
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from deconv_lab._types import Array
from deconv_lab.charts.axis import Axis
from deconv_lab.charts.marks import Area, Chart, Dot, Line, Map, Mark, Points
from deconv_lab.charts.palette import RAMPS
from deconv_lab.notebook.kit import Kit, flag

Picks = dict[tuple[str, int], float]  # The value picked for each `Axis.sets`.
SPAN = 10_000  # The length of both scales. Ticks stand at whole numbers, which Python and JavaScript write alike.


def colour(name: str) -> str:
    return f"var(--dl-{name})"


@dataclass(frozen=True)
class Gestures:
    """Who is told of a click or a drag, of a box, and of the reason why a click does nothing."""

    picked: Callable[[Picks], None]
    boxed: Callable[[Array | None], None] = lambda box: None
    refused: Callable[[str], None] = lambda why: None


class Canvas:
    """A figure that can show any chart. Marks are kept and used again, so their number stays bounded."""

    def __init__(self, kit: Kit, room: int, gestures: Gestures) -> None:
        """`room` is the width in pixels for the y axis' ticks. It is fixed, since bqplot reads its margins once."""
        self._kit, self._gestures = kit, gestures
        self._scales = {name: kit.make(bqplot.LinearScale, min=0, max=SPAN, allow_padding=False) for name in "xy"}
        self._axes = [
            kit.make(bqplot.Axis, scale=self._scales["x"], side="bottom"),
            kit.make(bqplot.Axis, scale=self._scales["y"], side="left"),
        ]
        self._pool: dict[tuple[Any, ...], Any] = {}
        self._used: Counter[tuple[Any, ...]] = Counter()
        self._pictures: list[widgets.Image] = []
        self._selector: bqplot.interacts.BrushSelector | None = None
        self._dragging = self._placing = False
        self._heading = kit.text("heading")
        self._labels = (kit.text("x-label"), kit.text("y-label"))  # In HTML, where a long name wraps.
        self.figure = kit.make(
            bqplot.Figure,
            axes=self._axes,
            scale_x=self._scales["x"],
            scale_y=self._scales["y"],
            fig_margin={"top": 10, "right": 18, "bottom": 24, "left": room},
            padding_y=0,
            display_toolbar=False,
        )
        self.widget = kit.box("chart", self._heading, self.figure, *self._labels)

    @property
    def held(self) -> bool:
        """Whether the pointer is dragging the grip or a box."""
        return self._dragging or (self._selector is not None and self._selector.brushing)

    def draw(self, chart: Chart, ticks: tuple[int, int], current: bool) -> None:
        """Show `chart`, with at most about `ticks` labels along x and along y."""
        self.chart = chart
        self._used.clear()
        marks = [drawn for mark in chart.marks for drawn in self._draw_mark(mark)]
        if chart.x.sets or chart.y.sets:
            marks.append(self._click_sheet())
        if chart.handle is not None:
            marks.append(self._grip(chart.handle, current))
        for widget, name, axis, most in zip(self._axes, self._labels, (chart.x, chart.y), ticks):
            name.value = escape(axis.label)
            labels = {round(float(axis.fraction(value)) * SPAN): text for value, text in axis.ticks(most).items()}
            grid = "solid" if labels and chart.map is None else "none"
            _set_ticks(widget, labels or {0: ""}, grid)  # With no ticks at all, bqplot would choose its own.
        if not self.held:  # A new list of marks rebuilds them all, the one in the user's hand too.
            _update(self.figure, marks=marks, interaction=self._brush(current) if chart.brush else None)
        flag(self.widget, "clickable", bool(chart.x.sets or chart.y.sets))
        title = f"<b>{escape(chart.title)}</b>" if chart.title else ""
        self._heading.value = title + (_colour_bar(chart.map) if chart.map else "")

    def _mark(self, kind: type, looks: dict[str, Any], ready: Callable[[Any], None] | None = None, **data: Any) -> Any:
        """The next unused mark with these looks, made if need be, and given `data`."""
        style = (kind, repr(looks))
        key = (*style, self._used[style])
        self._used[style] += 1
        if key in self._pool:
            _update(self._pool[key], **data)
        else:
            self._pool[key] = self._kit.make(kind, scales=self._scales, enable_hover=False, **looks, **data)
            if ready is not None:
                ready(self._pool[key])
        return self._pool[key]

    def _place(self, x: ArrayLike, y: ArrayLike) -> dict[str, Any]:
        """Points on the scales. Far ones are drawn in, since browsers drop paths with huge coordinates."""
        fractions = {"x": self.chart.x.fraction(x), "y": self.chart.y.fraction(y)}
        return {name: (np.clip(f, -50, 50) * SPAN).round(1) for name, f in fractions.items()}

    def _draw_mark(self, mark: Mark) -> list[Any]:
        if isinstance(mark, Map):
            return [self._draw_map(mark)]
        colours = [colour(mark.colour)]
        if isinstance(mark, Dot):
            return self._draw_dot(mark, colours)
        looks: dict[str, Any]
        if isinstance(mark, Points):
            looks = {"colors": colours, "default_size": int(80 * mark.size)}
            return [self._mark(bqplot.Scatter, looks, **self._place(mark.x, mark.y))]
        if isinstance(mark, Line):
            looks, x, y = {"colors": colours, "line_style": mark.dash, "stroke_width": mark.width}, mark.x, mark.y
        else:
            looks = {"fill": "inside", "fill_colors": colours, "fill_opacities": [mark.opacity], "stroke_width": 0}
            x, y = _outline(mark)
        end = np.flatnonzero(np.isfinite(x + y)).max(initial=-1) + 1  # bqplot logs an error if a curve ends in NaN.
        x, y = x[:end], y[:end]
        if len(x) < 2:  # bqplot needs two points; these lie out of sight.
            return [self._mark(bqplot.Lines, looks, x=np.full(2, -SPAN, float), y=np.full(2, -SPAN, float))]
        return [self._mark(bqplot.Lines, looks, **self._place(x, y))]

    def _draw_dot(self, dot: Dot, colours: list[str]) -> list[Any]:
        place = self._place([dot.x], [dot.y])
        edge = colour("black") if dot.colour == "white" else "var(--dl-page)"
        marks = [
            self._mark(bqplot.Scatter, {"colors": colours, "stroke": edge, "default_size": int(80 * dot.size)}, **place)
        ]
        if dot.text:
            left, rise = self.chart.text_offset(dot)
            side = {"align": "end" if left else "start", "x_offset": -8 if left else 8, "y_offset": 1 - rise}
            looks = {"colors": colours, "default_size": 13, "apply_clip": False}
            text = dot.text if self.chart.holds(dot) else " "
            marks.append(self._mark(bqplot.Label, looks, None, text=np.array([text]), **place, **side))
        return marks

    def _draw_map(self, mark: Map) -> Any:
        """A map is repainted only when given another Image widget, so two take turns."""
        png = _png(mark.pixels())
        if not self._pictures:
            self._pictures = [self._kit.make(widgets.Image, value=png) for _ in range(2)]
        elif png != self._pictures[0].value:
            self._pictures.reverse()
            self._pictures[0].value = png
        whole = {"x": [0, SPAN], "y": [0, SPAN]}
        return self._mark(bqplot.Image, whole, image=self._pictures[0], pixelated=not mark.smooth)

    def _click_sheet(self) -> Any:
        """A clear image over the chart: the one mark that reports where it was clicked."""
        if ("sheet",) not in self._pool:
            clear = self._kit.make(widgets.Image, value=_png(np.zeros((1, 1, 4), np.uint8)))
            sheet = self._kit.make(bqplot.Image, image=clear, scales=self._scales, x=[0, SPAN], y=[0, SPAN])
            sheet.on_element_click(lambda _, event: self._pick(event["data"]["click_x"], event["data"]["click_y"]))
            self._pool["sheet",] = sheet
        return self._pool["sheet",]

    def _grip(self, at: float, current: bool) -> Any:
        def dragged(_: Any, event: dict[str, Any]) -> None:
            self._dragging = event["event"] == "drag"
            self._pick(event["point"]["x"], None)

        def ready(grip: Any) -> None:
            grip.on_drag(dragged)
            grip.on_drag_end(dragged)

        looks = {"colors": [colour("ink")], "stroke": "var(--dl-page)", "marker": "diamond", "default_size": 130}
        looks |= {"enable_move": True, "restrict_x": True, "drag_size": 1.5, "apply_clip": False, "y": [SPAN]}
        # While the grip is held it follows the pointer, which may be ahead of this chart.
        place = {"x": np.clip(self._place([at], [self.chart.y.high])["x"], 0, SPAN)}
        follows = (self._dragging or not current) and (bqplot.Scatter, repr(looks), 0) in self._pool
        return self._mark(bqplot.Scatter, looks, ready, **({} if follows else place))

    def _pick(self, x: float, y: float | None) -> None:
        chart = self.chart
        if y is not None and chart.map and chart.map.why_blank and chart.map.is_blank(x / SPAN, y / SPAN):
            self._gestures.refused(chart.map.why_blank)
            return
        along = ((chart.x, x), (chart.y, y))
        self._gestures.picked({axis.sets: axis.pick(at / SPAN) for axis, at in along if axis.sets and at is not None})

    def _brush(self, current: bool) -> Any:
        """The tool that drags out a box. It holds the chart's own box, which can then be moved or resized."""
        if self._selector is None:
            scales = {"x_scale": self._scales["x"], "y_scale": self._scales["y"]}
            self._selector = self._kit.make(bqplot.interacts.BrushSelector, **scales)
            self._selector.observe(self._brushed, ["selected_x", "selected_y", "brushing"])
        if current:
            sides = {"x": None, "y": None} if self.chart.box is None else self._place(*self.chart.box.T)
            self._placing = True
            try:
                _update(self._selector, selected_x=sides["x"], selected_y=sides["y"])
            finally:
                self._placing = False
        return self._selector

    def _brushed(self, change: dict[str, Any]) -> None:
        if self._placing or (change["name"] == "brushing" and change["new"]):
            return
        sides, box = (change["owner"].selected_x, change["owner"].selected_y), None
        if all(side is not None and len(side) == 2 for side in sides):
            axes = (self.chart.x, self.chart.y)
            box = np.array([sorted(axis.pick(at / SPAN) for at in side) for axis, side in zip(axes, sides)]).T
        self._gestures.boxed(box if box is not None and (box[0] < box[1]).all() else None)


def room_for(labels: Iterable[str]) -> int:
    """The pixels that tick labels need, in steps so wide that one more digit seldom matters."""
    longest = max(map(len, labels), default=0)
    return 14 if not longest else 48 if longest <= 6 else 10 + 20 * math.ceil(longest / 3)


def _update(widget: widgets.Widget, **traits: Any) -> None:
    """Send the traits that differ, in one message."""
    with widget.hold_sync():
        for name, value in traits.items():
            old = getattr(widget, name)
            if isinstance(value, np.ndarray):
                same = old is not None and np.array_equal(old, value, equal_nan=value.dtype.kind == "f")
            else:
                same = old is None if value is None else old == value
            if not same:
                setattr(widget, name, value)


def _set_ticks(axis: bqplot.Axis, labels: dict[int, str], grid: str) -> None:
    """The labels go first, in a message of their own: bqplot writes new ticks with the labels that it has by then."""
    places = [] if axis.tick_values is None else axis.tick_values.tolist()
    _update(axis, tick_labels={at: axis.tick_labels[at] for at in places} | labels)
    _update(axis, tick_values=np.array(list(labels)), grid_lines=grid)


def _outline(area: Area) -> tuple[Array, Array]:
    return np.concatenate([area.x, area.x[::-1]]), np.concatenate([area.low, area.high[::-1]])


def _png(pixels: Array) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, format="png", compress_level=1)
    return buffer.getvalue()


def _colour_bar(mark: Map) -> str:
    scale: Axis = mark.scale
    stops = ",".join(f"#{bytes(rgba).hex()}" for rgba in RAMPS[mark.ramp][::17])
    ticks = "".join(
        f'<i style="left:{float(scale.fraction(value)):.1%}">{escape(text)}</i>'
        for value, text in scale.ticks(4).items()
    )
    ramp = f'<span class="dl-ramp" style="background:linear-gradient(to right,{stops})">{ticks}</span>'
    return f'<span class="dl-bar"><span>{escape(scale.label)}</span>{ramp}</span>'
