"""A histogram whose bins follow the data wherever they lie, whatever the order, the units or the partitions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.rows import CACHED, Block, Rows, in_parts

_PADDING = 0.3183  # Of a bin, at the low end. It is no round share, so rounded values stay off the edges of bins.
_RESOLUTION = 1e-11  # Values closer than this share of their size are taken to be tied.
_DEPTH = 10


class _Level(NamedTuple):
    """How each bin of the level before is cut into even ones."""

    first: Array
    low: Array
    rate: Array


@dataclass(frozen=True, eq=False)
class _Contents:
    """The least value, the greatest value and the weight in each bin."""

    lows: Array
    highs: Array
    weights: Array

    def __add__(self, other: "_Contents") -> "_Contents":
        return _Contents(np.fmin(self.lows, other.lows), np.fmax(self.highs, other.highs), self.weights + other.weights)

    @property
    def tied(self) -> Array:
        return ~(self.highs - self.lows > np.maximum(_RESOLUTION * np.maximum(-self.lows, self.highs), 1e-150))


@dataclass(frozen=True, eq=False)
class Histogram(_Contents):
    """The bins that hold anything, in order. None holds much of the weight, unless its values are tied."""

    levels: tuple[_Level, ...]
    numbers: Array  # The number of each bin of the last level among those that are held.

    @classmethod
    def of(cls, rows: Rows, column: int, bins: int, share: float) -> "Histogram":
        """Cut the range into `bins`, and go on cutting any that has more than `share` of the weight."""
        levels: tuple[_Level, ...] = ()
        contents = rows.sum(partial(_contents, column, levels, 1))
        while len(levels) < _DEPTH:
            shares = contents.weights / max(contents.weights.sum(), 1e-300)
            crowded = (shares > 1.00317 * share) & ~contents.tied
            if not crowded.any():
                break
            parts = np.where(crowded, np.ceil(bins * shares - _PADDING), 1).astype(np.intp)
            rate = np.divide(parts - 1.1 * _PADDING, contents.highs - contents.lows, where=crowded, out=0.0 * parts)
            low = np.where(crowded, contents.lows - _PADDING / np.maximum(rate, 1e-300), 0)
            levels = (*levels, _Level(np.cumsum(parts) - parts, low, rate))
            contents = rows.sum(partial(_contents, column, levels, int(parts.sum())))
        held = contents.weights > 0
        numbers = np.maximum(np.cumsum(held) - 1, 0)
        return cls(contents.lows[held], contents.highs[held], contents.weights[held], levels, numbers)

    def __len__(self) -> int:
        return len(self.weights)

    @cached_property
    def values(self) -> Array:
        return self.lows + (self.highs - self.lows) / 2

    def locate(self, values: Array) -> Array:
        """The bin of each of the values that were counted. NaN gets the number after the last bin's."""
        missing = np.isnan(values)
        if not missing.any():
            return in_parts(lambda part: self.numbers.take(_locate(self.levels, part)), values)
        bins = np.full(len(values), len(self))
        bins[~missing] = self.locate(values[~missing])
        return bins

    def between(self, edges: Array) -> Array:
        """Increasing edges near those given that cut through no bin."""
        index = np.searchsorted(self.highs[:-1], edges)
        low, high = self.lows[index], self.highs[index]
        room = np.minimum(
            np.diff(self.lows, prepend=-np.inf)[index] - np.r_[0, self.highs - self.lows][index], high - low
        )
        return np.unique(np.where((low < edges) & (edges < high), low - room / 2, edges))


def _locate(levels: Sequence[_Level], values: Array) -> Array:
    if not levels:
        return np.zeros(len(values), dtype=np.intp)
    (_, low, rate), *finer = levels
    index = ((values - low[0]) * rate[0]).astype(np.intp)
    for first, low, rate in finer:
        index = first[index] + ((values - low[index]) * rate[index]).astype(np.intp)
    return index


def _contents(column: int, levels: Sequence[_Level], size: int, block: Block) -> _Contents:
    block = block.without(np.isnan(block.values[column]))
    values, lows, highs = block.values[column], np.full(size, np.inf), np.full(size, -np.inf)
    if not levels:
        total = len(block) if block.weights is None else block.weights.sum()
        return _Contents(*np.array([[values.min(initial=np.inf)], [values.max(initial=-np.inf)], [total]]))
    weights, step = np.zeros(size), max(CACHED, 4 * size)
    for start in range(0, len(values), step):
        part = slice(start, start + step)
        index = _locate(levels, values[part])
        np.minimum.at(lows, index, values[part])
        np.maximum.at(highs, index, values[part])
        weights += np.bincount(index, None if block.weights is None else block.weights[part], size)
    return _Contents(lows, highs, weights)


def quantiles(values: Array, weights: Array, levels: Array | Sequence[float]) -> Array:
    """Of increasing values. The levels are nudged off whole numbers of rows, where rounding error would decide."""
    running = np.cumsum(weights)
    return values[np.searchsorted(running[:-1], (np.asarray(levels) * (1 - 2.1e-6) + 1.317e-6) * running[-1])]


def typical_gap(values: Array, weights: Array) -> float:
    """Between increasing, distinct values, where they are common."""
    order = np.argsort(gaps := np.diff(values))
    return float(quantiles(gaps[order], np.minimum(weights[1:], weights[:-1])[order], [0.4])[0])


def lattice_step(values: Array, weights: Array, readings: float) -> float:
    """The step that increasing, distinct values were rounded to; 0 if they show none."""
    if len(values) < 2 or readings < 1.5 * len(values):
        return 0.0
    gaps, shared = np.diff(values), np.minimum(weights[1:], weights[:-1])
    step = typical_gap(values, weights)
    whole = np.abs(gaps / step - np.maximum(np.round(gaps / step), 1)) < 0.01
    return step if shared @ whole > 0.99 * shared.sum() else 0.0
