"""One component's rows, and what each method makes of them. Each is worked out once, and shared by all refits."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.histogram import Histogram, lattice_step, quantiles
from deconv_lab.data.rows import Block
from deconv_lab.distributions.gridded import Distribution
from deconv_lab.measurement import reading
from deconv_lab.measurement.additive import Additive
from deconv_lab.measurement.barred_counts import BarredCounts
from deconv_lab.measurement.model import Measurement
from deconv_lab.measurement.prepared import Prepared
from deconv_lab.methods.binned.reduction import Reduction, reduce
from deconv_lab.results.raw_rows import RawRows

if TYPE_CHECKING:
    from deconv_lab.results.component import ComponentFit

_CELLS = {2: 192, 3: 40, 4: 16}  # On each axis of the raw data's joint histogram.
_KEPT = 4  # Likelihood fits of one sample.


@dataclass(frozen=True, eq=False)
class Sample:
    prepared: Prepared
    stream: tuple[int, ...] = ()  # Tells its random numbers from those of other groups and columns.
    fits: "dict[Any, ComponentFit]" = field(default_factory=dict)  # The latest likelihood fits, by their options.
    tables: dict[tuple[int, ...], Distribution] = field(default_factory=dict)

    @property
    def names(self) -> tuple[str, ...]:
        return self.prepared.plan.names

    @cached_property
    def measurement(self) -> Measurement:
        """For the likelihood method."""
        plan = self.prepared.plan
        if plan.scheme is not None:
            return plan.scheme.measurement(self.prepared)
        counts = len(plan.names) == 1 and plan.counted
        return BarredCounts.read(self.prepared) if counts else reading.read(self.prepared)

    @cached_property
    def correlation(self) -> float:
        """Of two true values that are read with added errors, by moments; 0 if they show no spread."""
        model = self.measurement
        assert isinstance(model, Additive)
        whole = model.entries.only(~np.isnan(model.entries.values.sum(axis=0)))
        variances = np.array([law.cov for law in model.laws])[whole.classes]
        weights = whole.weights / (1 + np.trace(variances, axis1=1, axis2=2)) ** 2
        weights /= weights.sum() or 1
        offsets = whole.values - whole.values @ weights[:, None]
        (first, shared), (_, second) = offsets * weights @ offsets.T - np.tensordot(weights, variances, 1)
        return float(shared / np.sqrt(first * second)) if min(first, second) > 0 else 0.0

    def measured_at(self, factor: float) -> Measurement:
        """That model with its noise multiplied by a factor, if the readings have room for it."""
        self.measurement.require_room(self.names, factor)
        return self.measurement if factor == 1 else self.measurement.scaled(factor)

    @cached_property
    def reduction(self) -> Reduction:
        """For the papers' methods."""
        if (scheme := self.prepared.plan.scheme) is not None:
            raise ValueError(
                "The kernel and pointwise methods need readings that are a true value plus noise, so they cannot take "
                f"{scheme.subject}."
            )
        return reduce(self.prepared.complete)

    @cached_property
    def columns(self) -> "tuple[Sample, ...]":
        """Each quantity alone."""
        if len(self.names) == 1:
            return (self,)
        return tuple(Sample(self.prepared.only(j), (*self.stream, j)) for j in range(len(self.names)))

    @property
    def histogram(self) -> Histogram:
        """Of a lone quantity, as read."""
        return self.prepared.histogram

    @cached_property
    def step(self) -> float:
        """The spacing of a lone quantity's raw values where they lie on a lattice, and otherwise 0."""
        histogram = self.histogram
        tied = histogram.weights @ histogram.tied > 0.99 * histogram.weights.sum()
        return lattice_step(histogram.values, histogram.weights, self.prepared.row_counts.readings) if tied else 0.0

    def keep(self, key: Any, fit: "ComponentFit") -> None:
        """The first fit stays, and so do the latest."""
        self.fits[key] = fit
        for old in list(self.fits)[1:-_KEPT]:
            self.fits.pop(old, None)

    def observed(self, columns: Sequence[int]) -> Any:
        """The distribution of the raw data of some columns, in the rows that have them all."""
        if len(columns) > max(_CELLS):
            return RawRows(self.prepared.as_read, tuple(columns), self.observed)
        if (key := tuple(columns)) not in self.tables:
            own = [self.columns[j].histogram for j in key]
            if len(key) == 1:
                self.tables[key] = as_distribution(own[0])
            else:
                edges = [_edges(histogram, _CELLS[len(key)]) for histogram in own]
                masses = self.prepared.as_read.sum(partial(_count, key, edges))
                self.tables[key] = Distribution.from_histogram(edges, masses)
        return self.tables[key]

    def __getstate__(self) -> dict[str, Any]:
        if self.prepared.kept is not None and self.prepared.kept.kind != "held":  # The rows will be left behind.
            everything = range(len(self.names))
            for columns in [everything, *([j] for j in everything)]:
                self.observed(columns)
            for sample in self.columns:
                _ = sample.measurement
            with suppress(ValueError):
                _ = self.measurement if len(self.names) == 2 else None, self.reduction
        return {**vars(self), "fits": {}}


def as_distribution(histogram: Histogram) -> Distribution:
    edges = np.column_stack([histogram.lows, histogram.highs]).ravel()
    masses = np.column_stack([histogram.weights, np.zeros(len(histogram))]).ravel()[:-1]
    return Distribution.from_histogram([edges], masses)


def _edges(histogram: Histogram, cells: int) -> Array:
    """Edges that follow both the ranks of the values and the range of their bulk."""
    ranked = quantiles(histogram.highs, histogram.weights, np.linspace(0, 1, cells // 2 + 1)[1:-1])
    low, high = quantiles(histogram.highs, histogram.weights, [0.001, 0.999])
    even = np.linspace(low, high, cells // 2)
    inner = histogram.highs[np.searchsorted(histogram.highs[:-1], np.r_[ranked, even])]
    return np.r_[histogram.lows[0], np.union1d(inner, histogram.highs[-1:])]


def _count(columns: Sequence[int], edges: Sequence[Array], block: Block) -> Array:
    block = block.without(np.isnan([block.values[j] for j in columns]).any(axis=0))
    shape = [len(each) - 1 for each in edges]
    places = [np.searchsorted(each[1:-1], block.values[j]) for each, j in zip(edges, columns)]
    return np.bincount(np.ravel_multi_index(places, shape), block.weights, int(np.prod(shape))).reshape(shape)
