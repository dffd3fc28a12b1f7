"""The deconvolution kernel estimator of the CDF in Scricciolo, "Adaptive minimax multivariate L¹-deconvolution"."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from deconv_lab._types import Array
from deconv_lab.distributions.draws import Draws
from deconv_lab.distributions.gridded import Distribution, LinearBSplines
from deconv_lab.limits import JOINT_COLUMNS, require_memory
from deconv_lab.measurement.laws.algebra import project
from deconv_lab.methods.base import BinnedEstimate, Estimate, Settings, Traits
from deconv_lab.methods.binned.kernels import Kernel, resolve
from deconv_lab.methods.binned.sample import BinnedData
from deconv_lab.methods.binned.spectrum import FAINTEST, Spectrum, refuse_zeros
from deconv_lab.methods.kernel import selection as rule
from deconv_lab.methods.kernel.projection import Projection, project_cdf
from deconv_lab.numerics.fourier import Quadrature
from deconv_lab.numerics.grid import Axis, difference, mesh, rebin
from deconv_lab.numerics.knots import equidistributed

# By dimension: the knots wanted to a bandwidth, and the fewest and the most on an axis.
_KNOTS = ((3.0, 192, 2048), (1.0, 48, 96), (0.8, 24, 36), (0.6, 12, 16))
_DRAW_KNOTS = (512, 48, 22, 11)
_DRAW_CELLS = (2**13, 2**16, 2**18, 2**18)  # Bounds the bins that are resampled, over all classes.
_GAP = 0.05  # The projection stops within this many n^(−1/2) of the optimum.
_UNDERSMOOTHING = (0.5, 1.5)  # Intervals use the least bandwidth, down to this share, whose V is within this multiple.
_NOISE_DRAWS = 24


@dataclass(frozen=True, eq=False)
class Smoother:
    """A kernel for each column and a bandwidth matrix H: the taper φ_K(Ht)."""

    kernels: tuple[Kernel, ...]
    matrix: Array

    @cached_property
    def reach(self) -> Array:
        """The largest frequency that passes, on each axis."""
        return np.abs(np.linalg.inv(self.matrix) if len(self.matrix) > 1 else 1 / self.matrix).sum(axis=1)

    def taper(self, frequencies: Sequence[Array]) -> Array:
        t = mesh(frequencies)
        return reduce(
            np.multiply, (kernel.transform(project(row, t)) for kernel, row in zip(self.kernels, self.matrix))
        )

    def spectrum(self, sample: BinnedData, quadrature: Quadrature) -> Array:
        return np.asarray(self.taper(quadrature.frequencies) * Spectrum(sample, quadrature.frequencies).values)

    def quadrature(
        self, sample: BinnedData, lows: Sequence[float], highs: Sequence[float], *, rough: bool = False
    ) -> Quadrature:
        """A rule that is exact for points between `lows` and `highs`."""
        span = np.array([max(high - axis.low, axis.high - low) for axis, low, high in zip(sample.axes, lows, highs)])
        counts = Quadrature.counts(self.reach, span, rough=rough)
        size = 24.0 * (len(sample.noises) + 2) * math.prod(2 * count for count in counts)
        require_memory(size, "This bandwidth", "Give a larger one, or fit fewer columns at a time.")
        return Quadrature(self.reach, span, rough=rough)


@dataclass(frozen=True, eq=False, kw_only=True)
class KernelEstimate(BinnedEstimate):
    method = "kernel"
    takes = frozenset({"target", "bandwidth", "kernel", "penalty", "projection", "grid"})
    max_dimension = JOINT_COLUMNS
    traits = Traits(
        one_bandwidth=True,
        source="Scricciolo, “Adaptive minimax multivariate L¹-deconvolution: harmonic-mean rates under noise "
        "filtering, and a 1-Wasserstein equivalence”.",
    )

    smoother: Smoother
    raw: Distribution  # Before projection, so with signed masses.
    projection: Projection
    searched: rule.Selection | None  # None if the bandwidth was given and no earlier fit had searched.

    @classmethod
    def fit(cls, sample: BinnedData, settings: Settings, previous: Estimate | None = None) -> "KernelEstimate":
        searched = _carried_over(previous, settings)
        if settings.bandwidth is None:
            searched = searched or _search(sample, settings)
            matrix = np.diag(searched.bandwidth)
        else:
            matrix = np.diag(settings.bandwidth) if settings.bandwidth.ndim == 1 else settings.bandwidth
        smoother = Smoother(_kernels(sample, settings), matrix)
        if settings.bandwidth is not None:
            _check_bandwidth(sample, smoother)
        knots = _knots(sample, 1 / smoother.reach, settings.grid)
        quadrature = smoother.quadrature(sample, [x[0] for x in knots], [x[-1] for x in knots])
        spectrum, taper = Spectrum(sample, quadrature.frequencies), smoother.taper(quadrature.frequencies)
        if settings.bandwidth is not None:
            _check_amplification(spectrum, taper)
        cdf = quadrature.running_sums(taper * spectrum.values, knots)
        raw, widths = difference(cdf), [LinearBSplines(x).areas for x in knots]
        masses, projection = project_cdf(cdf, widths, settings.projection or "l2", _GAP / math.sqrt(sample.n))
        return cls(
            sample=sample,
            settings=settings,
            distribution=Distribution(knots, masses),
            bandwidth=np.diag(matrix).copy(),
            smoother=smoother,
            raw=Distribution(knots, raw),
            projection=projection,
            searched=searched,
        )

    @property
    def selection(self) -> rule.Selection:
        """The search for a bandwidth, which is made now if the fit had no need of it."""
        if self.searched is None:
            object.__setattr__(self, "searched", _search(self.sample, self.settings))
        assert self.searched is not None
        return self.searched

    def raw_cdf(self, points: Array) -> Array:
        """The estimate before projection, at (m, d) points."""
        sample = self.sample
        margin = (4000, 400, 40, 12)[sample.dimension - 1] / self.smoother.reach  # Further out counts as infinity.
        lows, highs = np.array([(axis.low, axis.high) for axis in sample.axes]).T
        points = np.where(points < lows - margin, -np.inf, np.where(points > highs + margin, np.inf, points))
        finite = np.where(np.isfinite(points), points, lows)
        quadrature = self.smoother.quadrature(sample, finite.min(axis=0, initial=0), finite.max(axis=0, initial=0))
        return quadrature.cdf(self.smoother.spectrum(sample, quadrature), points)

    def draws(self, count: int, rng: np.random.Generator) -> Draws:
        centring, fine = self._undersmoothed(), self.sample
        sample, smoother, inflation = coarsened(fine, centring)
        most = _DRAW_KNOTS[sample.dimension - 1]
        knots = tuple(equidistributed(x, np.ones(len(x) - 1), min(len(x), most)) for x in self.distribution.knots)
        lows, highs = [x[0] for x in knots], [x[-1] for x in knots]
        exact = centring.quadrature(fine, lows, highs, rough=fine.dimension > 3)
        centre = difference(exact.running_sums(centring.spectrum(fine, exact), knots))
        quadrature = smoother.quadrature(sample, lows, highs, rough=True)
        frequencies = quadrature.frequencies
        spectrum, taper = Spectrum(sample, frequencies), smoother.taper(frequencies)

        def masses(values: Array) -> Array:
            return difference(quadrature.running_sums(taper * values, knots), sample.dimension)

        batch = max(1, 2**21 // max(sample.masses.size, spectrum.gains.size))
        sizes = np.diff([*range(0, count, batch), count])
        changes = np.concatenate([masses(spectrum.responses(sample.fluctuations(size, rng))) for size in sizes])
        if sample.learned:
            others = (Spectrum(sample.redrawn(seed), frequencies) for seed in range(_NOISE_DRAWS))
            # Where a redrawn law fades out early, the estimate is held to what a characteristic function can be.
            shifts = masses(np.stack([_within_one(other.divided(spectrum.sums)) for other in others]))
            shifts -= shifts.mean(axis=0)
            changes += np.tensordot(rng.standard_normal((count, _NOISE_DRAWS)), shifts, 1) / math.sqrt(_NOISE_DRAWS - 1)
        return Draws(knots, centre + inflation * changes)

    def _undersmoothed(self) -> Smoother:
        """A smoother with less bias, bought with a bounded growth of the variance."""
        least, growth = _UNDERSMOOTHING
        h = 1 / self.smoother.reach
        floor = rule.smallest_tried(self.sample) * (1, 1, 1.5, 1.5)[len(h) - 1]
        factors = np.geomspace(1, min(max(least, float((floor / h).max())), 1), 13)
        spread = rule.spread(self.sample, self.smoother.kernels, np.outer(factors, h))
        return Smoother(self.smoother.kernels, self.smoother.matrix * factors[spread <= growth * spread[0]].min())


def coarsened(sample: BinnedData, smoother: Smoother) -> tuple[BinnedData, Smoother, float]:
    """The sample on the few bins that resampling needs, and a smoother that they can serve.

    If that has to be smoother than the one given, the last result is the factor by which its sd falls short.
    """
    ranges = np.array([axis.high - axis.low for axis in sample.axes])
    wanted = np.minimum(0.7 * ranges * smoother.reach, [axis.size for axis in sample.axes])
    allowed = _DRAW_CELLS[len(ranges) - 1] / (len(sample.noises) + 3)
    factor, inflation = max((wanted.prod() / allowed) ** (1 / len(ranges)), 1), 1.0
    if factor > 1:
        fine, coarse = rule.spread(sample, smoother.kernels, np.outer([1, factor], 1 / smoother.reach))
        smoother, inflation = Smoother(smoother.kernels, factor * smoother.matrix), max(fine / coarse, 1)
    axes = [Axis(a.low, a.high, min(a.size, math.ceil(size) + 4)) for a, size in zip(sample.axes, wanted / factor)]
    return sample.rebinned(axes), smoother, inflation


def _within_one(values: Array) -> Array:
    return np.asarray(values / np.maximum(np.abs(values), 1))


def _kernels(sample: BinnedData, settings: Settings) -> tuple[Kernel, ...]:
    return tuple(resolve(kernel) for kernel in settings.kernel or (None,) * sample.dimension)


def _search(sample: BinnedData, settings: Settings) -> rule.Selection:
    penalty = 1.0 if settings.penalty is None else settings.penalty
    return rule.select(sample, _kernels(sample, settings), settings.target or "cdf", penalty)


def _carried_over(previous: Estimate | None, settings: Settings) -> rule.Selection | None:
    """An earlier search, if it holds for these settings too."""
    if not isinstance(previous, KernelEstimate) or previous.searched is None:
        return None
    old = previous.settings
    if (old.kernel, old.target, old.penalty == "paper") != (
        settings.kernel,
        settings.target,
        settings.penalty == "paper",
    ):
        return None
    if old.penalty == settings.penalty or isinstance(settings.penalty, str):
        return previous.searched
    return previous.searched.at(1.0 if settings.penalty is None else settings.penalty)


def _check_bandwidth(sample: BinnedData, smoother: Smoother) -> None:
    shortfall = float((rule.finest(sample) * smoother.reach).max())
    if shortfall > 1 + 1e-9:
        raise ValueError(
            f"This bandwidth is too small for the range of the data: it must be at least {shortfall:.3g} times as "
            "large to stay within the limit on bins and memory. Bandwidths are in the data's units."
        )
    if smoother.reach.min() < 1e-6:
        raise ValueError("This bandwidth is over a million times the sd of the data. It is in the data's own units.")
    refuse_zeros(sample, smoother.reach)


def _check_amplification(spectrum: Spectrum, taper: Array) -> None:
    damped = any(spectrum.sample.heterogeneity) or spectrum.sample.learned
    if not damped and (np.abs(taper) * (spectrum.strength < FAINTEST)).max() > 1e-9:
        raise ValueError(
            "This bandwidth is too small for this noise: its characteristic function is zero, or as good as zero, in "
            "the band of frequencies in use, so dividing by it gives nonsense. Give a larger bandwidth, or none."
        )


def _knots(sample: BinnedData, bandwidth: Array, grid: tuple[int, ...] | None) -> tuple[Array, ...]:
    """Knots over the readings and a margin, within the support: even, unless that would be too coarse for the bulk."""
    density, fewest, most = _KNOTS[sample.dimension - 1]
    if grid is not None:
        size = 160.0 * math.prod(grid) + (64.0 * max(grid) ** 2 if len(grid) > 1 else 0)
        size += 64.0 * max(g * (a.high - a.low + 20 * h) / h for g, a, h in zip(grid, sample.axes, bandwidth))
        require_memory(size, f"A grid of {' × '.join(map(str, grid))} nodes", "Ask for fewer.")
    knots = []
    for j, (axis, h, bounds) in enumerate(zip(sample.axes, bandwidth, sample.support)):
        low, high = max(axis.low - 2 * h, bounds[0]), min(axis.high + 2 * h, bounds[1])
        wanted = math.ceil(density * (high - low) / h)
        if grid is not None or wanted <= most:
            knots.append(Axis(low, high, max(wanted, fewest) if grid is None else grid[j]).nodes)
            continue
        coarse = Axis(low, high, most // 2)
        root = np.sqrt(np.maximum(rebin(sample.histogram(j), 0, axis.nodes, coarse), 0))
        knots.append(equidistributed(coarse.nodes, root[1:] + root[:-1] + 0.3 * root.max(), most))
    return tuple(knots)
