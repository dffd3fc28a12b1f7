"""The characteristic function of X, estimated by dividing the noise out of the sample's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from deconv_lab._types import Array
from deconv_lab.measurement.laws.algebra import marginal
from deconv_lab.methods.binned.sample import BinnedData
from deconv_lab.numerics.fourier import transform
from deconv_lab.numerics.grid import mesh

FAINTEST = 1e-16  # |φ_ε|² below this cannot be divided by.
_IMPOSSIBLE = 1.2  # A |φ̂| that is clearly too large.
# The prior of the random effects, set by benchmarks/pooling.py: multiples of |φ_X|², of the heterogeneity and of the
# misfit. The second is large because neighbouring classes differ alike, which independent effects leave out.
POOLING = (3.0, 10.0, 0.1)


@dataclass(frozen=True, eq=False)
class Spectrum:
    """φ̂ = Σ gain × (an error class's Fourier sum), on a product of frequencies.

    With one class the gain is 1/φ_ε. With several, φ̂ is the best linear predictor of their mean φ_X when each class's
    own is a random effect. With no heterogeneity that is the pooling of Delaigle and Meister, "Density estimation with
    heteroscedastic error". With much, each class is divided by its own φ_ε, as far as its rows bear that.
    """

    sample: BinnedData
    frequencies: Sequence[Array]

    @cached_property
    def noises(self) -> Array:
        """Each class's φ_ε."""
        t, ones = mesh(self.frequencies), np.ones([len(f) for f in self.frequencies])
        return np.array([noise.characteristic(*t) * ones for noise in self.sample.noises])

    @cached_property
    def strength(self) -> Array:
        """The mean of |φ_ε|² over the rows."""
        return _weighted(self.sample.shares, _square(self.noises))

    @cached_property
    def gains(self) -> Array:
        sample, t = self.sample, mesh(self.frequencies)
        if not any(sample.heterogeneity):
            return self.noises.conj() / np.maximum(self.strength, FAINTEST)
        size, rate, doubt = POOLING
        power, shares = _square(self.noises), sample.shares.reshape(-1, *[1] * len(t))
        decay = np.minimum(rate * sum(d * u**2 for d, u in zip(sample.heterogeneity, t)), 200)
        # The prior variance of a class's φ_X, and the part τ² that is the class's own.
        total = size / (1 + sum((width * u) ** 2 for width, u in zip(sample.cores, t)))
        between = -total * np.expm1(-decay)
        errors = 1 / (sample.n * shares) + doubt * sample.misfit * (1 - power) ** 2
        weights = 1 / (between * power + errors)
        borrowed = 1 - between * (shares * weights * power).sum(axis=0)
        common = borrowed / np.maximum((weights * power).sum(axis=0) + np.expm1(decay) / total, FAINTEST)
        return np.asarray(self.noises.conj() * weights * (between + common / shares))

    @cached_property
    def sums(self) -> Array:
        return transform(self.sample.masses, self.sample.axes, self.frequencies)

    @cached_property
    def values(self) -> Array:
        return self.divided(self.sums)

    def divided(self, sums: Array) -> Array:
        """Apply the gains to Fourier sums of shape (..., classes, *frequencies)."""
        return np.asarray((self.gains * sums).sum(axis=-self.gains.ndim))

    @cached_property
    def variance(self) -> Array:
        """The sampling variance of `values`, with that of a noise sample's characteristic function."""
        sample = self.sample
        squares, gains = sample.squares.reshape(len(self.gains), -1).sum(axis=1), _square(self.gains)
        # Where a few precise rows carry φ̂, its size is their sampling error, and no sign that X is constant.
        bound = _weighted(squares, gains)
        power = np.maximum(_square(self.values) - 2 * bound, 0)
        variance = np.maximum(bound - power * _weighted(squares, gains * _square(self.noises)), 0)
        variance[self.strength < FAINTEST] = 1 / FAINTEST
        errors = min(noise.sample_size for noise in sample.noises)
        if errors < math.inf:
            variance += (
                np.minimum(power, 1) * np.maximum(1 - self.strength, 0) * _weighted(sample.shares, gains) / errors
            )
        return variance

    def credible_reach(self, j: int, count: int) -> float:
        """The highest frequency worth using on an axis whose first `count` rise from 0, as the other axes' do.

        No characteristic function exceeds 1. Where the estimate does, it is sampling error, or else the readings have
        detail that the noise would have wiped out, such as heaps on round numbers, and a bandwidth rule would chase it.
        """
        line = tuple(slice(count) if k == j else 0 for k in range(len(self.frequencies)))
        t, size, strength = self.frequencies[j][:count], np.abs(self.values[line]), self.strength[line]
        reach = t[size > _IMPOSSIBLE].min(initial=np.inf)
        if (wrong := size > 1.05 + 5 / np.sqrt(self.sample.n * np.maximum(strength, 1e-300))).any():
            reach = min(reach, t[np.argmin(size[: np.argmax(wrong)])])  # Beyond chance: go back to the trough before.
        return float(max(reach, 1))

    def responses(self, fluctuations: Array) -> Array:
        """The first-order change in `values` for each of a batch of changes to the sample's masses."""
        change = self.divided(transform(fluctuations, self.sample.axes, self.frequencies))
        if len(self.gains) > 1:  # The classes' shares are in the denominator too.
            shares = fluctuations.reshape(*fluctuations.shape[:2], -1).sum(axis=2)
            change -= np.tensordot(shares, self.gains * self.noises, 1) * self.values
        return change


def first_zeros(sample: BinnedData, reach: Array) -> Array:
    """On each axis, where the noise's characteristic function first falls to a zero; inf if not below `reach`."""
    zeros = np.full(sample.dimension, np.inf)
    for j, top in enumerate(reach if any(noise.may_vanish for noise in sample.noises) else ()):
        t = np.linspace(0, top, 4096)
        size = np.sqrt(sum(s * _square(marginal(e, j).characteristic(t)) for s, e in zip(sample.shares, sample.noises)))
        later = np.maximum.accumulate(size[::-1])[::-1]
        zeros[j] = t[(size < 0.05 * later) & (later > 1e-4)].min(initial=np.inf)
    return zeros


def refuse_zeros(sample: BinnedData, reach: Array) -> None:
    if np.isfinite(first_zeros(sample, reach)).any():
        raise ValueError(
            "The noise's characteristic function has zeros in the band of frequencies in use, and this method "
            'divides by it. Use method="likelihood", which does not, or give a larger bandwidth.'
        )


def _square(values: Array) -> Array:
    return values.real**2 + values.imag**2 if values.dtype.kind == "c" else values**2


def _weighted(weights: Array, classes: Array) -> Array:
    return np.asarray((weights @ classes.reshape(len(weights), -1)).reshape(classes.shape[1:]))
