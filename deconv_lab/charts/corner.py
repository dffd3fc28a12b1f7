"""A corner plot: every pair of several columns, corrected and raw, with each column's own density on the diagonal."""

from dataclasses import replace
from functools import partial

import numpy as np

from deconv_lab.charts.axis import Axis
from deconv_lab.charts.distribution import CELLS, blurred_readings, density_axis, histogram, rings
from deconv_lab.charts.marks import Chart, Line, View
from deconv_lab.charts.scene import Focus, Scene

MOST_COLUMNS = 5
_TALLEST = 3  # A spike is cut off at this multiple of the raw data's peak.


def corner_view(scene: Scene, focus: Focus) -> View:
    d = scene.fit.dimension
    after = [(focus.columns[-1] + step) % d for step in range(1, d)]
    columns = sorted(list(dict.fromkeys([*focus.columns, *after]))[:MOST_COLUMNS])
    charts = []
    for row, j in enumerate(columns):
        for i in columns[: row + 1]:
            chart = scene.keep(
                ("corner", i, j), partial(_diagonal, scene, j) if i == j else partial(_pair, scene, i, j)
            )
            x, y = chart.x if j == columns[-1] else _bare(chart.x), chart.y if i == columns[0] else _bare(chart.y)
            charts.append(replace(chart, x=x, y=y))
    caption = (
        "Each pair of columns has rings that hold 50% and 90% of its values, and its correlation r, and the diagonal "
        "has each column alone: blue with the noise taken out, orange as measured."
    )
    some = (f"It shows {len(columns)} of the {d} columns.",) if len(columns) < d else ()
    return View("pairs", "Pairs", caption, tuple(charts), some, triangle=len(columns))


def _bare(axis: Axis) -> Axis:
    return replace(axis, label="", style="bare")


def _diagonal(scene: Scene, j: int) -> Chart:
    x, (fill, outline) = scene.curve(j), histogram(scene, j, label="")
    curve = Line(x, scene.for_density.part(j).pdf(x), "blue")
    height = density_axis(outline.y.max() * np.clip(curve.y.max() / outline.y.max(), 1, _TALLEST))
    return Chart(scene.axis(j), height, (fill, outline, curve), scene.fit.names[j])


def _pair(scene: Scene, i: int, j: int) -> Chart:
    fit, grid = scene.part(i, j), [scene.axis(k).centres(CELLS) for k in (i, j)]
    table = scene.for_density.part(i, j).distribution.cdf_grid([scene.axis(k).points(CELLS + 1) for k in (i, j)])
    marks = (
        Line(*rings(grid, blurred_readings(scene, (i, j))), "orange", "Raw data", width=1.25),
        Line(*rings(grid, np.diff(np.diff(table, axis=0))), "blue", "Corrected"),
    )
    corrected, raw = (cov[0, 1] / np.sqrt(cov[0, 0] * cov[1, 1]) for cov in (fit.cov(), fit.observed.cov()))
    return Chart(scene.axis(i), scene.axis(j), marks, f"r {corrected:.2f}, raw {raw:.2f}".replace("-", "−"))
