"""Regression of an outcome on true values that are known only by each row's posterior.

The outcome's mean is h(η), where η is linear in functions of the true values and in the covariates. Its mean m and
variance V, given all that was read in a row, are integrals over that row's posterior. The coefficients solve the
quasi-likelihood equations Σ w · ∂m · (y − m) / V = 0, which need no law for the scatter. For a yes-or-no outcome they
are the likelihood's. Where h is curved, their solution is too steep by a term of order 1 / n, which can be removed
as in Firth's method, by adding half of tr(C ∂²m) to each y, with C the coefficients' covariance.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh
from scipy.special import expit, log_ndtr

from deconv_lab._types import Array

FAMILIES = ("linear", "logistic", "poisson")
_RUN = 2048
_LEAST = 0.01  # The share of its estimate that stands for a variance of 0, so that an interval's ends are finite.
_ENDLESS = 40.0  # A coefficient of a standardised term that grows past this has no finite estimate.


class Diverged(ValueError):
    """The equations have no finite solution."""


class Posteriors(NamedTuple):
    """Each row's posterior, as masses on points. Either may be shared by all rows."""

    values: Array  # (rows or 1, points, terms)
    masses: Array  # (rows or 1, points)
    shifts: Array = np.zeros((1, 1))  # (rows or 1, terms): added to all of a row's points.

    def only(self, rows: slice) -> "Posteriors":
        return Posteriors(*(each if len(each) == 1 else each[rows] for each in self))


class Moments(NamedTuple):
    """Of the outcome in some rows."""

    means: Array
    slopes: Array  # (rows, coefficients): their derivatives.
    spreads: Array  # The part of the variance that the doubt about the true values makes.
    offsets: Array  # (rows, points): the mean at each point less the row's, times the point's mass.


