"""The exact posterior of X's location and scale, for data that say little about them.

The draws rest on a normal approximation, which fails with few rows or a faint signal: the scale's posterior is then
skewed, and the location's has Student's tails. Both are worked out here on a grid, under the fitted shape and the prior
p(location, τ) ∝ (τ² + σ²)^(−1/2), where τ is X's sd and σ the noise's. No draw is then left surer than these
posteriors allow.
"""

import numpy as np

from deconv_lab._types import Array
from deconv_lab.methods.likelihood.fitting import Problem, matrix
from deconv_lab.numerics import transport
from deconv_lab.numerics.knots import midpoints

_SETTLED = 0.03  # Where the draws' log sd varies less than this, the exact posterior is the normal one.
_BEYOND = np.cumsum(1.45 ** np.arange(1, 19))  # Further edges on each side, in widths of the last cell.
# The power to which the scale's posterior is raised, as the shape was fitted to the same rows. It was chosen with
# `benchmarks/intervals.py studies --calibration`.
_TEMPER = 0.7
_RESOLVED = 12  # The effective number of nodes that a posterior must cover to count at all.
_SCALES, _PLACES = 48, np.linspace(-5, 5, 25)


def widened(problem: Problem, masses: Array) -> tuple[Array, Array]:
    """Edges that may reach further, and the (draws, cells) masses on them. A point mass stays as it is, and last."""
    (edges,), (floor, ceiling) = problem.grid.edges, problem.support[0]
    spread, atoms = np.split(masses, [len(edges) - 1], axis=1)
    means, sds = moments(edges, spread)
    if np.log(sds).std() < _SETTLED:
        return edges, masses
    lower, upper = (end + _BEYOND * (end - inner) for end, inner in (edges[:2], edges[:-3:-1]))
    wide = np.unique(np.clip(np.r_[lower, edges, upper], floor, ceiling))
    average, new_means, new_sds = problem.average, means.copy(), sds.copy()
    drawn, fitted = (each[:, len(edges) - 1 :].sum(axis=1) > 1e-12 for each in (masses, average.table))
    for massed in np.unique(drawn):  # Beside a point mass, the rest is a different thing, and far less is known of it.
        weights = average.weights if average.weights[fitted == massed].any() else average.draw_weights
        own, shape = drawn == massed, np.average(average.table, axis=0, weights=weights * (fitted == massed))
        new_means[own], new_sds[own] = _moved(problem, shape, wide, means[own], sds[own])
    sources = means[:, None] + (wide - new_means[:, None]) * (sds / new_sds)[:, None]
    sources[:, 0], sources[:, -1] = edges[[0, -1]]
    moved = transport.between(spread, transport.as_ranks(sources, edges)) + 1e-100
    moved *= (spread.sum(axis=1) / moved.sum(axis=1))[:, None]
    first, last = np.flatnonzero(moved.max(axis=0) > 1e-50)[[0, -1]]
    return wide[first : last + 2], np.c_[moved[:, first : last + 1], atoms]


def _moved(problem: Problem, fitted: Array, wide: Array, means: Array, sds: Array) -> tuple[Array, Array]:
    """The means and sds of some draws about the `fitted` masses, moved out to those of the exact posterior."""
    places, scales, posterior = _posterior(problem, fitted, wide, means, sds)
    # A posterior on a few nodes is far narrower than the draws, whose doubt is then about the shape, as in heavy tails.
    share = float(np.clip(1 / np.square(posterior).sum() / _RESOLVED - 1, 0, 1))
    posterior *= (posterior.sum(axis=1, keepdims=True) + 1e-300) ** (_TEMPER - 1)
    new_sds = _further(sds, _at_ranks(sds, scales, posterior), share)
    # On a root scale, a wider X must lie lower to give the same readings. So locations are taken about that ridge.
    ridge = np.average(places, axis=1, weights=posterior + 1e-300)
    before, after = (share * np.interp(each, scales[:, 0], ridge) for each in (sds, new_sds))
    offsets = _at_ranks(means - before, places - share * ridge[:, None], posterior)
    return after + _further(means - before, offsets, share), new_sds


def moments(edges: Array, masses: Array) -> tuple[Array, Array]:
    x, totals = midpoints(edges), masses.sum(axis=-1)
    means = masses @ x / totals
    squares = np.einsum("...j,...j", masses, np.square(x - means[..., None])) + masses @ np.square(np.diff(edges)) / 12
    return means, np.sqrt(squares / totals)


def _posterior(problem: Problem, fitted: Array, wide: Array, means: Array, sds: Array) -> tuple[Array, Array, Array]:
    """Locations and scales on a grid round those of the draws, and the posterior probability of each pair."""
    data, grid, (edges,) = problem.data, problem.grid, problem.grid.edges
    shape, atom = np.split(fitted, [len(edges) - 1])
    mean, sd = moments(edges, shape)
    noise = max(grid.pilots[0].noise, 0.05 * float(sd))
    # The prior is flat in u = arcsinh(τ / σ), and the likelihood is near normal in log cosh u.
    reach = 6 * max(np.log(np.hypot(sds, noise)).std(), (2 * data.n - 2) ** -0.5)
    low, high = np.arccosh(np.maximum(np.hypot(sd / noise, 1) * np.exp([-reach, reach]), 1))
    scales = noise * np.sinh(midpoints(np.linspace(low, high, _SCALES + 1)))[:, None]
    steps = np.maximum(np.hypot(scales, 1.5 * noise) / np.sqrt(data.n), means.std())
    places = mean + steps * (_PLACES + (0.618 * np.arange(_SCALES)[:, None] % 1 - 0.5) * np.diff(_PLACES)[0])
    sources = mean + (wide - places[..., None]) * (sd / scales)[..., None]
    sources[..., 0], sources[..., -1] = edges[[0, -1]]
    masses = np.diff(np.interp(sources, edges, np.r_[0, shape.cumsum()]))
    masses *= shape.sum() / (masses.sum(axis=-1, keepdims=True) + 1e-100)
    masses = np.c_[masses.reshape(places.size, -1), np.tile(atom, (places.size, 1))] + 1e-100
    held, chances = data.counts > 0, data.model.chances(data.values)[:, grid.nearest(wide)]
    likelihood = matrix(problem.model, [wide], grid.place, problem.cells) * chances[data.classes]
    logs = np.log(masses @ likelihood[held].T) @ data.counts[held]
    # Given the rows' classes, whose dependence on X was fitted at one scale only; and given that they were seen.
    members = data.classes == np.unique(data.classes[held])[:, None]
    logs -= np.log(masses @ (members @ likelihood).T) @ (members @ data.counts)
    posterior = np.exp(logs - logs.max()).reshape(places.shape) * steps
    return places, np.broadcast_to(scales, places.shape), posterior / posterior.sum()


def _at_ranks(values: Array, nodes: Array, posterior: Array) -> Array:
    """The quantiles of a posterior on the nodes, at the ranks of the values."""
    nodes, members = np.unique(nodes.ravel(), return_inverse=True)
    shares = np.bincount(members, posterior.ravel()) / posterior.sum()
    return np.interp((values.argsort().argsort() + 0.5) / len(values), np.cumsum(shares) - shares / 2, nodes)


def _further(values: Array, quantiles: Array, share: float) -> Array:
    """Each value, moved this share of the way to its quantile if that lies further out on its side."""
    outer = np.where(values < np.median(values), np.minimum(values, quantiles), np.maximum(values, quantiles))
    return values + share * (outer - values)
