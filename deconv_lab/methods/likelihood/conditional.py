"""X given covariates: one shape for all rows, whose location and scale, and any point mass, follow the covariates.

In standard units X = μ + σ·U, where the log density of U is a spline, log σ and the point mass's log odds are linear in
the covariates' columns, and μ is linear in those and in σ, so that an effect may add to X or multiply it. The chance of
a row's error class depends on the covariates as well as on X. Each block of coefficients has a normal prior whose sd is
learned by MacKay's updates. The information is taken from the rows' own scores (Berndt, Hall, Hall and Hausman).
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import block_diag, cho_solve
from scipy.special import expit, logit, ndtr, ndtri

from deconv_lab._types import Array
from deconv_lab.data.design import sampling_errors
from deconv_lab.latent.smooth import Penalty
from deconv_lab.methods.likelihood.fitting import Problem, matrix
from deconv_lab.numerics.knots import Pilot, midpoints
from deconv_lab.numerics.scoring import cholesky
from deconv_lab.numerics.spline import Spline, basis

_NODES, _REACH = 193, 4.8  # U's log density is linear between nodes that are even in arcsinh(u / 2), up to this far.
_SPLINE = 3.2  # It is a spline up to this far. Beyond, it is a parabola in that coordinate, as a lognormal's is,
_BEND, _BEND_SD = 0.5, 0.25  # with this prior for the coefficient of the square. A power law has 0.
_SLIGHT, _FREEDOM = 0.015, 1.0  # A block's prior sd follows Student's law with this scale, in sds of X.
_VAGUE = 10.0  # The prior sd of a plain effect.
_SEARCH = 4000  # The search runs on so many rows; the last steps take all.
_FEW = 100  # The expected information counts for so many rows beside the observed.
NUDGE, _FURTHEST = 0.01, 4.0  # The step of a finite difference; the most by which a draw moves a normal score.
SPAN = 3.5  # The fewest cells that a row should span, counted as its mass over that of its fullest cell.
_RUN = 512  # Rows at a time, so that the temporaries stay in cache.


class Table(NamedTuple):
    """The rows, along the first axis of each."""

    columns: Array  # Of the covariates' `Basis`.
    likelihoods: Array  # In each cell of X.
    classes: Array
    weights: Array  # These add to the effective sample size,
    squares: Array  # and so do these.
    clusters: Array

    def only(self, rows: Array | slice) -> "Table":
        return Table(*(each[rows] for each in self))

    def runs(self) -> Iterator["Table"]:
        return (self.only(slice(start, start + _RUN)) for start in range(0, len(self.weights), _RUN))


class Parameters(NamedTuple):
    location: Array  # The intercept, then a coefficient for each column.
    scale: Array
    atom: Array
    origin: Array  # Of σ in μ.
    shape: Array
    offsets: Array  # Of the error classes.
    dependence: (
        Array  # The power of the classes' fitted dependence on X, then the columns' effects on the error's size.
    )


class Shape(NamedTuple):
    """U's log density, and its prior round the standard normal's. The last coefficient is the tails' bend."""

    basis: Array  # (nodes, coefficients)
    differences: Array  # Whose sd is learned.
    precision: Array  # Of the rest of the prior.
    mean: Array
    start: Array


@cache
def _shape() -> Shape:
    knots, nodes = 2 * np.sinh(np.linspace(-_SPLINE, _SPLINE, 41)), np.linspace(-_REACH, _REACH, _NODES)
    points = ndtri((np.arange(400) + 0.5) / 400)
    pilot = Pilot(points, np.full(400, 1 / 400), np.zeros(400), 400, 1.0, 0.0, (-4, 4))
    penalty, step = Penalty(Spline([knots], 4), [pilot], 3), nodes[1] - nodes[0]
    inner, beyond = np.clip(nodes, -_SPLINE, _SPLINE), np.maximum(np.abs(nodes) - _SPLINE, 0)[:, None]
    at, before = (basis(knots, 2 * np.sinh(each)) for each in (inner, inner - step * np.sign(inner)))
    return Shape(
        np.c_[at + beyond * (at - before) / step, -(beyond**2)],
        np.pad(penalty.rows, [(0, 0), (0, 1)]),
        block_diag(100 * penalty.vague, _BEND_SD**-2),
        np.r_[penalty.mean, _BEND],
        np.r_[penalty.start, _BEND],
    )


