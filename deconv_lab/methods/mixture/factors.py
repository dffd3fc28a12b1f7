"""The factor exp(Σ θ b(s)) that corrects a column's density, and its posterior. The b are bumps in the normal score s.

The prior of θ is standard normal. At even prior odds, the density also ends at a sharp edge on one side.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, softmax

from deconv_lab._types import Array

SCORES = np.linspace(-3.6, 3.6, 37)  # Between the cells in which likelihoods are taken.
# The bumps' centres. Wide ones make a skew, and narrow ones a shoulder. Their heights are their prior sds.
WIDE, _NARROW = np.linspace(-4, 4, 11), np.linspace(-4, 4, 22)
_CENTRES, _WIDTHS = np.r_[WIDE, _NARROW], np.repeat([1.3, 0.4], [len(WIDE), len(_NARROW)])
_HEIGHTS = np.r_[2.7 * (1 + WIDE**2 / 2), _NARROW**2 / 4]
_EDGES = np.linspace(-2.6, -0.4, 12)[:, None]  # Where a lower edge may be,
_DROP = 12.0  # and the log factor's fall there.
_STEPS, _TRAJECTORIES, _LEAPS = 30, 12, 10


def bumps_at(scores: Array) -> Array:
    """They are level within the outermost cells, where the likelihood sees only the total mass."""
    return np.exp(-(((np.clip(scores, *SCORES[[0, -1]])[:, None] - _CENTRES) / _WIDTHS) ** 2) / 2) * _HEIGHTS


def edges_at(scores: Array) -> Array:
    """What each edge (rows) adds to the log factor. The first row is for no edge."""
    return -_DROP * np.vstack([np.zeros(len(scores)), scores < _EDGES, -scores < _EDGES])


_ENDS = np.r_[-np.inf, SCORES, np.inf]
CELL_MASSES = np.diff(ndtr(_ENDS))
_CELL_SCORES = -np.diff(np.exp(-(_ENDS**2) / 2)) / np.sqrt(2 * np.pi) / CELL_MASSES  # The mean in each cell.
_CELL_POWERS = np.c_[_CELL_SCORES, _CELL_SCORES**2]
CELL_BUMPS, _CELL_EDGES = bumps_at(_CELL_SCORES), edges_at(_CELL_SCORES)


def factors_of(theta: Array, bumps: Array, masses: Array, edges: Array | float = 0.0) -> Array:
    """What θ multiplies each of the masses by. They still add to 1."""
    logs = theta @ bumps.T + edges
    factors = np.exp(np.maximum(logs - logs.max(axis=-1, keepdims=True), -200))
    return factors / (factors @ masses)[..., None]


class Likelihood(NamedTuple):
    """The log likelihood to second order in the cells' factors. In them, unlike in θ, it is nearly quadratic."""

    masses: Array  # Of the cells, before the correction.
    factors: Array  # About which it is expanded.
    gradient: Array
    information: Array

    def _slopes(self, factors: Array, bumps: Array) -> Array:
        """The (…, cells, bumps) derivatives of the factors in θ."""
        return factors[..., None] * (bumps - (factors * self.masses @ bumps)[..., None, :])

    def precision(self, factors: Array, bumps: Array) -> Array:
        """Of the coefficients of these bumps where they give these factors, by Laplace's approximation."""
        slopes = self._slopes(factors, bumps)
        return slopes.mT @ self.information @ slopes + np.eye(bumps.shape[1])

    def _log_posterior(self, thetas: Array, edges: Array) -> tuple[Array, Array]:
        """With its gradient."""
        factors = factors_of(thetas, CELL_BUMPS, self.masses, edges)
        slopes = self.gradient - (factors - self.factors) @ self.information
        value = np.sum((factors - self.factors) * (self.gradient + slopes), axis=1) - np.sum(thetas**2, axis=1)
        slopes -= self.masses * np.sum(slopes * factors, axis=1, keepdims=True)
        return value / 2, factors * slopes @ CELL_BUMPS - thetas

    def _by_edge(self, start: Array) -> tuple[Array, Array, Array]:
        """For each edge, the mode of θ, a square root of its covariance, and the edge's posterior probability."""
        thetas, lengths = np.tile(start, (len(_CELL_EDGES), 1)), np.ones((len(_CELL_EDGES), 1))
        for _ in range(_STEPS):
            values, gradients = self._log_posterior(thetas, _CELL_EDGES)
            precisions = self.precision(factors_of(thetas, CELL_BUMPS, self.masses, _CELL_EDGES), CELL_BUMPS)
            trials = thetas + lengths * np.linalg.solve(precisions, gradients[..., None])[..., 0]
            better = (self._log_posterior(trials, _CELL_EDGES)[0] > values)[:, None]
            thetas, lengths = np.where(better, trials, thetas), np.minimum(lengths * np.where(better, 2, 0.25), 1)
        evidence = values - np.linalg.slogdet(precisions)[1] / 2
        evidence[1:] -= np.log(len(evidence) - 1)
        return thetas, np.linalg.inv(np.linalg.cholesky(precisions)).mT, softmax(evidence)

    def sample(self, start: Array, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Draws of θ, and the number of each one's edge.

        They keep the centre and the width of the column's readings, whose doubt is in the draws of the mixture.
        """
        modes, roots, chances = self._by_edge(start)
        chosen = rng.choice(len(chances), count, p=chances)
        roots, edges = roots[chosen], _CELL_EDGES[chosen]
        thetas, moments = self._chains(modes[chosen], roots, edges, rng), self.information @ _CELL_POWERS
        for _ in range(3):  # Newton's method, by the steps that the posterior minds least.
            factors = factors_of(thetas, CELL_BUMPS, self.masses, edges)
            slopes = moments.T @ self._slopes(factors, CELL_BUMPS) @ roots
            steps = np.linalg.pinv(slopes) @ ((self.factors - factors) @ moments)[..., None]
            thetas = thetas + (roots @ steps)[..., 0] / np.maximum(np.linalg.norm(steps, axis=1) / 3, 1)
        return thetas, chosen

    def _chains(self, thetas: Array, roots: Array, edges: Array, rng: np.random.Generator) -> Array:
        """The ends of a chain of Hamiltonian Monte Carlo from each θ.

        The data bound a tail's mass only from above, so the posterior is too lopsided for a normal approximation.
        """
        for _ in range(_TRAJECTORIES):
            (value, gradient), step = self._log_posterior(thetas, edges), rng.uniform(0.03, 0.25, (len(thetas), 1))
            trial, momenta = thetas.copy(), rng.standard_normal(thetas.shape)
            least = value - np.sum(momenta**2, axis=1) / 2 - rng.exponential(size=len(thetas))
            kick = step / 2 * (gradient[:, None] @ roots)[:, 0]
            for _ in range(_LEAPS):
                momenta += kick
                trial += step * (roots @ momenta[..., None])[..., 0]
                value, gradient = self._log_posterior(trial, edges)
                kick = step / 2 * (gradient[:, None] @ roots)[:, 0]
                momenta += kick
            thetas = np.where((value - np.sum(momenta**2, axis=1) / 2 > least)[:, None], trial, thetas)
        return thetas
