"""Views that put a fit to the test: what the projection had to mend, and whether the noise is believable."""

from typing import TYPE_CHECKING

import numpy as np

from deconv_lab._types import Array
from deconv_lab.charts.axis import Axis
from deconv_lab.charts.distribution import CELLS, density_axis, histogram
from deconv_lab.charts.marks import NOTHING, Area, Chart, Line, Map, View, contours, level
from deconv_lab.charts.scene import Focus, Scene
from deconv_lab.numerics.knots import midpoints
from deconv_lab.results.wording import percent

if TYPE_CHECKING:
    from deconv_lab.results.fit import Fit

_NORMS = {"l2": ("L²", "blue"), "l1": ("L¹", "green")}


def projection_view(scene: Scene, focus: Focus) -> View:
    if scene.independent or len(focus.columns) == 1:
        charts = tuple(chart for j in focus.columns for chart in _projection_curves(scene, focus, j))
        tuned = [scene.part(j) for j in focus.columns] if scene.independent else [scene.fit]
    else:
        charts, tuned = _projection_maps(scene, focus), [scene.fit]
    caption = (
        "Undoing noise can leave negative mass (red), so the estimate is moved to the nearest true distribution: "
        "the less it has to move, the better."
    )
    findings = tuple(_projection_finding(fit, f"{fit.names[0]}: " if scene.independent else "") for fit in tuned)
    return View("projection", "Projection", caption, charts, findings)


def check_view(scene: Scene, focus: Focus) -> View:
    checks, charts = scene.part(*focus.columns).checks, []
    for k, j in enumerate(focus.columns):
        axis, edges, renoised = scene.axis(j), scene.edges(j, 160), checks.renoised[k]
        fill, outline = histogram(scene, j, checks.readings[k], "Readings")
        bins = np.unique(outline.x)
        heights = np.diff(renoised.cdf(bins)) / np.diff(bins)
        curve = Line(midpoints(bins), heights, "green", "Fit with the noise put back", width=2.5)
        share = checks.noise_share[k]
        title = f"Noise is {percent(share)} of the variance" if share < 1 else "Noise exceeds all the variance"
        charts.append(Chart(axis, density_axis(max(outline.y.max(), curve.y.max())), (fill, outline, curve), title))
        gap = renoised.cdf(edges) - checks.readings[k].cdf(edges)
        chance, ends = np.full(2, checks.tolerance[k]), np.array([axis.low, axis.high])
        marks = (Area(ends, -chance, chance, "muted", "Acceptable", 0.18), level(0, axis), Line(edges, gap, "green"))
        charts.append(Chart(axis, _about_zero("Gap in the share below", gap, 1.3 * chance), marks, "Their difference"))
    caption = (
        "If the noise is as assumed, putting it back gives the readings again, and the gap stays in the grey zone."
    )
    return View("check", "Check", caption, tuple(charts), tuple(checks.findings))


def _about_zero(label: str, *values: Array) -> Axis:
    reach = 1.15 * max(1e-5, *(float(np.abs(v).max(initial=0)) for v in values))
    return Axis(label, -reach, reach, style="percent")


def _projections(scene: Scene, focus: Focus) -> dict[str, Scene | None]:
    """The fit under each norm; None for one that is still to come. A fit for the density shows only its own."""
    own = scene.tuned(focus.columns[0])[0].projection.norm
    if scene.for_density is scene:
        return {own: scene}
    return {n: scene if n == own else scene.variant(projection=n) if focus.complete else None for n in _NORMS}


def _projection_curves(scene: Scene, focus: Focus, j: int) -> tuple[Chart, Chart]:
    axis, x, raw = scene.axis(j), scene.curve(j), scene.part(j).raw
    density, before = raw.pdf_grid([x]), raw.cdf_grid([x])
    height = Axis("Density", min(1.3 * density.min(), -0.06 * density.max()), 1.1 * density.max(), style="bare")
    negative = np.where(density < 0, density, np.nan)
    marks = (
        Area(x, np.minimum(density, 0), np.zeros_like(x), "red", "Negative mass", 0.6),
        level(0, axis),
        Line(x, density, "purple", "Before projection"),
        Line(x, negative, "red", width=2.5),
    )
    moves = []
    for norm, other in _projections(scene, focus).items():
        name, colour = _NORMS[norm]
        at, move = (NOTHING, NOTHING) if other is None else (x, other.part(j).cdf(x) - before)
        moves.append(Line(at, move, colour, f"{name} projection", "solid" if norm == "l2" else "dashed"))
    change = _about_zero("Change in share below", *(line.y for line in moves))
    return (
        Chart(axis, height, marks, "The estimate before projection"),
        Chart(axis, change, (level(0, axis), *moves), "What moved"),
    )


def _projection_maps(scene: Scene, focus: Focus) -> tuple[Chart, ...]:
    (x, y), raw = (scene.axis(j) for j in focus.columns), scene.part(*focus.columns).raw
    grid = [x.centres(CELLS), y.centres(CELLS)]
    density, before = raw.pdf_grid(grid), raw.cdf_grid(grid)
    density /= density.max()
    reach = max(-float(np.quantile(density, 0.002)), 0.01)
    marks = (
        Map(density, Axis("Density, over its peak", -reach, reach, style="percent"), "signed"),
        Line(*contours(grid[0], grid[1], density, np.array([0.25, 0.5, 0.75])), "white", width=1),
    )
    moves = {
        norm: np.zeros_like(before)
        if other is None
        else other.part(*focus.columns).distribution.cdf_grid(grid) - before
        for norm, other in _projections(scene, focus).items()
    }
    change = _about_zero("CDF change", *moves.values())
    return (
        Chart(x, y, marks, "The estimate before projection"),
        *(Chart(x, y, (Map(move, change, "signed"),), f"What {_NORMS[n][0]} moved") for n, move in moves.items()),
    )


def _projection_finding(fit: "Fit", prefix: str) -> str:
    masses, projection = fit.raw.marginal(list(range(fit.dimension))).masses, fit.projection
    proof = f"certified to be within {projection.gap:.1g} of" if projection.gap > 1e-12 else "which is"
    return (
        f"{prefix}Negative mass before projection: {abs(masses[masses < 0].sum()):.2%}. "
        f"The {_NORMS[projection.norm][0]} projection moved the estimate by {projection.distance:.2g}, "
        f"{proof} the least possible."
    )
