"""The exact first and second moments of X, where some columns' errors are only roughly normal on the mixture's scale.

The readings y of such a column are unbiased, and their bars give an unbiased estimate v of the error's variance. So
whatever the law of X, E[X²] = E[y² − v], and E[X u] = E[y u] for any u whose error is independent of y's. The other
columns enter by their posteriors given each other, whose means are stretched to be unbiased too.
"""

from dataclasses import dataclass

import numpy as np

from deconv_lab._types import Array
from deconv_lab.distributions.mixture import Mixture
from deconv_lab.methods.mixture.fitting import Units
from deconv_lab.methods.mixture.observations import Observations
from deconv_lab.methods.mixture.posterior import posteriors


@dataclass(frozen=True, eq=False)
class Unbiased:
    """Readings whose errors have mean 0 whatever X is, in the user's units."""

    readings: Array  # (n, d)
    variances: Array  # (n, d) Each v; 0 in the other columns.
    covariance: Array  # Of X,
    doubt: Array  # and about the variance of each entry's error.

    @classmethod
    def of(cls, rows: Observations, units: Units, mixture: Mixture, scales: Mixture) -> "Unbiased":
        """From rows that are only standardised. `scales` has the way from the mixture's columns to the user's."""
        shares, rough = rows.weights / rows.weights.sum(), units.bars.from_readings
        others = [j for j in range(rows.dimension) if j not in rough]
        values, read = units.centre + units.scale * rows.values.T, rows.read.T.astype(float)
        variances, within = np.zeros(values.shape), np.zeros((len(others),) * 2)
        for j, own in rough.items():
            variances[rows.read[j], j] = own.variances(*rows.cells(j)) * units.scale[j] ** 2 / (shares @ read[:, j])
        if others:
            kept, start = [*others, *range(rows.dimension, mixture.dimension)], 0
            given = mixture.marginal(kept), units.completed(rows).marginal(kept), scales.marginal(others)
            for part in posteriors(*given, list(range(len(others)))):
                run = slice(start, start := start + part.means.shape[1])
                values[run, others], read[run, others] = part.moments()[0], 1
                within += np.tensordot(shares[run], part.covariances(), 1)
        mean, pairs = shares @ (values * read) / (shares @ read), read.T * shares @ read
        values = (values - mean) * read
        seen, block = values.T * shares @ values / (pairs + 1e-300), np.ix_(others, others)
        stretch = np.eye(len(seen))
        stretch[block] += np.linalg.lstsq(seen[block], within)[0]
        covariance = stretch.T @ seen @ stretch - np.diag(shares @ variances)
        covariance[block] = seen[block] + within
        values = values / pairs.diagonal() @ stretch
        doubt = (values.T**2 * rows.squares) @ values**2 / rows.weights.sum() ** 2
        return cls(mean + values, variances, covariance, doubt)

    def marginal(self, columns: list[int]) -> "Unbiased":
        pairs = np.ix_(columns, columns)
        return Unbiased(
            self.readings[:, columns], self.variances[:, columns], self.covariance[pairs], self.doubt[pairs]
        )
