"""The Goldenshluger–Lepski choice of a bandwidth for each column.

B(h, h′) is the distance between the estimate at h′ and that estimate smoothed again at h, V(h) the sd of an estimate,
and V(h, h′) that of the difference. The rule takes the least D(h) + κ V²(h), where D(h) is the largest over h′ of
(B²(h, h′) − κ′ V²(h, h′))₊. The paper's own rule has D(h) = max (B(h, h′) − V(h′))₊ and the penalty V(h).
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np

from deconv_lab._types import Array
from deconv_lab.methods.binned.heaping import fine_period
from deconv_lab.methods.binned.kernels import Kernel
from deconv_lab.methods.binned.sample import BinnedData
from deconv_lab.methods.binned.spectrum import Spectrum, first_zeros
from deconv_lab.numerics.grid import contract, mesh

DISCOUNT = 1 / 3  # λ: differences between CDFs fade over three sd.
# By dimension: the number of candidates on each axis, the smallest at first, and the most frequencies on an axis.
_CANDIDATES = (48, 18, 10, 6)
_SMALLEST = (0.03, 0.08, 0.13, 0.2)
_FREQUENCIES = (1500, 192, 40, 16)
_LARGEST = 1.0
_FINE = 0.1  # A choice below this may be chasing heaps on round numbers.
_PADDING = 6.0
# κ′ and κ by target and dimension, set by benchmarks/calibrate.py on signals that no reported figure uses.
CONSTANTS = {
    "cdf": [(4.5, 0.15), (4.0, 0.2), (3.5, 0.2), (3.5, 0.2)],
    "density": [(4.0, 0.1), (3.0, 0.15), (2.5, 0.15), (2.5, 0.15)],
}
_CEILING = {
    "cdf": 0.2,
    "density": 0.4,
}  # Candidates whose V is over this share of a typical signal's norm are left out.


@dataclass(frozen=True, eq=False)
class Selection:
    """The criterion at every candidate bandwidth.

    `bandwidths` has a row for each admissible candidate, and `bias` (D), `penalty` and `criterion` (their sum)
    an entry for each. The candidates are the cells of the grid `axes` where `admissible` holds; `surface` lays any
    such array out on that grid.
    """

    axes: tuple[Array, ...]
    admissible: Array
    distances: Array  # Between each pair of candidates.
    allowances: Array  # The part of each distance that chance may account for.
    costs: Array  # The penalty at the calibrated constant.
    constant: float = 1.0  # The user's multiple of the allowances and costs.

    @cached_property
    def bandwidths(self) -> Array:
        return np.array([axis[index] for axis, index in zip(self.axes, self.admissible.nonzero())]).T

    @cached_property
    def bias(self) -> Array:
        return np.maximum((self.distances - self.constant * self.allowances).max(axis=1), 0)

    @property
    def penalty(self) -> Array:
        return self.constant * self.costs

    @property
    def criterion(self) -> Array:
        return np.asarray(self.bias + self.penalty)

    @cached_property
    def choice(self) -> int:
        """The position of the least criterion."""
        return int(self.criterion.argmin())

    @property
    def bandwidth(self) -> Array:
        return np.asarray(self.bandwidths[self.choice])

    def at(self, constant: float) -> "Selection":
        """The selection under another multiple of the calibrated penalty."""
        return replace(self, constant=constant)

    def surface(self, values: Array) -> Array:
        """One value for each candidate, laid out on the grid `axes`, with NaN in the excluded cells."""
        table = np.full(self.admissible.shape, np.nan)
        table[self.admissible] = values
        return table

    def scaled(self, factors: Array) -> "Selection":
        return replace(self, axes=tuple(axis * factor for axis, factor in zip(self.axes, factors)))


def finest(sample: BinnedData) -> Array:
    """The smallest bandwidths that the bins can serve."""
    return np.array([axis.step / 2.2 for axis in sample.axes])


def smallest_tried(sample: BinnedData, *, heaps: bool = True) -> Array:
    """The floor of the search: set by the bins, the number of frequencies, rounding, and zeros of the noise's φ."""
    by_frequencies = _periods(sample) / (2 * math.pi * _FREQUENCIES[sample.dimension - 1])
    steps = np.array(sample.steps)
    if heaps:
        steps = np.maximum(steps, [fine_period(a, sample.histogram(j), sample.n) for j, a in enumerate(sample.axes)])
    floor = np.maximum(np.maximum(finest(sample), by_frequencies), steps / 4.5)
    return np.asarray(np.maximum(floor, 1.01 / first_zeros(sample, 3 / floor)))


