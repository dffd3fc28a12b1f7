"""Bands and intervals, made in one way from any method's draws."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from deconv_lab._types import Array, Seed
from deconv_lab.distributions.gridded import Distribution, as_points
from deconv_lab.numerics.grid import contract, corners
from deconv_lab.results.component import ComponentFit


class Interval(NamedTuple):
    """An estimate and the ends of its confidence interval."""

    estimate: Any
    low: Any
    high: Any


def critical(level: float) -> float:
    """The normal quantile for a two-sided interval."""
    if not (isinstance(level, Real) and 0 < level < 1):
        raise ValueError(f"level must lie between 0 and 1, such as 0.95; got {level!r}.")
    return NormalDist().inv_cdf((1 + level) / 2)


class Scatter:
    """The sampling error of some columns of a piece. Points and boxes are in the user's units."""

    def __init__(self, piece: ComponentFit, columns: Sequence[int], rng: Seed) -> None:
        draws = piece.draws(rng)
        self.piece, self.columns = piece, list(columns)
        self.fitted = piece.distribution.marginal(columns)
        self.bulk = piece.estimate.distribution.marginal(columns)
        self.centre = Distribution(draws.knots, draws.centre).marginal(columns)
        axes = range(len(draws.knots))
        self.changes = np.einsum(draws.masses - draws.centre, [..., *axes], [..., *columns])

    def studentised(self, z: float) -> float:
        """A normal quantile, widened where the sd itself rests on a survey's few clusters."""
        design = self.piece.estimate.sample.design
        if design is None:
            return z
        from scipy.special import ndtr, stdtrit

        return float(-stdtrit(design.freedom, ndtr(-z)))

    def _standard(self, points: Array) -> Array:
        return self.piece.to_standard(points, self.columns)[:, self.columns]

    def _with_outliers(self, fitted: Array, bulk: Array, centre: Array, sd: Array) -> tuple[Array, Array]:
        """The centre and sd of a share, from those of the bulk's. No sd is under one row's weight."""
        share, n = self.piece.outliers.share, self.piece.reduction.row_counts.n
        far = np.clip(fitted - (1 - share) * bulk, 0, share)
        variance = ((1 - share) * sd) ** 2 + (far * (1 - bulk) ** 2 + (share - far) * bulk**2) / n + n**-2
        return fitted + (1 - share) * (centre - bulk), np.sqrt(variance)

    def boxes(self, lower: Array, upper: Array) -> tuple[Array, Array, Array]:
        """For (m, d) corners: the fitted share of each box, the centre of its interval, and its sd."""
        low, high = self._standard(lower), self._standard(upper)
        sides = [np.maximum(t.below(b) - t.below(a), 0) for t, a, b in zip(self.centre.tents, low.T, high.T)]
        sd = [np.sqrt(np.mean(contract(self.changes, [side[[k]] for side in sides]) ** 2)) for k in range(len(low))]
        fitted = self.fitted.prob(lower, upper)
        bulk, centre = self.bulk.prob(low, high), self.centre.prob(low, high)
        return fitted, *self._with_outliers(fitted, bulk, centre, np.array(sd))

    @cached_property
    def _curves(self) -> Array:
        """Each draw's change to the CDF, at the nodes."""
        return contract(self.changes, [tents.below(tents.knots) for tents in self.centre.tents])

    @cached_property
    def _sd(self) -> Array:
        return np.sqrt(np.mean(self._curves**2, axis=0))

    def multiple(self, level: float) -> float:
        """The number of sds within which the whole CDF stays, with probability `level`."""
        floor = self.piece.reduction.row_counts.n**-2
        largest = np.abs(self._curves / np.sqrt(self._sd**2 + floor)).reshape(len(self._curves), -1).max(axis=1)
        return max(float(np.quantile(largest, level)), critical(level))

    def edges(self, multiple: float, points: Array) -> tuple[Array, Array]:
        """The CDF's centre ∓ `multiple` sd at (m, d) points, widened where need be to hold the fit."""
        z = self._standard(points)
        cells = [tents.locate(x) for tents, x in zip(self.centre.tents, z.T)]
        sd = sum(share * self._sd.flat[index] for index, share in corners(cells, self._sd.shape))
        fitted, bulk, centre = (
            d.cdf(x).reshape(-1) for d, x in ((self.fitted, points), (self.bulk, z), (self.centre, z))
        )
        centre, sd = self._with_outliers(fitted, bulk, centre, np.asarray(sd))
        return np.clip(centre - multiple * sd, 0, fitted), np.clip(centre + multiple * sd, fitted, 1)

    def envelope(self, level: float, simultaneous: bool) -> Callable[[Array], tuple[Array, Array]]:
        multiple = self.studentised(self.multiple(level) if simultaneous else critical(level))
        if len(self.columns) > 1:
            return lambda points: self.edges(multiple, points)
        x, lower, upper = self._table(multiple, simultaneous)
        low, high = self.piece.support[self.columns[0]]

        def at(points: Array) -> tuple[Array, Array]:
            at, fitted = points[:, 0], self.fitted.cdf(points[:, 0])
            known = (at <= low) | (at >= high)
            ends = np.minimum(np.interp(at, x, lower), fitted), np.maximum(np.interp(at, x, upper), fitted)
            return np.where(known, fitted, ends[0]), np.where(known, fitted, ends[1])

        return at

    def _table(self, multiple: float, simultaneous: bool) -> tuple[Array, Array, Array]:
        """Rising edges in one column. A simultaneous band may be tightened to make them so; a pointwise one may not."""
        knots = self.fitted.knots[0]
        x = np.interp(np.arange(2 * len(knots) - 1) / 2, np.arange(len(knots)), knots)
        lower, upper = self.edges(multiple, x[:, None])
        if simultaneous:
            return x, np.maximum.accumulate(lower), np.minimum.accumulate(upper[::-1])[::-1]
        return x, np.minimum.accumulate(lower[::-1])[::-1], np.maximum.accumulate(upper)

    def quantiles(self, q: Array, level: float) -> Interval:
        """Where the pointwise band crosses each level. An end that the data cannot place is that of the support."""
        x, lower, upper = self._table(self.studentised(critical(level)), False)
        estimate, (least, most) = self.fitted.ppf(q), self.piece.support[self.columns[0]]
        low = np.where(q <= upper[4], least, np.minimum(np.interp(q, upper, x), estimate))
        high = np.where(q >= lower[-5], most, np.maximum(np.interp(q, lower, x), estimate))
        return Interval(estimate, *(np.where(np.isnan(estimate), np.nan, end)[()] for end in (low, high)))


