"""Clean rows made ready for any method: counted, put on their working scale, and with what replicates teach."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.cleaning import MISSING, MISSING_BAR, RowCounts
from deconv_lab.data.histogram import Histogram
from deconv_lab.data.rows import Block, Rows, Sums
from deconv_lab.measurement.plan import Plan
from deconv_lab.measurement.replicates import Quantity, Replication, row_means
from deconv_lab.measurement.scheme import Scheme
from deconv_lab.measurement.standardisation import transformed
from deconv_lab.measurement.stated import Stated

BINS = {1: (8192, 0.0025), 2: (384, 0.015)}  # By dimension: the bins of a histogram, and the most weight in one.
NO_ROWS = "This fit was pickled without its rows, which were too many: call deconvolve again."


@dataclass(frozen=True, eq=False)
class Prepared:
    plan: Plan  # With the transforms that the data chose.
    kept: Rows | None  # None in a fit that was pickled without them.
    row_counts: RowCounts
    zeros: Array  # The share of each quantity's readings that are exactly 0.
    replication: Replication | None

    @classmethod
    def of(cls, rows: Rows, plan: Plan, whole: "Prepared | None" = None) -> "Prepared":
        """If the rows are one group's, `whole` is that of all groups, whose scale and reference they keep."""
        row_counts = RowCounts.of(rows)
        row_counts.require_enough()
        zeros, present = rows.sum(partial(_zeros, plan.occasions))
        prepared = cls(
            plan if whole is None else whole.plan, rows, row_counts, zeros / np.maximum(present, 1e-300), None
        )
        if plan.scheme is not None:
            plan.scheme.require(plan)
        if not plan.repeated:
            return prepared
        return prepared.with_replication(whole) if plan.scheme is None else plan.scheme.learned(prepared, whole)

    def with_replication(self, whole: "Prepared | None", marks: Callable[[Block], Array] | None = None) -> "Prepared":
        """With the law of the error that the replicates teach. `marks` finds the readings that are only limits."""
        plan, rows = self.plan, self.rows
        for name, share in zip(plan.replicated.names, self.zeros[list(plan.repeated)]):
            if share > 0.5 and marks is None:
                raise ValueError(
                    f"{share:.0%} of the readings of {name!r} are exactly 0, so they are not a true value plus noise, "
                    "and no fit would be right. Amounts that are never negative can be Replicates(episodic=True)."
                )
        if any(plan.transforms):
            self.transformed.sum(len)  # A reading that a given transform cannot take is named first.
        rows = rows if plan.stated is None else rows.map(plan.replicates)
        replication = Replication.learn(rows, plan.replicated, whole.replication if whole else None, marks)
        chosen = {j: each.transform for j, each in zip(plan.repeated, replication.quantities)}
        plan = replace(plan, transforms=tuple(chosen.get(j, each) for j, each in enumerate(plan.transforms)))
        return replace(self, plan=plan, replication=replication)

    @property
    def rows(self) -> Rows:
        if self.kept is None:
            raise ValueError(NO_ROWS)
        return self.kept

    @property
    def learned(self) -> dict[int, Quantity]:
        """What replicates taught, by the position of the quantity."""
        return {} if self.replication is None else dict(zip(self.plan.repeated, self.replication.quantities))

    @property
    def transformed(self) -> Rows:
        """Every reading, on its working scale."""
        plan = self.plan
        each = tuple(transform for transform in plan.transforms for _ in range(plan.occasions))
        return self.rows.map(partial(transformed, plan.labels, each)) if any(each) else self.rows

    @property
    def as_read(self) -> Rows:
        """One value a row for each quantity, in the user's units: with replicates, the plain mean."""
        return self.rows.map(partial(row_means, self.plan.occasions)) if self.plan.repeated else self.rows

    @property
    def working(self) -> Rows:
        """One value a row for each quantity, on the working scale: with replicates, the mean after the shifts."""
        rows = self.transformed
        return rows if self.replication is None else rows.map(self.replication.means)

    @property
    def measured(self) -> Rows:
        """The working rows. With error bars, each has its side "noise", and NaN where a bar is of no use."""
        plan = self.plan
        if plan.stated is not None and self.replication is not None:
            return self.transformed.map(partial(beside_replicates, plan, self.replication))
        return self.working.map(partial(_measured, plan)) if plan.bars else self.working

    @cached_property
    def histogram(self) -> Histogram:
        """Of the first quantity, as read."""
        return Histogram.of(self.as_read, 0, *BINS[1])

    def only(self, j: int) -> "Prepared":
        """One quantity, in the rows that have it."""
        plan, replication = self.plan.only(j), self.replication
        bars = () if plan.stated is None else plan.stated.columns[0].bars
        rows = self.rows.map(partial(_only, j * self.plan.occasions, plan.occasions, bars))
        replication = replication.only(self.plan.repeated.index(j)) if replication and plan.repeated else None
        return Prepared(plan, rows, RowCounts.of(rows), self.zeros[j : j + 1], replication)

    def like(self, rows: Rows, stated: Stated | None, scheme: Scheme | None) -> "Prepared":
        """New rows on the same scale, with their stated noise or else the one that was learned here."""
        if stated is None and scheme is None and self.replication is None:  # The fit's zeros chose its scheme.
            scheme = self.plan.scheme
        if type(scheme) is not type(self.plan.scheme):
            raise ValueError("The new readings must be of the same kind as the fit's: see its `noise`.")
        plan = replace(self.plan, stated=stated, scheme=scheme)
        if not plan.repeated:
            return Prepared(replace(plan, labels=plan.names), rows, RowCounts.of(rows), self.zeros, None)
        if not self.plan.repeated:
            raise ValueError("This fit learned no noise from replicates: give the new readings' law.")
        if plan.repeated != self.plan.repeated:
            raise ValueError("The new readings must have replicates of the same quantities as the fit's, or of none.")
        return Prepared(plan, rows, RowCounts.of(rows), self.zeros, self.replication)

    @cached_property
    def complete(self) -> "Prepared":
        """Without the rows that lack any quantity, for a method that cannot use them."""
        if not self.row_counts.partial:
            return self
        rows = self.rows.map(partial(_complete, self.plan.occasions))
        row_counts = RowCounts.of(rows)
        row_counts.require_enough()
        return replace(self, kept=rows, row_counts=row_counts)

    def __getstate__(self) -> dict[str, Any]:
        held = self.kept is not None and self.kept.kind == "held"
        return {name: value for name, value in vars(self).items() if name != "complete"} | {
            "kept": self.kept if held else None
        }


