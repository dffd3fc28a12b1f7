"""Signals outside the suite: `HELD_OUT` for reported figures, `CALIBRATION` for choosing constants.

The two sets share no signal and no seed, with each other or with the suite. Names ending in `_2D` are their
two-column counterparts.
"""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import stats


class Signal:
    """A mixture of SciPy laws, given as (share, law) pairs, with its kind: smooth, skewed, sharp or multimodal."""

    def __init__(self, kind, *parts):
        self.kind = kind
        self.shares, self.laws = zip(*(part if isinstance(part, tuple) else (1.0, part) for part in parts))
        self.mean = sum(share * law.mean() for share, law in zip(self.shares, self.laws))
        self.sd = sum(s * (law.var() + (law.mean() - self.mean) ** 2) for s, law in zip(self.shares, self.laws)) ** 0.5

    def rvs(self, n, rng):
        sizes = rng.multinomial(n, self.shares)
        return rng.permutation(np.concatenate([law.rvs(k, random_state=rng) for k, law in zip(sizes, self.laws)]))

    def cdf(self, x):
        return sum(share * law.cdf(x) for share, law in zip(self.shares, self.laws))

    def pdf(self, x):
        return sum(share * law.pdf(x) for share, law in zip(self.shares, self.laws))

    @cached_property
    def truth(self):
        """Points that cover the signal, densest in its bulk, and the CDF there."""
        x = self.mean + self.sd * np.sinh(np.linspace(-4.8, 4.8, 4001))
        return x, self.cdf(x)

    def w1(self, cdf):
        """∫|cdf − F| / sd, the suite's error."""
        x, truth = self.truth
        return float(np.trapezoid(np.abs(cdf(x) - truth), x) / self.sd)


HELD_OUT = {
    "logistic": Signal("smooth", stats.logistic()),
    "shoulder": Signal("smooth", (0.7, stats.norm(0, 1)), (0.3, stats.norm(2, 0.8))),
    "lognormal": Signal("skewed", stats.lognorm(0.6)),
    "weibull": Signal("skewed", stats.weibull_min(1.5)),
    "gumbel": Signal("skewed", stats.gumbel_l()),
    "exponential": Signal("sharp", stats.expon()),
    "ramp": Signal("sharp", stats.beta(2, 1)),
    "stairs": Signal("sharp", (0.6, stats.uniform(0, 1)), (0.4, stats.uniform(1, 2))),
    "cut_normal": Signal("sharp", stats.truncnorm(-1, 1.5)),
    "trimodal": Signal(
        "multimodal", (0.3, stats.norm(-3, 0.6)), (0.45, stats.norm(0, 0.7)), (0.25, stats.norm(3, 0.5))
    ),
    "two_gammas": Signal("multimodal", (0.6, stats.gamma(4, scale=0.4)), (0.4, stats.gamma(6, loc=4, scale=0.35))),
    "minor_mode": Signal("multimodal", (0.85, stats.logistic(0, 0.5)), (0.15, stats.logistic(4, 0.3))),
}

CALIBRATION = {
    "near_normal": Signal("smooth", stats.t(30)),
    "t8": Signal("smooth", stats.t(8)),
    "dome": Signal("smooth", stats.beta(4, 4)),
    "peaked": Signal("smooth", stats.laplace()),
    "flat_top": Signal("smooth", stats.gennorm(4)),
    "wide_minority": Signal("smooth", (0.8, stats.norm(0, 1)), (0.2, stats.logistic(0.5, 1.2))),
    "delay": Signal("skewed", stats.exponnorm(2)),
    "skew_normal": Signal("skewed", stats.skewnorm(4)),
    "inverse_gauss": Signal("skewed", stats.invgauss(0.4)),
    "beta": Signal("skewed", stats.beta(5, 2)),
    "half_normal": Signal("sharp", stats.halfnorm()),
    "cut_exponential": Signal("sharp", stats.truncexpon(1.5)),
    "plateau": Signal("sharp", stats.trapezoid(0.1, 0.8)),
    "lomax": Signal("sharp", stats.lomax(9)),
    "bump_on_slope": Signal("multimodal", (0.7, stats.gamma(1.5)), (0.3, stats.norm(4.5, 0.6))),
    "two_skews": Signal("multimodal", (0.5, stats.gumbel_r(0, 0.6)), (0.5, stats.skewnorm(3, 3.5, 1.3))),
    "uneven_pair": Signal("multimodal", (0.65, stats.norm(0, 1)), (0.35, stats.norm(3.5, 0.6))),
    "two_betas": Signal("multimodal", (0.45, stats.beta(3, 4)), (0.55, stats.beta(3, 3, loc=1.2))),
    "two_ts": Signal("multimodal", (0.3, stats.t(7, -2, 0.6)), (0.7, stats.t(7, 1.5, 0.8))),
    "three_peaks": Signal(
        "multimodal", (0.5, stats.norm(0, 0.5)), (0.3, stats.norm(2.5, 0.6)), (0.2, stats.norm(6, 1))
    ),
}


