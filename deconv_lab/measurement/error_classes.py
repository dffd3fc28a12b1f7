"""Rows sorted into a few classes of like error, each with its law on the working scale."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.rows import Block, Rows, Tally, collapsed, hashed, in_parts, look_up
from deconv_lab.measurement import error_law
from deconv_lab.measurement.laws.algebra import centred, marginal, mixed, side_by_side
from deconv_lab.measurement.laws.base import Noise
from deconv_lab.measurement.laws.formulas import Tabulated
from deconv_lab.measurement.prepared import Prepared
from deconv_lab.measurement.replicates import Quantity, Replication
from deconv_lab.measurement.stated import Stated
from deconv_lab.numerics.knots import midpoints
from deconv_lab.numerics.partition import split

_MOST = {1: 24, 2: 6, 3: 6, 4: 4}  # Classes, by dimension.
_MIXED = 24  # In several columns, where classes are wide, the most laws in all their mixtures.
_ALIKE, _RARITY = 0.065, 0.3  # Log error sizes in one class have at most this sd, over its share to half this power.
_APART = 1e3  # A difference between features that always parts two classes.
_BY_SPREAD = range(2, 7)  # Rows with so many readings are also classed by how far these lie apart,
_LEVELS = np.array([0.45, 0.75, 0.92, 0.985])  # at these quantiles.

Features = Callable[[Sequence[Array]], list[Array]]  # From rows' parameters to the numbers by which rows are alike.


@dataclass(frozen=True, eq=False)
class ErrorClasses:
    laws: Sequence[Noise]
    typical: Sequence[Noise]  # The law of a row in the middle of each class.
    blocks: Array  # A class's size may depend on X; its block may not.
    sizes: Array  # (classes, d)
    assign: Callable[[Block], Array] | None  # None for one class.


def of(prepared: Prepared, rows: Rows, step: float, least: Callable[[], Array]) -> ErrorClasses:
    """For measured rows whose means lie on a lattice of this `step`. `least` gives bars too small to matter."""
    plan = prepared.plan
    if plan.stated is not None and plan.repeated:
        return of_mixed(rows, prepared, least())
    if prepared.replication is not None:
        return of_means(rows, prepared.replication, by_spread=len(plan.names) == 1 and not step)
    assert plan.stated is not None
    if plan.bars:
        return of_bars(rows, plan.stated, least())
    return of_pairs(rows, plan.stated.law) if prepared.row_counts.partial else shared(plan.stated.law)


def shared(law: Noise) -> ErrorClasses:
    return ErrorClasses([law], [law], np.zeros(1), np.zeros((1, law.dimension)), None)


def of_bars(rows: Rows, stated: Stated, least: Array) -> ErrorClasses:
    """For rows that have been measured. Bars under `least` are all much alike."""
    d = len(least)
    law = partial(stated.law_of, np.ones(d))
    return _classes(rows, partial(_bar_features, stated, least), lambda mean: law(mean[:-d]), d, d)


def of_mixed(rows: Rows, prepared: Prepared, least: Array) -> ErrorClasses:
    """For stated noise beside one quantity with replicates, whose number of readings shows in its variance."""
    stated, replication, (j,), d = prepared.plan.stated, prepared.replication, prepared.plan.repeated, len(least)
    assert stated is not None and replication is not None
    single = replication.single.cov.item()

    def count(variance: float) -> Array:
        return np.array([max(round(single / variance), 1)])

    def law(mean: Array) -> Noise:
        own = replication.law(count(mean[j]))
        parts = [marginal(stated.law_of(np.ones(d), mean[:-d]), k) for k in range(d)]
        return side_by_side([*parts[:j], centred(own, np.sqrt(mean[j]) / own.sd), *parts[j + 1 :]])

    classes = _classes(rows, partial(_bar_features, stated, least), law, d, d)
    # A reading may have been repeated because of what it showed, so the number of readings is no sign of X.
    counts = np.concatenate([count(each.cov[j, j]) for each in classes.typical])
    return replace(classes, blocks=np.unique(classes.blocks + 2**d * counts, return_inverse=True)[1])


def _bar_features(stated: Stated, least: Array, parameters: Sequence[Array]) -> list[Array]:
    d = len(least)
    padded = [variance / size**2 + 1 for variance, size in zip(parameters, least)]
    leans = [parameters[d + j] / 2 for j, column in enumerate(stated.columns) if len(column.bars) == 2]
    ties = [
        c / (least[i] * least[j]) / np.sqrt(padded[i] * padded[j])
        for c, (i, j) in zip(parameters[2 * d :], stated.pairs)
    ]
    return [*(np.log(each) / 2 for each in padded), *leans, *ties, *_missing_features(d, parameters)]


def of_pairs(rows: Rows, law: Noise) -> ErrorClasses:
    """For two columns with one law, either of which may be missing."""
    return _classes(rows, partial(_missing_features, 2), lambda _: law, 2, 0)


def _missing_features(d: int, parameters: Sequence[Array]) -> list[Array]:
    return [_APART * missing for missing in parameters[-d:]]


def of_means(rows: Rows, replication: Replication, *, by_spread: bool) -> ErrorClasses:
    """For rows' means. With `by_spread`, rows whose readings lie far apart have laws of their own, if these differ."""
    d = len(replication.quantities)
    classes = _classes(rows, partial(_count_features, d), lambda mean: replication.law(mean[:-d]), d, 0)
    if not by_spread:
        return classes
    laws, blocks, sizes, cuts = [], [], [], np.full((len(classes.laws), len(_LEVELS)), np.inf)
    for label, (law, typical) in enumerate(zip(classes.laws, classes.typical)):
        count = float(typical.counts[0])  # type: ignore[attr-defined]
        parts = [law]
        if abs(count - round(count)) < 1e-9 and round(count) in _BY_SPREAD:
            own, parts = _by_spread(replication.quantities[0], round(count))
            cuts[label, : len(own)] = own
        laws += parts if len(parts) > 1 else [law]
        blocks += [label] * len(parts)
        sizes += [[np.log(part.sd[0])] for part in parts]
    firsts = np.searchsorted(blocks, np.arange(len(cuts)))
    return ErrorClasses(
        laws, laws, np.array(blocks), np.array(sizes), partial(_with_spread, classes.assign, firsts, cuts)
    )


