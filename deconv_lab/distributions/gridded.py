"""The one distribution type that every estimator returns."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from deconv_lab._types import Array, Seed
from deconv_lab.numerics.grid import accumulate

_BLOCK = 2**15  # Points evaluated at a time, so that the temporaries stay in cache.


class LinearBSplines:
    """The basis on one axis: at each knot, a triangular density that reaches to the neighbouring knots.

    Where a knot is repeated the density may jump, and a knot that lies on both its neighbours is a point mass.
    """

    def __init__(self, knots: Array) -> None:
        self.knots = knots
        self.widths = knots[1:] - knots[:-1]
        self.before = np.concatenate([[0.0], self.widths])
        self.after = np.concatenate([self.widths, [0.0]])
        self.areas = (self.before + self.after) / 2

    @cached_property
    def heights(self) -> Array:
        return np.divide(1, self.areas, out=np.zeros(len(self.knots)), where=self.areas > 0)

    @cached_property
    def rising(self) -> Array:
        """The share of each tent that lies at or below its knot."""
        return np.where(self.areas > 0, self.before * self.heights / 2, 1)

    def locate(self, x: Array) -> tuple[Array, Array]:
        """The interval that holds each point, and how far along it the point is. NaN stays NaN."""
        index = np.searchsorted(self.knots[1:-1], x, side="right")
        offsets, widths = np.clip(x, self.knots[0], self.knots[-1]) - self.knots[index], self.widths[index]
        return index, offsets / np.maximum(widths, 1e-300) + ((widths == 0) & (x >= self.knots[-1]))

    def density_terms(self, x: Array) -> list[tuple[Array, Array]]:
        """(index, factor) pairs that give the density from the table of masses."""
        index, along = self.locate(x)
        inside = (x >= self.knots[0]) & (x <= self.knots[-1])
        return [
            (index, inside * (1 - along) * self.heights[index]),
            (index + 1, inside * along * self.heights[index + 1]),
        ]

    def cdf_terms(self, x: Array) -> list[tuple[Array, Array]]:
        """(index, factor) pairs that give the CDF from the running sum of the masses, led by a zero."""
        index, along = self.locate(x)
        pending = np.where(x < self.knots[0], 1, (1 - self.rising[index]) * (1 - along) ** 2)
        reached = self.rising[index + 1] * along**2
        return [(index, pending), (index + 1, 1 - pending - reached), (index + 2, reached)]

    def below(self, x: Array) -> Array:
        """The (points, knots) matrix of each tent's share at or below each point."""
        rank = np.arange(len(self.knots))
        return np.asarray(sum(factor[:, None] * (rank < index[:, None]) for index, factor in self.cdf_terms(x)))

    def densities(self, x: Array) -> Array:
        """The (points, knots) matrix of each tent's density at each point."""
        rank = np.arange(len(self.knots))
        return np.asarray(sum(factor[:, None] * (rank == index[:, None]) for index, factor in self.density_terms(x)))

    @property
    def means(self) -> Array:
        return self.knots + (self.after - self.before) / 3

    @property
    def variances(self) -> Array:
        return (self.before**2 + self.after**2 + self.before * self.after) / 18


Terms = Callable[[LinearBSplines, Array], list[tuple[Array, Array]]]


