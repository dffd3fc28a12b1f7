"""Evenly spaced nodes, and the linear binning of points onto them."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from deconv_lab._types import Array

_RUN = 2**16  # Points binned at a time, so that the temporaries stay in cache.


@dataclass(frozen=True)
class Axis:
    """`size` evenly spaced nodes, the first at `low` and the last at `high`."""

    low: float
    high: float
    size: int

    @property
    def step(self) -> float:
        return (self.high - self.low) / (self.size - 1)

    @property
    def nodes(self) -> Array:
        nodes = self.low + self.step * np.arange(self.size, dtype=float)
        nodes[-1] = self.high
        return nodes

    def locate(self, x: Array) -> tuple[Array, Array]:
        """For points within the axis: the node at or below each, and how far on to the next it lies, in [0, 1]."""
        position = x - self.low
        # A hair under the true rate, so that `high` itself falls in the last cell.
        position *= (1 - 1e-15) / self.step
        whole = np.floor(position)
        position -= whole
        return whole.astype(np.intp), position


def corners(cells: Sequence[tuple[Array, Array]], shape: Sequence[int]) -> Iterator[tuple[Array, Array]]:
    """The flat index and the multilinear share of each of the 2^d nodes round points located on every axis."""
    strides = [math.prod(shape[j + 1 :]) for j in range(len(shape))]
    base = sum(index * stride for (index, _), stride in zip(cells, strides))
    shares = [(1 - fraction, fraction) for _, fraction in cells]
    for corner in itertools.product((0, 1), repeat=len(cells)):
        share = shares[0][corner[0]]
        for j in range(1, len(cells)):
            share = share * shares[j][corner[j]]
        yield np.asarray(base + int(np.dot(corner, strides))), share


def deposit(
    table: Array, axes: Sequence[Axis], columns: Sequence[Array], weights: Array | None, classes: Array | None = None
) -> None:
    """Add points to `table` in place, each shared among the nodes round it so that its mass and mean are kept.

    With `classes`, the table has a leading axis, and each point goes to its own class.
    """
    if len(columns[0]) > _RUN:
        for start in range(0, len(columns[0]), _RUN):
            run = slice(start, start + _RUN)
            some_weights, some_classes = (None if side is None else side[run] for side in (weights, classes))
            deposit(table, axes, [x[run] for x in columns], some_weights, some_classes)
        return
    flat = table.reshape(-1)
    if len(axes) == 1 and classes is None:
        totals, upper = _by_cell(axes[0], columns[0], weights)
        flat += totals - upper
        flat[1:] += upper[:-1]
        return
    cells = [axis.locate(x) for axis, x in zip(axes, columns)]
    shape = [axis.size for axis in axes]
    offset = 0 if classes is None else classes * math.prod(shape)
    for index, share in corners(cells, shape):
        np.add.at(flat, index + offset, share if weights is None else share * weights)


def _by_cell(axis: Axis, x: Array, weights: Array | None) -> tuple[Array, Array]:
    """The weight in each cell, and the part of it that goes to the cell's upper node."""
    if weights is not None:
        index, fraction = axis.locate(x)
        return np.bincount(index, weights, axis.size), np.bincount(index, fraction * weights, axis.size)
    # One sum gives both: with positions raised by more than all fractions can add to, its quotient is the count.
    position = x - axis.low
    position *= (1 - 1e-15) / axis.step
    index, lift = position.astype(np.intp), 2.0 * len(x)
    position += lift
    sums, bases = np.bincount(index, position, axis.size), np.arange(lift, lift + axis.size)
    counts = np.floor(sums / np.maximum(bases, 1) + 0.25)
    return counts, sums - counts * bases


def rebin(table: Array, dimension: int, nodes: Array, target: Axis) -> Array:
    """Move masses at increasing `nodes` along one dimension of a table onto `target`, by linear binning."""
    index, fraction = target.locate(np.clip(nodes, target.low, target.high))
    moved = np.moveaxis(table, dimension, -1)
    starts = np.flatnonzero(np.diff(index, prepend=-1))
    upper = np.add.reduceat(moved * fraction, starts, axis=-1)
    result = np.zeros((*moved.shape[:-1], target.size))
    result[..., index[starts]] = np.add.reduceat(moved, starts, axis=-1) - upper
    result[..., index[starts] + 1] += upper
    return np.moveaxis(result, -1, dimension)


def contract(table: Array, matrices: Sequence[Array]) -> Array:
    """Apply one (new, old) matrix to each of the last dimensions of a table. Leading dimensions are a batch."""
    batch = table.shape[: table.ndim - len(matrices)]
    for matrix in matrices:  # Each product eats the first dimension after the batch, and appends the new one.
        rest = table.shape[len(batch) + 1 :]
        flat = table.reshape(*batch, matrix.shape[1], -1).swapaxes(-1, -2)
        table = (flat @ matrix.T if rest else flat[..., 0, :] @ matrix.T).reshape(*batch, *rest, len(matrix))
    return table


def accumulate(masses: Array, dimensions: int | None = None) -> Array:
    """The running sum along each of the last `dimensions` (default: all): masses become a CDF."""
    for j in range(-(dimensions or masses.ndim), 0):
        masses = masses.cumsum(axis=j)
    return masses


def difference(cdf: Array, dimensions: int | None = None) -> Array:
    """The inverse of `accumulate`."""
    for j in range(-(dimensions or cdf.ndim), 0):
        old, cdf = cdf.swapaxes(j, -1), cdf.copy()
        cdf.swapaxes(j, -1)[..., 1:] -= old[..., :-1]
    return cdf


def mesh(vectors: Sequence[Array]) -> list[Array]:
    """The vectors reshaped so that they broadcast to their product grid."""
    return [vector.reshape((-1,) + (1,) * (len(vectors) - 1 - j)) for j, vector in enumerate(vectors)]
