"""The posterior mode for a given number of components, by limited-memory BFGS.

EM crawls where the noise is large or the components overlap. Here the first guess at the curvature is the Fisher
information of rows whose components are known, which allows for the noise, and BFGS learns the overlap. The parameters
are the logits of the weights, the means, and a square root B of each covariance, V = B Bᵀ.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from deconv_lab._types import Array
from deconv_lab.distributions.mixture import Mixture
from deconv_lab.methods.mixture.likelihood import Statistics
from deconv_lab.methods.mixture.prior import MEAN_PRECISION, SHARE_ROWS, Prior

_MEMORY = 12
_LONGEST_STEP = 0.7  # In one step, no sd changes by more than this share, and no logit by more than thrice this.
_PATIENCE = 6  # A goal is given up when, at the latest pace, it lies more steps away than this.

Summation = Callable[[Mixture], Statistics]


def parameter_count(components: int, dimension: int) -> int:
    return components * (dimension + 1) * (dimension + 2) // 2 - 1


@dataclass(frozen=True, eq=False)
class Point:
    """A mixture, with the log posterior and its gradient there."""

    mixture: Mixture
    roots: Array
    sums: Statistics
    prior: Prior
    log_posterior: float
    gradient: Array

    @classmethod
    def at(cls, logits: Array, means: Array, roots: Array, summation: Summation, prior: Prior) -> "Point":
        weights = np.exp(logits - logits.max())
        mixture = Mixture(weights / weights.sum(), means, roots @ roots.mT)
        sums = summation(mixture)
        value, by_mean, by_covariance = prior.log_density(mixture)
        counts = sums.counts + SHARE_ROWS
        by_root = (sums.products - sums.precisions + 2 * by_covariance) @ roots
        gradient = _packed(counts - counts.sum() * mixture.weights, sums.scores + by_mean, by_root)
        return cls(mixture, roots, sums, prior, sums.log_likelihood + value, gradient)

    def unpacked(self, vector: Array) -> tuple[Array, Array, Array]:
        k, d = self.mixture.means.shape
        return vector[:k], vector[k : k + k * d].reshape(k, d), vector[k + k * d :].reshape(k, d, d)

    def moved(self, step: Array, summation: Summation) -> "Point":
        logits, means, roots = self.unpacked(step)
        logits = logits + np.log(self.mixture.weights)
        return Point.at(logits, self.mixture.means + means, self.roots + roots, summation, self.prior)

    @cached_property
    def _information(self) -> tuple[Array, Array, Array, Array]:
        """With V + δV = B (I + A) Bᵀ, it is diagonal in A on the eigenvectors of the reliability, Bᵀ T⁻¹ B."""
        counts = self.sums.counts + SHARE_ROWS
        of_means = self.sums.precisions + np.diag(MEAN_PRECISION / self.prior.variances)
        values, axes = np.linalg.eigh(self.roots.mT @ self.sums.precisions @ self.roots)
        of_shapes = (values[:, :, None] * values[:, None] / counts[:, None, None] + self.prior.rows) / 2
        return np.maximum(counts, counts.sum() * self.mixture.weights), np.linalg.inv(of_means), axes, of_shapes

    def scoring_step(self, gradient: Array) -> Array:
        """The inverse of the information times a gradient."""
        counts, mean_covariances, axes, of_shapes = self._information
        logits, means, roots = self.unpacked(gradient)
        basis = self.roots @ axes
        slope = basis.mT @ roots @ axes
        change = (slope + slope.mT) / (8 * of_shapes)
        return _packed(logits / counts, mean_covariances @ means[:, :, None], basis @ change @ axes.mT)

    def limited(self, step: Array) -> Array:
        logits, _, roots = self.unpacked(step)
        stretch = np.linalg.norm(np.linalg.solve(self.roots, roots), 2, axis=(1, 2)).max()
        return step / max(1, stretch / _LONGEST_STEP, np.abs(logits).max() / (3 * _LONGEST_STEP))


def _packed(*parts: Array) -> Array:
    return np.concatenate([part.ravel() for part in parts])


def maximise(
    start: Mixture, summation: Summation, prior: Prior, tolerance: float, goal: float | None = None, passes: int = 200
) -> Point:
    """Climb until a step gains less than `tolerance` for each parameter, in at most so many passes over the rows.

    With a `goal`, stop as soon as the log likelihood has passed it, or clearly will not.
    """
    point = Point.at(np.log(start.weights), start.means, np.linalg.cholesky(start.covariances), summation, prior)
    enough = tolerance * parameter_count(*start.means.shape)
    history: list[tuple[Array, Array]] = []
    gains, step = [np.inf, np.inf], point.limited(point.scoring_step(point.gradient))
    for _ in range(passes - 1):
        gap, slope = np.inf if goal is None else goal - point.sums.log_likelihood, float(step @ point.gradient)
        pace = max(*gains[-2:], slope / 2)
        if (
            max(gains[-1], slope) < enough
            or slope < enough / 100
            or (goal is not None and not 0 < gap < _PATIENCE * pace)
        ):
            break
        trial = point.moved(step, summation)
        gain = trial.log_posterior - point.log_posterior
        if not gain > 0:  # Back to the top of the parabola through what is known.
            step = step * max(0.1, slope / (2 * (slope - gain)))
            continue
        change = point.gradient - trial.gradient
        if step @ change > 1e-3 * slope:
            history = [*history[1 - _MEMORY :], (step, change)]
        point = trial
        gains.append(gain)
        step = point.limited(_direction(point, history))
    return point


def _direction(point: Point, history: list[tuple[Array, Array]]) -> Array:
    """The two-loop recursion of limited-memory BFGS, from earlier steps and the falls in the gradient over them."""
    gradient, factors = point.gradient.copy(), []
    for step, change in reversed(history):
        factors.append(step @ gradient / (step @ change))
        gradient -= factors[-1] * change
    direction = point.scoring_step(gradient)
    if history:
        step, change = history[-1]
        direction *= step @ change / (change @ point.scoring_step(change))
    for (step, change), factor in zip(history, reversed(factors)):
        direction += (factor - change @ direction / (step @ change)) * step
    return direction
