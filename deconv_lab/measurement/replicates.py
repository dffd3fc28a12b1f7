"""Repeated readings: what they teach about the error, and each row as its mean with the law of that mean's error."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.histogram import Histogram, lattice_step, quantiles
from deconv_lab.data.rows import Block, Rows, Tally, collapsed, hashed, in_parts, least_distinct, scrambled
from deconv_lab.limits import JOINT_COLUMNS
from deconv_lab.measurement import adjustment, error_law
from deconv_lab.measurement.adjustment import Adjustment
from deconv_lab.measurement.error_law import Model, Readings
from deconv_lab.measurement.laws.bars import Normal
from deconv_lab.measurement.laws.base import Noise
from deconv_lab.measurement.laws.repeated import Repeated, rounding_variance
from deconv_lab.measurement.occasions import LONG_TABLE
from deconv_lab.measurement.plan import Plan
from deconv_lab.measurement.standardisation import BoxCox, Scale

_FEWEST_PAIRS = 10
_MOST_ROWS, _MOST_CELLS = 30_000, 2**20  # Of the distinct rows from which the law is learned.


@dataclass(frozen=True, eq=False)
class Quantity:
    """What one quantity's readings teach. Everything here is on its working scale."""

    model: Model
    labels: tuple[str, ...]  # Of the occasions.
    reference: int
    seen: Array  # Whether each occasion has any reading.
    unlinked: tuple[str, ...]  # Occasions that no chain of rows links to the reference, and that were not shifted.
    step: float  # Of the rounding, in the user's units,
    box: float  # and typically on the working scale.
    overhang: float  # Half a step: above 0 if a reading may equal a limit, below if the limit takes such readings in.
    count: float  # Of the readings.
    alike: tuple[str, str, float] | None  # Two occasions whose differences vary only this share as much as others' do.

    @property
    def transform(self) -> BoxCox | None:
        return self.model.transform

    @property
    def chosen(self) -> bool:
        """Whether the data chose the transform."""
        return bool(self.model.free[0])

    @property
    def sd(self) -> float:
        return float(self.model.slope * np.exp(self.model.parameters[1]))

    @property
    def shares(self) -> Array:
        return error_law.shares(self.model.parameters)

    @cached_property
    def shifts(self) -> Array:
        """How much higher each occasion reads than the reference."""
        model = self.model
        shifts = model.offsets + model.parameters[model.first_shift :][model.aliases]
        return model.slope * (shifts - shifts[self.reference]) * self.seen

    @cached_property
    def errors(self) -> tuple[Array, Array]:
        """One reading's error, as values and weights."""
        values, weights = self.model.errors(self.model.parameters, self.count)
        return self.model.slope * values, weights

    @cached_property
    def doubt(self) -> Array:
        return self.model.doubt(self.reference, self.count)

    def scale(self, centre: float, unit: float) -> Scale:
        if self.transform is None:
            return Scale(centre, unit)
        values, weights = self.model.departures(self.model.parameters, self.count)
        return Scale(centre, unit, 0.0, self.transform, (self.model.slope * values, weights))

    @property
    def effects(self) -> Array:
        """Of one unit of each covariate of an occasion, and their standard errors: (2, covariates)."""
        model = self.model
        both = np.array([model.parameters[model.effects], model.standard_errors(model.effects)])
        return model.slope * both / model.adjustment.sds

    def adjust(self, z: Array, covariates: Array | None = None) -> None:
        """Take their shifts out of (occasions, rows) readings, and put NaN for a slip: one that no error accounts for.

        With (covariates, occasions, rows) values, their effects go too.
        """
        model = self.model
        z -= self.shifts[:, None]
        if covariates is not None and len(covariates):
            z -= model.slope * np.tensordot(model.parameters[model.effects], model.adjustment.standard(covariates), 1)
        limit = 10 * self.sd + 2 * np.ptp(self.errors[0]) + self.box
        if z.size and np.ptp(z) <= limit:
            return
        if (suspect := np.flatnonzero(np.fmax.reduce(z) - np.fmin.reduce(z) > limit)).size:
            own, median = z[:, suspect], np.array(self.model.median)
            centre = median if self.transform is None else self.transform.forward(median)
            even = np.count_nonzero(~np.isnan(own), axis=0) % 2 == 0  # Between two middle readings, the usual wins.
            middle = np.nanmedian(np.vstack([own, np.where(even, centre, np.nan)]), axis=0)
            slips = np.abs(own - middle) > limit + 3 * np.abs(middle - centre)
            slips &= (~slips & ~np.isnan(own)).any(axis=0)
            z[:, suspect] = np.where(slips, np.nan, own)


