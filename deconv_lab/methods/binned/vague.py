"""Rows whose noise is so large that their readings say nothing, however far out they lie."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.rows import Block, Rows, Sums
from deconv_lab.data.window import Window
from deconv_lab.distributions.outliers import Outliers
from deconv_lab.measurement.laws.algebra import marginal
from deconv_lab.methods.binned.sample import BinnedData
from deconv_lab.numerics.fourier import convolve

TOO_WIDE = 4.0  # An error bar of more than this many sd of the data makes its row vague.


@dataclass(frozen=True, eq=False)
class Sorted:
    """Rows with error bars, each with the side "vague"."""

    marked: Rows
    windows: list[Window]  # Of the rows that are not vague.
    count: int
    lopsided: bool  # The vague readings lie to one side, so their bars are large because their values are.

    @classmethod
    def of(cls, rows: Rows, windows: list[Window], find: Callable[[Rows], list[Window]]) -> "Sorted":
        """Vague rows would set the scale, and the scale says which rows are vague, so the two are settled in turn."""
        for _ in range(12):
            marked, before = rows.map(partial(_mark, windows)), windows
            count, lean, chance = marked.sum(partial(_lean, windows))
            if count:
                windows = find(marked.map(_without_vague))
            if all(window.scale > 0.9 * earlier.scale for window, earlier in zip(windows, before)):
                break
        return cls(marked, windows, count, bool((lean**2 > 3.5**2 * chance).any()))

    @cached_property
    def sharp(self) -> Rows:
        return self.marked.map(_without_vague)

    def as_read(self, assign: Callable[[Block], Block], layer: int) -> Rows:
        """All the rows, with the vague ones back at their readings in a layer of their own."""
        return self.marked.map(assign).map(partial(_as_read, layer))


def too_wide(windows: Sequence[Window], block: Block) -> Array:
    """The weight of the rows whose bar dwarfs the data, in each column."""
    return np.asarray((_scores(windows, block)[0] > TOO_WIDE) @ block.masses)


def _scores(windows: Sequence[Window], block: Block) -> tuple[Array, Array]:
    """Each error bar in sd of the data, and each reading's distance from the centre in its own bars."""
    centre, scale = np.array([(window.centre, window.scale) for window in windows]).T[:, :, None]
    bars = np.sqrt(block.sides["noise"][: len(windows)])
    return bars / scale, (np.array(block.values) - centre) / np.maximum(bars, 1e-9 * scale)


def _mark(windows: Sequence[Window], block: Block) -> Block:
    """A row is vague if a bar dwarfs the data, or if noise alone could have carried it out of the bulk."""
    bars, scores = _scores(windows, block)
    outside = np.array([(x < w.axis.low) | (x > w.axis.high) for x, w in zip(block.values, windows)])
    vague = ((bars > TOO_WIDE) & (np.abs(scores) < 12)) | (outside & (np.abs(scores) < 5))
    return block.with_sides(vague=np.logical_or.reduce(vague))


def _lean(windows: Sequence[Window], block: Block) -> Sums:
    """The count of vague rows; and the sum of their scores, with its variance if noise alone put them there."""
    block = block.without(~block.sides["vague"])
    bars, scores = _scores(windows, block)
    wide = (bars > TOO_WIDE) & (np.abs(scores) < 12)
    return Sums((len(block), (wide * scores) @ block.masses, wide @ block.sides.get("squares", block.masses)))


def _without_vague(block: Block) -> Block:
    return block.without(block.sides["vague"], "with an error bar too large to tell anything")


def _as_read(layer: int, block: Block) -> Block:
    vague = block.sides["vague"]
    values = [np.where(vague, read, x) for read, x in zip(block.sides["read"], block.values)]
    return replace(block, values=values).with_sides(layers=np.where(vague, layer, block.sides["layers"]))


def thrown_by_noise(sample: BinnedData, outliers: Outliers) -> Array:
    """Which far points a heavy-tailed noise accounts for: none, unless it accounts for about as many as there are."""
    expected, reachable = 0.0, np.ones(len(outliers.points), dtype=bool)
    for j, axis in enumerate(sample.axes):
        edge, law = max(axis.high, -axis.low), marginal(sample.noises[0], j)
        masses = convolve(np.eye(1, 8192)[0], edge / 64, law.characteristic, blur=edge / 32)
        # The tail is taken beyond twice the edge, where X's own spread cannot matter. A Cauchy tail is half as large.
        expected += 2 * sample.n * masses[128:-127].sum()
        distances = np.maximum(np.abs(outliers.points[:, j]), edge)
        reachable &= (distances == edge) | (sample.n * (1 - np.abs(law.characteristic(1 / distances))) > 0.003)
    seen = sample.n * outliers.masses[reachable].sum()
    return reachable & (expected > 0.2 and seen < expected + 4 * math.sqrt(expected) + 1)
