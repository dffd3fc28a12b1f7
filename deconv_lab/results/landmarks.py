"""The part of a fit that picks round values for a reader: the range worth drawing, and the threshold."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from deconv_lab._types import Array
from deconv_lab.distributions.gridded import Distribution
from deconv_lab.results.assembled import Assembled
from deconv_lab.results.wording import multiple_of, round_step

if TYPE_CHECKING:
    pass


class Landmarks(Assembled):
    def _bulk(self, k: int) -> tuple[Distribution, Distribution, float, float]:
        """Of one column: the raw data; the fit without its strays; and their shares below and above that."""
        piece, j = self._places[k]
        far, knots = piece.outliers, piece.estimate.distribution.knots[j]
        return (
            piece.distribution.marginal([j])
            if piece.sample.prepared.plan.only(j).lumpy
            else piece.sample.observed([j]),
            piece.whole(piece.estimate.distribution, outliers=False).marginal([j]),
            far.masses @ (far.points[:, j] < knots[0]),
            far.masses @ (far.points[:, j] > knots[-1]),
        )

    @cached_property
    def _landmarks(self) -> Array:
        """Quantiles of each column's bulk: near its ends, and at the outer fifths and the quartiles."""
        tail, marks = min(max(0.003, 2 / self.n), 0.1), []
        for k in range(self.dimension):
            raw, _, below, above = self._bulk(k)
            q = below + (1 - below - above) * np.array([tail, 0.2, 0.8, 0.25, 0.75, 1 - tail, 0.05, 0.95])
            piece, j = self._places[k]
            plan = piece.sample.prepared.plan.only(j)
            if plan.scheme is not None and plan.scheme.additive:  # A fifth of those above a detection limit.
                q[1] += 0.8 * raw.cdf(raw.knots[0][0])
            *values, low, high = raw.ppf(q)
            if plan.lumpy:  # Leave room for most of the raw data too.
                ends = self.observed.marginal([k]).ppf([0.04, 0.96])
                values[0], values[-1] = min(values[0], ends[0]), max(values[-1], ends[1])
            marks.append(np.clip(values, low - 8 * (high - low), high + 8 * (high - low)) if high > low else values)
        return np.array(marks)

    @cached_property
    def limits(self) -> Array:
        """The (d, 2) range worth drawing. Its ends are round, so they do not show the least or greatest reading."""
        limits = []
        for k, (low, *_, high) in enumerate(self._landmarks):
            bulk = self._bulk(k)[1]
            low, high = min(low, bulk.ppf(0.05)), max(high, bulk.ppf(0.95))
            margin = 0.03 * (high - low)
            step = round_step((high - low) / 35)
            start = 0 if 0 <= low < margin and not self.steps.any() else math.floor((low - margin) / step)
            limits.append((multiple_of(step, start), multiple_of(step, math.ceil((high + margin) / step))))
        return _read_only(limits)

    @cached_property
    def threshold(self) -> Array:
        """The value in each column whose share is reported: as given, or a round one that about a fifth lie beyond."""
        given: Sequence[Any] = self._given_threshold
        if None not in given:
            return _read_only(given)
        return _read_only([usual if own is None else own for own, usual in zip(given, self._usual_threshold)])

    @property
    def _given_threshold(self) -> Sequence[float | None]:
        options = self._job.options
        return [options.thresholds.get(self.group, options.threshold)[j] for j in self._columns]

    @property
    def _usual_threshold(self) -> Sequence[float] | Array:
        if self._whole is not None:
            return self._whole.threshold
        values = []
        for low, *fifths, first, third, high in self._landmarks:
            step = round_step(max(third - first, (high - low) / 40) / 6)
            fifth = fifths[self.side == "above"]
            step = round_step(fifth / 2) if 0 <= low < fifth < step / 2 else step  # Nothing lies below 0.
            values.append(multiple_of(step, round(fifth / step)))
        return values

    @property
    def threshold_varies(self) -> str | None:
        """Which has its own threshold, if any: each "group" or "row". `threshold` is then only a mark on charts."""
        if self._job.by_row:
            return "row"
        return "group" if self._job.options.thresholds and self._job.group is None else None

    @property
    def side(self) -> str:
        """Of the threshold, whose share is reported: "below" or "above"."""
        return str(self.options.get("side", "below"))


def _read_only(values: ArrayLike) -> Array:
    array = np.array(values)
    array.flags.writeable = False
    return array
