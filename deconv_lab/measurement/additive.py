"""Readings that are the true value plus an error whose law is that of the row's class."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.histogram import Histogram
from deconv_lab.data.rows import Block, Rows, hashed
from deconv_lab.measurement import error_classes, first_guess, room
from deconv_lab.measurement.error_table import ErrorTable, tabulate
from deconv_lab.measurement.laws.algebra import Linear, marginal
from deconv_lab.measurement.laws.base import Noise
from deconv_lab.measurement.model import FAR, Cells, Measurement, RowLikelihood
from deconv_lab.measurement.prepared import Prepared
from deconv_lab.numerics.knots import GROWTH, Pilot, midpoints, spaced
from deconv_lab.numerics.kronecker import Kronecker

_PER_SD = {1: 8.0, 2: 1.8}  # By dimension: cells of readings to an sd of the noise,
_PER_GAP = {1: 3.0, 2: 1.5}  # or to a gap between knots, whichever makes them wider.
_MOST_CELLS = 30  # On each axis, in two columns.
_SCORES = {1: np.linspace(-6, 6, 49), 2: np.linspace(-5, 5, 21)}  # Normal scores of the errors that stand for a law.
_LEEWAY = 3.0  # Error bars that are overstated by up to this factor are cut down by the fit, not refused.
_EXACT_ROWS = 5000  # In a larger block, rows within 1% of their error share a posterior.


@dataclass(frozen=True, eq=False)
class Rounding:
    """A column's readings lie on origin + step × k, in the user's units. A step of 0 means no rounding."""

    origin: float = 0.0
    step: float = 0.0
    # Over 1 if the entries are rows' means, each spread over so many even parts of a step. The laws then hold both
    # that and the rounding error.
    parts: int = 1


@dataclass(frozen=True, eq=False, kw_only=True)
class Additive(Measurement):
    laws: tuple[Noise, ...]  # Of each class.
    typical: tuple[Noise, ...]  # Of a row in the middle of each class, where `laws` are mixtures over their rows.
    histograms: tuple[Histogram, ...]  # Of the readings, on the working scale.
    rounding: tuple[Rounding, ...]
    assign: Callable[[Block], Array] | None  # Gives rows their classes, if there are several.
    single: Noise | None  # With replicates, the law of one reading's error.
    single_doubt: float = 0.0  # The standard error of the log of its sd.
    slips: int = 0  # Repeated readings that no error could account for.
    bars: Array | None = None  # The log of each entry's error bar, in one column.
    factor: float = 1.0  # By which the laws are multiplied.
    cut: float = 1.0  # The part of that factor which the fit found the error bars to need.
    trend: tuple[Array, Array] | None = None  # Readings and their log bars, if the bars were worked out from them.

    @property
    def learned(self) -> bool:
        return self.single is not None

    @cached_property
    def _unscaled(self) -> list[ErrorTable]:
        reach = np.nanmax(np.abs(self.entries.values), axis=1) * 2 + 4
        return [tabulate(law, reach.tolist()) for law in self.laws]

    @cached_property
    def tables(self) -> list[ErrorTable]:
        return [self._scaled(table) for table in self._unscaled]

    def _scaled(self, table: ErrorTable) -> ErrorTable:
        return table.moved([self.factor] * self.dimension, [0] * self.dimension)

    def scaled(self, factor: float, *, found: bool = False) -> "Additive":
        cut = self.cut * factor if found else self.cut
        other = replace(self, factor=self.factor * factor, cut=cut, frame=self.frame.with_noise_scaled(factor))
        vars(other)["_unscaled"] = self._unscaled
        return other

    def require_room(self, names: Sequence[str], factor: float) -> None:
        leeway = _LEEWAY if self.has_bars and factor == 1 and len(self.laws) > self.dimension == 1 else 1
        for column, name, unit in zip(self.columns, names, self.frame.scale):
            room.require_room(column, name, unit, factor=factor, leeway=leeway, learned=self.learned)

    @property
    def notes(self) -> tuple[str, ...]:
        text = "The error bars seem to have been worked out from the readings, so each was taken at the true value."
        return () if self.trend is None else (text,)

    @property
    def concerns(self) -> tuple[str, ...]:
        text = (
            f"The readings scatter less than their error bars allow, so the bars were multiplied by {self.cut:.2f}. "
            "If they are overstated by more, the fit is still too narrow."
        )
        slips = (
            f"{self.slips:,} reading(s) lay too far from the others of their row for any error to account for, and "
            "were set aside. If they are codes for missing, make them NaN."
        )
        return (text,) * bool(self.cut != 1) + (slips,) * bool(self.slips)

    def rows(self, prepared: Prepared) -> Rows:
        return prepared.measured

    def for_rows(self, prepared: Prepared) -> "Additive":
        classes = error_classes.of(prepared, prepared.measured, self.rounding[0].step, lambda: self.frame.scale / 200)
        return replace(
            self,
            laws=self.frame.laws(classes.laws),
            typical=self.frame.laws(classes.typical),
            blocks=classes.blocks,
            assign=classes.assign,
            bars=np.empty(0) if prepared.plan.bars else None,
            trend=self.trend if prepared.plan.bars else None,
            single=None,
        )

    def nearest_classes(self, fitted: Measurement) -> Array:
        assert isinstance(fitted, Additive)
        own, known = (np.log([law.sd + 1e-6 for law in each.typical]) for each in (self, fitted))
        distances = np.abs(own[:, None] - known).sum(axis=2) + np.where(fitted.shares > 0, 0, np.inf)
        return np.arange(len(own)) if self is fitted else distances.argmin(axis=1)

    def exceedance(self, cells: Cells, cut: float, values: Array) -> Array:
        (rounding,), (scale,) = self.rounding, self.frame.columns
        if rounding.step and not self.learned:  # A rounded reading exceeds the cut from halfway to the next value.
            cut = rounding.origin + rounding.step * (np.floor((cut - rounding.origin) / rounding.step + 1e-9) + 0.5)
        edges = np.array([max(float(scale.standard_reading(np.array(cut))), -FAR / 2), FAR])
        tables = self.tables if self.single is None else [self._scaled(tabulate(self.single, [10.0]))] * len(self.laws)
        return np.vstack([table.matrix([edges], [values]) for table in tables])

    def classify(self, block: Block) -> Array:
        labels = 0 if self.assign is None else self.assign(block)
        return np.where(np.isnan(block.values).all(axis=0), -1, labels)

    def redrawn(self, seed: int) -> "Additive | None":
        if not any(law.learned for law in self.laws):
            return None
        return replace(self, laws=tuple(law.redrawn(seed) for law in self.laws))

    @property
    def size_doubt(self) -> float:
        sampled = [law for law in self.laws if law.learned][:1]
        return max([self.single_doubt, *(np.std([np.log(law.redrawn(k).sd[0]) for k in range(24)]) for law in sampled)])

    @property
    def has_bars(self) -> bool:
        return self.bars is not None

    def column(self, j: int) -> first_guess.Column:
        entries, size = self.entries, np.full((1, 1), self.factor)
        read = np.flatnonzero(~np.isnan(entries.values[j]))
        order = read[np.argsort(entries.values[j, read], kind="stable")]
        values, weights = entries.values[j, order], entries.weights[order]
        histogram, scale = self.histograms[j], self.frame.columns[j]
        widths = np.interp(scale.centre + scale.scale * values, histogram.values, histogram.highs - histogram.lows)
        return first_guess.Column(
            values,
            weights / weights.sum(),
            entries.classes[order],
            [Linear((marginal(law, j),), size, np.zeros(1)) for law in self.laws],
            [table.margin(j) for table in self.tables],
            np.maximum(self._steps(j, values), widths / scale.scale),
            float(weights.sum() ** 2 / entries.squares[order].sum()),
            order,
            self.bars[order] if self.bars is not None and self.dimension == 1 else None,
        )

    @cached_property
    def columns(self) -> tuple[first_guess.Column, ...]:
        return tuple(map(self.column, range(self.dimension)))

    @cached_property
    def pilots(self) -> tuple[Pilot, ...]:
        return tuple(column.pilot() for column in self.columns)

    @property
    def noise_share(self) -> Array:
        return np.array([column.noise_share for column in self.columns])

    def _steps(self, j: int, z: Array) -> Array:
        """The step of the rounding at each reading, in standard units."""
        scale, step = self.frame.columns[j], self.rounding[j].step
        if not step or scale.transform is None:
            return np.full(z.shape, step / scale.scale)
        return scale.standard_reading(scale.reading(z) + step) - z

    def _edges(self, j: int, label: int, knots: Array) -> Array:
        """Of one class's cells in one column."""
        column, scale, rounding, d = self.columns[j], self.frame.columns[j], self.rounding[j], self.dimension
        own = column.values[column.classes == label]
        if not len(own):
            return np.array([-FAR, FAR])
        sd, coarser = column.sds[label], np.count_nonzero(self.shares) ** 0.3
        centres, gaps = midpoints(knots), np.diff(knots) * coarser**0.5 / _PER_GAP[d]

        def spacing(y: Array) -> Array:
            beyond = np.maximum(np.maximum(knots[0] - y, y - knots[-1]), 0)
            return np.maximum(np.interp(y, centres, gaps) + GROWTH * beyond, sd * coarser / _PER_SD[d])

        ends = own[[0, -1]]
        margins = np.maximum(np.maximum(sd, 3 * spacing(ends)), 1.1 * self._steps(j, ends)) * [-1, 1]
        low, high = ends + margins
        anchors = np.clip(np.r_[low, knots, high], low, high)
        edges = spaced(anchors, spacing, 2, 3 * len(knots) + 20 if d == 1 else _MOST_CELLS)
        if rounding.step and (rounding.parts == 1 or scale.transform is None):
            step = rounding.step / rounding.parts  # Edges halfway between the values count the rounding exactly.
            halves = np.floor((scale.reading(edges) - rounding.origin) / step) + 0.5
            edges = scale.standard_reading(rounding.origin + step * np.unique(halves))
            edges = edges[np.isfinite(edges)]
        edges = (self.histograms[j].between(scale.centre + scale.scale * edges) - scale.centre) / scale.scale
        return np.r_[-FAR, edges, FAR]

    def cells(self, knots: Sequence[Array]) -> Cells:
        entries, d = self.entries, self.dimension
        members, layout, bounds = np.empty(len(entries.weights), dtype=np.intp), [], list[Array]()
        for label in np.flatnonzero(self.shares).tolist():
            edges, own = [self._edges(j, label, k) for j, k in enumerate(knots)], entries.classes == label
            places = tuple(np.searchsorted(e[1:-1], y[own]) for e, y in zip(edges, entries.values))
            near = np.full([len(e) - 1 for e in edges], d == 1)
            near[places] = True
            for j in range(d):  # In two columns, the cells far from any reading count as one, which comes last.
                near = near | np.roll(near, 1, axis=j) | np.roll(near, -1, axis=j)
            members[own] = sum(part.shape[1] for part in bounds) + (np.cumsum(near) - 1).reshape(near.shape)[places]
            ends = np.array([e[k + side] for side in (0, 1) for e, k in zip(edges, np.nonzero(near))])
            bounds.append(ends if d == 1 else np.c_[ends, np.full(2 * d, np.nan)])
            layout.append((label, edges, np.flatnonzero(near)))
        classes = np.repeat([label for label, _, _ in layout], [len(part[0]) for part in bounds])
        lows, highs = np.split(np.hstack(bounds), 2)
        return Cells(members, classes, lows, highs, layout)

    def matrix(self, cells: Cells, values: Sequence[Array]) -> Array:
        entries, d, start = self.entries, self.dimension, 0
        count = sum(len(kept) + d - 1 for _, _, kept in cells.layout)
        result = np.empty((count, math.prod(len(x) - 1 for x in values)))
        for label, edges, kept in cells.layout:
            chances = result[start : start + len(kept)]
            if d > 1:
                self.tables[label].fill(chances, kept, edges, values)
                result[start + len(kept)] = 1 - chances.sum(axis=0)
            elif self.trend is None:
                chances[:] = self.tables[label].matrix(edges, values)[kept]
            else:
                # The bar that the true value would have had: that of the cell's rows, moved along the trend.
                assert self.bars is not None
                own = entries.classes == label
                places, weights = cells.members[own] - start, entries.weights[own]
                excess = self.bars[own] - np.interp(entries.values[0, own], *self.trend)
                trace = 1e-9 * weights.mean()  # An empty cell gets its class's mean.
                totals = np.bincount(places, weights * excess, len(kept)) + trace * (weights @ excess / weights.sum())
                logs = totals / (np.bincount(places, weights, len(kept)) + trace) - np.log(
                    self.laws[label].sd[0] + 1e-9
                )
                factors = np.exp(logs[:, None] + np.interp(midpoints(values[0]), *self.trend))
                chances[:] = self.tables[label].stretched(edges[0], values[0], factors)
            start += len(kept) + d - 1
        return result

    def factored(self, cells: Cells, values: Sequence[Array]) -> Kronecker | None:
        if len(self.laws) > 1 or cells.reported is not None or not self.tables[0].independent:
            return None
        ((_, edges, kept),) = cells.layout
        first, second = self.tables[0].marginal_matrices(edges, values)
        return Kronecker(first, second, kept)

    def from_readings(self) -> "Additive | None":
        if self.bars is None or self.dimension > 1:
            return None
        column = self.columns[0]
        trend = first_guess.trend(column.values, self.bars[column.order], column.weights, column.n)
        other = replace(self, trend=trend)
        vars(other).update({name: vars(self)[name] for name in ("_unscaled", "columns")})
        return other

    def likelihoods(self, label: int, block: Block) -> tuple[RowLikelihood, Array]:
        from scipy.special import ndtr

        d, law = self.dimension, self.typical[label]
        table = self.tables[label] if law is self.laws[label] else self._scaled(tabulate(law, [10.0] * d))
        z = np.array([(x - scale.centre) / scale.scale for x, scale in zip(block.values, self.frame.columns)])
        sds = np.broadcast_to(law.sd[:, None], z.shape)
        if self.has_bars:
            sds = np.sqrt(block.sides["noise"][:d]) / self.frame.scale[:, None]
        which = np.arange(len(block))
        if len(block) > _EXACT_ROWS:
            fine = np.clip(law.sd[:, None] * self.factor, 1e-9, 1) / 100
            codes = np.nan_to_num([*(z / fine).clip(-1e17, 1e17), *(100 * np.log(sds + 1e-9))]).round()
            _, first, which = np.unique(hashed(codes), return_index=True, return_inverse=True)
            z, sds = z[:, first], sds[:, first]
        margins, read = [table.margin(j) for j in range(d)], ~np.isnan(z[:, 0])
        widths = np.array([np.ptp(margin.edges[0]) for margin in margins])[:, None]
        factors = np.maximum(np.where(law.sd[:, None] > 0, sds / np.maximum(law.sd[:, None], 1e-300), 1), 1e-6 / widths)
        z, nodes, steps = np.nan_to_num(z), [], []
        for j, margin in enumerate(margins):
            steps.append(self._steps(j, z[j])[:, None] * (self.rounding[j].parts == 1))
            errors = factors[j, :, None] * margin.quantiles(ndtr(_SCORES[d])) + steps[j] * np.tanh(_SCORES[d]) / 2
            nodes.append(z[j, :, None] - errors)

        def along(run: slice | Array, j: int, edges: Array) -> Array:
            """The density of one column's error, averaged over each cell or over the step of the rounding."""
            size, x = factors[j, run, None], midpoints(edges)
            if self.trend is not None:
                size = size * np.exp(np.interp(x, *self.trend) - np.interp(z[j, run], *self.trend)[:, None])
            width = np.maximum(np.hypot(np.diff(edges), steps[j][run]), 1e-7)
            upper, lower = (margins[j].cdf((z[j, run, None] - x + side * width / 2) / size) for side in (1, -1))
            return (upper - lower) / width if read[j] else np.ones_like(x)

        def at(run: slice | Array, edges: Sequence[Array]) -> Array:
            if d == 1:
                return along(run, 0, edges[0])
            if not read.all() or law.cov[0, 1] == 0:
                return along(run, 0, edges[0])[:, :, None] * along(run, 1, edges[1])[:, None, :]
            first, second = (
                np.searchsorted(e, (y[:, None] - midpoints(x)) / size[:, None])
                for e, y, x, size in zip(table.edges, z[:, run], edges, factors[:, run])
            )
            density = np.pad(table.masses / reduce(np.multiply.outer, map(np.diff, table.edges)), 1).clip(0)
            return density[first[:, :, None], second[:, None, :]]

        return RowLikelihood(nodes, at), which
