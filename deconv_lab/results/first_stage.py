"""What a regression needs of a fit: each row's posterior given its covariates, and how the fit's own doubt moves it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from scipy.linalg import cho_solve, eigh

from deconv_lab._types import Array
from deconv_lab.data.rows import Block
from deconv_lab.methods.likelihood.conditional import SPAN, Conditional, Table
from deconv_lab.methods.likelihood.outcome import Outcome, Posteriors, Solution
from deconv_lab.methods.likelihood.posterior import UNEXPLAINED
from deconv_lab.methods.mixture.moments import Unbiased
from deconv_lab.numerics.knots import midpoints
from deconv_lab.results.conditional import Adjusted
from deconv_lab.results.mixture import MixtureComponent

if TYPE_CHECKING:
    from deconv_lab.results.fit import Fit

# The rows that two priors are worth: that covariates are linear in the true values, and that they scatter evenly.
_CURVE_ROWS, _SIZE_ROWS = 2.0, 100.0
_LEAST_SCATTER = 0.2  # Of a covariate's variance in one row, as a share of the usual.
_LEAST_RELIABILITY = 0.3  # Over √n, which is about its standard error: one that stands for none.

# From a solved regression on these posteriors, to each row's influence on its equations by way of the fit.
Influence: TypeAlias = Callable[[Outcome, Solution], Array]
# From the weakest combination of the true values, in the user's units, its reliability, and the variance that the
# influences give to the relative error in its variance: the mean of that error, and the variance that they leave out.
Excess: TypeAlias = Callable[[Array, float, float], tuple[float, float]]


@dataclass(frozen=True, eq=False)
class FirstStage:
    places: Array  # Of the rows, in the user's table.
    posteriors: Posteriors  # In the user's units.
    influence: Influence
    excess: Excess

    @classmethod
    def of(cls, fit: "Fit", terms: Callable[[Array], Array]) -> "FirstStage":
        """`terms` gives the covariates' (rows, terms) columns at some places."""
        return _one_column(fit) if fit.dimension == 1 else _several(fit, terms)


def _one_column(fit: "Fit") -> FirstStage:
    adjusted = fit._job.adjusted(fit._columns[0], plain=True)  # What the outcome is not regressed on must not inform X.
    model, table = adjusted.model, adjusted.table
    masses = np.vstack([model.posteriors(rows, model.vector)[1].astype(np.float32) for rows in table.runs()])
    points, own = adjusted.centres(model.edges), adjusted.fit
    masses *= table.likelihoods > 2 * UNEXPLAINED  # A far cell's floor would count in an exponential mean.
    masses[~masses.any(axis=1), 0] = 1
    masses /= masses.sum(axis=1, keepdims=True)
    # A row that spans few cells may lie far from their centres, or beyond them all, so it is moved to its exact mean.
    coarse, shifts = masses.max(axis=1) > 1 / SPAN, np.zeros(len(masses))
    means = own.problem.model.rows(own.sample.prepared).sum(partial(_means, adjusted, adjusted.places[coarse]))
    shifts[coarse] = np.concatenate(means) - masses[coarse] @ points
    posteriors = Posteriors(points[None, :, None], masses, shifts[:, None])
    return FirstStage(adjusted.places, posteriors, partial(_by_model, model, table), partial(_by_pull, model.pull))


def _by_pull(pull: float, combination: Array, reliability: float, variance: float) -> tuple[float, float]:
    """`pull` is the slope of the fit's log prior in the log of a small variance of X, which it keeps from 0."""
    return pull * variance, 0.0


def _means(adjusted: Adjusted, places: Array, block: Block) -> list[Array]:
    block = block.without(~np.isin(block.places, places))
    means = np.empty(len(block))
    for rows, _, runs in adjusted.posteriors(adjusted.places, adjusted.table, block, adjusted.fit.problem.model, False):
        parts = [(midpoints(adjusted.fit.to_user(0, edges)) * masses).sum(axis=1) for ((edges, masses),) in runs]
        means[rows] = np.concatenate(parts)
    return [means]


def _by_model(model: Conditional, table: Table, outcome: Outcome, solution: Solution) -> Array:
    slopes = np.zeros((len(solution.coefficients), len(model.vector)))
    scores = np.empty((len(table.weights), len(model.vector)), dtype=np.float32)
    for rows in outcome.runs():
        _, _, scores[rows], sums = model.posteriors(table.only(rows), model.vector)
        slopes += solution.gains[rows].T @ sums(outcome.moments(solution.coefficients, rows).offsets)
    return -table.weights[:, None] * (scores @ cho_solve((model.root, True), slopes.T).astype(np.float32))


