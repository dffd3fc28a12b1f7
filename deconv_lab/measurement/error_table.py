"""A noise law as a table of masses, and the likelihood matrix that it gives to cells of readings."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import fft, special

from deconv_lab._types import Array
from deconv_lab.measurement.laws.algebra import Linear, centred
from deconv_lab.measurement.laws.bars import Laplace, Normal
from deconv_lab.measurement.laws.base import Noise
from deconv_lab.measurement.laws.formulas import NoNoise, SplitNormal, Tabulated
from deconv_lab.numerics.grid import accumulate, difference, mesh
from deconv_lab.numerics.knots import midpoints

_NODES = {1: 2048, 2: 256}  # On each axis of a lattice.
_PERIOD = {1: 48.0, 2: 28.0}  # Of the finest lattice, in sds.
_WIDENING = {1: 16, 2: 4}  # From one lattice to the next.
_RIPPLE = 1e-4  # Negative mass that is worth curing.
_PROJECTIONS = 20
_NEGLIGIBLE = 1e-7  # Mass that may lie beyond the last lattice.


@dataclass(frozen=True, eq=False)
class ErrorTable:
    """The masses of a noise law in the cells between `edges`, which widen away from 0 if its tails are heavy."""

    edges: tuple[Array, ...]
    masses: Array

    @classmethod
    def of(cls, characteristic: Callable[..., Array], sds: Sequence[float], reach: Sequence[float]) -> "ErrorTable":
        """Invert `characteristic` on ever wider lattices, until they hold all its mass or errors up to `reach`."""
        d = len(sds)
        nodes, widening = _NODES[d], _WIDENING[d]
        inner = np.arange(-nodes // 4, nodes // 4) + 0.5  # The half of a period that wrapping round spares.
        outer = inner[np.abs(inner) > nodes / 4 / widening + 0.5]
        outer = np.r_[outer[outer < 0][::d], outer[outer > 0][::-d]]
        steps = [[max(sd, 1e-7) * _PERIOD[d] / nodes] for sd in sds]
        tables = {(0,) * d: _lattice_cdf(characteristic, [step[0] for step in steps])}
        for j, step in enumerate(steps):
            cdf = np.moveaxis(tables[(0,) * d], j, 0)
            while step[-1] * nodes / 4 < reach[j] and _spills(cdf):
                step.append(step[-1] * widening)
                cdf = _lattice_cdf(lambda t, j=j: characteristic(*(t * (k == j) for k in range(d))), step[-1:])
        places = [[inner] + [outer] * (len(step) - 1) for step in steps]
        blocks = np.empty([len(step) for step in steps], dtype=object)
        for levels in itertools.product(*(range(len(step)) for step in steps)):
            if levels not in tables:
                tables[levels] = _lattice_cdf(characteristic, [step[k] for step, k in zip(steps, levels)])
            rows = [(place[k] - 0.5).astype(int) + nodes // 2 for place, k in zip(places, levels)]
            blocks[levels] = tables[levels][np.ix_(*rows)]
        cdf, edges = np.block(blocks.tolist()), []
        for j, (place, step) in enumerate(zip(places, steps)):
            offsets = np.concatenate([p * s for p, s in zip(place, step)])
            order = np.argsort(offsets)
            edges.append(offsets[order])
            cdf = cdf.take(order, axis=j)
        if d == 1:  # Ripples of an empirical law or a jump cancel in the mean of the two monotone envelopes.
            cdf = np.clip(np.maximum.accumulate(cdf) + np.minimum.accumulate(cdf[::-1])[::-1], 0, 2) / 2
        return cls(tuple(edges), difference(cdf)[(slice(1, None),) * d])

    def moved(self, factors: Sequence[float] | Array, shifts: Sequence[float] | Array) -> "ErrorTable":
        """The law of factor × ε + shift, column by column."""
        factors = [max(factor, 1e-12) for factor in factors]
        other = ErrorTable(tuple(a * e + b for e, a, b in zip(self.edges, factors, shifts)), self.masses)
        if len(self.edges) == 1:  # Many tables are moved from one, and share its sums.
            (a,), (b,), (mean, errors, excess) = factors, shifts, self._excess
            vars(other)["_excess"] = a * mean + b, a * errors + b, a * excess
        return other

    def margin(self, j: int) -> "ErrorTable":
        return self if len(self.edges) == 1 else ErrorTable((self.edges[j],), self.masses.sum(axis=1 - j))

    def quantiles(self, levels: Array) -> Array:
        """Of a law for one column."""
        running = np.r_[0, np.cumsum(np.maximum(self.masses, 0))]
        return np.interp(levels * running[-1], running, self.edges[0])

    def cdf(self, errors: Array) -> Array:
        """Of a law for one column."""
        return np.interp(errors, self.edges[0], np.r_[0, np.cumsum(self.masses)])

    def matrix(self, readings: Sequence[Array], values: Sequence[Array]) -> Array:
        """The chance of a reading in each cell (rows) for X spread evenly over each of its own cells (columns).

        Both sets of cells are given by their edges on each axis. A cell of X may have no width.
        """
        if len(self.edges) == 1:
            sharp, rest = self._below(readings[0][:, None], values[0], 1.0)
            return np.diff(sharp, axis=0) + np.diff(rest, axis=0)
        result = np.empty([math.prod(len(edges) - 1 for edges in axes) for axes in (readings, values)])
        self.fill(result, np.arange(len(result)), readings, values)
        return result

    def fill(self, result: Array, kept: Array, readings: Sequence[Array], values: Sequence[Array]) -> None:
        """For two columns: write the `kept` rows of `matrix` into `result`."""
        (first, second), (left, right) = self._overlaps(readings, values), self._factors
        i, j = np.divmod(kept, len(second))
        tables = result.reshape(len(kept), first.shape[1], second.shape[1])
        np.matmul((first @ left)[i], np.ascontiguousarray((second @ right).swapaxes(1, 2))[j], out=tables)

    @property
    def independent(self) -> bool:
        """Whether this is a law for two columns that is the product of its margins."""
        if len(self.edges) == 1:
            return False
        product = np.outer(self.masses.sum(axis=1), self.masses.sum(axis=0)) / self.masses.sum()
        return bool(np.abs(self.masses - product).max() < 1e-12)

    def marginal_matrices(self, readings: Sequence[Array], values: Sequence[Array]) -> list[Array]:
        """For an `independent` law, the two matrices whose Kronecker product is `matrix`."""
        margins = self.masses.sum(axis=1), self.masses.sum(axis=0) / self.masses.sum()
        return [np.maximum(each @ margin, 0) for each, margin in zip(self._overlaps(readings, values), margins)]

    def _overlaps(self, readings: Sequence[Array], values: Sequence[Array]) -> list[Array]:
        """For each column, the (readings, values, errors) share of a cell of X that an error moves into a cell."""
        return [
            np.diff(np.clip((y[:, None, None] - x[:-1, None] - midpoints(e)) / np.diff(x)[:, None], 0, 1), axis=0)
            for y, x, e in zip(readings, values, self.edges)
        ]

    @cached_property
    def _factors(self) -> tuple[Array, Array]:
        """Of a law for two columns: L and R, as narrow as rounding error allows, such that the masses are L Rᵀ."""
        left, values, right = np.linalg.svd(self.masses, full_matrices=False)
        rank = max(np.count_nonzero(values > 1e-12 * values[0]), 2)  # NumPy multiplies by one column slowly.
        return left[:, :rank] * values[:rank], right[:rank].T

    def stretched(self, readings: Array, values: Array, factors: Array) -> Array:
        """`matrix` in one column, where each of its entries has the error multiplied by its own factor."""
        lower, upper = (self._below(edges[:, None], values, factors) for edges in (readings[:-1], readings[1:]))
        return (upper[0] - lower[0]) + (upper[1] - lower[1])

    def _below(self, y: Array, values: Array, factors: Array | float) -> tuple[Array, Array]:
        """P(X + factor × ε ≤ y) for X even over each cell, as its value with no spread in ε and the rest.

        The rest is a difference of `_excess`, which vanishes in both tails. So small chances keep their digits.
        """
        mean, errors, excess = self._excess
        widths = np.maximum(gaps := np.diff(values), factors * np.diff(self.edges[0]).min())
        above = (y - (midpoints(values) - widths / 2)) / factors
        if np.ndim(factors) == 0 and (widths == gaps).all():  # Each cell then ends where the next begins.
            rest = -np.diff(np.interp((y - values) / factors, errors, excess))
        else:
            rest = np.interp(above, errors, excess) - np.interp(above - widths / factors, errors, excess)
        rates = factors / widths
        return np.clip((above - mean) * rates, 0, 1), rest * rates

    @cached_property
    def _excess(self) -> tuple[float, Array, Array]:
        """The mean μ, and E(u − ε)₊ − (u − μ)₊ at points u between which it is linear."""
        errors, masses = midpoints(self.edges[0]), self.masses / self.masses.sum()
        mean, gaps = float(masses @ errors), np.diff(errors)
        lower = np.r_[0, np.cumsum(np.cumsum(masses)[:-1] * gaps)]
        upper = np.r_[np.cumsum(np.cumsum(masses[::-1])[:-1] * gaps[::-1])[::-1], 0]
        at = int(np.searchsorted(errors, mean))
        peak = np.interp(mean, errors, lower)
        return mean, np.insert(errors, at, mean), np.r_[lower[:at], peak, upper[at:]]


def tabulate(law: Noise, reach: Sequence[float], factor: float = 1.0) -> ErrorTable:
    """The table of a law times `factor`: from its CDF where SciPy has that, else from its characteristic function."""
    if isinstance(law, Linear) and law.matrix.shape == (1, 1):
        return tabulate(law.parts[0], reach, factor * float(law.matrix[0, 0])).moved([1], factor * law.shift)
    if isinstance(law, Tabulated):
        return ErrorTable((law.edges * factor,), law.masses)
    if isinstance(law, SplitNormal):
        sizes = np.where(_STANDARD < 0, law.below, law.above) / law.sd
        masses = _NORMAL.masses * midpoints(sizes)
        return ErrorTable((_STANDARD * sizes,), masses / masses.sum()).moved(factor * law.sd, [0])
    if isinstance(law, Laplace):
        return _LAPLACE.moved([factor * law.scale], [0])
    if isinstance(law, NoNoise) or (isinstance(law, Normal) and law.dimension == 1 and "sd_plus" not in law.given):
        return _NORMAL.moved(factor * law.sd, [0])
    table = ErrorTable.of(centred(law, factor).characteristic, (factor * law.sd).tolist(), reach)
    return table.moved(np.ones(law.dimension), factor * law.mean)


def _symmetric(cdf: Callable[[Array], Array], edges: Array) -> ErrorTable:
    half = np.diff(cdf(edges[: len(edges) // 2 + 1]))
    return ErrorTable((edges,), np.r_[half, half[::-1]])


_STANDARD = np.linspace(-9, 9, 721)
_NORMAL = _symmetric(special.ndtr, _STANDARD)
_LAPLACE = _symmetric(lambda x: np.exp(x) / 2, np.linspace(-30, 30, 1801))


def _spills(cdf: Array) -> bool:
    """Whether the outer half of a lattice's first axis holds more mass than its ripples account for."""
    outer = np.delete(difference(cdf), slice(len(cdf) // 4, 3 * len(cdf) // 4), axis=0)
    return bool(outer.sum() > _NEGLIGIBLE - 3 * outer[outer < 0].sum())


def _lattice_cdf(characteristic: Callable[..., Array], steps: Sequence[float]) -> Array:
    """The CDF, wrapped round one period centred on 0, half a step above each node of a lattice."""
    d = len(steps)
    nodes = _NODES[d]
    angles = mesh([2 * np.pi * (fft.rfftfreq if j == d - 1 else fft.fftfreq)(nodes) for j in range(d)])
    spectrum = np.conj(characteristic(*(angle / step for angle, step in zip(angles, steps))))
    for angle in angles:  # A taper that is flat at 0, and so adds no variance.
        spectrum = spectrum * np.exp(-((angle / 1.7) ** 4))
    masses = fft.irfftn(spectrum, (nodes,) * d)
    if not spectrum.all() and masses[masses < 0].sum() < -_RIPPLE:
        masses = _completed(masses, spectrum)
    return accumulate(fft.fftshift(masses))


def _completed(masses: Array, spectrum: Array) -> Array:
    """Masses without the ripples that come of a characteristic function's being cut off, as an empirical one is.

    They keep `spectrum` wherever it is not 0, and are all but non-negative: accelerated alternating projections.
    """
    known, ahead = spectrum != 0, masses
    for k in range(_PROJECTIONS):
        last, masses = masses, fft.irfftn(np.where(known, spectrum, fft.rfftn(np.maximum(ahead, 0))), masses.shape)
        ahead = masses + k / (k + 3) * (masses - last)
    return masses
