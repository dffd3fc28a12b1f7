"""Error bars that were worked out from their readings y, as g(y). They stand for a noise of sd g(x).

Such a column joins the mixture on the scale h = ∫ dy / g, where all its errors are of about one size: the logarithm for
a percentage, and the root for counts. They are only roughly normal there, so the column's own distribution is then
corrected by the exact likelihood.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import exprel, ndtr, ndtri

from deconv_lab._types import Array
from deconv_lab.data.histogram import lattice_step, quantiles
from deconv_lab.numerics.normal import hermite_rule

_LEAST = 1e-3  # As a share of the median bar: a bar that stands for one of 0.
_STEEPEST = 1 / 3  # Under a steeper g, errors often cross its zero, and their logarithm has no moments.


@dataclass(frozen=True, eq=False)
class FromReadings(ABC):
    """One such column, in standard units. `forward` is h."""

    knots: Array
    heights: Array  # Of g, which is linear between the knots and level beyond them.
    least: float

    @abstractmethod
    def forward(self, x: Array) -> Array: ...

    @abstractmethod
    def inverse(self, z: Array) -> Array: ...

    @abstractmethod
    def as_normal(self, y: Array, bars: Array) -> tuple[Array, Array]:
        """Readings on the scale h, and the sds of their errors there."""

    @abstractmethod
    def log_likelihood(self, y: Array, bars: Array, z: Array) -> Array:
        """For each reading (rows), of true values on the scale h (columns), up to a constant."""

    def _bar(self, x: Array) -> Array:
        return np.interp(x, self.knots, self.heights)

    def _excess(self, y: Array, bars: Array) -> Array:
        """Each bar, over what is usual for its reading."""
        return np.maximum(bars, self.least) / self._bar(y)


class Continuous(FromReadings):
    """A reading is normal about x. Near 0, the median, h has a slope of 1."""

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
        (mean, sd), excess = (np.interp(y, self.knots, each) for each in self._errors), self._excess(y, bars)
        return self.forward(y) - mean * excess * np.minimum(excess, 2), sd * excess

    def log_likelihood(self, y: Array, bars: Array, z: Array) -> Array:
        x = self.inverse(z)
        sds = self._bar(x)
        return -np.log(sds) - ((y[:, None] - x) / sds) ** 2 / (2 * self._excess(y, bars)[:, None] ** 2)


@dataclass(frozen=True, eq=False)
class Counts(FromReadings):
    """A reading is a Poisson count of steps from `zero`, and h is the root of its mean. Below 0, h stands for 0.

    A row whose bar is larger than is usual for its reading has had less exposure, in proportion to its variance.
    """

    zero: float
    step: float
    factor: float  # By which the user has multiplied the noise.
    plain: bool  # Whether all the rows have one exposure.

    def _counts(self, y: Array) -> Array:
        return np.maximum((y - self.zero) / self.step, 0)

    def _excess(self, y: Array, bars: Array) -> Array:
        """The bar of a zero says nothing of its exposure."""
        return np.where(self._counts(y) > 1e-9, super()._excess(y, bars), 1)

    def forward(self, x: Array) -> Array:
        return np.where(x < self.zero - 1e-9 * self.step, -np.inf, np.sqrt(self._counts(x)))

    def inverse(self, z: Array) -> Array:
        return self.zero + self.step * np.maximum(z, 0) ** 2

    def as_normal(self, y: Array, bars: Array) -> tuple[Array, Array]:
        """The likelihood of a count k is h²ᵏ exp(−h²): exactly a normal curve if k is 0, and otherwise nearly."""
        k, sizes = self._counts(y), self.factor * self._excess(y, bars)
        return np.sqrt(k + (k > 1e-9) * np.minimum(sizes**2, k) / 4), sizes * np.where(k > 1e-9, 0.5, 0.5**0.5)

    def log_likelihood(self, y: Array, bars: Array, z: Array) -> Array:
        means = np.maximum(z, 1e-10) ** 2
        return (self._counts(y)[:, None] * np.log(means) - means) / (self.factor * self._excess(y, bars)[:, None]) ** 2


def recognised(y: Array, bars: Array, zero: float, factor: float) -> FromReadings | None:
    """None unless the bars came from the readings. `zero` is the user's, and `factor` is already in the bars."""
    values, places = np.unique(y, return_inverse=True)
    own, follows, dispersed = bars / factor, _follows(y, bars), False
    if step := lattice_step(values, np.bincount(places), len(y)):
        counts = np.maximum(np.round((y - zero) / step), 0)
        dispersed = _mostly((np.abs((y - zero) / step - counts) < 0.01) & (own >= 0.9 * step * np.sqrt(counts)))
        # The bar of a count k may be from √k, through √(k + 1), to Gehrels's 1 + √(k + 0.75).
        if dispersed and _mostly(own < step * (1.1 + np.sqrt(counts + 1))):
            return Counts(values, *_heights(places, bars), zero, step, factor, plain=True)
    # A rate k / t with the bar √k / t shows its count. Counts that scatter more than Poisson's are treated likewise.
    some = (bars > 0) & (y > zero)
    counts = ((y - zero)[some] / own[some]) ** 2
    rates = _mostly(some | (bars == 0)) and _mostly(np.abs(counts - counts.round()) < 0.01) and np.ptp(counts) > 0.5
    if (rates and counts.min() > 0.5) or (dispersed and follows):
        step = float(np.mean(((y - zero)[some] / counts)[counts < 1.1 * counts.min()]))  # Taken for the zeros too.
        usual = factor * np.sqrt(step * np.maximum(y - zero, 0))
        return Counts(values, *_heights(places, usual), zero, step, factor, plain=False)
    if not follows:
        return None
    # Each knot is the mean of a run of readings. The runs shorten outwards, so that g follows even a lone far one.
    order, levels = np.argsort(y), ndtr(np.linspace(1, -1, int(2 * len(y) ** (1 / 3))) * ndtri(1.5 / len(y)))
    ends = np.r_[values[:1], quantiles(y[order], np.ones(len(y)), levels), values[-2:-1]]
    runs = np.unique(np.searchsorted(np.unique(ends), y), return_inverse=True)[1]
    return Continuous(np.bincount(runs, y) / np.bincount(runs), *_heights(runs, bars))


def _mostly(true: Array) -> bool:
    return bool(np.count_nonzero(true) > 0.99 * len(true))


def _heights(runs: Array, bars: Array) -> tuple[Array, float]:
    """The mean bar in each run of readings, and the least that a bar is taken to be."""
    least = _LEAST * float(np.median(bars[bars > 0]))
    return np.bincount(runs, np.maximum(bars, least)) / np.bincount(runs), least


def _follows(y: Array, bars: Array) -> bool:
    """Whether rows with neighbouring bars have readings much closer together than those bars allow."""
    order = np.argsort(bars, kind="stable")
    ratios = np.diff(y[order]) ** 2 / (2 * bars[order[1:]] ** 2 + 1e-300)
    return bool(np.minimum(ratios, 10).mean() < 0.5 - 3 / np.sqrt(len(y)))
