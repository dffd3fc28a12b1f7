"""The two-part model of episodic amounts (Tooze and others, 2006), fitted by maximum likelihood under weak priors.

A person has any on a given day with the chance expit(u₁). On such a day the amount, on a Box–Cox scale, is u₂ plus a
normal error. The two effects are jointly normal. The usual amount is X = expit(u₁) × E(amount | u₂).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import special

from deconv_lab._types import Array

_NODES = np.linspace(-5, 5, 61)  # Normal scores of u₁,
_ACROSS = np.linspace(-5, 5, 31)  # of the direction in which X changes least,
_ALONG = np.linspace(-14, 14, 141)  # and of that in which it changes most.
_ERRORS = np.linspace(-5, 5, 41)
# The parameters are the mean and log sd of u₁, the same of u₂, arctanh of their correlation, and the error's log sd.
_PRIOR_MEAN = np.array([0.0, np.log(1.3), 0.0, np.log(0.6), 0.2, np.log(0.75)])
_PRIOR_SD = np.array([4.0, 0.7, 2.0, 0.6, 0.7, 1.0])


@dataclass(frozen=True)
class Amounts:
    """A Box–Cox scale on which amounts near their geometric mean have an sd of about 1, whatever the power."""

    power: float
    shift: float
    typical: float  # That mean, with the shift.
    unit: float  # The sd of the logs.

    def forward(self, y: Array) -> Array:
        return special.boxcox((y + self.shift) / self.typical, self.power) / self.unit

    def inverse(self, z: Array) -> Array:
        z = np.clip(z * self.unit, -1 / max(self.power, 1e-9), 200)
        return np.maximum(self.typical * special.inv_boxcox(z, self.power) - self.shift, 0)


class Days(NamedTuple):
    """Rows by their sufficient statistics."""

    read: Array  # How many days were read,
    some: Array  # how many of those had any,
    means: Array  # and the mean of their amounts, on the Box–Cox scale.


@dataclass(frozen=True, eq=False)
class TwoPart:
    amounts: Amounts
    parameters: Array
    covariance: Array
    log_posterior: float

    @classmethod
    def fit(cls, amounts: Amounts, days: Days, weights: Array, scatter: float, start: Array | None = None) -> "TwoPart":
        """`weights` add to the effective sample size, and `scatter` is their sum of squares within rows."""
        from scipy.optimize import minimize

        n, freedom = weights.sum(), weights @ np.maximum(days.some - 1, 0)
        read, some, means = (each[:, None] for each in days)
        any_day, divisor = some > 0, np.maximum(some, 1)

        def loss(theta: Array) -> tuple[float, Array]:
            logits, sd = theta[0] + np.exp(theta[1]) * _NODES, np.exp(theta[3])
            tie, error = np.tanh(theta[4]), np.exp(2 * theta[5])
            variance = sd**2 * (1 - tie**2) + error / divisor
            offsets = any_day * (means - theta[2] - tie * sd * _NODES) / variance
            logs = some * logits - read * np.logaddexp(0, logits) - _NODES**2 / 2
            logs -= (offsets**2 * variance + any_day * np.log(variance)) / 2
            totals = special.logsumexp(logs, axis=1)
            posterior = np.exp(logs - totals[:, None]) * weights[:, None]
            by_logit, by_mean = (
                (posterior * (some - read * special.expit(logits))).sum(axis=0),
                (posterior * offsets).sum(axis=0),
            )
            by_variance = (posterior * (offsets**2 - any_day / variance)).sum(axis=1) / 2
            gradient = [
                by_logit.sum(),
                by_logit @ (logits - theta[0]),
                by_mean.sum(),
                sd * (tie * by_mean @ _NODES + 2 * sd * (1 - tie**2) * by_variance.sum()),
                sd * (1 - tie**2) * (by_mean @ _NODES - 2 * sd * tie * by_variance.sum()),
                2 * error * by_variance @ (1 / divisor[:, 0]) + scatter / error - freedom,
            ]
            z = (theta - _PRIOR_MEAN) / _PRIOR_SD
            value = weights @ totals - freedom * theta[5] - scatter / error / 2 - z @ z / 2
            return -value / n, (z / _PRIOR_SD - gradient) / n

        bounds = list(zip(_PRIOR_MEAN - 5 * _PRIOR_SD, _PRIOR_MEAN + 5 * _PRIOR_SD))
        found = minimize(loss, _PRIOR_MEAN if start is None else start, jac=True, bounds=bounds, tol=1e-10)
        hessian = np.array([loss(found.x + step)[1] - loss(found.x - step)[1] for step in 1e-4 * np.eye(6)]) * n / 2e-4
        values, vectors = np.linalg.eigh((hessian + hessian.T) / 2 * np.outer(_PRIOR_SD, _PRIOR_SD))
        root = _PRIOR_SD[:, None] * vectors / np.sqrt(np.maximum(values, 1))  # No less sure than the prior.
        return cls(amounts, found.x, root @ root.T, -n * float(found.fun))

    def redrawn(self, seed: int) -> "TwoPart":
        """With parameters drawn from their posterior."""
        step = np.linalg.cholesky(self.covariance) @ np.random.default_rng(seed).standard_normal(6)
        return replace(self, parameters=self.parameters + step)

    @property
    def correlation(self) -> float:
        return float(np.tanh(self.parameters[4]))

    @property
    def error(self) -> float:
        """The sd of an amount about the person's own mean."""
        return float(np.exp(self.parameters[5]))

    def _log_usual(self, effects: Array) -> Array:
        """log X, from u₁ and u₂ along the first axis."""
        levels = np.linspace(effects[1].min() - 0.01, effects[1].max() + 0.01, 200)
        means = self.amounts.inverse(levels[:, None] + self.error * _ERRORS) @ special.softmax(-(_ERRORS**2) / 2)
        means += 1e-6 * self.amounts.typical * special.expit(levels)  # So that X rises even below the scale's foot.
        return special.log_expit(effects[0]) + np.interp(effects[1], levels, np.log(means + 1e-300))

    @cached_property
    def _lattice(self) -> tuple[Array, Array, Array]:
        """The effects at the foot of each line across, their change along it, and log X along each."""
        centre, sds, tie = self.parameters[[0, 2]], np.exp(self.parameters[[1, 3]]), self.correlation
        root = sds[:, None] * np.array([[1, 0], [tie, np.sqrt(1 - tie**2)]])
        slopes = self._log_usual(centre[:, None] + np.diag(sds)) - self._log_usual(centre[:, None] - np.diag(sds))
        along = np.linalg.solve(root, sds * slopes)  # Both effects rise along it, and so X does.
        along /= np.hypot(*along)
        feet, step = centre[:, None] + np.outer(root @ [-along[1], along[0]], _ACROSS), root @ along
        return feet, step, self._log_usual(feet[:, :, None] + step[:, None, None] * _ALONG)

    def _places(self, logs: Array) -> Array:
        """The (values, lines) normal score at which each line reaches each value of log X."""
        return np.transpose([np.interp(logs, line, _ALONG) for line in self._lattice[2]])

    def quantiles(self, scores: Array) -> Array:
        """The log of X's quantiles at some normal scores."""
        logs, weights = np.sort(self._lattice[2], axis=None)[::8], special.softmax(-(_ACROSS**2) / 2)
        below, above = (special.ndtr(sign * self._places(logs)) @ weights for sign in (1, -1))
        return np.interp(scores, np.where(below < 0.5, special.ndtri(below), -special.ndtri(above)), logs)

    def given(self, x: Array) -> tuple[Array, Array, Array]:
        """For each value of X, points that have it: their weights, their chances of any on a day, and their u₂."""
        (feet, step, _), logs = self._lattice, np.log(np.maximum(x, 1e-300))
        places = self._places(logs)
        stretch = self._places(logs + 0.01) - self._places(logs - 0.01) + 1e-12
        weights = special.softmax(np.log(stretch) - (places**2 + _ACROSS**2) / 2, axis=1)
        return weights, special.expit(feet[0] + step[0] * places) * (x > 0)[:, None], feet[1] + step[1] * places
