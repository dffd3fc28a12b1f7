"""A weighted sample of the rows, on which to search. It depends neither on their order nor on their units."""

from dataclasses import dataclass, replace

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.rows import hashed
from deconv_lab.methods.mixture.observations import Observations


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows of highest priority, highest first (priority sampling). Samples of several blocks add.

    A row's priority is its importance over a uniform number that is a hash of the row. Importance grows with the
    weight and with the squared distance from the mean, so a stray row, which could wreck the fit, is always taken.
    """

    rows: Observations
    importance: Array
    priority: Array
    size: int  # One row more is kept, whose priority is the threshold.

    @classmethod
    def of(cls, rows: Observations, size: int) -> "Sample":
        """From rows whose columns have mean 0 and variance 1."""
        distance = np.mean(rows.values**2 / (1 + rows.variances), axis=0)
        importance = rows.weights * (1 + distance / 2)
        return cls(rows, importance, importance / _uniform(rows), size)._cut()

    def _cut(self) -> "Sample":
        order = np.argsort(-self.priority)[: min(self.size + 1, np.count_nonzero(self.priority))]
        return Sample(self.rows.take(order), self.importance[order], self.priority[order], self.size)

    def __add__(self, other: "Sample") -> "Sample":
        rows = Observations.joined([self.rows, other.rows])
        importance, priority = np.r_[self.importance, other.importance], np.r_[self.priority, other.priority]
        return Sample(rows, importance, priority, self.size)._cut()

    @property
    def complete(self) -> bool:
        return len(self.rows) <= self.size

    def first(self, size: int, *, independent: bool = False) -> tuple[Observations, float]:
        """So many rows, weighted so that sums over them estimate those over all; and their effective number.

        Their `squares` give the variance of a sum over all the rows; if `independent`, that of a sum over these.
        """
        rows = self.rows.take(slice(size))
        chance = np.minimum(self.importance[:size] / self.priority[size], 1) if size < len(self.rows) else 1.0
        weights, squares = rows.weights / chance, rows.squares / chance
        own = squares + weights**2 * (1 - chance)
        return replace(rows, weights=weights, squares=own if independent else squares), weights.sum() ** 2 / own.sum()


def _uniform(rows: Observations) -> Array:
    """A number in (0, 1) from each row's readings, rounded well above the error of a change of units."""
    cells = np.arcsinh(np.vstack([rows.values, rows.variances.sum(axis=0) + np.zeros(len(rows))]))
    keys = hashed(np.rint(cells * 2**20))
    order = np.lexsort((rows.weights, keys))
    ranked = keys[order]
    keys[order] = hashed([ranked, np.arange(len(keys)) - np.searchsorted(ranked, ranked)])  # Tied rows are numbered.
    bits = keys.view(np.uint64)
    for _ in range(3):
        bits = (bits ^ (bits >> np.uint64(31))) * np.uint64(0x9E3779B97F4A7C15)
    return ((bits >> np.uint64(12)) + 0.5) / 2**52
