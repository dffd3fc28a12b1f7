"""Draws of the whole distribution: each a refit of one of the models to perturbed counts, under a perturbed prior."""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import cho_solve

from deconv_lab._types import Array
from deconv_lab.data.design import fluctuations
from deconv_lab.methods.likelihood.fitting import Problem, matrix, sampling
from deconv_lab.methods.likelihood.spread import moments, ranks, widened
from deconv_lab.numerics.knots import midpoints
from deconv_lab.numerics.scoring import Candidate, cholesky

_REDRAWS = {1: 24, 2: 10}  # Copies of a noise law that was learned from a sample of errors.
_STEPS = 3
_DEPENDENCE = 0.5  # The least prior sd of a dependence on the error's size: the data may have hidden one that is real.


def masses(
    problem: Problem, count: int, rng: np.random.Generator, survey: np.random.Generator
) -> tuple[Sequence[Array], Array]:
    """The edges of cells of X, and (count, cells) masses. `survey` perturbs the clusters of any design."""
    average, errors = problem.average, _errors(problem, count, rng, survey)
    # Systematic sampling: each model gets its share of the draws, to within one.
    chosen = np.searchsorted(np.cumsum(average.draw_weights[:-1]), (rng.permutation(count) + 0.5) / count)
    result = np.empty((count, average.table.shape[1]))
    for k in np.unique(chosen):
        result[chosen == k] = _refits(problem, average.candidates[k], average.table[k], errors[chosen == k], rng)
    if problem.model.dimension > 1:
        return problem.grid.edges, result
    edges, result = widened(problem, result)
    return [edges], result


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


def _refits(problem: Problem, candidate: Candidate, centre: Array, errors: Array, rng: np.random.Generator) -> Array:
    data, mode, prior, scores = problem.data, candidate.mode, candidate.mode.prior, candidate.mode.scores
    fitted, size = np.pad(mode.masses, (0, len(centre) - len(mode.masses))), len(mode.coefficients)
    expected = data.expected(fitted)
    release = np.zeros(size)
    if problem.joint is not None:
        held, free = (data.model.prior(scale) for scale in (problem.scale, max(problem.scale, _DEPENDENCE)))
        scores, prior = np.hstack([scores, data.own_scores(fitted)]), prior.beside(free)
        release = np.r_[release, (held.precision - free.precision) @ data.values]
    root = cholesky((scores.T * data.weights(expected)) @ scores + prior.precision)
    pulls = release[:, None] + prior.root @ rng.standard_normal((len(root), len(errors)))
    steps = cho_solve((root, True), scores.T @ errors.T + pulls, check_finite=False).T[:, :size]

    def changes(steps: Array) -> Array:
        """The relative change in each cell's mass, to first order."""
        logs = mode.derivative.changes(steps)
        return np.pad(logs - (logs @ mode.masses)[:, None], [(0, 0), (0, len(centre) - len(mode.masses))])

    # Reweighting could follow a peak or an edge for a cell or two only.
    moves = steps * np.isin(np.arange(size), candidate.moving)
    drawn = fitted * _positive(changes(steps - moves))
    if candidate.moving:
        (edges,) = problem.grid.edges
        origins = edges if candidate.warp is None else candidate.warp(mode, len(errors), rng)
        drawn = _moved(edges, origins, drawn, fitted, changes(moves))
    target = data.expected(centre) * _positive(steps @ mode.scores.T)
    seen = data.matrix.sum(axis=0)
    for _ in range(_STEPS):  # EM steps undo what keeping the masses positive did to the fit of the readings.
        drawn *= (target / (drawn @ data.matrix.T)) @ data.matrix / seen
    if problem.model.dimension == 1:
        drawn = _thinned(problem.grid.edges[0], drawn, centre)
    return drawn / drawn.sum(axis=1, keepdims=True)


def _moved(edges: Array, origins: Array, drawn: Array, fitted: Array, changes: Array) -> Array:
    """The draws, each shifted as the `fitted` quantiles are by its relative `changes`. A point mass stays as it is."""
    cells = len(edges) - 1
    own = fitted[:cells] + 1e-300
    flows, running = own * changes[:, :cells], np.r_[0, np.cumsum(own)]
    # Each half is summed from its own end, so that a thin tail is not lost to rounding.
    below = running[1:-1] < running[-1] / 2
    rises = np.where(below, flows.cumsum(axis=1)[:, :-1], -flows[:, ::-1].cumsum(axis=1)[:, -2::-1])
    shifts = np.pad(rises / midpoints(own / np.diff(edges)), [(0, 0), (1, 1)])
    places, middle = np.clip(origins - shifts, edges[0], edges[-1]), int(below.sum())
    # A quantile that would overtake one nearer to the median stops there.
    places[:, middle:] = np.maximum.accumulate(places[:, middle:], axis=1)
    places[:, middle::-1] = np.minimum.accumulate(places[:, middle::-1], axis=1)
    sums = np.pad(drawn[:, :cells].cumsum(axis=1), [(0, 0), (1, 0)])
    sums[:, 1:-1] = [np.interp(edges[1:-1], x, row) for x, row in zip(places, sums)]
    return np.c_[np.diff(sums) + 1e-100, drawn[:, cells:]]


def _thinned(edges: Array, drawn: Array, fitted: Array) -> Array:
    """The draws, with thinner tails in those of least sd.

    Keeping masses positive thickens thin tails: in the draws against the fit, and as much in the fit against the truth.
    """
    cells = len(edges) - 1
    own = drawn[:, :cells]
    means, sds = moments(edges, own)
    excess = max(np.log(sds / moments(edges, fitted[:cells])[1]).mean(), 0)
    squares = np.square((midpoints(edges) - means[:, None]) / sds[:, None])
    kurtosis = np.maximum((own * squares**2).sum(axis=1) / own.sum(axis=1), 2)
    tilted = own * _positive((1 - squares) * (4 * excess * (1 - ranks(sds)) / (kurtosis - 1))[:, None])
    return np.c_[tilted * (own.sum(axis=1) / tilted.sum(axis=1))[:, None], drawn[:, cells:]]


def _positive(changes: Array) -> Array:
    """A factor that is 1 + change to first order, and always above 0: exp(arcsinh(change))."""
    rise = np.abs(changes) + np.sqrt(1 + np.square(changes))
    return np.where(changes < 0, 1 / rise, rise)
