"""The kernel estimate set against another estimate of the same rows, which is first smoothed by the same kernel."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.histogram import quantiles
from deconv_lab.methods.binned.spectrum import Spectrum
from deconv_lab.methods.kernel.estimate import KernelEstimate, coarsened
from deconv_lab.numerics.fourier import transform
from deconv_lab.numerics.grid import Axis, contract, difference, mesh

_POINTS = (100, 24)  # On each axis, by dimension: where the two are compared,
_CELLS = (2048, 192)  # and the cells that hold the other estimate.
_DRAWS = 48
_DOUBT = 10.0  # The factor by which the heterogeneity of the error classes may be misjudged.


@dataclass(frozen=True, eq=False)
class Contrast:
    """Tables over a grid of the readings' quantiles. The last entry on each axis takes in all of that column."""

    difference: Array  # The kernel estimate's raw CDF less the other's. Smoothing biases both alike, and cancels.
    error: Array  # The kernel estimate's standard error.
    bias: float  # How far it may be off for pooling the error classes, and for taking rounded values as they are.

    @classmethod
    def of(cls, estimate: KernelEstimate, cdf_grid: Callable[[Sequence[Array]], Array]) -> "Contrast":
        """`cdf_grid` tabulates the other estimate, of which only the part within the readings' window counts."""
        fine, d = estimate.sample, estimate.sample.dimension
        sample, smoother, _ = coarsened(fine, estimate.smoother)
        cells = [Axis(a.low - 2 / r, a.high + 2 / r, _CELLS[d - 1]) for a, r in zip(fine.axes, smoother.reach)]
        table = cdf_grid([axis.low + axis.step * (np.arange(axis.size + 1) - 0.5) for axis in cells])
        other = difference(table)[(slice(1, None),) * d]
        quadrature = smoother.quadrature(fine, [a.low for a in cells], [a.high for a in cells], rough=True)
        t, levels = quadrature.frequencies, (np.arange(_POINTS[d - 1]) + 0.5) / _POINTS[d - 1]
        taper, spectrum = smoother.taper(t), Spectrum(fine, t)
        points = [np.append(quantiles(a.nodes, fine.histogram(j), levels), np.inf) for j, a in enumerate(fine.axes)]
        matrices = [quadrature.matrix(j, x) for j, x in enumerate(points)]

        def cdf(values: Array) -> Array:
            return contract(taper * values, matrices).real

        changes = cdf(Spectrum(sample, t).responses(sample.fluctuations(_DRAWS, np.random.default_rng(0))))
        spread = fine.heterogeneity
        more, less = (
            Spectrum(replace(fine, heterogeneity=tuple(factor * each for each in spread)), t).divided(spectrum.sums)
            for factor in (1 / _DOUBT, _DOUBT)
        )
        cell = math.prod(mesh([np.sinc(step * u / (2 * math.pi)) for step, u in zip(fine.steps, t)]))
        return cls(
            cdf(spectrum.values - transform(other / max(other.sum(), 1e-300), cells, t)),
            changes.std(axis=0),
            float(np.abs(cdf(more - less)).max() + np.abs(cdf((1 - cell) * spectrum.values)).max()),
        )
