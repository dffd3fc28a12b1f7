"""Each column's own distribution, corrected after the mixture has been fitted.

In many columns a component costs so many parameters that few are kept, too few to follow the skew of every column. So
each column's density g becomes g(x) exp(Σ θ b(s)), where s is x's normal score under g and the b are smooth bumps. The
prior of θ is normal. Its likelihood is that of the column's own readings, since the other columns would bring in what
the mixture has wrong in them. An increasing map of the column gives it the new density.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, softmax

from deconv_lab._types import Array
from deconv_lab.distributions.mixture import Mixture
from deconv_lab.methods.mixture.observations import Observations
from deconv_lab.methods.mixture.posterior import posteriors
from deconv_lab.numerics.knots import midpoints
from deconv_lab.numerics.normal import correlations, matrix_power

_EDGES = np.linspace(-3.6, 3.6, 37)  # Of the cells in which posteriors are taken, as normal scores.
# The bumps' centres. Wide ones make a skew, and narrow ones an edge. Their heights are their coefficients' prior sds.
_WIDE, _NARROW = np.linspace(-4, 4, 11), np.linspace(-4, 4, 22)
_CENTRES, _WIDTHS = np.r_[_WIDE, _NARROW], np.repeat([1.3, 0.4], [len(_WIDE), len(_NARROW)])
_HEIGHTS = np.r_[2.7 * (1 + _WIDE**2 / 2), _NARROW**2 / 2]
_LOG_ODDS = 1.0  # In favour of no correction.
_LOG_ODDS_OF_SMOOTH = 6.0  # In favour of an estimate without the narrow bumps. The draws always have them.
_TRAJECTORIES, _LEAPS = 12, 10
_FINE = np.linspace(-4.6, 4.6, 185)  # Edges that cut each cell into parts, for a likelihood that is not normal.

Exact = Callable[[Array], Array]  # From values of a column to the (rows, values) log likelihoods of its readings.


def _bumps(scores: Array) -> Array:
    return np.exp(-(((np.clip(scores, -4, 4)[:, None] - _CENTRES) / _WIDTHS) ** 2) / 2) * _HEIGHTS


_ENDS = np.r_[-np.inf, _EDGES, np.inf]
_CELL_MASSES = np.diff(ndtr(_ENDS))
_CELL_SCORES = -np.diff(np.exp(-(_ENDS**2) / 2)) / np.sqrt(2 * np.pi) / _CELL_MASSES  # The mean in each cell.
_CELL_BUMPS = _bumps(_CELL_SCORES)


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
    likelihood: "Likelihood"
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
        return masses * _factors(self.coefficients, bumps, masses)

    def warp(self, masses: Array | None = None) -> Warp:
        """To the corrected distribution, or to one with these masses between the table's points."""
        (x, scores, _, _), masses = self._table, self._masses if masses is None else masses
        below, above = np.cumsum(masses)[:-1], np.cumsum(masses[::-1])[-2::-1]
        wanted = _scores(below / masses.sum(), above / masses.sum())
        inside = (scores[0] < wanted) & (wanted < scores[-1])
        return Warp(np.interp(wanted[inside], scores, x), x[inside])

    def draws(self, count: int, rng: np.random.Generator) -> list[Warp]:
        """They keep the centre and the width of the column's readings, whose doubt is in the draws of the mixture."""
        _, _, masses, bumps = self._table
        thetas = self.likelihood.sample(self.coefficients, count, rng)
        factors = _factors(thetas, _CELL_BUMPS, self.likelihood.masses)
        moments = factors @ self.likelihood.information @ np.c_[_CELL_SCORES, _CELL_SCORES**2]
        moments -= moments.mean(axis=0)
        thetas -= moments @ np.linalg.lstsq(moments, thetas)[0]
        return [self.warp(own) for own in _factors(thetas, bumps, masses) * masses]


def _factors(theta: Array, bumps: Array, masses: Array) -> Array:
    """What θ multiplies each of the masses by. They still add to 1."""
    logs = theta @ bumps.T
    factors = np.exp(np.maximum(logs - logs.max(axis=-1, keepdims=True), -200))
    return factors / (factors @ masses)[..., None]


