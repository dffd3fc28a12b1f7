"""Percentiles of the true values against each covariate."""

from typing import TYPE_CHECKING

import numpy as np

from deconv_lab._types import Array
from deconv_lab.charts.axis import Axis, number
from deconv_lab.charts.marks import Area, Chart, Line, Mark, View
from deconv_lab.charts.scene import Focus, Scene
from deconv_lab.results.disclosure import FEWEST

if TYPE_CHECKING:
    from deconv_lab.data.covariates import Covariate
    from deconv_lab.results.fit import Fit

_SHOWN, _POINTS, _LEVELS = 4, 25, 12  # Covariates; values along a number; levels of a category.
_PERCENTILES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])


def covariates_view(scene: Scene, focus: Focus) -> View:
    j = focus.columns[0]
    fit, label = scene.part(j), scene.axis(j).label
    charts = scene.keep(
        ("covariates", j), lambda: [_chart(fit, each, label) for each in [*fit.covariates.values()][:_SHOWN]]
    )
    findings = [
        f"{term}: the mean changes by {number(row.estimate)} ({number(row.low)} to {number(row.high)}) {unit}."
        for (term, row), unit in zip(fit.effects.iterrows(), _units(fit))
        if unit
    ]
    caption = "The corrected distribution at each value of a covariate. The effects below hold the others fixed."
    return View("covariates", "Covariates", caption, tuple(charts), tuple(findings))


def _units(fit: "Fit") -> list[str]:
    """What each row of `effects` is measured against; nothing where it rests on so few rows as to show them."""
    units = {}
    for each in fit.covariates.values():
        values = each.values[~np.isnan(each.values)]
        if each.levels is None:
            units[each.name] = "for each unit" * bool(
                len(values) - np.unique(values, return_counts=True)[1].max() >= FEWEST
            )
        else:
            counts = np.bincount(values.astype(int), minlength=len(each.levels))
            for level, count in zip(each.levels[1:], counts[1:]):
                units[f"{each.name}: {level}"] = f"from {each.levels[0]}" * bool(min(count, counts[0]) >= FEWEST)
    return [units[term] for term in fit.effects.index]


def _chart(fit: "Fit", covariate: "Covariate", label: str) -> Chart:
    """Only values that several rows have, or lie beyond, are drawn."""
    values = np.sort(covariate.values[~np.isnan(covariate.values)])
    distinct, counts = np.unique(values, return_counts=True)
    if covariate.levels is None and len(distinct) > 2:
        skip = min(max(FEWEST - 1, len(values) // 100), (len(values) - 1) // 4)
        low, high = values[[skip, -1 - skip]]
        across = Axis(covariate.name, *((low, high) if low < high else distinct[[0, -1]]))
        x = across.points(_POINTS)
        marks = _marks(x, np.array([fit.given(**{covariate.name: at}).ppf(_PERCENTILES) for at in x]))
    else:
        codes = np.sort(
            distinct[np.argsort(-counts, kind="stable")[: min(_LEVELS, np.count_nonzero(counts >= FEWEST))]]
        )
        labels = [code if covariate.levels is None else covariate.levels[int(code)] for code in codes.tolist()]
        names = {
            float(k): f"{label:g}" if covariate.levels is None else str(label)[:14] for k, label in enumerate(labels)
        }
        across, marks = Axis(covariate.name, -0.6, max(len(labels), 1) - 0.4, named=names), []
        for k, level in enumerate(labels):
            marks += _marks(
                k + np.array([-0.3, 0.3]), np.tile(fit.given(**{covariate.name: level}).ppf(_PERCENTILES), (2, 1))
            )
    ends = [end for mark in marks if isinstance(mark, Area) for end in (mark.low, mark.high)]
    return Chart(across, Axis.around(label, *ends or [fit.ppf(_PERCENTILES)]), tuple(marks))


def _marks(x: Array, percentiles: Array) -> list[Mark]:
    lowest, low, median, high, highest = percentiles.T
    return [
        Area(x, lowest, highest, "sky", "5th to 95th percentile", 0.35),
        Area(x, low, high, "blue", "Middle half", 0.3),
        Line(x, median, "blue", "Median", width=2.5),
    ]
