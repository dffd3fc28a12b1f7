"""Repeated amounts that are 0 on many occasions, such as alcohol on a day.

The two-part model says how people with one usual amount X differ in how often they have any and how much they then
have. That gives p(row | X), through which the distribution of X is fitted as freely as any other. X is put on the scale
on which the two-part model has it normal, so the smoothest fit is that model's own.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import binom, logsumexp, ndtr, ndtri, xlog1py, xlogy

from deconv_lab._types import Array
from deconv_lab.data.histogram import quantiles
from deconv_lab.data.rows import Block, Extent, Rows, Sums, Tally
from deconv_lab.distributions.draws import Draws
from deconv_lab.distributions.outliers import Outliers
from deconv_lab.measurement.model import FAR, Cells, Entries, Measurement, RowLikelihood
from deconv_lab.measurement.occasions import MOST_OCCASIONS, Replicates
from deconv_lab.measurement.plan import Plan
from deconv_lab.measurement.prepared import Prepared
from deconv_lab.measurement.replicates import row_means
from deconv_lab.measurement.scheme import Scheme
from deconv_lab.measurement.standardisation import BoxCox, Scale, Standardisation
from deconv_lab.measurement.two_part import Amounts, Days, TwoPart
from deconv_lab.numerics.knots import Pilot, midpoints

_PILE = 0.05  # A smaller share of zeros is taken for slips or rare days among readings that are a value plus noise.
_FEWEST = 10  # Rows with two readings, and rows with any amount.
_POWERS = np.linspace(0, 1, 6)
_POWER, _POWER_SD = 0.25, 0.4  # Of the power's prior.
_SCORES = np.linspace(-5, 7, 121)  # Where X is tabulated. It falls to 0 at `_FLOOR`.
_FLOOR = -5.5
_STEPS = 24  # Mean amounts are binned in steps of 1 / _STEPS in their arcsinh.
# Of those who expect m occasions with any among the ones read, up to _NEVER × exp(−_SELDOM × m) may in fact have none.
_NEVER, _SELDOM = 0.8, 2.0
_MOST_CELLS = 30  # Of mean amounts, for one number of days with any.


def considered(rows: Rows, plan: Plan) -> Plan:
    """The plan for replicates, given their zeros: a pile is episodic, and a few shift a logarithm off them."""
    transforms, count = list(plan.transforms), plan.occasions
    for j in plan.repeated:
        name, episodic, columns = plan.names[j], plan.episodic[j], slice(j * count, (j + 1) * count)
        if not (episodic or rows.sum(partial(_weight_at, columns, 0.0))):
            continue
        zeros, total, amounts, least, positive = rows.sum(partial(_zeros, columns))
        if episodic and least.low < 0:
            raise ValueError(f"Episodic amounts cannot be negative, but {name!r} goes down to {least.low:g}.")
        if least.low < 0:
            continue
        pile = episodic is None and zeros > _PILE * total
        # Rounding puts about as many readings on the least amount as on 0.
        pile = pile and zeros > min(2 * rows.sum(partial(_weight_at, columns, positive.low)), total / 2)
        if episodic or pile:
            if len(plan.names) > 1:
                raise ValueError(
                    f"{zeros / total:.0%} of the readings of {name!r} are exactly 0. Such episodic amounts are fitted "
                    "one at a time: pass that quantity alone, or independent=True."
                )
            return replace(plan, scheme=Episodic())
        if transforms[j] == BoxCox(0) and amounts:
            transforms[j] = BoxCox(0, float(f"{amounts / total / 10:.1g}"))
    return replace(plan, transforms=tuple(transforms))


def _zeros(columns: slice, block: Block) -> Sums:
    """The weight of the zeros and of all readings, their weighted sum, and the extent of all and of those above 0."""
    y, masses = np.array(block.values[columns]), block.masses
    totals = (each.sum(axis=0) @ masses for each in (y == 0, ~np.isnan(y), np.nan_to_num(y)))
    return Sums((*totals, Extent.of(y[~np.isnan(y)]), Extent.of(y[y > 0])))


def _weight_at(columns: slice, value: float, block: Block) -> float:
    return float(sum(block.masses[column == value].sum() for column in block.values[columns]))


class Episodic(Scheme):
    noise = Replicates(episodic=True)
    subject = "episodic amounts, which are 0 on many occasions"
    account = (
        "Occasions with and without any amount followed the two-part model of Tooze and others (2006): correlated "
        "person effects for the chance of any and, on a Box–Cox scale, for the amount. The true value is the long-run "
        "mean over all occasions, whose distribution was not held to that model's."
    )

    def in_words(self, noise: str) -> str:
        return f"episodic amounts, {noise}"

    def require(self, plan: Plan) -> None:
        if plan.reference is not None:
            raise ValueError("Episodic amounts treat all occasions alike, so reference has no use.")
        if plan.adjust:
            raise ValueError("Episodic amounts treat all occasions alike, so they cannot take Replicates(adjust=...).")

    def learned(self, prepared: Prepared, whole: Prepared | None) -> Prepared:
        return prepared

    def measurement(self, prepared: Prepared) -> "EpisodicModel":
        return EpisodicModel.of(prepared)


@dataclass(frozen=True, eq=False, kw_only=True)
class NormalScores(Scale):
    logs: Array  # Of X at `_SCORES`.

    def reading(self, z: Array) -> Array:
        beyond = np.clip(z - _SCORES[-1], 0, 50) * np.diff(self.logs)[-1] / np.diff(_SCORES)[-1]
        return np.exp(np.interp(z, _SCORES, self.logs) + beyond) * np.interp(z, [_FLOOR, _SCORES[0]], [0, 1])

    def standard_reading(self, y: Array) -> Array:
        logs = np.log(np.maximum(y, 1e-300))
        beyond = np.maximum(logs - self.logs[-1], 0) * np.diff(_SCORES)[-1] / np.diff(self.logs)[-1]
        return (
            np.interp(logs, self.logs, _SCORES)
            + beyond
            + np.interp(y, [0, np.exp(self.logs[0])], [_FLOOR - _SCORES[0], 0])
        )

    def to_user(self, z: Array) -> Array:
        return self.reading(z)

    def to_standard(self, x: Array) -> Array:
        return np.where(x < 0, -np.inf, self.standard_reading(x))

    @property
    def floor(self) -> float:
        return _FLOOR


def _logs(shift: float, block: Block) -> Array:
    """Weighted sums of 1, log and log² over the amounts; of 1, mean and mean² over the rows; and two counts of rows."""
    y, masses, counts = np.array(block.values), block.masses, block.sides.get("counts", np.ones(len(block)))
    logs, means = np.log(np.where(y > 0, y + shift, 1)), row_means(len(y), block).values[0]
    terms = [(y > 0).sum(axis=0), logs.sum(axis=0), (logs**2).sum(axis=0), np.ones(len(block)), means, means**2]
    return np.r_[terms @ masses, [(~np.isnan(y)).sum(axis=0) > 1, (y > 0).any(axis=0)] @ counts]


def _days(amounts: Amounts, block: Block) -> tuple[Array, Array, Array, Array]:
    """Each row's `Days`, and the sum of squares of its amounts about their mean."""
    y = np.array(block.values)
    some, z = (y > 0).sum(axis=0), np.where(y > 0, amounts.forward(np.where(y > 0, y, amounts.typical)), 0)
    means = z.sum(axis=0) / np.maximum(some, 1)
    return (~np.isnan(y)).sum(axis=0), some, means, (z**2).sum(axis=0) - some * means**2