@dataclass(frozen=True, eq=False)
class Distribution:
    """A probability distribution whose density is multilinear between the knots of a grid, and zero outside.

    `masses` has one entry for each node of the grid; they are non-negative and add to 1. Knots need not be evenly
    spaced, which is how transformed scales and far outliers are carried. Points have shape (m,) in one dimension,
    else (m, d).
    """

    knots: tuple[Array, ...]
    masses: Array

    @classmethod
    def from_density(cls, knots: Sequence[Array], density: Array) -> "Distribution":
        """The distribution whose density at the nodes is proportional to the non-negative `density`."""
        masses = density.astype(float)
        for j, axis in enumerate(knots):
            masses *= LinearBSplines(axis).areas.reshape((-1,) + (1,) * (len(knots) - 1 - j))
        return cls(tuple(knots), masses / masses.sum())

    @classmethod
    def from_histogram(cls, edges: Sequence[Array], masses: Array) -> "Distribution":
        """The distribution that is even within each cell. A cell with no width is a point mass."""
        for j in range(len(edges)):
            masses = masses.repeat(2, axis=j)
        return cls(tuple(axis.repeat(2)[1:-1] for axis in edges), masses / masses.sum())

    @property
    def point_mass(self) -> float:
        """The share of one column that lies in point masses."""
        return float(self.masses @ (self.tents[0].areas == 0))

    @property
    def dimension(self) -> int:
        return len(self.knots)

    @cached_property
    def tents(self) -> tuple[LinearBSplines, ...]:
        return tuple(LinearBSplines(knots) for knots in self.knots)

    @cached_property
    def _running(self) -> Array:
        running = np.pad(accumulate(self.masses), [(1, 0)] * self.dimension)
        return running / running.flat[-1]

    def cdf(self, x: ArrayLike) -> Any:
        """P(X ≤ x), in every coordinate at once."""
        return np.clip(self._evaluate(x, self._running, LinearBSplines.cdf_terms), 0, 1)

    def pdf(self, x: ArrayLike) -> Any:
        """The density: the derivative of `cdf`, which leaves any point mass out."""
        return self._evaluate(x, self.masses, LinearBSplines.density_terms)

    def prob(self, lower: Array, upper: Array) -> Array:
        """The mass of each box between (m, d) corners, which may be infinite. An empty box has none."""
        upper = np.maximum(lower, upper)
        total = np.zeros(len(lower))
        for corner in itertools.product((False, True), repeat=self.dimension):
            total += (-1) ** sum(corner) * self._evaluate(
                np.where(corner, lower, upper), self._running, LinearBSplines.cdf_terms
            ).ravel()
        return np.clip(total, 0, 1)

    def cdf_grid(self, axes: Sequence[Array]) -> Array:
        """`cdf` on the product of one vector of points for each column."""
        return self._tabulate(axes, self._running, LinearBSplines.cdf_terms)

    def pdf_grid(self, axes: Sequence[Array]) -> Array:
        """`pdf` on the product of one vector of points for each column."""
        return self._tabulate(axes, self.masses, LinearBSplines.density_terms)

    def _tabulate(self, axes: Sequence[Array], table: Array, terms: Terms) -> Array:
        for j, (tents, x) in enumerate(zip(self.tents, axes)):
            shape = (-1,) + (1,) * (self.dimension - 1 - j)
            table = np.asarray(sum(table.take(k, axis=j) * factor.reshape(shape) for k, factor in terms(tents, x)))
        return table

    def _evaluate(self, x: ArrayLike, table: Array, terms: Terms) -> Any:
        points, shape = as_points(x, self.dimension)
        strides = [int(np.prod(table.shape[j + 1 :])) for j in range(table.ndim)]
        flat, result = table.ravel(), np.zeros(len(points))
        for start in range(0, len(points), _BLOCK):
            block = slice(start, start + _BLOCK)
            by_axis = [
                [(index * stride, factor) for index, factor in terms(tents, column)]
                for tents, column, stride in zip(self.tents, points[block].T, strides)
            ]
            for combination in itertools.product(*by_axis):
                term = flat[sum(index for index, _ in combination)]
                for _, factor in combination:
                    term *= factor
                result[block] += term
        return result.reshape(shape)[()]

    def ppf(self, q: ArrayLike) -> Any:
        """The inverse of `cdf`, in one dimension. Levels outside [0, 1] give NaN."""
        if self.dimension > 1:
            raise ValueError("ppf needs one column: take marginal(column) first.")
        (tents,), levels = self.tents, np.asarray(q, dtype=float)
        masses = self.masses / self.masses.sum()
        opening, closing = (masses * (1 - tents.rising))[:-1], (masses * tents.rising)[1:]
        opening[0] += masses[0] * tents.rising[0]  # A point mass at the first knot.
        held = np.flatnonzero(opening + closing > 0)
        opening, closing = opening[held], closing[held]
        ends = np.cumsum(opening + closing)
        index = np.searchsorted(ends[:-1], levels)
        a, b = opening[index], closing[index]
        # Along an interval the mass so far is a(2u − u²) + bu²; this root is stable when a and b are close.
        share = np.clip(1 - (ends[index] - levels) / (a + b), 0, 1)
        root = a + np.sqrt(a * a * (1 - share) + b * b * share)
        along = np.where(levels == 1, 1, share * (a + b) / np.where(root > 0, root, 1))
        x = tents.knots[held[index]] + along * tents.widths[held[index]]
        return np.where((levels >= 0) & (levels <= 1), x, np.nan)[()]

    def rvs(self, size: int | tuple[int, ...] = 1, rng: Seed = None) -> Array:
        """Random draws: shape `size` in one dimension, else with a last axis for the columns."""
        generator = np.random.default_rng(rng)
        count = int(np.prod(size))
        masses = self.masses.ravel()
        nodes = np.repeat(np.arange(masses.size), generator.multinomial(count, masses / masses.sum()))
        generator.shuffle(nodes)
        draws = self.around(nodes, generator)
        return draws.reshape(size) if self.dimension == 1 else draws.reshape(*np.atleast_1d(size), self.dimension)

    def around(self, nodes: Array, generator: np.random.Generator) -> Array:
        """A random point from the tent of each node, as (nodes, d)."""
        count = len(nodes)
        draws = np.empty((count, self.dimension))
        for j, (tents, index) in enumerate(zip(self.tents, np.unravel_index(nodes, self.masses.shape))):
            side = np.where(generator.random(count) < tents.rising[index], -tents.before[index], tents.after[index])
            draws[:, j] = tents.knots[index] + side * (1 - np.sqrt(generator.random(count)))
        return draws

    def marginal(self, columns: Sequence[int]) -> "Distribution":
        """The distribution of the chosen columns, in the order given."""
        return Distribution(
            tuple(self.knots[j] for j in columns), np.einsum(self.masses, range(self.dimension), list(columns))
        )

    def given(self, values: Mapping[int, float]) -> "Distribution":
        """The distribution of the other columns, where those named by position take these values."""
        return Distribution(*conditioned(self.tents, self.masses, values))

    def mapped(self, maps: Sequence[Callable[[Array], Array]]) -> "Distribution":
        """The distribution after an increasing map of each column."""
        return Distribution(tuple(f(knots) for f, knots in zip(maps, self.knots)), self.masses)

    def mean(self) -> Array:
        return np.array([self.marginal([j]).masses @ tents.means for j, tents in enumerate(self.tents)])

    def median(self) -> Any:
        return self.ppf(0.5)

    def sf(self, x: ArrayLike) -> Any:
        """P(X > x), in one dimension."""
        return 1 - self.cdf(x)

    def var(self) -> Array:
        return np.diag(self.cov())

    def std(self) -> Array:
        return np.sqrt(self.var())

    def cov(self) -> Array:
        centred = [tents.means - mean for tents, mean in zip(self.tents, self.mean())]
        cov = np.diag([self.marginal([j]).masses @ (centred[j] ** 2 + t.variances) for j, t in enumerate(self.tents)])
        for j, k in itertools.combinations(range(self.dimension), 2):
            cov[j, k] = cov[k, j] = centred[j] @ self.marginal([j, k]).masses @ centred[k]
        return cov