def _periods(sample: BinnedData) -> Array:
    return np.array([axis.high - axis.low + _PADDING for axis in sample.axes])


def select(sample: BinnedData, kernels: Sequence[Kernel], target: str, constant: float | str) -> Selection:
    """Compare all pairs of candidates, and look further down while the choice is near the smallest."""
    index = sample.dimension - 1
    widths = np.array([_width(kernel) for kernel in kernels])
    floor, heaps = smallest_tried(sample, heaps=False), False
    smallest = np.maximum(_SMALLEST[index] * widths, floor)
    while True:
        lattice = _Lattice(sample, smallest, target)
        sound = lattice.sound()
        low = np.maximum(smallest, sound)
        if isinstance(constant, str):
            selection = _by_the_paper(lattice, kernels, low)
        else:
            lattice.trim(low)
            high, count = np.maximum(_LARGEST * widths, 2 * low), _CANDIDATES[index]
            axes = [a * (b / a) ** (np.arange(count) / (count - 1)) for a, b in zip(low, high)]
            selection = _calibrated(lattice, kernels, axes, target)
        if not heaps and (selection.bandwidth < _FINE).any():  # Only then is the search for heaps worth its time.
            floor, heaps = smallest_tried(sample), True
            if (floor > selection.bandwidth).any():
                smallest = np.maximum(smallest, floor)
                continue
        near_edge = (selection.bandwidth < (1.6 if index == 0 else 1.1) * smallest) & (
            smallest > np.maximum(floor, sound)
        )
        if not near_edge.any():
            return selection if isinstance(constant, str) or constant == 1 else selection.at(constant)
        smallest = np.where(near_edge, np.maximum(smallest / (3 if index == 0 else 2), floor), smallest)


@cache
def _width(kernel: Kernel) -> float:
    """A kernel whose transform falls early smooths more at the same h, so its candidates start this much lower."""
    return min(1.0, 1.6 * float(np.mean(np.clip(kernel.transform(np.linspace(0, 1, 65)), 0, 1))))


def spread(sample: BinnedData, kernels: Sequence[Kernel], bandwidths: Array) -> Array:
    """V, in the norm for the CDF, at each row of `bandwidths`."""
    lattice = _Lattice(sample, bandwidths.min(axis=0), "cdf")
    tapers = [lattice.tapers(kernels, h[:, None]) for h in bandwidths]
    return np.sqrt([contract(lattice.variance, [taper**2 for taper in each]).item() for each in tapers])


class _Lattice:
    """The terms of B² and V² at the frequencies 2πk/period, folded onto k ≥ 0 since every kernel is even."""

    def __init__(self, sample: BinnedData, smallest: Array, target: str) -> None:
        self.sample, periods = sample, _periods(sample)
        self.t = [np.arange(int(p / (2 * math.pi * h)) + 2) * (2 * math.pi / p) for p, h in zip(periods, smallest)]
        self.spectrum = Spectrum(sample, [np.concatenate([t, -t]) for t in self.t[:-1]] + self.t[-1:])
        weights = []
        for t, period in zip(self.t, periods):
            weight = np.full(len(t), 2 / period) if target == "density" else 2 / period / (t**2 + DISCOUNT**2)
            weight[0] /= 2
            weights.append(weight)
        weight = math.prod(mesh(weights))
        self.power = weight * self._folded(np.abs(self.spectrum.values) ** 2)
        self.variance = weight * self._folded(self.spectrum.variance)
        self.typical = math.prod(w @ np.exp(-(t**2)) for w, t in zip(weights, self.t))  # A normal law's squared norm.

    def _folded(self, table: Array) -> Array:
        for j, t in enumerate(self.t[:-1]):
            table = table.reshape(*table.shape[:j], 2, len(t), *table.shape[j + 1 :]).mean(axis=j)
        return table

    def trim(self, smallest: Array) -> None:
        """Drop the frequencies that no bandwidth from `smallest` up lets through."""
        kept = tuple(slice(int(t.searchsorted(1 / h)) + 1) for t, h in zip(self.t, smallest))
        self.t, self.power, self.variance = [t[k] for t, k in zip(self.t, kept)], self.power[kept], self.variance[kept]

    def tapers(self, kernels: Sequence[Kernel], axes: Sequence[Array] | Array) -> list[Array]:
        return [kernel.transform(h[:, None] * t) for kernel, h, t in zip(kernels, axes, self.t)]

    def sound(self) -> Array:
        """On each axis, the least bandwidth that keeps to credible frequencies."""
        return np.array([1 / self.spectrum.credible_reach(j, len(t)) for j, t in enumerate(self.t)])


