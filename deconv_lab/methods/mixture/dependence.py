"""The correlations of a fit whose columns have been warped.

Warps keep the mixture's copula, and so move its correlations a little from those that the readings show. A change to
the correlations within each component moves them back, and leaves each column's own law as it is.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from deconv_lab._types import Array
from deconv_lab.distributions.mixture import Mixture
from deconv_lab.methods.mixture.moments import Unbiased
from deconv_lab.numerics.normal import correlations, matrix_power

_STEPS = 5
_LEAST = 0.01  # Of the eigenvalues of a correlation matrix from exact moments, which may be negative.


@dataclass(frozen=True, eq=False)
class Recorrelation:
    matrix: Array  # The whole change takes the correlations R within each component to those of matrix R matrixᵀ.
    share: float  # Of it, that the estimate makes.

    @classmethod
    def of(cls, fit: Mixture, plain: Mixture, exact: Unbiased | None) -> "Recorrelation":
        """Towards the correlations of the `plain` mixture, before its warps; only the draws go that way.

        `exact` moments are unbiased but less sure. The estimate goes towards them too, as far as their distance from
        it outweighs their standard errors.
        """
        matrix, share = np.eye(fit.dimension), 0.0
        if exact is None:
            wanted = correlations(plain.cov())
        else:
            sds = fit.std()  # A far value that the fit weighs less would otherwise weaken the bulk's dependence.
            wanted = exact.covariance / np.outer(sds, sds)
            np.fill_diagonal(wanted, 1)
            values, axes = np.linalg.eigh(wanted)
            wanted = correlations(axes * np.maximum(values, _LEAST) @ axes.T)
            distance = np.sum(np.triu(wanted - correlations(fit.cov()), 1) ** 2)
            share = float(distance / (distance + np.triu(exact.doubt / np.outer(sds, sds) ** 2, 1).sum()))
        for _ in range(_STEPS):
            now = correlations(cls(matrix, 1).estimate(fit).cov())
            matrix = matrix_power(wanted, 0.5) @ matrix_power(now, -0.5) @ matrix
        return cls(matrix, share)

    def estimate(self, fit: Mixture) -> Mixture:
        return self._moved(fit, self.share)

    def draws(self, draws: Sequence[Mixture], rng: np.random.Generator) -> list[Mixture]:
        """Either end of the change may be nearer the truth, so each draw makes a random share of it."""
        return [self._moved(draw, self.share / 2 + rng.random()) for draw in draws]

    def _moved(self, mixture: Mixture, share: float) -> Mixture:
        identity, sds = np.eye(mixture.dimension), np.sqrt(np.einsum("kjj->kj", mixture.covariances))
        matrix = identity + share * (self.matrix - identity)
        moved = correlations(correlations(matrix @ correlations(mixture.covariances) @ matrix.T) + 1e-12 * identity)
        return replace(mixture, covariances=sds[:, :, None] * moved * sds[:, None])
