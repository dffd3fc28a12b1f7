"""The sample as counts in cells, with the chance of each cell given X: all that the likelihood needs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from deconv_lab._types import Array
from deconv_lab.methods.binned.sample import BinnedData
from deconv_lab.methods.likelihood.blur import Blur
from deconv_lab.methods.likelihood.pilot import OFFSET, Pilot, graded
from deconv_lab.numerics.grid import Axis

if TYPE_CHECKING:
    from scipy.sparse import sparray

_CELLS = {1: 160, 2: 40}  # The most on one axis.
_STEP = {1: 0.05, 2: 0.14}  # Their width in the middle, in sds of the readings.
_POOLS = {1: 6, 2: 3}  # Layers of like noise are pooled into this many at most, under the mixture of their laws.
_ALIKE = 1.03  # Layers that differ in X are fitted apart, unless the sizes of their noise are within this ratio.
_STRAY = 1e-12  # The density of readings that nothing explains, so that no one of them can veto a fit.


@dataclass(frozen=True, eq=False)
class Cells:
    """Cells for the readings on one axis, and what was done to the readings on their way into them."""

    edges: Array
    shares: "sparray"  # (cells, nodes): the part of each of the sample's nodes that goes to each cell.
    boxes: tuple[float, ...]  # The widths of uniform errors that rounding, binning and dithering have added.

    @classmethod
    def of(cls, axis: Axis, edges: Array, step: float, rounded: bool) -> "Cells":
        """Cells near `edges` that show no comb, whatever the spacing `step` of the values."""
        from scipy.sparse import csr_array

        boxes: tuple[float, ...]
        if rounded and step > 3 * axis.step:  # Edges halfway between the values count the rounding exactly.
            lattice, width, boxes = step, axis.step, ()
        else:  # Otherwise each reading is spread over one step, and the model with it.
            lattice, width = axis.step, max(step, axis.step)
            boxes = (axis.step,) + (step,) * (int(rounded) + int(step > axis.step))
        edges = axis.low + lattice * (np.unique(np.floor((edges - axis.low) / lattice)) + 0.5)
        lower, upper = axis.nodes - width / 2, axis.nodes + width / 2
        first = np.clip(np.searchsorted(edges, lower + 1e-6 * axis.step) - 1, 0, len(edges) - 2)
        last = np.clip(np.searchsorted(edges, upper - 1e-6 * axis.step) - 1, first, len(edges) - 2)
        starts = np.r_[0, np.cumsum(last - first + 1)]
        node = np.repeat(np.arange(axis.size), last - first + 1)
        cell = first[node] + np.arange(starts[-1]) - starts[node]
        share = (np.minimum(edges[cell + 1], upper[node]) - np.maximum(edges[cell], lower[node])) / width
        return cls(edges, csr_array((share, cell, starts), shape=(axis.size, len(edges) - 1)).T, boxes)


def blur_of(sample: BinnedData, layers: Sequence[int], boxes: Sequence[Sequence[float]], *, tails: bool = True) -> Blur:
    """The noise of a row drawn from `layers`, plus uniform errors of the widths in `boxes`, one list a column."""
    shares = sample.shares[list(layers)] + 1e-300
    shares /= shares.sum()

    def characteristic(*t: Array) -> Array:
        value = sum(share * sample.noises[k].characteristic(*t) for share, k in zip(shares, layers))
        for u, widths in zip(t, boxes):
            for width in widths:
                value = value * np.sinc(u * width / (2 * np.pi))
        return np.broadcast_to(value, np.broadcast_shapes(*(u.shape for u in t)))

    typical = shares @ np.minimum([sample.noises[k].sd for k in layers], 10)
    sds = [float(np.sqrt(sd**2 + np.sum(np.square(widths)) / 12)) for sd, widths in zip(typical, boxes)]
    return Blur.of(characteristic, sds, [tails * (axis.high - axis.low + 4) for axis in sample.axes])


@dataclass(frozen=True, eq=False)
class Pool:
    """Layers that are counted together, and their cells."""

    layers: Array
    cells: tuple[Cells, ...]
    kept: Array  # The cells near any reading. All the others count as one, which comes last and is empty.
    gather: "sparray"  # (kept cells + 1, nodes of one layer)

    @classmethod
    def of(cls, sample: BinnedData, pilots: Sequence[Pilot], layers: Array, fineness: float) -> "Pool":
        from scipy.sparse import csr_array, kron, vstack

        d, cells = sample.dimension, []
        sds = np.min([sample.noises[k].sd for k in layers], axis=0)
        for axis, pilot, sd, step, rounded in zip(sample.axes, pilots, sds, sample.steps, sample.rounded):
            least = max(min(sd, 2) / (8 if d == 1 else 3), axis.step)
            margin = max(0.5, 2.1 * step, 2.1 * axis.step)
            edges = graded(
                pilot.readings,
                axis.low - margin,
                axis.high + margin,
                scale=1,
                n=sample.n,
                step=_STEP[d] / fineness,
                least=least,
                most=int(_CELLS[d] * min(fineness, 2)),
            )
            cells.append(Cells.of(axis, edges, step, rounded))
        gather = csr_array(reduce(lambda a, b: kron(a, b, format="csr"), [c.shares for c in cells]))
        near = (gather @ sample.masses[layers].sum(axis=0).ravel() > 1e-14).reshape([len(c.edges) - 1 for c in cells])
        for j in range(d):
            near = near | np.roll(near, 1, axis=j) | np.roll(near, -1, axis=j)
        kept = np.flatnonzero(near | (d == 1))
        return cls(layers, tuple(cells), kept, vstack([gather[kept], csr_array((1, gather.shape[1]))], format="csr"))

    def count(self, table: Array) -> Array:
        """Sum a table of the sample's, of shape (layers, *sizes), over this pool's layers and into its cells."""
        return self.gather @ table[self.layers].sum(axis=0).ravel()

    def expected(self, sample: BinnedData, values: Sequence[Array], masses: Array) -> Array:
        """Each cell's share of all the readings, if X has `masses` in the cells between `values`.

        It serves to compare like noise laws, so their far tails, which are costly, are left out.
        """
        shares = self._blur(sample, tails=False).applied([cells.edges for cells in self.cells], values, masses)[
            self.kept
        ]
        return sample.shares[self.layers].sum() * np.r_[shares, 1 - shares.sum()]

    def _blur(self, sample: BinnedData, *, tails: bool = True) -> Blur:
        return blur_of(sample, list(self.layers), [cells.boxes for cells in self.cells], tails=tails)

    def chances(self, sample: BinnedData, values: Sequence[Array]) -> Array:
        """The (cells, cells of X) matrix of the chance that a row is in this pool and cell, given X."""
        edges = [cells.edges for cells in self.cells]
        chances = self._blur(sample).matrix(edges, values)[self.kept]
        volumes = reduce(np.multiply.outer, map(np.diff, edges)).ravel()[self.kept]
        np.maximum(chances, _STRAY * volumes[:, None], out=chances)
        total = chances.sum(axis=0)
        chances = np.vstack([chances, np.maximum(1 - total, _STRAY)])
        chances *= sample.shares[self.layers].sum() / np.maximum(total, 1)
        return chances


def pooled(sample: BinnedData, pilots: Sequence[Pilot], fineness: float) -> list[list[Pool]]:
    """The pools of each set of rows that share a distribution of X, the heaviest set first."""
    sizes = np.array([np.prod(noise.sd + 0.05) for noise in sample.noises])
    layers = np.array([k for k in np.argsort(sizes, kind="stable") if sample.shares[k] > 0])
    if sample.entangled:
        runs = _alike(sample, layers, sizes) if sample.dimension == 1 else _runs(sample, layers, _POOLS[2])
        runs.sort(key=lambda run: -sample.shares[run].sum())
        return [[Pool.of(sample, pilots, run, fineness)] for run in runs]
    runs = _runs(sample, layers, _POOLS[sample.dimension])
    return [[Pool.of(sample, pilots, run, fineness / len(runs) ** 0.25) for run in runs]]


def _alike(sample: BinnedData, layers: Array, sizes: Array) -> list[Array]:
    """The layers, in order, cut wherever their noise has grown, though not into runs of only a few rows."""
    fewest = max(30 / sample.n, 0.5 / np.sqrt(sample.n)) + OFFSET
    cuts = [0]
    for k in range(1, len(layers)):
        rows = min(sample.shares[layers[cuts[-1] : k]].sum(), sample.shares[layers[k:]].sum())
        if rows > fewest and sizes[layers[k]] > _ALIKE * sizes[layers[cuts[-1]]]:
            cuts.append(k)
    return np.split(layers, cuts[1:])


def _runs(sample: BinnedData, layers: Array, most: int) -> list[Array]:
    """The layers, in order, cut into at most `most` runs of about equal weight."""
    if len(layers) <= most:
        return list(layers[:, None])
    shares = sample.shares[layers]
    labels = np.floor(most * (np.cumsum(shares) - shares / 2) - OFFSET)
    return np.split(layers, np.flatnonzero(np.diff(labels)) + 1)


def fluctuations(sample: BinnedData, pools: Sequence[Pool], count: int, rng: np.random.Generator) -> Array:
    """`count` draws of the sampling error of the pools' counts, side by side, as shares of the whole sample."""
    from scipy.sparse import csr_array, kron, vstack

    design = sample.design
    if design is not None:
        members = [csr_array(np.isin(np.arange(len(sample.masses)), pool.layers)[None] * 1.0) for pool in pools]
        gather = vstack([kron(member, pool.gather) for member, pool in zip(members, pools)])
        design = replace(design, masses=design.masses @ gather.T)
    masses, squares = (np.concatenate([pool.count(t) for pool in pools]) for t in (sample.masses, sample.squares))
    return replace(sample, masses=masses, squares=squares, design=design).fluctuations(count, rng)