def generator(*key):
    """A random generator that depends on the key alone."""
    return np.random.default_rng(zlib.crc32(repr(key).encode()))


def errors(noise, sd, shape, rng):
    """Errors of the given sd: `noise` is "laplace" or "gaussian"."""
    return rng.laplace(0, sd / 2**0.5, shape) if noise == "laplace" else rng.normal(0, sd, shape)


def sample(name, noise, ratio, n, rep):
    """Return (x, y) for a signal of any set here, with noise of `ratio` times its sd."""
    signal, rng = (HELD_OUT | CALIBRATION | HELD_OUT_2D | CALIBRATION_2D)[name], generator(name, noise, ratio, n, rep)
    x = signal.rvs(n, rng)
    return x, x + errors(noise, ratio * signal.sd, x.shape, rng)


@dataclass
class Plane:
    """A two-column signal, of kind "mixture" (of normal laws) or "other". A million draws stand for its CDF."""

    kind: str
    rvs: Callable

    @cached_property
    def _draws(self):
        return self.rvs(10**6, np.random.default_rng(0))

    @cached_property
    def sd(self):
        return self._draws.std(axis=0)

    @cached_property
    def axes(self):
        """A 60 × 60 grid over the box that holds all but 0.1% at each end of each column."""
        return [np.linspace(*np.quantile(column, [0.001, 0.999]), 60) for column in self._draws.T]

    def ecdf(self, points):
        """The empirical CDF of `points` on the grid."""
        counts = np.histogram2d(*points.T, [np.r_[-np.inf, axis] for axis in self.axes])[0]
        return counts.cumsum(axis=0).cumsum(axis=1) / len(points)

    @cached_property
    def truth(self):
        return self.ecdf(self._draws)

    def error(self, cdf):
        """The mean of |cdf − F| over the grid, for a table of values there."""
        return float(np.abs(cdf - self.truth).mean())


def _normals(*parts):
    """A mixture of (share, mean, sds, correlation) normal laws."""

    def rvs(n, rng):
        sizes = rng.multinomial(n, [part[0] for part in parts])
        draws = [
            rng.multivariate_normal(mean, np.outer(sd, sd) * [[1, r], [r, 1]], k)
            for k, (_, mean, sd, r) in zip(sizes, parts)
        ]
        return rng.permutation(np.concatenate(draws))

    return Plane("mixture", rvs)


def _copula(correlation, first, second):
    """Two SciPy laws joined by a normal copula."""

    def rvs(n, rng):
        u = stats.norm.cdf(rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], n))
        return np.c_[first.ppf(u[:, 0]), second.ppf(u[:, 1])]

    return Plane("other", rvs)


def _arc(turn, width):
    def rvs(n, rng):
        angle, radius = rng.uniform(0, 2 * np.pi * turn, n), rng.normal(1, width, n)
        return np.c_[radius * np.cos(angle), radius * np.sin(angle)]

    return Plane("other", rvs)


def _curve(shape, width):
    def rvs(n, rng):
        x = rng.standard_normal(n)
        return np.c_[x, shape(x) + rng.normal(0, width, n)]

    return Plane("other", rvs)


HELD_OUT_2D = {
    "one_normal": _normals((1, (0, 0), (1, 2), 0.6)),
    "two_normals": _normals((0.5, (-2, 0), (1, 1), 0), (0.5, (2, 0), (1, 1), 0)),
    "three_normals": _normals(
        (0.4, (0, 0), (1, 0.6), 0.5), (0.35, (3, 2), (0.7, 1), -0.4), (0.25, (-1, 3), (0.6, 0.6), 0)
    ),
    "banana": _curve(lambda x: 0.5 * x**2, 0.5),
    "ring": _arc(1, 0.15),
    "square": _copula(0, stats.uniform(), stats.uniform()),
    "skewed_pair": _copula(0.6, stats.gamma(2), stats.lognorm(0.5)),
    "student": Plane("other", lambda n, rng: stats.multivariate_t(shape=[[1, 0.5], [0.5, 1]], df=5).rvs(n, rng)),
}

CALIBRATION_2D = {
    "tilted_pair": _normals((0.6, (0, 0), (1, 1), 0.5), (0.4, (3, -1.5), (0.8, 0.6), 0)),
    "cross": _normals((0.5, (0, 0), (1, 1), 0.8), (0.5, (0.5, 0), (1, 1), -0.7)),
    "wave": _curve(lambda x: np.sin(1.5 * x), 0.4),
    "horseshoe": _arc(0.6, 0.2),
    "wedge": Plane("other", lambda n, rng: rng.dirichlet([1, 1.5, 1], n)[:, :2]),
    "mixed_margins": _copula(-0.4, stats.halfnorm(), stats.logistic()),
}
