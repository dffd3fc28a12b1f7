"""From clean rows to a `BinnedData`: the recipes for a shared law, for error bars and for replicates."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.cleaning import RowCounts
from deconv_lab.data.rows import Rows
from deconv_lab.data.window import Constant, Window, find_window
from deconv_lab.distributions.outliers import Outliers
from deconv_lab.measurement.classes import Describer, layered
from deconv_lab.measurement.first_guess import Column
from deconv_lab.measurement.laws.algebra import centred, marginal, side_by_side
from deconv_lab.measurement.laws.formulas import NoNoise
from deconv_lab.measurement.plan import Plan
from deconv_lab.measurement.prepared import Prepared
from deconv_lab.measurement.replicates import Replication
from deconv_lab.measurement.room import require_room
from deconv_lab.measurement.standardisation import Scale, Standardisation, constant
from deconv_lab.measurement.stated import Stated
from deconv_lab.methods.binned import vague
from deconv_lab.methods.binned.binning import binned
from deconv_lab.methods.binned.dependence import bars_follow_readings, deflated, entangled, relabelled
from deconv_lab.methods.binned.sample import BinnedData


@dataclass(frozen=True, eq=False)
class Reduction:
    """All that a fit needs of the rows."""

    names: tuple[str, ...]
    sample: BinnedData
    outliers: Outliers
    frame: Standardisation
    row_counts: RowCounts
    learned: bool = False  # From replicates.

    def with_noise_scaled(self, factor: float) -> "Reduction":
        if factor == 1:
            return self
        _require_room(self, factor)
        noises = tuple(centred(noise, factor) for noise in self.sample.noises)
        return replace(self, sample=replace(self.sample, noises=noises), frame=self.frame.with_noise_scaled(factor))


def reduce(prepared: Prepared) -> Reduction:
    plan, rows, row_counts = prepared.plan, prepared.measured, prepared.row_counts
    if prepared.replication is not None:
        reduction = _with_replicates(rows, plan, prepared.replication, row_counts)
    elif plan.stated is not None and (plan.stated.per_row or plan.original):
        reduction = _with_bars(rows, plan, plan.stated, row_counts)
    else:
        assert plan.stated is not None
        reduction = _with_law(rows, plan, plan.stated, row_counts)
    _require_room(reduction, 1)
    if plan.stated is not None and reduction.sample.entangled:
        reduction = replace(reduction, sample=deflated(reduction.sample)[0])
    return reduction


def _with_law(rows: Rows, plan: Plan, stated: Stated, row_counts: RowCounts) -> Reduction:
    windows, law = _windows(rows, plan), stated.law
    frame = _frame(windows, plan, law.mean)
    sample, outliers = binned(rows, windows, [centred(law, 1 / frame.scale)], row_counts, plan.strata, own=True)
    if outliers.count and (thrown := vague.thrown_by_noise(sample, outliers)).any():
        gone = Counter({"thrown far out by the noise": round(outliers.counts[thrown].sum())})
        row_counts, outliers = replace(row_counts, left_out=row_counts.left_out + gone), outliers.without(thrown)
    return Reduction(plan.names, sample, outliers, frame, row_counts)


def _with_replicates(means: Rows, plan: Plan, replication: Replication, row_counts: RowCounts) -> Reduction:
    windows = _windows(means, plan)
    frame = Standardisation(tuple(q.scale(w.centre, w.scale) for q, w in zip(replication.quantities, windows)))
    assign, laws = layered(means, Describer(_count_features, partial(replication.law, unit=frame.scale)), len(windows))
    sample, outliers = binned(means.map(assign), windows, laws, row_counts, plan.strata, own=True)
    # The learned noise holds any rounding of the readings.
    sample = replace(sample, entangled=entangled(sample), rounded=(False,) * len(windows))
    return Reduction(plan.names, sample, outliers, frame, row_counts, learned=True)


def _count_features(counts: Array) -> Array:
    return 12 * np.log1p(counts)


def _with_bars(rows: Rows, plan: Plan, stated: Stated, row_counts: RowCounts) -> Reduction:
    d = len(plan.names)
    windows = _windows(rows, plan)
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
    return Reduction(plan.names, sample, outliers, frame, count)


def _windows(rows: Rows, plan: Plan) -> list[Window]:
    windows = []
    for j, (name, scale) in enumerate(zip(plan.names, plan.transforms)):
        try:
            windows.append(find_window(rows, j, len(plan.names)))
        except Constant as tied:
            raise constant(name, scale, np.array([tied.extent.low]), np.array([tied.extent.high])) from None
    return windows


def _frame(windows: Sequence[Window], plan: Plan, offsets: Array) -> Standardisation:
    return Standardisation(
        tuple(Scale(w.centre, w.scale, float(o), t) for w, o, t in zip(windows, offsets, plan.transforms))
    )


def _require_room(reduction: Reduction, factor: float) -> None:
    sample = reduction.sample
    for j, (axis, name, unit) in enumerate(zip(sample.axes, reduction.names, reduction.frame.scale)):
        labels, places = np.nonzero(masses := sample.margin(j))
        laws, none = [marginal(noise, j) for noise in sample.noises], np.empty(0)
        column = Column(axis.nodes[places], masses[labels, places], labels, laws, (), none, sample.n, none)
        require_room(column, name, unit, factor=factor, leeway=1, learned=reduction.learned)
