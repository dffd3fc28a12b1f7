"""Where the bulk of a column lies, found from histograms alone, so that neither outliers nor row order can move it."""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.histogram import Histogram, quantiles
from deconv_lab.data.rows import Block, Extent, Rows
from deconv_lab.numerics.grid import Axis, deposit

BINS, _FEWEST_BINS = 8192, 1024  # Between these, there are at least four bins to a reading.
# The fence lies beyond the quartiles by the lesser of these multiples of the 5–95% range and of the IQR, by dimension.
_FENCES = ((8.0, 300.0), (3.0, 60.0), (1.8, 60.0), (1.8, 60.0))
_BEYOND = (0.005, 12)  # The fence leaves out no more than this share and this many rows besides, on each side.
# By dimension, in multiples of the readings' `_detail`: the longest window that the bins resolve, and the length at
# which they resolve an edge too. A window over the first is compressed, the nearer to the second the longer it was.
_LENGTHS = ((400, 400), (100, 100), (60, 20), (60, 14))
_ROOM = 30  # It is left this many sd of the noise, as far as the first length allows.
_SHARE = 0.0025  # The most weight in one bin of an adaptive histogram, unless its values are tied.


@dataclass(frozen=True, eq=False)
class Compression:
    """An increasing broken line that shortens gaps and sparse tails. Elsewhere its slope is 1."""

    values: Array
    places: Array

    def forward(self, x: Array) -> Array:
        return _broken_line(x, self.values, self.places)

    def inverse(self, z: Array) -> Array:
        return _broken_line(z, self.places, self.values)

    def slope(self, x: Array) -> Array:
        return np.r_[1, np.diff(self.places) / np.diff(self.values), 1][np.searchsorted(self.values, x)]


def _broken_line(x: Array, knots: Array, heights: Array) -> Array:
    return np.asarray(np.interp(x, knots, heights) + (x - np.clip(x, knots[0], knots[-1])))


@dataclass(frozen=True, eq=False)
class Window:
    """The bulk, linearly binned from its least to its greatest value, after any `compression`."""

    axis: Axis
    masses: Array
    whole: bool  # Whether it holds every row.
    compression: Compression | None = None

    def quantiles(self, levels: Array) -> Array:
        running = self.masses.cumsum()
        weights = (levels * (1 - 2.1e-4) + 1.317e-4) * running[-1]  # Off whole numbers of rows, where gaps would tell.
        index = running[:-1].searchsorted(weights)
        along = (weights - running[index]) / np.maximum(self.masses[index], 1e-300)
        return np.asarray(self.axis.low + self.axis.step * (index + 0.5 + along.clip(-1, 0)))

    @cached_property
    def twentieths(self) -> Array:
        return self.quantiles(np.arange(21) / 20)

    @property
    def centre(self) -> float:
        return float(self.twentieths[10])

    @property
    def scale(self) -> float:
        """A robust sd, which stays well above 0 even where nearly all values are tied."""
        return max(float(self.twentieths[18] - self.twentieths[2]) / 2.563, (self.axis.high - self.axis.low) / 120)

    def compressed(self, x: Array) -> Array:
        return x if self.compression is None else self.compression.forward(x)


class Constant(Exception):
    """Every value is the same, or too nearly so to tell apart."""

    def __init__(self, extent: Extent) -> None:
        self.extent = extent


