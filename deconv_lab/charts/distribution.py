"""The answer: the corrected distribution beside the observed one, and groups beside each other."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from deconv_lab._types import Array
from deconv_lab.charts.axis import Axis, number
from deconv_lab.charts.marks import NOTHING, Area, Chart, Dot, Line, Map, Mark, View, contours, upright
from deconv_lab.charts.palette import SERIES
from deconv_lab.charts.scene import Focus, Scene
from deconv_lab.data.progress import progress
from deconv_lab.distributions.gridded import Distribution
from deconv_lab.numerics.grid import difference
from deconv_lab.results.headline import LEVEL
from deconv_lab.results.wording import figure, percent, share_with_interval

CELLS = 112  # On each side of a map.
_BAND = f"{LEVEL:.0%} band"
_COLOURS = "blue with the noise taken out, orange as measured."
_CROSS_CHECK = "Kernel estimate (the cross-check)"
_HINT = "Drag the grip or click a chart to move the threshold."
_MAP_HINT = "Drag out a box on the map to read its share, or move the thresholds by their grips."


def cdf_view(scene: Scene, focus: Focus) -> View:
    sides, side = tuple(_cdf_chart(scene, focus, j) for j in focus.columns), scene.fit.side
    if len(sides) == 1:
        caption = f"Each curve is the share that lies {side} a value: {_COLOURS}"
        return View("cdf", "Distribution", caption, sides, hint=_HINT)
    where = f"{side} and to the {'right' if side == 'above' else 'left'} of each point"
    caption = f"The map is the share that lies {where}, with contours at 10, 50 and 90%: {_COLOURS}"
    fit, grid = scene.part(*focus.columns), [scene.axis(j).centres(CELLS) for j in focus.columns]
    table = _on_side(scene, fit.distribution.cdf_grid, grid)
    raw, levels = _on_side(scene, partial(_binned_readings, scene, focus.columns), grid), np.array([0.1, 0.5, 0.9])
    marks = (
        Map(table, Axis(f"Share {side} both", 0, 1, style="percent"), "amount"),
        Line(*contours(grid[0], grid[1], raw, levels), "orange", width=1.5),
        Line(*contours(grid[0], grid[1], table, levels), "blue"),
    )
    charts = (_map_chart(scene, focus, marks), *sides)
    return View("cdf", "Distribution", caption, charts, _map_findings(scene, focus), _MAP_HINT)


def density_view(scene: Scene, focus: Focus) -> View:
    sides = tuple(_density_chart(scene, focus, j) for j in focus.columns)
    if len(sides) == 1:
        caption = f"The curve is high where values are common: {_COLOURS}"
        return View("density", "Density", caption, sides, _own_bandwidth(scene, focus), _HINT)
    caption = f"The map is strongest where values are common, and its rings hold 50% and 90% of them: {_COLOURS}"
    grid = [scene.axis(j).centres(CELLS) for j in focus.columns]
    shades = density_map(scene, focus.columns)
    marks = (
        shades,
        Line(*rings(grid, blurred_readings(scene, focus.columns)), "orange", width=1.5),
        Line(*rings(grid, shades.values), "blue"),
    )
    charts = (_map_chart(scene, focus, marks), *sides)
    findings = _map_findings(scene, focus) + _own_bandwidth(scene, focus)
    return View("density", "Density", caption, charts, findings, _MAP_HINT)


def groups_view(scene: Scene, focus: Focus) -> View:
    groups, shares, charts = scene.groups(), _share_axis(scene), []
    counted = progress(groups.items(), "Drawing intervals", "group")
    findings = tuple(f"{label}: {headline(group, focus)}{_bandwidth(group, focus)}" for label, group in counted)
    for j in focus.columns:
        axis, x, at = scene.axis(j, ("threshold", j)), scene.curve(j), float(focus.threshold[j])
        bands: list[Mark] = []
        cdfs, densities, masses, cuts = [], [], [], []
        for index, (label, group) in enumerate(groups.items()):
            colour, dash = SERIES[index % len(SERIES)], ("solid", "dashed", "dotted")[index // len(SERIES) % 3]
            if len(groups) <= len(SERIES):
                bands.append(_band(group, j, colour, focus.complete))
            cdfs.append(Line(x, scene.sided(group.part(j).cdf(x)), colour, label, dash))  # type: ignore[arg-type]
            densities.append(Line(x, group.for_density.part(j).pdf(x), colour, dash=dash))  # type: ignore[arg-type]
            masses.append((group.point_mass(j), colour))
            cuts.append((float(group.fit.threshold[j]), colour) if focus.own_thresholds else (at, "ink"))
        height = density_axis(max(line.y.max() for line in densities))
        stems = [mark for mass, colour in masses for mark in _stem(mass, height, colour, brief=True)]
        # A legend lists the topmost mark first.
        for up, marks, handle in ((shares, [*bands, *cdfs[::-1]], at), (height, [*densities[::-1], *stems], None)):
            lines = [upright(cut, up, colour) for cut, colour in dict.fromkeys(cuts)]
            charts.append(Chart(axis, up, (_box_side(focus, j, up), *lines, *marks), handle=handle))
    how = "along with the others, whose shape it shares" if "covariates" in scene.fit.options else "on its own"
    shaded = f" with its {_BAND}" * (len(groups) <= len(SERIES))
    caption = (
        f"Each group is corrected {how}: one chart has the share {scene.fit.side} each value{shaded}, and the next the "
        "density."
    )
    return View("groups", "Groups", caption, tuple(charts), findings, _HINT)


def headline(scene: Scene, focus: Focus) -> str:
    """The share on the fit's side of the thresholds, or in the box, in one sentence."""
    fit = scene.part(*focus.columns)
    if focus.box is None:
        point = None if focus.own_thresholds else focus.threshold[list(focus.columns)]
        return fit.headline(point, intervals=focus.complete)
    if focus.complete:
        share = share_with_interval(*fit.prob_interval(focus.box[0], focus.box[1], LEVEL))
    else:
        share = percent(fit.prob(*focus.box))
    sides = [
        f"{figure(low)} to {figure(high)} {unit}".strip() + f" in {name}"
        for (low, high), unit, name in zip(focus.box.T, fit.units, fit.names)
    ]
    raw = percent(fit.observed.prob(focus.box[:1], focus.box[1:]).item())
    return f"{share} lie within {' and '.join(sides)}; the raw data say {raw}."


