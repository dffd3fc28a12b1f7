"""Error bars that were worked out from their readings y, as g(y). They stand for a noise of sd g(x).

Such a column joins the mixture on the scale h = ∫ dy / g, where all its errors are of about one size: the logarithm for
a percentage, and the root for counts. They are only roughly normal there, so the mixture gives such a column's
dependence on the others, and a fit of it alone gives its own distribution.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import exprel, ndtr, ndtri, softmax

from deconv_lab._types import Array
from deconv_lab.data.histogram import quantiles
from deconv_lab.measurement.barred_counts import Dispersed
from deconv_lab.measurement.root_bars import RootBars, follow
from deconv_lab.methods.mixture.observations import Observations
from deconv_lab.numerics.normal import hermite_rule

_LEAST = 1e-3  # As a share of the median bar: a bar that stands for one of 0.
_STEEPEST = 1 / 3  # Under a steeper g, errors often cross its zero, and their logarithm has no moments.
_ROOTS = (np.arange(40) + 0.5) * 0.15  # Roots of means, over which a Poisson count's likelihood is summed.
# The most that normal curves in the place of counts' likelihoods let further components gain, where one is the truth:
# for each cell, and for each 0. `benchmarks/many_columns.py slack` measures them.
_SLACK, _SLACK_OF_ZERO = 0.02, 0.13


@dataclass(frozen=True, eq=False)
class Continuous:
    """A reading is normal about x, in standard units. `forward` is h, which has a slope of 1 near the median, 0."""

    knots: Array
    heights: Array  # Of g, which is linear between the knots and level beyond them.
    least: float  # That a bar is taken to be.

    @classmethod
    def of(cls, y: Array, bars: Array) -> "Continuous | None":
        """None unless the bars came from the readings."""
        if not follow(y, bars):
            return None
        # Each knot is the mean of a run of readings. The runs shorten outwards, so that g follows even a lone far one.
        values, levels = np.unique(y), ndtr(np.linspace(1, -1, int(2 * len(y) ** (1 / 3))) * ndtri(1.5 / len(y)))
        ends = np.r_[values[:1], quantiles(np.sort(y), np.ones(len(y)), levels), values[-2:-1]]
        runs = np.unique(np.searchsorted(np.unique(ends), y), return_inverse=True)[1]
        least, sizes = _LEAST * float(np.median(bars[bars > 0])), np.bincount(runs)
        return cls(np.bincount(runs, y) / sizes, np.bincount(runs, np.maximum(bars, least)) / sizes, least)

    def _bar(self, x: Array) -> Array:
        return np.interp(x, self.knots, self.heights)

    @cached_property
    def _pieces(self) -> tuple[Array, Array, Array, Array]:
        """For each straight piece of g, the two outer ones too: its anchor, and g, g′ and ∫ dy / g there."""
        gaps, g = np.diff(self.knots), self.heights
        levels = np.r_[0, 0, np.cumsum(gaps / g[:-1] / exprel(np.diff(np.log(g))))]
        slopes = np.r_[0, np.diff(g) / gaps, 0]
        return np.r_[self.knots[0], self.knots], np.r_[g[0], g], slopes, levels - np.interp(0, self.knots, levels[1:])

    def forward(self, x: Array) -> Array:
        anchor, g, _, level = (each[np.searchsorted(self.knots, x)] for each in self._pieces)
        return (level + (x - anchor) / g / exprel(np.log(self._bar(x) / g))) * self._bar(np.zeros(()))

    def inverse(self, z: Array) -> Array:
        z = z / self._bar(np.zeros(()))
        anchor, g, slope, level = (each[np.searchsorted(self._pieces[3][1:], z)] for each in self._pieces)
        return anchor + g * (z - level) * exprel(slope * np.nan_to_num(z - level))

    @cached_property
    def _errors(self) -> tuple[Array, Array]:
        """The mean and the sd of h(y) − h(x) at each knot. Where g has the slope c, it is about log(1 + c ε) / c."""
        ends = np.clip(self.knots + np.outer([-1, 1], self.heights), *self.knots[[0, -1]])
        slopes = np.clip(np.diff(self._bar(ends), axis=0) / np.diff(ends, axis=0), -_STEEPEST, _STEEPEST)
        nodes, rule = hermite_rule(5)
        errors = nodes[:, None] / exprel(np.log1p(slopes * nodes[:, None]))
        terms = rule.T @ errors * self._bar(np.zeros(()))
        return terms[0], np.linalg.norm(terms[1:], axis=0)

    def as_normal(self, y: Array, bars: Array) -> tuple[Array, Array]:
        """Readings on the scale h, and the sds of their errors there."""
        mean, sd = (np.interp(y, self.knots, each) for each in self._errors)
        excess = np.maximum(bars, self.least) / self._bar(y)  # Over what is usual for the reading.
        return self.forward(y) - mean * excess * np.minimum(excess, 2), sd * excess

    def variances(self, y: Array, bars: Array) -> Array:
        """Unbiased estimates of the errors' variances. Where g² is convex, the mean of g(y)² is above g(x)²."""
        around = self._bar(self.knots + np.outer([-1, 1], self.heights))
        return bars**2 / np.median(np.mean((around / self.heights) ** 2, axis=0))