class Likelihood(NamedTuple):
    """The log likelihood to second order in the cells' factors. In them, unlike in θ, it is nearly quadratic."""

    masses: Array  # Of the cells, before the correction.
    factors: Array  # About which it is expanded.
    gradient: Array
    information: Array

    def covariance(self, bumps: Array) -> Array:
        """Of the coefficients of these bumps, by Laplace's approximation."""
        slopes = self.factors[:, None] * bumps
        return np.linalg.inv(slopes.T @ self.information @ slopes + np.eye(bumps.shape[1]))

    def _log_posterior(self, thetas: Array) -> tuple[Array, Array]:
        """With its gradient."""
        factors = _factors(thetas, _CELL_BUMPS, self.masses)
        slopes = self.gradient - (factors - self.factors) @ self.information
        value = np.sum((factors - self.factors) * (self.gradient + slopes), axis=1) - np.sum(thetas**2, axis=1)
        slopes -= self.masses * np.sum(slopes * factors, axis=1, keepdims=True)
        return value / 2, factors * slopes @ _CELL_BUMPS - thetas

    def sample(self, start: Array, count: int, rng: np.random.Generator) -> Array:
        """Draws of θ by Hamiltonian Monte Carlo, with a chain for each.

        The data bound a tail's mass only from above, so the posterior is too lopsided for a normal approximation.
        """
        root, thetas = np.linalg.cholesky(self.covariance(_CELL_BUMPS)), np.tile(start, (count, 1))
        for _ in range(_TRAJECTORIES):
            (value, gradient), step = self._log_posterior(thetas), rng.uniform(0.03, 0.25, (count, 1))
            trial, momenta = thetas.copy(), rng.standard_normal(thetas.shape)
            least = value - np.sum(momenta**2, axis=1) / 2 - rng.exponential(size=count)
            for _ in range(_LEAPS):
                momenta += step / 2 * gradient @ root
                trial += step * momenta @ root.T
                value, gradient = self._log_posterior(trial)
                momenta += step / 2 * gradient @ root
            thetas = np.where((value - np.sum(momenta**2, axis=1) / 2 > least)[:, None], trial, thetas)
        return thetas


def _scores(below: Array, above: Array) -> Array:
    """Normal scores that are accurate in both tails."""
    return ndtri(np.clip(np.minimum(below, above), 1e-300, 0.5)) * np.sign(above - below)


def tilts(mixture: Mixture, rows: Observations, count: int, exact: Mapping[int, Exact]) -> tuple[Tilt | None, ...]:
    """Of the first `count` columns; None where one needs none. The weights add to the rows' effective number."""
    found, bars = [], list(range(count, mixture.dimension))
    for j, read in enumerate(rows.read[:count]):
        margin, own = mixture.marginal([j]), rows.take(np.flatnonzero(read)).marginal([j, *bars])
        edges, seen = margin.ppf(ndtr(_EDGES)), np.ones(len(_EDGES) + 1)
        if not read.all():  # Whether a cell was read may depend on the other columns, and so on its true value.
            others = _cell_masses(mixture, rows.unread(j), j, edges)
            seen = (rows.weights * read @ others + read.mean()) / (rows.weights @ others + 1)
        masses = _cell_masses(mixture.marginal([j, *bars]), own.unread(0) if j in exact else own, 0, edges)
        if j in exact:
            masses = (masses + 1e-100) * _cell_likelihoods(margin, exact[j])
        found.append(_fitted(margin, masses, seen, own.weights))
    shared = np.mean([tilt.worth for tilt in found])  # Too few components for one column are too few for the others.
    return tuple(tilt if j in exact or (tilt.worth + shared) / 2 > _LOG_ODDS else None for j, tilt in enumerate(found))


