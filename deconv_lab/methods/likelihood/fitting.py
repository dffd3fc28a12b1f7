"""The whole fit: cells as fine as the data call for, the measurement model's own unknowns, and the average."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from deconv_lab._types import Array
from deconv_lab.data.design import Design
from deconv_lab.measurement.model import Cells, Measurement
from deconv_lab.methods.likelihood import dependence, models
from deconv_lab.methods.likelihood.dependence import Classes, Dependent
from deconv_lab.methods.likelihood.models import Average, Grid, Splines
from deconv_lab.numerics.scoring import Dense, Mode, Prior

_FINENESS = {1: (1, 2, 4), 2: (1,)}
_STRAINED = 0.2  # A best smoothing below this means that the data want more knots.
_UNEXPLAINED = 1e-13  # The chance of a reading that nothing explains, so that no one of them can veto a fit.
_PLAIN = 9.0  # The χ² of a dependence, beyond its degrees of freedom, above which the data plainly show it.
_OVERSTATED_ODDS = -6.0  # The log prior odds of each factor under 1 by which the error bars may have to be cut.
_FACTORS = 0.88 ** np.arange(1, 13)


@dataclass(frozen=True, eq=False)
class Problem:
    """A measurement model on cells of X and of readings, with the splines that fit it."""

    model: Measurement
    grid: Grid
    cells: Cells
    data: Dependent
    support: Sequence[tuple[float, float]]
    kinds: Sequence[Splines] = ()
    joint: Mode | None = None  # The best spline together with the dependence, where that is free.
    scale: float = 1.0  # Of the dependence's prior.

    @classmethod
    def of(cls, model: Measurement, grid: Grid, support: Sequence[tuple[float, float]]) -> "Problem":
        classes, cells = Classes.of(model, grid.points, grid.place is not None), model.cells(grid.spline.knots)
        squares, design = sampling(model, cells)
        # Rows that share a cluster count for less, or what they share would pass for detail.
        n = model.entries.n / (1 if design is None else np.clip(design.effect(squares), 1, max(model.entries.n / 3, 1)))
        counts = n * np.bincount(cells.members, model.entries.weights, len(cells.classes))
        given = matrix(model, grid.edges, grid.place, cells)
        seen = given.sum(axis=0) if model.selective else None
        factored = model.factored(cells, grid.edges)
        factored = factored and replace(factored, floor=_UNEXPLAINED)
        data = Dependent(
            counts,
            given,
            seen,
            cells.reported,
            factored,
            model=classes,
            classes=cells.classes,
            given=given,
            values=classes.none,
        )
        return cls(model, grid, cells, data.at(classes.none), support)

    @property
    def score(self) -> float:
        return self.kinds[0].score

    @cached_property
    def plainly_dependent(self) -> bool:
        """Whether the data leave no doubt that the errors' size depends on X."""
        return self.joint is not None and dependence.strength(self.data, self.joint)[0] > _PLAIN

    def with_splines(self, *, quick: bool = False) -> "Problem":
        return replace(self, kinds=models.splines(self.grid, self.data.fixed, self.kinds, quick=quick))

    def with_dependence(self) -> "Problem":
        """With the dependence fitted beside the best spline."""
        data, joint, scale = dependence.fit(self.data, *self.kinds[0].model(len(self.grid.points.T)), self.scale)
        return replace(self, data=data, joint=joint, scale=scale)

    def solved(self) -> "Problem":
        """With the dependence, if there can be any, and the splines under it."""
        if not len(self.data.model.terms):
            return self.with_splines()
        first = self.with_splines(quick=True).with_dependence().with_splines()
        second = first.with_dependence()
        assert second.joint is not None
        change = np.log(second.data.expected(second.joint.masses) / first.data.expected(second.joint.masses))
        if second.data.counts @ change**2 > 4:
            second = second.with_splines()
        return second

    @cached_property
    def average(self) -> Average:
        return models.average(self.grid, self.data.fixed, self.kinds)


def sampling(model: Measurement, cells: Cells) -> tuple[Array, Design | None]:
    """Each cell's sum of squared weights, and any survey's design over the cells."""
    entries, size = model.entries, len(cells.classes)
    squares = np.bincount(cells.members, entries.squares, size)
    if model.strata is None:
        return squares, None
    masses = csr_array((entries.weights, (entries.clusters, cells.members)), shape=(len(model.strata), size))
    return squares, Design(masses, model.strata)


def matrix(model: Measurement, edges: Sequence[Array], place: float | None, cells: Cells) -> Array:
    """For X between the `edges`, and then at the `place` of any point mass."""
    chances = model.matrix(cells, edges)
    if place is not None:
        chances = np.hstack([chances, model.matrix(cells, [np.full(2, place)])])
    return np.maximum(chances, _UNEXPLAINED, out=chances)