def conditioned(
    tents: Sequence[LinearBSplines], masses: Array, values: Mapping[int, float]
) -> tuple[tuple[Array, ...], Array]:
    """The knots and masses of the columns that have no value. Leading dimensions are a batch."""
    d, free = len(tents), [each.knots for j, each in enumerate(tents) if j not in values]
    batch = masses.ndim - d
    for j in sorted(values, reverse=True):
        masses = np.moveaxis(masses, batch + j, -1) @ tents[j].densities(np.array([values[j]]))[0]
    totals = masses.sum(axis=tuple(range(batch, masses.ndim)), keepdims=True)
    if not (totals > 0).all():
        raise ValueError("The fit has no density at the given values, so it says nothing of the other columns there.")
    return tuple(free), masses / totals


def as_points(x: ArrayLike, dimension: int) -> tuple[Array, tuple[int, ...]]:
    """Query points as an (m, d) array, and the shape that the answer should have."""
    points = np.asarray(x, dtype=float)
    if dimension == 1 or points.shape == (0,):
        return points.reshape(-1, dimension), points.shape
    if points.ndim == 0 or points.shape[-1] != dimension:
        raise ValueError(f"Points need shape (m, {dimension}), one column for each of the fit's; got {points.shape}.")
    return points.reshape(-1, dimension), points.shape[:-1]
