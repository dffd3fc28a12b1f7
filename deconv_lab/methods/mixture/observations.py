"""Rows of readings with normal noise, laid out with the row as the last axis."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from deconv_lab._types import Array
from deconv_lab.measurement.normal_errors import Readings

# The variance of a missing cell's noise, in standard units. Elimination is blind to the scale of a pivot, so this
# integrates the cell out to rounding error.
UNREAD = 1e30


class Tails(NamedTuple):
    """With each chance, a row's noise has its covariance multiplied, entry by entry, by one of these tables."""

    chances: Array  # (m,)
    multipliers: Array  # (d, d, m)
    shifts: Array | None = None  # (d, m) The noise's mean with each chance, in multiples of its sds.

    def marginal(self, columns: Sequence[int]) -> "Tails":
        shifts = None if self.shifts is None else self.shifts[list(columns)]
        return Tails(self.chances, self.multipliers[np.ix_(columns, columns)], shifts)


@dataclass(frozen=True, eq=False)
class Observations:
    """Where all rows share a noise, its arrays have one entry along the last axis."""

    values: Array  # (d, n), with 0 for a missing cell.
    variances: Array  # (d, n)
    covariances: Array | None  # (d, d, n), of which the diagonal is not used. None if the errors are independent.
    weights: Array  # (n,)
    squares: Array  # (n,) The squared weights. For a row that stands for several, the sum of theirs.
    tails: Tails | None = None

    @classmethod
    def of(cls, readings: Readings, centre: Array, scale: Array) -> "Observations":
        """In standard units. A cell is missing if its reading or its variance is not finite."""
        values, noise, weights, squares = readings
        covariances = None
        if noise.ndim == 3:
            covariances = np.where(np.isfinite(noise), noise, 0) / np.outer(scale, scale)[:, :, None]
            noise = np.diagonal(noise).T
        values, variances = (values - centre[:, None]) / scale[:, None], noise / scale[:, None] ** 2
        read = np.isfinite(values) & (variances < UNREAD)
        if not read.all():
            values, variances = np.where(read, values, 0), np.where(read, variances, UNREAD)
            if covariances is not None and covariances.shape[-1] > 1:
                covariances *= read * read[:, None]
        return cls(np.ascontiguousarray(values), np.ascontiguousarray(variances), covariances, weights, squares)

    def __len__(self) -> int:
        return self.values.shape[1]

    @property
    def dimension(self) -> int:
        return len(self.values)

    @property
    def read(self) -> Array:
        """Which of the (d, n) cells are not missing."""
        return np.broadcast_to(self.variances < UNREAD, self.values.shape)

    def cells(self, j: int) -> tuple[Array, Array]:
        """The readings that column j has, and their bars."""
        read = self.read[j]
        return self.values[j, read], np.sqrt(np.broadcast_to(self.variances[j], len(self))[read])

    def take(self, rows: slice | Array) -> "Observations":
        """A run of rows, or those at some positions."""

        def cut(array: Array) -> Array:
            if array.shape[-1] != len(self):
                return array
            return array[..., rows] if isinstance(rows, slice) else array.take(rows, axis=-1)

        covariances = None if self.covariances is None else cut(self.covariances)
        weights, squares = cut(self.weights), cut(self.squares)
        return Observations(cut(self.values), cut(self.variances), covariances, weights, squares, self.tails)

    def marginal(self, columns: Sequence[int]) -> "Observations":
        kept, pairs = list(columns), np.ix_(columns, columns)
        return replace(
            self,
            values=self.values[kept],
            variances=self.variances[kept],
            covariances=None if self.covariances is None else self.covariances[pairs],
            tails=self.tails and self.tails.marginal(columns),
        )

    def unread(self, j: int) -> "Observations":
        """With all the cells of column j missing."""
        own = np.arange(self.dimension)[:, None] == j
        return replace(self, values=np.where(own, 0, self.values), variances=np.where(own, UNREAD, self.variances))

    def tiles(self, size: int) -> Iterator["Observations"]:
        """The rows in runs of about equal length, at most `size`."""
        length = -(-len(self) // max(-(-len(self) // size), 1))
        return (self.take(slice(start, start + length)) for start in range(0, len(self), max(length, 1)))

    def weighted(self, factor: Array | float) -> "Observations":
        return replace(self, weights=self.weights * factor, squares=self.squares * factor**2)

    def rescaled(self, centre: Array, scale: Array) -> "Observations":
        """In the units (value − centre) / scale."""
        covariances = None if self.covariances is None else self.covariances / np.outer(scale, scale)[:, :, None]
        return replace(
            self,
            values=np.where(self.read, (self.values - centre[:, None]) / scale[:, None], 0),
            variances=np.where(self.variances < UNREAD, self.variances / scale[:, None] ** 2, UNREAD),
            covariances=covariances,
        )

    def beside(self, values: Array, variances: Array) -> "Observations":
        """With more columns, whose errors are independent of the others'."""
        covariances = self.covariances
        return replace(
            self,
            values=np.vstack([self.values, values]),
            variances=np.vstack([np.broadcast_to(self.variances, self.values.shape), variances]),
            covariances=None if covariances is None else np.pad(covariances, [(0, len(values))] * 2 + [(0, 0)]),
        )

    @classmethod
    def joined(cls, parts: Sequence["Observations"]) -> "Observations":
        def join(name: str) -> Array:
            arrays = [(getattr(part, name), len(part)) for part in parts]
            first = arrays[0][0]
            if name in ("variances", "covariances") and all(np.array_equal(a, first[..., :1]) for a, _ in arrays):
                return first
            return np.concatenate([np.broadcast_to(a, (*a.shape[:-1], length)) for a, length in arrays], axis=-1)

        covariances = None if parts[0].covariances is None else join("covariances")
        return cls(join("values"), join("variances"), covariances, join("weights"), join("squares"))
