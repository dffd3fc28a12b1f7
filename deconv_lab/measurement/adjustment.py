"""Covariates of an occasion, such as whether it was a weekend, whose effects are taken out of repeated readings.

On the working scale a reading is x + Σ effect × (covariate − its usual mean) + error. The usual value is the mean
reading over errors and over occasions in their usual proportions.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.histogram import quantiles
from deconv_lab.data.rows import Block

_POINTS = 256  # Of the law of a reading's departure from x.
_LEVELS = (np.arange(16) + 0.5) / 16


def side(name: str, occasion: int) -> str:
    """The side of a block that holds a covariate on one occasion."""
    return f"adjust {occasion} {name}"


def covariates(block: Block, names: Sequence[str], occasions: int) -> Array:
    """(covariates, occasions, rows) values: NaN where a block has none."""
    none = np.full(len(block), np.nan)
    found = [block.sides.get(side(name, k), none) for name in names for k in range(occasions)]
    return np.reshape(found, (len(names), occasions, len(block)))


@dataclass(frozen=True, eq=False)
class Adjustment:
    """Its effects are per sd of each covariate."""

    names: tuple[str, ...]
    means: Array  # The usual ones.
    sds: Array
    laws: tuple[tuple[Array, Array], ...]  # Each covariate's usual standard values, and their shares.

    @classmethod
    def of(cls, shares: Mapping[str, float | None], values: Array, weights: Array) -> "Adjustment":
        """From the (covariates, occasions, rows) values and the (occasions, rows) weights of the readings."""
        means, sds, laws = [], [], []
        for (name, share), x in zip(shares.items(), values.round(9)):
            known = np.isfinite(x) & (weights > 0)
            distinct, members = np.unique(x[known], return_inverse=True)
            if len(distinct) < 2:
                raise ValueError(f"adjust[{name!r}] is the same for every reading, so its effect cannot be told.")
            if share is not None and not distinct[0] <= share <= distinct[-1]:
                raise ValueError(
                    f"shares[{name!r}] is the usual mean of that covariate, which runs from {distinct[0]:g} to "
                    f"{distinct[-1]:g}; got {share:g}."
                )
            masses = np.bincount(members, weights[known]) / weights[known].sum()
            means.append(masses @ distinct if share is None else share)
            sds.append(np.sqrt(masses @ (distinct - masses @ distinct) ** 2))
            if len(distinct) == 2:  # The mean then fixes the law. Otherwise the sample's is moved to have that mean.
                masses = np.abs(distinct - means[-1])[::-1] / np.ptp(distinct)
            elif len(distinct) > len(_LEVELS):
                distinct, masses = quantiles(distinct, masses, _LEVELS), np.full(len(_LEVELS), 1 / len(_LEVELS))
            laws.append(((distinct - masses @ distinct) / sds[-1], masses))
        return cls(tuple(shares), np.array(means), np.array(sds), tuple(laws))

    def standard(self, values: Array) -> Array:
        """Of (covariates, occasions, rows) values. A missing one counts as usual."""
        return np.nan_to_num((values - self.means[:, None, None]) / self.sds[:, None, None], posinf=0, neginf=0)

    def departures(self, effects: Array, errors: Array, weights: Array) -> tuple[Array, Array]:
        """Values and weights of an error plus the effects of a usual occasion. The covariates count as independent."""
        for effect, (values, masses) in zip(effects, self.laws):
            sums, products = np.add.outer(errors, effect * values).ravel(), np.outer(weights, masses).ravel()
            errors = np.linspace(sums.min(), sums.max(), _POINTS)
            index, along = np.divmod((sums - errors[0]) / (errors[1] - errors[0]) * (1 - 1e-12), 1)
            weights = np.bincount(
                np.r_[index, index + 1].astype(np.intp), np.r_[products * (1 - along), products * along]
            )
        return errors, weights


NO_ADJUSTMENT = Adjustment((), np.zeros(0), np.zeros(0), ())
