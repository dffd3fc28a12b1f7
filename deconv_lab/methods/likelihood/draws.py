"""Draws of the whole distribution: each a refit of one of the models to perturbed counts, under a perturbed prior."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from deconv_lab._types import Array
from deconv_lab.data.design import fluctuations
from deconv_lab.methods.likelihood.fitting import Problem, matrix, sampling
from deconv_lab.methods.likelihood.spread import moments, widened
from deconv_lab.numerics import transport
from deconv_lab.numerics.knots import midpoints
from deconv_lab.numerics.scoring import Mode, cholesky

_REDRAWS = {1: 24, 2: 10}  # Copies of a noise law that was learned from a sample of errors.
_STEPS = 3
_DEPENDENCE = 0.5  # The least prior sd of a dependence on the error's size: the data may have hidden one that is real.


def masses(
    problem: Problem, count: int, rng: np.random.Generator, survey: np.random.Generator
) -> tuple[Sequence[Array], Array]:
    """The edges of cells of X, and (count, cells) masses. `survey` perturbs the clusters of any design."""
    average, errors = problem.average, _errors(problem, count, rng, survey)
    # Systematic sampling: each model gets its share of the draws, to within one. They are made in the models' order.
    chosen = np.searchsorted(np.cumsum(average.draw_weights[:-1]), (np.arange(count) + 0.5) / count)
    order = rng.permutation(count)
    result = _refits(problem, chosen, errors[order], rng)
    edges = problem.grid.edges
    if problem.model.dimension == 1:
        cells = slice(len(edges[0]) - 1)
        _thin(edges[0], result[:, cells], average.table[:, cells], chosen)
        wide, result = widened(problem, result)
        edges = (wide,)
    return edges, result[order.argsort()]


def _errors(problem: Problem, count: int, rng: np.random.Generator, survey: np.random.Generator) -> Array:
    """Changes to the counts: their sampling error, and those that move the fit as another noise law would."""
    model, data, (squares, design) = problem.model, problem.data, sampling(problem.model, problem.cells)
    errors = fluctuations(data.counts / data.n, squares, design, count, rng if design is None else survey)
    if model.redrawn(0) is not None:
        others = filter(None, map(model.redrawn, range(_REDRAWS[model.dimension])))
        within = data.model.chances(data.values)[data.classes] * problem.average.masses
        matrices = (matrix(other, problem.grid.edges, problem.grid.place, problem.cells) for other in others)
        shifts = np.array([(each * within).sum(axis=1) for each in matrices])
        errors -= rng.standard_normal((count, len(shifts))) @ (shifts - shifts.mean(axis=0)) / np.sqrt(len(shifts) - 1)
    return data.n * errors


class _Dependence(NamedTuple):
    """The errors' dependence on X, which each draw refits under a prior that may be wider than the fit's."""

    scores: Array
    precisions: Array  # Of that prior.
    release: Array  # The pull that it no longer holds back.

    @classmethod
    def of(cls, problem: Problem) -> "_Dependence":
        data = problem.data
        held, free = (data.model.precisions(scale) for scale in (problem.scale, max(problem.scale, _DEPENDENCE)))
        return cls(data.own_scores(problem.average.centre), free, (held - free) * data.values)

    def pulls(self, mode: Mode, pulls: Array, errors: Array, rng: np.random.Generator) -> Array:
        """What refitting it adds to the `pulls` on a mode's coefficients, by elimination from the joint equations."""
        own = rng.standard_normal((len(errors), len(self.release))) * np.sqrt(self.precisions) + errors @ self.scores
        weighted = self.scores.T * mode.weights
        between = weighted @ mode.scores
        lean = mode.solve(between.T)
        root = cholesky(weighted @ self.scores + np.diag(self.precisions) - between @ lean)
        return (pulls @ lean - own - self.release) @ lapack.dpotrs(root, between, lower=True)[0]


