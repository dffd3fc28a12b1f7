"""The share that a fit reports first: on one side of a threshold, which may differ by group or by row."""

from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from deconv_lab._types import Array
from deconv_lab.data.progress import progress
from deconv_lab.data.rows import Block, Sums
from deconv_lab.limits import JOINT_COLUMNS
from deconv_lab.results.intervals import Interval
from deconv_lab.results.wording import figure, percent, share_with_interval

if TYPE_CHECKING:
    from deconv_lab.results.fit import Fit

LEVEL = 0.95
_COLUMNS = 3  # That the headline gives, where it takes them one by one.


class Share(NamedTuple):
    estimate: float
    raw: float
    draws: Array | None

    def __str__(self) -> str:
        if self.draws is None:
            return percent(self.estimate)
        return share_with_interval(*Interval.of(self.estimate, self.draws, LEVEL))


def beyond(fit: "Fit", point: Array, *, intervals: bool = True, either: bool = False) -> Share:
    """The share on the fit's side of a point: in all columns, or in `either`."""
    far = np.full(fit.dimension, np.inf)
    lower, upper = (point, far) if (fit.side == "above") != either else (-far, point)
    values: list[Any] = [float(each.prob(lower[None], upper[None])[0]) for each in (fit.distribution, fit.observed)]
    values.append(fit._shares(lower, upper, None)[:, 0] if intervals else None)
    return Share(*(1 - each if either and each is not None else each for each in values))


def reported(fit: "Fit", *, intervals: bool = True, either: bool = False) -> Share:
    """`beyond` the fit's own threshold."""
    if fit.threshold_varies == "row":
        return _by_row(fit, intervals)
    if fit.threshold_varies is None:
        return beyond(fit, fit.threshold, intervals=intervals, either=either)
    groups = list(fit.groups.values())
    shares = [
        beyond(group, group.threshold, intervals=intervals, either=either)
        for group in progress(groups, "Drawing intervals", "group")
    ]
    weights = np.array([group.pieces[0][0].row_counts.weight for group in groups])
    estimate, raw = np.average([share[:2] for share in shares], axis=0, weights=weights)
    if not intervals:
        return Share(estimate, raw, None)
    draws, sizes = np.array([share.draws for share in shares]).T, [group.n for group in groups]
    # The groups' sizes are in doubt too.
    drawn = weights * np.random.default_rng(0).gamma(sizes, size=draws.shape) / sizes
    return Share(estimate, raw, np.average(draws, axis=1, weights=drawn))


def _by_row(fit: "Fit", intervals: bool) -> Share:
    if fit.dimension > 1:
        raise ValueError("A threshold for each row needs one column at a time: use independent=True.")
    (population,), (piece, j) = fit._populations, fit._places[0]
    cuts = fit._job.per_row("threshold")[fit._columns[0]]
    if (gaps := ~np.isfinite(cuts[population.adjusted.places])).any():
        raise ValueError(f"threshold is missing at position {population.adjusted.places[gaps.argmax()]}.")
    below, weight = piece.sample.prepared.as_read.sum(partial(_below, j, cuts))
    estimate, draws = population.below(cuts, intervals=intervals)
    if fit.side == "below":
        return Share(estimate, below / weight, draws)
    return Share(1 - estimate, 1 - below / weight, None if draws is None else 1 - draws)


def _below(j: int, cuts: Array, block: Block) -> Sums:
    values = block.values[j]
    return Sums((block.masses @ (values <= cuts[block.places]), block.masses @ ~np.isnan(values)))


def limit(fit: "Fit") -> str:
    """A one-column fit's threshold in words."""
    return "their own threshold" if fit.threshold_varies else figure(float(fit.threshold[0]))


def headline(fit: "Fit", threshold: ArrayLike | None = None, intervals: bool = True) -> str:
    point = fit.threshold if threshold is None else np.broadcast_to(np.asarray(threshold, dtype=float), fit.dimension)
    if fit.parts or fit.dimension > JOINT_COLUMNS:  # Hardly any row lies beyond so many thresholds at once.
        shown = [(fit.marginal(j), None if threshold is None else value) for j, value in enumerate(point[:_COLUMNS])]
        more = f" The table has all {fit.dimension:,}." * (fit.dimension > _COLUMNS)
        return " ".join(f"{part.names[0]}: {headline(part, value, intervals)}" for part, value in shown) + more

    def share(either: bool) -> Share:
        if threshold is None:
            return reported(fit, intervals=intervals, either=either)
        return beyond(fit, point, intervals=intervals, either=either)

    values = [f"{figure(value)} {unit}".strip() for value, unit in zip(point, fit.units)]
    where = values[0] if fit.dimension == 1 else " and ".join(f"{v} in {name}" for v, name in zip(values, fit.names))
    if threshold is None and fit.threshold_varies:
        where = "their own threshold" + " in every column" * (fit.dimension > 1)
    every = share(either=False)
    text = f"{every} lie {fit.side} {where}; the raw data say {percent(every.raw)}."
    if fit.dimension > 1:
        some = share(either=True)
        text += f" In at least one column, {some} do; the raw data say {percent(some.raw)}."
    return text
