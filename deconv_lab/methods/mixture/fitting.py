"""The whole fit: standardise, search on ever larger samples, and finish on all the rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.rows import Block, Rows, Sums
from deconv_lab.distributions.mixture import Mixture
from deconv_lab.measurement.normal_errors import NormalErrors, Readings
from deconv_lab.measurement.standardisation import constant
from deconv_lab.methods.mixture import tails
from deconv_lab.methods.mixture.ascent import maximise
from deconv_lab.methods.mixture.bars import Bars
from deconv_lab.methods.mixture.from_readings import Counts
from deconv_lab.methods.mixture.likelihood import Statistics
from deconv_lab.methods.mixture.observations import Observations, Tails
from deconv_lab.methods.mixture.prior import Prior
from deconv_lab.methods.mixture.sample import Sample
from deconv_lab.methods.mixture.search import Search

SEARCH_ROWS = 2**15
_FIRST_ROWS = 1500
_TOLERANCE = 0.02
_WORK = 1.5e9  # The last climb has three passes, or more until passes × rows × components × (columns + 4)² is this.


@dataclass(frozen=True, eq=False)
class Units:
    """The way from readings to the mixture's columns: (reading − centre) / scale, and then any bars."""

    centre: Array
    scale: Array
    bars: Bars
    tails: Tails | None
    weight: float  # Makes the weights of all the rows add to their effective number.

    def __call__(self, readings: Readings) -> Observations:
        return self.completed(Observations.of(readings, self.centre, self.scale)).weighted(self.weight)

    def completed(self, rows: Observations) -> Observations:
        """From rows that have been standardised."""
        return replace(self.bars.joined(rows), tails=self.tails)


@dataclass(frozen=True, eq=False)
class Problem:
    """What the first passes over the rows find."""

    units: Units
    prior: Prior
    sample: Sample  # In those units.
    count: int  # Of all the rows,
    size: float  # and their effective number.
    as_read: Observations  # The sample's rows, only standardised.

    @classmethod
    def of(cls, rows: Rows, reader: NormalErrors, names: Sequence[str], barred: Sequence[int]) -> "Problem":
        """`barred` are the columns whose error bars may depend on X."""
        mean, sd, count, size, total = _moments(rows, reader, names)
        sample = rows.sum(partial(_sample, reader, mean, sd))
        median, spread, prior = _robust_units(sample.first(SEARCH_ROWS)[0])
        sample = replace(sample, rows=sample.rows.rescaled(median, spread))
        centre, scale, own = mean + sd * median, sd * spread, sample.first(SEARCH_ROWS, independent=True)[0]
        counts = {
            j: Counts(each, centre[j], scale[j], reader.factor) for j, each in enumerate(reader.plan.root_bars) if each
        }
        bars = Bars.of(own, barred, counts)
        if bars.from_readings:
            shift, stretch, prior = _robust_units(bars.stabilised(sample.first(SEARCH_ROWS)[0]))
            prior = Prior(shift + stretch * prior.centre, stretch**2 * prior.variances)
        more = (0, len(bars.columns))
        prior = Prior(np.pad(prior.centre, more), np.pad(prior.variances, more, constant_values=1))
        units = Units(centre, scale, bars, tails.of(rows, reader, len(prior.centre)), size / total)
        return cls(units, prior, replace(sample, rows=units.completed(sample.rows)), count, size, own)

    @cached_property
    def held(self) -> Observations:
        """The sample, with weights that add to the effective number of all the rows."""
        return self.first(SEARCH_ROWS)

    def first(self, size: int) -> Observations:
        """At most so many of its rows, weighted likewise."""
        rows = self.sample.first(size)[0]
        return rows.weighted(self.size / rows.weights.sum())

    def solve(self, rows: Rows, reader: NormalErrors) -> Mixture:
        counts = {j: own for j, own in self.units.bars.from_readings.items() if isinstance(own, Counts)}
        slack = sum(own.slack(self.as_read.marginal([j])) for j, own in counts.items())
        return self.finished(rows, reader, _searched(self.sample, self.prior, slack), _TOLERANCE)

    def finished(self, rows: Rows, reader: NormalErrors, mixture: Mixture, tolerance: float) -> Mixture:
        """The mode on all the rows, from a start that has the right number of components."""

        def summation(mixture: Mixture) -> Statistics:
            if self.sample.complete:
                return Statistics.of(mixture, self.held)
            return rows.sum(partial(_statistics, reader, self.units, mixture))

        passes = int(np.clip(_WORK / (self.count * len(mixture.weights) * (mixture.dimension + 4) ** 2), 3, 200))
        return maximise(mixture, summation, self.prior, tolerance, passes=passes).mixture


