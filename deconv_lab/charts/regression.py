"""An outcome's regression on the true values, beside the naive one on the readings."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from deconv_lab.charts.axis import Axis
from deconv_lab.charts.covariates import per, signed, terms_in_words, with_interval, withheld
from deconv_lab.charts.marks import Area, Chart, Dot, Line, View, upright
from deconv_lab.charts.scene import Focus, Scene

if TYPE_CHECKING:
    from deconv_lab.results.fit import Fit
    from deconv_lab.results.regression import Regression

_CHANGES = {
    "linear": "the mean of {} changes",
    "logistic": "the log odds of {} change",
    "poisson": "the log of the mean of {} changes",
}


def regression_view(scene: Scene, focus: Focus) -> View:
    regression = scene.fit.regression
    assert regression is not None
    interval, table = f"{regression.level:.0%} interval", regression.table.iloc[1:]
    terms, d = terms_in_words(scene.fit), scene.fit.dimension
    others = [(terms[name], row) for name, row in table.iloc[d:].iterrows()]
    findings = (
        *slopes(scene.fit),
        *(_sentence(regression, opening, 1, row) for opening, row in others if opening),
        *withheld([opening for opening, _ in others], "the regression's table"),
        regression.description,
    )
    if d == 1:
        caption = (
            "Noise flattens a slope: blue is the regression on the true values, orange that on the readings, and green "
            "shows whether the true values call for a bend."
        )
        charts = [scene.keep("regression", lambda: _curves(scene, regression, interval))]
    else:
        caption = "Each chart is one coefficient: blue on the true values, orange on the readings."
        charts = [_coefficient(*_step(scene.fit, j), table.iloc[j], interval) for j in focus.columns]
    return View("regression", "Regression", caption, tuple(charts), findings)


def slopes(fit: "Fit") -> list[str]:
    """The effect of each column's true value, in a sentence."""
    if fit.regression is None:
        return []
    return [_sentence(fit.regression, *_step(fit, j), fit.regression.table.iloc[1 + j]) for j in range(fit.dimension)]


def _step(fit: "Fit", j: int) -> tuple[str, float]:
    """The rise that a column's effect is given for, in words and as a number: one unit, unless that is off scale."""
    spread = float(np.ptp(fit.observed.marginal([j]).ppf([0.25, 0.75])))
    step = 10.0 ** math.floor(math.log10(spread)) if spread >= 100 or 0 < spread < 0.1 else 1
    return per(f"true {fit.names[j]}", fit.units[j], step), step


def _sentence(regression: "Regression", opening: str, step: float, row: Any) -> str:
    changes = _CHANGES[regression.response.family].format(regression.response.name)
    naive = signed(step * row.naive, step * (row.high - row.low))
    return f"{opening}, {changes} by {with_interval(row, step)}; the raw data say {naive}."


def _curves(scene: Scene, regression: "Regression", interval: str) -> Chart:
    """Over the central 98% of the true values, beyond which the curve rests on next to no rows."""
    axis = scene.axis(0)
    first, last = np.clip(scene.fit.ppf([0.01, 0.99]), axis.low, axis.high)
    x = np.linspace(first, last, 81)
    curve, low, high = regression.curve_interval(x, regression.level)
    line, naive = regression.line(x), regression.line(x, naive=True)
    marks = (
        Area(x, low, high, "green", f"Its {interval}", 0.15),
        Line(x, curve, "green", "With no straight line assumed", width=1.5),
        Line(x, naive, "orange", "Raw data (naive)"),
        Line(x, line, "blue", "Corrected", width=2.5),
    )
    # The band may flare at its ends, which would flatten the lines.
    reach = 2 * np.median(high - low)
    ends = np.maximum(low, curve - reach), np.minimum(high, curve + reach)
    up = Axis.around(f"Mean of {regression.response.name}", *ends, line, naive)
    return Chart(Axis(axis.label, first, last) if first < last else axis, up, marks)


def _coefficient(label: str, step: float, row: Any, interval: str) -> Chart:
    estimate, low, high, naive = step * row
    up = Axis("Coefficient", -1, 2, style="bare")
    marks = (
        upright(0, up),
        Line(np.array([low, high]), np.ones(2), "blue", interval, width=1.5),
        Dot(naive, 0, "orange", "Raw data (naive)"),
        Dot(estimate, 1, "blue", "Corrected"),
    )
    return Chart(Axis.around(label, [0, low, high, naive]), up, marks)
