"""Many mixtures, whose scatter is the uncertainty of a fit."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from deconv_lab._types import Array
from deconv_lab.distributions.mixture import Mixture

_POINTS = 128  # For a box's mass. The draws share their points with the fit, so most of the error cancels.


@dataclass(frozen=True, eq=False)
class MixtureDraws:
    """It has the methods of `Draws`."""

    average: Mixture  # The fit, about which they scatter.
    stack: Mixture  # The draws, along a leading axis.

    @classmethod
    def of(cls, fit: Mixture, draws: Sequence[Mixture]) -> "MixtureDraws":
        weights, means, covariances = map(
            np.array, zip(*((each.weights, each.means, each.covariances) for each in draws))
        )
        return cls(fit, Mixture(weights, means, covariances, fit.transforms))

    def __len__(self) -> int:
        return len(self.stack.weights)

    def __getitem__(self, k: int) -> Mixture:
        stack = self.stack
        return replace(stack, weights=stack.weights[k], means=stack.means[k], covariances=stack.covariances[k])

    @property
    def _each(self) -> list[Mixture]:
        return [self[k] for k in range(len(self))]

    @property
    def knots(self) -> tuple[Array, ...]:
        return self.average.knots

    def marginal(self, columns: Sequence[int]) -> "MixtureDraws":
        return MixtureDraws(self.average.marginal(columns), self.stack.marginal(columns))

    def given(self, values: Mapping[int, float]) -> "MixtureDraws":
        return MixtureDraws.of(self.average.given(values), [each.given(values) for each in self._each])

    def sample(self, count: int, rng: np.random.Generator) -> tuple[Array, Callable[[int], Array]]:
        """(count, d) points from the fit, and the weights under which they stand for draw k."""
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
        error = self.average.prob(lower, upper, _POINTS) - self.average.prob(lower, upper)
        return np.clip(self.stack.prob(lower, upper, _POINTS) - error, 0, 1)

    def cdf(self, x: Array) -> Array:
        """For one column and a vector of points."""
        return self.stack.prob(np.full((len(x), 1), -np.inf), x[:, None])

    def cdf_grid(self, axes: Sequence[Array]) -> Array:
        if len(axes) == 1:
            return self.cdf(axes[0])
        return np.array([each.cdf_grid(axes, 32 * _POINTS) for each in self._each])

    def pdf_grid(self, axes: Sequence[Array]) -> Array:
        return np.array([each.pdf_grid(axes) for each in self._each])

    def ppf(self, q: Array) -> Array:
        """For one column and a vector of levels."""
        return self.stack.ppf(q)

    def mean(self) -> Array:
        """For one column."""
        return np.concatenate([each.mean() for each in self._each])

    def var(self) -> Array:
        """For one column."""
        return np.concatenate([each.var() for each in self._each])