def _count_features(d: int, parameters: Sequence[Array]) -> list[Array]:
    return [*(1.5 * np.log1p(count) for count in parameters[:-d]), *_missing_features(d, parameters)]


def _with_spread(assign: Callable[[Block], Array] | None, firsts: Array, cuts: Array, block: Block) -> Array:
    labels = np.zeros(1, dtype=np.intp) if assign is None else assign(block)
    return firsts[labels] + np.sum([block.sides["spread"] > cut[labels] for cut in cuts.T], axis=0, dtype=np.uint8)


def _by_spread(quantity: Quantity, count: int) -> tuple[list[float], list[Noise]]:
    """Cuts in the sd of a row's readings, and between them the law of its mean's error.

    Given a row's residuals r, that error u has a density proportional to Π g(r + u), which is the row's likelihood. A
    class's law is the mean of these over quasi-random rows. For normal errors they are all the same.
    """
    grid, density = error_law.density(quantity.shares, quantity.box / quantity.sd)
    points = (0.5 + np.arange(1, 1025) * np.sqrt([2, 3, 5, 7, 11, 13])[:count, None]) % 1
    errors = np.interp(points, (np.cumsum(density) - density / 2) / density.sum(), grid)
    residuals, spreads = errors - errors.mean(axis=0), errors.std(axis=0, ddof=1)
    edges, step = 2 * np.sinh(np.linspace(-3, 3, 162)) / np.sqrt(count), grid[1] - grid[0]
    places, widths = (midpoints(edges) - grid[0]) / step + 0.5, np.diff(edges)
    cuts = np.quantile(spreads, _LEVELS)
    members = np.searchsorted(cuts, spreads) == np.arange(len(cuts) + 1)[:, None]
    masses = np.zeros((len(members), len(places)))  # Summed over the rows between each two cuts.
    for some, own in zip(np.split(residuals / step, 8, axis=1), np.split(members, 8, axis=1)):
        rows = reduce(np.multiply, (density.take(np.add.outer(r, places).astype(np.intp), mode="clip") for r in some))
        rows += 1e-200
        masses += (own / (rows @ widths)) @ rows * widths
    edges -= midpoints(edges) @ masses.sum(axis=0) / len(spreads)

    def law(first: int, end: int) -> Tabulated:
        return Tabulated(quantity.sd * edges, masses[first:end].sum(axis=0) / masses[first:end].sum())

    kept = [0]
    for k in range(1, len(masses)):
        below, above = law(kept[-1], k), law(k, k + 1)
        if np.hypot(np.log(above.sd / below.sd), (above.mean - below.mean) / below.sd)[0] > 2 * _ALIKE:
            kept.append(k)
    laws: list[Noise] = [law(*ends) for ends in itertools.pairwise([*kept, len(masses)])]
    return [quantity.sd * cuts[k - 1] for k in kept[1:]], laws


