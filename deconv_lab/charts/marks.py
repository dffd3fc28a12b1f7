"""The parts of a picture, as plain data in the user's units. Colours are names from `palette.COLOURS`."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from deconv_lab._types import Array
from deconv_lab.charts.axis import Axis
from deconv_lab.charts.palette import RAMPS

NOTHING = np.empty(0)  # The data of a mark that is still to come, which holds its place in the legend.
_LINE = 14  # The height of a line of text, in pixels.


@dataclass(frozen=True, eq=False)
class Line:
    """A curve, broken at each NaN."""

    x: Array
    y: Array
    colour: str
    label: str = ""
    dash: Literal["solid", "dashed", "dotted"] = "solid"
    width: float = 2.0


@dataclass(frozen=True, eq=False)
class Area:
    """The shaded region between two curves."""

    x: Array
    low: Array
    high: Array
    colour: str
    label: str = ""
    opacity: float = 0.22


@dataclass(frozen=True, eq=False)
class Dot:
    """One point. Its `text` stands at one of its corners."""

    x: float
    y: float
    colour: str
    label: str = ""
    text: str = ""
    above: bool = True
    left: bool = True
    size: float = 1.0  # Its area, as a multiple of the usual.


@dataclass(frozen=True, eq=False)
class Points:
    """A dot for each of many rows. A report cannot draw these."""

    x: Array
    y: Array
    colour: str
    label: str = ""
    size: float = 0.6  # As for `Dot`.


@dataclass(frozen=True, eq=False)
class Map:
    """Equal cells that fill the chart, indexed [x, y] and coloured along `scale`. NaN is left blank."""

    values: Array
    scale: Axis
    ramp: str
    smooth: bool = True  # Whether the cells sample a continuous surface.
    why_blank: str = ""  # If given, a live panel answers a click on a blank cell with this alone.

    def is_blank(self, x: float, y: float) -> bool:
        """Whether the cell at these fractions of the axes is blank."""
        cell = tuple(int(np.clip(at * count, 0, count - 1)) for at, count in zip((x, y), self.values.shape))
        return bool(np.isnan(self.values[cell]))

    def pixels(self) -> Array:
        """The map as rows of 8-bit RGBA, top row first."""
        fractions = self.scale.fraction(self.values.T[::-1])
        pixels = RAMPS[self.ramp][np.rint(np.clip(np.nan_to_num(fractions), 0, 1) * 255).astype(int)]
        pixels[np.isnan(fractions)] = 0
        return pixels


Keyed: TypeAlias = Line | Area | Dot | Points  # The marks that may have a key in the legend.
Mark: TypeAlias = Keyed | Map


@dataclass(frozen=True, eq=False)
class Chart:
    """Marks on a pair of axes, the last on top."""

    x: Axis
    y: Axis
    marks: tuple[Mark, ...]
    title: str = ""
    handle: float | None = None  # In a live panel, where along x there is a grip to drag.
    brush: bool = False  # In a live panel, whether a box can be dragged out,
    box: Array | None = None  # and the lower and the upper corner of the one that there is.
    tall: bool = False  # Whether it needs twice the usual height.

    @property
    def map(self) -> Map | None:
        return next((mark for mark in self.marks if isinstance(mark, Map)), None)

    def holds(self, dot: Dot) -> bool:
        return bool(0 <= self.x.fraction(dot.x) <= 1 and 0 <= self.y.fraction(dot.y) <= 1)

    def text_offset(self, dot: Dot) -> tuple[bool, int]:
        """Whether a dot's text stands to its left, and how many pixels above it its middle is.

        Where an edge has put the texts of two close dots on one side, that of the outer dot stands a line further out.
        """
        left, up = corner = self._corner(dot)
        texts = [mark for mark in self.marks if isinstance(mark, Dot) and (mark.text or mark is dot)]
        rivals = [mark for mark in texts if self._corner(mark) == corner]
        inner = sorted(rivals, key=lambda mark: (mark.y, mark.above), reverse=not up)
        place = np.array([self.x.fraction(dot.x), self.y.fraction(dot.y)])
        lines = sum(
            bool((np.abs(place - [self.x.fraction(mark.x), self.y.fraction(mark.y)]) < 0.1).all())
            for mark in inner[: inner.index(dot)]
        )
        return left, (11 + _LINE * lines) * (1 if up else -1)

    def _corner(self, dot: Dot) -> tuple[bool, bool]:
        """Whether a dot's text stands to its left, and whether above it: as it asks, unless an edge is in the way."""
        x, y = float(self.x.fraction(dot.x)), float(self.y.fraction(dot.y))
        return x > (0.13 if dot.left else 0.87), y < (0.9 if dot.above else 0.12)


@dataclass(frozen=True, eq=False)
class View:
    """Charts that belong together.

    One or two stand in a row. Of three, the first is large and the others are stacked beside it. Four make a square.
    A `triangle` has one chart in its first row, two in the second, and so on.
    """

    name: str
    title: str
    caption: str  # One plain sentence on how to read it.
    charts: tuple[Chart, ...]
    findings: tuple[str, ...] = ()  # What it shows for this fit.
    hint: str = ""  # What can be done with it in a live panel.
    subject: str = ""  # Whose view it is, where that could be mistaken.
    triangle: int = 0  # Its number of rows.

    @property
    def legend(self) -> list[Keyed]:
        """One mark for each label in the charts, topmost first."""
        entries: dict[str, Keyed] = {}
        for chart in self.charts:
            for mark in reversed(chart.marks):
                if not isinstance(mark, Map) and mark.label:
                    entries.setdefault(mark.label, mark)
        return list(entries.values())

    def margin_ticks(self, index: int) -> list[str]:
        """The labels that a chart's left margin must have room for. In a triangle's first column they are all alike."""
        firsts = [row * (row + 1) // 2 for row in range(self.triangle)]
        alike = firsts if index in firsts else [index]
        return [text for k in alike for text in self.charts[k].y.ticks(self.most_ticks(k)[1]).values()]

    def most_ticks(self, index: int) -> tuple[int, int]:
        """How many ticks there is room for, along x and along y of one of the charts."""
        count = len(self.charts)
        if self.triangle:
            return 4 if self.triangle < 5 else 3, 4
        if count == 3:
            return (4, 4) if index else (6, 7)
        return {1: (9, 6), 2: (5, 6), 4: (5, 5)}[count]


def upright(x: float, axis: Axis, colour: str = "ink", label: str = "") -> Line:
    """A dashed line at `x`, the full height of `axis`."""
    return Line(np.array([x, x]), np.array([axis.low, axis.high]), colour, label, "dashed", 1)


def level(y: float, axis: Axis) -> Line:
    """A thin line at `y`, the full width of `axis`."""
    return Line(np.array([axis.low, axis.high]), np.array([y, y]), "muted", width=1)


def contours(x: Array, y: Array, table: Array, levels: Array) -> tuple[Array, Array]:
    """The contours of a table indexed [x, y], as one curve broken by NaN."""
    from contourpy import contour_generator

    generator = contour_generator(x, y, table.T, line_type="Separate")
    pieces = [
        np.vstack([np.asarray(piece), [np.nan, np.nan]]) for height in levels for piece in generator.lines(height)
    ]
    points = np.vstack([np.empty((0, 2)), *pieces])
    return points[:, 0], points[:, 1]
