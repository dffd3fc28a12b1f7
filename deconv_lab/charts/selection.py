"""How the smoothing was chosen: the kernel method's criterion, and the likelihood method's evidence."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from deconv_lab._types import Array
from deconv_lab.charts.axis import Axis, nearest, number
from deconv_lab.charts.marks import Area, Chart, Dot, Line, Map, View, upright
from deconv_lab.charts.scene import Focus, Scene
from deconv_lab.methods.kernel.selection import Selection
from deconv_lab.methods.likelihood.estimate import LikelihoodEstimate

if TYPE_CHECKING:
    from deconv_lab.results.fit import Fit

PENALTIES = 2.0 ** np.linspace(-2, 3, 21)  # Multiples of the calibrated constant.
_FINE = 240  # Cells across a map of uneven candidates.
_COST_SCALES = ((1, 2, 5), (1, 2, 5, 20), (1, 10, 100), (1, 10, 100, 1000))  # The ticks of each, from end to end.
_TOO_NOISY = "That cell is blank: so narrow a bandwidth lets too much noise through. Click a coloured one."


def criterion_view(scene: Scene, focus: Focus) -> View:
    charts = [chart for j in focus.columns for chart in (_terms_chart(scene, focus, j), _path_chart(scene, focus, j))]
    caption = (
        "A wide bandwidth blurs the estimate and a narrow one lets noise through: "
        "the automatic choice is where the two costs add up to the least."
    )
    hint = "Drag a grip for a kernel fit with another bandwidth or penalty."
    return View("criterion", "Criterion", caption, tuple(charts), _findings(scene, focus), hint)


def surface_view(scene: Scene, focus: Focus) -> View:
    charts: tuple[Chart, ...]
    if len(focus.columns) == 2 and not scene.independent:
        charts, place = (_pair_surface(scene, focus),), "pair of bandwidths"
    else:
        charts, place = tuple(_penalty_surface(scene, focus, j) for j in focus.columns), "bandwidth and penalty"
    caption = f"Each cell is one {place}: the paler, the lower its criterion, and any that are blank are too noisy."
    hint = "Click a cell for a kernel fit there."
    return View("surface", "Bandwidth surface", caption, charts, _findings(scene, focus), hint)


def has_evidence(fit: "Fit") -> bool:
    return all(isinstance(piece.estimate, LikelihoodEstimate) for piece, _ in fit.pieces)


def evidence_view(scene: Scene, focus: Focus) -> View:
    charts = []
    for j in focus.columns if scene.independent else focus.columns[:1]:
        estimate = scene.tuned(j)[0].estimate
        assert isinstance(estimate, LikelihoodEstimate)
        order = np.argsort(estimate.smoothings)
        x, y = estimate.smoothings[order], estimate.log_evidence[order] - estimate.log_evidence.max()
        across = Axis("Smoothing: the weight of the roughness penalty", x[0] / 1.5, x[-1] * 1.5, log=True)
        depth = float(np.clip(-1.1 * y[np.isfinite(y)].min(), 5, 30))
        marks = (
            Area(np.array([across.low, across.high]), np.full(2, -3.0), np.zeros(2), "muted", "About as good", 0.18),
            Line(x, np.maximum(y, -1e4), "blue", "Marginal likelihood", width=2.5),
            Dot(estimate.smoothing, 0, "blue", "Best"),
        )
        title = str(scene.fit.names[j]) if len(focus.columns) > 1 and scene.independent else ""
        charts.append(Chart(across, Axis("Log evidence (best = 0)", -depth, depth / 12), marks, title))
    caption = "The higher the curve, the better that much smoothing explains the data; the fit averages the best ones."
    return View("evidence", "Evidence", caption, tuple(charts), subject="Likelihood fit")


def multiple(fit: "Fit", focus: Focus) -> float:
    """The penalty on show, as a multiple of its rule's own constant."""
    penalty = focus.penalty or fit.options.get("penalty")
    return 1.0 if penalty in (None, "paper") else float(penalty)


def ladder_axis(scene: Scene, column: int, ladder: Array, *others: float) -> Axis:
    """A log axis that gives each of a column's candidate bandwidths a whole cell, and reaches any `others`."""
    fit = scene.fit
    label = "Bandwidth" if fit.dimension == 1 else f"Bandwidth of {fit.names[column]}"
    unit = fit.units[column] if fit.frame.columns[column].transform is None else "transformed"
    label += f" ({unit})" if unit else ""
    below, above = (np.sqrt(ladder[1] / ladder[0]), np.sqrt(ladder[-1] / ladder[-2])) if len(ladder) > 1 else (2, 2)
    low, high = min([ladder[0] / below, *np.divide(others, 1.1)]), max([ladder[-1] * above, *np.multiply(others, 1.1)])
    return Axis(label, float(low), float(high), log=True)


def profile(table: Array, kept: Sequence[int]) -> Array:
    """The least of a table over all but the `kept` dimensions, which come in the order given. NaN is passed over."""
    moved = np.moveaxis(table, kept, range(len(kept)))
    return np.asarray(np.fmin.reduce(moved.reshape(*moved.shape[: len(kept)], -1), axis=-1))


def cost_map(costs: Array, least: Array | float) -> Map:
    """A criterion as a multiple of its least, blank where a candidate is ruled out."""
    ratios = np.divide(costs, np.maximum(least, 1e-300), out=np.full(costs.shape, np.nan), where=np.isfinite(costs))
    typical = np.nanmedian(np.append(ratios, 1))
    ticks = next((ticks for ticks in _COST_SCALES if ticks[-1] >= typical), _COST_SCALES[-1])
    scale = Axis("Criterion, over its least", 1, ticks[-1], log=True, named={tick: f"{tick}×" for tick in ticks})
    return Map(ratios, scale, "cost", smooth=False)


