"""One axis of the pointwise estimator: a fine periodic lattice for the data, and the knots that carry the result."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft

from deconv_lab._types import Array
from deconv_lab.core.grid import Axis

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
        if not any(self.closed):
            return table[..., self.picks]
        sources, starts = self._images
        return np.add.reduceat(table[..., sources], starts, axis=-1)

    def matrices(self, transforms: Array, columns: int) -> Array:
        """For even kernels given by their transforms, the (knots, columns) matrices that convolve and `read`."""
        taps = fft.irfft(transforms[:, : self.period // 2 + 1], self.period).astype(transforms.dtype)
        sources, starts = self._images
        lags = (sources[:, None] - np.arange(columns)) % self.period
        return np.stack([np.add.reduceat(row[lags], starts) if any(self.closed) else row[lags] for row in taps])

    def tighten(self, values: Array, axis: int) -> Array:
        """Values at the knots, moved so that the chords between them are right on average rather than at the knots."""
        table = np.moveaxis(values, axis, -1).copy()
        widths = np.diff(self.knots)
        before, after = widths[:-1], widths[1:]
        slopes = np.diff(table) / widths
        table[..., 1:-1] -= np.diff(slopes) * (before**3 + after**3) / (6 * (before + after) ** 2)
        table[..., [0, -1]] -= slopes[..., [0, -1]] * widths[[0, -1]] * [1, -1] * self.closed / 6  # By mirror symmetry.
        return np.moveaxis(table, -1, axis)

    @cached_property
    def _images(self) -> tuple[Array, Array]:
        """The nodes of the period that fold onto knots, in the knots' order; and where each knot's begin."""
        first, last = self.picks[[0, -1]]
        spare = self.period - self.lattice.size
        nodes = np.arange(self.period) - spare // 2
        if all(self.closed):
            folded = last - np.abs((nodes - first) % (2 * (last - first)) - (last - first))
        elif any(self.closed):
            folded = first + np.abs(nodes - first) if self.closed[0] else last - np.abs(nodes - last)
        else:
            folded = nodes
        copies = np.isin(folded, self.picks) * (1 + np.isin(folded, self.picks[[0, -1]][list(self.closed)]))
        nodes, folded = np.repeat(nodes, copies), np.repeat(folded, copies)
        order = np.argsort(folded, kind="stable")
        return nodes[order] % self.period, np.searchsorted(folded[order], self.picks)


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
    slope = GRADING * nodes[1:]

    def pace(log_scale: float) -> Array:
        """Knots per cell. There is at most one, and they thin out gradually, so that a spike's flanks are seen too."""
        gaps = np.maximum(math.exp(log_scale) * demand.max() / demand, 1)
        left, right = np.minimum.accumulate(gaps - slope), np.minimum.accumulate((gaps + slope)[::-1])[::-1]
        return 1 / np.minimum(left + slope, right - slope)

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