Parts = Sequence[tuple[Scatter, Sequence[int]]]  # Independent factors, each with its columns' places in the fit.


@dataclass(frozen=True, eq=False)
class Band:
    """A confidence band for the CDF. If `simultaneous`, it holds the whole curve with probability `level`."""

    level: float
    simultaneous: bool
    _factors: Sequence[tuple[Callable[[Array], tuple[Array, Array]], Sequence[int]]]

    @classmethod
    def of(cls, parts: Parts, level: float, simultaneous: bool) -> "Band":
        critical(level)
        each = level ** (1 / len(parts))  # Where every factor's band holds, so does their product.
        return cls(level, simultaneous, [(scatter.envelope(each, simultaneous), places) for scatter, places in parts])

    def lower(self, x: ArrayLike) -> Any:
        return self._edge(0, x)

    def upper(self, x: ArrayLike) -> Any:
        return self._edge(1, x)

    def _edge(self, side: int, x: ArrayLike) -> Any:
        points, shape = as_points(x, sum(len(places) for _, places in self._factors))
        return np.prod([edges(points[:, places])[side] for edges, places in self._factors], axis=0).reshape(shape)[()]

    def __repr__(self) -> str:
        return f"Band(level={self.level}, simultaneous={self.simultaneous})"


def share_interval(parts: Parts, lower: Array, upper: Array, level: float) -> Interval:
    """For (m, d) corners. Independent factors' variances combine as those of any product do."""
    z = parts[0][0].studentised(critical(level))
    fitted, centres, sds = np.array([s.boxes(lower[:, places], upper[:, places]) for s, places in parts]).swapaxes(0, 1)
    estimate, centre = fitted.prod(axis=0), centres.prod(axis=0)
    sd = np.sqrt(np.maximum((centres**2 + sds**2).prod(axis=0) - centre**2, 0))
    return Interval(estimate, np.clip(centre - z * sd, 0, estimate), np.clip(centre + z * sd, estimate, 1))
