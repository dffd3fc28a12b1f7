"""How far the distribution of X differs between the error classes, which says how far they may be pooled."""

import numpy as np

from deconv_lab._types import Array
from deconv_lab.measurement.laws.algebra import marginal
from deconv_lab.methods.binned.sample import BinnedData
from deconv_lab.numerics.fourier import transform

_FREQUENCIES = np.array([0.3, 1.0, 1.8])
_CHANCE = 2.0  # Standard errors of Cochran's Q that are put down to chance.


def misfit(sample: BinnedData) -> float:
    """The share of their stated noise that the classes' readings plainly lack, as |φ_Y| > |φ_ε| shows.

    Bars that were overstated have some, and so have bars worked out from the readings, which cut those into slices.
    """
    lacking, t, shares = 0.0, np.ones(1), sample.shares
    for j, axis in enumerate(sample.axes if len(shares) > 1 else ()):
        bounds = np.abs([marginal(noise, j).characteristic(t)[0] for noise in sample.noises])
        excess = np.abs(transform(sample.margin(j), [axis], [t])[:, 0]) / shares - bounds
        excess -= 2 * np.sqrt(np.maximum(1 - bounds**2, 0) / (sample.n * shares))
        lacking = max(lacking, float(shares @ (np.maximum(excess, 0) / np.maximum(1 - bounds, 1e-3))))
    return lacking


def heterogeneity(sample: BinnedData) -> Array:
    """For each column, the variance D of normal shifts between the classes that would scatter their φ_X as is seen.

    Such shifts give φ_X(t) a variance between classes of τ² = |φ_X|² (exp(D t²) − 1). At a few low frequencies τ² is
    estimated as DerSimonian and Laird do, and the largest D is taken.
    """
    result, t, shares = np.zeros(sample.dimension), _FREQUENCIES, sample.shares[:, None]
    if len(shares) == 1:
        return result
    counts = shares**2 / sample.squares.reshape(len(shares), -1).sum(axis=1, keepdims=True)
    for j, axis in enumerate(sample.axes):
        noises = np.array([marginal(noise, j).characteristic(t) for noise in sample.noises])
        means, power = transform(sample.margin(j), [axis], [t]) / shares, np.abs(noises) ** 2
        pooled = (counts * noises.conj() * means).sum(axis=0) / np.maximum((counts * power).sum(axis=0), 1e-300)
        precisions = counts / np.maximum(1 - power * np.abs(pooled) ** 2, 0.1 * t**2 / (1 + t**2))
        weights, signal = precisions * power + 1e-100, np.minimum(np.abs(pooled) ** 2, 1)
        pooled = (precisions * noises.conj() * means).sum(axis=0) / weights.sum(axis=0)
        # A class counts in Q as far as its noise lets anything through.
        terms = power * precisions * np.abs(means - noises * pooled) ** 2
        excess = (terms - power).sum(axis=0) - _CHANCE * np.sqrt(2 * (power**2).sum(axis=0))
        between = np.maximum(excess, 0) / (power * weights * (1 - weights / weights.sum(axis=0)) + 1e-9).sum(axis=0)
        result[j] = (np.log1p(between / np.maximum(signal, 0.01)) / t**2).max()
    return result