def _keys(days: Sequence[Array], steps: float) -> Array:
    read, some, means = days
    bins = np.rint(steps * np.arcsinh(means)).astype(np.int64)
    return (bins * (MOST_OCCASIONS + 1) + read) * (MOST_OCCASIONS + 1) + some


def _tally(amounts: Amounts, clusters: int, block: Block) -> Tally:
    *days, scatter = _days(amounts, block)
    keys = _keys(days, _STEPS) * clusters + np.asarray(block.sides.get("clusters", 0), dtype=np.int64) % clusters
    return Tally.of(keys, [block.masses, block.squares, *(each * block.masses for each in (*days, scatter))])


def _fitted(amounts: Amounts, tally: Tally, start: Array | None = None) -> TwoPart:
    weights, squares, read, some, means, scatter = tally.sums
    days, size = Days(np.rint(read / weights), np.rint(some / weights), means / weights), weights.sum() / squares.sum()
    return TwoPart.fit(amounts, days, size * weights, size * scatter.sum(), start)


def _best_power(rows: Rows, amounts: Amounts) -> Amounts:
    """By the profile likelihood. On these scales the Jacobian is the same for every power."""
    scales, start, heights = [replace(amounts, power=power) for power in _POWERS], None, []
    for scale, tally in zip(scales, rows.sum(lambda block: Sums(_tally(each, 1, block) for each in scales))):
        fit = _fitted(scale, tally, start)
        start = fit.parameters
        heights.append(fit.log_posterior - ((scale.power - _POWER) / _POWER_SD) ** 2 / 2)
    powers = np.linspace(0, 1, 101)
    return replace(amounts, power=float(powers[CubicSpline(_POWERS, heights)(powers).argmax()]))


