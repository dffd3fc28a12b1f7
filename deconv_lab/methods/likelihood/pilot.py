"""A first, rough look at each column, which decides where the fit needs resolution."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from deconv_lab._types import Array
from deconv_lab.measurement.laws.algebra import marginal
from deconv_lab.methods.binned.sample import BinnedData
from deconv_lab.numerics.fourier import transform

LEVELS = 400  # Quantiles that describe a column.
OFFSET = 1.317e-6  # Keeps levels off whole numbers of rows, where rounding error would decide between two readings.
_GROWTH = 0.3  # The most by which a spacing grows per unit of distance: tails cost knots logarithmically.
_ADAPTATION = 0.3  # The power of the data's sparsity that spacings follow.
_SPREAD_Z = 2.5  # Standard errors by which the data must be wider than the noise, at the best of a few frequencies.


@dataclass(frozen=True, eq=False)
class Pilot:
    """What one column suggests about X before any fit."""

    readings: Array  # LEVELS + 1 quantiles of Y, from the least to the greatest.
    values: Array  # The same for X: the readings, drawn in by the noise's share of their spread.
    scale: float  # A robust sd of X, and no less than the least that the data could reveal.
    noise: float  # The sd of the noise in the more precise rows.
    spread: bool  # Whether the readings are wider than the noise alone would make them.

    @classmethod
    def of(cls, sample: BinnedData, column: int) -> "Pilot":
        axis = sample.axes[column]
        layers = sample.margin(column)
        running = np.cumsum(layers.sum(axis=0))
        levels = np.linspace(OFFSET, 1 - OFFSET / 2, LEVELS + 1)
        readings = axis.nodes[np.searchsorted(running[:-1], levels * running[-1])] + axis.step * (levels - 0.5)
        sds = np.array([noise.sd[column] for noise in sample.noises])
        order = np.argsort(sds)
        noise = float(sds[order][np.searchsorted(np.cumsum(sample.shares[order]), 0.25 + OFFSET)])
        kept, scale, spread = _beyond_noise(sample, column, layers)
        centre = readings[LEVELS // 2]
        values = readings - np.clip((1 - kept) * (readings - centre), -3 * noise, 3 * noise)
        return cls(readings, values, scale, noise, spread)

    @property
    def centre(self) -> float:
        return float(self.values[LEVELS // 2])


def sensitivity(sample: BinnedData, layers: Sequence[int], column: int, t: Array) -> tuple[Array, Array, Array]:
    """Each layer's φ_ε(t), their weighted sum of squares, and the standard error of |φ_X(t)| if X is constant."""
    laws = [marginal(sample.noises[k], column) for k in layers]
    width = sample.steps[column] * sample.rounded[column]
    single, double = (
        np.array([law.characteristic(u) * np.sinc(u * width / (2 * np.pi)) for law in laws]) for u in (t, 2 * t)
    )
    shares, power = sample.shares[list(layers)], np.abs(single) ** 2
    expected = np.maximum(shares @ power, 1e-12)
    variance = shares @ ((power + (single.conj() ** 2 * double).real) / 2 - power**2)
    return single, expected, np.sqrt(np.maximum(variance, 1e-12) / sample.n) / expected


def _beyond_noise(sample: BinnedData, column: int, layers: Array) -> tuple[float, float, bool]:
    """The ratio of X's width to Y's, X's width, and whether it is surely above 0.

    All come from |φ_Y(t)| / |φ_ε(t)|, which is 1 if X is constant, and needs no moment of either law.
    """
    t = np.array([0.35, 0.7, 1.0, 1.4, 2.8])
    noises, expected, error = sensitivity(sample, range(len(layers)), column, t)
    ratio = np.abs(np.sum(noises.conj() * transform(layers, [sample.axes[column]], [t]), axis=0)) / expected
    spread = bool(np.max((1 - ratio) / error) > _SPREAD_Z) or not any(noise.sd[column] for noise in sample.noises)
    best = np.argmin(error[1:4] / t[1:4] ** 2) + 1
    loss = np.clip(max(-np.log(max(ratio[best], 1e-3)), 2 * error[best]), 1e-4, t[best] ** 2 / 2)
    whole = loss - np.log(expected[best]) / 2
    return float(np.sqrt(loss / whole)), float(np.sqrt(2 * loss) / t[best]), spread


def graded(
    quantiles: Array, low: float, high: float, *, scale: float, n: float, step: float, least: float, most: int
) -> Array:
    """Points from `low` to `high`, close together where the `quantiles` are and ever further apart in the tails.

    In the middle of a normal law of sd `scale` they lie about `step` apart. No gap is much under `least`, and
    there are at most `most` gaps.
    """
    centre = quantiles[LEVELS // 2]
    reach = np.arcsinh((np.array([low, high]) - centre) / scale)
    x = np.unique(
        np.clip(
            np.r_[centre + scale * np.sinh(np.linspace(reach[0], reach[1], 200)), quantiles[::4], low, high], low, high
        )
    )
    count = int(LEVELS * np.clip(2 / np.sqrt(n), 0.01, 0.3) + OFFSET)
    # The radius round each point that holds `count` levels, from the window of levels that is centred on it.
    middles, radii = (quantiles[count:] + quantiles[:-count]) / 2, (quantiles[count:] - quantiles[:-count]) / 2
    radius = np.interp(x, middles, radii) + np.maximum(middles[0] - x, 0) + np.maximum(x - middles[-1], 0)
    sparsity = radius * LEVELS / (1.25 * count * scale)
    gap = np.maximum(step * np.hypot(1, (x - centre) / (4 * scale)) * sparsity**_ADAPTATION, least)
    gap = np.minimum.accumulate(gap - _GROWTH * x) + _GROWTH * x
    gap = np.minimum.accumulate((gap + _GROWTH * x)[::-1])[::-1] - _GROWTH * x
    rank = np.r_[0, np.cumsum(np.diff(x) * 2 / (gap[1:] + gap[:-1]))]
    gaps = np.diff(np.interp(np.linspace(0, rank[-1], int(np.clip(np.ceil(rank[-1]), 6, most)) + 1), rank, x))
    gaps = np.convolve(np.pad(gaps, 2, mode="edge"), np.array([1, 4, 6, 4, 1]) / 16, "valid")
    return np.r_[low, low + np.cumsum(gaps[:-1]) * ((high - low) / gaps.sum()), high]


def subdivide(edges: Array, parts: int) -> Array:
    """The edges with each gap cut into equal parts."""
    return np.interp(np.arange((len(edges) - 1) * parts + 1) / parts, np.arange(len(edges)), edges)


def midpoints(edges: Array) -> Array:
    return (edges[1:] + edges[:-1]) / 2
