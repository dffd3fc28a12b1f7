"""The raw data of more columns than a joint histogram can hold. Each question is one pass over the rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from deconv_lab._types import Array
from deconv_lab.data.rows import Block, Rows, Sums
from deconv_lab.distributions.gridded import as_points


@dataclass(frozen=True, eq=False)
class RawRows:
    """The empirical distribution of the rows that have all these columns."""

    rows: Rows
    columns: tuple[int, ...]
    observed: Callable[[Sequence[int]], Any]  # Gives that of any columns.

    @property
    def dimension(self) -> int:
        return len(self.columns)

    def marginal(self, columns: Sequence[int]) -> Any:
        return self.observed([self.columns[j] for j in columns])

    def cdf(self, x: ArrayLike) -> Any:
        points, shape = as_points(x, self.dimension)
        return self.prob(np.full_like(points, -np.inf), points).reshape(shape)[()]

    def prob(self, lower: Array, upper: Array) -> Array:
        return self._average(
            lambda y, w: np.array([((a < y) & (y <= b)).all(axis=1) @ w for a, b in zip(lower, upper)])
        )

    def mean(self) -> Array:
        return self._average(lambda y, w: w @ y)

    def cov(self) -> Array:
        mean = self.mean()
        return self._average(lambda y, w: (y - mean).T * w @ (y - mean))

    def _average(self, total: Callable[[Array, Array], Array]) -> Array:
        sums, weight = self.rows.sum(partial(_sums, self.columns, total))
        return sums / (weight or np.nan)


def _sums(columns: Sequence[int], total: Callable[[Array, Array], Array], block: Block) -> Sums:
    values = np.column_stack([block.values[j] for j in columns])
    whole = ~np.isnan(values).any(axis=1)
    return Sums((total(values[whole], block.masses[whole]), block.masses[whole].sum()))
