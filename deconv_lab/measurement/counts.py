"""Counts of events: binomial out of some trials, or Poisson over some exposure.

A row's size is its trials or its exposure. Rows of like size form an error class, so the fit lets the size depend on X
as it does an error bar. Within a class, rows are counted in cells of count / size. X is fitted on a root scale, on
which beta and gamma laws are all but normal, and which still reaches 0.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data import matching
from deconv_lab.data.cleaning import Cleaner
from deconv_lab.data.histogram import quantiles
from deconv_lab.data.rows import Block, Rows, Tally
from deconv_lab.distributions.draws import Draws
from deconv_lab.distributions.outliers import Outliers
from deconv_lab.measurement.laws.bars import kept_size
from deconv_lab.measurement.laws.formulas import NoNoise
from deconv_lab.measurement.model import FAR, Cells, Entries, Measurement, RowLikelihood
from deconv_lab.measurement.scheme import Scheme, shown
from deconv_lab.measurement.standardisation import Scale, Standardisation
from deconv_lab.numerics.knots import Pilot, midpoints, spaced
from deconv_lab.numerics.partition import split

if TYPE_CHECKING:
    from deconv_lab.measurement.plan import Plan
    from deconv_lab.measurement.prepared import Prepared
    from deconv_lab.measurement.source import Source

_CLASSES, _LEVELS = 12, 40  # The most error classes, and the most sizes that stand for all the others.
_FINE = 128  # Sizes are first binned in steps of 1 / _FINE in their logarithm.
_LARGEST = 1e13  # Of a count.
_NEAR = np.geomspace(0.005, 1, 20)  # Ranges of a count's mean, from 0.
_GATHERING = 0.25  # The share of the draws in which the lowest rates are gathered.
_SCORES = np.array([-1.5, -0.55, 0, 0.55, 1.5])  # Equally likely points of a standard normal law.
_NODES = np.linspace(-6, 6, 49)  # In sds: where a row's likelihood is evaluated.


class Counted(Scheme):
    """What the two laws share. Given X = x, P(count < k) is the chance that their conjugate law lies above x."""

    subject = "counts of events"
    size_name: ClassVar[str]
    bounded: ClassVar[bool]  # Whether X and count / size are at most 1.
    power: ClassVar[float]  # Of the working scale.
    dispersion = 1.0  # A small count's variance over its mean.

    def __init__(self, size: Any) -> None:
        self.noise, self.given = NoNoise(), {self.size_name: kept_size(self.size_name, size)}

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{key}={shown(size)}' for key, size in self.given.items())})"

    def sides(self, source: "Source") -> dict[str, Any]:
        table, name, size = source.table, self.size_name, self.given[self.size_name]
        if len(table.columns) > 1:
            raise ValueError(
                f"{type(self).__name__} takes one column of counts; got {', '.join(map(repr, table.names[:5]))}. If "
                f"one of them is the {name}, name it: {type(self).__name__}({name}={table.names[1]!r})."
            )
        if isinstance(size, float):
            return {"size": source.constant(size)}
        column, *others = matching.beside(matching.looked_up(size, source.picked, name), table, name).columns
        if others:
            raise ValueError(f"{name} must be one column; got {1 + len(others)}.")
        return {"size": column}

    def cleaned(self, cleaner: Cleaner, block: Block) -> Block:
        name, sizes = self.size_name, block.sides["size"]
        cleaner.refuse(block, sizes, (sizes < 0) | np.isinf(sizes), f"{name} must be finite and at least 0")
        block = cleaner(block)
        (counts,), sizes = block.values, block.sides["size"]
        cleaner.refuse(block, counts, counts < 0, "Counts cannot be negative (make missing ones NaN)")
        cleaner.refuse(block, counts, counts > _LARGEST, f"Counts must be at most {_LARGEST:g}")
        cleaner.refuse(block, counts, _fractional(counts), "Counts must be whole numbers, not rates or shares")
        if self.bounded:
            cleaner.refuse(block, sizes, _fractional(sizes), "trials must be whole numbers")
            cleaner.refuse(block, counts, counts > sizes + 0.5, "A count cannot be above its trials")
        cleaner.refuse(block, counts, (counts > 0) & (sizes == 0), "A count must be 0 where the exposure is 0")
        block = block.without(sizes == 0, f"with no {name}")
        sizes = block.sides["size"].round() if self.bounded else block.sides["size"]
        return replace(block, values=[block.values[0].round() / sizes]).with_sides(size=sizes)

    def require(self, plan: "Plan") -> None:
        if any(plan.transforms):
            raise ValueError(f"{type(self).__name__} counts have their own scale, so transform has no use.")

    def measurement(self, prepared: "Prepared") -> "CountModel":
        return CountModel.of(self, prepared)

    def root(self, x: Array) -> Array:
        """X on the working scale."""
        lower = x**self.power
        return lower / (lower + (1 - x) ** self.power) if self.bounded else lower

    def from_root(self, z: Array) -> Array:
        z = np.clip(z, 0, 1 if self.bounded else np.inf)
        lower = z ** (1 / self.power)
        return lower / (lower + (1 - z) ** (1 / self.power)) if self.bounded else lower

    def unit_variance(self, x: Any) -> Any:
        """Of a count whose size is 1."""
        return x * (1 - x) if self.bounded else x

    def root_sd(self, x: Array, sizes: Array | float) -> Array:
        """Roughly, the sd of count / size on the working scale."""
        sd = np.sqrt(self.unit_variance(x) / sizes + 0.25 / (sizes + self.bounded) ** 2)
        return (self.root(np.minimum(x + sd, 1 if self.bounded else np.inf)) - self.root(np.maximum(x - sd, 0))) / 2

    @abstractmethod
    def log_mass(self, counts: Array, sizes: Array, x: Array) -> Array:
        """The log likelihood of x, up to a constant."""

    @abstractmethod
    def tail(self, k: Array, size: float, x: Array) -> tuple[Array, Array]:
        """For the conjugate B, with mean μ: its chance beyond x on the side away from μ, and E(B − x)₊ − (μ − x)₊."""

    def fewer(self, k: Array, size: float, edges: Array) -> Array:
        """P(count < k) for each k (rows), with X even over each of the cells between `edges` (columns)."""
        result = np.repeat((k > 0)[:, None], len(edges) - 1, axis=1).astype(float)
        inner = (k > 0) & ((k <= size) | (not self.bounded))
        distinct, which = np.unique(k[inner], return_inverse=True)
        mean = distinct[:, None] / (size + self.bounded)
        reach = 8 * np.sqrt(self.unit_variance(mean) / size) + 30 / size
        rows, columns = near = np.nonzero(np.abs(edges - mean) < reach)
        beyond, excess = np.zeros((2, len(distinct), len(edges)))
        beyond[near], excess[near] = self.tail(distinct[rows], size, edges[columns])
        widths = np.diff(edges)
        wide = widths > 1e-7 * reach
        averaged = (np.clip(mean - edges[:-1], 0, widths) - np.diff(excess)) / np.where(wide, widths, 1)
        result[inner] = np.where(wide, averaged, np.where(edges < mean, 1 - beyond, beyond)[:, :-1])[which]
        return result


class Binomial(Counted):
    """The data count successes, and X is each row's chance of one.

    Parameters
    ----------
    trials : a whole number, one for each row, or a column's name
        Rows with no trials carry nothing, and are left out.

    References
    ----------
    Efron, "Empirical Bayes deconvolution estimates".

    Examples
    --------
    >>> import numpy as np
    >>> import deconv_lab as dl
    >>> rng = np.random.default_rng(0)
    >>> sales = rng.binomial(20, rng.beta(6, 14, 20_000))
    >>> fit = dl.deconvolve(sales, dl.Binomial(trials=20))
    >>> print(f"{fit.std():.2f}, not {np.std(sales / 20):.2f}")
    0.10, not 0.14
    """

    size_name, bounded, power = "trials", True, 1 / 2
    account = "Each count was modelled as binomial, given its trials and its row's true chance."

    def __init__(self, trials: Any) -> None:
        super().__init__(trials)

    def in_words(self, noise: str) -> str:
        return "binomial counts (the raw data are count / trials)"

    def log_mass(self, counts: Array, sizes: Array, x: Array) -> Array:
        return counts * np.log(x + 1e-300) + (sizes - counts) * np.log(1 - x + 1e-300)

    def tail(self, k: Array, size: float, x: Array) -> tuple[Array, Array]:
        from scipy.special import betainc, betaln

        rest, mean = size + 1 - k, k / (size + 1)
        low = x < mean
        beyond = betainc(np.where(low, k, rest), np.where(low, rest, k), np.where(low, x, 1 - x))
        height = np.exp(self.log_mass(k, k + rest, x) - betaln(k, rest)) / (size + 1)
        return beyond, height - np.abs(x - mean) * beyond


class Poisson(Counted):
    """The data count events, and X is each row's rate of them for one unit of exposure.

    Parameters
    ----------
    exposure : a number, one for each row, or a column's name
        Such as years at risk, or the expected count. Rows with none carry nothing, and are left out.

    References
    ----------
    Efron, "Empirical Bayes deconvolution estimates".

    Examples
    --------
    >>> import numpy as np
    >>> import deconv_lab as dl
    >>> rng = np.random.default_rng(0)
    >>> claims = rng.poisson(rng.gamma(4, 0.5, 20_000))
    >>> fit = dl.deconvolve(claims, dl.Poisson())
    >>> print(f"{fit.std():.1f}, not {claims.std():.1f}")
    1.0, not 1.7
    """

    size_name, bounded, power = "exposure", False, 1 / 3
    account = "Each count was modelled as Poisson, with a mean of its exposure times its row's true rate."

    def __init__(self, exposure: Any = 1) -> None:
        super().__init__(exposure)

    def in_words(self, noise: str) -> str:
        return "Poisson counts (the raw data are count / exposure)"

    def log_mass(self, counts: Array, sizes: Array, x: Array) -> Array:
        return counts * np.log(sizes * x + 1e-300) - sizes * x

    def tail(self, k: Array, size: float, x: Array) -> tuple[Array, Array]:
        from scipy.special import gammainc, gammaincc, gammaln

        low, beyond = size * x < k, np.empty(len(k))
        beyond[low], beyond[~low] = gammainc(k[low], size * x[low]), gammaincc(k[~low], size * x[~low])
        height = np.exp(self.log_mass(k, np.asarray(size), x) - gammaln(k))
        return beyond, (height - np.abs(size * x - k) * beyond) / size


def _fractional(values: Array) -> Array:
    return np.abs(values - values.round()) > 1e-6


@dataclass(frozen=True, eq=False, kw_only=True)
class RootScale(Scale):
    law: Counted

    def reading(self, z: Array) -> Array:
        return self.law.from_root(self.centre + self.scale * z)

    def standard_reading(self, y: Array) -> Array:
        return (self.law.root(np.clip(y, 0, 1 if self.law.bounded else np.inf)) - self.centre) / self.scale

    def to_user(self, z: Array) -> Array:
        return self.reading(z)

    def to_standard(self, x: Array) -> Array:
        return np.where(x < 0, -np.inf, np.where(self.law.bounded & (x > 1), np.inf, self.standard_reading(x)))

    @property
    def floor(self) -> float:
        return -self.centre / self.scale

    @property
    def ceiling(self) -> float:
        return (1 - self.centre) / self.scale if self.law.bounded else np.inf


@dataclass(frozen=True, eq=False)
class Levels:
    """A few sizes, each of which stands for those within some per cent of it."""

    bins: Array  # The fine bins of size that hold any row,
    of_bin: Array  # and the level of each.
    sizes: Array
    classes: Array

    @classmethod
    def of(cls, rows: Rows, *, whole: bool) -> "Levels":
        tally = rows.sum(_by_size)
        (weights, totals), logs = tally.sums, tally.keys[None] / _FINE
        classes = split([np.arange(len(weights))], logs, weights, _CLASSES, 0.1, 0.3)
        levels = split(classes, logs, weights, _LEVELS, 0.01, 0.3)
        of_bin, homes = np.empty((2, len(weights)), dtype=np.intp)
        for labels, groups in ((of_bin, levels), (homes, classes)):
            for label, members in enumerate(groups):
                labels[members] = label
        sizes = np.bincount(of_bin, totals) / np.bincount(of_bin, weights)
        return cls(tally.keys, of_bin, sizes.round() if whole else sizes, homes[[members[0] for members in levels]])

    def locate(self, block: Block) -> Array:
        first, last = self.bins[[0, -1]]
        table = self.of_bin[np.searchsorted(midpoints(self.bins), np.arange(first, last + 1))]
        return table[np.clip(_size_bins(block), first, last) - first]


def _size_bins(block: Block) -> Array:
    return np.rint(_FINE * np.log(block.sides["size"])).astype(np.intp)


def _by_size(block: Block) -> Tally:
    return Tally.of(_size_bins(block), [block.masses, block.masses * block.sides["size"]])


def tallied(rows: Rows, levels: Levels, clusters: int) -> Tally:
    """By the count that would give a row's own ratio at its level's size, then by level, and then by cluster."""
    return rows.sum(partial(_tally, levels, clusters))


def _tally(levels: Levels, clusters: int, block: Block) -> Tally:
    level = levels.locate(block)
    keys = np.rint(block.values[0] * levels.sizes[level]).astype(np.int64) * len(levels.sizes) + level
    return Tally.of(
        keys * clusters + np.asarray(block.sides.get("clusters", 0), dtype=np.intp), [block.masses, block.squares]
    )


@dataclass(frozen=True, eq=False, kw_only=True)
class CountModel(Measurement):
    law: Counted
    levels: Levels
    level: Array  # Of each entry,
    counts: Array  # and its count.
    guess: Pilot
    share: float  # The noise's, of the variance of a row's count / size, on average over the rows.

    explains_zeros = True

    @classmethod
    def of(cls, law: Counted, prepared: "Prepared") -> "CountModel":
        strata, levels = prepared.plan.strata, Levels.of(prepared.rows, whole=law.bounded)
        return cls.counted(law, levels, tallied(prepared.rows, levels, 1 if strata is None else len(strata)), strata)

    @classmethod
    def counted(cls, law: Counted, levels: Levels, tally: Tally, strata: Array | None, **others: Any) -> Self:
        keys, clusters = np.divmod(tally.keys, 1 if strata is None else len(strata))
        counts, level = np.divmod(keys, len(levels.sizes))
        sizes, labels = levels.sizes[level], levels.classes[level]
        entries = Entries(labels, (counts / sizes)[None], tally.sums[0], tally.sums[1], clusters).normalised()
        scale, guess, share = _first_guess(law, entries, sizes)
        logs = np.bincount(labels, entries.weights * np.log(sizes)) / np.bincount(labels, entries.weights)
        return cls(
            frame=Standardisation((scale,)),
            entries=replace(entries, values=scale.standard_reading(entries.values)),
            blocks=np.zeros(len(logs)),
            sizes=-logs[:, None] / 2,
            strays=Outliers.none(1),
            strata=strata,
            law=law,
            levels=levels,
            level=level,
            counts=counts,
            guess=guess,
            share=share,
            **others,
        )

    @property
    def pilots(self) -> tuple[Pilot, ...]:
        return (self.guess,)

    @property
    def noise_share(self) -> Array:
        return np.array([self.share])

    @property
    def concerns(self) -> tuple[str, ...]:
        if not self.counts.any() or (self.law.bounded and (self.counts == self.levels.sizes[self.level]).all()):
            what = "Every trial succeeded" if self.counts.any() else "Every count is 0"
            return (f"{what}, so the data give only a bound: read the intervals, not the fit.",)
        if self.law.bounded and self.levels.sizes.max() == 1:
            return ("With one trial in each row, the data tell the mean chance and nothing of its spread.",)
        return ()

    @cached_property
    def _level_shares(self) -> Array:
        """Within each one's class."""
        return np.bincount(self.level, self.entries.weights) / self.shares[self.levels.classes]

    def cells(self, knots: Sequence[Array]) -> Cells:
        scale, entries, (knot,) = self.frame.columns[0], self.entries, knots
        members, layout, bounds = np.empty(len(self.counts), dtype=np.intp), [], list[Array]()
        coarser = len(self.shares) ** 0.3
        for label in range(len(self.shares)):
            own, levels = entries.classes == label, np.flatnonzero(self.levels.classes == label)
            sizes = self.levels.sizes[levels]
            size, values = float(sizes.mean()), entries.values[0, own]

            def spacing(z: Array, size: float = size) -> Array:
                sd = self.law.root_sd(scale.reading(z), size) / scale.scale
                return np.maximum(np.interp(z, midpoints(knot), np.diff(knot)) / 3, sd / 5) * coarser

            ends = np.array([values.min(), values.max()])
            low, high = np.clip(ends + 4 * spacing(ends) * [-1, 1], scale.floor, scale.ceiling)
            edges = spaced(np.clip(np.r_[low, knot, high], low, high), spacing, 2, 2 * len(knot) + 20)
            ratios = (np.unique(np.floor(scale.reading(edges) * size)) + 0.4999) / size
            # The least count of each level that lies above each edge. Edges that part no counts are dropped.
            least, first = np.unique(np.floor(ratios[:, None] * sizes) + 1, axis=0, return_index=True)
            edges = np.r_[scale.floor, scale.standard_reading(ratios[first]), min(scale.ceiling, FAR)]
            start = sum(len(each[0]) for each in bounds)
            for level, column in zip(levels, least.T):
                rows = self.level == level
                members[rows] = start + np.searchsorted(column, self.counts[rows], side="right")
            layout.append((levels, least))
            bounds.append(np.array([edges[:-1], edges[1:], np.full(len(edges) - 1, label)]))
        lows, highs, classes = np.hstack(bounds)
        return Cells(members, classes.astype(np.intp), lows[None], highs[None], layout)

    def matrix(self, cells: Cells, values: Sequence[Array]) -> Array:
        edges, parts = self.frame.columns[0].reading(values[0]), []
        for levels, least in cells.layout:
            fewer = sum(
                self._level_shares[level] * self.law.fewer(column, self.levels.sizes[level], edges)
                for level, column in zip(levels, least.T)
            )
            parts.append(np.diff(fewer, axis=0, prepend=0, append=1))
        return np.vstack(parts)

    def widened(self, draws: Draws, rng: np.random.Generator) -> Draws:
        """Counts show the mean of the lowest rates, but hardly their spread. So some draws gather them there."""
        scale, sizes, (tents,) = self.frame.columns[0], self.levels.sizes[self.level], draws.tents
        unit = np.sqrt(self.entries.weights @ sizes**2) / max(self.law.dispersion, 1e-6)
        places, masses = scale.reading(tents.knots), draws.masses * (tents.areas > 0)
        shifts = np.zeros_like(masses)
        for sign in (1, -1)[: 1 + self.law.bounded]:
            means, usual = unit * (places if sign > 0 else 1 - places), masses.mean(axis=0)
            near = np.exp(-np.square(means / _NEAR[:, None]))
            spreads = near @ (usual * means**2) - (near @ (usual * means)) ** 2 / (near @ usual + 1e-300)
            # Of the ranges, the widest whose spread changes the counts by less than their sampling error.
            own = near[max(np.count_nonzero(spreads * np.sqrt(self.entries.n) < 1) - 1, 0)]
            for k in np.flatnonzero(rng.random(len(draws)) < _GATHERING):
                offsets = masses[k] @ (own * means) / (masses[k] @ own + 1e-300) - means
                moved = scale.standard_reading(places + sign * rng.uniform(0.5, 1) * own * offsets / unit)
                shifts[k] += tents.knots - np.interp(tents.knots, np.maximum.accumulate(moved), tents.knots)
        return draws.shifted(0, tents.knots, shifts)

    def rows(self, prepared: "Prepared") -> Rows:
        return prepared.rows

    def classify(self, block: Block) -> Array:
        return self.levels.classes[self.levels.locate(block)]

    def likelihoods(self, label: int, block: Block) -> tuple[RowLikelihood, Array]:
        law, scale, sizes = self.law, self.frame.columns[0], block.sides["size"]
        keys = np.rint(block.values[0] * sizes) + 1j * np.rint(1000 * np.log(sizes))
        _, first, which = np.unique(keys, return_index=True, return_inverse=True)
        ratios, sizes = block.values[0][first, None], sizes[first, None]
        nodes = (law.root(ratios) - scale.centre + law.root_sd(ratios, sizes) * _NODES) / scale.scale

        def at(run: slice | Array, edges: Sequence[Array]) -> Array:
            mass = partial(law.log_mass, np.rint(ratios[run] * sizes[run]), sizes[run])
            return np.exp(np.minimum(mass(scale.reading(midpoints(edges[0]))) - mass(ratios[run]), 3))

        return RowLikelihood([np.clip(nodes, scale.floor, scale.ceiling)], at), which


