"""Where the bulk of a column lies, found from histograms alone, so that neither outliers nor row order can move it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.rows import Block, Extent, Rows, Sums
from deconv_lab.numerics.grid import Axis, deposit

BINS = 8192
# The fence lies beyond the quartiles by the lesser of these multiples of the 5–95% range and of the IQR, by dimension.
_FENCES = ((8.0, 300.0), (3.0, 60.0), (1.8, 60.0), (1.8, 60.0))
# No whole number of rows lands on these levels, where a quantile would jump across a gap in the data.
_LEVELS = np.array([0.0501317, 0.1001317, 0.2501317, 0.5000131, 0.7498683, 0.8998683, 0.9498683])
_RESOLUTION = 1e-11  # Values closer than this share of their size cannot be binned in floating point.


@dataclass(frozen=True, eq=False)
class Window:
    """A histogram from the least to the greatest value of the bulk, and the weight that lies below and above it."""

    axis: Axis
    masses: Array
    below: float
    above: float

    @property
    def whole(self) -> bool:
        return not (self.below or self.above)

    def quantiles(self, *, outliers: bool) -> Array:
        running = np.cumsum(self.masses)
        weights = _LEVELS * (running[-1] + outliers * (self.below + self.above)) - outliers * self.below
        index = np.searchsorted(running[:-1], weights)
        along = (weights - running[index]) / np.maximum(self.masses[index], 1e-300)
        return np.asarray(self.axis.low + self.axis.step * (index + 0.5 + np.clip(along, -1, 0)))

    @cached_property
    def _inner(self) -> Array:
        return self.quantiles(outliers=False)

    @property
    def centre(self) -> float:
        return float(self._inner[3])

    @property
    def scale(self) -> float:
        """A robust sd, which stays well above 0 even where nearly all values are tied."""
        return max(float(self._inner[5] - self._inner[1]) / 2.563, (self.axis.high - self.axis.low) / 120)

    def rounding(self, readings: float) -> tuple[float, bool]:
        """The typical gap between values, if they are few and tied, or else 0; and whether they lie on a lattice."""
        held = self.masses > 1e-11 * self.masses.max()
        if (held[:-3] & held[1:-2] & held[2:-1] & held[3:]).sum() > 0.02 * held.sum():
            return 0.0, False
        # Linear binning spreads one value over two nodes, and keeps their mean.
        starts = np.flatnonzero(held & ~np.append(False, held[:-1]))
        weights = np.add.reduceat(self.masses, starts)
        if len(starts) < 2 or readings < 1.5 * len(starts):
            return 0.0, False
        gaps = np.diff(np.add.reduceat(self.masses * self.axis.nodes, starts) / weights)
        order = np.argsort(gaps)
        running = np.cumsum(np.minimum(weights[1:], weights[:-1])[order])
        step = float(gaps[order[np.searchsorted(running, 0.6001317 * running[-1])]])
        return step, bool(np.abs(gaps / step - np.maximum(np.round(gaps / step), 1)).max() < 0.01)


class Constant(Exception):
    """Every value is the same, or too nearly so to tell apart."""

    def __init__(self, extent: Extent) -> None:
        self.extent = extent


def find_window(rows: Rows, column: int, dimension: int, *, ties: bool = True) -> Window:
    """Zoom in on a column's bulk. Clean data take one pass for their extent and one for the histogram."""
    extent = whole = rows.sum(partial(_extent, column, -math.inf, math.inf))
    if _tied(extent):
        raise Constant(extent)
    by_range, by_quartiles = _FENCES[min(dimension, len(_FENCES)) - 1]
    while True:
        window = _histogram(rows, column, extent, whole)
        low5, _, low, _, high, _, high5 = window.quantiles(outliers=True)
        step = window.axis.step
        reach = min(by_range * (high5 - low5 + 2 * step), by_quartiles * (high - low + 2 * step))
        fence = low - reach, high + reach
        if fence[0] <= extent.low and extent.high <= fence[1]:
            return window
        inner = rows.sum(partial(_extent, column, max(fence[0], extent.low), min(fence[1], extent.high)))
        if not _tied(inner):
            extent = inner
        elif not ties:
            return window
        else:  # Half the weight is on one value, which says nothing of the spread. The other values set the window.
            others = rows.map(partial(_apart, column, inner))
            try:
                rest = find_window(others, column, dimension, ties=False).axis
                return _histogram(rows, column, inner + Extent(rest.low, rest.high), whole)
            except Constant:
                return _histogram(rows, column, whole, whole)


def _tied(extent: Extent) -> bool:
    return not extent.high - extent.low > max(_RESOLUTION * max(abs(extent.low), abs(extent.high)), 1e-150)


def _apart(column: int, extent: Extent, block: Block) -> Block:
    return block.without((block.values[column] >= extent.low) & (block.values[column] <= extent.high))


def _extent(column: int, low: float, high: float, block: Block) -> Extent:
    values = block.values[column]
    return Extent.of(values if math.isinf(low) else values[(values >= low) & (values <= high)])


def _histogram(rows: Rows, column: int, extent: Extent, whole: Extent) -> Window:
    axis = Axis(extent.low, extent.high, BINS)
    count: Callable[[Block], Sums] = partial(_count, column, axis, (extent.low, extent.high) != (whole.low, whole.high))
    return Window(axis, *rows.sum(count))


def _count(column: int, axis: Axis, cut: bool, block: Block) -> Sums:
    values, weights, outside = block.values[column], block.weights, [0.0, 0.0]
    if cut:
        below, above = values < axis.low, values > axis.high
        outside = [float(side.sum() if weights is None else weights[side].sum()) for side in (below, above)]
        inside = ~(below | above)
        values, weights = values[inside], None if weights is None else weights[inside]
    masses = np.zeros(axis.size)
    deposit(masses, [axis], [values], weights)
    return Sums((masses, *outside))
