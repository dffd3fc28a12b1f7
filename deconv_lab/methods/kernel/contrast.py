"""The kernel estimate set against another estimate of the same rows, which is first smoothed by the same kernel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from deconv_lab._types import Array
from deconv_lab.methods.binned.spectrum import Spectrum
from deconv_lab.methods.kernel.estimate import KernelEstimate, coarsened
from deconv_lab.numerics.fourier import transform
from deconv_lab.numerics.grid import Axis, difference

_POINTS = (128, 24)  # On each axis, by dimension: where the two are compared,
_CELLS = (2048, 192)  # and the cells that hold the other estimate.
_DRAWS = 48


@dataclass(frozen=True, eq=False)
class Contrast:
    """Tables over a grid of `points`, in standard units."""

    points: tuple[Array, ...]
    difference: Array  # The kernel estimate's raw CDF less the other's. Smoothing biases both alike, and cancels.
    error: Array  # The kernel estimate's standard error.
    pooling: Array  # How far it moves if X is taken to be alike in all error classes: a measure of that model's error.

    @classmethod
    def of(cls, estimate: KernelEstimate, cdf_grid: Callable[[Sequence[Array]], Array]) -> "Contrast":
        """`cdf_grid` tabulates the other estimate, of which only the part within the readings' window counts."""
        fine, d = estimate.sample, estimate.sample.dimension
        sample, smoother, _ = coarsened(fine, estimate.smoother)
        knots = [np.interp(np.linspace(0, len(x) - 1, _POINTS[d - 1]), np.arange(len(x)), x) for x in estimate.raw.knots]
        cells = [Axis(x[0], x[-1], _CELLS[d - 1]) for x in knots]
        table = cdf_grid([axis.low + axis.step * (np.arange(axis.size + 1) - 0.5) for axis in cells])
        other = difference(table)[(slice(1, None),) * d]
        quadrature = smoother.quadrature(fine, [x[0] for x in knots], [x[-1] for x in knots], rough=True)
        t = quadrature.frequencies
        taper, spectrum = smoother.taper(t), Spectrum(fine, t)

        def cdf(values: Array) -> Array:
            return quadrature.running_sums(taper * values, knots)

        changes = cdf(Spectrum(sample, t).responses(sample.fluctuations(_DRAWS, np.random.default_rng(0))))
        pooled = Spectrum(replace(fine, heterogeneity=()), t).divided(spectrum.sums)
        return cls(
            tuple(np.append((x[1:] + x[:-1]) / 2, x[-1]) for x in knots),
            cdf(spectrum.values - transform(other / max(other.sum(), 1e-300), cells, t)),
            changes.std(axis=0),
            np.abs(cdf(spectrum.values - pooled)),
        )
