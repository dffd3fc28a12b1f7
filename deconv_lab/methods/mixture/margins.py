"""Each column's own distribution, corrected after the mixture has been fitted.

In many columns a component costs so many parameters that few are kept, too few to follow the skew of every column. So
each column's density is multiplied by a smooth factor. Its likelihood is that of the column's own readings, since the
other columns would bring in what the mixture has wrong in them. An increasing map gives it the new density.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtr, ndtri, softmax

from deconv_lab._types import Array
from deconv_lab.distributions.mixture import Mixture
from deconv_lab.methods.mixture.factors import (
    CELL_BUMPS,
    CELL_MASSES,
    SCORES,
    WIDE,
    Likelihood,
    bumps_at,
    edges_at,
    factors_of,
)
from deconv_lab.methods.mixture.observations import Observations
from deconv_lab.methods.mixture.posterior import posteriors
from deconv_lab.numerics.knots import midpoints
from deconv_lab.numerics.normal import correlations, matrix_power

_LOG_ODDS = 1.0  # In favour of no correction.
_LOG_ODDS_OF_SMOOTH = 6.0  # In favour of an estimate without the narrow bumps. The draws always have them.
_FINE = np.linspace(-4.6, 4.6, 185)  # Normal scores that cut each cell into parts, for a likelihood that is not normal.
# A component's variance, as a share of the noise's, that a roughly normal likelihood cannot vouch for.
_UNRESOLVED = 0.25

Exact = Callable[[Array], Array]  # From values of a column to the (rows, values) log likelihoods of its readings.


@dataclass(frozen=True, eq=False)
class Warp:
    """An increasing map that is linear between its knots, and a shift beyond them."""

    z: Array
    x: Array

    def forward(self, x: Array) -> Array:
        return x + np.interp(x, self.x, self.z - self.x)

    def inverse(self, z: Array) -> Array:
        return z + np.interp(z, self.z, self.x - self.z)

    def rescaled(self, centre: float, unit: float) -> "Warp":
        """The same map, where both sides are in the units centre + unit × value."""
        return Warp(centre + unit * self.z, centre + unit * self.x)


class Mode(NamedTuple):
    coefficients: Array
    likelihood: Likelihood
    worth: float  # The gain in log likelihood, less the half of its degrees of freedom that chance would give.


@dataclass(frozen=True, eq=False)
class Tilt:
    """The correction of one column."""

    margin: Mixture  # The mixture's own distribution of the column.
    base: Mixture  # The one whose density is multiplied: the same, or with wider components.
    mode: Mode
    chance: float  # That a correction is needed.

    @cached_property
    def _tables(self) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        return _tabulated(self.margin), _tabulated(self.base)

    def _warps(self, thetas: Array, edges: Array) -> list[Warp]:
        (z, scores), (x, own) = self._tables
        ends = np.r_[-np.inf, own, np.inf]
        masses, places = np.where(ends[1:] < 0, np.diff(ndtr(ends)), -np.diff(ndtr(-ends))), midpoints(ends)
        masses = masses * factors_of(thetas, bumps_at(places), masses, edges_at(places)[edges])
        wanted = _scores(np.cumsum(masses, axis=1)[:, :-1], np.cumsum(masses[:, ::-1], axis=1)[:, -2::-1])
        inside = (scores[0] < wanted) & (wanted < scores[-1])
        return [Warp(np.interp(each[kept], scores, z), x[kept]) for each, kept in zip(wanted, inside)]

    def warp(self) -> Warp | None:
        """To the corrected distribution, if a correction is more likely than not."""
        return self._warps(self.mode.coefficients[None], np.zeros(1, dtype=int))[0] if self.chance > 0.5 else None

    def draws(self, count: int, rng: np.random.Generator) -> list[Warp | None]:
        needed = round(self.chance * count)
        drawn = self._warps(*self.mode.likelihood.sample(self.mode.coefficients, needed, rng)) if needed else []
        return [drawn[k] if k < needed else None for k in rng.permutation(count)]


def _tabulated(margin: Mixture) -> tuple[Array, Array]:
    """Points that are dense in every component, and their normal scores."""
    means, sds = margin.means, np.sqrt(margin.covariances[:, 0])
    x = np.unique(means + sds * np.linspace(-7, 7, 71))
    scores = _scores(*(margin.weights @ ndtr(sign * (x - means) / sds) for sign in (1, -1)))
    kept = np.unique(np.floor(np.maximum.accumulate(scores) * 1e6), return_index=True)[1]
    return x[kept], scores[kept]


def _scores(below: Array, above: Array) -> Array:
    """Normal scores that are accurate in both tails."""
    return ndtri(np.clip(np.minimum(below, above), 1e-300, 0.5)) * np.sign(above - below)


def tilts(mixture: Mixture, rows: Observations, count: int, exact: Mapping[int, Exact]) -> tuple[Tilt, ...]:
    """Of the first `count` columns. The weights add to the rows' effective number.

    A column that has an `exact` likelihood always needs a correction, since the mixture was fitted by another.
    """
    bases, modes, bars = [], [], list(range(count, mixture.dimension))
    for j, read in enumerate(rows.read[:count]):
        joint, own = mixture.marginal([j, *bars]), rows.take(np.flatnonzero(read)).marginal([j, *bars])
        if j in exact:
            covariances = joint.covariances.copy()
            covariances[:, 0, 0] = np.hypot(covariances[:, 0, 0], _UNRESOLVED * np.median(own.variances[0]))
            joint = replace(joint, covariances=covariances)
        bases.append(joint.marginal([0]))
        edges, seen = bases[j].ppf(ndtr(SCORES)), np.ones(len(CELL_MASSES))
        if not read.all():  # Whether a cell was read may depend on the other columns, and so on its true value.
            others = _cell_masses(mixture, rows.unread(j), j, edges)
            seen = (rows.weights * read @ others + read.mean()) / (rows.weights @ others + 1)
        if j in exact:
            masses = (_cell_masses(joint, own.unread(0), 0, edges) + 1e-100) * _cell_likelihoods(bases[j], exact[j])
        else:
            masses = _cell_masses(joint, own, 0, edges)
        modes.append(_fitted(masses, seen, own.weights))
    worths = np.array([mode.worth for mode in modes])
    chances = expit((worths + worths.mean()) / 2 - _LOG_ODDS)  # Too few components for one are too few for the others.
    chances[list(exact)] = 1
    return tuple(Tilt(mixture.marginal([j]), *each) for j, each in enumerate(zip(bases, modes, chances.tolist())))


def _cell_likelihoods(margin: Mixture, exact: Exact) -> Array:
    """The (n, cells) means of the rows' likelihoods within each cell, up to a factor for each row."""
    scores = midpoints(_FINE)
    parts = np.eye(len(CELL_MASSES))[np.searchsorted(SCORES, scores)] * np.diff(ndtr(_FINE))[:, None]
    return softmax(exact(margin.ppf(ndtr(scores))), axis=1) @ (parts / parts.sum(axis=0))


