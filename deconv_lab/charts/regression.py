"""An outcome's regression on the true values, beside the naive one on the readings."""

from typing import TYPE_CHECKING

import numpy as np

from deconv_lab.charts.axis import Axis, number
from deconv_lab.charts.marks import Area, Chart, Dot, Line, View, upright
from deconv_lab.charts.scene import Focus, Scene

if TYPE_CHECKING:
    from deconv_lab.results.regression import Regression


def regression_view(scene: Scene, focus: Focus) -> View:
    regression = scene.fit.regression
    assert regression is not None
    interval, table = f"{regression.level:.0%} interval", regression.table.iloc[1:]
    findings = [
        f"{name}: {number(row.estimate)} ({number(row.low)} to {number(row.high)}) for each unit; "
        f"the readings say {number(row.naive)}."
        for name, row in table.iterrows()
    ]
    if scene.fit.dimension == 1:
        caption = "Noise flattens a slope: blue is the regression on the true values, orange that on the readings."
        charts = [scene.keep("regression", lambda: _curves(scene, regression, interval))]
    else:
        caption = "Each chart is one coefficient: blue on the true values, orange on the readings."
        charts = [_coefficient(scene.fit.labels[j], *table.iloc[j], interval) for j in focus.columns]  # type: ignore[call-arg]
    return View("regression", "Regression", caption, tuple(charts), (regression.description, *findings))


def _curves(scene: Scene, regression: "Regression", interval: str) -> Chart:
    """Over the central 98% of the true values, beyond which the curve rests on next to no rows."""
    axis = scene.axis(0)
    first, last = np.clip(scene.fit.ppf([0.01, 0.99]), axis.low, axis.high)
    x = np.linspace(first, last, 81)
    curve, low, high = regression.curve_interval(x, regression.level)
    line, naive = regression.line(x), regression.line(x, naive=True)
    marks = (
        Area(x, low, high, "green", interval, 0.15),
        Line(x, curve, "green", "With no straight line assumed", width=1.5),
        Line(x, naive, "orange", "Naive"),
        Line(x, line, "blue", "Corrected", width=2.5),
    )
    return Chart(axis, Axis.around(f"Mean of {regression.response.name}", curve, line, naive), marks)


def _coefficient(name: str, estimate: float, low: float, high: float, naive: float, interval: str) -> Chart:
    up = Axis("Coefficient", -1, 2, style="bare")
    marks = (
        upright(0, up),
        Line(np.array([low, high]), np.ones(2), "blue", interval, width=1.5),
        Dot(naive, 0, "orange", "Naive"),
        Dot(estimate, 1, "blue", "Corrected"),
    )
    return Chart(Axis.around(f"For each unit of {name}", [0, low, high, naive]), up, marks)
