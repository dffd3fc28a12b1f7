"""Probabilities, quantiles and expectations under normal laws and their mixtures."""

import itertools
import math
from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri

from deconv_lab._types import Array

_REACH = 38.0  # In double precision, a normal law has no mass beyond this many sd.
_CELLS = 2**18


def box_probability(lower: Array, upper: Array, correlation: Array, points: int = 1024) -> Array:
    """P(lower < Z ≤ upper) for standard normal Z, with (…, m, d) corners and (…, d, d) correlations.

    Exact in one column, and good to 10⁻⁶ in two unless the correlation passes 0.999. In more it is a mean over
    quasi-random `points`, with an error of about 10⁻⁴.
    """
    lower, upper = np.clip(lower, -_REACH, _REACH), np.clip(upper, -_REACH, _REACH)
    d, shape = lower.shape[-1], lower.shape[:-1]
    if d < 2:
        return np.prod(ndtr(upper) - ndtr(lower), axis=-1)
    if d == 2:
        total: Array = np.zeros(shape)
        for corner in itertools.product((False, True), repeat=2):
            h, k = np.moveaxis(np.where(corner, lower, upper), -1, 0)
            if not np.all(np.minimum(h, k) == -_REACH):
                total += (-1) ** sum(corner) * _quadrant(h, k, correlation[..., 0, 1:])
        return total
    roots, uniform = np.linalg.cholesky(correlation).reshape(-1, d, d), sobol(d - 1, points)
    lower, upper = lower.reshape(-1, d), upper.reshape(-1, d)
    total = np.zeros(len(lower))
    wanted = np.flatnonzero(~((ndtr(upper) - ndtr(lower)).min(axis=1) < 1e-12))
    for part in np.array_split(wanted, 1 + len(wanted) * uniform.size // _CELLS):
        total[part] = _separated(lower[part], upper[part], roots[part // shape[-1]], uniform)
    return total.reshape(shape)


@cache
def _legendre() -> tuple[Array, Array]:
    nodes, weights = np.polynomial.legendre.leggauss(24)
    return (nodes + 1) / 2, weights / 2


def _quadrant(h: Array, k: Array, correlation: Array) -> Array:
    """P(Z₁ ≤ h, Z₂ ≤ k). Its derivative in the correlation is the density, here integrated from 0 in the arcsine."""
    end, total = np.arcsin(np.clip(correlation, -1, 1)), np.zeros(h.shape)
    squares, product = (h * h + k * k) / 2, h * k
    for node, weight in zip(*_legendre()):
        total += weight * np.exp(np.maximum((product * np.sin(node * end) - squares) / np.cos(node * end) ** 2, -200))
    return ndtr(h) * ndtr(k) + total * end / (2 * math.pi)


@cache
def sobol(dimension: int, count: int) -> Array:
    """(dimension, count) quasi-random points within the unit cube, always the same."""
    from scipy.stats import qmc

    return qmc.Sobol(dimension, seed=0).random(count).T.clip(1e-12, 1 - 1e-12)


def _separated(lower: Array, upper: Array, roots: Array, uniform: Array) -> Array:
    """Genz's separation of variables: each column is drawn within its limits, given those before it."""
    drawn = np.zeros((len(lower), *uniform.shape))
    chance = np.ones((len(lower), uniform.shape[1]))
    for j in range(lower.shape[1]):
        shift = (roots[:, j, None, :j] @ drawn[:, :j])[:, 0]
        low, high = (ndtr((limit[:, j, None] - shift) / roots[:, j, j, None]) for limit in (lower, upper))
        chance *= high - low
        if j < len(uniform):
            drawn[:, j] = np.clip(ndtri(low + uniform[j] * (high - low)), -_REACH, _REACH)
    return chance.mean(axis=1)


def correlations(covariances: Array) -> Array:
    sds = np.sqrt(np.einsum("...jj->...j", covariances))
    return covariances / (sds[..., None] * sds[..., None, :])


def matrix_power(matrices: Array, power: float) -> Array:
    """Of covariance matrices."""
    values, axes = np.linalg.eigh(matrices)
    return axes * np.maximum(values, 1e-300)[..., None, :] ** power @ axes.mT


def mixture_quantile(level: Array | float, weights: Array, means: Array, sds: Array) -> Array:
    """Quantiles of 1-D normal mixtures whose components lie along the first axis, for levels within (0, 1).

    Newton's method on the probit scale, which bisects wherever a step would leave the bracket.
    """
    goal, sds = ndtri(level), np.maximum(sds, 1e-150)
    each = means + sds * goal
    low, high, x = each.min(axis=0), each.max(axis=0), np.sum(weights * each, axis=0)
    tolerance = 1e-10 * np.sum(weights * sds, axis=0) + 4 * np.spacing(np.abs(x))
    for _ in range(100):
        z = np.clip((x - means) / sds, -_REACH, _REACH)
        with np.errstate(all="ignore"):
            probit = ndtri(np.minimum(np.sum(weights * ndtr(z), axis=0), 1))
            newton = x + (goal - probit) / np.sum(weights / sds * np.exp((probit**2 - z**2) / 2), axis=0)
        low, high = np.where(probit < goal, x, low), np.where(probit < goal, high, x)
        inside = ((low < newton) & (newton < high)) | (np.abs(newton - x) <= tolerance)
        x, previous = np.where(inside, newton, (low + high) / 2), x
        if not np.any(np.abs(x - previous) > tolerance):
            break
    return x


@cache
def hermite_rule(size: int = 32) -> tuple[Array, Array]:
    """Gauss–Hermite nodes for a standard normal, and the matrix that turns a function's values there into its
    coefficients on the orthonormal Hermite polynomials. The first is its mean; the others' squares add to its variance.
    """
    nodes, weights = np.polynomial.hermite_e.hermegauss(size)
    norms = np.sqrt([float(math.factorial(order)) for order in range(size)])
    return nodes, np.polynomial.hermite_e.hermevander(nodes, size - 1) * (weights / weights.sum())[:, None] / norms