def point_mass_finding(scene: Scene, column: int) -> list[str]:
    """A point mass in words, for a view that has no stem to show it by."""
    if (mass := scene.point_mass(column)) is None:
        return []
    return [f"About {percent(mass[1])} of the true values of {scene.fit.names[column]} are exactly {figure(mass[0])}."]


def density_map(scene: Scene, columns: Sequence[int]) -> Map:
    table = scene.for_density.part(*columns).distribution.pdf_grid([scene.axis(j).centres(CELLS) for j in columns])
    return Map(table / (table.max() or 1), Axis("Density, over its peak", 0, 1, style="percent"), "amount")


def density_axis(peak: float) -> Axis:
    return Axis("Density", 0, 1.1 * peak or 1, style="bare")


def histogram(
    scene: Scene, column: int, readings: Distribution | None = None, label: str = "Raw data"
) -> tuple[Area, Line]:
    """The readings' density in round bins: its fill and its outline."""
    seen, axis = readings or scene.part(column).observed, scene.axis(column)
    middle = max(np.ptp(axis.fraction(seen.ppf([0.25, 0.75]))), 0.01)
    # Freedman and Diaconis' number of bins, raised since a round width is then taken that is up to 2.5 times as wide.
    edges = scene.edges(column, int(np.clip(0.75 * scene.fit.n ** (1 / 3) / middle, 12, 160)))
    heights = np.diff(seen.cdf(edges)) / np.diff(edges)
    x, y = np.repeat(edges, 2)[1:-1], np.repeat(heights, 2)
    return Area(x, np.zeros_like(y), y, "orange", label, 0.25), Line(x, y, "orange", width=1)


def _map_findings(scene: Scene, focus: Focus) -> tuple[str, ...]:
    note = "The columns are taken as independent: the map, raw data included, is the product of the charts beside it."
    return (() if focus.box is None else (headline(scene, focus),)) + ((note,) if scene.independent else ())