@dataclass(frozen=True, eq=False)
class Counts:
    """A reading is a count over an exposure, and h is the root of its mean in a typical one. An h below 0 is 0."""

    bars: RootBars
    centre: float  # A standard value x is centre + scale × x in the user's units.
    scale: float
    factor: float  # By which the user has multiplied the noise.

    def _rates(self, x: Array) -> Array:
        rates = (self.centre + self.scale * x) / self.bars.unit
        return np.where(np.abs(rates) < 1e-9, 0, rates)

    def forward(self, x: Array) -> Array:
        rates = self._rates(x)
        return np.where(rates < 0, -np.inf, np.sqrt(np.maximum(rates, 0)))

    def inverse(self, z: Array) -> Array:
        return (self.bars.unit * np.maximum(z, 0) ** 2 - self.centre) / self.scale

    def slack(self, rows: Observations) -> float:
        """The log likelihood in a row that more components could gain by following the steps of small counts."""
        zeros, read = rows.read[0] & (self._rates(rows.values[0]) <= 0), rows.read[0]
        return float(min(_SLACK_OF_ZERO * rows.weights @ zeros, _SLACK * rows.weights @ read) / rows.weights.sum())

    def _exposures(self, y: Array, bars: Array) -> tuple[Array, Array]:
        """The rates, and the exposures as multiples of the typical one. That is taken for any that a 0 hides."""
        rates, unit = np.maximum(self._rates(y), 0), self.bars.unit
        return rates, np.nan_to_num(self.bars.exposures(rates * unit, bars * self.scale / self.factor) * unit, nan=1)

    def variances(self, y: Array, bars: Array) -> Array:
        rates, exposures = self._exposures(y, bars)
        return self.bars.dispersion * rates / exposures * (self.factor * self.bars.unit / self.scale) ** 2

    def as_normal(self, y: Array, bars: Array) -> tuple[Array, Array]:
        """The centre and the width of each reading's likelihood in h. That of a 0 is half of a normal curve."""
        rates, exposures = self._exposures(y, bars)
        counts, places = np.unique(np.rint(rates * exposures), return_inverse=True)
        law = Dispersed(self.bars.dispersion * self.factor**2)
        lows = np.maximum(np.sqrt(counts) - 3 * np.sqrt(law.dispersion), 0)[:, None]
        roots = lows + np.sqrt(law.dispersion) * _ROOTS
        shares = softmax(law.log_chance(counts[:, None], roots**2), axis=1)
        centres = np.sum(shares * roots, axis=1) * (counts > 0)
        widths = np.sqrt(np.sum(shares * (roots - centres[:, None]) ** 2, axis=1))
        return centres[places] / np.sqrt(exposures), widths[places] / np.sqrt(exposures)


FromReadings = Continuous | Counts