def _first_guess(law: Counted, entries: Entries, sizes: Array) -> tuple[RootScale, Pilot, float]:
    """From each entry's posterior under the conjugate prior that matches the moments of the ratios.

    The last result is the noise's share of the variance.
    """
    ratios, weights, n = entries.values[0], entries.weights, entries.n
    if len(ratios) > 20_000:
        chosen = quantiles(np.arange(len(ratios)), weights, (np.arange(20_000) + 0.5) / 20_000)
        chosen = np.union1d(chosen, np.argsort(ratios)[np.r_[:50, -50:0]])
        ratios, sizes, weights = ratios[chosen], sizes[chosen], np.diff(np.cumsum(weights)[chosen], prepend=0)
    half = 0.5 / (n * (weights @ sizes))  # Half an event, so that the mean is neither 0 nor 1.
    mean = (np.average(ratios, weights=weights * sizes) + half) / (1 + 2 * half * law.bounded)
    noise, precision = law.unit_variance(mean) / sizes, weights * sizes
    for _ in range(3):
        doubt = np.sqrt(2 / n * (precision**2 / weights) @ noise**2) / precision.sum()
        excess = max(np.average((ratios - mean) ** 2 - noise, weights=precision), 0)
        variance = excess + doubt
        precision = weights / (variance + noise) ** 2
    prior = max(law.unit_variance(mean) / variance - law.bounded, 0.7 / law.unit_variance(mean))
    means = (ratios * sizes + prior * mean) / (sizes + prior)
    points = law.root(means)[:, None] + law.root_sd(means, sizes + prior)[:, None] * _SCORES
    order = np.argsort(points, axis=None, kind="stable")
    points = points.ravel()[order].clip(0, 1 if law.bounded else np.inf)
    shares = weights.repeat(len(_SCORES))[order] / weights.sum() / len(_SCORES)
    low, centre, high = quantiles(points, shares, [0.1, 0.5, 0.9])
    unit = (high - low) / 2.563
    points, raw = (points - centre) / unit, (law.root(np.array([ratios.min(), ratios.max()])) - centre) / unit
    reach = float(np.clip(raw[0], points[0] - 3, points[0])), float(np.clip(raw[1], points[-1] + 1, points[-1] + 3))
    sds = law.root_sd(means, sizes) / unit
    least = float(quantiles(np.sort(sds), weights[np.argsort(sds)], [0.25])[0])
    within = np.maximum(noise - law.bounded * excess / sizes, 1e-300)
    share = min(float(np.average(within / (within + excess), weights=weights)), 1.0) if excess else 1.0
    pilot = Pilot(points, shares, np.zeros(len(points)), n, 1.0, least, reach)
    return RootScale(float(centre), float(unit), law=law), pilot, share
