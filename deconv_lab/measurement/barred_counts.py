"""Counts that came as readings with root bars, and are modelled as the counts that they are."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from scipy.special import betainc, betaln, gammaincc, gammaln, xlogy

from deconv_lab._types import Array
from deconv_lab.data.rows import Block, Rows, Tally
from deconv_lab.measurement.counts import CountModel, Levels, Poisson, tallied
from deconv_lab.measurement.prepared import Prepared
from deconv_lab.measurement.root_bars import RootBars

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(6)
_RATES, _STEPS = 40, 300  # In the fit that shares the zeros out among the exposures.


class Dispersed(Poisson):
    """Counts whose variance is `dispersion` times their mean m.

    Over 1 they are negative binomial. Under 1, a Poisson count of mean dispersion × m is added to the rest of m, which
    is rounded up or down at random. With `unseen` exposures and their shares, a count of 0 has any one of them.
    """

    def __init__(self, dispersion: float, unseen: tuple[Array, Array] | None = None) -> None:
        super().__init__()
        self.dispersion, self.unseen = round(dispersion, 6), unseen

    def unit_variance(self, x: Array) -> Array:
        return max(self.dispersion, 1e-6) * x

    def log_chance(self, counts: Array, means: Array) -> Array:
        d = self.dispersion
        if d < 1:
            return np.log(np.maximum(self._below(counts + 1, means) - self._below(counts, means), 1e-300))
        if d == 1:
            return xlogy(counts, means + 1e-300) - means - gammaln(counts + 1)
        shape = means / (d - 1) + 1e-300
        return counts * np.log1p(-1 / d) - shape * np.log(d) - betaln(counts + 1, shape) - np.log(counts + shape)

    def log_mass(self, counts: Array, sizes: Array, x: Array) -> Array:
        own = self.log_chance(counts, sizes * x)
        if self.unseen is not None and (zero := np.broadcast_to(counts == 0, own.shape)).any():
            exposures, shares = self.unseen
            means = np.broadcast_to(x, own.shape)[zero][:, None] * exposures
            own[zero] = np.log(np.exp(self.log_chance(np.zeros(()), means)) @ shares + 1e-300)
        return own

    def _below(self, k: Array, means: Array) -> Array:
        """P(count < k)."""
        d = self.dispersion
        if d > 1:
            return betainc(means / (d - 1) + 1e-300, k, 1 / d)
        whole, part = np.divmod((1 - d) * means, 1)
        left = np.array([k - whole, k - whole - 1])
        down, up = gammaincc(np.maximum(left, 1), d * means) * (left > 0)
        return down + part * (up - down)

    def fewer(self, k: Array, size: float, edges: Array) -> Array:
        if self.dispersion == 1:
            return Poisson().fewer(k, size, edges)
        distinct, which = np.unique(k, return_inverse=True)
        counts, lows = distinct[:, None], size * edges[:-1]
        widths = np.maximum(size * np.diff(edges), 1e-9 * (1 + lows))
        # The chance falls from 1 to 0 within this reach of k, and only that part of a cell is integrated.
        reach = 5 * np.sqrt(self.dispersion * counts) + 1
        starts = np.clip(counts - reach - lows, 0, widths)
        spans = np.clip(counts + reach + 12 * self.dispersion - lows, 0, widths) - starts
        near = np.nonzero((spans > 0) & (counts > 0))
        nodes = (lows + starts)[near][:, None] + spans[near][:, None] * (_NODES + 1) / 2
        starts[near] += spans[near] * (self._below(distinct[near[0], None], nodes) @ _WEIGHTS) / 2
        return (starts / widths)[which]


@dataclass(frozen=True, eq=False, kw_only=True)
class BarredCounts(CountModel):
    """Of one column."""

    law: Dispersed
    bars: RootBars

    @classmethod
    def read(cls, prepared: Prepared) -> Self:
        (bars,), strata = prepared.plan.root_bars, prepared.plan.strata
        assert bars is not None
        rows, law, units = _sized(prepared, bars), Dispersed(bars.dispersion), 1 if strata is None else len(strata)
        zeros, known = rows.sum(_unseen), rows.map(_known)
        if not known.sum(len):
            known = rows
        levels = Levels.of(known, whole=False)
        tally = tallied(known, levels, units)
        if len(zeros.keys) and known is not rows:
            of_zeros, of_all = _exposures(law, levels, tally, units, zeros.sums[0].sum())
            keys = np.arange(len(of_zeros))[:, None] * units + zeros.keys
            tally += Tally(keys.ravel(), (zeros.sums[:, None] * of_zeros[:, None]).reshape(2, -1))
            law = Dispersed(bars.dispersion, (levels.sizes, of_all))
        return cls.counted(law, levels, tally, strata, bars=bars)

    @property
    def notes(self) -> tuple[str, ...]:
        d = self.bars.dispersion
        kind = "Poisson counts" if d == 1 else f"counts with {d:.3g} times Poisson's variance"
        rates = "rates from " * (len(self.levels.sizes) > 1)
        return (f"The error bars are the roots of counts, so the readings were taken as {rates}{kind}.",)

    def rows(self, prepared: Prepared) -> Rows:
        return _sized(prepared, self.bars)

    def classify(self, block: Block) -> Array:
        return np.where(block.sides["vague"], -1, super().classify(block))

    def scaled(self, factor: float, *, found: bool = False) -> Self:
        law = Dispersed(self.law.dispersion * factor**2, self.law.unseen)
        return replace(self, law=law, share=min(self.share * factor**2, 1.0))


def _sized(prepared: Prepared, bars: RootBars) -> Rows:
    """Rows with their exposures. Those that are "unseen" have a typical one, and those that are "vague" say nothing."""
    assert prepared.plan.stated is not None
    (column,) = prepared.plan.stated.columns
    return prepared.rows.map(partial(_with_sizes, bars, column.bars, column.factor * float(column.law.sd[0])))


def _with_sizes(bars: RootBars, names: tuple[str, ...], factor: float, block: Block) -> Block:
    sds = factor * np.mean([np.abs(block.sides[name]) for name in names] or [np.ones(len(block))], axis=0)
    y, vague = np.maximum(block.values[0], 0), np.isinf(sds)
    sizes = bars.exposures(y, np.where(vague, 1, sds))
    sides = {"size": np.nan_to_num(sizes, nan=1 / bars.unit), "unseen": np.isnan(sizes), "vague": vague}
    return replace(block, values=[y]).with_sides(**sides)


def _known(block: Block) -> Block:
    return block.without(block.sides["unseen"] | block.sides["vague"])


def _unseen(block: Block) -> Tally:
    """By cluster."""
    block = block.without(~block.sides["unseen"] | block.sides["vague"])
    return Tally.of(block.sides.get("clusters", np.zeros(len(block))).astype(np.intp), [block.masses, block.squares])


def _exposures(law: Dispersed, levels: Levels, tally: Tally, units: int, zeros: float) -> tuple[Array, Array]:
    """Each level's share of the zeros whose exposure is unseen, and of all the rows.

    They are fitted by EM, together with a free distribution of rates, which is taken to be the same at every level.
    """
    if len(levels.sizes) == 1:
        return np.ones(1), np.ones(1)
    cells = Tally.of(tally.keys // units, tally.sums[:1])
    (counts, level), (weights,) = np.divmod(cells.keys, len(levels.sizes)), cells.sums
    sizes, seen = levels.sizes[level], np.bincount(level, weights)
    top = np.minimum(counts / sizes, 10 / levels.sizes.min())  # Above that, a rate gives no zeros.
    rates = np.linspace(0, top.max() ** (1 / 3), _RATES) ** 3
    logs = law.log_chance((top * sizes)[:, None], sizes[:, None] * rates)
    likelihoods = np.exp(logs - logs.max(axis=1, keepdims=True))
    none = np.exp(law.log_chance(np.zeros(()), levels.sizes[:, None] * rates))
    masses, shares = np.full(_RATES, 1 / _RATES), seen / seen.sum()
    for _ in range(_STEPS):
        joint = shares[:, None] * none * masses
        joint *= zeros / joint.sum()
        masses = masses * ((weights / (likelihoods @ masses)) @ likelihoods) + joint.sum(axis=0)
        shares = (seen + joint.sum(axis=1)) / (seen.sum() + zeros)
    return joint.sum(axis=1) / zeros, shares
