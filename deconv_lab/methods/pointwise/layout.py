"""Sizing the pointwise estimator for a sample: its lattices, its knots and its candidate bandwidths."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import fft

from deconv_lab.limits import require_memory
from deconv_lab.methods.binned.heaping import fine_period
from deconv_lab.methods.binned.sample import BinnedData
from deconv_lab.methods.binned.spectrum import Spectrum
from deconv_lab.methods.pointwise.axis import LocalAxis, Span, lay_lattice, pick_knots
from deconv_lab.methods.pointwise.family import DeconvolutionFamily, Family, gain
from deconv_lab.methods.pointwise.kernels import BandLimitedKernel, Ladder, LocalKernel
from deconv_lab.methods.pointwise.rule import KNOTS_ACROSS

# By dimension.
KNOTS = {1: 2048, 2: 128, 3: 32}
LEAST_KNOTS = {1: 512, 2: 128, 3: 32}
RUNGS = {1: 24, 2: 9, 3: 6}
FINENESS = {1: 0.25, 2: 0.4, 3: 0.6}  # The lattice's step is about this times n^(−1/2d).
NOISY_NODES = {1: 8192, 2: 192, 3: 44}  # With noise every candidate costs transforms of the whole lattice.

WIDEST = 9.0  # The widest kernel's least full width, in standard units.


def lay_out(sample: BinnedData, kernels: Sequence[LocalKernel], grid: Sequence[int] | None, paper: bool) -> Family:
    """The family of estimators for a sample. `paper` asks for dyadic bandwidths, and values exactly at the knots."""
    d, noisy = sample.dimension, sample.noisy
    if grid is not None:
        _require_memory(sample, grid, grid)
    ladders = tuple(_ladder(sample, j, kernels[j], None if grid is None else grid[j], paper) for j in range(d))
    _require_memory(sample, [len(ladder.axis.picks) for ladder in ladders], [ladder.axis.period for ladder in ladders])
    if not noisy:
        sample = replace(
            sample,
            masses=sample.masses.sum(axis=0, keepdims=True),
            squares=sample.squares.sum(axis=0, keepdims=True),
            noises=sample.noises[:1],
        )
    binned = replace(sample, design=None).rebinned([ladder.axis.lattice for ladder in ladders])
    return (DeconvolutionFamily if noisy else Family)(binned, ladders)


def _ladder(sample: BinnedData, j: int, kernel: LocalKernel, knots: int | None, paper: bool) -> Ladder:
    d, bins, noisy, marginal = sample.dimension, sample.axes[j], sample.noisy, sample.histogram(j)
    rounding = max(sample.steps[j], fine_period(bins, marginal, sample.n))
    span = Span.around(bins, sample.support[j], margin=max(3.5 * sample.n**-0.2, 2 * rounding))
    narrowest = rounding * kernel.cells * kernel.detail
    widest = max(WIDEST, bins.high - bins.low, 2 * narrowest)
    step = FINENESS[d] * sample.n ** (-0.5 / d)
    if noisy:
        narrowest = max(narrowest, _noise_floor(sample, j, kernel, widest))
        step = max(step, narrowest / 8, (span.length + bins.high - bins.low) / 2 / NOISY_NODES[d])
    # A narrow support under wide noise gets fewer knots, since the lattice must also cover all the readings.
    least = knots or max(math.ceil(LEAST_KNOTS[d] * min(span.length / (bins.high - bins.low), 1)), 8)
    lattice, first, last = lay_lattice(bins, span, step, least)
    # Padding keeps a kernel from wrapping round onto the knots or their mirror images.
    padding = widest * (2 if any(span.closed) else 1) * (0.35 if noisy and d > 1 else 1)
    period = fft.next_fast_len(lattice.size + math.ceil(padding / lattice.step), real=True)
    _require_memory(sample, [1], [period])

    inside = lattice.low + lattice.step * np.arange(first, last + 1)
    below = np.interp(np.append(inside - lattice.step / 2, inside[-1]), bins.nodes, marginal.cumsum() - marginal / 2)
    picks = first + pick_knots(np.diff(below), knots or KNOTS[d])
    axis = LocalAxis(lattice, period, picks, span.closed, averaged=not paper)

    finest = KNOTS_ACROSS * max(max(lattice.step, bins.step) * kernel.detail, axis.spacing.min())
    narrowest = min(max(narrowest, finest), widest)
    if paper:
        widths = widest / 2.0 ** np.arange(math.floor(math.log2(widest / narrowest)), -1, -1)
    else:  # Rungs less than a few percent apart would tell nothing new.
        widths = np.geomspace(narrowest, widest, min(RUNGS[d], 1 + math.ceil(math.log(widest / narrowest) / 0.06)))
    spread = 0 if isinstance(kernel, BandLimitedKernel) else rounding
    return Ladder(axis, kernel, widths / kernel.width, spread)


def _noise_floor(sample: BinnedData, j: int, kernel: LocalKernel, widest: float) -> float:
    """The least width on one axis at which the noise leaves something to see."""
    assert isinstance(kernel, BandLimitedKernel)
    widths = np.geomspace(widest, sample.axes[j].step, 128)
    u = (np.arange(64) + 0.5) / 64
    t = np.outer(kernel.width / widths, u)
    frequencies = [t.ravel() if k == j else np.zeros(1) for k in range(sample.dimension)]
    gains = gain(Spectrum(sample, frequencies)).reshape(t.shape)
    failing = np.flatnonzero(np.average(gains, axis=1, weights=kernel.transform(u) ** 2) > 1)
    floor = float(widths[max(failing[0] - 1, 0)] if len(failing) else widths[-1])
    t = np.linspace(0, kernel.width / floor, 128)
    credible = Spectrum(sample.marginal(j), [t]).credible_reach(0, len(t))
    return min(max(floor, kernel.width / credible), widest)


def _require_memory(sample: BinnedData, knots: Sequence[int], periods: Sequence[int]) -> None:
    d = sample.dimension
    pairs = RUNGS[d] * (RUNGS[d] + 1) // 2
    tables = 36 * RUNGS[d] ** d * math.prod(knots)
    banks = pairs * sum(period * (24 if d == 1 else 16 * count) for count, period in zip(knots, periods))
    banks += 0 if d == 1 else 24 * max(periods) ** 2
    classes = 40 * (len(sample.noises) if sample.noisy else 0) * math.prod(periods)
    cure = "Ask for a smaller grid, or leave out a support that is far narrower than the noise."
    require_memory(tables + banks + classes, "This pointwise fit", cure)
