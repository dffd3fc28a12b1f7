"""The likelihood of noisy rows under a mixture, and the sums that give its gradient.

Under component k, a row with noise covariance S is N(m_k, T), where T = V_k + S. Each row and component needs the
inverse of its own T. Those of a few thousand pairs are made together, an entry at a time, while they fit in the cache.
"""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np

from deconv_lab._types import Array
from deconv_lab.distributions.mixture import Mixture
from deconv_lab.methods.mixture.observations import UNREAD, Observations

_TILE_PAIRS = 6000


@dataclass(frozen=True, eq=False)
class Tile:
    """Some rows under every component. The last two axes are the component and the row.

    If the noise has `tails`, each component comes once for each of their laws.
    """

    rows: Observations
    whitener: Array  # (d, d, k, n) The inverse of T's Cholesky factor. It is overwritten by the next tile's.
    residuals: Array  # (d, k, n) The readings less the mean, whitened.
    responsibilities: Array  # (k, n) The chance that the row came from the component.
    log_likelihood: Array  # (n,)

    @property
    def _laws(self) -> int:
        return 1 if self.rows.tails is None else len(self.rows.tails.chances)

    def repeated(self, array: Array) -> Array:
        """Something with the mixture's components along its first axis, with this tile's instead."""
        return array.repeat(self._laws, axis=0)

    def folded(self, array: Array) -> Array:
        """The reverse, by adding."""
        return array if self._laws == 1 else array.reshape(-1, self._laws, *array.shape[1:]).sum(axis=1)

    @cached_property
    def scores(self) -> Array:
        """T⁻¹(y − m), the gradient in the mean: (d, k, n)."""
        scores = np.empty_like(self.residuals)
        for j in range(len(scores)):
            np.einsum("ikn,ikn->kn", self.whitener[j:, j], self.residuals[j:], out=scores[j])
        return scores


def tiles(mixture: Mixture, rows: Observations) -> Iterator[Tile]:
    """The rows a few at a time. The mixture's transforms play no part: readings are on the components' scale."""
    multipliers = shifts = None
    if rows.tails is not None:
        chances, multipliers = rows.tails.chances, np.tile(rows.tails.multipliers, len(mixture.weights))[..., None]
        shifts = None if rows.tails.shifts is None else np.tile(rows.tails.shifts, len(mixture.weights))[..., None]
        means, covariances = (each.repeat(len(chances), axis=0) for each in (mixture.means, mixture.covariances))
        mixture = Mixture(np.outer(mixture.weights, chances).ravel(), means, covariances)
    (k, d), whitener = mixture.means.shape, np.empty(0)
    for part in rows.tiles(max(_TILE_PAIRS // k, 64)):
        width = max(part.variances.shape[-1], 1 if part.covariances is None else part.covariances.shape[-1])
        if whitener.shape[-1] != width:
            whitener = np.zeros((d, d, k, width))
        _whiten(mixture.covariances, part, multipliers, whitener)
        centred = part.values[:, None] - mixture.means.T[:, :, None]
        if shifts is not None:
            centred -= shifts * np.sqrt(part.variances * (part.variances < UNREAD))[:, None]
        residuals = np.empty_like(centred)
        for j in range(d):
            np.einsum("ikn,ikn->kn", whitener[j, : j + 1], centred[: j + 1], out=residuals[j])
        # A missing cell's pivot is the constant UNREAD, which is taken out with the factor √(2π) of the others.
        units = np.where(part.variances < UNREAD, (2 * np.pi) ** -0.5, UNREAD**0.5)
        volume = np.log(np.einsum("jjkn,jn->jkn", whitener, units).prod(axis=0)) + np.log(mixture.weights)[:, None]
        terms = volume - np.einsum("jkn,jkn->kn", residuals, residuals) / 2
        top = terms.max(axis=0)
        shares = np.exp(np.maximum(terms - top, -200))  # Denormal numbers are slow.
        total = shares.sum(axis=0)
        yield Tile(part, whitener, residuals, shares / total, top + np.log(total))


def _whiten(covariances: Array, rows: Observations, multipliers: Array | None, whitener: Array) -> None:
    """Fill the lower triangle a row at a time, by regressing each column of T on those before it."""
    cholesky_row = np.empty(whitener.shape[1:])
    for j in range(len(whitener)):
        row, known = cholesky_row[:j], whitener[:j, :j]
        if rows.covariances is None:
            np.matmul(covariances[:, j, None, :j], known.transpose(0, 2, 1, 3), out=row[:, :, None])
        else:
            noise = rows.covariances[j, :j, None] * (1 if multipliers is None else multipliers[j, :j])
            np.einsum("imkn,mkn->ikn", known, covariances[:, j, :j].T[:, :, None] + noise, out=row)
        own = rows.variances[j]
        own = own if multipliers is None else np.where(own < UNREAD, own * multipliers[j, j], UNREAD)
        total = covariances[:, j, j, None] + own
        pivot = np.maximum(total - np.einsum("ikn,ikn->kn", row, row), 1e-15 * total)
        np.divide(1, np.sqrt(pivot), out=whitener[j, j])
        row *= -whitener[j, j]
        for m in range(j):
            np.einsum("ikn,ikn->kn", row[m:], known[m:, m], out=whitener[j, m])


@dataclass(frozen=True, eq=False)
class Statistics:
    """Sums over rows, each weighted by its weight and its responsibility. With a = T⁻¹(y − m):"""

    log_likelihood: float
    counts: Array  # (k,)
    scores: Array  # (k, d) Σ a
    products: Array  # (k, d, d) Σ a aᵀ
    precisions: Array  # (k, d, d) Σ T⁻¹. The gradient in V is half of `products` less this.

    @classmethod
    def of(cls, mixture: Mixture, rows: Observations) -> "Statistics":
        k, d = mixture.means.shape
        total, counts, scores = 0.0, np.zeros(k), np.zeros((k, d))
        products, precisions = np.zeros((2, k, d, d))
        for tile in tiles(mixture, rows):
            shares = tile.responsibilities * tile.rows.weights
            total += tile.log_likelihood @ tile.rows.weights
            counts += tile.folded(shares.sum(axis=1))
            weighted = (tile.scores * shares).swapaxes(0, 1)
            scores += tile.folded(weighted.sum(axis=2))
            products += tile.folded(weighted @ tile.scores.transpose(1, 2, 0))
            if tile.whitener.shape[-1] == 1:
                shares = shares.sum(axis=1, keepdims=True)
            for j, row in enumerate(tile.whitener):
                row = row[: j + 1]
                precisions[:, : j + 1, : j + 1] += tile.folded((row * shares).swapaxes(0, 1) @ row.transpose(1, 2, 0))
        return cls(total, counts, scores, products, precisions)

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(*(getattr(self, each.name) + getattr(other, each.name) for each in fields(self)))


def responsibilities(mixture: Mixture, rows: Observations) -> Array:
    """The (k, n) chances that each row came from each component."""
    return np.hstack([tile.folded(tile.responsibilities) for tile in tiles(mixture, rows)])
