"""One axis of the pointwise estimator: a fine periodic lattice for the data, and the knots that carry the result."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft

from deconv_lab._types import Array
from deconv_lab.distributions.gridded import LinearBSplines
from deconv_lab.numerics.grid import Axis
from deconv_lab.numerics.knots import graded

GRADING = 0.15  # The gap between knots grows by at most this share from one to the next.


@dataclass(frozen=True, eq=False)
class LocalAxis:
    """Convolutions run on `lattice`, padded to `period` nodes, and are read off at the nodes `picks`.

    The first and last picks are the ends of the result. A `closed` end is a bound on X: what a kernel spreads past
    it is folded back.
    """

    lattice: Axis
    period: int
    picks: Array
    closed: tuple[bool, bool] = (False, False)
    averaged: bool = False  # Read the mean under each knot's tent, which keeps the mass, instead of the value there.

    @cached_property
    def knots(self) -> Array:
        return self.lattice.nodes[self.picks]

    @property
    def spacing(self) -> Array:
        """The distance between knots, at each knot."""
        return np.gradient(self.knots)

    @property
    def lags(self) -> Array:
        """The signed distance of each node of the period from the first."""
        return fft.fftfreq(self.period, 1 / self.period) * self.lattice.step

    @property
    def frequencies(self) -> Array:
        return 2 * np.pi * fft.fftfreq(self.period, self.lattice.step)

    def read(self, table: Array) -> Array:
        """Values along the period (the last dimension) at the knots, mirror images included."""
        first, last = self.picks[[0, -1]]
        if any(self.closed):
            values = np.add.reduceat(table[..., self._images[0]], self._images[1], axis=-1)
        else:
            values = table[..., first : last + 1]
        return self._tent_means(values) if self.averaged else values[..., self.picks - first]

    def matrices(self, transforms: Array, columns: int) -> Array:
        """For even kernels given by their transforms, the (knots, columns) matrices that convolve and `read`."""
        rows = fft.rfft(self.read(np.eye(self.period, dtype=transforms.dtype)).T)
        return np.stack([fft.irfft(rows * row[: rows.shape[1]], self.period)[:, :columns] for row in transforms])

    def tighten(self, values: Array, axis: int) -> Array:
        """Values that were `read`, with the blur of averaging and of the chords between knots taken off."""
        if not self.averaged:
            return values
        table, (cell, along) = np.moveaxis(values, axis, -1), self._places
        blurred = self._tent_means(table[..., cell] * (1 - along) + table[..., cell + 1] * along)
        return np.moveaxis(2 * table - blurred, -1, axis)

    @cached_property
    def _places(self) -> tuple[Array, Array]:
        """For each node from the first knot to the last: its interval between knots, and how far along that it is."""
        return LinearBSplines(self.picks).locate(np.arange(self.picks[0], self.picks[-1] + 1))

    def _tent_means(self, values: Array) -> Array:
        """Values on those nodes, averaged under each knot's tent."""
        starts, gaps = self.picks[:-1] - self.picks[0], np.diff(self.picks)
        upper = np.add.reduceat(values[..., :-1] * self._places[1][:-1].astype(values.dtype), starts, axis=-1)
        sums = np.zeros((*values.shape[:-1], len(self.picks)), dtype=values.dtype)
        sums[..., :-1] = np.add.reduceat(values[..., :-1], starts, axis=-1) - upper
        sums[..., 1:] += upper
        sums[..., [0, -1]] += values[..., [0, -1]] * [-0.5, 0.5]  # The end nodes count half.
        sums /= np.convolve(gaps, [0.5, 0.5])
        return sums

    @cached_property
    def _images(self) -> tuple[Array, Array]:
        """The nodes of the period in the order of those that they fold onto; and where each one's images begin."""
        first, last = self.picks[[0, -1]]
        nodes = np.arange(self.period) - (self.period - self.lattice.size) // 2
        if all(self.closed):
            folded = last - np.abs((nodes - first) % (2 * (last - first)) - (last - first))
        else:
            folded = first + np.abs(nodes - first) if self.closed[0] else last - np.abs(nodes - last)
        copies = ((first <= folded) & (folded <= last)) * (1 + np.isin(folded, self.picks[[0, -1]][list(self.closed)]))
        nodes, folded = np.repeat(nodes, copies), np.repeat(folded, copies)
        order = np.argsort(folded, kind="stable")
        return nodes[order] % self.period, np.searchsorted(folded[order], np.arange(first, last + 1))


