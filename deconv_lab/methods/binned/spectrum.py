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


@dataclass(frozen=True, eq=False)
class Spectrum:
    """φ̂ = Σ gain × (a layer's Fourier sum), on a product of frequencies.

    With one layer the gain is 1/φ_ε. Layers that share X's distribution are pooled as in Delaigle and Meister,
    "Density estimation with heteroscedastic error". Entangled layers are each divided by their own φ_ε, as far as that
    is not lost in sampling error, and added.
    """

    sample: BinnedData
    frequencies: Sequence[Array]

    @cached_property
    def noises(self) -> Array:
        """Each layer's φ_ε."""
        t, shape = mesh(self.frequencies), [len(f) for f in self.frequencies]
        return np.stack([np.broadcast_to(noise.characteristic(*t), shape) for noise in self.sample.noises])

    @cached_property
    def strength(self) -> Array:
        """The mean of |φ_ε|² over the rows."""
        return _weighted(self.sample.shares, _square(self.noises))

    @cached_property
    def gains(self) -> Array:
        if not self.sample.entangled:
            return self.noises.conj() / np.maximum(self.strength, FAINTEST)
        power = _square(self.noises)
        return self.noises.conj() * power / (power**2 + 1 / self.sample.n)

    @cached_property
    def sums(self) -> Array:
        return transform(self.sample.masses, self.sample.axes, self.frequencies)

    @cached_property
    def values(self) -> Array:
        return self.divided(self.sums)

    def divided(self, sums: Array) -> Array:
        """Apply the gains to Fourier sums of shape (..., layers, *frequencies)."""
        values = (self.gains * sums).sum(axis=-self.gains.ndim)
        if self.sample.entangled:  # The damping must not cost any mass.
            values *= 1 + 1 / self.sample.n
        return np.asarray(values)

    @cached_property
    def variance(self) -> Array:
        """The sampling variance of `values`, with that of a noise sample's characteristic function."""
        sample = self.sample
        squares, gains = sample.squares.reshape(len(self.gains), -1).sum(axis=1), _square(self.gains)
        power = _square(self.values)
        variance = np.maximum(_weighted(squares, gains * (1 - power * _square(self.noises))), 0)
        if not sample.entangled:
            variance[self.strength < FAINTEST] = 1 / FAINTEST
        errors = min(noise.sample_size for noise in sample.noises)
        if errors < math.inf:
            variance += (
                np.minimum(power, 1) * np.maximum(1 - self.strength, 0) * _weighted(sample.shares, gains) / errors
            )
        return variance

    def responses(self, fluctuations: Array) -> Array:
        """The first-order change in `values` for each of a batch of changes to the sample's masses."""
        change = self.divided(transform(fluctuations, self.sample.axes, self.frequencies))
        if len(self.gains) > 1 and not self.sample.entangled:  # The layers' shares are in the denominator too.
            shares = fluctuations.reshape(*fluctuations.shape[:2], -1).sum(axis=2)
            change -= np.tensordot(shares, self.gains * self.noises, 1) * self.values
        return change


def refuse_zeros(sample: BinnedData, reach: Array) -> None:
    """Raise if the noise's characteristic function passes through zero at a frequency below `reach`."""
    if not any(noise.may_vanish for noise in sample.noises):
        return
    for j, top in enumerate(reach):
        t = np.linspace(0, top, 4096)
        size = np.sqrt(sum(s * _square(marginal(e, j).characteristic(t)) for s, e in zip(sample.shares, sample.noises)))
        later = np.maximum.accumulate(size[::-1])[::-1]
        if ((size < 0.05 * later) & (later > 1e-4)).any():
            raise ValueError(
                "The noise's characteristic function has zeros in the band of frequencies in use, and this method "
                'divides by it. Use method="likelihood", which does not, or give a larger bandwidth.'
            )


def _square(values: Array) -> Array:
    return values.real**2 + values.imag**2 if np.iscomplexobj(values) else values**2


def _weighted(weights: Array, layers: Array) -> Array:
    return np.asarray((weights @ layers.reshape(len(weights), -1)).reshape(layers.shape[1:]))