def beside_replicates(plan: Plan, replication: Replication, block: Block) -> Block:
    """`measured` rows of several kinds of noise. The side "means" has the covariances of the replicates' means."""
    means, covariances = replication.normal_means(plan.replicates(block))
    values, repeated = np.array(block.values[:: plan.occasions]), list(plan.repeated)
    values[repeated] = means
    block = _measured(plan, replace(block, values=list(values)))
    block.sides["noise"][repeated] = np.diagonal(covariances).T
    return block.with_sides(means=np.broadcast_to(covariances, (*covariances.shape[:2], len(block))))


def _measured(plan: Plan, block: Block) -> Block:
    stated = plan.stated
    assert stated is not None
    transforms = [each if plan.original and j not in plan.repeated else None for j, each in enumerate(plan.transforms)]
    if not block.sides.get("partial", np.zeros(0)).any():
        return stated.measured(transforms, block)
    lacking = np.isnan(block.values)
    for j, column in enumerate(stated.columns):
        lacking[j] |= ~np.isfinite([block.sides[name] for name in column.bars] or [np.zeros(1)]).all(axis=0)
    sides = {
        name: np.where(np.isfinite(side), side, 0) for name, side in block.sides.items() if name[:3] in ("bar", "cov")
    }
    block = stated.measured(
        transforms, replace(block, values=list(np.where(lacking, 1, block.values))).with_sides(**sides)
    )
    noise, d = block.sides["noise"], len(lacking)
    noise[:d], noise[d : 2 * d] = np.where(lacking, 0, noise[:d]), noise[d : 2 * d] * ~lacking
    for covariance, (i, j) in zip(noise[2 * d :], stated.pairs):
        covariance[lacking[i] | lacking[j]] = 0
    return replace(block, values=list(np.where(lacking, np.nan, block.values)))


def _only(start: int, occasions: int, bars: Sequence[str], block: Block) -> Block:
    sides = {name: side for name, side in block.sides.items() if name in bars or name[:3] not in ("bar", "cov")}
    block = replace(block, values=block.values[start : start + occasions], sides=sides)
    if "partial" not in sides:
        return block
    own = np.array([sides[name] for name in bars]).reshape(len(bars), len(block))
    lacking = np.isnan(block.values).all(axis=0) | np.isnan(own).any(axis=0)
    return block.with_sides(partial=np.isinf(own).any(axis=0)).without(lacking, MISSING)


def _complete(occasions: int, block: Block) -> Block:
    if "partial" not in block.sides:
        return block
    lacking = np.isnan(block.values).reshape(-1, occasions, len(block)).all(axis=1).any(axis=0)
    block = block.without(lacking, MISSING)
    for name in [name for name in block.sides if name.startswith(("bar", "cov"))]:
        block = block.without(np.isinf(block.sides[name]), "with an infinite error bar")
        block = block.without(np.isnan(block.sides[name]), MISSING_BAR)
    return block.with_sides(partial=np.zeros(len(block), dtype=bool))


def _zeros(occasions: int, block: Block) -> Sums:
    """By quantity: the weight of the readings that are exactly 0, and that of all its readings."""
    weights = block.weights

    def weight(chosen: Array) -> Any:
        return np.count_nonzero(chosen) if weights is None else chosen @ weights

    zeros = [weight(x == 0) for x in block.values]
    if occasions == 1:
        return Sums((np.array(zeros), len(block) if weights is None else weights.sum()))
    present = [weight(~np.isnan(x)) for x in block.values]
    return Sums(np.reshape(counts, (-1, occasions)).sum(axis=1) for counts in (zeros, present))
