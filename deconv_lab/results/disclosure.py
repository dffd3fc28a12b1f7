"""Statistical disclosure control: which figures can be shared without giving a single reading away.

All is judged from the readings on the scale on which figures are printed, whatever scale they were fitted on.
"""

import math
from typing import TYPE_CHECKING

import numpy as np

from deconv_lab._types import Array
from deconv_lab.results.wording import multiple_of, round_step

if TYPE_CHECKING:
    from deconv_lab.results.fit import Fit

FEWEST = 5  # Readings behind any figure that is shared.
NOISE_SHARE = "% of the variance"  # Marks a text that gives the noise's share, and so the readings' variance.


def fences(fit: "Fit") -> tuple[float, float]:
    """The values beyond which a reading of a one-column fit stands alone.

    They lie outside the fifth reading from each end by the distance between those two, or by Tukey's three
    interquartile ranges if that is more.
    """
    tail = min((FEWEST - 0.5) / fit.n, 0.25)
    low, first, third, high = fit.observed.ppf([tail, 0.25, 0.75, 1 - tail])
    reach = max(high - low, 3 * (third - first))
    return float(low - reach), float(high + reach)


def has_lone_reading(fit: "Fit") -> bool:
    """Whether a reading lies beyond the fences, from where it sways the mean and sd enough to be worked out."""
    below, within = fit.observed.cdf(fences(fit))
    return bool((below + 1 - within) * fit.n > 1e-4)  # Not 1: a row's weight may be small.


def limits(fit: "Fit") -> tuple[float, float]:
    """A one-column fit's `limits`, drawn in to round values at the fences: with few rows they reach a lone reading."""
    (low, high), (least, most) = fit.limits[0].tolist(), fences(fit)
    if not least < most:
        return low, high
    step = round_step((most - least) / 35)
    return max(low, multiple_of(step, math.floor(least / step))), min(high, multiple_of(step, math.ceil(most / step)))


def percentiles(fit: "Fit", q: Array) -> Array:
    """The readings' percentiles, each the mean of the five nearest; NaN where fewer than five lie beyond."""
    ranks = np.arange(FEWEST) - (FEWEST - 1) / 2
    means = fit.observed.ppf(np.clip(q[:, None] + ranks / fit.n, 0, 1)).mean(axis=1)
    return np.where(np.minimum(q, 1 - q) * fit.n < FEWEST - 1e-9, np.nan, means)