def _cell_likelihoods(margin: Mixture, exact: Exact) -> Array:
    """The (n, cells) means of the rows' likelihoods within each cell, up to a factor for each row."""
    scores = midpoints(_FINE)
    parts = np.eye(len(_CELL_MASSES))[np.searchsorted(_EDGES, scores)] * np.diff(ndtr(_FINE))[:, None]
    return softmax(exact(margin.ppf(ndtr(scores))), axis=1) @ (parts / parts.sum(axis=0))


def _cell_masses(mixture: Mixture, rows: Observations, j: int, edges: Array) -> Array:
    """The rows' (n, cells) posterior masses in column j, between the edges and beyond them."""
    below = [
        np.sum(part.weights * ndtr((edges - part.means) / np.maximum(part.sds, 1e-12)), axis=0)
        for part in posteriors(mixture, rows, mixture, [j])
    ]
    return np.diff(np.vstack(below), prepend=0, append=1).clip(0)


def _fitted(margin: Mixture, posteriors: Array, seen: Array, weights: Array) -> Tilt:
    """From the rows' (n, cells) posterior masses, and the chance of being read in each cell."""
    posteriors, masses = posteriors * seen / (posteriors @ seen)[:, None], _CELL_MASSES * seen / (_CELL_MASSES @ seen)
    smooth = _mode(margin, posteriors, masses, weights, np.zeros(len(_WIDE)))
    sharp = _mode(margin, posteriors, masses, weights, smooth.coefficients)
    return sharp if sharp.worth > smooth.worth + _LOG_ODDS_OF_SMOOTH else smooth


def _mode(margin: Mixture, posteriors: Array, masses: Array, weights: Array, start: Array) -> Tilt:
    """By Fisher scoring, among as many of the bumps as the start has."""
    bumps = _CELL_BUMPS[:, : len(start)]

    def log_posterior(theta: Array) -> float:
        return weights @ np.log(posteriors @ _factors(theta, bumps, masses)) - theta @ theta / 2

    def expanded(theta: Array) -> Likelihood:
        factors = _factors(theta, bumps, masses)
        scores = posteriors / (posteriors @ factors)[:, None] - masses
        return Likelihood(masses, factors, weights @ scores, scores.T * weights @ scores)

    theta, value = start, log_posterior(start)
    for left in range(30, -1, -1):
        likelihood = expanded(theta)
        gradient, covariance = likelihood.gradient * likelihood.factors @ bumps - theta, likelihood.covariance(bumps)
        step = covariance @ gradient
        if gradient @ step < 0.05 or not left:
            break
        step /= max(np.abs(bumps @ step).max() / 3, 1)
        while (trial := log_posterior(theta + step)) < value and gradient @ step > 1e-6:
            step /= 3
        theta, value = theta + step, trial
    worth = value + theta @ theta / 2 - (len(theta) - np.trace(covariance)) / 2
    return Tilt(margin, np.pad(theta, (0, len(_CENTRES) - len(theta))), likelihood, worth)


def with_dependence_in_doubt(fit: Mixture, draws: Sequence[Mixture], rng: np.random.Generator) -> list[Mixture]:
    """The warps keep the mixture's copula, and so move its correlations a little from those that the readings show.

    Either may be nearer the truth, so each draw undoes a random share of that move.
    """
    if not any(fit.transforms):
        return list(draws)
    identity, wanted = np.eye(fit.dimension), matrix_power(correlations(replace(fit, transforms=()).cov()), 0.5)
    matrix = identity
    for _ in range(3):
        matrix = wanted @ matrix_power(correlations(_recorrelated(fit, matrix).cov()), -0.5) @ matrix
    return [_recorrelated(draw, identity + rng.random() * (matrix - identity)) for draw in draws]


def _recorrelated(mixture: Mixture, matrix: Array) -> Mixture:
    """With the correlations R within each component as in matrix R matrixᵀ. Each column keeps its own law."""
    sds = np.sqrt(np.einsum("kjj->kj", mixture.covariances))
    moved = correlations(matrix @ correlations(mixture.covariances) @ matrix.T)
    return replace(mixture, covariances=sds[:, :, None] * moved * sds[:, None])
