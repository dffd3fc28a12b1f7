"""The kernels of the pointwise estimator, and the ladder of bandwidths that it tries on one axis."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
from scipy import fft

from deconv_lab._types import Array
from deconv_lab.methods.pointwise.axis import LocalAxis


@dataclass(frozen=True)
class CompactKernel:
    """A kernel on [−½, ½], so that a bandwidth is its full width.

    With `terms` = ℓ it is Goldenshluger and Lepski's (3.3) over a biweight w. With none it is the fourth-order
    biweight, which cancels the same moments as ℓ = 3 with far less variance.
    """

    terms: int | None = None
    width: ClassVar[float] = 1.0  # Full width over bandwidth.
    cells: ClassVar[float] = 3.0  # The fewest steps of rounded values that it must span, not to draw a comb.

    @property
    def detail(self) -> int:
        """How many times narrower than the kernel its narrowest part is."""
        return self.terms or 1

    def __call__(self, u: Array) -> Array:
        if self.terms is None:
            return 1.75 * (1 - 12 * u**2) * _biweight(u)
        terms = self.terms
        return np.asarray(
            sum(
                math.comb(terms, i) * (-1) ** (i + 1) * terms / i * _biweight(u * terms / i)
                for i in range(1, terms + 1)
            )
        )

    def transforms(self, bandwidths: Array, axis: LocalAxis) -> Array:
        taps = self(axis.lags / bandwidths[:, None])
        return fft.fft(taps / taps.sum(axis=1, keepdims=True)).real

    def envelope(self, u: Array, ratios: Array) -> Array:
        """Q of §2.1.2: the largest |K ∗ K_ν| over the ratios ν ≤ 1 of two bandwidths."""
        points = np.linspace(-1, 1, 128 * self.detail + 1)
        inner = points[1::2] / 2
        masses = self(inner) / self(inner).sum()
        return np.interp(
            u, points, np.max([np.abs(self(points[:, None] - v * inner) @ masses) for v in ratios], axis=0)
        )


@dataclass(frozen=True)
class BandLimitedKernel:
    """A kernel whose `transform` vanishes outside [−1, 1], as deconvolution needs."""

    transform: Callable[[Array], Array]
    width: ClassVar[float] = 12.0  # The full width of a compact kernel that smooths as much, over the bandwidth.
    cells: ClassVar[float] = 4.0
    detail: ClassVar[int] = 1

    def transforms(self, bandwidths: Array, axis: LocalAxis) -> Array:
        return self.transform(bandwidths[:, None] * axis.frequencies)


LocalKernel = CompactKernel | BandLimitedKernel


@dataclass(frozen=True, eq=False)
class Ladder:
    """One axis' kernel at each of its increasing `bandwidths`, the rungs."""

    axis: LocalAxis
    kernel: LocalKernel
    bandwidths: Array
    spread: float = 0.0  # The width of the cell over which each rounded value is spread.

    @property
    def widths(self) -> Array:
        return self.bandwidths * self.kernel.width

    @cached_property
    def transforms(self) -> Array:
        """(rungs, period)"""
        transforms = self.kernel.transforms(self.bandwidths, self.axis)
        if self.spread <= self.axis.lattice.step:
            return transforms
        cell = np.clip((self.spread / 2 - np.abs(self.axis.lags)) / self.axis.lattice.step + 0.5, 0, 1)
        return transforms * fft.fft(cell / cell.sum()).real

    @cached_property
    def taps(self) -> Array:
        """K_h at the axis' lags: (rungs, period)."""
        return fft.ifft(self.transforms).real / self.axis.lattice.step


def _biweight(u: Array) -> Array:
    return 1.875 * np.maximum(1 - 4 * u**2, 0) ** 2