def _several(fit: "Fit", terms: Callable[[Array], Array]) -> FirstStage:
    """Each posterior is taken as normal, with its own mean and covariance."""
    if len(fit.pieces) > 1:
        raise ValueError("regress needs the columns' joint fit: leave out independent=True, or take marginal(column).")
    places, weights = map(np.concatenate, zip(*fit.pieces[0][0].sample.prepared.rows.sum(_weights)))
    weights = weights / weights.sum()
    z, job, ((piece, columns),) = np.nan_to_num(terms(places)), fit._job, fit.pieces
    if piece.sample.prepared.plan.scheme is None:  # A mixture, unlike a grid, can lie close to a line.
        own = MixtureComponent.of(piece.sample, job.options.support, job.options.noise_factor, job.options.settings)
        if unbiased := own.unbiased(columns):
            return _calibrated(places, unbiased, z, weights)
        assert job.source is not None
        means, covariances, errors = own.moments(job.source.table.length, columns)
        means, covariances = means[places], covariances[places]
    else:
        means, covariances, errors = _on_grid(fit, places, weights)
    centre = weights @ means
    seen = ((means - centre).T * weights) @ (means - centre)
    whole = seen + np.tensordot(weights, covariances, 1)
    unit = np.sqrt(whole.diagonal())
    means, covariances = (means - centre) / unit, covariances / np.outer(unit, unit)

    if z.shape[1] > 1:
        means, covariances = _given_covariates(means, covariances, z[:, 1:], weights)
    arms = _arms(covariances)
    posteriors = _normal(centre + unit * means, unit * arms)
    influence = partial(_by_normal_law, means - z @ _regressed(means, z, weights), covariances, arms, z, weights)
    return FirstStage(places, posteriors, influence, partial(_by_mixture, seen, whole, errors))


def _arms(covariances: Array) -> Array:
    """The (rows, 2 d, d) offsets of equal masses that have these covariances."""
    values, vectors = np.linalg.eigh(covariances)
    arms = (vectors * np.sqrt(values.shape[1] * np.maximum(values, 0))[:, None]).swapaxes(1, 2)
    return np.concatenate([arms, -arms], axis=1)


def _normal(means: Array, arms: Array) -> Posteriors:
    return Posteriors(means[:, None] + arms, np.full((1, arms.shape[1]), 1 / arms.shape[1]))


def _calibrated(places: Array, unbiased: Unbiased, z: Array, weights: Array) -> FirstStage:
    """Regression calibration: each row has the best linear prediction of X, and all have one covariance about it.

    For a linear outcome that is consistent whatever the laws of X and of the errors.
    """
    centre = weights @ unbiased.readings
    unit = np.sqrt(weights @ (unbiased.readings - centre) ** 2)
    readings = (unbiased.readings - centre) / unit
    noise = (readings.T * weights) @ readings - unbiased.covariance / np.outer(unit, unit)
    residuals = readings - z @ _regressed(readings, z, weights)
    observed = (residuals.T * weights) @ residuals + 1e-9 * np.eye(len(unit))
    shares, axes = eigh(noise, observed)  # The noise's share of the variance, along each of its principal axes.
    shares, back = np.clip(shares, 0, 1 - _LEAST_RELIABILITY * np.sqrt(weights @ weights)), axes.T @ observed
    errors = residuals @ axes * shares @ back
    means, arms = readings - errors, _arms((back.T * shares * (1 - shares) @ back)[None])
    influence = partial(_by_moments, means, errors, unbiased.variances / unit**2, z, weights)
    return FirstStage(places, _normal(centre + unit * means, unit * arms), influence, partial(_by_pull, 0.0))


def _by_moments(
    means: Array, errors: Array, variances: Array, z: Array, weights: Array, outcome: Outcome, solution: Solution
) -> Array:
    """The prediction makes the mean of a row's error times its reading equal to that of its noise's variance."""
    terms, d = np.c_[means + errors, z], means.shape[1]
    slopes = solution.coefficients[:d] * outcome.posteriors.values.mean(axis=1).std(axis=0) / means.std(axis=0)
    scores = (errors @ slopes)[:, None] * terms
    scores[:, :d] -= variances * slopes
    rates = np.concatenate([outcome.moments(solution.coefficients, run).slopes[:, d] for run in outcome.runs()])
    moves = np.linalg.pinv((terms.T * weights) @ terms, hermitian=True) @ (terms.T * rates) @ solution.gains
    return -weights[:, None] * (scores - weights @ scores) @ moves