def _box_side(focus: Focus, j: int, up: Axis) -> Area:
    """The box's range in one column."""
    x = NOTHING if focus.box is None else focus.box[:, focus.columns.index(j)]
    return Area(x, np.full_like(x, up.low), np.full_like(x, up.high), "muted", opacity=0.18)


def _bandwidth(scene: Scene, focus: Focus) -> str:
    if not scene.fit.traits.one_bandwidth or scene.kernel is None:
        return ""
    return f" Bandwidth {' and '.join(map(number, scene.part(*focus.columns).bandwidth))}."


def _own_bandwidth(scene: Scene, focus: Focus) -> tuple[str, ...]:
    if scene.for_density is scene:
        return ()
    if scene.kernel is None:
        return ("Drawn from a fit tuned for the density.",)
    widths = " and ".join(map(number, scene.for_density.part(*focus.columns).bandwidth))
    return (f"Drawn from a fit tuned for the density, with bandwidth {widths}.",)


def _share_axis(scene: Scene) -> Axis:
    return Axis(f"Share {scene.fit.side}", -0.015, 1.015, style="percent")


def _on_side(scene: Scene, cdf_grid: Callable[[Sequence[Array]], Array], grid: Sequence[Array]) -> Array:
    """The share on the fit's side of each node in both columns."""
    if scene.fit.side == "below":
        return cdf_grid(grid)
    table = cdf_grid([np.append(points, np.inf) for points in grid])
    return (table[-1, -1] - table[-1] - table[:, -1:] + table)[:-1, :-1]


def _band(scene: Scene, column: int, colour: str, ready: bool, label: str = "", density: bool = False) -> Area:
    if not ready:
        return Area(NOTHING, NOTHING, NOTHING, colour, label)
    x, *edges = scene.band(column, density)
    low, high = edges if density else np.sort(scene.sided(np.array(edges)), axis=0)
    return Area(x, low, high, colour, label)


def _cdf_chart(scene: Scene, focus: Focus, j: int) -> Chart:
    fit, x, at = scene.part(j), scene.curve(j), float(focus.threshold[j])
    alone, edges = len(focus.columns) == 1, scene.edges(j, 160)
    shares, sided = _share_axis(scene), scene.sided
    marks: list[Mark] = [_band(scene, j, "blue", focus.complete, _BAND), upright(at, shares)]
    if alone and fit.traits.one_bandwidth and scene.kernel is not None:
        marks.append(Line(x, sided(fit.raw.cdf_grid([x])), "purple", "Before projection", "dashed", 1.25))
    marks += _overlay(scene, focus, j, density=False)
    marks.append(Line(edges, sided(fit.observed.cdf(edges)), "orange", "Raw data"))
    marks.append(Line(x, sided(fit.cdf(x)), "blue", "Corrected", width=2.5))
    observed, corrected = float(sided(fit.observed.cdf(at))), float(sided(fit.cdf(at)))
    for share, colour, above in (
        (observed, "orange", observed > corrected),
        (corrected, "blue", observed <= corrected),
    ):
        left = above == (fit.side == "below")  # The side that the curve leaves free.
        marks.append(Dot(at, share, colour, text=percent(share), above=above, left=left))
    return Chart(scene.axis(j, ("threshold", j)), shares, tuple(marks), handle=at)


def _density_chart(scene: Scene, focus: Focus, j: int) -> Chart:
    fit, x, at = scene.for_density.part(j), scene.curve(j), float(focus.threshold[j])
    fill, outline = histogram(scene, j)
    curve = Line(x, fit.pdf(x), "blue", "Corrected", width=2.5)
    height = density_axis(max(outline.y.max(initial=0), 1.1 * curve.y.max()))
    ends = (at, np.inf) if fit.side == "above" else (-np.inf, at)
    within = np.clip(x, *(ends if focus.box is None else focus.box[:, focus.columns.index(j)]))
    shaded = Area(within, np.zeros_like(x), fit.pdf(within), "muted", opacity=0.3)
    band = _band(scene, j, "blue", focus.complete, _BAND, density=True)
    stem = _stem(scene.point_mass(j), height, "blue")
    marks = (fill, outline, shaded, band, upright(at, height), *_overlay(scene, focus, j, density=True), curve, *stem)
    return Chart(scene.axis(j, ("threshold", j)), height, marks, handle=at)


