"""Percentiles of the true values against each covariate."""

from dataclasses import replace
from string import ascii_uppercase
from typing import TYPE_CHECKING, Any

import numpy as np

from deconv_lab._types import Array
from deconv_lab.charts.axis import Axis, shortened
from deconv_lab.charts.distribution import point_mass_finding
from deconv_lab.charts.marks import Area, Chart, Line, Mark, View
from deconv_lab.charts.scene import Focus, Scene
from deconv_lab.results.disclosure import FEWEST
from deconv_lab.results.wording import figure

if TYPE_CHECKING:
    from deconv_lab.data.covariates import Covariate
    from deconv_lab.results.fit import Fit

_SHOWN, _POINTS, _LEVELS = 4, 25, 12  # Covariates; values along a number; levels of a category.
_PERCENTILES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
_LETTERS = 48  # That fit along the foot of a chart.
_ENDS = ("estimate", "low", "high")


def covariates_view(scene: Scene, focus: Focus) -> View:
    j = focus.columns[0]
    fit, terms = scene.part(j), terms_in_words(scene.part(j))
    charts = scene.keep(("covariates", j), lambda: _charts(fit, scene.axis(j).label))
    findings = [
        f"{terms[term]}, the mean of {fit.names[0]} changes by {with_interval(row, unit=fit.units[0])}."
        for term, row in fit.effects.iterrows()
        if terms[term]
    ]
    findings += withheld([terms[term] for term in fit.effects.index], "fit.effects")
    findings += [
        f"{each.name} is missing in {count:,} of the rows; the fit keeps such rows."
        for each in fit.covariates.values()
        if (count := int(np.isnan(each.values).sum()))
    ]
    findings += point_mass_finding(scene, j)
    if len(fit.covariates) > _SHOWN:
        findings.append(f"The charts show the first {_SHOWN} of the {len(fit.covariates)} covariates.")
    caption = "The shading is the spread of the true values at each value of a covariate, not a confidence band"
    caption += "; each effect below holds the other covariates fixed." if len(fit.covariates) > 1 else "."
    return View("covariates", "Covariates", caption, charts, tuple(findings))


def with_interval(row: Any, times: float = 1, unit: str = "") -> str:
    """A multiple of a table's `estimate`, `low` and `high`, with as many decimals as the interval calls for."""
    estimate, low, high = (signed(times * row[name], times * (row.high - row.low)) for name in _ENDS)
    return f"{estimate} {unit}".strip() + f" ({low} to {high})"


def signed(value: float, spread: float) -> str:
    """A change, to a tenth of `spread` or finer."""
    return "+" * bool(value > 0) + figure(value, 3 * spread).replace("-", "−")


def per(name: str, unit: str, step: float = 1) -> str:
    """The opening of a sentence on the effect of a number."""
    amount = unit or "unit" if step == 1 else f"{figure(step)} {unit or 'units'}"
    return f"For each extra {amount} of {name}"


def terms_in_words(fit: "Fit") -> dict[str, str]:
    """The opening of a sentence on each term's effect; nothing where it rests on so few rows as to show them."""
    words = {}
    for each in fit.covariates.values():
        values = each.values[~np.isnan(each.values)]
        if each.levels is None:
            rest = len(values) - np.unique(values, return_counts=True)[1].max()
            words[each.name] = per(each.name, str(each.unit or "")) * bool(rest >= FEWEST)
        else:
            counts = np.bincount(values.astype(int), minlength=len(each.levels))
            for level, count in zip(each.levels[1:], counts[1:]):
                text = f"Where {each.name} is {level} rather than {each.levels[0]}"
                words[f"{each.name}: {level}"] = text * bool(min(count, counts[0]) >= FEWEST)
    return words


def withheld(openings: list[str], table: str) -> list[str]:
    """A sentence on the terms that have no words, if there are any."""
    return [f"Effects that rest on fewer than {FEWEST} rows are left out; {table} has them."] * (not all(openings))


def _charts(fit: "Fit", label: str) -> tuple[Chart, ...]:
    """All on one scale, so that the covariates can be compared."""
    charts = [_chart(fit, each, label) for each in [*fit.covariates.values()][:_SHOWN]]
    up = Axis(label, min(chart.y.low for chart in charts), max(chart.y.high for chart in charts))
    return tuple(replace(chart, y=up) for chart in charts)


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
        texts = [f"{label:g}" if covariate.levels is None else str(label) for label in labels]
        across, marks = _levels(covariate.name, texts), []
        for k, level in enumerate(labels):
            marks += _marks(
                k + np.array([-0.3, 0.3]), np.tile(fit.given(**{covariate.name: level}).ppf(_PERCENTILES), (2, 1))
            )
    ends = [end for mark in marks if isinstance(mark, Area) for end in (mark.low, mark.high)]
    return Chart(across, Axis.around(label, *ends or [fit.ppf(_PERCENTILES)]), tuple(marks))


def _levels(name: str, texts: list[str]) -> Axis:
    """Levels whose names would run into each other are lettered, with a key in the axis' label."""
    if len(texts) * (max(map(len, texts), default=0) + 1) > _LETTERS:
        key = ", ".join(f"{letter}\xa0=\xa0{shortened(text, 24)}" for letter, text in zip(ascii_uppercase, texts))
        name, texts = f"{name}: {key}", list(ascii_uppercase[: len(texts)])
    return Axis(name, -0.6, max(len(texts), 1) - 0.4, named={float(k): text for k, text in enumerate(texts)})


def _marks(x: Array, percentiles: Array) -> list[Mark]:
    lowest, low, median, high, highest = percentiles.T
    return [
        Area(x, lowest, highest, "sky", "5th to 95th percentile", 0.35),
        Area(x, low, high, "blue", "Middle half", 0.3),
        Line(x, median, "blue", "Median", width=2.5),
    ]
