"""Each column's own distribution, put right after the mixture has been fitted.

In many columns a component costs so many parameters that few are kept, too few to follow the skew of every column. A
column whose readings show that takes its distribution from a fit of it alone, by an increasing map. The mixture then
gives only the dependence between the columns: their copula.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, ndtr, ndtri

from deconv_lab._types import Array
from deconv_lab.distributions.draws import Draws
from deconv_lab.distributions.mixture import Mixture, Warp
from deconv_lab.methods.mixture.observations import Observations
from deconv_lab.methods.mixture.posterior import posteriors
from deconv_lab.numerics.knots import midpoints

_LOG_ODDS = 1.0  # In favour of the mixture's own distribution of a column.
_UNSEEN = 0.25  # The prior sd of the relative error in what the mixture makes of the rows that lack a column.
_SCORES = np.linspace(-3.6, 3.6, 19)  # Normal scores between the cells in which likelihoods are taken.
_LEVELS = np.r_[0, ndtr(_SCORES), 1]
_MASSES = np.diff(_LEVELS)
# The log of a factor on the density is a sum of these bumps, with standard normal coefficients.
_CENTRES = np.linspace(-4, 4, 11)
_BUMPS = np.exp(-(((ndtri(midpoints(_LEVELS))[:, None] - _CENTRES) / 1.3) ** 2) / 2) * 2.7 * (1 + _CENTRES**2 / 2)


@dataclass(frozen=True, eq=False)
class Margin:
    """What the mixture knows of one column's own distribution."""

    chance: float  # That it needs putting right.
    seen: Array  # In each cell, the chance that the column is read.
    doubt: float  # The sd of the error, in normal scores, in passing from the rows that have the column to all rows.

    @property
    def alone(self) -> bool:
        """Whether the estimate takes it from the column's fit alone."""
        return self.chance > 0.5

    def warps(self, laws: Sequence[Mixture], alone: Draws, errors: Array) -> list[Warp]:
        """The maps that give each law of this column, in the rows that have it, one of the distributions `alone`.

        Each has three standard normal `errors` in the way from those rows to all: of model, place and width.
        """
        (tents,) = alone.tents
        levels = np.maximum.accumulate(alone.masses.cumsum(axis=1) - alone.masses * (1 - tents.rising), axis=1)
        read = np.cumsum(np.pad(_MASSES * self.seen ** (1 + _UNSEEN * errors[:, :1]), [(0, 0), (1, 0)]), axis=1)
        scores = ndtri([np.interp(own, each / each[-1], _LEVELS) for own, each in zip(levels, read)])
        scores = (scores + self.doubt * errors[:, 1:2]) * np.exp(self.doubt * errors[:, 2:])
        low, high = laws[0].ppf([0, 1])
        return [Warp(np.interp(own, *_tabulated(law)), tents.knots, low, high) for law, own in zip(laws, scores)]

    def draws(self, laws: Sequence[Mixture], alone: Draws, rng: np.random.Generator) -> list[Warp]:
        """Each law gets a draw that is about as high and as wide among its fellows, so columns err together."""
        from scipy.optimize import linear_sum_assignment

        alone = replace(alone, masses=alone.masses[np.arange(len(laws)) % len(alone)])
        own, wanted = np.array([np.r_[law.mean(), law.var()] for law in laws]), np.c_[alone.mean(), alone.var()]
        own, wanted = (ndtri((each.argsort(axis=0).argsort(axis=0) + 0.5) / len(laws)) for each in (own, wanted))
        order = linear_sum_assignment(own @ wanted.T, maximize=True)[1]
        return self.warps(laws, replace(alone, masses=alone.masses[order]), rng.standard_normal((len(laws), 3)))


def _tabulated(law: Mixture) -> tuple[Array, Array]:
    """The normal scores of points that are dense in every component, and those points."""
    means, sds = law.means, np.sqrt(law.covariances[:, 0])
    z = np.unique(means + sds * np.linspace(-7, 7, 71))
    return np.maximum.accumulate(ndtri(np.clip(law.weights @ ndtr((z - means) / sds), 1e-15, 1 - 1e-15))), z