@dataclass(frozen=True, eq=False, kw_only=True)
class EpisodicModel(Measurement):
    """A row's error class is the number of its days that were read."""

    two_part: TwoPart
    days: Days  # Of the entries.
    variance: float  # Of the rows' plain means.

    explains_zeros = True

    @classmethod
    def of(cls, prepared: Prepared) -> "EpisodicModel":
        plan, rows, (name,) = prepared.plan, prepared.rows, prepared.plan.names
        given = plan.transforms[0] or BoxCox(1)
        count, logs, squares, weight, total, total_squares, repeated, positive = rows.sum(partial(_logs, given.shift))
        for found, what in ((repeated, "two readings"), (positive, "an amount above 0")):
            if found < _FEWEST:
                raise ValueError(
                    f"Episodic amounts need at least {_FEWEST} rows with {what}; {name!r} has {found:.0f}."
                )
        if (spread := squares / count - (logs / count) ** 2) < 1e-10:
            raise ValueError(
                f"Every amount of {name!r} above 0 is the same: count the occasions, and use Binomial(trials=...)."
            )
        amounts = Amounts(given.power, given.shift, float(np.exp(logs / count)), float(np.sqrt(spread)))
        amounts = _best_power(rows, amounts) if plan.choose[0] else amounts
        units = 1 if plan.strata is None else len(plan.strata)
        tally = rows.sum(partial(_tally, amounts, units))
        two_part = _fitted(amounts, Tally.of(tally.keys // units, tally.sums))
        read, some, means = tally.sums[2:5] / tally.sums[0]
        days, scale = Days(read.round(), some.round(), means), NormalScores(0.0, 1.0, logs=two_part.quantiles(_SCORES))
        classes = np.unique(days.read, return_inverse=True)[1]
        values = scale.standard_reading(days.some / days.read * amounts.inverse(means))
        return cls(
            frame=Standardisation((scale,)),
            entries=Entries(classes, values[None], tally.sums[0], tally.sums[1], tally.keys % units).normalised(),
            blocks=np.arange(classes.max() + 1),
            sizes=np.zeros((classes.max() + 1, 1)),
            strays=Outliers.none(1),
            strata=plan.strata,
            two_part=two_part,
            days=days,
            variance=total_squares / weight - (total / weight) ** 2,
        )

    @property
    def pilots(self) -> tuple[Pilot, ...]:
        points, share = ndtri((np.arange(4000) + 0.5) / 4000), float(self.noise_share[0])
        n, noise = min(self.entries.n, len(points)), float(np.sqrt(share / (1.1 - share)))
        reach = _FLOOR, float(np.clip(self.entries.values.max(), 3.5, 5))
        return (Pilot(points, np.full(len(points), 1 / len(points)), 0 * points, n, 1.0, noise, reach, normal=True),)

    @property
    def noise_share(self) -> Array:
        x, weights = self.frame.to_user(0, _SCORES), np.exp(-(_SCORES**2) / 2)
        return np.array([np.clip(1 - np.cov(x, aweights=weights, ddof=0) / self.variance, 0.01, 0.99)])

    @property
    def notes(self) -> tuple[str, ...]:
        days, weights = self.days, self.entries.weights
        zeros, none = 1 - (weights @ days.some) / (weights @ days.read), weights @ (days.some == 0)
        return (
            f"{zeros:.0%} of the readings are 0, and were taken for occasions without any. How often and how much have "
            f"a correlation of {self.two_part.correlation:.2f}, with amounts on the Box–Cox scale of power "
            f"{self.two_part.amounts.power:g}.",
            f"{none:.0%} of the rows have only zeros. So few occasions cannot tell who never has any from who seldom "
            "does: that share lies between 0 and this one, and the lowest percentiles rest on the model.",
        )

    @property
    def concerns(self) -> tuple[str, ...]:
        if self.entries.n * self.entries.weights @ (self.days.some > 1) >= _FEWEST:
            return ()
        return ("Hardly any row has two amounts above 0, so how much they vary within a row rests on a prior.",)

    def widened(self, draws: Draws, rng: np.random.Generator) -> Draws:
        """In half the draws, some of those who would seldom be seen to have any never do, and the rest have more."""
        (knots,), scale = draws.knots, self.frame.columns[0]
        if not (draws.tents[0].areas == 0).any() or knots[0] > _FLOOR:  # A point mass at 0 was ruled out.
            return draws
        x, shares = scale.reading(knots), rng.uniform(-_NEVER, _NEVER, (len(draws), 1)).clip(0)
        weights, chances, _ = self.two_part.given(x)
        never = shares * np.exp(-_SELDOM * (self.entries.weights @ self.days.read) * (weights * chances).sum(axis=1))
        masses = draws.masses * (1 - never)
        masses[:, 0] += 1 - masses.sum(axis=1)
        return replace(draws, masses=masses).shifted(0, knots, scale.standard_reading(x / (1 - never)) - knots)

    def redrawn(self, seed: int) -> "EpisodicModel":
        return replace(self, two_part=self.two_part.redrawn(seed))

    def cells(self, knots: Sequence[Array]) -> Cells:
        """By class, the number of days with any, and their mean amount; then one for the numbers that no row had."""
        days, entries, scale = self.days, self.entries, self.frame.columns[0]
        members, layout, bounds = np.empty(len(days.read), dtype=np.intp), [], list[Array]()
        for label, read in enumerate(np.unique(days.read)):
            for some in np.unique(days.some[days.read == read]):
                own = np.flatnonzero((days.read == read) & (days.some == some))
                order = own[np.argsort(days.means[own])]
                rows = entries.n * entries.weights[own].sum()
                levels = np.sin(np.linspace(0, np.pi / 2, int(min(np.sqrt(rows), _MOST_CELLS)) + 1)[1:-1]) ** 2
                bins = np.unique(
                    np.rint(_STEPS * np.arcsinh(quantiles(days.means[order], entries.weights[order], levels)))
                )
                edges = np.sinh((bins + 0.5) / _STEPS) if some else np.empty(0)
                members[own] = sum(each.shape[1] for each in bounds) + np.searchsorted(edges, days.means[own])
                inner = scale.standard_reading(some / read * self.two_part.amounts.inverse(edges))
                ends = np.r_[_FLOOR, inner, FAR] if some else np.array([_FLOOR - 1, _FLOOR])
                bounds.append(np.array([ends[:-1], ends[1:], np.full(len(ends) - 1, label)]))
                layout.append((read, some, edges))
            bounds.append(np.array([[_FLOOR], [_FLOOR], [label]]))
            layout.append((read, None, np.empty(0)))
        lows, highs, classes = np.hstack(bounds)
        return Cells(members, classes.astype(np.intp), lows[None], highs[None], layout)

    def matrix(self, cells: Cells, values: Sequence[Array]) -> Array:
        weights, chances, levels = self.two_part.given(self.frame.to_user(0, midpoints(values[0])))
        parts, rest = [], np.ones(len(weights))
        for read, some, edges in cells.layout:
            if some is None:
                parts.append(rest[None])
                rest = np.ones(len(weights))
                continue
            own = weights * binom(read, some) * chances**some * (1 - chances) ** (read - some)
            below = (own * ndtr((edges[:, None, None] - levels) * np.sqrt(some) / self.two_part.error)).sum(axis=2)
            parts.append(np.diff(below, axis=0, prepend=0, append=own.sum(axis=1)[None]))
            rest = rest - own.sum(axis=1)
        return np.vstack(parts)

    def rows(self, prepared: Prepared) -> Rows:
        return prepared.rows

    def classify(self, block: Block) -> Array:
        return np.searchsorted(np.unique(self.days.read)[:-1], (~np.isnan(block.values)).sum(axis=0))

    def likelihoods(self, label: int, block: Block) -> tuple[RowLikelihood, Array]:
        if np.nanmin(block.values) < 0:
            raise ValueError(f"Episodic amounts cannot be negative; got {np.nanmin(block.values):g}.")
        *days, _ = _days(self.two_part.amounts, block)
        _, first, which = np.unique(_keys(days, 8 * _STEPS), return_index=True, return_inverse=True)
        nodes = np.r_[_FLOOR, _SCORES]
        weights, chances, levels = self.two_part.given(self.frame.to_user(0, nodes))

        def at(run: slice | Array, edges: Sequence[Array]) -> Array:
            read, some, means = (each[first[run], None, None] for each in days)
            logs = xlogy(some, chances + 1e-300) + xlog1py(read - some, 1e-15 - chances)
            logs = logsumexp(logs - some * ((means - levels) / self.two_part.error) ** 2 / 2, axis=2, b=weights)
            return np.exp([np.interp(x, nodes, row - row.max()) for x, row in zip(midpoints(edges[0]), logs)])

        return RowLikelihood([np.broadcast_to([_FLOOR, 0.0], (len(first), 2))], at), which