def _parameters(block: Block) -> list[Array]:
    """A row's side "noise", which may be averaged over rows, and then whether each of its columns is missing."""
    return [collapsed(each) for each in (*block.sides.get("noise", ()), *map(np.isnan, block.values))]


def _keys(features: Features, parameters: Sequence[Array]) -> Array:
    """In reverse order, so that the keys are small where only the first feature varies."""
    rate = 4 / (_ALIKE * len(parameters))
    return in_parts(lambda *part: hashed(np.rint(each * rate) for each in features(part)[::-1]), *parameters)


def _tally(features: Features, block: Block) -> Tally:
    parameters, weights = _parameters(block), block.weights
    if all(len(each) == 1 for each in parameters):
        weights = np.array([len(block) if weights is None else weights.sum()])
    terms = [np.ones(1), *parameters]
    return Tally.of(_keys(features, parameters), terms if weights is None else [each * weights for each in terms])


def _assign(features: Features, keys: Array, labels: Array, block: Block) -> Array:
    return np.broadcast_to(labels[look_up(keys, _keys(features, _parameters(block)))], len(block))


def _classes(rows: Rows, features: Features, law: Callable[[Array], Noise], d: int, sized: int) -> ErrorClasses:
    """Classes of rows with like `features`, of which the first `sized` are the log error sizes that X may depend on."""
    tally = rows.sum(partial(_tally, features))
    weights, parameters = tally.sums[0], tally.sums[1:] / tally.sums[0]
    places, patterns = np.array(features(list(parameters))), np.round(2 ** np.arange(d) @ parameters[-d:])
    apart = [np.flatnonzero(patterns == pattern) for pattern in np.unique(patterns)]
    classes = split(apart, places, weights, _MOST[d] + len(apart) - 1, _ALIKE, _RARITY)
    labels = np.empty(len(weights), dtype=np.intp)
    for label, members in enumerate(classes):
        labels[members] = label

    def mean(values: Array, members: Array) -> Array:
        return values[:, members] @ weights[members] / weights[members].sum()

    typical = laws = [law(mean(parameters, members)) for members in classes]
    if d > 1:
        parts = split(classes, places, weights, _MIXED, _ALIKE, _RARITY)
        within = [[part for part in parts if labels[part[0]] == label] for label in range(len(classes))]
        laws = [
            mixed([law(mean(parameters, part)) for part in own], np.array([weights[part].sum() for part in own]))
            for own in within
        ]
    blocks = np.array([patterns[members[0]] for members in classes]) if sized else np.arange(len(classes))
    sizes = np.array([mean(places[:d], members) * bool(sized) for members in classes])
    return ErrorClasses(
        laws, typical, blocks, sizes, partial(_assign, features, tally.keys, labels) if len(classes) > 1 else None
    )
