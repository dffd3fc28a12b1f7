"""Repeated readings: the shift between occasions, the law of the error, and each row's mean."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.rows import Block, Rows, Sums
from deconv_lab.data.window import Constant, Window, find_window
from deconv_lab.measurement.classes import Describer
from deconv_lab.measurement.laws.algebra import marginal
from deconv_lab.measurement.laws.repeated import Evidence, Pairs, Repeated, directions
from deconv_lab.measurement.occasions import LONG_TABLE
from deconv_lab.numerics.fourier import convolve

_FEWEST_PAIRS = 10
_BLOCKS = 40  # Random blocks of rows, which the bootstrap of the learned law reweights.
_GAPS, _SUMS = 4096, 512


def _cube(occasions: int, block: Block) -> Array:
    """The readings as (quantities, occasions, rows)."""
    return np.array(block.values).reshape(len(block.values) // occasions, occasions, len(block))


def row_means(occasions: int, shifts: Array | None, block: Block) -> Block:
    """Each row's mean of each quantity, with the side "noise": how many occasions have each set of quantities."""
    cube = _cube(occasions, block)
    present = ~np.isnan(cube)
    if shifts is not None:
        cube -= shifts[:, :, None]
    means = np.where(present, cube, 0).sum(axis=1) / present.sum(axis=1)
    if shifts is None:
        return replace(block, values=list(means))
    codes = np.sum([present[j].astype(np.uint8) << j for j in range(len(cube))], axis=0, dtype=np.uint8)
    counts = np.array([(codes == code).sum(axis=0) for code in range(1, 2 ** len(cube))], dtype=float)
    return replace(block, values=list(means)).with_sides(noise=counts)


@dataclass(frozen=True, eq=False)
class Occasions:
    """What is known before the error's law is: everything here is on the working scale."""

    count: int
    spreads: tuple[Window, ...]  # Of each quantity's range within a row. Rows beyond the window teach nothing.
    shifts: Array  # (quantities, occasions), from the reference.
    references: tuple[int, ...]
    drifts: Array  # (blocks, quantities)

    @classmethod
    def of(cls, rows: Rows, names: Sequence[str], labels: Sequence[str], count: int, reference: Any) -> "Occasions":
        spreads = []
        for j, name in enumerate(names):
            ranges = rows.map(partial(_ranges, count, j))
            if ranges.sum(_readings) < _FEWEST_PAIRS:
                raise ValueError(
                    f"Learning the noise needs at least {_FEWEST_PAIRS} rows with two readings of {name!r}."
                )
            try:
                spreads.append(find_window(ranges, 0, 1))
            except Constant:
                raise ValueError(
                    f"The readings of {name!r} are copies of each other, so they show no noise. "
                    "For exact readings, pass one column and NoNoise()."
                ) from None
        limits = np.array([spread.axis.high for spread in spreads])
        normal, pulls, usage = rows.sum(partial(_occasion_sums, count, limits))
        shifts, references, drifts = [], [], []
        for j, seen in enumerate(np.einsum("bjoo->jo", normal) > 0):
            references.append(_reference(reference, labels, j, count, seen))
            inverse = np.linalg.pinv(normal[:, j].sum(axis=0), rtol=1e-10, hermitian=True)
            solution = inverse @ pulls[:, j].sum(axis=0)
            shifts.append(np.where(seen, solution - solution[references[-1]], 0))
            errors = (pulls[:, j] - normal[:, j] @ solution) @ inverse
            drifts.append((errors - errors[:, [references[-1]]]) @ usage[j] / usage[j].sum())
        return cls(count, tuple(spreads), np.array(shifts), tuple(references), np.transpose(drifts))

    def learn(self, rows: Rows, windows: Sequence[Window], labels: Sequence[str]) -> "Lesson":
        """Learn the error's law, in the standard units of the row means' `windows`."""
        centre, scale = np.array([(window.centre, window.scale) for window in windows]).T
        widths = np.array([spread.scale for spread in self.spreads]) / scale
        limits = np.array([spread.axis.high for spread in self.spreads])
        gaps = (limits + np.ptp(self.shifts, axis=1)) / scale
        reach = np.array([max(w.axis.high - w.centre, w.centre - w.axis.low) for w in windows]) / scale
        lines = directions(len(windows)) / widths
        # The odd factors keep rounded readings off the edges of bins.
        tops = 1.0137 * np.abs(lines) @ gaps, 2.0137 * np.abs(lines) @ reach
        *binned, sizes = rows.sum(_PairBinner(self.count, limits, self.shifts, centre, scale, reach, lines, *tops))
        _require_alike(sizes, labels)
        pairs = []
        for line, top_gap, top_sum, by_gap, by_sum, squares, (weight, square) in zip(lines, *tops, *binned):
            if weight and weight**2 / square >= 2 and by_gap[:, 1:].any() and by_sum.any():
                gap_nodes, sum_nodes = np.linspace(0, top_gap, _GAPS), np.linspace(-top_sum, top_sum, _SUMS)
                pairs.append(Pairs(line, gap_nodes, by_gap, sum_nodes, by_sum, squares, weight**2 / square))
        if len(pairs) < len(windows) or any(np.count_nonzero(each.direction) > 1 for each in pairs[: len(windows)]):
            raise ValueError("The repeated readings differ only by a fixed shift, so they show no noise to learn.")
        growth = tuple(_growth(each) for each in pairs[: len(windows)])
        return Lesson(Evidence(pairs, self.drifts / scale), gaps, growth)