def fit(model: Measurement, support: Sequence[tuple[float, float]], place: float | None, *, trust: bool) -> Problem:
    """`place` is that of a possible point mass. With `trust`, the size of the noise is taken as stated."""
    d, count = model.dimension, 0
    for fineness in _FINENESS[d]:
        knots = [pilot.knots(bounds, d, fineness) for pilot, bounds in zip(model.pilots, support)]
        if sum(map(len, knots)) < 1.2 * count:  # The noise or the rounding hides anything finer.
            break
        count = sum(map(len, knots))
        problem = Problem.of(model, Grid(knots, model.pilots, place), support).solved()
        # With no trend in the bars, it is all one whether they were worked out from the readings.
        trend = problem.joint is not None and dependence.strength(problem.data, problem.joint)[0] >= 4
        if trend and (other := model.from_readings()) is not None:
            problem = _or_from_readings(problem, other)
        if problem.kinds[0].smoothing >= _STRAINED:
            break
    return problem if trust or not model.has_bars or len(model.shares) < 2 else _or_overstated(problem)


def _or_from_readings(problem: Problem, model: Measurement) -> Problem:
    """The problem, or the one in which the bars were worked out from the readings, whichever has more evidence."""
    assert problem.joint is not None
    data, grid, cells = problem.data, problem.grid, problem.cells
    # Here a row's class depends on its reading as it otherwise would on X, with the same form and the same prior.
    edges, entries = grid.edges[0], model.entries
    size = len(grid.points.T)
    places = np.searchsorted(edges[1:-1], entries.values[0])
    pairs, members = np.unique(entries.classes * size + places, return_inverse=True)
    marks = np.eye(size)[pairs % size] + 1e-300
    shares, known = np.bincount(places, entries.weights, size) + 1e-90, Dense(lambda: np.zeros((0, size)))
    counts = entries.n * np.bincount(members, entries.weights)
    by_reading = replace(data, counts=counts, classes=pairs // size, given=marks, seen=None, reported=None)
    nothing = Prior(np.zeros(0), np.zeros((0, 0)))
    by_reading, mode, _ = dependence.fit(by_reading, lambda _: (shares, known), nothing, nothing.mean, problem.scale)
    chances = data.model.within(by_reading.values)
    middles = np.searchsorted(edges[1:-1], (cells.lows[0] + cells.highs[0]) / 2)
    # Each cell has its class's mean chance at all the readings within it; if there are none, at its middle.
    order = np.argsort(entries.values[0], kind="stable")
    running = np.pad(np.cumsum(chances[:, places[order]] * entries.weights[order], axis=1), [(0, 0), (1, 0)])
    first, last = np.searchsorted(entries.values[0, order], [cells.lows[0], cells.highs[0]], side="right")
    totals, weights = (part[last] - part[first] for part in (running.T, running.sum(axis=0)))
    own = totals[np.arange(len(middles)), cells.classes] / np.maximum(weights, 1e-300)
    own = np.maximum(np.where(weights > 0, own, chances[cells.classes, middles]), _UNEXPLAINED)
    flat = replace(data.model, sizes=data.model.sizes[:, :0], terms=data.model.terms[:0])
    given = matrix(model, grid.edges, grid.place, cells) * (own / flat.chances(flat.none)[cells.classes, 0])[:, None]
    data = replace(data, model=flat, given=given).at(flat.none)
    other = Problem(model, grid, cells, data, problem.support).with_splines()
    cost = mode.log_evidence - counts @ np.log(by_reading.expected(mode.masses))
    joint = problem.joint.log_evidence + problem.kinds[0].prior_odds
    return other if other.score + cost > joint else problem


def _or_overstated(problem: Problem) -> Problem:
    """The problem, or the one whose error bars are all cut by the factor with the most evidence."""
    model, grid, cells, data = problem.model, problem.grid, problem.cells, problem.data
    if not len(data.model.terms) or model.dimension > 1 or cells.reported is not None:
        return problem

    def cut(factor: float) -> Problem:
        scaled = model.scaled(factor, found=True)
        smaller = replace(data, given=matrix(scaled, grid.edges, grid.place, cells)).at(data.values)
        return replace(problem, model=scaled, data=smaller)

    # The first factor is tried on the best model alone. Unless that gains, no smaller one will.
    average, trial = problem.average, cut(_FACTORS[0])
    top = problem.kinds[0]
    spline, needed = top.penalty.spline, top.best.log_evidence + 1
    fit = top.fitter(trial.data.fixed)
    if fit(spline, top.penalty.even(top.smoothing), top.best.coefficients, rival=needed).log_evidence < needed:
        return problem
    best = trial.with_splines()
    for factor in _FACTORS[1:]:
        if (trial := cut(factor).with_splines()).score < best.score + 0.5:
            break
        best = trial
    if best.score + _OVERSTATED_ODDS < problem.score:
        return problem
    return best if best.average.log_evidence + _OVERSTATED_ODDS > average.log_evidence else problem