@dataclass(frozen=True)
class Span:
    """The interval that the result covers, and which of its ends are bounds on X."""

    low: float
    high: float
    closed: tuple[bool, bool]

    @classmethod
    def around(cls, bins: Axis, support: tuple[float, float], margin: float) -> "Span":
        """The data's range and a margin, cut to the support."""
        low, high = max(bins.low - margin, support[0]), min(bins.high + margin, support[1])
        if not low < high:
            raise ValueError("support lies wholly outside the data. Is it in the data's units?")
        return cls(low, high, (low == support[0], high == support[1]))

    @property
    def length(self) -> float:
        return self.high - self.low


def lay_lattice(bins: Axis, span: Span, step: float, knots: int) -> tuple[Axis, int, int]:
    """A lattice over the bins and the span, with the span's ends as nodes; and the indices of those two.

    Its step is near `step`, but small enough for `knots` nodes in the span. It is a whole multiple or fraction of the
    bins' step, as nearly as the bounds allow: otherwise the two grids would beat, and ripple the density.
    """
    widest = span.length / (knots - 1)
    multiple = min(max(round(step / bins.step), 1), math.floor(widest / bins.step))
    step = bins.step * multiple if multiple else bins.step / math.ceil(bins.step / widest)
    if all(span.closed):
        cells = round(span.length / step)
        low, step = span.low, span.length / cells
    elif any(span.closed):
        cells = math.ceil(span.length / step)
        low = span.low if span.closed[0] else span.high - cells * step
    else:  # Nodes fall on the bins' own.
        low = bins.low - math.ceil((bins.low - span.low) / step) * step
        cells = math.ceil((span.high - low) / step)
    before = max(math.ceil((low - bins.low) / step - 1e-9), 0)
    last = max(math.ceil((bins.high - low) / step - 1e-9), cells)
    return Axis(low - before * step, low + last * step, before + last + 1), before, before + cells


def pick_knots(marginal: Array, count: int) -> Array:
    """`count` of the nodes, the first and last among them, lying closest where the `marginal` masses are largest."""
    size = len(marginal)
    if count >= size:
        return np.arange(size)
    nodes = np.arange(size, dtype=float)
    density = local_mean(marginal, nodes, max(3 * size / count, 16))
    demand = np.maximum(density[1:] + density[:-1], 0) ** 0.4
    demand += 0.2 * demand.mean()
    rises = np.full(size - 2, GRADING)

    def pace(log_scale: float) -> Array:
        """Knots per cell. There is at most one, and they thin out gradually, so that a spike's flanks are seen too."""
        return 1 / graded(np.maximum(math.exp(log_scale) * demand.max() / demand, 1), rises)

    dense, sparse = -20.0, math.log(size) + 1
    for _ in range(28):
        middle = (dense + sparse) / 2
        dense, sparse = (middle, sparse) if pace(middle).sum() >= count - 1 else (dense, middle)
    reached = np.concatenate([[0], pace(dense).cumsum()])
    return np.concatenate([[0], np.searchsorted(reached, np.arange(1, count - 1) - 1e-6), [size - 1]])


def local_mean(table: Array, knots: Array, width: float, axis: int = 0) -> Array:
    """The mean of a table over a triangular window `width` wide round each knot, cut off at the ends."""
    if table.size > 4 * len(knots) ** 2:  # Many short rows: one matrix product is faster.
        matrix = local_mean(np.eye(len(knots)), knots, width).astype(table.dtype)
        return np.moveaxis(np.tensordot(matrix, table, (1, axis)), 0, axis)
    edges = np.concatenate([knots[:1], (knots[1:] + knots[:-1]) / 2, knots[-1:]])
    shape = (-1,) + (1,) * (table.ndim - 1)
    cells = np.diff(edges).reshape(shape)
    ends = np.clip(knots + np.array([[-0.25], [0.25]]) * width, knots[0], knots[-1])
    low, high = np.searchsorted(edges[1:-1], ends)
    into_low, into_high = (ends[0] - edges[low + 1]).reshape(shape), (ends[1] - edges[high + 1]).reshape(shape)
    table = np.moveaxis(table, axis, 0)
    for _ in range(2):  # A box, twice.
        running = np.cumsum(table * cells, axis=0)
        table = running[high] - running[low] + into_high * table[high] - into_low * table[low]
        table /= (ends[1] - ends[0]).reshape(shape)
    return np.moveaxis(table, 0, axis)