@dataclass(frozen=True, eq=False)
class Lesson:
    evidence: Evidence
    largest: Array  # The widest gap between two readings, in standard units.
    growth: tuple[float, ...]  # The gaps' rms in the top third of rows over that in the bottom; 1 if within chance.

    def law(self, counts: Array) -> Repeated:
        d = len(self.largest)
        return Repeated(self.evidence, (np.arange(1, 2**d)[:, None] >> np.arange(d)) & 1, counts)

    @property
    def describer(self) -> Describer:
        return Describer(_features, self.law)

    @property
    def single(self) -> Repeated:
        """The law of one reading of every quantity."""
        return self.law(np.eye(2 ** len(self.largest) - 1)[-1])

    def errors(self, j: int) -> tuple[Array, Array]:
        """One reading's error as values and weights, out to the largest gap that was seen."""
        law, step = marginal(self.single, j), self.largest[j] / 256
        weights = convolve(np.eye(1, 2048, 1024)[0], step, law.characteristic, blur=2 * step)
        values, weights = step * np.arange(-256, 257), np.maximum(weights[768:1281], 0)
        return values - values @ weights / weights.sum(), weights / weights.sum()


def _features(counts: Array) -> Array:
    return np.asarray(40 * np.log1p(counts))


def _reference(reference: Any, labels: Sequence[str], j: int, count: int, seen: Array) -> int:
    if reference is None:
        return int(seen.argmax())
    if isinstance(reference, str) and reference and reference in labels:
        place = list(labels).index(reference) % count
    elif isinstance(reference, int | np.integer) and -count <= reference < count:
        place = int(reference) % count
    else:
        raise ValueError(f"reference must be one of {list(filter(None, labels))} or a position; got {reference!r}.")
    if not seen[place]:
        raise ValueError(f"The reference {labels[j * count + place]!r} has no reading that is repeated elsewhere.")
    return place


def _spans(cube: Array) -> Array:
    return np.asarray(np.fmax.reduce(cube, axis=-2) - np.fmin.reduce(cube, axis=-2))


def _ranges(occasions: int, j: int, block: Block) -> Block:
    readings = np.array(block.values[j * occasions : (j + 1) * occasions])
    return replace(block, values=[_spans(readings)]).without((~np.isnan(readings)).sum(axis=0) < 2)


def _readings(block: Block) -> float:
    return float(block.sides["counts"].sum()) if "counts" in block.sides else len(block)


