"""A survey's design, as random changes to the weights of its clusters."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from deconv_lab._types import Array

if TYPE_CHECKING:
    from scipy.sparse import sparray


@dataclass(frozen=True, eq=False)
class Design:
    """A survey's clusters: each one's share of every bin, and the survey stratum that it was drawn from.

    With replicate weights, `strata` is instead a (clusters, replicates) table of loadings: the relative change that
    each replicate makes to a cluster's weight, times the root of that replicate's factor in the variance.
    """

    masses: "sparray"  # (clusters, bins)
    strata: Array

    @property
    def freedom(self) -> float:
        """The degrees of freedom of a variance from these clusters. With loadings, Satterthwaite's."""
        if self.strata.ndim == 2:
            gram = (self.strata.T * np.asarray(self.masses.sum(axis=1))) @ self.strata
            return max(float(np.trace(gram) ** 2 / (np.square(gram).sum() + 1e-300)), 1)
        sizes = np.bincount(self.strata[np.asarray(self.masses.sum(axis=1)) > 0])
        return int(np.maximum(sizes - 1, 1)[sizes > 0].sum())

    def effect(self, squares: Array) -> float:
        """Rao and Scott's mean design effect over the bins, against independent rows with these squared weights."""
        from scipy.sparse import csr_array

        def variances(totals: "sparray") -> Array:
            if self.strata.ndim == 2:
                return np.square(self.strata.T @ totals).sum(axis=0)
            sizes, count = np.bincount(self.strata), len(self.strata)
            sums = csr_array((np.ones(count), (self.strata, np.arange(count)))) @ totals
            scales = sizes / np.maximum(sizes - 1, 1)
            return scales[self.strata] @ totals**2 - ((sizes > 1) / np.maximum(sizes - 1, 1)) @ sums**2

        # Both are the mean χ² of the bins' shares. What is taken off is due to the total, which the shares do not feel.
        shares = self.masses.sum(axis=0) + 1e-300
        found = (variances(self.masses) / shares).sum() - variances(csr_array(self.masses.sum(axis=1)[:, None]))[0]
        return float(found / max((squares / shares).sum() - squares.sum(), 1e-300))

    def changes(self, totals: "sparray | Array", count: int, rng: np.random.Generator) -> Array:
        """`count` changes to the sum of the clusters' `totals`, as the replicates or the Rao–Wu bootstrap make them.

        They follow Student's law, since that covariance itself rests on few clusters.
        """
        draws = rng.standard_normal((count, self.strata.shape[-1]))
        draws *= _student_factors(self.freedom, count)[rng.permutation(count), None]
        if self.strata.ndim == 2:
            return draws @ (self.strata.T @ totals)
        sizes = np.bincount(self.strata)
        places = self.strata + len(sizes) * np.arange(count)[:, None]
        means, sizes = np.bincount(places.ravel(), draws.ravel())[places] / sizes[self.strata], sizes[self.strata]
        # A cluster alone in its stratum has nothing to differ from there, so it is set against the whole sample.
        return np.where(sizes > 1, (draws - means) * np.sqrt(sizes / np.maximum(sizes - 1, 1)), draws) @ totals


@lru_cache(maxsize=8)
def _student_factors(freedom: float, count: int) -> Array:
    """Evenly spaced quantiles of the factor that turns a normal law into Student's."""
    from scipy.special import chdtri

    return np.sqrt(freedom / chdtri(freedom, (np.arange(count) + 0.5) / count))


def fluctuations(masses: Array, squares: Array, design: Design | None, count: int, rng: np.random.Generator) -> Array:
    """(count, bins) draws of the sampling error of `masses`, by the multiplier bootstrap. Each adds to 0.

    `squares` are the bins' sums of squared weights.
    """
    if design is None:
        draws = rng.standard_normal((count, masses.size)) * np.sqrt(np.maximum(squares, 0))
    else:
        draws = design.changes(design.masses, count, rng)
    return draws - draws.sum(axis=1, keepdims=True) * masses


def sampling_errors(
    parts: Iterable[tuple[Array, Array, Array]], strata: Array | None, count: int, rng: np.random.Generator
) -> Array:
    """(count, terms) draws of the sampling error in a sum of scores that is near 0.

    Each part has some rows' weighted (rows, terms) scores, the reciprocals of their counts, and their clusters.
    """
    from scipy.sparse import csr_array

    if strata is None:
        values, vectors = np.linalg.eigh(np.sum([(scores.T * shares) @ scores for scores, shares, _ in parts], axis=0))
        return rng.standard_normal((count, len(values))) @ (vectors * np.sqrt(np.maximum(values, 0))).T
    totals = np.zeros(())
    for scores, _, clusters in parts:
        members = csr_array((np.ones(len(scores)), (clusters, np.arange(len(scores)))), (len(strata), len(scores)))
        totals = totals + members @ np.c_[np.ones(len(scores)), scores]
    shares, totals = totals[:, :1] / totals[:, 0].sum(), totals[:, 1:]
    return Design(csr_array(shares), strata).changes(totals - shares * totals.sum(axis=0), count, rng)
