"""Error bars whose size depends on X.

A likelihood that took such bars as given would favour the values that are read best. So the logarithm of a bar that
says something about X joins the mixture as one more column, and is integrated out of the result.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from deconv_lab._types import Array
from deconv_lab.methods.mixture.observations import UNREAD, Observations

_LOG_ODDS = 6.0  # The prior odds against any dependence, which are shared among all the ways in which it could show.
_LEAST = 1e-4  # Variances under this, in standard units, are all much alike.
_BLUR = 0.1  # A log bar counts as known to this share of its sd, so that no component chases its exact shape.


@dataclass(frozen=True, eq=False)
class Bars:
    """The columns whose bars join the mixture, with the means and sds of their logarithms."""

    columns: list[int]
    means: Array
    sds: Array
    from_readings: list[int]  # Columns whose bars follow their readings so closely that they were made from them.

    @classmethod
    def of(cls, rows: Observations, candidates: Sequence[int]) -> "Bars":
        """Add bars one at a time, while the evidence of a score test outweighs the prior odds."""
        logs, read = _logs(rows), rows.read
        varied = [j for j in candidates if np.ptp(logs[j, read[j]]) > 1e-3]
        from_readings = [j for j in varied if _follows_reading(rows, j)]
        left, chosen = [j for j in varied if j not in from_readings], list[int]()
        shares = read * rows.weights / (read @ rows.weights)[:, None]
        means = np.sum(shares * logs, axis=1)
        logs = (logs - means[:, None]) * read
        sds = np.sqrt(np.sum(shares * logs**2, axis=1))
        scores = _scores(rows) if left else np.empty(0)
        while left:
            sums, variances = logs[left] * rows.weights @ scores.T, logs[left] ** 2 * rows.squares @ scores.T**2
            evidence = (sums**2 / (variances + 1e-300)).max(axis=1) / 2
            if evidence.max() < _LOG_ODDS + np.log(sums.size):
                break
            chosen.append(left.pop(int(evidence.argmax())))
            for j in left:  # What this bar says of the others is spent.
                lead = logs[chosen[-1]] * read[j]
                logs[j] -= lead * (shares[j] * logs[j] @ lead) / (shares[j] @ lead**2 + 1e-300)
                logs[j] *= read[chosen[-1]]
            left = [j for j in left if shares[j] @ logs[j] ** 2 > (_BLUR * sds[j]) ** 2]
        return cls(chosen, means[chosen], sds[chosen], from_readings)

    def joined(self, rows: Observations) -> Observations:
        if not self.columns:
            return rows
        read, logs = rows.read[self.columns], _logs(rows)[self.columns]
        return rows.beside((logs - self.means[:, None]) / self.sds[:, None] * read, np.where(read, _BLUR**2, UNREAD))


def _logs(rows: Observations) -> Array:
    return np.broadcast_to(np.log(rows.variances + _LEAST), rows.values.shape)


def _follows_reading(rows: Observations, j: int) -> bool:
    """Whether rows with neighbouring bars have readings much closer together than those bars allow."""
    y, variances = rows.values[j, rows.read[j]], rows.variances[j, rows.read[j]]
    order = np.argsort(variances, kind="stable")
    ratios = np.diff(y[order]) ** 2 / (2 * variances[order[1:]] + 1e-300)
    return bool(np.minimum(ratios, 10).mean() < 0.5 - 3 / np.sqrt(len(y)))


def _scores(rows: Observations) -> Array:
    """Each row's (2 d, n) gradients in the mean and the variance of one normal law for each column.

    If X does not depend on the bars, they have mean 0 whatever the bars, and whatever the shape of X.
    """
    mean, variance = np.zeros((rows.dimension, 1)), np.ones((rows.dimension, 1))
    for _ in range(5):
        precisions = rows.read / (variance + rows.variances)
        mean = (precisions * rows.values @ rows.weights / (precisions @ rows.weights))[:, None]
        excess = (rows.values - mean) ** 2 - rows.variances
        variance = np.maximum(precisions**2 * excess @ rows.weights / (precisions**2 @ rows.weights), 0.01)[:, None]
    return np.vstack([precisions * (rows.values - mean), precisions**2 * (excess - variance)])
