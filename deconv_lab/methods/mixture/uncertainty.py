"""Plausible mixtures, from a normal approximation to the sampling law of the parameters.

Its covariance is the sandwich, so it allows for unequal weights, and for a truth that is no such mixture. A component's
coordinates are the change in its log weight; that in its mean, in units of one row's standard error; and the symmetric
A in V = B (I + A/2)² Bᵀ. On each, the prior is worth about one unit of information.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array

from deconv_lab._types import Array
from deconv_lab.distributions.mixture import Mixture
from deconv_lab.methods.mixture.likelihood import Statistics, Tile, tiles
from deconv_lab.methods.mixture.moves import em_step
from deconv_lab.methods.mixture.observations import Observations
from deconv_lab.methods.mixture.prior import Prior
from deconv_lab.numerics.normal import matrix_power

_SMALL = 1e-4  # The share of a step over which its effect is taken to first order.
_DAMPING = 0.05  # The information that stands for none, in a coordinate that the rows say nothing of.


@cache
def _symmetric_basis(dimension: int) -> Array:
    """An orthonormal basis of the symmetric matrices: (d (d + 1) / 2, d, d)."""
    rows, columns = np.triu_indices(dimension)
    basis = np.zeros((len(rows), dimension, dimension))
    basis[np.arange(len(rows)), rows, columns] = basis[np.arange(len(rows)), columns, rows] = 1
    return basis / np.linalg.norm(basis, axis=(1, 2), keepdims=True)


@dataclass(frozen=True, eq=False)
class Uncertainty:
    mixture: Mixture
    mean_units: Array  # (k, d, d)
    roots: Array  # (k, d, d) B
    inverse: Array  # Of the information.
    factor: Array  # A square root of the covariance of all the coordinates, where rows are independent.

    @classmethod
    def of(cls, mixture: Mixture, rows: Observations, prior: Prior) -> "Uncertainty":
        (k, d), sums = mixture.means.shape, Statistics.of(mixture, rows)
        typical = (sums.precisions + np.diag(1 / prior.variances)) / (sums.counts + 1)[:, None, None]
        mean_units, roots = matrix_power(typical, -0.5), np.linalg.cholesky(mixture.covariances)
        basis = _symmetric_basis(d)
        size = 1 + d + len(basis)
        information, scatter = np.zeros((2, k * size, k * size))
        within, fourth = np.zeros((k, size, size)), np.zeros((k, d * d, d * d))
        alike = bool(np.allclose(rows.squares / rows.weights, rows.squares[0] / rows.weights[0]))
        for tile in tiles(mixture, rows):
            scores, precisions = _scores(tile, mean_units, roots)
            shares = (tile.responsibilities * tile.rows.weights)[:, :, None]
            within -= tile.folded((scores * shares).mT @ scores)
            fourth += tile.folded((precisions * shares).mT @ precisions)
            whole = _mixed(tile, scores)
            for total, weights in ((information, tile.rows.weights), (scatter, tile.rows.squares))[: 2 - alike]:
                scaled = whole * np.sqrt(weights)[:, None]
                total += scaled.T @ scaled
        scatter = information * (rows.squares[0] / rows.weights[0]) if alike else scatter
        # Louis's identity: the information if the components were known, less what is lost because they are not.
        flat = basis.reshape(len(basis), -1)
        within[:, 0, 0] += sums.counts
        within[:, 1 : d + 1, 1 : d + 1] += mean_units @ sums.precisions @ mean_units
        fourth = fourth.reshape(k, d, d, d, d).swapaxes(2, 3).reshape(fourth.shape)
        within[:, d + 1 :, d + 1 :] += flat @ fourth @ flat.T / 2
        values, axes = np.linalg.eigh(information + block_diag(*within))
        inverse = axes / (np.abs(values) + 1) @ axes.T
        values, axes = np.linalg.eigh(inverse @ (scatter + np.eye(k * size)) @ inverse)
        return cls(mixture, mean_units, roots, inverse, axes * np.sqrt(np.clip(values, 0, 1)) @ axes.T)

    def totals(self, rows: Observations, clusters: Array, count: int) -> Array:
        """The (count, coordinates) gradients of each cluster's rows."""
        result, start = np.zeros((count, len(self.inverse))), 0
        for tile in tiles(self.mixture, rows):
            scores = _mixed(tile, _scores(tile, self.mean_units, self.roots)[0]) * tile.rows.weights[:, None]
            places = clusters[start : (start := start + len(scores))], np.arange(len(scores))
            result += csr_array((np.ones(len(scores)), places), shape=(count, len(scores))) @ scores
        return result

    def pull(self, prior: Prior) -> Array:
        """What the prior of the covariances adds to the coordinates: a Newton step without it would take that off."""
        (k, d), (values, axes) = self.mixture.means.shape, np.linalg.eigh(self.inverse)
        slopes = self.roots.mT @ prior.log_density(self.mixture)[2] @ self.roots
        gradient = np.c_[np.zeros((k, 1 + d)), np.tensordot(slopes, _symmetric_basis(d), ([1, 2], [1, 2]))].ravel()
        return axes / (1 / values - 1 + _DAMPING) @ (gradient @ axes)

    def covariance_errors(self, prior: Prior, few: Observations, count: int, rng: np.random.Generator) -> Array:
        """(count, d, d) errors in the covariance that the fit gives to the rows' own true values, to first order.

        Their mean is the prior's `pull`. A step's effect is a mean over rows, for which a `few` of them are enough.
        """
        steps, pull = self.steps(count, rng), self.pull(prior)
        moved = [em_step(self._moved(_SMALL * step), few).cov() for step in steps - steps.mean(axis=0) + pull]
        return (np.array(moved) - em_step(self.mixture, few).cov()) / _SMALL

    def steps(self, count: int, rng: np.random.Generator, gradients: Array | None = None) -> Array:
        """(count, coordinates) errors of the fit: those of independent rows, or what these `gradients` would cause."""
        normal = rng.standard_normal((count, len(self.factor)))
        return normal @ self.factor if gradients is None else (gradients + normal) @ self.inverse

    def _moved(self, step: Array) -> Mixture:
        (k, d), mixture = self.mixture.means.shape, self.mixture
        logits, shifts, shapes = np.split(step.reshape(k, -1), [1, d + 1], axis=1)
        weights = mixture.weights * np.exp(logits[:, 0])
        roots = self.roots @ (np.eye(d) + np.tensordot(shapes, _symmetric_basis(d), 1) / 2)
        means = mixture.means + np.einsum("kij,kj->ki", self.mean_units, shifts)
        return Mixture(weights / weights.sum(), means, roots @ roots.mT)

    def draw(self, step: Array, shift: Array, widening: Array) -> Mixture:
        """The mixture after a step, with its mean moved by `shift` more, and its covariance by `widening`.

        Overlapping components can trade places along a curved ridge, which a straight step leaves. The data fix the
        whole's mean and covariance far better than the parts', so these are put back to their first-order values.
        """
        covariance = self.mixture.cov()
        moved, near = self._moved(step), self._moved(_SMALL * step)
        mean, root = self.mixture.mean(), np.linalg.cholesky(covariance)
        inverse, identity = np.linalg.inv(root), np.eye(len(mean))
        stretch = identity + inverse @ ((near.cov() - covariance) / _SMALL + widening) @ inverse.T / 2
        matrix = root @ stretch @ matrix_power(inverse @ moved.cov() @ inverse.T, -0.5) @ inverse
        # Where a few wide components hold a column's variance, they alone are put back, and its bulk is spared.
        # The data fix a component's place to within its own width, so its share goes by that, not by its offset.
        offsets, widths = moved.means - moved.mean(), np.einsum("kjj->kj", moved.covariances) / moved.var()
        shares = np.minimum(widths, 1)
        shares /= moved.weights @ (shares * (widths + offsets**2 / moved.var()))
        matrices = identity + shares[:, :, None] * (matrix - identity)
        means = np.einsum("kij,kj->ki", matrices, offsets) + moved.mean()
        means += shares / (moved.weights @ shares) * (mean + (near.mean() - mean) / _SMALL - moved.weights @ means)
        return Mixture(moved.weights, means + shift, matrices @ moved.covariances @ matrices.mT)


def _mixed(tile: Tile, scores: Array) -> Array:
    """Each row's (n, all coordinates) gradients, from those under each component alone."""
    return np.hstack(list(tile.folded(scores * tile.responsibilities[:, :, None])))


def _scores(tile: Tile, mean_units: Array, roots: Array) -> tuple[Array, Array]:
    """Each row's (k, n, coordinates) gradients under each component alone, and its (k, n, d²) entries of Bᵀ T⁻¹ B."""
    by_mean, mean_units, roots = tile.scores.transpose(1, 2, 0), tile.repeated(mean_units), tile.repeated(roots)
    k, n, d = by_mean.shape
    whitened = np.ascontiguousarray(tile.whitener.transpose(2, 3, 0, 1)) @ roots[:, None]
    precisions = np.broadcast_to(whitened.mT @ whitened, (k, n, d, d)).reshape(k, n, -1)
    local = by_mean @ roots
    by_shape = (local[..., None] * local[..., None, :]).reshape(k, n, -1) - precisions
    by_shape = by_shape @ _symmetric_basis(d).reshape(-1, d * d).T / 2
    return np.concatenate([np.ones((k, n, 1)), by_mean @ mean_units, by_shape], axis=2), precisions
