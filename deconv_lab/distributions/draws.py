"""Many distributions on one grid, whose scatter is the uncertainty of a fit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from deconv_lab._types import Array
from deconv_lab.distributions.gridded import Distribution, LinearBSplines, conditioned
from deconv_lab.numerics import transport
from deconv_lab.numerics.grid import contract


@dataclass(frozen=True, eq=False)
class Draws:
    """Each method gives what `Distribution`'s would, for all the draws at once, along a new first axis."""

    knots: tuple[Array, ...]
    masses: Array  # (draws, *shape)

    def __len__(self) -> int:
        return len(self.masses)

    def __getitem__(self, k: int) -> Distribution:
        draw = Distribution(self.knots, self.masses[k])
        vars(draw)["tents"] = self.tents
        return draw

    @cached_property
    def tents(self) -> tuple[LinearBSplines, ...]:
        return tuple(map(LinearBSplines, self.knots))

    @property
    def average(self) -> Distribution:
        return Distribution(self.knots, self.masses.mean(axis=0))

    def marginal(self, columns: Sequence[int]) -> "Draws":
        axes = list(range(len(self.knots)))
        if list(columns) == axes:
            return self
        return Draws(tuple(self.knots[j] for j in columns), np.einsum(self.masses, [..., *axes], [..., *columns]))

    def given(self, values: Mapping[int, float]) -> "Draws":
        return Draws(*conditioned(self.tents, self.masses, values))

    def mapped(self, maps: Sequence[Callable[[Array], Array]]) -> "Draws":
        return Draws(tuple(f(knots) for f, knots in zip(maps, self.knots)), self.masses)

    def shifted(self, j: int, places: Array, shifts: Array) -> "Draws":
        """With each draw's values in one column moved by its row of `shifts`, which hold at `places`.

        Nothing leaves the range of the knots, and point masses stay where they are.
        """
        tents, masses = self.tents[j], np.moveaxis(self.masses, j + 1, -1)
        spread, known = masses * (tents.areas > 0), np.isfinite(places)
        edges = np.r_[tents.knots[0], tents.knots[0] + np.cumsum(tents.areas)]
        hats = np.array([np.interp(edges, places[known], unit) for unit in np.eye(int(known.sum()))])
        sources = edges - shifts[:, known] @ hats
        sources[:, [0, -1]] = edges[[0, -1]]
        folded = (sources[:, 1:] < sources[:, :-1]).any(axis=1)
        sources[folded] = np.maximum.accumulate(sources[folded], axis=1)
        ranks = transport.as_ranks(sources, edges).reshape(len(sources), *[1] * (masses.ndim - 2), -1)
        return Draws(self.knots, np.moveaxis(transport.between(spread, ranks) + (masses - spread), -1, j + 1))

    def sample(self, count: int, rng: np.random.Generator) -> tuple[Array, Callable[[int], Array]]:
        """(count, d) points from the mean of the draws, and the weights under which they stand for draw k."""
        masses = np.maximum(self.masses.reshape(len(self), -1), 0)
        mean = masses.mean(axis=0)
        nodes = rng.permutation(np.searchsorted(np.cumsum(mean[:-1]), (np.arange(count) + 0.5) / count * mean.sum()))
        return self[0].around(nodes, rng), lambda k: (masses[k] / (mean + 1e-300))[nodes]

    def cdf_grid(self, axes: Sequence[Array]) -> Array:
        return contract(self.masses, [tents.below(x) for tents, x in zip(self.tents, axes)])

    def pdf_grid(self, axes: Sequence[Array]) -> Array:
        return contract(self.masses, [tents.densities(x) for tents, x in zip(self.tents, axes)])

    def prob(self, lower: Array, upper: Array) -> Array:
        sides = [np.maximum(t.below(b) - t.below(a), 0) for t, a, b in zip(self.tents, lower.T, upper.T)]
        shares = self.masses @ sides[-1].T
        for side in sides[-2::-1]:
            shares = (shares * side.T).sum(axis=-2)
        return shares

    def cdf(self, x: Array) -> Array:
        """For one column and a vector of points."""
        return self.cdf_grid([x])

    @cached_property
    def _levels(self) -> Array:
        """Each draw's CDF at the knots, lifted by twice its number so that all rise as one sequence."""
        running = self.masses.cumsum(axis=1) - self.masses * (1 - self.tents[0].rising)
        return np.maximum.accumulate((running + 2 * np.arange(len(self))[:, None]).ravel())

    def ppf(self, q: Array) -> Array:
        """For one column and a vector of levels."""
        least = self._levels[:: len(self.knots[0]), None]  # Above 0 where the first knot is a point mass.
        levels = np.maximum(q + 2 * np.arange(len(self))[:, None], least)
        return np.interp(levels, self._levels, np.tile(self.knots[0], len(self)))

    def mean(self) -> Array:
        """For one column."""
        return self.masses @ self.tents[0].means

    def var(self) -> Array:
        """For one column."""
        (tents,) = self.tents
        return np.abs((self.masses * ((tents.means - self.mean()[:, None]) ** 2 + tents.variances)).sum(axis=1))
