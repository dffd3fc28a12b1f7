"""What a row's readings say of its true values: in each column, a mixture of normal laws."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from deconv_lab._types import Array
from deconv_lab.distributions.mixture import Mixture
from deconv_lab.methods.mixture.likelihood import tiles
from deconv_lab.methods.mixture.observations import Observations
from deconv_lab.numerics.normal import hermite_rule, mixture_quantile


@dataclass(frozen=True, eq=False)
class Posterior:
    """Of some rows. Every result has shape (n, d), and is in terms of X."""

    mixture: Mixture
    weights: Array  # (k, n, 1)
    means: Array  # (k, n, d), on the scale of the components.
    sds: Array

    def moments(self) -> tuple[Array, Array]:
        """The means and the sds."""
        means, variances = self.means, self.sds**2
        if any(self.mixture.transforms):
            nodes, rule = hermite_rule(12)
            coefficients = np.tensordot(
                rule, self.mixture.inverse(means + nodes[:, None, None, None] * self.sds), (0, 0)
            )
            means, variances = coefficients[0], np.sum(coefficients[1:] ** 2, axis=0)
        mean = np.sum(self.weights * means, axis=0)
        return mean, np.sqrt(np.sum(self.weights * (variances + (means - mean) ** 2), axis=0))

    def quantile(self, level: float) -> Array:
        return self.mixture.inverse(mixture_quantile(level, self.weights, self.means, self.sds))

    def above(self, threshold: Array) -> Array:
        """The chance that X exceeds a threshold for each column."""
        z = (self.means - self.mixture.forward(threshold)) / np.maximum(self.sds, 1e-150)
        return np.sum(self.weights * ndtr(z), axis=0)


def posteriors(mixture: Mixture, rows: Observations, whole: Mixture, columns: list[int]) -> Iterator[Posterior]:
    """Of some columns, for consecutive runs of the rows. `whole` has those columns' way to the user's units.

    Under one component, X has mean m + V T⁻¹ (y − m) and covariance V − V T⁻¹ V.
    """
    for tile in tiles(mixture, rows):
        covariances = tile.repeated(mixture.covariances[:, :, columns])
        own = covariances[:, None, columns, range(len(columns))]
        means = tile.repeated(mixture.means[:, None, columns]) + tile.scores.transpose(1, 2, 0) @ covariances
        gains = tile.whitener.transpose(0, 2, 3, 1) @ covariances
        sds = np.sqrt(np.maximum(own - np.einsum("iknj,iknj->knj", gains, gains), 0))
        yield Posterior(whole, tile.responsibilities[:, :, None], means, np.broadcast_to(sds, means.shape))
