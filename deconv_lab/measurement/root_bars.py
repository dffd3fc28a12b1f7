"""Error bars that give their readings away as counts: k events in an exposure t, read as k / t with a bar of √k / t."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import gammaincc

from deconv_lab._types import Array
from deconv_lab.data.histogram import lattice_step
from deconv_lab.data.rows import Block, Rows

_ROWS = 2000  # Of each block, that are looked at.
_ROUNDING = 0.05  # How far a bar may be from its rule, as a share of itself.
_MOSTLY = 0.99
_CHANCE = 1e-4  # With which other bars may happen to imply whole counts,
_TELLING = 6  # as judged by so many of the least.


def _root(added: float, counts: Array) -> Array:
    return np.sqrt(counts + added)


def _gehrels(counts: Array) -> Array:
    return 1 + np.sqrt(counts + 0.75)


_RULES: tuple[Callable[[Array], Array], ...] = (*(partial(_root, added) for added in (0, 0.5, 1)), _gehrels)
_TABLE = np.geomspace(0.1, 1e13, 4000)


@dataclass(frozen=True, eq=False)
class RootBars:
    """The bar of a count k is √dispersion × rule(k) / t."""

    rule: Callable[[Array], Array]
    dispersion: float  # A count's variance over its mean.
    unit: float  # The reading of one count, in a typical exposure.

    def counts(self, y: Array, bars: Array) -> Array:
        """Those that positive readings imply, not rounded."""
        ratios = np.log(y * np.sqrt(self.dispersion)) - np.log(bars + 1e-300)
        return np.exp(np.interp(ratios, np.log(_TABLE / self.rule(_TABLE)), np.log(_TABLE)))

    def exposures(self, y: Array, bars: Array) -> Array:
        """NaN for a reading of 0 or less, unless the rule gives it a bar."""
        result, some, whole = np.full(len(y), np.nan), y > 0, np.rint(np.maximum(y, 0) / self.unit)
        usual = np.sqrt(self.dispersion) * self.rule(whole) * self.unit
        typical = some & (np.abs(y / self.unit - whole) < 0.01) & (np.abs(bars - usual) < _ROUNDING * usual)
        others, zeros = some & ~typical, ~some & (usual > 0) & (bars > 0)
        result[typical] = 1 / self.unit
        result[others] = np.maximum(np.rint(self.counts(y[others], bars[others])), 1) / y[others]
        result[zeros] = usual[zeros] / self.unit / bars[zeros]
        return result


def sampled(rows: Rows, column: int, side: str) -> Array:
    """Some of a column's readings, above their bars, which are in that side of the rows.

    They are shuffled, or in a sorted table the readings with one bar would seem to `follow` it.
    """
    return np.random.default_rng(0).permutation(np.hstack(rows.few().sum(partial(_some, column, side))), axis=1)


def follow(y: Array, bars: Array) -> bool:
    """Whether rows with neighbouring bars have readings much closer together than those bars allow."""
    order = np.argsort(bars, kind="stable")
    ratios = np.diff(y[order]) ** 2 / (2 * bars[order[1:]] ** 2 + 1e-300)
    return len(y) > 1 and bool(np.minimum(ratios, 10).mean() < 0.5 - 3 / np.sqrt(len(y)))


def recognised(y: Array, bars: Array) -> RootBars | None:
    if np.count_nonzero(y >= 0) < _MOSTLY * len(y) or not ((y > 0) & (bars > 0)).any():
        return None
    best = min(_of_one_exposure(y, bars), key=lambda match: match[0], default=None)
    return best[1] if best else next(_of_rates(y[y > 0], bars[y > 0]), None)


def _some(column: int, side: str, block: Block) -> list[Array]:
    pairs = np.array([each[:: len(block) // _ROWS + 1] for each in (block.values[column], block.sides[side])])
    return [pairs[:, np.isfinite(pairs).all(axis=0)]]


def _of_one_exposure(y: Array, bars: Array) -> Iterator[tuple[float, RootBars]]:
    """Readings that are multiples of one step, with bars that follow a rule far more closely than a constant.

    Each rule that they follow comes with their scatter about it.
    """
    step = lattice_step(*np.unique(y, return_counts=True), len(y))
    if not step:
        return
    counts, own = y[y > 0] / step, bars[y > 0] / step
    for rule in _RULES:
        factor = np.median(own / rule(counts))
        misses = own - factor * rule(counts)
        matched = (np.abs(misses) < _ROUNDING * own) & (np.abs(counts - counts.round()) < 0.01)
        if matched.mean() >= _MOSTLY and factor > 1 - _ROUNDING and misses[matched].std() < 0.1 * bars.std() / step:
            dispersion = float(factor**2) if factor > 1 + _ROUNDING else 1.0
            yield round(misses[matched].std(), 6), RootBars(rule, dispersion, step)


def _of_rates(y: Array, bars: Array) -> Iterator[RootBars]:
    """Readings whose ratios to their bars imply whole counts. Only consecutive ones count as evidence of that."""
    candidates = [(rule, 1.0) for rule in _RULES]
    least = float(np.quantile((y / (bars + 1e-100)) ** 2, 1 - _MOSTLY, method="lower"))
    if 0.01 < least < 0.9:  # That would be a count of 1, with a bar that allows for overdispersion.
        candidates.append((_RULES[0], 1 / least))
    for rule, dispersion in candidates:
        counts = RootBars(rule, dispersion, 1.0).counts(y, bars)
        whole = np.maximum(counts.round(), 1)
        paired = np.intersect1d(whole, np.r_[whole - 1, whole + 1])
        # Where a rule gives a whole number, rounded readings and bars often hit that count by accident.
        misses, least_counts = np.abs(counts - whole), paired[rule(paired) % 1 > 0][:_TELLING]
        if len(least_counts) and np.mean(misses < _ROUNDING * whole) >= _MOSTLY:
            # By chance, twice the worst of m misses, to the power m, would be uniform. Fisher's test joins the counts.
            each = [np.unique(misses[whole == k].round(4)) for k in least_counts]
            surprise = -sum(min(len(own), _TELLING) * np.log(2 * own[-1] + 1e-5) for own in each)
            if gammaincc(len(least_counts), max(surprise, 0)) < _CHANCE:
                yield RootBars(rule, dispersion, float(np.quantile(y / whole, 0.5, method="lower")))