def find_window(rows: Rows, column: int, dimension: int, count: float, noise: float) -> Window:
    """Of `count` readings with this sd of `noise`. Clean data take two passes: for the extent and the histogram."""
    extent = rows.sum(partial(_extent, column))
    if not extent.high - extent.low > max(1e-11 * max(abs(extent.low), abs(extent.high)), 1e-150):
        raise Constant(extent)
    size = min(max(2 ** math.ceil(math.log2(4 * count)), _FEWEST_BINS), BINS)
    axis, (most, least) = Axis(extent.low, extent.high, size), _LENGTHS[dimension - 1]
    window = Window(axis, rows.sum(partial(_count, column, axis, None, False)), True)
    low, high = _fence(window.twentieths, dimension)
    if low <= axis.low and axis.high <= high and axis.high - axis.low <= most * _detail(window.twentieths, count):
        return window

    histogram = Histogram.of(rows, column, BINS, _SHARE)
    values, weights = histogram.values, histogram.weights / histogram.weights.sum()
    untied = np.minimum(weights, max(_SHARE, 1 / count))  # A pile of ties says nothing of the spread.
    low, high = _fence(quantiles(values, weights if weights.max() < 0.25 else untied, np.arange(21) / 20), dimension)
    if (tail := _BEYOND[0] + _BEYOND[1] / count) < 0.25:
        (lowest, highest), margin = quantiles(values, weights, [tail, 1 - tail]), (high - low) / 4
        low, high = (lowest - margin if lowest < low else low), (highest + margin if highest > high else high)
    inside = (histogram.highs >= low) & (histogram.lows <= high)
    inside |= inside.sum() < 2
    values, first, last = values[inside], histogram.lows[inside][0], histogram.highs[inside][-1]
    values[[0, -1]] = first, last
    detail = _detail(quantiles(values, untied[inside], np.arange(21) / 20), count) or last - first
    longest, compression = most * detail, None
    if last - first > longest:
        length = max(longest**2 / (last - first), least * detail, min(_ROOM * noise, longest))
        compression = _compression(values, untied[inside], length, length / most)
    axis = Axis(first, last, size) if compression is None else Axis(0, compression.places[-1], size)
    return Window(axis, rows.sum(partial(_count, column, axis, compression, True)), bool(inside.all()), compression)


def _fence(twentieths: Array, dimension: int) -> tuple[float, float]:
    (by_range, by_quartiles), (low5, low, high, high5) = _FENCES[dimension - 1], twentieths[[1, 5, 15, 19]]
    reach = min(by_range * (high5 - low5), by_quartiles * (high - low))
    return low - reach, high + reach


def _detail(twentieths: Array, count: float) -> float:
    """The narrowest range that holds a tenth of the readings. Where they are few it is a wider one, cut to scale."""
    parts = min(2 + int(400 / count), 10)
    spans = (twentieths[parts:] - twentieths[:-parts]) * 2 / parts
    return float(spans[spans > 0].min()) if spans.any() else 0.0


def _compression(values: Array, weights: Array, length: float, tolerance: float) -> Compression:
    """Shorten the sparsest stretches until they all have one density, and the whole has this `length`.

    Smoothing and deconvolution leave an even density as it is, so those stretches come back as they were read.
    """
    gaps, shares = np.diff(values), weights[1:] + weights[:-1]
    order = np.argsort(gaps / shares)
    whole, rest = np.cumsum(gaps[order]) - gaps[order], np.cumsum(shares[order][::-1])[::-1]
    places = np.r_[0, np.cumsum(np.minimum(gaps, shares * ((length - whole) / rest).max()))]
    kept = np.array([0, len(values) - 1])
    while (errors := np.abs(np.interp(values, values[kept], places[kept]) - places)).max() > tolerance:
        kept = np.union1d(kept, [errors.argmax()])  # Douglas and Peucker's simplification, so that no row makes a kink.
    return Compression(values[kept], places[kept])


def _extent(column: int, block: Block) -> Extent:
    return Extent.of(block.values[column])


def _count(column: int, axis: Axis, compression: Compression | None, cut: bool, block: Block) -> Array:
    values, weights, masses = block.values[column], block.weights, np.zeros(axis.size)
    if cut:
        values = values if compression is None else compression.forward(values)
        inside = (values >= axis.low) & (values <= axis.high)
        values, weights = values[inside], None if weights is None else weights[inside]
    deposit(masses, [axis], [values], weights)
    return masses
