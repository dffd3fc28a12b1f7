"""The family of kernel estimators that the pointwise rule chooses from, and the majorants of their errors.

Tables over the family have one leading dimension for each axis' rungs, and then one for each axis' knots. Equations
are those of Goldenshluger and Lepski, "On adaptive minimax density estimation on R^d".
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from numpy.typing import ArrayLike
from scipy import fft

from deconv_lab._types import Array
from deconv_lab.methods.binned.sample import BinnedData
from deconv_lab.methods.binned.spectrum import FAINTEST, Spectrum
from deconv_lab.methods.pointwise.kernels import CompactKernel, Ladder
from deconv_lab.numerics.grid import contract, mesh

Rungs = tuple[int, ...]

# Noise may multiply an estimate's variance by this share of n. Much past it, not even an atom would show.
GAIN_LIMIT = 0.05


@dataclass(frozen=True, eq=False)
class Family:
    """The estimators f̂_h of (2.1) for readings without noise. The sample is binned on the ladders' lattices."""

    sample: BinnedData
    ladders: tuple[Ladder, ...]

    @property
    def rungs(self) -> Rungs:
        return tuple(len(ladder.bandwidths) for ladder in self.ladders)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rungs + tuple(len(ladder.axis.picks) for ladder in self.ladders)

    @cached_property
    def allowed(self) -> Array:
        """Which vectors of rungs are candidates. With any candidate, every wider one is too."""
        return np.ones(self.rungs, dtype=bool)

    @cached_property
    def source(self) -> Array:
        """The unsmoothed density on the lattice."""
        return (self.sample.masses.sum(axis=0) / self._cell).astype(np.float32)

    @cached_property
    def estimates(self) -> Array:
        return self._table(self.source, [ladder.transforms for ladder in self.ladders])

    def auxiliaries(self) -> Iterator[tuple[Rungs, Rungs, Array]]:
        """Each distinct f̂_{h,η} of §2.1.2, after the rungs of h ∨ η and of h ∧ η, which are all that it depends on."""
        pairs = [np.tril_indices(count) for count in self.rungs]
        halves = [each.transforms[:, : each.axis.period // 2 + 1].astype(self.source.dtype) for each in self.ladders]
        products = [half[a] * half[b] for half, (a, b) in zip(halves, pairs)]
        wide, narrow = ([pair[side].tolist() for pair in pairs] for side in (0, 1))
        for index, values in self._convolutions(self.source, products):
            yield tuple(a[i] for a, i in zip(wide, index)), tuple(b[i] for b, i in zip(narrow, index)), values

    def deviations(self) -> tuple[Array, Array]:
        """Each estimate's local standard error, and the most that one row can add to it."""
        variances, peaks = self._variances()
        return np.sqrt(np.maximum(variances, 0)), self._per_rung(peaks / self.sample.n)

    def proof_majorants(self, share: float = 1.0) -> tuple[Array, Array]:
        """M̂_h(K, x) and M̂_h(Q, x) of (2.9), with this share of the κ that Theorem 2 takes at p = 2.

        Kernels without compact support have no Q. There the bounds in (2.9) give way to what they bound.
        """
        d, n = len(self.ladders), self.sample.n
        level = share * ((4 * d + 2) * 2 + 4 * (d + 1)) * math.log(n)
        kernels = [ladder.kernel for ladder in self.ladders if isinstance(ladder.kernel, CompactKernel)]
        if len(kernels) < d:
            errors, peaks = self.deviations()
            majorants = 4 * math.sqrt(level) * errors + 4 * level * peaks
            return majorants, majorants
        height = max(math.prod(np.abs(kernel(np.linspace(0, 0.5, 501))).max() for kernel in kernels), 1)
        volumes = math.prod(mesh([ladder.bandwidths for ladder in self.ladders]))
        unit = self._per_rung(height**2 * level / (n * volumes))
        envelopes = [
            kernel.envelope(ladder.axis.lags / ladder.bandwidths[:, None], ladder.bandwidths / ladder.bandwidths[-1])
            / ladder.bandwidths[:, None]
            for kernel, ladder in zip(kernels, self.ladders)
        ]
        own, joint = (
            4 * np.sqrt(unit * np.maximum(self._sums(self.sample.masses, taps), 0)) + 4 * unit
            for taps in ([np.abs(ladder.taps) for ladder in self.ladders], envelopes)
        )
        return own, joint

    def _variances(self) -> tuple[Array, Array]:
        """Σ w_i² K_h(X_i − x)², and the largest |K_h|."""
        peaks = math.prod(mesh([np.abs(ladder.taps).max(axis=1) for ladder in self.ladders]))
        return self._sums(self.sample.squares, [ladder.taps**2 for ladder in self.ladders]), np.asarray(peaks)

    @property
    def _cell(self) -> float:
        return math.prod(ladder.axis.lattice.step for ladder in self.ladders)

    def _per_rung(self, values: ArrayLike) -> Array:
        return np.reshape(values, self.rungs + (1,) * len(self.rungs)).astype(np.float32)

    def _sums(self, classes: Array, taps: Sequence[Array]) -> Array:
        return self._table(classes.sum(axis=0), [fft.fft(rows).real for rows in taps])

    def _table(self, table: Array, transforms: Sequence[Array]) -> Array:
        result = np.empty(self.shape, dtype=np.float32)
        for index, values in self._convolutions(table, transforms):
            result[index] = values
        return result

    def _convolutions(self, table: Array, transforms: Sequence[Array]) -> Iterator[tuple[Rungs, Array]]:
        """A table on the lattice convolved with every product of one kernel for each axis, at the knots."""
        axes = [ladder.axis for ladder in self.ladders]
        if len(axes) == 1:
            (axis,), spectrum = axes, fft.rfft(table, axes[0].period)
            rows = axis.read(fft.irfft(transforms[0][:, : len(spectrum)].astype(table.dtype) * spectrum, axis.period))
            yield from (((i,), row) for i, row in enumerate(rows.astype(np.float32)))
            return
        banks = [
            axis.matrices(rows.astype(table.dtype), size) for axis, rows, size in zip(axes, transforms, table.shape)
        ]

        def descend(partial: Array, index: Rungs) -> Iterator[tuple[Rungs, Array]]:
            if len(index) == len(axes):
                yield index, partial.reshape(self.shape[len(axes) :]).astype(np.float32, copy=False)
                return
            for i, matrix in enumerate(banks[len(index)]):  # Each product eats the first axis and appends its knots.
                yield from descend(partial.reshape(matrix.shape[1], -1).T @ matrix.T, (*index, i))

        yield from descend(table, ())


@dataclass(frozen=True, eq=False)
class DeconvolutionFamily(Family):
    """The same with deconvolution kernels, which differ from class to class and need not be separable."""

    @cached_property
    def allowed(self) -> Array:
        powers = [ladder.transforms[:, index] ** 2 for ladder, index in zip(self.ladders, self._band)]
        powers[-1] = powers[-1] * np.where(self._band[-1] > 0, 2, 1)
        gains = contract(gain(self._spectrum), [rows / rows.sum(axis=1, keepdims=True) for rows in powers])
        allowed = gains <= 1
        for j in range(allowed.ndim):
            allowed = np.flip(np.logical_and.accumulate(np.flip(allowed, j), axis=j), j)
        allowed.flat[-1] = True
        return allowed

    @cached_property
    def source(self) -> Array:
        """The readings with the noise divided out, at the frequencies that some candidate passes."""
        passed = [(ladder.transforms[:, index] != 0).T.astype(float) for ladder, index in zip(self.ladders, self._band)]
        needed = contract(self.allowed.astype(float), passed) > 0
        band = np.ix_(*self._band)
        spectrum = self._spectrum.divided(np.stack([fft.rfftn(m, self._periods)[band] for m in self.sample.masses]))
        # Linear binning has smoothed the readings with a tent, which is divided out too.
        tent = math.prod(
            mesh([np.sinc(fft.fftfreq(size)[index]) ** 2 for size, index in zip(self._periods, self._band)])
        )
        return self._invert(spectrum * needed / tent)

    def _variances(self) -> tuple[Array, Array]:
        variances, peaks = np.zeros(self.shape, dtype=np.float32), np.zeros(self.rungs)
        squares = [fft.rfftn(each.astype(np.float32), self._periods) for each in self.sample.squares]
        for index in zip(*np.nonzero(self.allowed)):
            passband = [ladder.transforms[i, band] for ladder, i, band in zip(self.ladders, index, self._band)]
            transform, total = math.prod(mesh(passband)), 0
            for square, filter_, share in zip(squares, self._spectrum.gains, self.sample.shares):
                kernel = self._invert((transform * filter_).astype(np.complex64)) ** 2
                total = total + square * fft.rfftn(kernel)
                peaks[index] += share * kernel.max()
            variance = fft.irfftn(total, self._periods)
            variances[index] = reduce(lambda t, ladder: ladder.axis.read(np.moveaxis(t, 0, -1)), self.ladders, variance)
        return variances, np.sqrt(peaks)

    @property
    def _periods(self) -> list[int]:
        return [ladder.axis.period for ladder in self.ladders]

    @cached_property
    def _band(self) -> list[Array]:
        """The indices, in a real transform, of the frequencies that each axis' narrowest kernel passes."""
        band = [np.flatnonzero(np.abs(ladder.axis.frequencies) * ladder.bandwidths[0] < 1) for ladder in self.ladders]
        band[-1] = band[-1][band[-1] <= self._periods[-1] // 2]
        return band

    @cached_property
    def _spectrum(self) -> Spectrum:
        # A forward transform holds the characteristic function at −t.
        return Spectrum(self.sample, [-ladder.axis.frequencies[i] for ladder, i in zip(self.ladders, self._band)])

    def _invert(self, spectrum: Array) -> Array:
        whole = np.zeros([*self._periods[:-1], self._periods[-1] // 2 + 1], dtype=spectrum.dtype)
        whole[np.ix_(*self._band)] = spectrum / self._cell
        return fft.irfftn(whole, self._periods)


def gain(spectrum: Spectrum) -> Array:
    """The variance of the deconvolved characteristic function, a learned law's included, over the most allowed."""
    sample = spectrum.sample
    own = sample.squares.reshape(len(sample.noises), -1).sum(axis=1)
    learned = sample.shares / np.array([noise.sample_size for noise in sample.noises])
    bound = np.tensordot(own + learned, np.abs(spectrum.gains) ** 2, 1)
    bound = np.maximum(bound, 1 / (sample.n * np.maximum(spectrum.strength, FAINTEST)))
    return np.asarray(bound / (GAIN_LIMIT + 3 / sample.n))


def orientations(wide: Rungs, narrow: Rungs) -> Iterator[tuple[Rungs, Rungs]]:
    """Every (h, η) whose larger and smaller rungs on each axis are these."""
    for choice in itertools.product(*({(a, b), (b, a)} for a, b in zip(wide, narrow))):
        h, eta = zip(*choice)
        yield h, eta
