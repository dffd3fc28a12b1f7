"""Error bars whose size depends on X.

A likelihood that took such bars as given would favour the values that are read best. So a bar that says something
about X joins the mixture as one more column, and is integrated out of the result.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from deconv_lab._types import Array
from deconv_lab.methods.mixture.from_readings import Continuous, Counts, FromReadings
from deconv_lab.methods.mixture.observations import UNREAD, Observations

_LOG_ODDS = 6.0  # The prior odds against any dependence, which are shared among all the ways in which it could show.
_LEAST = 1e-4  # Variances under this, in standard units, are all much alike.
_BLUR = 0.1  # A bar counts as known to this share of its sd, so that no component chases its exact shape.


@dataclass(frozen=True, eq=False)
class Bars:
    """The columns whose bars join the mixture, with the means and sds of their sizes."""

    columns: list[int]
    linear: (
        Array  # For every column: whether its size is its bar, which is then nearer to linear in X, or the logarithm.
    )
    means: Array
    sds: Array
    from_readings: dict[int, FromReadings]  # The columns whose bars were worked out from their readings.

    @classmethod
    def of(cls, rows: Observations, candidates: Sequence[int], counts: Mapping[int, Counts]) -> "Bars":
        """Add bars one at a time, while the evidence of a score test outweighs the prior odds.

        `counts` are the columns whose bars are known to be the roots of counts.
        """
        if not candidates:
            return cls([], np.empty(0), np.empty(0), np.empty(0), {})
        scores, precisions = _scores(rows)
        read, kinds = rows.read, np.ones(rows.dimension, dtype=bool)
        linear = np.greater(
            *(_explained(_sizes(rows, kind), rows.values, precisions * rows.weights) for kind in (kinds, ~kinds))
        )
        sizes = _sizes(rows, linear)
        varied = [j for j in candidates if np.ptp(sizes[j, read[j]]) > 1e-3]
        from_readings = {j: own for j in varied if (own := counts.get(j) or Continuous.of(*rows.cells(j)))}
        left, chosen = [j for j in varied if j not in from_readings], list[int]()
        shares = read * rows.weights / (read @ rows.weights)[:, None]
        means = np.sum(shares * sizes, axis=1)
        sizes = (sizes - means[:, None]) * read
        sds = np.sqrt(np.sum(shares * sizes**2, axis=1))
        while left:
            sums, variances = sizes[left] * rows.weights @ scores.T, sizes[left] ** 2 * rows.squares @ scores.T**2
            evidence = (sums**2 / (variances + 1e-300)).max(axis=1) / 2
            if evidence.max() < _LOG_ODDS + np.log(sums.size):
                break
            chosen.append(left.pop(int(evidence.argmax())))
            for j in left:  # What this bar says of the others is spent.
                lead = sizes[chosen[-1]] * read[j]
                sizes[j] -= lead * (shares[j] * sizes[j] @ lead) / (shares[j] @ lead**2 + 1e-300)
                sizes[j] *= read[chosen[-1]]
            left = [j for j in left if shares[j] @ sizes[j] ** 2 > (_BLUR * sds[j]) ** 2]
        return cls(chosen, linear, means[chosen], sds[chosen], from_readings)

    def joined(self, rows: Observations) -> Observations:
        rows = self.stabilised(rows)
        if not self.columns:
            return rows
        read, sizes = rows.read[self.columns], _sizes(rows, self.linear)[self.columns]
        return rows.beside((sizes - self.means[:, None]) / self.sds[:, None] * read, np.where(read, _BLUR**2, UNREAD))

    def stabilised(self, rows: Observations) -> Observations:
        """With the columns whose bars came from their readings on the scale where their errors are of one size."""
        if not self.from_readings:
            return rows
        values, variances = rows.values.copy(), np.array(np.broadcast_to(rows.variances, rows.values.shape))
        for j, own in self.from_readings.items():
            values[j, rows.read[j]], sds = own.as_normal(*rows.cells(j))
            variances[j, rows.read[j]] = sds**2
        slopes = np.sqrt(variances / np.maximum(rows.variances, 1e-100))
        covariances = None if rows.covariances is None else rows.covariances * slopes * slopes[:, None]
        return replace(rows, values=values, variances=variances, covariances=covariances)


def _sizes(rows: Observations, linear: Array) -> Array:
    bars = np.sqrt(np.where(rows.read, rows.variances, 1) + _LEAST)
    return np.where(linear[:, None], bars, np.log(bars))


def _explained(sizes: Array, values: Array, weights: Array) -> Array:
    """The sum of squares of each column's readings that a straight line in its size accounts for."""
    sizes = sizes - np.average(sizes, axis=1, weights=weights, keepdims=True)
    return np.sum(weights * sizes * values, axis=1) ** 2 / (np.sum(weights * sizes**2, axis=1) + 1e-300)


def _scores(rows: Observations) -> tuple[Array, Array]:
    """Each row's (2 d, n) gradients in the mean and the variance of one normal law for each column; and its precisions.

    If X does not depend on the bars, they have mean 0 whatever the bars, and whatever the shape of X.
    """
    mean, variance = np.zeros((rows.dimension, 1)), np.ones((rows.dimension, 1))
    for _ in range(5):
        precisions = rows.read / (variance + rows.variances)
        mean = (precisions * rows.values @ rows.weights / (precisions @ rows.weights))[:, None]
        excess = (rows.values - mean) ** 2 - rows.variances
        variance = np.maximum(precisions**2 * excess @ rows.weights / (precisions**2 @ rows.weights), 0.01)[:, None]
    return np.vstack([precisions * (rows.values - mean), precisions**2 * (excess - variance)]), precisions