def _over_pairs(terms: Array, tapers: Sequence[Array], admissible: Array) -> Array:
    """Σ terms × K_h′² (1 − K_h)² for all admissible h (rows) and h′ (columns)."""
    count, kept = len(tapers), admissible.ravel()
    if count == 1:
        taper = tapers[0][kept]
        return np.asarray(((1 - taper) ** 2 * terms) @ (taper**2).T)

    def pairs(power: int) -> Array:  # With the square multiplied out, each term is a product over the axes.
        return contract(terms, [(taper[:, None] ** power * taper**2).reshape(-1, taper.shape[1]) for taper in tapers])

    mixed = (pairs(2) - 2 * pairs(1)).reshape(np.repeat(admissible.shape, 2))
    mixed = mixed.transpose([*range(0, 2 * count, 2), *range(1, 2 * count, 2)])
    sums = mixed.reshape(kept.size, -1).compress(kept, axis=0).compress(kept, axis=1)
    sums += contract(terms, [taper**2 for taper in tapers])[admissible]
    return np.maximum(sums, 0, out=sums)


def _calibrated(lattice: _Lattice, kernels: Sequence[Kernel], axes: Sequence[Array], target: str) -> Selection:
    tapers = lattice.tapers(kernels, axes)
    variance = contract(lattice.variance, [taper**2 for taper in tapers])
    admissible = variance <= max(_CEILING[target] ** 2 * lattice.typical, 2 * variance.min())
    distances, chance = (_over_pairs(terms, tapers, admissible) for terms in (lattice.power, lattice.variance))
    inner, outer = CONSTANTS[target][len(axes) - 1]
    return Selection(tuple(axes), admissible, distances, inner * chance, outer * variance[admissible])


def _by_the_paper(lattice: _Lattice, kernels: Sequence[Kernel], smallest: Array) -> Selection:
    """Scricciolo's V(h) with constant 1, on the grid h = 1/k. One too large for all pairs is thinned evenly in log."""
    sample = lattice.sample
    betas = np.min([np.broadcast_to(noise.beta, sample.dimension) for noise in sample.noises], axis=0)
    if not np.isfinite(betas).all():
        raise ValueError(
            'penalty="paper" needs noise of a known, finite smoothness β, such as Laplace or Gamma: the paper\'s V(h) '
            "is not defined for Normal, StudentT or learned noise. Leave penalty out to use the calibrated rule."
        )
    axes, factors = [], []
    for beta, h in zip(betas, smallest):
        excess = max(beta - 0.5, 0)
        top = max(1, int(min(1 / h, sample.n ** (0.5 / max(excess, 1))) + 1e-9))
        most = (400, 36, 12, 7)[sample.dimension - 1]
        k = np.arange(1, top + 1) if top <= most else np.unique(np.geomspace(1, top, most).round())
        axes.append(1 / k[::-1])
        factors.append(k[::-1] ** excess * (np.sqrt(np.maximum(np.log(k[::-1]), 1)) if beta == 0.5 else 1))
    spread = np.asarray(math.prod(mesh(factors))) / math.sqrt(sample.n)
    admissible = spread <= 1
    distances = np.sqrt(_over_pairs(lattice.power, lattice.tapers(kernels, axes), admissible))
    return Selection(tuple(axes), admissible, distances, spread[admissible], spread[admissible])