@dataclass(frozen=True, eq=False)
class Outcome:
    """The rows, with terms that are about standardised. Coefficients are the true values', then the covariates'."""

    family: str
    y: Array
    variances: Array  # Of its own error.
    sides: Array  # −1 or 1 where it is only known to lie below or above `y`; otherwise 0.
    covariates: Array  # (rows, terms), the first of which is 1.
    weights: Array
    posteriors: Posteriors

    def runs(self) -> Iterator[slice]:
        return (slice(start, start + _RUN) for start in range(0, len(self.y), _RUN))

    def mean(self, eta: Array) -> tuple[Array, Array]:
        """h(η) and its slope."""
        if self.family == "linear":
            return eta, np.ones_like(eta)
        mean = expit(eta) if self.family == "logistic" else np.exp(np.minimum(eta, 50))
        return mean, mean * (1 - mean) if self.family == "logistic" else mean

    def moments(self, coefficients: Array, rows: slice) -> Moments:
        (values, masses, shifts), z = self.posteriors.only(rows), self.covariates[rows]
        own, others = np.split(coefficients, [values.shape[2]])
        at, slopes = self.mean(values @ own + ((shifts * own).sum(axis=1) + z @ others)[:, None])
        means, slopes = (masses * at).sum(axis=1), masses * slopes
        offsets = masses * (at - means[:, None])
        by_own = slopes @ values[0] if len(values) == 1 else np.einsum("rk,rkt->rt", slopes, values)
        slope = slopes.sum(axis=1)[:, None]
        return Moments(means, np.c_[by_own + slope * shifts, slope * z], (offsets * at).sum(axis=1), offsets)

    def _bends(self, coefficients: Array, covariance: Array, rows: slice) -> Array:
        """tr(C ∂²m) / 2: what errors of this covariance in the coefficients add to each row's mean."""
        (values, masses, shifts), z = self.posteriors.only(rows), self.covariates[rows]
        d = values.shape[2]
        terms = np.c_[np.broadcast_to(shifts, (len(z), d)), z]
        at, slopes = self.mean(values @ coefficients[:d] + (terms @ coefficients)[:, None])
        crossed = terms @ covariance
        variances = np.sum(values @ covariance[:d, :d] * values, axis=2) + np.sum(crossed * terms, axis=1)[:, None]
        variances += 2 * (values @ crossed[:, :d, None])[..., 0]
        return np.sum(masses * slopes * (1 - 2 * at if self.family == "logistic" else 1) * variances, axis=1) / 2

    def weakest(self) -> "Weakest":
        """From the rows' posterior means, less what is linear in the covariates, and their posterior covariances."""
        shares, d = self.weights / self.weights.sum(), self.posteriors.values.shape[2]
        means, doubt = np.empty((len(shares), d)), np.zeros((d, d))
        for rows in self.runs():
            values, masses, shifts = self.posteriors.only(rows)
            centres = (masses[:, None] @ values)[:, 0]
            offsets = (values - centres[:, None]) * np.sqrt(masses * shares[rows, None])[:, :, None]
            means[rows], doubt = centres + shifts, doubt + np.tensordot(offsets, offsets, ((0, 1), (0, 1)))
        slopes = np.linalg.lstsq(*(each * np.sqrt(shares)[:, None] for each in (self.covariates, means)))[0]
        residuals = means - self.covariates @ slopes
        seen = (residuals.T * shares) @ residuals + 1e-12 * np.eye(d)
        reliabilities, axes = eigh(seen, seen + doubt)
        reliability, axis = reliabilities[0], axes[:, 0]
        scores = (residuals @ axis) ** 2 - reliability  # Twice those of the log variance, under a normal law.
        least = reliability**2 * self.weights.sum() / 10  # Two equal groups would have no scores at all.
        influence = 2 * self.weights * scores / (max(self.weights @ scores**2, least) + 1e-300)
        return Weakest(reliability, np.r_[axis, -slopes @ axis], seen @ axis / reliability, influence)

    def solved(self, start: Array, roughness: Array | None = None, covariance: Array | None = None) -> "Solution":
        """`roughness` is a penalty on the coefficients, whose weight MacKay's updates choose.

        With the `covariance` of a start that solves the plain equations, their bias is removed.
        """
        coefficients, scatter, smoothing = start, 0.5, 1.0
        penalty = np.zeros((len(start),) * 2) if roughness is None else roughness
        for _ in range(200):
            parts = [self.moments(coefficients, rows)[:3] for rows in self.runs()]
            means, slopes, spreads = map(np.concatenate, zip(*parts))
            residuals, variances, shares, scatter = self._residuals(means, spreads, scatter, len(start))
            if covariance is not None:
                residuals += np.concatenate([self._bends(coefficients, covariance, rows) for rows in self.runs()])
            gains = slopes * (self.weights / variances)[:, None]
            inverse = np.linalg.pinv((gains.T * shares) @ slopes + smoothing * penalty, 1e-13, hermitian=True)
            covariance = None if covariance is None else inverse
            gradient = residuals @ gains - smoothing * penalty @ coefficients
            step, before = inverse @ gradient, smoothing
            coefficients = coefficients + step / max(np.abs(step).max(), 1)
            if roughness is not None:
                freedom = np.count_nonzero(roughness.diagonal()) - smoothing * np.sum(inverse * roughness)
                smoothing = (max(freedom, 0) + 0.2) / (coefficients @ roughness @ coefficients + 0.002)
            if np.abs(coefficients).max() > _ENDLESS and self.family != "linear":
                break
            if gradient @ step < 1e-6 and np.abs(step).max() < 1e-3 and abs(np.log(smoothing / before)) < 0.02:
                scores, leverages = gains * residuals[:, None], shares * ((gains @ inverse) * slopes).sum(axis=1)
                return Solution(coefficients, scatter**0.5, inverse, gains, scores, leverages, before * penalty)
        raise Diverged

    def _residuals(self, means: Array, spreads: Array, scatter: float, count: int) -> tuple[Array, Array, Array, float]:
        """The residuals, their variances, the share of its information that each row keeps, and the squared scatter."""
        residuals, shares, n = self.y - means, np.ones(len(means)), self.weights.sum()
        if self.family == "logistic":
            return residuals, means * (1 - means) + 1e-300, shares, np.nan
        if self.family == "poisson":
            return residuals, means + spreads + 1e-300, shares, np.nan
        known, limited, filled = spreads + self.variances + 1e-12, np.flatnonzero(self.sides), residuals.copy()
        for _ in range(30):
            variances, sides = known + scatter, self.sides[limited]
            # Beyond a limit, the residual is taken to be normal, and stands at its mean there.
            z = sides * residuals[limited] / np.sqrt(variances[limited])
            hazard = np.exp(-z * z / 2 - log_ndtr(-z)) / np.sqrt(2 * np.pi)
            filled[limited], shares[limited] = sides * hazard * np.sqrt(variances[limited]), hazard * (hazard - z)
            excess = filled**2 * n / max(n - count, 1) - shares * variances
            change = np.average(excess, weights=self.weights / variances**2)
            scatter = max(scatter + change, 0.0)
            if abs(change) < 1e-4 * scatter or not scatter:
                break
        return filled, known + scatter, shares, scatter


class Solution(NamedTuple):
    coefficients: Array
    scatter: float
    inverse: Array  # Of the information.
    gains: Array  # (rows, coefficients): w · ∂m / V.
    scores: Array  # The same, times the residuals.
    leverages: Array  # The share of each row's residual that the fit takes up.
    penalty: Array


class Weakest(NamedTuple):
    """The combination of the true values whose variance v, given the covariates, the readings show least well.

    Its coefficient is a covariance over v. Where v cannot be told from 0, that ratio is far from normal, as in
    Fieller's theorem.
    """

    reliability: float  # The share of v that the posterior means have.
    direction: Array  # The change in all the coefficients that a change in its own makes,
    reading: Array  # and the change in its own that changes in those of the true values make.
    influence: Array  # Of each row on the estimate of v, as a share of v.

    def draws(self, coefficients: Array, errors: Array, changes: Array, bias: Array) -> Array:
        """Of the coefficients, from their errors to first order, and the relative `changes` in v that go with them.

        For b = c / v, the error δb is δc / v − b · δv / v. A draw is (c + δc) / (v + δv), with v less its `bias`.
        One that leaves no v says nothing of b, not even its sign, and so lies far out on either side.
        """
        d, draws = len(self.reading), coefficients + errors
        direction = np.insert(self.direction, d, np.zeros(len(coefficients) - len(self.direction)))  # A curve's terms.
        linear = draws[:, :d] @ self.reading
        variances = np.where(1 + changes > bias, 1 + changes - bias, np.resize([_LEAST, -_LEAST], len(changes)))
        ratios = (linear + changes * (coefficients[:d] @ self.reading)) / variances
        return draws + np.outer(ratios - linear, direction)