def _given_covariates(means: Array, covariances: Array, z: Array, weights: Array) -> tuple[Array, Array]:
    """The covariates count as further readings of the true values, which are in standard units.

    By Tweedie's formula, a row's Cov(X, z) is its posterior covariance times the slope of E z in its posterior mean. So
    z is regressed on those means, and on two curves in each, which are shrunk.
    So is its squared residual.
    """
    roots, d = np.hypot(1, means), means.shape[1]
    x = np.c_[means, roots, np.arcsinh(means), np.ones(len(z))]
    ridge = np.r_[np.zeros(d), np.full(2 * d, _CURVE_ROWS * weights @ weights), 0]
    coefficients = _regressed(z, x, weights, ridge)
    residuals, (linear, even, odd) = z - x @ coefficients, np.split(coefficients[:-1], 3)
    slopes = linear + (means[..., None] * even + odd) / roots[..., None]
    crossed = covariances @ slopes
    shared = slopes.mT @ crossed
    rest = _positive((residuals.T * weights) @ residuals - np.tensordot(weights, shared, 1))
    squares = residuals**2 / (weights @ residuals**2 + 1e-300) - 1
    sizes = np.sqrt(np.maximum(1 + x @ _regressed(squares, x, weights, _SIZE_ROWS * weights @ weights), _LEAST_SCATTER))
    gains = crossed @ np.linalg.inv(sizes[:, :, None] * rest * sizes[:, None] + shared)
    return means + (gains @ residuals[..., None])[..., 0], covariances - gains @ crossed.mT


def _regressed(y: Array, x: Array, weights: Array, ridge: Array | float = 0.0) -> Array:
    return np.linalg.lstsq((x.T * weights) @ x + ridge * np.eye(x.shape[1]), (x.T * weights) @ y)[0]


def _on_grid(fit: "Fit", places: Array, weights: Array) -> tuple[Array, Array, Array]:
    """As `MixtureComponent.moments`, for readings that are more than a value plus noise.

    All their rows are given the usual correlation.
    """
    table = fit.posterior()
    means, sds = (table[name].to_numpy()[places] for name in ("mean", "sd"))
    offsets, typical = means - fit.mean(), np.sqrt(weights @ sds**2) + 1e-9 * fit.std()
    correlation = np.clip((fit.cov() - (offsets.T * weights) @ offsets) / np.outer(typical, typical), -0.99, 0.99)
    np.fill_diagonal(correlation, 1)
    return means, sds[:, :, None] * correlation * sds[:, None, :], np.zeros((1, 2, 2))


def _by_mixture(
    seen: Array, whole: Array, errors: Array, combination: Array, reliability: float, variance: float
) -> tuple[float, float]:
    """A mixture's variance is less sure than one normal law's, since each component has its own to learn.

    At a reliability ρ, an error in X's variance moves a slope by 1 − ρ times as much, and the rows' own variance by
    1 − ρ² times. The `errors` are in the latter, where ρ is the posterior means' covariance, `seen`, over the `whole`.
    """
    share = combination @ seen @ combination / (combination @ whole @ combination)
    own = combination @ errors @ combination / (1 + share)
    return float(own.mean()), max(own.var() - variance * (1 - reliability) ** 2, 0)


def _by_normal_law(
    residuals: Array, covariances: Array, arms: Array, z: Array, weights: Array, outcome: Outcome, solution: Solution
) -> Array:
    """Under a normal law for X given the covariates, with the sufficient statistics x·z and x·x."""
    a, b = np.triu_indices(residuals.shape[1])
    second = residuals[:, a] * residuals[:, b] + covariances[:, a, b]
    scores = np.c_[(residuals[:, :, None] * z[:, None]).reshape(len(z), -1), second - weights @ second]
    offsets = np.vstack([outcome.moments(solution.coefficients, run).offsets for run in outcome.runs()])
    moves = np.einsum("rk,rkj->rj", offsets, arms)
    changes = (moves[:, :, None] * z[:, None]).reshape(len(z), -1)
    changes = np.c_[changes, moves[:, a] * residuals[:, b] + moves[:, b] * residuals[:, a]]
    inverse = np.linalg.pinv((scores.T * weights) @ scores, hermitian=True)
    return -weights[:, None] * scores @ inverse @ (changes.T @ solution.gains)


def _positive(matrix: Array) -> Array:
    values, vectors = np.linalg.eigh(matrix)
    return (vectors * np.maximum(values, 1e-3)) @ vectors.T


def _weights(block: Block) -> list[tuple[Array, Array]]:
    return [(block.places, block.masses)]
