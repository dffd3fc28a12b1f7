"""A noise law as a table of masses, found from its characteristic function, and its action on cells."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import fft

from deconv_lab._types import Array
from deconv_lab.methods.likelihood.pilot import midpoints
from deconv_lab.numerics.grid import accumulate, difference, mesh

_NODES = {1: 2048, 2: 256}  # On each axis of a lattice.
_PERIOD = {1: 48.0, 2: 28.0}  # Of the finest lattice, in sds.
_WIDENING = {1: 16, 2: 4}  # From one lattice to the next.
_RIPPLE = 1e-4  # Negative mass that is worth curing.
_PROJECTIONS = 20
_NEGLIGIBLE = 1e-7  # Mass that may lie beyond the last lattice.


@dataclass(frozen=True, eq=False)
class Blur:
    """The masses of a noise law in the cells between `edges`, which widen away from 0 if its tails are heavy."""

    edges: tuple[Array, ...]
    masses: Array

    @classmethod
    def of(cls, characteristic: Callable[..., Array], sds: Sequence[float], reach: Sequence[float]) -> "Blur":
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

    def matrix(self, readings: Sequence[Array], values: Sequence[Array]) -> Array:
        """The chance of a reading in each cell (rows) for X spread evenly over each of its own cells (columns).

        Both sets of cells are given by their edges on each axis.
        """
        if len(self.edges) == 1:
            errors = midpoints(self.edges[0])
            # E(u − ε)₊ is linear between the errors, and its second differences are the chances.
            below, gaps = np.cumsum(self.masses), np.subtract.outer(readings[0], values[0])
            area = np.interp(gaps, errors, np.r_[0, np.cumsum(below[:-1] * np.diff(errors))])
            area += below[-1] * np.maximum(gaps - errors[-1], 0)
            return np.diff(np.diff(area, axis=0), axis=1) / -np.diff(values[0])
        first, second = self._landings(readings, values)
        chances = (first @ self.masses)[:, None] @ np.ascontiguousarray(second.swapaxes(1, 2))
        return chances.reshape(len(first) * len(second), -1)

    def applied(self, readings: Sequence[Array], values: Sequence[Array], masses: Array) -> Array:
        """`matrix` times the flat `masses` of X, at a fraction of its cost in 2-D."""
        if len(self.edges) == 1:
            return self.matrix(readings, values) @ masses
        first, second = self._landings(readings, values)
        table = masses.reshape(first.shape[1], second.shape[1])
        return np.tensordot(first @ self.masses, table @ second, ((1, 2), (1, 2))).ravel()

    def _landings(self, readings: Sequence[Array], values: Sequence[Array]) -> list[Array]:
        """For each axis, the chance of each cell of readings, given the cell of X and the error, in that order."""
        return [
            np.diff(np.clip((y[:, None, None] - x[:-1, None] - midpoints(e)) / np.diff(x)[:, None], 0, 1), axis=0)
            for y, x, e in zip(readings, values, self.edges)
        ]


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
