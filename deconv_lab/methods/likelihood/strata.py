"""The whole fit: every stratum of rows, on cells as fine as the data call for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from deconv_lab._types import Array
from deconv_lab.methods.binned.sample import BinnedData
from deconv_lab.methods.likelihood import smooth
from deconv_lab.methods.likelihood.models import Average, Models
from deconv_lab.methods.likelihood.pilot import Pilot
from deconv_lab.methods.likelihood.readings import Pool, pooled
from deconv_lab.methods.likelihood.resolution import softeners
from deconv_lab.numerics.grid import contract
from deconv_lab.numerics.scoring import Counts, Mode

_FINENESS = {1: (1, 2, 4), 2: (1,)}
_MINOR = 0.05  # A stratum with less of the weight than this is fitted by splines alone.
_STRAINED = 0.2  # A best smoothing below this means that the data want more knots.


@dataclass(frozen=True, eq=False)
class Stratum:
    """Rows that share one distribution of X, their share of all the rows, and their fit."""

    pools: Sequence[Pool]
    share: float
    average: Average
    softeners: Sequence[Array | None]
    shape: tuple[int, ...]

    @classmethod
    def of(
        cls, sample: BinnedData, pools: Sequence[Pool], models: Models, data: Counts, rungs: dict[float, Mode]
    ) -> "Stratum":
        share, layers = data.n / sample.n, [k for pool in pools for k in pool.layers]
        average = models.average(data, rungs, thorough=share > _MINOR)
        return cls(
            pools, share, average, softeners(sample, layers, models.spline.edges, average.masses), models.spline.shape
        )

    @property
    def spiked(self) -> bool:
        return any(matrix is not None for matrix in self.softeners)

    def softened(self, masses: Array) -> Array:
        """Flat masses with no spike narrower than the data can resolve. Leading dimensions are a batch."""
        if not self.spiked:
            return masses
        matrices = [np.eye(size) if matrix is None else matrix for size, matrix in zip(self.shape, self.softeners)]
        return contract(masses.reshape(*masses.shape[:-1], *self.shape), matrices).reshape(masses.shape)

    @cached_property
    def masses(self) -> Array:
        return self.softened(self.average.masses)


def fit_strata(sample: BinnedData, pilots: Sequence[Pilot]) -> tuple[tuple[Array, ...], tuple[Stratum, ...]]:
    """The edges of the cells of X, and the fit of each stratum on them, the largest first."""
    knots = 0
    for fineness in _FINENESS[sample.dimension]:
        spline = smooth.spline_for(sample, pilots, fineness)
        if sum(spline.sizes) < 1.2 * knots:  # The noise or the rounding hides anything finer.
            break
        knots, models = sum(spline.sizes), Models(spline, pilots)
        largest, *others = pooled(sample, pilots, fineness)
        data = _counts(sample, largest, spline.edges)
        rungs = smooth.ladder(data, models.penalty)
        if max(rungs, key=lambda smoothing: rungs[smoothing].log_evidence) >= _STRAINED:
            break
    strata = [Stratum.of(sample, largest, models, data, rungs)]
    for pools in others:
        data = _counts(sample, pools, models.spline.edges)
        strata.append(Stratum.of(sample, pools, models, data, smooth.ladder(data, models.penalty)))
    return models.spline.edges, tuple(strata)


def _counts(sample: BinnedData, pools: Sequence[Pool], edges: Sequence[Array]) -> Counts:
    masses = np.concatenate([pool.count(sample.masses) for pool in pools])
    chances = np.vstack([pool.chances(sample, edges) for pool in pools])
    chances /= masses.sum()
    return Counts(sample.n * masses, chances)
