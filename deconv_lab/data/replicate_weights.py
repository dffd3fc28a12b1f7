"""The replicate weights that national surveys ship in place of their clusters and strata."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.rows import hashed

_KINDS = ("brr", "jackknife", "bootstrap")


@dataclass(frozen=True, eq=False)
class ReplicateWeights:
    """A survey's design, as a table of weights with a column for each replicate. Pass `weights` too.

    Parameters
    ----------
    table : a table with a row for each of the data's, or a list of the names of its columns in the data
        Whole weights, not factors.
    kind : "brr", "jackknife" or "bootstrap"
        Whether a jackknife drops one cluster, one of each stratum or one of a pair is read from the weights.
    fay : number
        For BRR: Fay's factor, by which the weights of the half that is left out were multiplied.

    References
    ----------
    Wolter, "Introduction to Variance Estimation".

    Examples
    --------
    >>> ReplicateWeights([f"weight_{k}" for k in range(1, 17)], kind="brr", fay=0.3)
    ReplicateWeights(<array>, kind='brr', fay=0.3)
    """

    table: Any
    kind: str
    fay: float = 0.0

    def __post_init__(self) -> None:
        if self.kind not in _KINDS:
            raise ValueError(f"kind must be {' or '.join(map(repr, _KINDS))}; got {self.kind!r}.")
        if not (isinstance(self.fay, Real) and 0 <= self.fay < 1) or (self.fay and self.kind != "brr"):
            raise ValueError(f'fay is for kind="brr", and must be at least 0 and below 1; got {self.fay!r}.')

    def __repr__(self) -> str:
        return f"ReplicateWeights(<array>, kind={self.kind!r}{f', fay={self.fay:g}' if self.fay else ''})"

    def loadings(self, replicates: Array, weights: Array) -> tuple[Array, Array]:
        """Each row's cluster (NaN if it has no weight), and the clusters' loadings for a `Design`.

        A cluster is a set of rows whose weights every replicate changes in the same proportion.
        """
        used = weights > 0
        if len(replicates) < 2:
            raise ValueError("replicate_weights needs a column for each of at least two replicates.")
        if (wrong := used & ~np.isfinite(replicates).all(axis=0)).any():
            raise ValueError(f"replicate_weights has a missing or infinite value at position {wrong.argmax()}.")
        totals = replicates[:, used].sum(axis=1) / weights[used].sum()
        if not 0.5 < np.median(totals) < 2:
            raise ValueError(
                f"The replicate weights add to {np.median(totals):.3g} times the weights. Pass the full sample's as "
                "weights=; if the replicates are factors, multiply them by it."
            )
        changes = replicates[:, used] / weights[used] - 1
        _, first, members = np.unique(hashed(np.round(1e5 * changes)), return_index=True, return_inverse=True)
        if not np.abs(changes).max() > 1e-9:
            raise ValueError("Every replicate's weights are those of the full sample, so they show no variance.")
        if self.kind == "jackknife":  # Any jackknife's factor makes the squared changes of a dropped row add to 1.
            squares = np.square(changes).sum(axis=0)
            factors = np.array([1 / np.median(squares[own < own.min() + 0.2]) * (own.min() < 0) for own in changes])
        else:
            factors = np.full(len(changes), 1 / len(changes) / (1 - self.fay) ** 2)
        codes = np.full(len(weights), np.nan)
        codes[used] = members
        return codes, changes[:, first].T * np.sqrt(factors)