def _selection(fit: "Fit", focus: Focus) -> Selection:
    return fit.selection if focus.penalty is None else fit.selection.at(focus.penalty)


def _bandwidth_axis(scene: Scene, j: int) -> Axis:
    fit, k = scene.tuned(j)
    ladder = fit.selection.axes[k]
    first = max(np.searchsorted(ladder, fit.selection.bandwidths[:, k].min()) - 2, 0)  # Just a rim of excluded cells.
    return replace(ladder_axis(scene, j, ladder[first:], fit.bandwidth[k]), sets=("bandwidth", j))


def _penalty_axis(scene: Scene, focus: Focus) -> Axis:
    half, used = np.sqrt(PENALTIES[1] / PENALTIES[0]), multiple(scene.fit, focus)
    low, high = min(PENALTIES[0], used) / half, max(PENALTIES[-1], used) * half
    return Axis("Penalty, times the usual", low, high, True, "times", ("penalty", 0), PENALTIES)


def _sweep(scene: Scene, j: int) -> tuple[Array, Array]:
    """Under each of `PENALTIES`: the criterion along a column's bandwidths, and the choice among them."""

    def make() -> tuple[Array, Array]:
        fit, k = scene.tuned(j)
        others = [fit.selection.at(constant) for constant in PENALTIES]
        costs = np.array([profile(other.surface(other.criterion), [k]) for other in others])
        return costs, np.array([other.bandwidth[k] for other in others])

    options = scene.fit.options
    stamp = (
        options.get("noise_factor"),
        options.get("kernel"),
        options.get("target"),
        options.get("penalty") == "paper",
    )
    return scene.share(("sweep", j), stamp, make)


def _terms_chart(scene: Scene, focus: Focus, j: int) -> Chart:
    fit, k = scene.tuned(j)
    selection = _selection(fit, focus)
    criterion, widths = selection.criterion, selection.bandwidths[:, k]
    order = np.lexsort((criterion, widths))
    best = order[np.unique(widths[order], return_index=True)[1]]  # At each width, the other columns' best.
    h, least, used = widths[best], max(criterion.min(), 1e-300), float(fit.bandwidth[k])
    height = Axis("Cost, over the least sum", 0.1, 30, True, "times")
    marks = (
        upright(used, height, label="In use"),
        Line(h, criterion[best] / least, "sky", "Sum", width=5),
        Line(h, selection.penalty[best] / least, "purple", "Noise (penalty)", width=1.75),
        Line(h, selection.bias[best] / least, "green", "Blur (bias D)", width=1.75),
        Dot(float(selection.bandwidth[k]), 1, "blue", "Automatic"),
    )
    return Chart(_bandwidth_axis(scene, j), height, marks, "The two costs", handle=used)


def _path_chart(scene: Scene, focus: Focus, j: int) -> Chart:
    (fit, k), used = scene.tuned(j), multiple(scene.fit, focus)
    up = replace(_bandwidth_axis(scene, j), sets=None)
    marks = (
        upright(used, up),
        Line(PENALTIES, _sweep(scene, j)[1], "blue"),
        Dot(used, float(_selection(fit, focus).bandwidth[k]), "blue"),
    )
    return Chart(_penalty_axis(scene, focus), up, marks, "The choice under other penalties", handle=used)


def _cells(ladder: Array, axis: Axis) -> Array:
    return nearest(ladder, axis.centres(_FINE))


def _pair_surface(scene: Scene, focus: Focus) -> Chart:
    columns = focus.columns
    fit, places = scene.fit.full, [scene.tuned(j)[1] for j in columns]
    selection = _selection(fit, focus)
    x, y = (replace(_bandwidth_axis(scene, j), stops=selection.axes[k]) for j, k in zip(columns, places))
    costs = profile(selection.surface(selection.criterion), places)
    costs = costs[np.ix_(*(_cells(selection.axes[k], axis) for k, axis in zip(places, (x, y))))]
    used, chosen = fit.bandwidth[places], selection.bandwidth[places]
    marks = (
        replace(cost_map(costs, selection.criterion.min()), why_blank=_TOO_NOISY),
        Dot(used[0], used[1], "white", "In use", size=2.4),
        Dot(chosen[0], chosen[1], "flame", "Automatic", size=0.8),
    )
    return Chart(x, y, marks)


def _penalty_surface(scene: Scene, focus: Focus, j: int) -> Chart:
    (fit, k), used, (costs, path) = scene.tuned(j), multiple(scene.fit, focus), _sweep(scene, j)
    ladder = fit.selection.axes[k]
    x, y = replace(_bandwidth_axis(scene, j), stops=ladder), _penalty_axis(scene, focus)
    rows = costs[_cells(PENALTIES, y)]
    marks = (
        replace(cost_map(rows[:, _cells(ladder, x)].T, np.nanmin(rows, axis=1)), why_blank=_TOO_NOISY),
        Line(path, PENALTIES, "flame", "Choice under each penalty", width=1.5),
        upright(float(fit.bandwidth[k]), y, "black"),
        Dot(float(fit.bandwidth[k]), used, "white", "In use", size=2.4),
        Dot(float(_selection(fit, focus).bandwidth[k]), used, "flame", "Automatic", size=0.8),
    )
    return Chart(x, y, marks)


def _findings(scene: Scene, focus: Focus) -> tuple[str, ...]:
    tuned = [scene.tuned(j) for j in focus.columns]
    chosen = " and ".join(number(_selection(fit, focus).bandwidth[k]) for fit, k in tuned)
    used = " and ".join(number(fit.bandwidth[k]) for fit, k in tuned)
    return (f"The automatic choice is {chosen}" + ("." if chosen == used else f"; this fit uses {used}."),)
