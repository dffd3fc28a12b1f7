"""Each row's reading beside its corrected value. This is the one view that shows single rows, so no report has it."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from deconv_lab._types import Array
from deconv_lab.charts.axis import Axis, shortened
from deconv_lab.charts.distribution import point_mass_finding
from deconv_lab.charts.marks import NOTHING, Chart, Line, Points, View, upright
from deconv_lab.charts.scene import Focus, Scene
from deconv_lab.results.headline import LEVEL
from deconv_lab.results.wording import figure

if TYPE_CHECKING:
    import pandas as pd

_FOREST = 40  # Rows, at the most, that each get a line.
_DRAWN = 1000  # Rows, at the most, in a scatter.
_BARS = 25  # Of those, how many show their interval.
_LABEL = 24  # Letters of a row's label.
_INTERVAL = f"{LEVEL:.0%} interval"


def rows_view(scene: Scene, focus: Focus) -> View:
    few, charts, findings = scene.fit.rows <= _FOREST, [], []
    for j in focus.columns:
        table = scene.keep(("rows", j), partial(_table, scene, j)) if few or focus.complete else None
        at = float(focus.threshold[j])
        charts.append(_forest(scene, j, table, at) if table is not None and few else _scatter(scene, j, table, at))
        findings += point_mass_finding(scene, j)
    if few:
        others = "what its covariates predict" if scene.fit.covariates else "the others"
        caption = f"Each line is one row: the noisier its reading, the further it is pulled towards {others}."
        if focus.complete:
            findings += [scene.keep(("moments", j), partial(_moments, scene, j)) for j in focus.columns]
        if table is not None and table.index.name is None and table.index.dtype.kind == "i":
            findings.append("Rows are named by the table's index: set_index gives them names of your own.")
    else:
        caption = "Each dot is one row: the further it lies from the diagonal, the more its reading was corrected."
        if scene.fit.rows > _DRAWN:
            findings.append(f"{_DRAWN:,} of the {scene.fit.rows:,} rows are drawn, evenly spread over their ranks.")
    findings.append("Corrected values come from the likelihood fit; fit.posterior() has them all as a table.")
    return View("rows", "Rows", caption, tuple(charts), tuple(findings), "This view is never part of a report.")


def _moments(scene: Scene, j: int) -> str:
    """What stands under a forest plot: the pooled mean, and the heterogeneity."""
    fit, texts = scene.part(j), []
    for name in ("mean", "std"):
        estimate, low, high = (figure(value, np.ptp(fit.limits[0]) / 8) for value in fit.interval(name, LEVEL))
        texts.append(f"{estimate} ({low} to {high})".replace("-", "−"))
    return f"The true values of {fit.labels[0]} have a mean of {texts[0]} and an sd of {texts[1]}."


def _table(scene: Scene, j: int) -> "pd.DataFrame":
    """The rows to draw, in the order of their readings."""
    fit = scene.part(j)
    table = fit.posterior(LEVEL).assign(reading=fit.readings().to_numpy()[:, 0])
    table = table.dropna(subset=["mean", "reading"]).sort_values("reading", kind="stable")
    return table.iloc[_spread(len(table), _DRAWN)]


def _spread(count: int, most: int) -> Array:
    """The middles of at most `most` equal runs of ranks."""
    return ((np.arange(size := min(count, most)) + 0.5) * count / size).astype(int)


def _forest(scene: Scene, j: int, table: "pd.DataFrame", at: float) -> Chart:
    reading, mean, lower, upper = (table[name].to_numpy() for name in ("reading", "mean", "lower", "upper"))
    y = np.arange(len(table), dtype=float)
    labels = [shortened(label, _LABEL) for label in table.index]
    up = Axis(str(table.index.name or "Row"), -0.7, len(table) - 0.1, named=dict(zip(y.tolist(), labels)))
    across = scene.axis(j, ("threshold", j))
    low, high = min(reading.min(), lower.min()), max(reading.max(), upper.max())
    margin = 0.03 * (high - low)
    across = replace(across, low=min(across.low, low - margin), high=max(across.high, high + margin))
    marks = (
        upright(at, up),
        Line(_segments(lower, upper), _segments(y, y), "blue", _INTERVAL, width=1.5),
        Points(reading, y, "orange", "Reading"),
        Points(mean, y, "blue", "Corrected"),
    )
    return Chart(across, up, marks, handle=at, tall=len(table) > _FOREST / 2)


def _scatter(scene: Scene, j: int, table: "pd.DataFrame | None", at: float) -> Chart:
    axis = scene.axis(j)
    reading, mean, lower, upper = (
        NOTHING if table is None else table[name].to_numpy() for name in ("reading", "mean", "lower", "upper")
    )
    some, ends = _spread(len(reading), _BARS), np.array([axis.low, axis.high])
    marks = (
        Line(ends, ends, "orange", "No correction", width=1.5),
        Line(ends, np.full(2, at), "ink", dash="dashed", width=1),
        upright(at, axis),
        Line(_segments(reading[some], reading[some]), _segments(lower[some], upper[some]), "sky", _INTERVAL),
        Points(reading, mean, "blue", "Corrected", size=0.15),
    )
    across = replace(axis, label=f"Reading: {axis.label}", sets=("threshold", j))
    return Chart(across, replace(axis, label="Corrected value"), marks, handle=at)


def _segments(starts: Array, ends: Array) -> Array:
    """One coordinate of a line that is broken between segments."""
    return np.column_stack([starts, ends, np.full(len(starts), np.nan)]).ravel()