@dataclass(frozen=True, eq=False)
class Replication:
    quantities: tuple[Quantity, ...]
    correlation: Array  # Of their errors on one occasion.
    freedom: Array  # The degrees of freedom behind each entry of that.

    @classmethod
    def learn(
        cls, rows: Rows, plan: Plan, whole: "Replication | None" = None, marks: Callable[[Block], Array] | None = None
    ) -> "Replication":
        """A group's rows take their scales and shifts from the `whole`, and lean on its error laws.

        `marks` gives a block's readings −1 if they are below the limit that they hold, 1 if above, and otherwise 0.
        """
        d = len(plan.names)
        rows = rows if marks is None else rows.map(partial(_with_marks, marks))
        rows = rows.map(partial(_with_covariates, tuple(plan.adjust), plan.occasions)) if plan.adjust else rows
        marked = d if marks is None else 2 * d
        table, weights = _sample(rows, plan.occasions, marked + len(plan.adjust))
        cube, signs, others = np.split(table.reshape(len(table), -1, plan.occasions), [d, marked], axis=1)
        signs, others = np.zeros_like(cube) if marks is None else signs.round(), others.transpose(1, 2, 0)
        quantities = [
            _learn(cube[:, j], signs[:, j], others, weights, plan, j, whole.quantities[j] if whole else None)
            for j in range(d)
        ]
        return cls(tuple(quantities), *_correlation(np.where(signs, np.nan, cube), others, weights, quantities))

    def only(self, j: int) -> "Replication":
        return Replication(self.quantities[j : j + 1], np.eye(1), self.freedom[j : j + 1, j : j + 1])

    def law(self, counts: Array, unit: Array | float = 1.0) -> Repeated:
        """Of the means of a row with these `counts` of each kind of occasion, in multiples of `unit`."""
        values, vectors = np.linalg.eigh(self.correlation)
        sds, boxes = np.array([(each.sd, each.box) for each in self.quantities]).T / unit
        shares, own = np.array([each.shares for each in self.quantities]), np.clip(values, 0, values[-2:][0].clip(0))
        mixing = (vectors * np.sqrt(own)) @ vectors.T
        if (common := values[-1] - own[-1]) > 0:  # What the largest eigenvalue has over the next is one shock to all.
            shock = vectors[:, -1] * np.copysign(np.sqrt(common), vectors[:, -1] @ 0.99 ** np.arange(len(own)))
            mixing, shares = np.c_[mixing, shock], np.vstack([shares, vectors[:, -1] ** 2 @ shares])
        return Repeated(sds[:, None] * mixing, shares, boxes, counts)

    @cached_property
    def covariance(self) -> Array:
        """Of one reading's errors. Correlations that come from different rows are made consistent."""
        values, vectors = np.linalg.eigh(self.correlation)
        root = vectors * np.sqrt(np.maximum(values, 0))
        root *= np.array([[each.sd] for each in self.quantities]) / np.linalg.norm(root, axis=1, keepdims=True)
        return root @ root.T

    @property
    def single(self) -> Noise:
        """The law of one reading of every quantity. In many columns it is taken to be normal."""
        if len(self.quantities) > JOINT_COLUMNS:
            return Normal(cov=self.covariance + np.diag([each.box**2 / 12 for each in self.quantities]))
        return self.law(np.eye(2 ** len(self.quantities) - 1)[-1])

    def covariance_errors(self, count: int, rng: np.random.Generator) -> Array:
        """(count, d, d) sampling errors of the errors' covariance, each entry in units of its two sds."""
        values, vectors = np.linalg.eigh(self.correlation)
        root, d = vectors * np.sqrt(np.maximum(values, 0)), len(values)
        normal = root @ rng.standard_normal((count, d, d)) @ root.T
        errors = (normal + normal.mT) / np.sqrt(2 * np.maximum(self.freedom, 1))
        for j, each in enumerate(self.quantities):  # Heavy tails add to the doubt in a variance.
            points, weights = each.errors
            excess = max(weights @ points**4 / (weights @ points**2) ** 2 - 3, 0)
            errors[:, j, j] += rng.normal(0, np.sqrt(excess / max(2 * self.freedom[j, j], 1)), count)
        return errors

    def _adjusted(self, block: Block) -> Array:
        """The (quantities, occasions, rows) readings less their shifts."""
        first = self.quantities[0]
        raw = _cube(len(first.labels), block)
        covariates = adjustment.covariates(block, first.model.adjustment.names, len(first.labels))
        for each, readings in zip(self.quantities, raw):
            each.adjust(readings, covariates)
        return raw

    @property
    def typical_count(self) -> float:
        """The mean number of readings in a row."""
        counts = np.array([each.count for each in self.quantities])
        return float(np.mean(counts / np.maximum(counts - self.freedom.diagonal(), 1)))

    def differences(self, block: Block) -> Array:
        """The (d, rows) differences over √2 between the two occasions on which each row has the most quantities."""
        cube = self._adjusted(block)
        best = np.argsort(np.isnan(cube).sum(axis=0), axis=0, kind="stable")[:2]
        return np.diff(np.take_along_axis(cube, best[None], axis=1), axis=1)[:, 0] / np.sqrt(2)

    def normal_means(self, block: Block) -> tuple[Array, Array]:
        """The (d, rows) means, and their errors' (d, d, rows) covariances: (d, d, 1) if all rows have the same."""
        cube = self._adjusted(block)
        present = collapsed(~np.isnan(cube))
        both, d = np.einsum("akn,bkn->abn", *[present.astype(np.float32)] * 2), len(cube)
        counts = both[range(d), range(d)] = np.maximum(np.diagonal(both).T, 1)
        covariances = self.covariance[:, :, None] * (both / counts / counts[:, None])
        sds, boxes = np.array([(each.sd, each.box) for each in self.quantities]).T[:, :, None]
        covariances[range(d), range(d)] += rounding_variance(sds, boxes, counts)
        return _means(cube), covariances

    def means(self, block: Block) -> Block:
        """Each row's mean of each quantity, from readings on the working scale.

        The side "noise" says how many occasions have each set of quantities, and "slips" how many readings were set
        aside. With one quantity, "spread" is the sd of the row's readings.
        """
        cube = self._adjusted(block)
        present, means = collapsed(~np.isnan(cube)), _means(cube)
        codes = np.sum([present[j].astype(np.uint8) << j for j in range(len(cube))], axis=0, dtype=np.uint8)
        counts = np.array(
            [(codes == code).sum(axis=0, dtype=np.int32) for code in range(1, 2 ** len(cube))], dtype=float
        )
        read = collapsed(~np.array([np.isnan(column) for column in block.values]).reshape(cube.shape))
        sides = {"noise": counts, "slips": (read ^ present).sum(axis=(0, 1), dtype=np.int32)}
        sides = {name: np.broadcast_to(side, (*side.shape[:-1], len(block))) for name, side in sides.items()}
        if len(cube) == 1:
            cube -= means
            residuals = cube[0] if present.all() else np.where(present[0], cube[0], 0)
            variances = np.einsum("kn,kn->n", residuals, residuals)
            variances /= np.maximum(counts[0] - 1, 1)
            sides["spread"] = np.sqrt(variances, out=variances)
        return replace(block, values=list(means)).with_sides(**sides)