def _cell_masses(mixture: Mixture, rows: Observations, j: int, edges: Array) -> Array:
    """The rows' (n, cells) posterior masses in column j, between the edges and beyond them."""
    below = [
        np.sum(part.weights * ndtr((edges - part.means) / np.maximum(part.sds, 1e-12)), axis=0)
        for part in posteriors(mixture, rows, mixture, [j])
    ]
    return np.diff(np.vstack(below), prepend=0, append=1).clip(0)


def _fitted(posteriors: Array, seen: Array, weights: Array) -> Mode:
    """From the rows' (n, cells) posterior masses, and the chance of being read in each cell."""
    posteriors, masses = posteriors * seen / (posteriors @ seen)[:, None], CELL_MASSES * seen / (CELL_MASSES @ seen)
    smooth = _mode(posteriors, masses, weights, np.zeros(len(WIDE)))
    sharp = _mode(posteriors, masses, weights, smooth.coefficients)
    return sharp if sharp.worth > smooth.worth + _LOG_ODDS_OF_SMOOTH else smooth


def _mode(posteriors: Array, masses: Array, weights: Array, start: Array) -> Mode:
    """By Fisher scoring, among as many of the bumps as the start has."""
    bumps = CELL_BUMPS[:, : len(start)]

    def log_posterior(theta: Array) -> float:
        return weights @ np.log(posteriors @ factors_of(theta, bumps, masses)) - theta @ theta / 2

    def expanded(theta: Array) -> Likelihood:
        factors = factors_of(theta, bumps, masses)
        scores = posteriors / (posteriors @ factors)[:, None] - masses
        return Likelihood(masses, factors, weights @ scores, scores.T * weights @ scores)

    theta, value = start, log_posterior(start)
    for left in range(30, -1, -1):
        likelihood = expanded(theta)
        gradient = likelihood.gradient * likelihood.factors @ bumps - theta
        covariance = np.linalg.inv(likelihood.precision(likelihood.factors, bumps))
        step = covariance @ gradient
        if gradient @ step < 0.05 or not left:
            break
        step /= max(np.abs(bumps @ step).max() / 3, 1)
        while (trial := log_posterior(theta + step)) < value and gradient @ step > 1e-6:
            step /= 3
        theta, value = theta + step, trial
    worth = value + theta @ theta / 2 - (len(theta) - np.trace(covariance)) / 2
    return Mode(np.pad(theta, (0, CELL_BUMPS.shape[1] - len(theta))), likelihood, worth)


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