def margins(mixture: Mixture, rows: Observations, count: int, rough: Collection[int]) -> tuple[Margin, ...]:
    """Of the first `count` columns. The weights add to the rows' effective number.

    Columns whose errors are only `rough`ly normal always need putting right. The others are judged by their own
    readings, since further columns would bring in what the mixture has wrong in them.
    """
    gains, sampling, bars = {}, [], list(range(count, mixture.dimension))
    for j, read in enumerate(rows.read[:count]):
        edges, seen = mixture.marginal([j]).ppf(ndtr(_SCORES)), np.ones(len(_MASSES))
        if not read.all():  # Whether a cell was read may depend on the other columns, and so on its true value.
            others = _cell_masses(mixture, rows.unread(j), j, edges)
            seen = (rows.weights * read @ others + read.mean()) / (rows.weights @ others + 1)
        sampling.append((seen, 0.0 if read.all() else _extrapolation(mixture, rows, j)))
        if j not in rough:
            own = rows.take(np.flatnonzero(read)).marginal([j, *bars])
            gains[j] = _gain(_cell_masses(mixture.marginal([j, *bars]), own, 0, edges), seen, own.weights)
    usual = sum(gains.values()) / max(len(gains), 1)  # Too few components for one are too few for the others.
    chances = (float(expit((gains.get(j, np.inf) + usual) / 2 - _LOG_ODDS)) for j in range(count))
    return tuple(Margin(chance, *each) for chance, each in zip(chances, sampling))


def _extrapolation(mixture: Mixture, rows: Observations, j: int) -> float:
    """About the error of column j's regression on the others, as far from its rows' mean as that of all rows lies."""
    read = rows.read[j]
    others = np.delete(np.where(rows.read, rows.values - mixture.mean()[:, None], 0), j, axis=0)
    weights, covariance = rows.weights[read], np.cov(others[:, read], aweights=rows.weights[read], ddof=0)
    gap = np.average(others, axis=1, weights=rows.weights) - np.average(others[:, read], axis=1, weights=weights)
    noise = np.median(rows.cells(j)[1]) ** 2 / mixture.var()[j]
    return float(np.sqrt(gap @ np.linalg.pinv(np.atleast_2d(covariance)) @ gap * (1 + noise) / weights.sum()))


def _cell_masses(mixture: Mixture, rows: Observations, j: int, edges: Array) -> Array:
    """The rows' (n, cells) posterior masses in column j, between the edges and beyond them."""
    below = [
        np.sum(part.weights * ndtr((edges - part.means) / np.maximum(part.sds, 1e-12)), axis=0)
        for part in posteriors(mixture, rows, mixture, [j])
    ]
    return np.diff(np.vstack(below), prepend=0, append=1).clip(0)


def _gain(posteriors: Array, seen: Array, weights: Array) -> float:
    """What a smooth factor on the density adds to the log likelihood, less what chance would. By Fisher scoring."""
    posteriors, masses = posteriors * seen / (posteriors @ seen)[:, None], _MASSES * seen / (_MASSES @ seen)

    def factors(theta: Array) -> Array:
        logs = _BUMPS @ theta
        own = np.exp(np.maximum(logs - logs.max(), -200))
        return own / (own @ masses)

    def log_posterior(theta: Array) -> float:
        return weights @ np.log(posteriors @ factors(theta)) - theta @ theta / 2

    theta, value = np.zeros(len(_CENTRES)), 0.0
    for _ in range(30):
        own = factors(theta)
        scores = posteriors @ (own[:, None] * (_BUMPS - own * masses @ _BUMPS)) / (posteriors @ own)[:, None]
        gradient, covariance = weights @ scores - theta, np.linalg.inv(scores.T * weights @ scores + np.eye(len(theta)))
        step = covariance @ gradient
        if gradient @ step < 0.05:
            break
        step /= max(np.abs(_BUMPS @ step).max() / 3, 1)
        while (trial := log_posterior(theta + step)) < value and gradient @ step > 1e-6:
            step /= 3
        theta, value = theta + step, trial
    return value + theta @ theta / 2 - (len(theta) - np.trace(covariance)) / 2
