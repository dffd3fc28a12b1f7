"""The axes, bins and grids of a report: round, fine where the mass is, and never such as to show a single reading."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from deconv_lab._types import Array
from deconv_lab.charts.axis import Axis, Setting
from deconv_lab.charts.marks import Line, View
from deconv_lab.charts.scene import Scene
from deconv_lab.results import disclosure
from deconv_lab.results.disclosure import FEWEST
from deconv_lab.results.wording import multiple_of, round_step


class PrivateScene(Scene):
    """A scene in which a bin with few readings is merged with the next, and the outer bins reach to the axis' ends."""

    def axis(self, column: int, sets: Setting | None = None) -> Axis:
        low, high = self.keep(("limits", column), lambda: disclosure.limits(self.part(column)))
        return replace(super().axis(column, sets), low=low, high=high)

    def edges(self, column: int, most: int) -> Array:
        edges = super().edges(column, most)
        return self._merged(column, edges, edges[[0, -1]])

    def observed(self, column: int) -> tuple[Array, Array]:
        """The readings' CDF at the edges of fine bins, between which it is to be taken as straight.

        Full bins are split at quantiles. The charts' edges all stay, so that no two bins differ by a few readings.
        """
        return self.keep(("observed", column), lambda: self._observed(column))

    def _observed(self, column: int) -> tuple[Array, Array]:
        edges, observed = self.edges(column, 160), self.part(column).observed
        inner = _quantiles(observed.ppf, min(100, int(self.fit.n / FEWEST)), self.axis(column))
        if step := self.fit.steps[column]:
            inner = step * (np.floor(inner / step) + 0.5)
        near = np.abs(inner[:, None] - edges).min(axis=1) < 1e-12 * np.ptp(edges)
        inner = inner[~near & (inner > edges[0]) & (inner < edges[-1])]
        edges = self._merged(column, np.union1d(edges, inner), edges)
        return edges, observed.cdf(edges)

    def _merged(self, column: int, edges: Array, fixed: Array) -> Array:
        """The `fixed` edges, and as many of the others as leave enough readings in every bin."""
        gaps = np.diff(edges)
        margin = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps)) / 8
        # A reading on an edge counts for neither side.
        before, after = (self.part(column).observed.cdf(edges + shift) * self.fit.n for shift in (-margin, margin))
        ends = np.searchsorted(edges, fixed[np.searchsorted(fixed, edges)])  # The next fixed edge, from each.
        kept = [0]
        for index, end in enumerate(ends[1:], start=1):
            if index == end or min(before[index] - after[kept[-1]], before[end] - after[index]) >= FEWEST - 1e-6:
                kept.append(index)
        return edges[kept]

    def grid(self, column: int, most: int) -> Array:
        """The threshold, any jump, and about `most` round values: half evenly spaced, and half at quantiles."""
        axis, fit = self.axis(column), self.part(column)
        step = round_step(2 * (axis.high - axis.low) / most)
        first, last = math.ceil(axis.low / step - 1e-6), math.floor(axis.high / step + 1e-6)
        even = [multiple_of(step, count) for count in range(first, last + 1)]
        quantiles = _quantiles(fit.ppf, int(min(most, fit.n) / 2), axis)
        return np.unique([axis.low, axis.high, *even, *quantiles, *self.jump(column), fit.threshold[0]])

    def shareable(self, view: View) -> View:
        """The view without what would give a lone reading away."""
        if view.name == "groups":
            return self._trimmed(view)
        lone = [label for j, label in enumerate(self.fit.labels) if self._has_lone_reading(j)]
        if view.triangle and lone:
            return self._without_correlations(view, lone)
        charts = [
            replace(chart, title="") if chart.x.label in lone and disclosure.NOISE_SHARE in chart.title else chart
            for chart in view.charts
        ]
        return replace(view, charts=tuple(charts))

    def _without_correlations(self, view: View, lone: list[str]) -> View:
        """A corner plot without the titles of the pairs that have a column in `lone`."""
        labels = [chart.x.label for chart in view.charts[-view.triangle :]]
        pairs = [(i, j) for row, j in enumerate(labels) for i in labels[: row + 1]]
        hidden = [i != j and (i in lone or j in lone) for i, j in pairs]
        charts = tuple(
            replace(chart, title="r withheld") if hide else chart for chart, hide in zip(view.charts, hidden)
        )
        why = "A correlation is withheld where a reading far from the rest could be worked out from it."
        return replace(view, charts=charts, findings=view.findings + (why,) * any(hidden))

    def _has_lone_reading(self, column: int) -> bool:
        return self.keep(("lone", column), lambda: disclosure.has_lone_reading(self.part(column)))

    def _trimmed(self, view: View) -> View:
        """The view of the groups, with each curve kept to its group's own axis: further out, a step is one reading."""
        charts = []
        for chart in view.charts:
            column, groups, marks = self.fit.labels.index(chart.x.label), list(self.groups().values()), []
            for mark in chart.marks:
                if isinstance(mark, Line) and len(mark.x) > 2:
                    axis = groups.pop().axis(column)  # The last group is drawn first.
                    mark = replace(mark, y=np.where((mark.x < axis.low) | (mark.x > axis.high), np.nan, mark.y))
                marks.append(mark)
            charts.append(replace(chart, marks=tuple(marks)))
        return replace(view, charts=tuple(charts))


def _quantiles(ppf: Callable[[Array], Array], count: int, axis: Axis) -> Array:
    """Up to `count` quantiles on the axis, each as round as its distance from its neighbours allows.

    Where several coincide the CDF jumps or nearly so, and that value is kept, with another just below it.
    """
    if count < 1:
        return np.empty(0)
    finest = round_step(1e-9 * max(axis.high - axis.low, 1e-3 * abs(axis.high)))
    ticks, repeats = np.unique(np.ceil(ppf((np.arange(count) + 0.5) / count) / finest - 1e-3), return_counts=True)
    gaps = np.diff(ticks * finest, prepend=-np.inf, append=np.inf)
    values = []
    for tick, repeat, gap in zip(ticks, repeats, np.minimum(gaps[:-1], gaps[1:])):
        if repeat > 1:
            values += [multiple_of(finest, tick - 1), multiple_of(finest, tick)]
        else:
            step = round_step(min(gap, (axis.high - axis.low) / 4) / 2)
            values.append(multiple_of(step, round(tick * finest / step)))
    return np.array([value + 0.0 for value in values if axis.low < value < axis.high])
