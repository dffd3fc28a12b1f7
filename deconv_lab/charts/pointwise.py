"""The pointwise rule opened up: the bandwidth chosen at each point, and the criterion that chose it."""

import numpy as np

from deconv_lab._types import Array
from deconv_lab.charts.axis import Axis, nearest, number
from deconv_lab.charts.distribution import CELLS, density_axis, density_map, histogram
from deconv_lab.charts.marks import Chart, Dot, Line, Map, Mark, View, upright
from deconv_lab.charts.scene import Focus, Scene
from deconv_lab.charts.selection import cost_map, ladder_axis, profile
from deconv_lab.methods.pointwise.estimate import PointwiseEstimate
from deconv_lab.results.wording import figure

_HINT = "Click a point to see its own criterion."
_MAP_CELLS = 64


def criterion_view(scene: Scene, focus: Focus) -> View:
    if len(focus.columns) == 1:
        (j,) = focus.columns
        x, at, (fill, outline) = scene.curve(j), float(focus.point[j]), histogram(scene, j)
        curve = Line(x, scene.part(j).pdf(x), "blue", "Corrected", width=2.5)
        height = density_axis(max(outline.y.max(), curve.y.max()))
        marks = (fill, outline, upright(at, height), curve)
        place = Chart(scene.axis(j, ("point", j)), height, marks, "The density", handle=at)
    else:
        place = _on_plane(scene, focus, density_map(scene, focus.columns), "The density")
    caption = "Every point takes the bandwidth near which its own criterion, an estimate of the error there, is lowest."
    charts = (place, *(_criterion_chart(scene, focus, j) for j in focus.columns))
    return View("criterion", "Criterion", caption, charts, _findings(scene, focus), _HINT)


def surface_view(scene: Scene, focus: Focus) -> View:
    charts = [_slice_chart(scene, focus, j) for j in focus.columns]
    caption = "The line is the bandwidth chosen at each value: it follows the pale valley where the criterion is low."
    if len(charts) == 1:
        charts.append(_criterion_chart(scene, focus, *focus.columns))
    else:
        charts[:0] = [_bandwidth_map(scene, focus, j) for j in focus.columns]
        caption = (
            "Above are the bandwidths chosen at each point, small (pale) where there is detail to keep; "
            "below, the criterion along the two lines through the marked point."
        )
    return View("surface", "Bandwidth surface", caption, tuple(charts), _findings(scene, focus), _HINT)


def _points(focus: Focus, moving: dict[int, Array]) -> Array:
    """The product of the given columns' values, with the other columns held at the marked point."""
    grids = np.meshgrid(*moving.values(), indexing="ij")
    points = np.tile(focus.point, (grids[0].size, 1))
    points[:, list(moving)] = np.stack([grid.ravel() for grid in grids], axis=1)
    return points


def _chosen(scene: Scene, points: Array, j: int) -> Array:
    fit, own = (scene.part(j), [j]) if scene.independent else (scene.fit, list(range(scene.fit.dimension)))
    return np.reshape(fit.local_bandwidth(points[:, own]), (len(points), -1))[:, own.index(j)]


def _scores(scene: Scene, points: Array, j: int) -> tuple[Array, Array]:
    """A column's candidate bandwidths, and R̂ for each at each point, at its least over the other columns'."""
    fit, k = scene.tuned(j)
    standard = np.zeros((len(points), fit.dimension))  # Columns that a marginal leaves out stand at their centres.
    for name, column in zip(scene.fit.names, points.T):
        if name in fit.names:
            standard[:, fit.place(name)] = fit.frame.to_standard(fit.place(name), column)
    estimate = fit.estimate
    assert isinstance(estimate, PointwiseEstimate)
    scores = estimate.criterion_at(standard).reshape(len(points), *map(len, estimate.ladders))
    return estimate.ladders[k] * fit.frame.scale[k], profile(scores, (0, k + 1))


def _criterion_chart(scene: Scene, focus: Focus, j: int) -> Chart:
    ladder, (scores,) = _scores(scene, focus.point[None], j)
    ratios = np.where(np.isfinite(scores), scores / max(scores.min(), 1e-300), np.nan)
    height = Axis(
        "Criterion, over its least", 0.8, float(np.clip(1.2 * np.nanmax(ratios, initial=1), 4, 50)), True, "times"
    )
    chosen = float(_chosen(scene, focus.point[None], j)[0])
    marks = (upright(chosen, height, label="Chosen"), Line(ladder, ratios, "green", "Criterion", width=2.5))
    return Chart(ladder_axis(scene, j, ladder), height, marks, "The criterion at the point")


def _slice_chart(scene: Scene, focus: Focus, j: int) -> Chart:
    across = scene.axis(j, ("point", j))
    x = across.centres(CELLS)
    points = _points(focus, {j: x})
    ladder, scores = _scores(scene, points, j)
    up, at = ladder_axis(scene, j, ladder), float(focus.point[j])
    costs = scores[:, nearest(ladder, up.centres(CELLS))]
    chosen = _chosen(scene, points, j)
    marks = (
        cost_map(costs, costs.min(axis=1, keepdims=True)),
        Line(x, chosen, "white", width=4),
        Line(x, chosen, "flame", "Local bandwidth"),
        upright(at, up, "black"),
    )
    return Chart(across, up, marks, "The criterion at every value", handle=at)


def _bandwidth_map(scene: Scene, focus: Focus, j: int) -> Chart:
    points = _points(focus, {c: scene.axis(c).centres(_MAP_CELLS) for c in focus.columns})
    chosen = _chosen(scene, points, j).reshape(_MAP_CELLS, _MAP_CELLS)
    scale = Axis("Bandwidth", chosen.min() / 1.02, chosen.max() * 1.02, log=True)
    return _on_plane(scene, focus, Map(chosen, scale, "cost"), f"Along {scene.fit.names[j]}")


def _on_plane(scene: Scene, focus: Focus, mark: Mark, title: str) -> Chart:
    (x, y), (across, up) = focus.point[list(focus.columns)], (scene.axis(j, ("point", j)) for j in focus.columns)
    return Chart(across, up, (mark, Dot(float(x), float(y), "white", "The point")), title)


def _findings(scene: Scene, focus: Focus) -> tuple[str, ...]:
    fit, point = scene.fit, focus.point
    columns = focus.columns if scene.independent else range(fit.dimension)
    where = " and ".join(f"{fit.names[j]} = {figure(point[j])}" for j in columns)
    widths = " and ".join(number(_chosen(scene, point[None], j)[0]) for j in focus.columns)
    return (f"At {where}, the {'bandwidth is' if len(focus.columns) == 1 else 'bandwidths are'} {widths}.",)
