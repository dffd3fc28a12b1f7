"""Starting points with one component more, or one fewer."""

from collections.abc import Iterator, Sequence

import numpy as np

from deconv_lab._types import Array
from deconv_lab.distributions.mixture import Mixture
from deconv_lab.methods.mixture.likelihood import Statistics, tiles
from deconv_lab.methods.mixture.observations import Observations
from deconv_lab.methods.mixture.prior import FLOOR


def component(mixture: Mixture, k: int) -> Mixture:
    return Mixture(np.ones(1), mixture.means[[k]], mixture.covariances[[k]])


def combined(shares: Sequence[float] | Array, parts: Sequence[Mixture]) -> Mixture:
    weights = np.concatenate([share * part.weights for share, part in zip(shares, parts)])
    means, covariances = (np.concatenate([getattr(part, name) for part in parts]) for name in ("means", "covariances"))
    return Mixture(weights / weights.sum(), means, covariances)


def em_step(mixture: Mixture, rows: Observations) -> Mixture:
    """Each component, moved to the share, the mean and the covariance that it gives to these rows' true values."""
    sums, covariances = Statistics.of(mixture, rows), mixture.covariances
    counts = sums.counts[:, None, None] + 1e-300
    scores = sums.scores[:, :, None] / counts
    change = covariances @ ((sums.products - sums.precisions) / counts - scores * scores.mT) @ covariances
    change = (counts * (change + change.mT) / 2 + FLOOR * np.eye(mixture.dimension)) / (counts + 1)
    means = mixture.means + (covariances @ scores)[:, :, 0]
    return Mixture(sums.counts / sums.counts.sum(), means, covariances + change)


def splits(normal: Mixture, rows: Observations, price: float) -> Iterator[Mixture]:
    """Two components in place of one, parted where the rows' residuals are least normal.

    If the residuals are heavy-tailed rather than skewed there, the tails are parted from the middle. A row so far out
    that it alone could pay the `price` of a component is also parted from all the others.
    """
    residuals = np.hstack([np.sum(tile.residuals * tile.responsibilities, axis=1) for tile in tiles(normal, rows)])
    if not rows.read.all():  # A missing cell's residual is 0, and many of those would look like a peak.
        residuals = np.where(rows.read, residuals, np.random.default_rng(0).standard_normal(residuals.shape))
    shares = rows.weights / rows.weights.sum()
    t, skewness, kurtosis = _least_normal(residuals, shares)
    if kurtosis > 4 * skewness**2:
        t, share = np.abs(t), 1 / (3 + kurtosis)
    else:  # The share of the lighter of two points that would have this skewness.
        t, share = t * np.copysign(1, skewness), (1 - abs(skewness) / np.hypot(skewness, 2)) / 2
    order = np.argsort(-t)
    cut = np.clip(np.searchsorted(np.cumsum(shares[order]), share, side="right"), 1, len(rows) - 1)
    partings, distances = [np.split(order, [cut])], np.sum(residuals**2, axis=0)
    if cut > 1 and distances.max() / 2 > price:
        partings.append(np.split(np.argsort(-distances), [1]))
    for sides in partings:
        yield combined([shares[side].sum() for side in sides], [em_step(normal, rows.take(side)) for side in sides])


def _departure(skewness: Array, kurtosis: Array) -> Array:
    """The Kullback–Leibler divergence from a normal law, to second order in the cumulants."""
    return skewness**2 / 12 + kurtosis**2 / 48


def _least_normal(residuals: Array, shares: Array) -> tuple[Array, float, float]:
    """Projection pursuit: the standardised projection that departs most, with its skewness and excess kurtosis."""
    centred = residuals - (residuals @ shares)[:, None]
    values, axes = np.linalg.eigh(centred * shares @ centred.T)
    z = axes / np.sqrt(np.maximum(values, 1e-12)) @ axes.T @ centred
    weighted, radii = z * shares, np.einsum("jn,jn->n", z, z)
    directions = np.vstack([np.linalg.eigh(weighted * radii @ z.T)[1].T, weighted @ radii, np.eye(len(z))])
    for kept in (len(directions), len(z), len(z), 3, 3, 3, 1):
        directions = directions[:kept] / np.maximum(np.linalg.norm(directions[:kept], axis=1, keepdims=True), 1e-300)
        t = directions @ z
        squares = t * t
        third, fourth = squares @ weighted.T, (squares * t) @ weighted.T - 3 * directions
        skewness, kurtosis = np.sum(third * directions, axis=1), np.sum(fourth * directions, axis=1)
        gradients = skewness[:, None] * third / 2 + kurtosis[:, None] * fourth / 6
        directions = gradients[np.argsort(-_departure(skewness, kurtosis))]
    return t[0], float(skewness[0]), float(kurtosis[0])


def merged(mixture: Mixture, responsibilities: Array, weights: Array) -> Mixture:
    """With the two components that share their rows most replaced by one that has their moments."""
    shared = responsibilities * weights @ responsibilities.T
    sizes = np.sqrt(shared.diagonal())
    overlap = shared / np.outer(sizes, sizes) - 2 * np.eye(len(sizes))
    pair = list(np.unravel_index(overlap.argmax(), overlap.shape))
    others = [k for k in range(len(sizes)) if k not in pair]
    both = combined(mixture.weights[pair], [component(mixture, int(k)) for k in pair])
    parts = [*(component(mixture, k) for k in others), Mixture(np.ones(1), both.mean()[None], both.cov()[None])]
    return combined([*mixture.weights[others], mixture.weights[pair].sum()], parts)
