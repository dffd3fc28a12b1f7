"""From clean rows to a `BinnedData`: the recipes for a shared law, for error bars and for replicates."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.cleaning import RowCounts
from deconv_lab.data.rows import Block, Rows, Sums
from deconv_lab.data.window import Constant, Window, find_window
from deconv_lab.measurement.classes import layered
from deconv_lab.measurement.laws.algebra import centred, marginal, side_by_side
from deconv_lab.measurement.laws.formulas import NoNoise
from deconv_lab.measurement.replicates import Lesson, Occasions, row_means
from deconv_lab.measurement.standardisation import BoxCox, Scale, Standardisation, transformed
from deconv_lab.measurement.stated import Column, Stated
from deconv_lab.methods.binned import vague
from deconv_lab.methods.binned.binning import binned
from deconv_lab.methods.binned.dependence import bars_follow_readings, deflated, entangled, relabelled
from deconv_lab.methods.binned.outliers import Outliers
from deconv_lab.methods.binned.sample import BinnedData
from deconv_lab.numerics.fourier import transform


@dataclass(frozen=True, eq=False)
class Plan:
    """How to read the columns of some rows."""

    names: tuple[str, ...]  # Of the quantities.
    labels: tuple[str, ...]  # Of the columns of readings.
    stated: Stated | None  # None for replicates.
    transforms: tuple[BoxCox | None, ...]
    original: bool = False  # Whether the stated noise is in the user's units, though there is a transform.
    reference: Any = None
    strata: Array | None = None

    @property
    def occasions(self) -> int:
        return len(self.labels) // len(self.names)

    def only(self, j: int) -> "Plan":
        """The plan for one quantity."""
        columns, reference = slice(j * self.occasions, (j + 1) * self.occasions), self.reference
        return replace(
            self,
            names=(self.names[j],),
            labels=self.labels[columns],
            stated=self.stated and self.stated.only(j),
            transforms=(self.transforms[j],),
            reference=self.labels.index(reference) % self.occasions if reference in self.labels else reference,
        )


class Shift(NamedTuple):
    """How much higher one occasion's readings are than the reference's, on the working scale."""

    column: int
    occasion: str
    reference: str
    size: float


@dataclass(frozen=True, eq=False)
class Reduction:
    """All that a fit needs of the rows."""

    names: tuple[str, ...]
    sample: BinnedData
    outliers: Outliers
    frame: Standardisation
    row_counts: RowCounts
    rows: Rows | None  # On the working scale, with their layers. None in a fit that was pickled without them.
    zeros: tuple[float, ...] = ()  # The share of each quantity's readings that are exactly 0.
    plain: "Reduction | None" = None  # The readings as the user sees them, where `sample` holds adjusted ones.
    overstated: tuple[float, ...] = ()  # The share of rows whose bars were cut down, by column.
    shifts: tuple[Shift, ...] = ()
    lesson: Lesson | None = None

    @property
    def as_read(self) -> "Reduction":
        """The reduction of the readings as the user sees them."""
        return self.plain or self

    def with_noise_scaled(self, factor: float) -> "Reduction":
        """If the noise is then wider than the readings, the error names the largest factor that they allow."""
        try:
            return self._scaled(factor)
        except ValueError:
            low, high = min(1.0, factor), factor
        while high > 1.002 * low:
            middle = math.sqrt(low * high)
            try:
                self._scaled(middle)
                low = middle
            except ValueError:
                high = middle
        raise ValueError(
            f"A noise size of {factor:g} times (noise_factor) makes the noise wider than the readings, which include "
            f"it. The largest factor that fits is {math.floor(100 * low) / 100:g}."
        )

    def _scaled(self, factor: float) -> "Reduction":
        noises = tuple(centred(noise, factor) for noise in self.sample.noises)
        columns = [
            column if column.errors is None else replace(column, errors=(factor * column.errors[0], column.errors[1]))
            for column in self.frame.columns
        ]
        scaled = replace(self, sample=replace(self.sample, noises=noises), frame=Standardisation(tuple(columns)))
        _require_room(scaled)
        return scaled

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "rows": self.rows if self.rows is not None and self.rows.kind == "held" else None}


def reduce(rows: Rows, plan: Plan) -> Reduction:
    row_counts = RowCounts.of(rows)
    row_counts.require_enough()
    zeros, present = rows.sum(partial(_zeros, plan.occasions))
    working = rows
    if any(plan.transforms):
        each = tuple(transform for transform in plan.transforms for _ in range(plan.occasions))
        working = rows.map(partial(transformed, plan.labels, each))
    if plan.stated is None:
        for j in np.flatnonzero(zeros > 0.5 * present):
            raise ValueError(
                f"{(zeros / present)[j]:.0%} of the readings of {plan.names[j]!r} are exactly 0, so they are not a "
                "true value plus noise, and no fit would be right. To fit the amount on the occasions that had any, "
                "make the zeros NaN."
            )
        reduction = _with_replicates(working, plan, row_counts)
        plain = rows.map(partial(row_means, plan.occasions, None))
    elif plan.stated.per_row or plan.original:
        reduction, plain = _with_bars(working, plan, plan.stated, row_counts), rows
    else:
        reduction, plain = _with_law(working, plan, plan.stated, row_counts), None
    _require_room(reduction)
    if plan.stated is not None and reduction.sample.entangled:
        sample, overstated = deflated(reduction.sample)
        reduction = replace(reduction, sample=sample, overstated=tuple(overstated))
    if plain is not None:
        exact = Stated((Column(NoNoise()),) * len(plan.names))
        untouched = replace(plan, transforms=(None,) * len(plan.names), strata=None)
        reduction = replace(reduction, plain=replace(_with_law(plain, untouched, exact, row_counts), rows=None))
    return replace(reduction, zeros=tuple(zeros / present))


def _with_law(rows: Rows, plan: Plan, stated: Stated, row_counts: RowCounts) -> Reduction:
    windows, law = _windows(rows, plan), stated.law
    frame = _frame(windows, plan, law.mean)
    sample, outliers = binned(rows, windows, [centred(law, 1 / frame.scale)], row_counts, plan.strata, own=True)
    if outliers.count and (thrown := vague.thrown_by_noise(sample, outliers)).any():
        gone = Counter({"thrown far out by the noise": round(outliers.counts[thrown].sum())})
        row_counts, outliers = replace(row_counts, left_out=row_counts.left_out + gone), outliers.without(thrown)
    return Reduction(plan.names, sample, outliers, frame, row_counts, rows)


def _with_replicates(rows: Rows, plan: Plan, row_counts: RowCounts) -> Reduction:
    occasions = Occasions.of(rows, plan.names, plan.labels, plan.occasions, plan.reference)
    means = rows.map(partial(row_means, plan.occasions, occasions.shifts))
    windows = _windows(means, plan)
    lesson = occasions.learn(rows, windows, plan.labels)
    assign, laws = layered(means, lesson.describer, len(windows))
    means = means.map(assign)
    sample, outliers = binned(means, windows, laws, row_counts, plan.strata, own=True)
    columns = list(_frame(windows, plan, np.zeros(len(windows))).columns)
    for j, column in enumerate(columns):
        if column.transform is not None:
            values, weights = lesson.errors(j)
            columns[j] = replace(column, errors=(column.scale * values, weights))
    labels = np.reshape(plan.labels, (-1, plan.occasions)).tolist()
    shifts = tuple(
        Shift(j, labels[j][k], labels[j][occasions.references[j]], float(size))
        for (j, k), size in np.ndenumerate(occasions.shifts)
        if size
    )
    # The learned noise holds any rounding of the readings.
    sample = replace(sample, entangled=entangled(sample), rounded=(False,) * len(windows))
    return Reduction(
        plan.names, sample, outliers, Standardisation(tuple(columns)), row_counts, means, shifts=shifts, lesson=lesson
    )


def _with_bars(rows: Rows, plan: Plan, stated: Stated, row_counts: RowCounts) -> Reduction:
    d = len(plan.names)
    rows = rows.map(partial(stated.measured, plan.transforms if plan.original else (None,) * d))
    windows = _windows(rows, plan)
    for j in np.flatnonzero(rows.sum(partial(vague.too_wide, windows)) > 0.5 * row_counts.weight):
        scale = windows[j].scale
        raise _too_noisy(plan.names[j], f"over {vague.TOO_WIDE * scale:.3g} in most rows", scale)
    sort = vague.Sorted.of(rows, windows, partial(_windows, plan=plan))
    frame, count = _frame(sort.windows, plan, np.zeros(d)), RowCounts.of(sort.sharp)
    count.require_enough()
    assign, laws = layered(sort.sharp, stated.describer(frame.scale), d)
    final = sort.sharp.map(assign)
    sample, outliers = binned(final, sort.windows, laws, count, plan.strata, own=True)
    tangled = sort.lopsided or entangled(sample)
    if tangled and sort.count:  # Leaving the vague rows out would cut off a tail.
        final, count, exact = sort.as_read(assign, len(laws)), row_counts, side_by_side([NoNoise()] * d)
        sample, outliers = binned(final, sort.windows, [*laws, exact], row_counts, plan.strata, own=False)
    sample = replace(sample, entangled=tangled)
    if tangled and bars_follow_readings(sample):
        sample = relabelled(sample)
    return Reduction(plan.names, sample, outliers, frame, count, final)


def _zeros(occasions: int, block: Block) -> Sums:
    """By quantity: the weight of the readings that are exactly 0, and that of all its readings."""
    weights = block.weights
    zeros = [np.count_nonzero(x == 0) if weights is None else (x == 0) @ weights for x in block.values]
    if occasions == 1:
        return Sums((np.array(zeros), len(block) if weights is None else weights.sum()))
    present = [~np.isnan(x) @ block.masses for x in block.values]
    return Sums(np.reshape(counts, (-1, occasions)).sum(axis=1) for counts in (zeros, present))


def _windows(rows: Rows, plan: Plan) -> list[Window]:
    windows = []
    for j, (name, scale) in enumerate(zip(plan.names, plan.transforms)):
        try:
            windows.append(find_window(rows, j, len(plan.names)))
        except Constant as constant:
            low, high = constant.extent.low, constant.extent.high
            value = low if scale is None else float(scale.inverse(np.array(low)))
            cure = "" if low == high else " If the last digits matter, subtract a round offset first."
            raise ValueError(
                f"Column {name!r} is constant: every value is {value:.10g}, so there is no spread to estimate.{cure}"
            ) from None
    return windows


def _frame(windows: Sequence[Window], plan: Plan, offsets: Array) -> Standardisation:
    return Standardisation(
        tuple(Scale(w.centre, w.scale, float(o), t) for w, o, t in zip(windows, offsets, plan.transforms))
    )


def _require_room(reduction: Reduction) -> None:
    """Refuse noise that is wider than the readings, beyond sampling error.

    Readings that hold the noise have |φ_Y| ≤ |φ_ε|. At low frequencies that compares the variances, in a way that a few
    huge error bars, or heavy tails, cannot upset.
    """
    sample, t = reduction.sample, np.array([0.25, 0.5, 1.0])
    variances = np.array([np.diag(noise.cov) for noise in sample.noises])
    for j, axis in enumerate(sample.axes):
        masses, nodes = sample.histogram(j), axis.nodes
        spread = float(masses @ (nodes - masses @ nodes) ** 2)
        if sample.shares @ variances[:, j] <= spread:
            continue
        sizes = np.abs([marginal(noise, j).characteristic(np.append(t, 2 * t)) for noise in sample.noises])
        bound, doubled = np.split(sample.shares @ sizes, 2)
        error = np.sqrt(np.maximum((1 + doubled) / 2 - bound**2, 0) * (1 / sample.n + 1 / sample.noises[0].sample_size))
        seen = (1 - reduction.outliers.share) * np.abs(transform(masses, [axis], [t])) - reduction.outliers.share
        if (seen > bound + 3.5 * error).any():
            scale, order = reduction.frame.scale[j], np.argsort(variances[:, j])
            typical = variances[order[np.searchsorted(np.cumsum(sample.shares[order]), 0.5)], j]
            size = math.sqrt(typical if typical > spread else sample.shares @ variances[:, j]) * scale
            raise _too_noisy(reduction.names[j], size, math.sqrt(spread) * scale, learned=reduction.lesson is not None)


def _too_noisy(name: str, noise: float | str, data: float, *, learned: bool = False) -> ValueError:
    size = noise if isinstance(noise, str) else f"{noise:.3g} (variance {noise**2:.3g})"
    question = (
        "The readings of a row are less alike than those of different rows: are they of the same thing, in one order?"
        if learned
        else "Did you give a variance as an sd, or an sd as a scale? Are the noise and the data in the same units?"
    )
    return ValueError(
        f"The noise in {name!r} has an sd of {size}, but the data, which include that noise, have an sd of only "
        f"{data:.3g} (variance {data**2:.3g}). {question}"
    )