def _searched(sample: Sample, prior: Prior, slack: float) -> Mixture:
    """Coarse structure shows in few rows, where passes are cheap, so each sample is four times the last."""
    sizes = [min(len(sample.rows), sample.size)]
    while sizes[0] >= 4 * _FIRST_ROWS:
        sizes.insert(0, sizes[0] // 4)
    point = None
    for size in sizes:
        rows, effective = sample.first(size)
        search = Search(rows.weighted(effective / rows.weights.sum()), prior, slack)
        point = search.grown(search.start() if point is None else point.mixture, thorough=size == sizes[-1])
    assert point is not None
    return search.pruned(point).mixture


def _sample(reader: NormalErrors, centre: Array, scale: Array, block: Block) -> Sample:
    return Sample.of(Observations.of(reader(block), centre, scale), SEARCH_ROWS)


def _statistics(reader: NormalErrors, units: Units, mixture: Mixture, block: Block) -> Statistics:
    return Statistics.of(mixture, units(reader(block)))


def _moments(rows: Rows, reader: NormalErrors, names: Sequence[str]) -> tuple[Array, Array, int, float, float]:
    """Each column's mean and sd; and the number of rows, their effective number and their total weight."""

    def powers(origin: Array | float, block: Block) -> Sums:
        values, noise, weights, squares = reader(block)
        read = np.isfinite(values) & np.isfinite(noise if noise.ndim == 2 else np.diagonal(noise).T)
        offsets = np.where(read, values - origin, 0)
        return Sums((read @ weights, offsets @ weights, offsets**2 @ weights, len(block), weights.sum(), squares.sum()))

    present, sums, _, count, total, squares = rows.sum(partial(powers, 0.0))
    if not present.all():
        raise constant(names[present.argmin()], None, np.empty(0), np.empty(0))
    mean = sums / present
    sd = np.sqrt(rows.sum(partial(powers, mean[:, None]))[2] / present)
    if (same := sd <= 1e-13 * np.abs(mean)).any():
        raise constant(names[same.argmax()], None, mean[same], mean[same])
    return mean, sd, count, total**2 / squares, total


def _robust_units(rows: Observations) -> tuple[Array, Array, Prior]:
    """Each column's median and typical distance from it, and the prior in those units.

    The prior's variances take in far clusters and stray rows, but not readings that are far only by their huge bars.
    """
    columns = []
    for x, variances, read in zip(rows.values, np.broadcast_to(rows.variances, rows.values.shape), rows.read):
        x, variances, weights = x[read], variances[read], rows.weights[read]
        median = _median(x, weights)
        spread = _median(np.abs(x - median)[x != median], weights[x != median]) or 1.0
        z, weights = (x - median) / spread, weights / (1 + variances / (10 * spread) ** 2)
        mean = np.average(z, weights=weights)
        columns.append((median, spread, mean, max(np.average((z - mean) ** 2, weights=weights), 1)))
    medians, spreads, means, variances = np.transpose(columns)
    return medians, spreads, Prior(means, variances)


def _median(x: Array, weights: Array) -> float:
    """The weighted median, interpolated so that rounding error in the weights cannot make it jump; 0 of nothing."""
    order = np.argsort(x)
    return (
        float(np.interp(weights.sum() / 2, np.cumsum(weights[order]) - weights[order] / 2, x[order])) if len(x) else 0
    )
