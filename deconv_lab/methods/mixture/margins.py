"""Each column's own distribution, corrected after the mixture has been fitted.

In many columns a component costs so many parameters that few are kept, too few to follow the skew of every column. So
each column's density g becomes g(x) exp(Σ θ b(s)), where s is x's normal score under g and the b are smooth bumps. The
likelihood of θ follows from the rows' posteriors, and its prior is normal. An increasing map of the column gives it
the new density, and leaves the dependence between the columns as it was.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from deconv_lab._types import Array
from deconv_lab.distributions.mixture import Mixture
from deconv_lab.methods.mixture.observations import Observations
from deconv_lab.methods.mixture.posterior import posteriors
from deconv_lab.numerics.knots import midpoints

_EDGES = np.linspace(-3.6, 3.6, 25)  # Of the cells in which posteriors are taken, as normal scores.
_CENTRES, _WIDTH = np.linspace(-4, 4, 11), 1.3  # Of the bumps, which are taller in the tails.
_PRIOR_SD = 2.7
_LOG_ODDS = 1.0  # In favour of no correction.
_NEGLIGIBLE = 1e-4  # A component's share of a row.


def _bumps(scores: Array) -> Array:
    return np.exp(-(((np.clip(scores, -4, 4)[:, None] - _CENTRES) / _WIDTH) ** 2) / 2) * (1 + _CENTRES**2 / 2)


@dataclass(frozen=True, eq=False)
class Warp:
    """An increasing map that is linear between its knots, and a shift beyond them."""

    z: Array
    x: Array

    def forward(self, x: Array) -> Array:
        return x + np.interp(x, self.x, self.z - self.x)

    def inverse(self, z: Array) -> Array:
        return z + np.interp(z, self.z, self.x - self.z)


@dataclass(frozen=True, eq=False)
class Tilt:
    """The correction of one column."""

    margin: Mixture
    coefficients: Array
    covariance: Array
    worth: float  # The gain in log likelihood, less the half of its degrees of freedom that chance would give.

    @cached_property
    def _table(self) -> tuple[Array, Array, Array, Array]:
        """Points that are dense in every component, their normal scores, and the masses and bumps between them."""
        means, sds = self.margin.means, np.sqrt(self.margin.covariances[:, 0])
        x = np.unique(means + sds * np.linspace(-7, 7, 71))
        scores = _scores(*(self.margin.weights @ ndtr(sign * (x - means) / sds) for sign in (1, -1)))
        kept = np.unique(np.floor(np.maximum.accumulate(scores) * 1e6), return_index=True)[1]
        x, ends = x[kept], np.r_[-np.inf, scores[kept], np.inf]
        masses = np.where(ends[1:] < 0, np.diff(ndtr(ends)), -np.diff(ndtr(-ends)))
        return x, ends[1:-1], masses, _bumps(midpoints(ends))

    @cached_property
    def _masses(self) -> Array:
        _, _, masses, bumps = self._table
        masses = masses * np.exp(bumps @ self.coefficients)
        return masses / masses.sum()

    def warp(self, factors: Array | float = 1.0) -> Warp:
        """To the corrected distribution, with the masses between the table's points multiplied by `factors`."""
        (x, scores, _, _), masses = self._table, self._masses * factors
        below, above = np.cumsum(masses)[:-1], np.cumsum(masses[::-1])[-2::-1]
        wanted = _scores(below / masses.sum(), above / masses.sum())
        inside = (scores[0] < wanted) & (wanted < scores[-1])
        return Warp(np.interp(wanted[inside], scores, x), x[inside])

    def draws(self, count: int, rng: np.random.Generator) -> list[Warp]:
        """They keep the column's centre and width, whose doubt is in the draws of the mixture."""
        (_, scores, _, bumps), masses = self._table, self._masses
        s, bumps = np.r_[scores[0], midpoints(scores), scores[-1]], bumps - masses @ bumps
        slopes = np.array([s, s * s]) * masses @ bumps
        steps = rng.multivariate_normal(np.zeros(len(_CENTRES)), self.covariance, count, method="cholesky")
        steps -= steps @ slopes.T @ np.linalg.solve(slopes @ self.covariance @ slopes.T, slopes @ self.covariance)
        # A factor grows only linearly, since a tail that was all but removed has a vast doubt in its logarithm.
        return [self.warp(np.exp(np.arcsinh(bumps @ step))) for step in steps]