@dataclass(frozen=True, eq=False)
class Conditional:
    problem: Problem  # The fit without covariates.
    fine: Array  # The edges of the cells of X in which distributions are given: the problem's, or parts of them.
    sizes: tuple[int, ...]  # Of the blocks of columns.
    vector: Array
    sds: Array  # The prior sds of the blocks in the location and then in the scale, and of the shape's differences.
    root: Array | None = None  # The lower Cholesky factor of the posterior precision.

    @staticmethod
    def cells(fine: Array) -> Array:
        """The edges of the cells of X in which rows' likelihoods are given. Any point mass is one more."""
        return fine[::2]

    @cached_property
    def edges(self) -> Array:
        return self.cells(self.fine)

    @cached_property
    def _marginal(self) -> tuple[float, float, float]:
        """The centre and the robust sd of X without covariates, and the share of its point mass."""
        (edges,), masses = self.problem.grid.edges, self.problem.average.masses
        running = np.r_[0, np.cumsum(masses[: len(edges) - 1])]
        low, centre, high = np.interp(running[-1] * np.array([0.1, 0.5, 0.9]), running, edges)
        unit = max((high - low) / 2.563, self.problem.grid.pilots[0].scale / 2)
        return centre, unit, float(masses[len(edges) - 1 :].sum())

    @cached_property
    def _cuts(self) -> Array:
        width, classes = 1 + sum(self.sizes), self.problem.data.model
        atom, dependent = (1 + self.sizes[0]) * (self._marginal[2] > 0), len(classes.terms) > 0
        return np.cumsum(
            [width, width, atom, 1, len(_shape().mean), len(classes.shares) * dependent, width * dependent]
        )

    def split(self, vector: Array) -> Parameters:
        return Parameters(*np.split(vector, self._cuts[:-1], axis=-1))

    @cached_property
    def prior(self) -> tuple[Array, Array]:
        """The mean and the precision."""
        own, sizes, lengths = _shape(), self.sizes, Parameters(*np.diff(self._cuts, prepend=0))
        location, scale = self.sds[:-1].reshape(2, -1)
        before: list[Any] = [
            [_VAGUE],
            np.repeat(location, sizes),
            [0.7],
            np.repeat(scale, sizes),
            np.full(lengths.atom, 1.5),
            [1.5],
        ]
        after = [np.full(lengths.offsets, 2.0), np.r_[0.7, np.ones(sum(sizes))][: lengths.dependence]]
        shape = own.differences.T @ own.differences / self.sds[-1] ** 2 + own.precision
        precision = block_diag(np.diag(np.concatenate(before) ** -2), shape, np.diag(np.concatenate(after) ** -2))
        mean = self.split(vector := np.zeros(self._cuts[-1]))
        mean.scale[0], mean.shape[:], mean.atom[:1] = -0.3, own.mean, logit(self._marginal[2])
        return vector, precision

    @property
    def pull(self) -> float:
        """The slope of the log prior in log σ², at the fit."""
        mean, precision = self.prior
        return float(self.split(precision @ (mean - self.vector)).scale[0]) / 2

    def place(self, columns: Array, vector: Array) -> tuple[Array, Array, Array]:
        """Each row's μ, σ and share in the point mass."""
        (centre, unit, _), own = self._marginal, self.split(vector)
        spread = np.clip(columns @ own.scale[1:], -4, 4)
        sigma = unit * np.exp(np.clip(own.scale[0], -8, 4) + spread)
        mu = centre + unit * (own.location[0] + columns @ own.location[1:] + own.origin * np.expm1(spread))
        atom = expit(own.atom[0] + columns[:, : self.sizes[0]] @ own.atom[1:]) if len(own.atom) else 0 * mu
        return mu, sigma, atom

    def _density(self, columns: Array, edges: Array, vector: Array, logs: Array) -> tuple[Array, Array, Array, Array]:
        """The rows' (rows, cells) masses, and for each entry its u and its place among the nodes."""
        mu, sigma, atom = self.place(columns, vector)
        u = (midpoints(edges) - mu[:, None]) / sigma[:, None]
        along = (np.arcsinh(u / 2) + _REACH) * ((_NODES - 1) / 2 / _REACH)
        index = np.clip(along, 0, _NODES - 2).astype(np.intp)  # Beyond the nodes, a tail goes on as a power of u.
        along -= index
        masses = logs[index] + along * np.diff(logs)[index]
        masses = np.exp(np.maximum(masses - masses.max(axis=1, keepdims=True), -200)) * np.diff(edges)
        masses *= ((1 - atom) / masses.sum(axis=1))[:, None]
        return masses if self.problem.grid.place is None else np.c_[masses, atom], u, index, along

    def masses(self, columns: Array, edges: Array, vector: Array | None = None) -> Array:
        """The (rows, cells) masses between `edges`, at the fitted parameters or at others."""
        vector = self.vector if vector is None else vector
        return self._density(columns, edges, vector, _shape().basis @ self.split(vector).shape)[0]

    def resolves(self, table: Table) -> bool:
        """Whether the cells are narrow beside the spread of a typical row's true value, given its covariates."""
        some = table.columns[:: 1 + len(table.weights) // _RUN]
        masses = self.masses(some, self.edges)[:, : len(self.edges) - 1] + 1e-30
        return bool(np.median(masses.sum(axis=1) / masses.max(axis=1)) > SPAN)

    def nudged(self, vectors: Array) -> Array:
        """The parameters a small step from the fit towards each draw of them."""
        return self.vector + NUDGE * (vectors - self.vector)

    @cached_property
    def seen(self) -> Array | None:
        """The chance that a row is in the data, in each cell of X; None if it is 1."""
        data, grid = self.problem.data, self.problem.grid
        if data.seen is None:
            return None
        return np.einsum(
            "ck,ck->k", self._matrix, data.model.chances(data.values)[data.classes][:, grid.nearest(self.edges)]
        )

    @property
    def _matrix(self) -> Array:
        return matrix(self.problem.model, [self.edges], self.problem.grid.place, self.problem.cells)

    @cached_property
    def _classes(self) -> tuple[Array, Array]:
        """The (classes, cells) log chances without covariates, about their means; and the classes' error sizes."""
        data, grid = self.problem.data, self.problem.grid
        logs = np.log(data.model.within(data.values) + 1e-9) - np.log(data.model.shares + 1e-9)[:, None]
        return logs[:, grid.nearest(self.edges)], data.model.sizes[:, :1].sum(axis=1)

    def _sums(self, columns: Array, vector: Array) -> tuple[Array, Callable[[Array], Array]]:
        """The rows' masses; and a function that sums their logs' derivatives, under weights that add to 0 by row."""
        own, (_, unit, _), count = self.split(vector), self._marginal, len(columns)
        if not columns.shape[1] and count > (size := len(self.edges) - (self.problem.grid.place is None)):
            alike, summed = self._sums(columns[:size], vector)  # Without covariates, one matrix serves all the rows.
            slopes = summed(np.eye(size))
            return np.broadcast_to(alike[0], (count, size)), lambda weights: weights @ slopes
        logs, (_, sigma, atom) = _shape().basis @ own.shape, self.place(columns, vector)
        masses, u, index, along = self._density(columns, self.edges, vector, logs)
        spread, ones, cells = (
            np.expm1(np.clip(columns @ own.scale[1:], -4, 4)),
            np.c_[np.ones(count), columns],
            len(u.T),
        )

        def sums(weights: Array) -> Array:
            by_atom, flat = weights[:, cells:].sum(axis=1), (index + _NODES * np.arange(count)[:, None]).ravel()
            body = weights[:, :cells]
            if len(own.atom):  # The rest is normalised by itself.
                body = body + masses[:, :cells] * (by_atom / (1 - atom + 1e-300))[:, None]
            pulls = body * np.diff(logs)[index] / np.sqrt(4 + u * u) * (-(_NODES - 1) / 2 / _REACH)
            by_mu, by_sigma, upper = pulls.sum(axis=1) * unit / sigma, np.einsum("rk,rk->r", pulls, u), body * along
            nodes = np.bincount(flat, (body - upper).ravel(), count * _NODES)
            nodes[1:] += np.bincount(flat, upper.ravel(), count * _NODES)[:-1]
            parts = [
                by_mu[:, None] * ones,
                np.c_[by_sigma, (by_sigma + by_mu * own.origin * (1 + spread))[:, None] * columns],
                by_atom[:, None] * ones[:, : len(own.atom)],
                (by_mu * spread)[:, None],
                nodes.reshape(count, -1) @ _shape().basis,
            ]
            return np.hstack(parts)

        return masses, sums

    def means(self, columns: Array, x: Array) -> tuple[Array, Array]:
        """Each row's mean of `x`, which has a value in each cell, and its (rows, parameters) derivative."""
        masses, sums = self._sums(columns, self.vector)
        slopes = sums(masses * (x - (masses @ x)[:, None]))
        return masses @ x, np.pad(slopes, [(0, 0), (0, len(self.vector) - slopes.shape[1])])

    def chances(self, rows: Table, vector: Array) -> tuple[Array, Array, Array]:
        """The (rows, cells) chance of each row's class; and its (rows, classes) and (classes, cells) factors."""
        own, model, (tilts, sizes) = self.split(vector), self.problem.data.model, self._classes
        if not len(own.offsets):
            return np.broadcast_to(1.0, rows.likelihoods.shape), tilts, tilts
        sized = np.exp(np.clip(own.offsets + np.outer(rows.columns @ own.dependence[1:], sizes), -30, 30))
        sized *= model.shares * model.blocks[rows.classes]
        tilted = np.exp(np.clip(own.dependence[0] * tilts, -60, 60))
        return sized[np.arange(len(sized)), rows.classes, None] * tilted[rows.classes] / (sized @ tilted), sized, tilted

    def posteriors(self, rows: Table, vector: Array) -> tuple[Array, Array, Array, Callable[[Array], Array]]:
        """Each row's log likelihood, posterior and scores; and as in `_sums`, a function for the posterior's logs."""
        own, (prior, by_prior) = self.split(vector), self._sums(rows.columns, vector)
        chances, sized, tilted = self.chances(rows, vector)
        joint, (tilts, sizes) = prior * rows.likelihoods * chances, self._classes
        total = joint.sum(axis=1) + 1e-300
        posterior = joint / total[:, None]
        if self.seen is not None:
            total, prior = total / (prior @ self.seen), prior * self.seen / (prior @ self.seen)[:, None]

        def sums(weights: Array, of_class: Array) -> Array:
            if not len(own.offsets):
                return by_prior(weights)
            scaled = of_class / (sized @ tilted)
            offsets = np.eye(len(sizes))[rows.classes] * of_class.sum(axis=1)[:, None] - sized * (scaled @ tilted.T)
            power = (of_class * tilts[rows.classes]).sum(axis=1) - (sized * (scaled @ (tilted * tilts).T)).sum(axis=1)
            return np.c_[by_prior(weights), offsets, power, (offsets @ sizes)[:, None] * rows.columns]

        return np.log(total), posterior, sums(posterior - prior, posterior), lambda weights: sums(weights, weights)

    def _totals(self, table: Table, vector: Array) -> tuple[float, Array, Array]:
        """The log likelihood, its gradient and the information."""
        objective, gradient, information = 0.0, np.zeros(len(vector)), np.zeros((len(vector),) * 2)
        for rows in table.runs():
            logs, _, scores, _ = self.posteriors(rows, vector)
            objective, gradient = objective + rows.weights @ logs, gradient + rows.weights @ scores
            information += (scores.T * rows.weights) @ scores
        return objective, gradient, information

    def fitted(self, table: Table, steps: int, enough: float) -> "Conditional":
        """From this start, for `steps` at most, or until one gains less than `enough` and the next promises little."""
        model, totals, length, gain = self, self._totals(table, self.vector), 1.0, np.inf
        for taken in range(steps + 1):
            (mean, precision), vector = model.prior, model.vector
            root, gradient = cholesky(totals[2] + precision), totals[1] - precision @ (vector - mean)
            step = cho_solve((root, True), gradient)
            settled = gradient @ step < (25 * enough if gain < enough else 0.004)
            if taken == steps or (settled and taken > 1):
                break
            length, objective = min(1.0, 2.5 * length), totals[0] - (vector - mean) @ precision @ (vector - mean) / 2
            while length > 1e-4:
                trial = vector + length * step
                found = model._totals(table, trial)
                gain = found[0] - (trial - mean) @ precision @ (trial - mean) / 2 - objective
                if gain > 0.1 * length * gradient @ step:
                    break
                length /= 2.5
            else:
                break
            totals, near = found, gradient @ step < 30
            model = replace(model, vector=trial, sds=model._learned(trial, root) if near else model.sds)
        return replace(model, root=root)

    def _learned(self, vector: Array, root: Array) -> Array:
        """MacKay's update of the prior sds."""
        covariance, rows, sds = cho_solve((root, True), np.eye(len(root))), _shape().differences, self.sds.copy()
        places = self.split(np.arange(len(vector)))
        blocks = [block for own in places[:2] for block in np.split(own[1:], np.cumsum(self.sizes)[:-1])]
        for k, block in enumerate(blocks[1:], 1):
            freedom = max(len(block) - covariance[block, block].sum() / sds[k] ** 2, 0)
            sds[k] = np.sqrt((_FREEDOM * _SLIGHT**2 + vector[block] @ vector[block]) / (_FREEDOM + freedom))
        own = np.ix_(places.shape, places.shape)
        freedom = max(len(rows) - np.sum(rows @ covariance[own] * rows) / sds[-1] ** 2, 0)
        squares = np.sum((rows @ vector[places.shape]) ** 2)
        sds[-1] = np.sqrt((_FREEDOM * (_SLIGHT / 3) ** 2 + squares) / (_FREEDOM + freedom))
        return sds

    def _expected_information(self, table: Table) -> Array:
        """From some of the rows, each with every reading that its class could have given."""
        problem, some = self.problem, table.only(slice(None, None, 1 + len(table.weights) // _FEW))
        rows, cells = np.nonzero(some.classes[:, None] == problem.cells.classes)
        likelihoods = self._matrix
        joint = self.masses(some.columns, self.edges) * self.chances(some, self.vector)[0]
        chances = (joint @ likelihoods.T)[rows, cells]
        weights = some.weights[rows] * chances / np.bincount(rows, chances)[rows]
        possible = some.only(rows)._replace(likelihoods=likelihoods[cells], weights=weights)
        return self._totals(possible.only(weights > 1e-5), self.vector)[2] * (table.weights.sum() / weights.sum())

    def draws(self, table: Table, count: int, rng: np.random.Generator, survey: np.random.Generator) -> Array:
        """(count, parameters) draws, under the weights and the survey's design."""
        n, precision, strata = table.weights.sum(), self.prior[1], self.problem.model.strata
        assert self.root is not None
        # The rows' own scores say little of the information when they are few, so it is drawn to its expected value.
        share = _FEW / (_FEW + n)
        expected = share * self._expected_information(table) if share > 0.05 else 0 * precision
        root = cholesky((1 - share * expected.any()) * (self.root @ self.root.T - precision) + expected + precision)
        parts = (
            (
                rows.weights[:, None] * self.posteriors(rows, self.vector)[2],
                rows.squares / rows.weights**2,
                rows.clusters,
            )
            for rows in table.runs()
        )
        pulls = sampling_errors(parts, strata, count, rng if strata is None else survey)
        pulls = (
            np.sqrt(1 - share * expected.any()) * pulls
            + rng.standard_normal(pulls.shape) @ cholesky(expected + precision).T
        )
        freedom = max(n - self.sizes[0] - 1, 2)
        return self.vector + cho_solve((root, True), pulls.T).T * np.sqrt(freedom / rng.chisquare(freedom, (count, 1)))


def extrapolated(fitted: Array, nudged: Array, centre: Array) -> Array:
    """Draws of masses about `centre`, from those at the fitted parameters and at `nudged` ones.

    The parameters trade off along curves, which a normal draw of them would leave. So the change is taken to first
    order, in the normal scores of the running masses: there, a normal law's change of location or scale is linear.
    """
    changes = (_scores(nudged) - _scores(fitted)) / NUDGE
    scores = np.sort(_scores(centre) + _FURTHEST * np.tanh(changes / _FURTHEST), axis=-1)
    ends = np.full((*scores.shape[:-1], 1), np.inf)
    lower, upper = np.concatenate([-ends, scores], axis=-1), np.concatenate([scores, ends], axis=-1)
    return np.where(lower > 0, ndtr(-lower) - ndtr(-upper), ndtr(upper) - ndtr(lower))


def _scores(masses: Array) -> Array:
    """The normal scores of the running masses along the last axis, but for the last."""
    below, above = masses.cumsum(axis=-1)[..., :-1], masses[..., ::-1].cumsum(axis=-1)[..., -2::-1]
    return ndtri(np.maximum(np.minimum(below, above), 1e-30)) * np.where(below < above, 1, -1)


def fit(problem: Problem, fine: Array, sizes: tuple[int, ...], table: Table) -> Conditional:
    sds = np.r_[_VAGUE, np.full(len(sizes) - 1, 0.3), np.full(len(sizes), 0.1), 0.1]
    model = Conditional(problem, fine, sizes, np.zeros(0), sds)
    start = model.prior[0].copy()
    model.split(start).shape[:], model.split(start).dependence[:1] = _shape().start, 1
    some = table.only(np.random.default_rng(0).permutation(len(table.weights))[:_SEARCH])
    if len(some.weights) == len(table.weights):
        return replace(model, vector=start).fitted(table, 60, 0.005)
    some = some._replace(weights=some.weights * (min(_SEARCH, table.weights.sum()) / some.weights.sum()))
    return replace(model, vector=start).fitted(some, 40, 0.02).fitted(table, 8, 0.5)
