"""Intervals and bands. Each is a pair of quantiles of a statistic over draws of the whole distribution."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from deconv_lab._types import Array
from deconv_lab.distributions.draws import Draws
from deconv_lab.distributions.gridded import Distribution, as_points
from deconv_lab.numerics.grid import corners

_NODES = (1000, 40, 14, 8)  # By dimension: the most on an axis at which a band is worked out.
_PADDING = 0.45  # Of the widest part. It was chosen with `benchmarks/intervals.py signals --calibration`.

Edges = Callable[[Array], tuple[Array, Array]]  # From (m, d) points to the lower and upper edge of a band.


class Interval(NamedTuple):
    """An estimate and the ends of its confidence interval."""

    estimate: Any
    low: Any
    high: Any

    @classmethod
    def of(cls, estimate: ArrayLike, values: Array, level: float) -> "Interval":
        """From the statistic's `values` in the draws, along the first axis. It is widened to hold the estimate."""
        estimate = np.asarray(estimate, dtype=float)
        low, high = _ends(values, level).reshape(2, *estimate.shape)
        return cls(estimate[()], np.minimum(low, estimate)[()], np.maximum(high, estimate)[()])


def checked(level: float) -> float:
    if not (isinstance(level, Real) and 0 < level < 1):
        raise ValueError(f"level must lie between 0 and 1, such as 0.95; got {level!r}.")
    return level


def _ends(values: Array, level: float) -> Array:
    """As `np.quantile(..., axis=0, method="weibull")`, which takes twice as long as this sort."""
    values, last = np.sort(values, axis=0), len(values) - 1
    places = np.clip(np.array([1 - checked(level), 1 + level]) / 2 * (last + 2) - 1, 0, last)
    below, above = values[np.floor(places).astype(np.intp)], values[np.ceil(places).astype(np.intp)]
    return np.where(np.isnan(values[-1]), np.nan, below + ((above - below).T * (places % 1)).T)


@dataclass(frozen=True, eq=False)
class Band:
    """A confidence band. If `simultaneous`, it holds the whole curve with probability `level`."""

    level: float
    simultaneous: bool
    _factors: Sequence[tuple[Edges, int]]  # Independent ones, each with its number of columns.

    @classmethod
    def of(
        cls, parts: Sequence[tuple[Distribution, Draws]], n: float, level: float, simultaneous: bool, density: bool
    ) -> "Band":
        if max(part[0].dimension for part in parts) > len(_NODES):
            raise ValueError(f"A band needs at most {len(_NODES)} columns: take marginal(columns) first.")
        each = checked(level) ** (1 / len(parts))  # Where every factor's band holds, so does their product.
        factors = [(_envelope(*part, n, each, simultaneous, density), part[0].dimension) for part in parts]
        return cls(level, simultaneous, factors)

    def lower(self, x: ArrayLike) -> Any:
        return self._edge(0, x)

    def upper(self, x: ArrayLike) -> Any:
        return self._edge(1, x)

    def _edge(self, side: int, x: ArrayLike) -> Any:
        ends = np.cumsum([size for _, size in self._factors])
        points, shape = as_points(x, int(ends[-1]))
        parts = zip(self._factors, np.split(points, ends[:-1], axis=1))
        return np.prod([edges(own)[side] for (edges, _), own in parts], axis=0).reshape(shape)[()]

    def __repr__(self) -> str:
        return f"Band(level={self.level}, simultaneous={self.simultaneous})"


def _envelope(fitted: Distribution, draws: Draws, n: float, level: float, simultaneous: bool, density: bool) -> Edges:
    """The edges are tabulated as offsets from the draws' mean curve, which is exact between the nodes."""
    nodes = [_nodes(knots, _NODES[fitted.dimension - 1]) for knots in draws.knots]
    curves = draws.pdf_grid(nodes) if density else draws.cdf_grid(nodes)
    centre = curves.mean(axis=0)
    mean: Distribution | None = draws.average
    ends = _ends(curves, level)
    if simultaneous:
        # Each side of the pointwise band is padded, and stretched until `level` of the draws lie wholly within. The
        # padding moves width to the tails, where the draws rest most on the families' shapes. It is at least one row.
        widths = np.abs(ends - centre)
        if density and fitted.dimension == 1:  # At an edge a density may have no bound.
            inner = draws.average.cdf(nodes[0])
            widths = widths[:, np.abs(inner - 0.5) <= max(0.45, np.abs(inner - 0.5).min())]
        widest = min(widths.max(), 1.5 * widths.min(axis=0).max())  # Doubt on one side only is no guide to the rest.
        floor = _PADDING / 4 * widest if density else max(_PADDING * widest, 1 / n)
        below, above = np.hypot(ends - centre, floor) + 1e-300
        excess = np.maximum((centre - curves) / below, (curves - centre) / above).reshape(len(curves), -1).max(axis=1)
        multiple = float(np.quantile(excess, level, method="weibull"))
        ends = np.array(
            [np.minimum(centre - multiple * below, ends[0]), np.maximum(centre + multiple * above, ends[1])]
        )
    if fitted.dimension == 1 and not density:  # Every knot is then a node, and the edges are made to rise.
        ends = np.array([np.maximum.accumulate(ends[0]), np.minimum.accumulate(ends[1, ::-1])[::-1]])
        centre, mean = np.zeros_like(centre), None
    offsets = (ends - centre).reshape(2, -1)

    def curve(distribution: Distribution, points: Array) -> Array:
        return distribution.pdf(points) if density else distribution.cdf(points)

    def edges(points: Array) -> tuple[Array, Array]:
        places = [np.interp(x, own, np.arange(len(own))) for x, own in zip(np.nan_to_num(points.T), nodes)]
        cells = [(k := np.minimum(place.astype(np.intp), len(own) - 2), place - k) for place, own in zip(places, nodes)]
        own, middle = curve(fitted, points).reshape(-1), 0 if mean is None else curve(mean, points).reshape(-1)
        lower, upper = middle + np.sum([share * offsets[:, at] for at, share in corners(cells, centre.shape)], axis=0)
        lower, upper = np.where(np.isinf(points).all(axis=1), own, [lower, upper])
        return np.clip(lower, 0, own), np.clip(upper, own, np.inf if density else 1)

    return edges


def _nodes(knots: Array, most: int) -> Array:
    """Some of the knots, with both sides of every point mass."""
    jumps = knots[1:][np.diff(knots) == 0]
    some = knots[np.linspace(0, len(knots) - 1, most).round().astype(int)]
    return np.unique(np.r_[some, jumps, jumps - 1e-9 * np.ptp(knots) / len(knots)])