def _scores(below: Array, above: Array) -> Array:
    """Normal scores that are accurate in both tails."""
    return ndtri(np.clip(np.minimum(below, above), 1e-300, 0.5)) * np.sign(above - below)


def tilts(mixture: Mixture, rows: Observations, count: int) -> tuple[Tilt | None, ...]:
    """Of the first `count` columns; None where one needs none. The weights add to the rows' effective number."""
    margins = [mixture.marginal([j]) for j in range(count)]
    edges = [margin.ppf(ndtr(_EDGES)) for margin in margins]
    below, start = np.empty((count, len(rows), len(_EDGES)), dtype=np.float32), 0
    for part in posteriors(mixture, rows, mixture, list(range(count))):
        pairs = np.nonzero(part.weights[:, :, 0].T > _NEGLIGIBLE)[::-1]
        firsts, shares = np.flatnonzero(np.diff(pairs[1], prepend=-1)), part.weights[pairs]
        shares = shares / np.add.reduceat(shares, firsts)[pairs[1]]
        for j, (means, sds) in enumerate(zip(part.means[pairs].T, np.maximum(part.sds[pairs].T, 1e-12))):
            own = shares * ndtr((edges[j] - means[:, None]) / sds[:, None])
            below[j, start : start + len(firsts)] = np.add.reduceat(own, firsts)
        start += len(firsts)
    cells = (np.diff(own.astype(float), prepend=0, append=1).clip(0) for own in below)
    found = [_fitted(margin, masses, rows.weights) for margin, masses in zip(margins, cells)]
    shared = np.mean([tilt.worth for tilt in found])  # Too few components for one column are too few for the others.
    return tuple(tilt if (tilt.worth + shared) / 2 > _LOG_ODDS else None for tilt in found)


def _fitted(margin: Mixture, posteriors: Array, weights: Array) -> Tilt:
    """From the rows' (n, cells) posterior masses, by Fisher scoring."""
    ends = np.r_[-np.inf, _EDGES, np.inf]
    prior = np.diff(ndtr(ends))
    bumps = _bumps(-np.diff(np.exp(-(ends**2) / 2)) / np.sqrt(2 * np.pi) / prior)  # At each cell's mean score.

    def log_posterior(theta: Array) -> float:
        factors = np.exp(bumps @ theta)
        return weights @ np.log(posteriors @ factors / (prior @ factors)) - theta @ theta / _PRIOR_SD**2 / 2

    theta, value = np.zeros(len(_CENTRES)), 0.0
    for _ in range(30):
        factors = np.exp(bumps @ theta)
        tilted = factors[:, None] * bumps
        scores = posteriors @ tilted / (posteriors @ factors)[:, None] - prior @ tilted / (prior @ factors)
        covariance = np.linalg.inv(scores.T * weights @ scores + np.eye(len(theta)) / _PRIOR_SD**2)
        gradient = weights @ scores - theta / _PRIOR_SD**2
        step = covariance @ gradient
        if gradient @ step < 0.05:
            break
        step /= max(np.abs(bumps @ step).max() / 3, 1)
        while (trial := log_posterior(theta + step)) < value and gradient @ step > 1e-6:
            step /= 3
        theta, value = theta + step, trial
    freedom = len(theta) - np.trace(covariance) / _PRIOR_SD**2
    return Tilt(margin, theta, covariance, value + theta @ theta / _PRIOR_SD**2 / 2 - freedom / 2)
