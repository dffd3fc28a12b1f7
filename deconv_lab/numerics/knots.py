"""Knots that lie close together where a first guess at the distribution has detail, and far apart in its gaps."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from deconv_lab._types import Array

LEVELS = 400  # Quantiles that describe a column.
GROWTH = 0.3  # The most by which a spacing grows per unit of distance: tails and gaps cost knots logarithmically.
_ADAPTATION = 0.3  # The power of the data's sparsity that spacings follow.
_STEP = {1: 0.16, 2: 0.33}  # By dimension: between the central knots, in sds of X,
_MOST = {1: (70, 140), 2: (18, 24)}  # and the most gaps on an axis, without and with clusters.


@dataclass(frozen=True, eq=False)
class Pilot:
    """A first guess at one column of X, made before any fit. It decides only where the fit has resolution."""

    points: Array  # Increasing guesses at the true values,
    weights: Array  # their shares,
    steps: Array  # and the step to which readings near each were rounded or binned, or 0.
    n: float
    scale: float  # A robust sd of X, and no less than the least that the data could reveal.
    noise: float  # The sd of the noise in the more precise rows.
    reach: tuple[float, float]  # How far the readings suggest that X might go.
    normal: bool = False  # Whether X is standard normal under a parametric model that was fitted to the rows.

    @cached_property
    def values(self) -> Array:
        """LEVELS + 1 quantiles, from the least to the greatest."""
        levels = np.linspace(1.317e-6, 1 - 0.7e-6, LEVELS + 1)  # Off whole numbers of rows, where a quantile jumps.
        values = self.points[np.searchsorted(np.cumsum(self.weights[:-1]), levels)]
        return values + 1e-9 * self.scale * (levels - 0.5)

    @property
    def centre(self) -> float:
        return float(self.values[LEVELS // 2])

    def by_rank(self, knots: Array) -> "Pilot":
        """The pilot on the scale on which the knots are 0, 1, 2, …"""
        moved = replace(self, points=np.interp(self.points, knots, np.arange(len(knots))))
        return replace(moved, scale=max(float(np.ptp(moved.values[[LEVELS // 10, -1 - LEVELS // 10]])) / 2.563, 1))

    def knots(self, support: tuple[float, float], dimension: int, fineness: float) -> Array:
        """Knots within the support, as close as the data could tell apart."""
        (floor, ceiling), n = support, self.n
        first, last = min(self.reach[0], ceiling), max(self.reach[1], floor)
        scale = min(self.scale, (ceiling - floor) / 3)
        step = _STEP[dimension] * min(1, (n / 1e4) ** -0.07) / fineness
        places, widths = self._clusters()
        widths, values = step * widths, np.clip(self.values, floor, ceiling)
        # Each point's window holds `count` levels, and is centred on it.
        count = int(LEVELS * np.clip(2 / np.sqrt(n), 0.01, 0.3) + 1e-6)
        middles, radii = (values[count:] + values[:-count]) / 2, (values[count:] - values[:-count]) / 2

        def overall(x: Array) -> Array:
            radius = np.interp(x, middles, radii) + np.maximum(middles[0] - x, 0) + np.maximum(x - middles[-1], 0)
            sparsity = np.maximum(radius * LEVELS / (1.25 * count * scale), 1e-3)
            return step * scale * np.hypot(1, (x - self.centre) / (4 * scale)) * sparsity**_ADAPTATION

        clustered = widths < overall(places)
        places, widths = places[clustered, None], widths[clustered, None]

        def spacing(x: Array) -> Array:
            gap = np.minimum(overall(x), (widths + GROWTH * np.abs(x - places)).min(axis=0, initial=np.inf))
            return np.maximum(gap, np.maximum(min(self.noise, scale) / 5, np.interp(x, self.points, self.steps) / 3))

        margins = (0.5 + 4 / np.sqrt(n)) * np.minimum(scale, 2 * spacing(np.array([first, last])) / step)
        # A long tail goes on beyond the last of a few rows.
        tails = np.abs(self.values[[0, -1]] - self.values[[LEVELS // 10, -1 - LEVELS // 10]])
        margins = np.maximum(margins, min(200 / n, 1.5) * tails / dimension**2) + self.steps[[0, -1]] / 2
        low, high = max(floor, first - margins[0]), min(ceiling, last + margins[1])
        most = int(_MOST[dimension][bool(clustered.any())] * fineness**0.5)
        gaps = np.diff(spaced(np.r_[low, np.clip(values[::4], low, high), high], spacing, 6, most))
        logs = np.convolve(np.pad(np.log(gaps), 2, mode="edge"), np.array([1, 4, 6, 4, 1]) / 16, "valid")
        if clustered.any() or gaps.max() > 100 * gaps.min():  # Evening out wide gaps would move the narrow ones.
            return np.r_[low, low + np.cumsum(gaps[:-1]), high]
        return np.r_[low, low + np.cumsum(np.exp(logs[:-1])) * ((high - low) / np.exp(logs).sum()), high]

    def _clusters(self) -> tuple[Array, Array]:
        """Places round which the mass stops growing in step with the distance, and a generous sd for each."""
        weights = np.minimum(self.weights, max(1 / LEVELS, 1 / self.n))  # A tie is no cluster.
        running = np.r_[0, np.cumsum(weights)]
        levels = 1 / (1 + np.exp(np.linspace(1, -1, 61) * np.log(self.n)))
        index = np.searchsorted(running[1:-1], np.r_[levels, np.arange(0.0131, 1, 0.02)] * running[-1])
        places = self.points[index]
        least = max(self.noise / 2, 1.7 * float(self.steps.min()), 1e-7 * self.scale)
        radii = least * 2.0 ** np.arange(max(np.log2(max(np.ptp(self.points), least) / least), 1) + 2)
        ends = running[np.searchsorted(self.points, places[:, None] + np.multiply.outer([-1, 1], radii)[:, None])]
        held = ends[1] - ends[0]
        inner, outer = self.n * held[:, :-2], self.n * held[:, 2:]
        # Over four times the radius, an even density holds four times the rows.
        saturated = inner - 0.4 * outer > 3 * np.sqrt(0.24 * outer) + 1e-6
        saturated &= radii[:-2] >= 1.7 * self.steps[index, None]
        found, first = saturated.any(axis=1), saturated.argmax(axis=1)
        shares = np.maximum(held[np.arange(len(places)), first + 2], 1e-12)
        return places[found], (2.2 * radii[first] * shares**-0.15)[found]


def spaced(anchors: Array, spacing: Callable[[Array], Array], fewest: int, most: int) -> Array:
    """Points from the least of the `anchors` to the greatest, about `spacing` apart, which may grow only slowly."""
    x = np.unique(anchors)
    for _ in range(200):
        widths = np.diff(x)
        gap = graded(spacing(x), GROWTH * widths)
        coarse = widths > 0.7 * np.minimum(gap[1:], gap[:-1])
        if not coarse.any() or len(x) > 20 * most:
            break
        x = np.union1d(x, x[:-1][coarse] + widths[coarse] * np.array([[0.25], [0.5], [0.75]]))
    paces = widths * 2 / (gap[1:] + gap[:-1])
    return equidistributed(x, paces, int(np.clip(np.ceil(paces.sum()), fewest, most)) + 1)


def graded(gaps: Array, rises: Array) -> Array:
    """The widest gaps, none over the one given, that differ from their neighbours by no more than the `rises`."""
    for order in (1, -1):
        climb = np.concatenate([[0], np.cumsum(rises[::order])])
        gaps = np.maximum(np.minimum.accumulate(gaps[::order] - climb) + climb, gaps.min())[::order]
    return gaps


def equidistributed(x: Array, paces: Array, count: int) -> Array:
    """`count` points from the first of `x` to the last, of which each gap in `x` gets a share as its pace is."""
    rank = np.concatenate([[0], np.cumsum(paces)])
    return np.interp(np.linspace(0, rank[-1], count), rank, x)


def subdivide(edges: Array, parts: int) -> Array:
    """The edges with each gap cut into equal parts."""
    return np.interp(np.arange((len(edges) - 1) * parts + 1) / parts, np.arange(len(edges)), edges)


def midpoints(edges: Array) -> Array:
    return (edges[..., 1:] + edges[..., :-1]) / 2
