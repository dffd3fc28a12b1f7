"""The geometry behind `assets/charts.html`, which draws views as SVG that fits any width.

Marks stretch with the page while text keeps its size. Unlike matplotlib, this neither reads nor sets any global state,
so a report can be written on a worker thread while the user goes on plotting.
"""

import base64
import io

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from deconv_lab._types import Array
from deconv_lab.charts.axis import Axis
from deconv_lab.charts.marks import Area, Chart, Line, Map
from deconv_lab.charts.palette import RAMPS

SIDE = 4000  # Of the square in which paths are drawn, in whole units.


def kind(mark: object) -> str:
    return type(mark).__name__.lower()


def across(axis: Axis, value: float) -> str:
    return f"{axis.fraction(value):.2%}"


def down(axis: Axis, value: float) -> str:
    return f"{1 - axis.fraction(value):.2%}"


def path(chart: Chart, mark: Line | Area) -> str:
    """The mark's outline, broken at each NaN."""
    x, *curves = _places(chart, mark.x, *([mark.y] if isinstance(mark, Line) else [mark.low, mark.high]))
    known = np.flatnonzero(np.isfinite([x, *curves]).all(axis=0))
    runs = []
    for run in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1):
        points = np.vstack([np.column_stack([x, y])[run][::way] for y, way in zip(curves, (1, -1))]).astype(int)
        if len(points) > 1:
            steps = " ".join(f"{right},{up}" for right, up in np.diff(points, axis=0).tolist())
            runs.append(f"M{points[0, 0]},{points[0, 1]}l{steps}")
    return "".join(runs)


def _places(chart: Chart, x: ArrayLike, *curves: ArrayLike) -> list[Array]:
    """Whole coordinates. What lies far off the chart is drawn in, so that the file holds no more than it shows."""
    fractions = [chart.x.fraction(x), *(1 - chart.y.fraction(y) for y in curves)]
    return [np.rint(SIDE * np.clip(each, -0.25, 1.25)) for each in fractions]


def picture(mark: Map) -> str:
    return _png(mark.pixels())


def colour_bar(mark: Map) -> str:
    return _png(RAMPS[mark.ramp][::-1, None])


def _png(pixels: Array) -> str:
    file = io.BytesIO()
    Image.fromarray(np.ascontiguousarray(pixels)).save(file, format="png")
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"
