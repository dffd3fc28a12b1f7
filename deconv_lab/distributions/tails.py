"""Draws whose heavy tails go on past the last reading.

A fit ends where the readings do. Under a heavy tail, much of the variance lies in values too rare for the sample to
hold one, so draws that end there too are far too sure of the sd.
"""

import numpy as np

from deconv_lab._types import Array
from deconv_lab.distributions.draws import Draws
from deconv_lab.distributions.gridded import LinearBSplines

_LAST, _WIDEST = 3.0, 0.03  # The tail that is carried on holds so many rows, and at most this share.
_HEAVIEST = 1 / 3  # The largest tail index: it weighs the coverage of sds against the width of their intervals.
_STEPS = 1.4 ** np.arange(1, 11) - 1  # Further knots, in lengths of the fit's own tail.


def carried_on(draws: Draws, n: float, bounds: tuple[float, float]) -> Draws:
    """Draws of one column from `n` rows, in which no tail is thinner than its generalised Pareto continuation."""
    last = min(_LAST / n, _WIDEST)
    ratio = np.sqrt(min(_LAST / np.sqrt(n), 10 * _WIDEST) / last)
    shares = last * ratio ** np.arange(2, -1, -1)
    upper, lower = np.split(draws.ppf(np.r_[0.5, 1 - shares, 0.5, shares]).T, 2)
    for bound, quantiles in (bounds[1], upper), (-bounds[0], -lower):
        draws = _upper(draws, bound, last, ratio, quantiles)
        draws = Draws((-draws.knots[0][::-1],), draws.masses[:, ::-1])
    return draws


def _upper(draws: Draws, bound: float, last: float, ratio: float, quantiles: Array) -> Draws:
    """Each draw's index is Pickands's, from `quantiles` above its median that leave shares a `ratio` apart."""
    (knots,), (median, low, middle, high) = draws.knots, quantiles
    heavy = np.flatnonzero((high - middle > 1.01 * (middle - low)) & (middle > low))
    if not len(heavy) or knots[-1] >= bound:
        return draws
    start, gap = high[heavy, None], (high - middle)[heavy, None]
    index = np.minimum(np.log(gap / (middle - low)[heavy, None]) / np.log(ratio), _HEAVIEST)
    further = np.unique(np.minimum(knots[-1] + (knots[-1] - median.mean()) * np.r_[1e-4, _STEPS], bound))
    knots, masses = np.r_[knots, further], np.pad(draws.masses, [(0, 0), (0, len(further))])
    edges = knots[0] + np.cumsum(LinearBSplines(knots).areas)[:-1]
    first = int(np.searchsorted(edges, start.min()))
    beyond = masses[heavy, :first:-1].cumsum(axis=1)[:, ::-1]
    excess = (edges[first:] - start) / gap * (1 - ratio**-index)
    thicker = np.maximum(beyond, last * (1 + np.maximum(excess, 0)) ** (-1 / index) * (excess > 0))
    thicker = np.maximum.accumulate(thicker[:, ::-1], axis=1)[:, ::-1]
    masses[heavy, first + 1 :] = -np.diff(thicker, append=0)
    masses[heavy] /= masses[heavy].sum(axis=1, keepdims=True)
    return Draws((knots,), masses)
