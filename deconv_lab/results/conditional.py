"""One column's model given covariates: the distribution in any set of its rows, and the covariates' effects."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.covariates import Basis, Covariate, linear_terms, require_estimable, stacked
from deconv_lab.data.design import sampling_errors
from deconv_lab.data.rows import Block
from deconv_lab.distributions.draws import Draws
from deconv_lab.distributions.gridded import Distribution
from deconv_lab.distributions.outliers import Outliers
from deconv_lab.limits import require_memory
from deconv_lab.measurement.model import Measurement
from deconv_lab.measurement.prepared import Prepared
from deconv_lab.methods.likelihood import conditional
from deconv_lab.methods.likelihood.conditional import NUDGE, Conditional, Table, extrapolated
from deconv_lab.methods.likelihood.estimate import on_knots
from deconv_lab.methods.likelihood.posterior import likelihood_table, own_posteriors
from deconv_lab.numerics.knots import midpoints, subdivide
from deconv_lab.numerics.threads import single_threaded
from deconv_lab.results.component import ComponentFit
from deconv_lab.results.intervals import Interval

if TYPE_CHECKING:
    import pandas as pd

_DRAWS = 400
_REFINEMENTS = 2  # The most times that the cells of X are cut in three.
_BEYOND, _TAIL_CELLS = 2.0, 6  # So many cells go on to this multiple of the distance from the centre to each end.
_ROWS, _DRAWN_ROWS = 4000, 48  # The most that stand for a set of rows: in an estimate, and in each draw.
_DOUBTED = 20_000  # Rows times the draws over which their posteriors are averaged, at most.
_NEAR = 0.1  # The share of the rows that count as near a value of a number; at least 50.


def read_table(fit: ComponentFit, model: Measurement, prepared: Prepared, fine: Array) -> tuple[Array, Table]:
    """The rows' places in the user's table, in order, and their likelihoods under `model`, as yet with no columns."""
    if len(fit.problem.grid.edges) > 1:
        raise ValueError("Covariates and regression need readings of one true value, and this kind of noise has two.")
    edges = Conditional.cells(fine)
    require_memory(4.0 * prepared.row_counts.rows * len(edges), "A model with covariates", "Fit a sample of the rows.")
    parts = model.rows(prepared).sum(partial(_block_table, model, edges, fit.problem.grid.place))
    places, likelihoods, classes, weights, squares, clusters = map(np.concatenate, zip(*parts))
    factor, classes = weights.sum() / squares.sum(), model.nearest_classes(fit.problem.model)[classes]
    none = np.zeros((len(places), 0))
    return places, Table(none, likelihoods, classes, weights * factor, squares * factor**2, clusters.astype(np.intp))


def _block_table(model: Measurement, edges: Array, place: float | None, block: Block) -> list[tuple[Array, ...]]:
    masses, sides = block.masses, block.sides
    found = likelihood_table(model, edges, place, block)
    return [(block.places, *found, masses, block.squares, sides.get("clusters", 0 * masses))]


def _with_tails(fit: ComponentFit) -> Array:
    """The fit's edges, and more beyond them: where σ is large and the rows are few, X goes past all the readings.

    They stay within the support, and well short of any outliers, which are kept apart.
    """
    edges, centre = fit.problem.grid.edges[0], fit.problem.grid.pilots[0].centre
    middle, tails = fit.to_user(0, np.array([centre])), []
    for end, bound, sign in zip(edges[[0, -1]], fit.problem.support[0], (-1, 1)):
        far = fit.to_standard((middle + _BEYOND * (fit.to_user(0, np.array([end])) - middle))[:, None], [0]).item()
        outliers = (end + fit.outliers.points[:, 0]) / 2
        limits = (np.r_[far, bound, outliers[sign * outliers > sign * end]] - centre) / (end - centre or np.nan)
        most = min(limits.min(), _BEYOND)
        steps = np.geomspace(1, most, _TAIL_CELLS + 1)[1:] if most > 1.01 else np.empty(0)
        tails.append(centre + (end - centre) * steps)
    return np.r_[tails[0][::-1], edges, tails[1]]


@dataclass(frozen=True, eq=False)
class Adjusted:
    fit: ComponentFit  # The likelihood fit of the column without covariates.
    places: Array  # Of the rows, in the user's table.
    table: Table
    basis: Basis
    model: Conditional

    @classmethod
    @single_threaded()
    def of(cls, fit: ComponentFit, covariates: Sequence[Covariate], others: Sequence[Covariate]) -> "Adjusted":
        """The `others`, such as groups, have only shrunken effects."""
        fine = _with_tails(fit)
        places, table = read_table(fit, fit.problem.model, fit.sample.prepared, fine)
        used = [each.within(places) for each in (*covariates, *others)]
        require_estimable(used[: len(covariates)])
        basis = Basis(used, len(covariates))
        columns = basis(stacked(used, len(places)))
        for left in range(_REFINEMENTS, -1, -1):  # Strong covariates leave a spread that needs finer cells.
            table = table._replace(columns=columns)
            model = conditional.fit(fit.problem, fine, tuple(basis.sizes), table)
            if not left or model.resolves(table):
                break
            fine = subdivide(fine, 3)
            table = read_table(fit, fit.problem.model, fit.sample.prepared, fine)[1]
        return cls(fit, places, table, basis, model)

    @property
    def covariates(self) -> Sequence[Covariate]:
        """The user's, in the rows used."""
        return self.basis.covariates[: self.basis.plain]

    @cached_property
    def values(self) -> Array:
        return stacked(self.basis.covariates, len(self.places))

    @cached_property
    def _kept(self) -> Array:
        return self.model.draws(self.table, _DRAWS, *self.fit.generators(None))

    def vectors(self, seed: int | None) -> Array:
        """Draws of the parameters."""
        return self._kept if seed is None else self.model.draws(self.table, _DRAWS, *self.fit.generators(seed))

    def posteriors(self, places: Array, table: Table, block: Block, model: Measurement, doubt: bool = True) -> Any:
        """As `own_posteriors`, for a block of the rows that `table` holds, which lie at those places."""
        grid, at = self.fit.problem.grid, np.searchsorted(places, block.places)
        return own_posteriors(
            self.model.fine, grid.place, lambda rows: self._priors(table, at[rows], doubt), block, model
        )

    def _priors(self, table: Table, rows: Array, doubt: bool) -> Array:
        """For some rows of a table, the (rows, cells) masses that lead to their posteriors.

        They hold the chance of the row's class, and any `doubt` in the fit where there are few rows to pay for it.
        """
        edges = self.model.fine
        own, cells = table.only(rows), np.searchsorted(self.model.edges[1:-1], midpoints(edges))
        cells = cells if self.fit.problem.grid.place is None else np.r_[cells, len(self.model.edges) - 1]
        count = min(_DOUBTED // len(self.places), 64)
        masses = partial(self.model.masses, own.columns, edges)
        priors = masses()[None]
        if doubt and count >= 8:
            priors = extrapolated(priors, np.array([*map(masses, self.model.nudged(self._kept[:count]))]), priors)
        priors *= self.model.chances(own, self.model.vector)[0][:, cells]
        total = (priors / ((priors * own.likelihoods[:, cells]).sum(axis=2, keepdims=True) + 1e-300)).sum(axis=0)
        return total / total.sum(axis=1, keepdims=True)

    def rows_like(
        self, model: Measurement, prepared: Prepared, given: Sequence[Covariate], group: Any
    ) -> tuple[Array, Table]:
        """As `places` and `table`, for new rows that have all the user's covariates, and may be of one group."""
        places, table = read_table(self.fit, model, prepared, self.model.fine)
        values = np.full((len(self.basis.covariates), len(places)), np.nan)
        by_name = {each.name: each for each in given}
        values[: self.basis.plain] = [each.recoded(by_name[each.name])[places] for each in self.covariates]
        if group is not None:
            values[self.basis.plain] = self.basis.covariates[self.basis.plain].code(group)
        return places, table._replace(columns=self.basis(values))

    def lacking(self, given: Sequence[Covariate]) -> Array:
        """Which new rows lack a covariate that all the fit's rows had, so that the model cannot speak for them."""
        whole = {each.name for each in self.covariates if not np.isnan(each.values).any()}
        return np.any([np.isnan(each.values) & (each.name in whole) for each in given], axis=0)

    def everyone(self) -> "Population":
        return Population(self, np.arange(len(self.places)), self.table.columns, self.fit.outliers)

    def among(self, group: ComponentFit, chosen: Array) -> "Population":
        """The rows of a group, given its own fit and a mask over the user's table."""
        rows, far = np.flatnonzero(chosen[self.places]), group.outliers
        points = self.fit.to_standard(group.to_user(0, far.points), [0])
        return Population(self, rows, self.table.columns[rows], replace(far, points=points))

    def given(self, values: Mapping[str, Any], among: Array) -> "Population":
        """At some values of covariates. The others are as in those of the rows `among` which are nearest."""
        names, rows, codes = [each.name for each in self.covariates], among, {}
        for name, value in values.items():
            if name not in names:
                raise ValueError(f"There is no covariate {name!r}: this fit has {', '.join(map(repr, names))}.")
            codes[names.index(name)] = self.covariates[names.index(name)].code(value)
        for j in sorted(codes, key=lambda j: self.covariates[j].levels is None):
            distances = np.abs(self.values[j, rows] - codes[j])
            if self.covariates[j].levels is not None or np.mean(distances == 0) > _NEAR / 3:
                rows = rows[distances == 0] if (distances == 0).any() else rows
            elif not np.isnan(distances).all():
                rows = rows[distances <= np.nanquantile(distances, min(max(_NEAR, 50 / len(rows)), 1))]
        chosen = self.values[:, rows]
        chosen[list(codes)] = np.array(list(codes.values()))[:, None]
        population = Population(self, rows, self.basis(chosen), Outliers.none(1))
        for j, code in codes.items():
            low, high = np.nanmin(self.values[j]), np.nanmax(self.values[j])
            if not low <= code <= high and population.at_an_end:
                raise ValueError(
                    f"{names[j]}={code:g} is so far outside its range, {low:g} to {high:g}, that the true values there "
                    "would lie beyond all the readings."
                )
        return population

    def centres(self, edges: Array) -> Array:
        """The value of X in each cell, in the user's units."""
        place = self.fit.problem.grid.place
        return self.fit.to_user(0, np.r_[midpoints(edges), [] if place is None else [place]])

    @single_threaded()
    def effects(self, level: float) -> "pd.DataFrame":
        """The least-squares coefficients of the rows' fitted means on the covariates."""
        import pandas as pd

        names, terms = linear_terms(self.covariates, self.values[: self.basis.plain])
        rows = np.flatnonzero(~np.isnan(terms).any(axis=1))
        if len(rows) <= len(names):
            raise ValueError(f"Only {len(rows)} row(s) have all the covariates, too few to tell their effects apart.")
        edges, model, roots = self.model.edges, self.model, np.sqrt(self.table.weights[rows])
        design = np.c_[np.ones(len(rows)), terms[rows] - terms[rows].mean(axis=0)] * roots[:, None]
        sizes = np.linalg.norm(design, axis=0) + 1e-300
        projection = np.linalg.pinv(design / sizes) / sizes[:, None] * roots
        x, means, slopes = self.centres(edges), np.zeros(len(rows)), np.zeros((len(names) + 1, len(model.vector)))
        for run in (slice(start, start + 512) for start in range(0, len(rows), 512)):
            means[run], derivatives = model.means(self.table.columns[rows[run]], x)
            slopes += projection[:, run] @ derivatives
        estimate, table = projection @ means, self.table
        # Where the means leave the plane, the coefficients also depend on which rows happened to be sampled.
        scores = (projection * (means - design @ estimate / roots)).T
        parts = [(scores, table.squares[rows] / table.weights[rows] ** 2, table.clusters[rows])]
        sampled = sampling_errors(parts, self.fit.problem.model.strata, _DRAWS, np.random.default_rng(0))
        estimate, draws = estimate[1:], (estimate + (self._kept - model.vector) @ slopes.T + sampled)[:, 1:]
        return pd.DataFrame(Interval.of(estimate, draws, level)._asdict(), pd.Index(names, name="covariate"))


@dataclass(frozen=True, eq=False)
class Population:
    """Some rows at some values of the covariates. Its distribution is the mix of theirs."""

    adjusted: Adjusted
    rows: Array
    columns: Array
    outliers: Outliers

    @cached_property
    def _fit(self) -> ComponentFit:
        return replace(self.adjusted.fit, outliers=self.outliers)

    def _standing_for(self, keys: Array, most: int) -> tuple[Array, Array, Array]:
        """Some of the rows, spread over the order of the keys; the share of all that each stands for; and its sd."""
        model, table = self.adjusted.model, self.adjusted.table
        order = np.argsort(keys, kind="stable")
        weights, squares = table.weights[self.rows[order]], table.squares[self.rows[order]]
        starts = np.flatnonzero(np.diff(keys[order], prepend=-np.inf) > 1e-12)
        if len(starts) > most:
            starts = np.unique(np.searchsorted(np.cumsum(weights), weights.sum() * np.arange(most) / most))
        chosen = order[(starts + np.r_[starts[1:], len(order)] - 1) // 2]
        shares = np.add.reduceat(weights, starts)
        errors = np.sqrt(np.add.reduceat(squares, starts)) / shares
        if model.seen is not None:  # Each row stands for those like it that were not seen.
            shares /= model.masses(self.columns[chosen], model.edges) @ model.seen
        return chosen, shares / shares.sum(), errors

    def _mean(self, keys: Array, each: Callable[[Array, Array | None], Array]) -> Array:
        """The mean over the rows of the masses that `each` gives, from some of them and the parameters."""
        rows, shares, _ = self._standing_for(keys, _ROWS)
        return shares @ each(rows, None)

    @single_threaded()
    def _means(self, keys: Array, each: Callable[[Array, Array | None], Array], seed: int | None) -> Array:
        """`_mean` in each draw, in which the rows' shares are in doubt too."""
        (rows, shares, errors), vectors = self._standing_for(keys, _DRAWN_ROWS), self.adjusted.vectors(seed)
        rng = np.random.default_rng([seed or 0, len(self.rows), int(self.rows[0])])
        model, centre = self.adjusted.model, self._mean(keys, each)
        weights = shares * (1 + NUDGE * errors * rng.standard_normal((len(vectors), len(rows))))
        nudged = [own @ each(rows, vector) / own.sum() for own, vector in zip(weights, model.nudged(vectors))]
        return extrapolated(shares @ each(rows, None), np.array(nudged), centre)

    @cached_property
    def _keys(self) -> Array:
        mu, sigma, _ = self.adjusted.model.place(self.columns, self.adjusted.model.vector)
        return mu + 1e-3 * sigma

    def _masses(self, rows: Array, vector: Array | None) -> Array:
        return self.adjusted.model.masses(self.columns[rows], self.adjusted.model.fine, vector)

    @property
    def at_an_end(self) -> bool:
        """Whether the density is near its greatest at or beyond an end of the readings, where X has no bound."""
        fine, edges = self.adjusted.model.fine, self._fit.problem.grid.edges[0]
        density = self._mean(self._keys, self._masses)[: len(fine) - 1] / np.diff(fine)
        low, high = self._fit.problem.support[0]
        outer = (fine[:-1] <= edges[0]) & (low < edges[0]) | (edges[-1] <= fine[1:]) & (edges[-1] < high)
        return bool((density * outer).max() > density.max() / 10)

    @cached_property
    def distribution(self) -> Distribution:
        grid, fine, masses = self._fit.problem.grid, self.adjusted.model.fine, self._mean(self._keys, self._masses)
        place = grid.place if grid.place is not None and masses[-1] else None
        return self._fit.whole(Distribution(*on_knots([fine], masses[: len(fine) - (place is None)], place)))

    @cached_property
    def _kept(self) -> Draws:
        return self._draws(None)

    def draws(self, seed: int | None) -> Draws:
        return self._kept if seed is None else self._draws(seed)

    def _draws(self, seed: int | None) -> Draws:
        grid, masses = self._fit.problem.grid, self._means(self._keys, self._masses, seed)
        bulk = Draws(*on_knots([self.adjusted.model.fine], masses / masses.sum(axis=1, keepdims=True), grid.place))
        return self._fit.whole_draws(bulk, np.random.default_rng(seed or 0))

    def below(self, thresholds: Array, *, intervals: bool) -> tuple[float, Array | None]:
        """The share at or below each row's own threshold, which is in the user's table; and that in each draw."""
        model, grid = self.adjusted.model, self._fit.problem.grid
        cuts, edges = self._fit.to_standard(thresholds[self.adjusted.places[self.rows], None], [0]), model.fine

        def each(rows: Array, vector: Array | None) -> Array:
            parts = np.clip((cuts[rows] - edges[:-1]) / np.diff(edges), 0, 1)
            parts = parts if grid.place is None else np.c_[parts, cuts[rows] >= grid.place]
            share = (self._masses(rows, vector) * parts).sum(axis=1).clip(0, 1)
            return np.c_[share, 1 - share]

        mu, sigma, _ = model.place(self.columns, model.vector)
        keys = np.clip((cuts[:, 0] - mu) / sigma, -1e3, 1e3)
        return float(self._mean(keys, each)[0]), self._means(keys, each, None)[:, 0] if intervals else None
