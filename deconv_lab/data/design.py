"""A survey's design, as random changes to the weights of its clusters."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from deconv_lab._types import Array

if TYPE_CHECKING:
    from scipy.sparse import sparray


@dataclass(frozen=True, eq=False)
class Design:
    """A survey's clusters: each one's share of every bin, and the survey stratum that it was drawn from."""

    masses: "sparray"  # (clusters, bins)
    strata: Array

    @property
    def freedom(self) -> int:
        """The degrees of freedom of a variance from these clusters."""
        sizes = np.bincount(self.strata[np.asarray(self.masses.sum(axis=1)) > 0])
        return int(np.maximum(sizes - 1, 1)[sizes > 0].sum())

    def multipliers(self, count: int, rng: np.random.Generator) -> Array:
        """(count, clusters) multipliers with the covariance of the Rao–Wu rescaled bootstrap.

        They follow Student's law, since that covariance itself rests on few clusters.
        """
        from scipy.special import chdtri

        sizes = np.bincount(self.strata)[self.strata]
        draws, levels = rng.standard_normal((count, len(self.strata))), (rng.permutation(count) + 0.5) / count
        means = np.stack([np.bincount(self.strata, draw) for draw in draws])[:, self.strata] / sizes
        # A cluster alone in its stratum has nothing to differ from there, so it is set against the whole sample.
        normal = np.where(sizes > 1, (draws - means) * np.sqrt(sizes / np.maximum(sizes - 1, 1)), draws)
        return normal * np.sqrt(self.freedom / chdtri(self.freedom, levels))[:, None]


def fluctuations(masses: Array, squares: Array, design: Design | None, count: int, rng: np.random.Generator) -> Array:
    """(count, bins) draws of the sampling error of `masses`, by the multiplier bootstrap. Each adds to 0.

    `squares` are the bins' sums of squared weights.
    """
    if design is None:
        draws = rng.standard_normal((count, masses.size)) * np.sqrt(np.maximum(squares, 0))
    else:
        draws = design.multipliers(count, rng) @ design.masses
    return draws - draws.sum(axis=1, keepdims=True) * masses