def _blocks(block: Block) -> Array:
    """A random block for each row, the same for a whole cluster."""
    keys = block.sides.get("clusters", block.places).astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    keys = (keys ^ (keys >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.asarray((keys >> np.uint64(33)).astype(np.intp) % _BLOCKS)


def _occasion_sums(occasions: int, limits: Array, block: Block) -> Sums:
    """The normal equations of readings = row effect + occasion effect, with the row effects taken out."""
    cube = _cube(occasions, block)
    present = ~np.isnan(cube)
    counts = present.sum(axis=1, keepdims=True)
    residuals = np.where(present, cube - np.where(present, cube, 0).sum(axis=1, keepdims=True) / counts, 0)
    weights = block.masses * (_spans(cube) <= limits[:, None])[:, None, :]
    normal, pulls = np.zeros((_BLOCKS, len(cube), occasions, occasions)), np.zeros((_BLOCKS, len(cube), occasions))
    blocks = _blocks(block).astype(np.uint8)
    ends = np.cumsum(np.bincount(blocks, minlength=_BLOCKS))
    for number, members in enumerate(np.split(np.argsort(blocks, kind="stable"), ends[:-1])):
        marks, weight = present.take(members, axis=2).astype(float), weights.take(members, axis=2)
        weight = weight * (marks.sum(axis=1, keepdims=True) > 1)
        shared = (marks * weight / counts.take(members, axis=2)) @ marks.swapaxes(1, 2)
        normal[number] = (marks * weight).sum(axis=2)[:, :, None] * np.eye(occasions) - shared
        pulls[number] = (residuals.take(members, axis=2) * weight).sum(axis=2)
    return Sums((normal, pulls, (present / counts) @ block.masses))


@dataclass(frozen=True, eq=False)
class _PairBinner:
    occasions: int
    limits: Array
    shifts: Array
    centre: Array
    scale: Array
    reach: Array
    lines: Array
    top_gaps: Array
    top_sums: Array

    def __call__(self, block: Block) -> Sums:
        cube = _cube(self.occasions, block)
        wild = _spans(cube) > self.limits[:, None]
        cube = (cube - (self.shifts + self.centre[:, None])[:, :, None]) / self.scale[:, None, None]
        cube[np.broadcast_to(wild[:, None, :], cube.shape)] = np.nan
        blocks, masses = _blocks(block), block.masses
        squares = block.sides.get("squares", masses)
        by_gap, by_sum = np.zeros((len(self.lines), _BLOCKS * _GAPS)), np.zeros((2, len(self.lines), _BLOCKS * _SUMS))
        totals = np.zeros((len(self.lines), 2))
        for k, line in enumerate(self.lines):
            rows, first, second, shares = _pairs(sum(v * readings for v, readings in zip(line, cube) if v))
            weights, gaps, place = masses[rows] * shares, np.abs(first - second), blocks[rows]
            index = np.minimum(gaps * ((_GAPS - 1) / self.top_gaps[k]) + 0.5, _GAPS - 1).astype(np.intp)
            by_gap[k] = np.bincount(place * _GAPS + index, weights, by_gap.shape[1])
            totals[k] = weights.sum(), squares[rows] @ shares
            level = np.clip((first + second) / self.top_sums[k], -1.5, 1.5)
            index = place * _SUMS + ((np.clip(level, -1, 1) + 1) * ((_SUMS - 1) / 2) + 0.5).astype(np.intp)
            weights *= np.abs(level) <= 1
            by_sum[:, k] = [np.bincount(index, terms, by_sum.shape[2]) for terms in (weights, weights * gaps**2)]
        usual = np.abs(cube) <= self.reach[:, None, None]
        sizes = np.array([usual.sum(axis=2), np.where(usual, np.abs(cube), 0).sum(axis=2)])
        return Sums((by_gap.reshape(-1, _BLOCKS, _GAPS), *by_sum.reshape(2, -1, _BLOCKS, _SUMS), totals, sizes))


def _pairs(readings: Any) -> tuple[Array, Array, Array, Array]:
    """Pairs within rows: their rows, both readings, and their weights, which add to a row's degrees of freedom.

    A row's r readings stand in a ring, each paired with one across from it. That makes r pairs, not r²/2.
    """
    present = ~np.isnan(readings)
    if len(readings) == 2:
        rows = np.flatnonzero(present.all(axis=0))
        return rows, readings[0, rows], readings[1, rows], np.ones(len(rows))
    counts = present.sum(axis=0)
    packed, rows = readings.T[present.T], np.repeat(np.arange(len(counts)), counts)
    start, count = (np.cumsum(counts) - counts)[rows], counts[rows]
    partner = start + (np.arange(len(rows)) - start + np.maximum((count - 1) // 2, 1)) % count
    return rows, packed, packed[partner], (count - 1) / count


def _require_alike(sizes: Array, labels: Sequence[str]) -> None:
    for j, (counts, totals) in enumerate(zip(*sizes)):
        enough = np.flatnonzero(counts >= 50)
        spreads = totals[enough] / counts[enough]
        if len(enough) > 1 and spreads.max() > 3 * spreads.min():
            wide, narrow = (labels[j * len(counts) + enough[k]] for k in (spreads.argmax(), spreads.argmin()))
            raise ValueError(
                f"Columns {wide!r} and {narrow!r} do not look like readings of one quantity: the first is over three "
                "times as spread out. Check their units; for several quantities, pass a dict of name → table. "
                + LONG_TABLE
            )


def _growth(pairs: Pairs) -> float:
    weights, squares = pairs.by_sum.sum(axis=0), pairs.squares_by_sum.sum(axis=0)
    running = np.cumsum(weights) / weights.sum()
    thirds = running - weights / weights.sum() < 1 / 3, running > 2 / 3
    low, high = (max(squares[third].sum() / weights[third].sum(), 1e-3 * pairs.variance) for third in thirds)
    gaps = pairs.by_gap.sum(axis=0) / pairs.by_gap.sum()
    error = math.sqrt(6 * max(gaps @ pairs.gaps**4 / (2 * pairs.variance) ** 2 - 1, 1) / pairs.n)
    return math.sqrt(high / low) if abs(math.log(high / low)) > 3 * error else 1.0