def unrounded(readings: Array, marks: Array, overhang: float) -> Array:
    """With each limit moved outwards by `overhang`, but never across 0."""
    moved = readings + marks * overhang
    return np.where(moved * readings > 0, moved, readings)


def row_means(occasions: int, block: Block) -> Block:
    """Each row's plain mean of each quantity."""
    each = (block.values[start : start + occasions] for start in range(0, len(block.values), occasions))
    return replace(block, values=[in_parts(lambda *columns: _means(np.array(columns)), *own) for own in each])


def _with_marks(marks: Callable[[Block], Array], block: Block) -> Block:
    return replace(block, values=[*block.values, *marks(block)])


def _with_covariates(names: Sequence[str], occasions: int, block: Block) -> Block:
    return replace(block, values=[*block.values, *np.vstack(list(adjustment.covariates(block, names, occasions)))])


def _cube(occasions: int, block: Block) -> Array:
    """The readings as (quantities, occasions, rows)."""
    return np.array(block.values).reshape(len(block.values) // occasions, occasions, len(block))


def _means(cube: Array) -> Array:
    if not (missing := np.isnan(cube)).any():
        return cube.mean(axis=-2)
    with np.errstate(invalid="ignore"):
        return np.where(missing, 0, cube).sum(axis=-2) / (~missing).sum(axis=-2, dtype=np.int32)


@dataclass(frozen=True, eq=False)
class _Sketch:
    """The distinct rows with the least hashes: the same ones whatever the order, the units and the partitions."""

    tally: Tally
    most: int

    def __add__(self, other: "_Sketch") -> "_Sketch":
        total = self.tally + other.tally
        return _Sketch(Tally(total.keys[: self.most], total.sums[:, : self.most]), self.most)

    @classmethod
    def of(cls, centres: Array, units: Array, block: Block) -> "_Sketch":
        most = min(_MOST_ROWS, _MOST_CELLS // len(centres))
        keys = in_parts(lambda *columns: scrambled(hashed(map(_code, columns, centres, units))), *block.values)
        if len(block) > most:
            kept = keys <= least_distinct(keys, most)[-1]
            block, keys = block.without(~kept), keys[kept]
        masses, readings = block.masses, np.array(block.values)
        terms = [masses, block.squares, *(np.nan_to_num(readings - centres[:, None]) * masses)]
        return cls(Tally.of(keys, [*terms, *~np.isnan(readings)]), most)


def _code(readings: Array, centre: float, unit: float) -> Array:
    """Whole numbers that tell readings apart to 1/4096 of a unit near the centre, and more coarsely far from it."""
    z = (readings - centre) / unit
    z *= 4096.317 / np.sqrt(1 + np.abs(z))
    return np.fmin(z.round().clip(-1e18, 1e18), 2e18)  # NaN gets a code of its own.


def _sample(rows: Rows, occasions: int, count: int) -> tuple[Array, Array]:
    """Distinct rows as a (rows, columns) table, and weights that add to their effective sample size."""
    means, places = rows.map(partial(row_means, occasions)), []
    for j in range(count):
        histogram = Histogram.of(means, j, 1024, 0.02)
        low, centre, high = (
            quantiles(histogram.values, histogram.weights, [0.25, 0.5, 0.75]) if len(histogram) else [0] * 3
        )
        places.append((centre, (high - low) or np.ptp(np.r_[histogram.values, centre]) or 1.0))
    centres, units = np.repeat(places, occasions, axis=0).T
    (weights, squares), totals, present = np.split(
        rows.sum(partial(_Sketch.of, centres, units)).tally.sums, [2, 2 + len(centres)]
    )
    return np.where(present > 0, centres[:, None] + totals / weights, np.nan).T, weights * (
        weights.sum() / squares.sum()
    )


def _learn(
    table: Array, marks: Array, covariates: Array, weights: Array, plan: Plan, j: int, whole: Quantity | None
) -> Quantity:
    name, labels = plan.names[j], plan.labels[j * plan.occasions : (j + 1) * plan.occasions]
    means = _means(table.T)
    order = np.argsort(means, kind="stable")[: np.count_nonzero(~np.isnan(means))]
    table, marks, weights = table[order], marks[order], weights[order]
    present = ~np.isnan(table)
    seen = np.asarray(present.any(axis=0))
    count, repeated = float(weights @ present.sum(axis=1)), present.sum(axis=1) > 1
    covariates = covariates[..., order]
    usual = whole.model.adjustment if whole else Adjustment.of(plan.adjust, covariates, present.T * weights)
    covariates = usual.standard(covariates).T
    if whole is not None:
        if not repeated.any():
            return replace(whole, alike=None)
        model = error_law.estimate(
            Readings(unrounded(table, marks, whole.overhang), weights, whole.step, marks, usual, covariates),
            whole.transform,
            whole.model.aliases,
            whole.model,
        )
        return replace(whole, model=model, count=count, alike=None)
    repeated &= (present & (marks == 0)).any(axis=1)
    if max(repeated.sum(), weights @ repeated) < _FEWEST_PAIRS - 1e-6:
        raise ValueError(f"Learning the noise needs at least {_FEWEST_PAIRS} rows with two readings of {name!r}.")
    values = np.sort(table[present & (marks == 0)])
    firsts = np.flatnonzero(np.diff(values, prepend=-np.inf) > 1e-10 * np.abs(values).max())
    step = lattice_step(values[firsts], np.diff(firsts, append=len(values)), len(values))
    _require_replicates(np.where(marks, np.nan, table), name, labels)
    reference = _reference(plan.reference, plan.labels, j, plan.occasions, seen)
    aliases, unlinked = _links(present, reference)
    strict = np.isin(table[marks != 0].astype(np.float32), values[firsts].astype(np.float32)).any()
    overhang = step / 2 if strict else -step / 2
    readings = Readings(unrounded(table, marks, overhang), weights, step, marks, usual, covariates)
    if plan.choose[j]:
        low = np.nanmin(table)  # Readings at or below 0 are lifted above it, by as much as their lowest tenth span.
        lift = max(quantiles(values, np.ones(len(values)), [0.1])[0] - low, values[firsts[1]] - low) / 2
        model = error_law.estimate_with_power(readings, 0.0 if low > 0 else float(lift - low), aliases)
        if (marks < 0).any() and not model.has_room_below(table[marks < 0].min()):
            model = error_law.estimate(readings, None, aliases)
    else:
        model = error_law.estimate(readings, plan.transforms[j], aliases)
    z, _, logs = model.forward(table, model.parameters[0])
    slopes = np.minimum(np.exp((model.parameters[0] - 1) * logs[present]), 5) * model.slope / model.unit
    box = step * float(np.sqrt(np.mean(slopes**2)))
    names = tuple(labels[k] for k in unlinked)
    return Quantity(
        model, labels, reference, seen, names, step, box, overhang, count, _alike(np.where(marks, np.nan, z), labels)
    )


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
        raise ValueError(f"The reference {labels[j * count + place]!r} has no readings.")
    return place


def _links(present: Array, reference: int) -> tuple[Array, Array]:
    """The shift that each occasion has, and the occasions that no chain of rows links to the reference.

    Nothing tells their shifts from a difference between their rows, so the first of each set shares the reference's.
    """
    from scipy.sparse.csgraph import connected_components

    _, sets = connected_components(present.T @ present.astype(np.float32), directed=False)
    aliases, apart = np.arange(len(sets)), sets != sets[reference]
    firsts = np.unique(sets, return_index=True)[1]
    aliases[firsts[apart[firsts]]] = reference
    return np.unique(aliases, return_inverse=True)[1], np.flatnonzero(apart & present.any(axis=0))


def _require_replicates(table: Array, name: str, labels: Sequence[str]) -> None:
    present = ~np.isnan(table)
    first = table[np.arange(len(table)), present.argmax(axis=1), None]
    gaps = np.where(np.arange(table.shape[1]) > present.argmax(axis=1)[:, None], table - first, np.nan)
    if not np.fmax.reduce(np.fmax.reduce(gaps) - np.fmin.reduce(gaps)) > 1e-9 * np.ptp(table[present]) and (
        np.isfinite(gaps).sum(axis=0).max() > 1
    ):
        raise ValueError(
            f"The readings of {name!r} are copies of each other, but for any fixed shift, so they show no noise. "
            "For exact readings, pass one column and NoNoise()."
        )
    for a, b in itertools.pairwise(np.flatnonzero(present.sum(axis=0) >= 50)):
        both = table[present[:, a] & present[:, b]][:, [a, b]]
        spreads = np.ptp(np.quantile(both, [0.1, 0.9], axis=0), axis=0) if len(both) >= 50 else np.zeros(2)
        # A reading that was repeated only if extreme is narrow among the rows with both, but not among all.
        overall = [np.ptp(np.quantile(table[present[:, k], k], [0.1, 0.9])) for k in (a, b)]
        if (
            spreads.max() > 3 * spreads.min() > 0
            and max(overall) > 3 * min(overall)
            and np.argmax(overall) == spreads.argmax()
        ):
            wide, narrow = (labels[int((a, b)[k])] for k in (spreads.argmax(), spreads.argmin()))
            raise ValueError(
                f"Columns {wide!r} and {narrow!r} do not look like readings of one quantity: the first is over three "
                "times as spread out. Check their units; for several quantities, pass a dict of name → table. "
                + LONG_TABLE
            )


def _alike(z: Array, labels: Sequence[str]) -> tuple[str, str, float] | None:
    """The two occasions that agree best, if they do so far better than independent errors of one size would."""
    used = np.flatnonzero(np.count_nonzero(~np.isnan(z), axis=0) >= 30)[:12]
    pairs = []
    for a, b in itertools.combinations(used, 2):
        gaps = (z[:, a] - z[:, b])[~np.isnan(z[:, a] + z[:, b])]
        if len(gaps) >= 30:
            sizes = np.abs(gaps - np.median(gaps))
            size = np.minimum(sizes, np.quantile(sizes, 0.98)).mean() + 1e-300
            pairs.append((2 * np.log(size), 2.5 / len(gaps), labels[a], labels[b]))
    if len(pairs) < 3:
        return None
    least, typical = min(pairs), sorted(pairs)[len(pairs) // 2]
    plain = typical[0] - least[0] > np.log(1.25) + 3 * np.sqrt(least[1] + typical[1])
    return (*least[2:], float(np.exp(least[0] - typical[0]))) if plain else None


def _correlation(cube: Array, covariates: Array, weights: Array, quantities: Sequence[Quantity]) -> tuple[Array, Array]:
    z = np.array(cube.transpose(1, 2, 0), order="C")
    for each, readings in zip(quantities, z):
        readings[:] = readings if each.transform is None else each.transform.forward(readings)
        each.adjust(readings, covariates)
    result, freedom = np.eye(len(z)), np.zeros((len(z), len(z)))
    for a, b in itertools.combinations_with_replacement(range(len(z)), 2):
        shared = ~np.isnan(z[a] + z[b])
        freedom[a, b] = freedom[b, a] = np.maximum(shared.sum(axis=0) - 1, 0) @ weights
        if a != b:
            both = np.where(shared, [z[a], z[b]], np.nan)
            residuals = np.nan_to_num(both - _means(both)[:, None])
            products = np.einsum("akn,bkn,n->ab", residuals, residuals, weights)
            result[a, b] = result[b, a] = products[0, 1] / max(np.sqrt(products[0, 0] * products[1, 1]), 1e-300)
    return result, freedom
