"""Many mixtures, whose scatter is the uncertainty of a fit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from deconv_lab._types import Array
from deconv_lab.distributions.mixture import Mixture

_POINTS = 128  # For a box's mass. The draws share their points with the fit, so most of the error cancels.


@dataclass(frozen=True, eq=False)
class MixtureDraws:
    """It has the methods of `Draws`."""

    average: Mixture  # The fit, about which they scatter.
    draws: Sequence[Mixture]

    def __len__(self) -> int:
        return len(self.draws)

    def __getitem__(self, k: int) -> Mixture:
        return self.draws[k]

    @cached_property
    def _stack(self) -> Mixture:
        """All the draws along a leading axis, without their transforms."""
        weights, means, covariances = zip(*((each.weights, each.means, each.covariances) for each in self.draws))
        return Mixture(np.array(weights), np.array(means), np.array(covariances))

    @property
    def knots(self) -> tuple[Array, ...]:
        return self.average.knots

    def marginal(self, columns: Sequence[int]) -> "MixtureDraws":
        return MixtureDraws(self.average.marginal(columns), [each.marginal(columns) for each in self.draws])

    def given(self, values: Mapping[int, float]) -> "MixtureDraws":
        return MixtureDraws(self.average.given(values), [each.given(values) for each in self.draws])

    def sample(self, count: int, rng: np.random.Generator) -> tuple[Array, Callable[[int], Array]]:
        """(count, d) points from the fit, and the weights under which they stand for draw k's normal laws."""
        fit = self.average
        z, centre = replace(fit, transforms=()).rvs(count, rng).reshape(count, -1), fit.means[fit.weights.argmax()]
        terms, (i, j) = np.c_[np.ones(count), z - centre].T, np.triu_indices(fit.dimension + 1)
        products = terms[i] * terms[j]

        def density(law: Mixture) -> Array:
            """Up to a constant. Each exponent is a quadratic form in (1, z), so one product of matrices gives all."""
            offsets = np.dstack([centre - law.means, np.broadcast_to(np.eye(fit.dimension), law.covariances.shape)])
            forms = -(offsets.mT @ np.linalg.solve(law.covariances, offsets))[:, i, j] / (1 + (i == j))
            forms[:, 0] += np.log(law.weights) - (np.linalg.slogdet(law.covariances)[1] - volume) / 2
            return np.exp(np.maximum(forms @ products, -300)).sum(axis=0)

        volume = np.linalg.slogdet(fit.covariances)[1].min()
        own = density(fit)
        return fit.inverse(z), lambda k: density(self[k]) / own

    def prob(self, lower: Array, upper: Array) -> Array:
        low, high = (np.array([each.forward(corner) for each in self.draws]) for corner in (lower, upper))
        error = self.average.prob(lower, upper, _POINTS) - self.average.prob(lower, upper)
        return np.clip(self._stack.prob(low, high, _POINTS) - error, 0, 1)

    def cdf(self, x: Array) -> Array:
        """For one column and a vector of points."""
        return self.prob(np.full((len(x), 1), -np.inf), x[:, None])

    def cdf_grid(self, axes: Sequence[Array]) -> Array:
        if len(axes) == 1:
            return self.cdf(axes[0])
        return np.array([each.cdf_grid(axes, 32 * _POINTS) for each in self.draws])

    def pdf_grid(self, axes: Sequence[Array]) -> Array:
        return np.array([each.pdf_grid(axes) for each in self.draws])

    def ppf(self, q: Array) -> Array:
        """For one column and a vector of levels."""
        return np.array([each.inverse(z[:, None])[:, 0] for each, z in zip(self.draws, self._stack.ppf(q))])

    def mean(self) -> Array:
        """For one column."""
        return np.concatenate([each.mean() for each in self.draws])

    def var(self) -> Array:
        """For one column."""
        return np.concatenate([each.var() for each in self.draws])