def _refits(problem: Problem, chosen: Array, errors: Array, rng: np.random.Generator) -> Array:
    """A draw from each of the `chosen` candidates, whose numbers rise."""
    data, average, edges = problem.data, problem.average, problem.grid.edges[0]
    # Each draw's mode, and the relative changes to its masses, to first order.
    fitted, weighting, moving = np.zeros((3, len(chosen), average.table.shape[1]))
    target, origins = np.empty_like(errors), np.tile(edges, (len(chosen), 1))
    dependence = None if problem.joint is None else _Dependence.of(problem)
    for k, first, count in zip(*np.unique(chosen, return_index=True, return_counts=True)):
        candidate, own = average.candidates[k], slice(first, first + count)
        mode, cells = candidate.mode, slice(len(candidate.mode.masses))
        fitted[own, cells] = mode.masses
        pulls = rng.standard_normal((count, len(mode.root))) @ mode.prior.root.T + errors[own] @ mode.scores
        if dependence is not None:
            pulls += dependence.pulls(mode, pulls, errors[own], rng)
        steps = mode.solve(pulls.T).T
        target[own] = data.expected(average.table[k]) * _positive(steps @ mode.scores.T)
        if span := candidate.moving:  # Reweighting could follow a peak or an edge for a cell or two only.
            moves = np.zeros_like(steps)
            moves[:, span], steps[:, span] = steps[:, span], 0
            moving[own, cells] = mode.derivative.changes(moves)
        weighting[own, cells] = mode.derivative.changes(steps)
        if candidate.warp is not None:
            origins[own] = candidate.warp(mode, count, rng)
    for changes in (weighting, moving):
        changes -= np.vecdot(changes, fitted)[:, None]
    drawn = fitted * _positive(weighting)
    if (moved := np.array([bool(each.moving) for each in average.candidates])[chosen]).any():
        drawn[moved] = _moved(edges, origins[moved], drawn[moved], fitted[moved], moving[moved])
    seen = data.matrix.sum(axis=0)
    for _ in range(_STEPS):  # EM steps undo what keeping the masses positive did to the fit of the readings.
        drawn *= (target / (drawn @ data.matrix.T)) @ data.matrix / seen
    return drawn / drawn.sum(axis=1, keepdims=True)


def _moved(edges: Array, origins: Array, drawn: Array, fitted: Array, changes: Array) -> Array:
    """The draws, each shifted as its `fitted` quantiles are by its relative `changes`. A point mass stays as it is.

    Before that shift, the cells' edges lie at the `origins`.
    """
    cells = len(edges) - 1
    own = fitted[:, :cells] + 1e-300
    flows, running = own * changes[:, :cells], own.cumsum(axis=1)
    # Each half is summed from its own end, so that a thin tail is not lost to rounding.
    below = running[:, :-1] < running[:, -1:] / 2
    rises = np.where(below, flows.cumsum(axis=1)[:, :-1], -flows[:, ::-1].cumsum(axis=1)[:, -2::-1])
    origins[:, 1:-1] -= rises / midpoints(own / np.diff(edges))
    places, beyond = transport.as_ranks(origins, edges), np.arange(cells + 1) - below.sum(axis=1, keepdims=True)
    # A quantile that would overtake one nearer to the median stops there.
    upper = np.maximum.accumulate(places * (beyond >= 0), axis=1)
    lower = np.minimum.accumulate(np.where(beyond > 0, cells, places)[:, ::-1], axis=1)[:, ::-1]
    sources = transport.inverse(np.where(beyond > 0, upper, lower))
    drawn[:, :cells] = transport.between(drawn[:, :cells], sources) + 1e-100
    return drawn


def _thin(edges: Array, drawn: Array, fitted: Array, chosen: Array) -> None:
    """Thin the tails of the draws of least sd, among those of each `chosen` row of `fitted`.

    Keeping masses positive thickens thin tails: in the draws against the fit, and as much in the fit against the truth.
    """
    (means, sds), totals, counts = moments(edges, drawn), drawn.sum(axis=1), np.bincount(chosen)[chosen]
    excess = np.maximum(np.bincount(chosen, np.log(sds / moments(edges, fitted)[1][chosen]))[chosen] / counts, 0)
    ranks = (np.lexsort([sds, chosen]).argsort() - np.searchsorted(chosen, chosen) + 0.5) / counts
    squares = np.square((midpoints(edges) - means[:, None]) / sds[:, None])
    kurtosis = np.maximum(np.vecdot(drawn * squares, squares) / totals, 2)
    drawn *= _positive((1 - squares) * (4 * excess * (1 - ranks) / (kurtosis - 1))[:, None])
    drawn *= (totals / drawn.sum(axis=1))[:, None]


def _positive(changes: Array) -> Array:
    """A factor that is 1 + change to first order, and always above 0: exp(arcsinh(change))."""
    changes = np.maximum(changes, -1e5)  # Further down, the sum would lose all its digits.
    return changes + np.sqrt(1 + np.square(changes))
