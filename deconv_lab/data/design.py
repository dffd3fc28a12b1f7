"""A survey's design, as random changes to the weights of its clusters."""

from dataclasses import dataclass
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

    def changes(self, count: int, rng: np.random.Generator) -> Array:
        """(count, bins) changes to the masses, with the covariance of the replicates or of the Rao–Wu bootstrap.

        They follow Student's law, since that covariance itself rests on few clusters.
        """
        from scipy.special import chdtri

        draws, levels = rng.standard_normal((count, self.strata.shape[-1])), (rng.permutation(count) + 0.5) / count
        draws *= np.sqrt(self.freedom / chdtri(self.freedom, levels))[:, None]
        if self.strata.ndim == 2:
            return draws @ (self.strata.T @ self.masses)
        sizes = np.bincount(self.strata)[self.strata]
        means = np.stack([np.bincount(self.strata, draw) for draw in draws])[:, self.strata] / sizes
        # A cluster alone in its stratum has nothing to differ from there, so it is set against the whole sample.
        return np.where(sizes > 1, (draws - means) * np.sqrt(sizes / np.maximum(sizes - 1, 1)), draws) @ self.masses


def fluctuations(masses: Array, squares: Array, design: Design | None, count: int, rng: np.random.Generator) -> Array:
    """(count, bins) draws of the sampling error of `masses`, by the multiplier bootstrap. Each adds to 0.

    `squares` are the bins' sums of squared weights.
    """
    if design is None:
        draws = rng.standard_normal((count, masses.size)) * np.sqrt(np.maximum(squares, 0))
    else:
        draws = design.changes(count, rng)
    return draws - draws.sum(axis=1, keepdims=True) * masses
