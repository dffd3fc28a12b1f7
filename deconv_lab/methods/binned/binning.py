"""The pass that turns rows into a `BinnedData`, and sets far outliers apart."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.cleaning import RowCounts
from deconv_lab.data.design import Design
from deconv_lab.data.rows import Block, Rows, Sums, Tally, hashed
from deconv_lab.data.window import BINS, Window
from deconv_lab.distributions.outliers import Outliers
from deconv_lab.measurement.laws.algebra import marginal
from deconv_lab.measurement.laws.base import Noise
from deconv_lab.methods.binned.heaping import heap_step
from deconv_lab.methods.binned.sample import BinnedData, cluster_masses
from deconv_lab.numerics.fourier import convolve
from deconv_lab.numerics.grid import Axis, deposit

_SIZES = (BINS, 512, 96, 32)  # Nodes on each axis, by dimension.
_CELLS = (2**17, 2**20, 2**21, 2**21)  # The most in all classes together.


@dataclass(frozen=True, eq=False)
class Binner:
    axes: tuple[Axis, ...]  # On the working scale.
    classes: int
    cut: bool  # Whether any row may lie outside the axes.
    clusters: int

    def outside(self, block: Block) -> Array:
        return np.any([(x < axis.low) | (x > axis.high) for x, axis in zip(block.values, self.axes)], axis=0)

    def __call__(self, block: Block) -> Sums:
        """Masses, squared weights (0 if unweighted), clusters' masses (0 if none) and the tally of far rows."""
        far = self.outside(block) if self.cut else np.zeros(0, dtype=bool)
        tally: Tally | int = self._tally(block.without(~far)) if self.cut else 0
        block = block.without(far)
        shape, classes = (self.classes, *(axis.size for axis in self.axes)), block.sides.get("classes")

        def table(weights: Array | None) -> Array:
            result = np.zeros(shape)
            deposit(result, self.axes, block.values, weights, classes)
            return result

        by_cluster = 0
        if self.clusters:
            codes, label = block.sides["clusters"].astype(np.intp), 0 if classes is None else classes
            by_cluster = cluster_masses(self.axes, block.values, block.masses, label, codes, shape, self.clusters)
        squares = 0 if block.weights is None else table(block.sides["squares"])
        return Sums((table(block.weights), squares, by_cluster, tally))

    def _tally(self, far: Block) -> Tally:
        """Far rows in cells that widen with the distance, so that their number is bounded however many rows are far."""
        codes = []
        for x, axis in zip(far.values, self.axes):
            place = (x - axis.low) / (axis.high - axis.low)
            beyond = place - np.clip(place, 0, 1)
            codes.append(
                np.floor(48 * np.clip(place, 0, 1) + np.sign(beyond) * (1 + 16 * np.log2(1 + 3 * abs(beyond))))
            )
        counts = far.sides.get("counts", np.ones(len(far)))
        return Tally.of(hashed(codes), [far.masses, counts, *(x * far.masses for x in far.values)])


def binned(
    rows: Rows,
    windows: Sequence[Window],
    noises: Sequence[Noise],
    row_counts: RowCounts,
    strata: Array | None,
) -> tuple[BinnedData, Outliers]:
    """The sample in standard units, with no bounds on X. The rows are on the windows' own scales."""
    dimension = len(windows)
    affordable = int((_CELLS[dimension - 1] / len(noises)) ** (1 / dimension))
    size = min(_SIZES[dimension - 1], windows[0].axis.size, affordable)
    size -= size % 64 if size > 512 else 0
    axes = tuple(Axis(window.axis.low, window.axis.high, size) for window in windows)
    cut = not all(window.whole for window in windows)
    plain = row_counts.weight == row_counts.squares == row_counts.readings
    if dimension == len(noises) == 1 and plain and strata is None and not cut:  # The window's histogram is the table.
        sums = Sums((windows[0].masses[None], 0, 0, 0))
    else:
        binner = Binner(axes, len(noises), cut, 0 if strata is None else len(strata))
        sums = rows.sum(binner)
    masses, squares, by_cluster, far = sums
    centre, scale = np.array([(window.centre, window.scale) for window in windows]).T
    total = float(masses.sum())
    masses = np.maximum(masses, 0) / total
    # A class whose rows are all far outliers keeps a trace of mass, so that none is empty.
    flat = masses.reshape(len(noises), -1)
    flat[~flat.any(axis=1), flat.shape[1] // 2] = 1e-15
    squares = masses / total if np.ndim(squares) == 0 else np.maximum(squares, 1e-15 * masses) / total**2
    steps = [heap_step(w.axis, w.masses / w.masses.sum(), row_counts.readings) for w in windows]
    sample = BinnedData(
        axes=tuple(Axis((a.low - c) / s, (a.high - c) / s, size) for a, c, s in zip(axes, centre, scale)),
        masses=masses,
        squares=squares,
        noises=tuple(noises),
        n=float(1 / squares.sum()),
        support=((-np.inf, np.inf),) * dimension,
        steps=tuple(float(step / s) for step, s in zip(steps, scale)),
        design=None if strata is None else Design(by_cluster / total, strata),
    )
    if not cut:
        return sample, Outliers.none(dimension)
    points = ((far.sums[2:] / far.sums[0]).T - centre) / scale
    return sample, Outliers(points, far.sums[0] / (total + far.sums[0].sum()), far.sums[1])


def thrown_by_noise(sample: BinnedData, outliers: Outliers) -> Array:
    """Which far points a heavy-tailed noise accounts for: none, unless it accounts for about as many as there are."""
    expected, reachable = 0.0, np.ones(len(outliers.points), dtype=bool)
    for j, axis in enumerate(sample.axes):
        edge, law = max(axis.high, -axis.low), marginal(sample.noises[0], j)
        masses = convolve(np.eye(1, 8192)[0], edge / 64, law.characteristic, blur=edge / 32)
        # The tail is taken beyond twice the edge, where X's own spread cannot matter. A Cauchy tail is half as large.
        expected += 2 * sample.n * masses[128:-127].sum()
        distances = np.maximum(np.abs(outliers.points[:, j]), edge)
        reachable &= (distances == edge) | (sample.n * (1 - np.abs(law.characteristic(1 / distances))) > 0.003)
    seen = sample.n * outliers.masses[reachable].sum()
    return reachable & (expected > 0.2 and seen < expected + 4 * math.sqrt(expected) + 1)
