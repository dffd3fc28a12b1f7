"""What a row's readings say of its true values: in each column, a mixture of normal laws."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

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
    priors: Array  # (k, d, d) The covariances before the readings.
    gains: Array  # (readings, k, n or 1, d) A square root of what the readings take from those.

    @cached_property
    def sds(self) -> Array:
        own = np.einsum("kjj->kj", self.priors)[:, None] - np.einsum("iknj,iknj->knj", self.gains, self.gains)
        return np.broadcast_to(np.sqrt(np.maximum(own, 0)), self.means.shape)

    @cached_property
    def _parts(self) -> tuple[Array, Array, Array]:
        """Under each component: X's mean, its variance, and its mean slope in the component's scale."""
        if not any(self.mixture.transforms):
            return self.means, self.sds**2, np.ones_like(self.means)
        nodes, rule = hermite_rule(12)
        terms = np.tensordot(rule, self.mixture.inverse(self.means + nodes[:, None, None, None] * self.sds), (0, 0))
        return terms[0], np.sum(terms[1:] ** 2, axis=0), terms[1] / np.maximum(self.sds, 1e-6)

    def covariances(self) -> Array:
        """(n, d, d). Between columns, each transform is taken to be linear within a component."""
        means, variances, slopes = self._parts
        gains, own = np.moveaxis(self.gains, 0, 2), range(means.shape[2])
        parts = (self.priors[:, None] - gains.mT @ gains) * slopes[..., None] * slopes[..., None, :]
        parts[..., own, own] = variances
        offsets = means - np.sum(self.weights * means, axis=0)
        return np.sum(self.weights[..., None] * (parts + offsets[..., None] * offsets[..., None, :]), axis=0)

    def moments(self) -> tuple[Array, Array]:
        """The means and the sds."""
        means, variances, _ = self._parts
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
        means = tile.repeated(mixture.means[:, None, columns]) + tile.scores.transpose(1, 2, 0) @ covariances
        gains = tile.whitener.transpose(0, 2, 3, 1) @ covariances
        yield Posterior(whole, tile.responsibilities[:, :, None], means, covariances[:, columns], gains)
