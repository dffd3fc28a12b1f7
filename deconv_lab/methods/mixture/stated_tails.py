"""A stated noise that is not normal, as a mixture of a few normal laws with the same mean and covariance."""

import itertools
import math

import numpy as np
from scipy.special import ndtr, softmax

from deconv_lab._types import Array
from deconv_lab.distributions.mixture import Mixture
from deconv_lab.measurement.error_table import tabulate
from deconv_lab.measurement.laws.algebra import Linear
from deconv_lab.measurement.laws.base import Noise
from deconv_lab.measurement.normal_errors import is_normal
from deconv_lab.numerics.knots import midpoints

_MOST = 7  # Normal laws for one independent part.
_LEVELS = ndtr(np.linspace(-4.5, 4.5, 181))  # Of the quantiles that stand for a part.
_BLUR = 0.02  # Detail of less variance than this, as a share of the noise's, is lost in the readings.
_PRICE = 5e-4  # In mean log density: what each law of the whole mixture must gain, since all rows are tried under each.


def as_mixture(law: Noise) -> Mixture | None:
    """Of the law less its mean, in multiples of each column's sd; None if it is normal.

    The errors are split into uncorrelated parts, which are taken to be independent.
    """
    if is_normal(law):
        return None
    noisy = np.flatnonzero(law.sd)
    units = np.eye(law.dimension)[noisy] / law.sd[noisy, None]
    root = np.linalg.cholesky(units @ law.cov @ units.T + 1e-10 * np.eye(len(noisy)))
    ladders = [_ladder(Linear((law,), row[None], -row[None] @ law.mean)) for row in np.linalg.solve(root, units)]

    def worth(parts: tuple[tuple[Array, float], ...]) -> float:
        return sum(score for _, score in parts) - _PRICE * math.prod(laws.shape[1] for laws, _ in parts)

    best = max(itertools.product(*ladders), key=worth)
    parts = np.array(list(itertools.product(*(laws.T for laws, _ in best))))
    (weights, means, variances), root = np.moveaxis(parts, 2, 0), np.eye(law.dimension)[:, noisy] @ root
    return Mixture(weights.prod(axis=1), means @ root.T, root * variances[:, None] @ root.T)


def _ladder(part: Noise) -> list[tuple[Array, float]]:
    """Mixtures of 1, 2, … normal laws, by EM: the (3, laws) weights, means and variances, and the mean log density."""
    x, masses = tabulate(part, [1e5]).quantiles(midpoints(_LEVELS)), np.diff(_LEVELS) / np.ptp(_LEVELS)
    found = []
    for count in range(1, _MOST + 1):
        places, tries = np.linspace(-1, 1, count)[:, None], []
        for means, variances in (
            (0 * places, 2.0 ** (count * places)),
            (places, 0.3 + 0 * places),
        ):  # For long tails, or short.
            weights = np.ones((count, 1))
            for _ in range(100):
                totals = variances + _BLUR
                logs = np.log(weights) - (np.log(totals) + ((x - means) ** 2 + _BLUR) / totals) / 2
                shares = softmax(logs, axis=0) * masses + 1e-300
                weights = shares.sum(axis=1, keepdims=True)
                means = shares @ x[:, None] / weights
                variances = np.sum(shares * (x - means) ** 2, axis=1, keepdims=True) / weights + 1e-9
            tries.append((np.hstack([weights, means, variances]).T, float(masses @ np.logaddexp.reduce(logs))))
        found.append(max(tries, key=lambda each: each[1]))
        if count > 1 and found[-1][1] < found[-2][1] + _PRICE:
            break
    return found
