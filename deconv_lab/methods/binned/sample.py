"""What is left of the data after the pass over its rows: all that an estimator sees."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.design import Design, fluctuations
from deconv_lab.data.histogram import quantiles
from deconv_lab.measurement.laws.algebra import marginal
from deconv_lab.measurement.laws.base import Noise
from deconv_lab.numerics.grid import Axis, corners, rebin

if TYPE_CHECKING:
    from scipy.sparse import sparray


@dataclass(frozen=True, eq=False)
class BinnedData:
    """The rows, linearly binned, in standard units: each column centred and divided by a robust sd of the data.

    Rows are split into classes that share a noise law; a stated law that serves all rows makes one class. The axes
    run from the smallest to the largest value of the bulk. Far outliers are held apart, and put back by the fit.
    """

    axes: tuple[Axis, ...]
    masses: Array  # (classes, *sizes), adding to 1
    squares: Array  # The same sums of squared weights: each bin's sampling variance. They add to 1/n.
    noises: tuple[Noise, ...]  # One d-dimensional law for each class, centred, in standard units.
    n: float  # The effective sample size.
    support: tuple[tuple[float, float], ...]  # Bounds on X, infinite where open.
    steps: tuple[float, ...]  # The spacing of each column's values, where they are rounded; else 0.
    heterogeneity: tuple[float, ...] = ()  # How far each column of X differs between the classes, as a variance.
    misfit: float = 0.0  # The share of their stated noise that the classes lack.
    design: Design | None = None

    @property
    def dimension(self) -> int:
        return len(self.axes)

    @cached_property
    def shares(self) -> Array:
        """Each class's share of the weight."""
        return self.masses.reshape(len(self.masses), -1).sum(axis=1)

    @cached_property
    def cores(self) -> Array:
        """For each column, the length of the shortest range that holds half of the readings, if that is under 1."""
        levels = np.linspace(0, 1, 21)
        ends = np.array([quantiles(a.nodes, self.histogram(j), levels) for j, a in enumerate(self.axes)])
        return np.asarray((ends[:, 10:] - ends[:, :-10]).min(axis=1, initial=1))

    @property
    def learned(self) -> bool:
        """Whether the noise was estimated, and so is uncertain itself."""
        return any(noise.learned for noise in self.noises)

    @property
    def noisy(self) -> bool:
        return any(noise.cov.any() for noise in self.noises)

    def histogram(self, column: int) -> Array:
        """The masses along one column, of all classes together."""
        return self.margin(column).sum(axis=0)

    def margin(self, column: int) -> Array:
        """The (classes, size) masses along one column."""
        others = tuple(j + 1 for j in range(self.dimension) if j != column)
        return self.masses.sum(axis=others) if others else self.masses

    def marginal(self, column: int) -> "BinnedData":
        """One column alone, without the survey design."""
        own = slice(column, column + 1)
        return BinnedData(
            self.axes[own],
            self.margin(column),
            replace(self, masses=self.squares).margin(column),
            tuple(marginal(noise, column) for noise in self.noises),
            self.n,
            self.support[own],
            self.steps[own],
            self.heterogeneity[own],
            self.misfit,
        )

    def redrawn(self, seed: int) -> "BinnedData":
        """The same rows with the noise law that another sample might have taught. Stated laws stay as they are."""
        return replace(self, noises=tuple(noise.redrawn(seed) for noise in self.noises))

    def rebinned(self, axes: Sequence[Axis]) -> "BinnedData":
        """The sample on other, usually coarser, axes that cover its own."""
        masses, squares, design = self.masses, self.squares, self.design
        for j, (old, new) in enumerate(zip(self.axes, axes)):
            masses, squares = rebin(masses, j + 1, old.nodes, new), rebin(squares, j + 1, old.nodes, new)
        if design is not None:
            entries = design.masses.tocoo()
            classes, *indices = np.unravel_index(entries.col, self.masses.shape)
            columns = [np.clip(old.nodes[i], new.low, new.high) for old, new, i in zip(self.axes, axes, indices)]
            moved = cluster_masses(axes, columns, entries.data, classes, entries.row, masses.shape, entries.shape[0])
            design = replace(design, masses=moved)
        return replace(self, axes=tuple(axes), masses=masses, squares=np.maximum(squares, 0), design=design)

    def fluctuations(self, count: int, rng: np.random.Generator) -> Array:
        """`count` draws of the sampling error of `masses`, by the multiplier bootstrap: (count, classes, *sizes).

        They follow the weights and the survey design. Each adds to 0. Rebin a fine sample first, to save memory.
        """
        draws = fluctuations(self.masses.ravel(), self.squares.ravel(), self.design, count, rng)
        return draws.reshape(count, *self.masses.shape)


def cluster_masses(
    axes: Sequence[Axis],
    columns: Sequence[Array],
    weights: Array,
    classes: Array | int,
    clusters: Array,
    shape: Sequence[int],
    count: int,
) -> "sparray":
    """Linear binning kept apart for each of `count` clusters, as sparse rows over a flattened table of `shape`."""
    from scipy.sparse import csr_array

    bins = int(np.prod(shape[1:]))
    return sum(
        csr_array((share * weights, (clusters, index + classes * bins)), shape=(count, shape[0] * bins))
        for index, share in corners([axis.locate(x) for axis, x in zip(axes, columns)], shape[1:])
    )