def _stem(mass: tuple[float, float] | None, up: Axis, colour: str, brief: bool = False) -> tuple[Mark, ...]:
    """A point mass, which has no density. The full height of the chart would be a share of 100%."""
    if mass is None:
        return ()
    place, share = mass
    text = percent(share) + ("" if brief else f" exactly {figure(place)}")
    return (
        Line(np.full(2, place), np.array([0, share * up.high]), colour, width=3),
        Dot(place, share * up.high, colour, "" if brief else "Point mass", text, left=False),
    )


def _overlay(scene: Scene, focus: Focus, j: int, density: bool) -> tuple[Line, ...]:
    """The other method's curve: a likelihood fit's cross-check, or the likelihood fit over any other."""
    if not scene.overlaid(focus):
        return ()
    if not scene.fit.traits.cross_checked:
        label, fit = "Likelihood fit", scene.likelihood(wait=focus.complete)
    elif not focus.complete:
        label, fit = _CROSS_CHECK, None
    elif scene.kernel is not None:
        label, fit = _CROSS_CHECK, (scene.kernel.for_density if density else scene.kernel).fit
    else:
        return ()
    if fit is None:
        return (Line(NOTHING, NOTHING, "green", label, width=1.5),)
    part, x = fit.marginal(j), scene.curve(j)
    return (Line(x, part.pdf(x) if density else scene.sided(part.cdf(x)), "green", label, width=1.5),)


def _map_chart(scene: Scene, focus: Focus, marks: Sequence[Mark]) -> Chart:
    """A map, with the outline of the region whose share is being read."""
    x, y = (scene.axis(j) for j in focus.columns)
    if focus.box is None:
        across, up = focus.threshold[list(focus.columns)]
        far_x, far_y = (x.high, y.high) if scene.fit.side == "above" else (x.low, y.low)
        corners = np.array([[far_x, across, across], [up, up, far_y]])
    else:
        corners = np.array([focus.box[[0, 1, 1, 0, 0], 0], focus.box[[0, 0, 1, 1, 0], 1]])
    return Chart(x, y, (*marks, Line(corners[0], corners[1], "ink", dash="dashed", width=1)), brush=True, box=focus.box)


def _binned_readings(
    scene: Scene, columns: Sequence[int], grid: Sequence[Array], zooms: Sequence[float] = (1, 1)
) -> Array:
    """The readings' joint CDF on a grid, with each taken to lie anywhere in its bin. `zooms` make the bins finer."""
    edges = [scene.edges(j, round(60 * zoom)) for j, zoom in zip(columns, zooms)]
    table = scene.part(*columns).observed.cdf_grid([np.append(axis, np.inf) for axis in edges])
    for points, axis in zip(grid, edges):
        table = np.array([np.where(points < np.inf, np.interp(points, axis, at[:-1]), at[-1]) for at in table.T])
    return table


def blurred_readings(scene: Scene, columns: Sequence[int], axes: Sequence[Axis] = ()) -> Array:
    """The readings' shares in the cells of a map, smoothed by Scott's rule so that contours can be drawn."""
    from scipy.ndimage import gaussian_filter

    observed, axes = scene.part(*columns).observed, axes or [scene.axis(j) for j in columns]
    zooms = [1 / np.ptp(scene.axis(j).fraction([axis.low, axis.high])) for j, axis in zip(columns, axes)]
    shares = difference(_binned_readings(scene, columns, [axis.points(CELLS + 1) for axis in axes], zooms))[1:, 1:]
    quartiles = [axis.fraction(observed.marginal([k]).ppf([0.25, 0.75])) for k, axis in enumerate(axes)]
    widths = np.diff(quartiles).ravel() / 1.35 * CELLS * scene.fit.n ** (-1 / 6)
    return gaussian_filter(shares, np.maximum(0.7 * widths, 1.5), mode="nearest")


def rings(grid: Sequence[Array], table: Array, inside: float = 1) -> tuple[Array, Array]:
    """The contours round the densest 50% and 90% of a mass, of which the table holds the share `inside`."""
    heights = np.sort(table, axis=None)[::-1]
    held = np.cumsum(heights)
    shares = np.array([0.5, 0.9]) / max(inside, 0.91)
    return contours(grid[0], grid[1], table, heights[np.searchsorted(held, held[-1] * shares)])
