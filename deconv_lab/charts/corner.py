"""A corner plot: every pair of several columns, corrected and raw, with each column's own density on the diagonal."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from deconv_lab.charts.axis import Axis
from deconv_lab.charts.distribution import CELLS, blurred_readings, density_axis, histogram, rings
from deconv_lab.charts.marks import Chart, Line, View
from deconv_lab.charts.scene import POINTS, Focus, Scene
from deconv_lab.results.disclosure import FEWEST
from deconv_lab.results.wording import multiple_of, round_step

MOST_COLUMNS = 5
_TALLEST = 3  # A spike is cut off at this multiple of the raw data's peak.
_TAIL = 0.02  # The share at each end that an axis may leave out,
_ZOOM = 2.5  # if the rest is then drawn this many times as large.


def corner_view(scene: Scene, focus: Focus) -> View:
    d, columns = scene.fit.dimension, shown(scene, focus)
    charts = []
    for row, j in enumerate(columns):
        for i in columns[: row + 1]:
            chart = scene.keep(
                ("corner", i, j), partial(_diagonal, scene, j) if i == j else partial(_pair, scene, i, j)
            )
            x, y = chart.x if j == columns[-1] else _bare(chart.x), chart.y if i == columns[0] else _bare(chart.y)
            charts.append(replace(chart, x=x, y=y))
    caption = (
        "Rings hold 50% and 90% of each pair's values, r is its correlation, and the diagonal has each column alone: "
        "blue with the noise taken out, orange as measured."
    )
    findings = [f"It shows {len(columns)} of the {d} columns."] * (len(columns) < d)
    if cut := [scene.fit.names[j] for j in columns if _bulk(scene, j)]:
        findings.append(f"A long tail runs beyond the axis of {', '.join(cut)}; r counts it too.")
    return View("pairs", "Pairs", caption, tuple(charts), tuple(findings), triangle=len(columns))


def shown(scene: Scene, focus: Focus) -> list[int]:
    """The columns of the plot: those in focus, and the next ones."""
    d = scene.fit.dimension
    after = [(focus.columns[-1] + step) % d for step in range(1, d)]
    return sorted(list(dict.fromkeys([*focus.columns, *after]))[:MOST_COLUMNS])


def _bulk(scene: Scene, j: int) -> Axis | None:
    """A shorter axis with round ends, for a column whose tails would squeeze its rings into a line."""
    axis, tail = scene.axis(j), min(max(_TAIL, FEWEST / scene.fit.n), 0.5)
    low, high = scene.part(j).observed.ppf([tail, 1 - tail])
    if tail > 2 * _TAIL or not 0.01 < (high - low) / (axis.high - axis.low) < 1 / _ZOOM:
        return None
    step = round_step((high - low) / 10)
    low, high = multiple_of(step, math.floor(low / step)), multiple_of(step, math.ceil(high / step))
    return replace(axis, low=max(low, axis.low), high=min(high, axis.high))


def _bare(axis: Axis) -> Axis:
    return replace(axis, label="", style="bare")


def _diagonal(scene: Scene, j: int) -> Chart:
    axis, (fill, outline) = _bulk(scene, j) or scene.axis(j), histogram(scene, j, label="")
    x = axis.points(POINTS)
    curve = Line(x, scene.for_density.part(j).pdf(x), "blue")
    height = density_axis(outline.y.max() * np.clip(curve.y.max() / outline.y.max(), 1, _TALLEST))
    return Chart(axis, height, (fill, outline, curve), scene.fit.names[j])


def _pair(scene: Scene, i: int, j: int) -> Chart:
    fit, axes = scene.part(i, j), [_bulk(scene, k) or scene.axis(k) for k in (i, j)]
    grid = [axis.centres(CELLS) for axis in axes]
    table = scene.for_density.part(i, j).distribution.cdf_grid([axis.points(CELLS + 1) for axis in axes])
    shares = np.diff(np.diff(table, axis=0))
    marks = (
        Line(*rings(grid, blurred_readings(scene, (i, j), axes), shares.sum()), "orange", "Raw data", width=1.25),
        Line(*rings(grid, shares, shares.sum()), "blue", "Corrected"),
    )
    corrected, raw = (cov[0, 1] / np.sqrt(cov[0, 0] * cov[1, 1]) for cov in (fit.cov(), fit.observed.cov()))
    return Chart(axes[0], axes[1], marks, f"r {corrected:.2f}, raw {raw:.2f}".replace("-", "−"))
