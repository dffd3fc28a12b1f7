"""The nearest true distribution to a raw estimate: one in which every rectangle has a mass of at least 0."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from deconv_lab._types import Array
from deconv_lab.core.grid import accumulate, contract, difference, mesh

_ITERATIONS = 4000
_CHECK_EVERY = 10
_RELAXATION = 1.7


@dataclass(frozen=True)
class Projection:
    """How far the estimate moved, and a certificate: no distribution on the grid is nearer than `distance − gap`.

    For the CDF both are probabilities: the root mean square ("l2") or mean absolute ("l1") difference over the box.
    """

    norm: str
    distance: float
    gap: float
    iterations: int = 0


def project_cdf(cdf: Array, widths: Sequence[Array], norm: str, tolerance: float) -> tuple[Array, Projection]:
    """The masses whose running sums are nearest to the table `cdf`, whose cells have the given widths on each axis."""
    weights = [width / width.sum() for width in widths]
    if cdf.ndim > 1:
        return _Splitting(cdf, weights, norm).solve(tolerance)
    if norm == "l2":
        from scipy.optimize import isotonic_regression

        rising = isotonic_regression(cdf[:-1], weights=weights[0][:-1]).x
    else:  # The least and the greatest solutions differ where a median is tied, so their mean is taken.
        y, w = cdf[:-1], weights[0][:-1]
        rising = (_least_isotonic_median(y, w) - _least_isotonic_median(-y[::-1], w[::-1])[::-1]) / 2
    fitted = np.append(np.clip(rising, 0, 1), 1.0)
    return np.maximum(difference(fitted), 0), Projection(norm, _size(fitted - cdf, weights[0], norm), 0.0)


def project_density(masses: Array, widths: Sequence[Array]) -> tuple[Array, Projection]:
    """The masses whose density is nearest in L²: the raw density less a constant, where that is positive."""
    volumes = np.asarray(math.prod(mesh([width / width.sum() for width in widths])))
    result = onto_simplex(masses, volumes)
    return result, Projection("l2", _size((result - masses) / volumes, volumes, "l2"), 0.0)


def onto_simplex(values: Array, volumes: Array) -> Array:
    """max(values − level × volumes, 0), at the level where it adds to 1, by Newton's method from below."""
    flat, sizes = values.ravel(), volumes.ravel()
    while True:
        level = (flat.sum() - 1) / sizes.sum()
        kept = flat > level * sizes
        if kept.all():
            return np.maximum(values - level * volumes, 0)
        flat, sizes = flat[kept], sizes[kept]


def _size(residual: Array, weights: Array, norm: str) -> float:
    return math.sqrt(np.vdot(weights, residual**2)) if norm == "l2" else float(np.vdot(weights, np.abs(residual)))


def _least_isotonic_median(values: Array, weights: Array) -> Array:
    """Weighted L¹ isotonic regression, by keeping the kinks of the running cost in a heap."""
    kinks: list[list[float]] = []
    tops, slack = [], 1e-7 * weights.min()
    for value, weight in zip(values.tolist(), weights.tolist()):
        heapq.heappush(kinks, [-value, 2 * weight])
        while kinks[0][1] <= weight + slack:
            weight -= heapq.heappop(kinks)[1]
        kinks[0][1] -= weight
        tops.append(-kinks[0][0])
    return np.minimum.accumulate(tops[::-1])[::-1]


class _Splitting:
    """ADMM for min ‖Cp − F‖ over the simplex, where C is the running sum along every axis.

    CᵀWC is a Kronecker product, and so is the metric that ties p to its feasible copy. The linear step is therefore one
    small eigenbasis for each axis. The metric is stiff in the tails, where the masses are nearly all held at 0.
    """

    def __init__(self, cdf: Array, weights: Sequence[Array], norm: str) -> None:
        self.cdf, self.norm = cdf, norm
        self.weights = np.asarray(math.prod(mesh(weights)))
        self.bases, values, eases = [], [], []
        for j, weight in enumerate(weights):
            margin = np.abs(difference(cdf[tuple(slice(None) if k == j else -1 for k in range(cdf.ndim))]))
            ease = (margin / margin.max() + EASE[0]) ** EASE[1]
            tail, rank = np.cumsum(weight[::-1])[::-1], np.arange(len(weight))
            root = np.sqrt(ease)
            value, vectors = np.linalg.eigh(tail[np.maximum.outer(rank, rank)] * np.outer(root, root))
            self.bases.append(root[:, None] * vectors)
            values.append(value)
            eases.append(ease)
        self.values = np.asarray(math.prod(mesh(values)))
        self.ease = np.asarray(math.prod(mesh(eases)))  # The inverse of the metric.

    def solve(self, tolerance: float) -> tuple[Array, Projection]:
        cdf, ease, weights = self.cdf, self.ease, self.weights
        forward = [basis.T for basis in self.bases]
        summed = [basis.cumsum(axis=0) for basis in self.bases]
        backward = [matrix.T for matrix in summed]
        step = STEP[0] * float(np.exp(np.log(self.values).mean()))
        feasible = best = onto_simplex(difference(cdf), ease)
        distance, bound = self._distance(best), 0.0
        dual, pull = np.zeros_like(cdf), contract(weights * cdf, backward)
        residual, multiplier, threshold = np.zeros_like(cdf), np.zeros_like(cdf), STEP[1] * distance
        iteration = 0
        while distance - bound > tolerance and iteration < _ITERATIONS:
            iteration += 1
            if self.norm == "l1":
                pull = contract(weights * (cdf + residual - multiplier), backward)
            coordinates = (pull + step * contract((feasible - dual) / ease, forward)) / (self.values + step)
            dual += _RELAXATION * contract(coordinates, self.bases) + (1 - _RELAXATION) * feasible
            feasible = onto_simplex(dual, ease)
            dual -= feasible
            if self.norm == "l1":
                multiplier += _RELAXATION * (contract(coordinates, summed) - cdf) + (1 - _RELAXATION) * residual
                residual = multiplier - np.clip(multiplier, -threshold, threshold)
                multiplier -= residual
            if iteration % _CHECK_EVERY == 0:
                if (moved := self._distance(feasible)) < distance:
                    best, distance = feasible, moved
                witness = contract(coordinates, summed) - cdf if self.norm == "l2" else multiplier
                bound = max(bound, self._lower_bound(witness))
        return best, Projection(self.norm, distance, max(distance - bound, 0.0), iteration)

    def _distance(self, masses: Array) -> float:
        return _size(accumulate(masses) - self.cdf, self.weights, self.norm)

    def _lower_bound(self, witness: Array) -> float:
        """min(Cᵀu) − ⟨u, F⟩ for u of dual norm 1 along `witness`: by weak duality, no distribution is nearer."""
        length = _size(witness, self.weights, "l2") if self.norm == "l2" else float(np.abs(witness).max())
        u = self.weights * witness / max(length, 1e-300)
        return float(accumulate(np.flip(u)).min() - np.vdot(u, self.cdf))


EASE = [0.01, 1.0]
STEP = [10.0, 1.0]
