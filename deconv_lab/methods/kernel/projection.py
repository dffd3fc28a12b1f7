"""The nearest true distribution to a raw estimate: one in which every rectangle has a mass of at least 0."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from deconv_lab._types import Array
from deconv_lab.numerics.grid import accumulate, contract, difference, mesh

_ITERATIONS = 2000
_PATIENCE = 100  # Past this many iterations, the tolerance grows in proportion.
_CHECK_EVERY = 10
_RELAXATION = 1.7
_FIRST_STEP = {"l2": 1000.0, "l1": 100.0}  # Times the geometric mean of CᵀWC's eigenvalues.


@dataclass(frozen=True)
class Projection:
    """How far the estimate moved, and a certificate: no distribution on the grid is nearer than `distance − gap`.

    Both are probabilities: the root mean square ("l2") or mean absolute ("l1") difference over the box.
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
    else:
        rising = cdf[:-1].clip(0, 1)
        # A value that is in order with all the others stays where it is.
        loose = np.maximum.accumulate(rising) > np.minimum.accumulate(rising[::-1])[::-1]
        y = rising[loose]
        new = y != np.concatenate([[np.nan], y[:-1]])  # Equal neighbours, as in the clipped tails, move as one.
        runs = new.cumsum() - 1
        y, w = y[new], np.bincount(runs, weights[0][:-1][loose])
        rising[loose] = _isotonic_median(y, w)[runs]
    fitted = np.concatenate([[0.0], rising.clip(0, 1), [1.0]])
    return np.maximum(fitted[1:] - fitted[:-1], 0), Projection(norm, _size(fitted[1:] - cdf, weights[0], norm), 0.0)


def onto_simplex(values: Array, level: float = 0.0) -> tuple[Array, float]:
    """max(values − level, 0), and the level at which that adds to 1: by Newton's method from a guess."""
    level = min(level, float(values.max()) - 1 / values.size)
    while True:
        result = np.maximum(values - level, 0)
        excess, slope = float(result.sum()) - 1, np.count_nonzero(values > level)
        if abs(excess) < 1e-12 * (1 + abs(level) * slope):
            return result, level
        level += excess / slope


def _size(residual: Array, weights: Array, norm: str) -> float:
    return math.sqrt(np.vdot(weights, residual**2)) if norm == "l2" else float(np.vdot(weights, np.abs(residual)))


def _isotonic_median(values: Array, weights: Array) -> Array:
    """Weighted L¹ isotonic regression, by keeping the kinks of the running cost in a heap.

    The least and the greatest solutions differ where a median is tied, so their mean is taken.
    """
    kinks: list[list[float]] = []
    ends, slack = [], 1e-7 * float(weights.min(initial=1))  # Of the range in which each running cost is least.
    for value, weight in zip((-values).tolist(), weights.tolist()):
        heapq.heappush(kinks, last := [value, 2 * weight])
        while (top := kinks[0])[1] <= weight + slack:
            weight -= (last := heapq.heappop(kinks))[1]
        top[1] -= weight
        ends += [top[0], top[0] if weight > slack else last[0]]
    return np.maximum.accumulate(np.array(ends).reshape(-1, 2)[::-1])[::-1] @ [-0.5, -0.5]


def _allowed(tolerance: float, distance: float, iteration: int) -> float:
    """The gap at which to stop. The first iterations gain most, so they also aim for a small share of the distance."""
    if iteration < _PATIENCE / 2:
        return min(tolerance, max(0.1 * distance, 1e-3 * tolerance))
    return tolerance * max(1, iteration / _PATIENCE)


class _Splitting:
    """ADMM for min ‖Cp − F‖ over the simplex, where C is the running sum along every axis.

    CᵀWC is a Kronecker product, so the linear step is one small eigenbasis for each axis, whatever the step size. The
    other step projects onto the simplex; for L¹, it also shrinks the residual.
    """

    def __init__(self, cdf: Array, weights: Sequence[Array], norm: str) -> None:
        self.cdf, self.norm = cdf, norm
        self.weights = np.asarray(math.prod(mesh(weights)))
        values, self.bases = [], []
        for weight in weights:
            tail = np.cumsum(weight[::-1])[::-1]
            value, vectors = np.linalg.eigh(np.minimum.outer(tail, tail))
            values.append(value)
            self.bases.append(vectors)
        self.values = np.asarray(math.prod(mesh(values)))

    def solve(self, tolerance: float) -> tuple[Array, Projection]:
        cdf, weights = self.cdf, self.weights
        forward, summed = [basis.T for basis in self.bases], [basis.cumsum(axis=0) for basis in self.bases]
        backward = [matrix.T for matrix in summed]
        step = _FIRST_STEP[self.norm] * float(np.exp(np.log(self.values).mean()))
        feasible = best = onto_simplex(difference(cdf))[0]
        distance, bound, level = self._distance(best), 0.0, 0.0
        dual, pull = np.zeros_like(cdf), contract(weights * cdf, backward)
        residual, multiplier, threshold = np.zeros_like(cdf), np.zeros_like(cdf), 2 * distance
        iteration = 0
        while distance - bound > _allowed(tolerance, distance, iteration) and iteration < _ITERATIONS:
            iteration += 1
            if self.norm == "l1":
                pull = contract(weights * (cdf + residual - multiplier), backward)
            coordinates = (pull + step * contract(feasible - dual, forward)) / (self.values + step)
            dual += _RELAXATION * contract(coordinates, self.bases) + (1 - _RELAXATION) * feasible
            feasible, level = onto_simplex(dual, level=level)
            dual -= feasible
            if self.norm == "l1":
                multiplier += _RELAXATION * (contract(coordinates, summed) - cdf) + (1 - _RELAXATION) * residual
                residual = multiplier - np.clip(multiplier, -threshold, threshold)
                multiplier -= residual
            if iteration % _CHECK_EVERY == 0:
                loose = contract(coordinates, summed) - cdf
                above, middle = self._distance(feasible), _size(loose, weights, self.norm)
                below = self._lower_bound(loose if self.norm == "l2" else multiplier)
                if above < distance:
                    best, distance = feasible, above
                bound = max(bound, below)
                # A larger step closes the gap from above, and a smaller one from below. The changes die away.
                ratio = (abs(above - middle) + 1e-300) / (abs(middle - below) + 1e-300)
                change = min(max(ratio, 0.1), 10) ** (0.5 / (1 + iteration / 200))
                step, dual, level = step * change, dual / change, level / change
        return best / best.sum(), Projection(self.norm, distance, max(distance - bound, 0.0), iteration)

    def _distance(self, masses: Array) -> float:
        return _size(accumulate(masses) - self.cdf, self.weights, self.norm)

    def _lower_bound(self, witness: Array) -> float:
        """min(Cᵀu) − ⟨u, F⟩ for u of dual norm 1 along `witness`: by weak duality, no distribution is nearer."""
        length = _size(witness, self.weights, "l2") if self.norm == "l2" else float(np.abs(witness).max())
        u = self.weights * witness / max(length, 1e-300)
        return float(accumulate(np.flip(u)).min() - np.vdot(u, self.cdf))
