"""Many mixtures, whose scatter is the uncertainty of a fit."""

from collections.abc import Mapping, Sequence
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
        arrays = {name: np.array([getattr(each, name) for each in draws]) for name in ("weights", "means", "covariances")}
        return cls(fit, Mixture(**arrays, transforms=fit.transforms))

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
