"""Spline log densities under a roughness penalty: one weight for the whole range, or weights that vary along it."""

import itertools
import math
from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy.linalg import lapack

from deconv_lab._types import Array
from deconv_lab.numerics.grid import contract
from deconv_lab.numerics.knots import LEVELS, Pilot
from deconv_lab.numerics.scoring import Fitter, Mode, Prior
from deconv_lab.numerics.spline import Spline

_VAGUE = 2.0  # The prior sd of the polynomial that a penalty leaves free, in units of X's sd.
_FIRST = {1: 16.0, 2: 1.0}  # The smoothing that is tried first.
_TOLERANCE = {1: 0.02, 2: 0.15}
_RATIO = 4.0  # From one smoothing to the next.
_HOPELESS = 5.0  # A grid of smoothings ends when the log evidence has fallen this far below its best.
_PAST = 1.0  # A fall that shows it to be past its peak.
_ROUNDS = {1: 6, 2: 4}  # Updates of the local smoothings.
_SETTLED = {1: 0.1, 2: 1.5}  # A change in the log evidence at which they stop.
_FEWEST = 12  # A stiff spline keeps the smoothest third of its curves, and at least so many.
_ANCHOR = 0.05  # The degrees of freedom by which each local smoothing leans to the global one.
_REACH = 0.8  # How far, in knots, a local smoothing looks to its neighbours.


class Penalty:
    """Priors that keep a spline's differences of one order small, and hardly bind the polynomial that has none."""

    def __init__(self, spline: Spline, pilots: Sequence[Pilot], order: int) -> None:
        from scipy.sparse import csr_array

        self.spline, self.middling = spline, _FIRST[len(pilots)]
        rows, self.places = spline.differences(order)
        self.rows: Any = rows if len(pilots) == 1 else csr_array(rows)
        self.roughness = self.rows.T @ rows
        self._dense = rows
        z = [(x - pilot.centre) / pilot.scale for x, pilot in zip(spline.points, pilots)]
        self.squares = np.sum(np.square(z), axis=0)
        shares = [
            np.diff(np.interp(edges, pilot.values, np.linspace(0, 1, LEVELS + 1)).clip(0.1, 0.9)) + 1e-6
            for edges, pilot in zip(spline.edges, pilots)
        ]
        weights = reduce(np.multiply.outer, shares).ravel()
        factors = itertools.combinations_with_replacement([np.ones_like(z[0]), *z], order - 1)
        terms = np.array([np.prod(term, axis=0) for term in factors])
        # The polynomial is read off where the data are: it is the weighted least-squares fit to the spline there.
        gram = (terms * weights) @ terms.T + 1e-9 * np.eye(len(terms))
        polynomial = np.linalg.solve(gram, spline.sums(terms, weights))
        self.vague = polynomial.T @ polynomial / _VAGUE**2
        self.mean = spline.nearest(-self.squares / 2) if order == 3 else np.zeros(len(self.roughness))

    @property
    def start(self) -> Array:
        """Coefficients with heavy tails, since a reading that a fit finds impossible has no pull on it."""
        return self.spline.nearest(-2.5 * np.log1p(self.squares / 4))

    def nearest(self, masses: Array) -> Array:
        return self.spline.nearest(np.log(masses) - self.spline.log_volumes)

    def even(self, smoothing: float) -> Prior:
        return Prior(self.mean, smoothing * self.roughness + self.vague)

    def local(self, smoothings: Array) -> Prior:
        return Prior(self.mean, self.rows.T @ (smoothings[:, None] * self._dense) + self.vague)

    @cached_property
    def smoothest(self) -> tuple[Array, Array, Array]:
        """In one column: the smoothest of the spline's curves at its cells, and both parts of the prior on them."""
        vectors = np.linalg.eigh(1e3 * self.roughness + self.vague)[1][:, : max(len(self.mean) // 3, _FEWEST)].T
        return self.spline.changes(vectors), vectors @ self.roughness @ vectors.T, vectors @ self.vague @ vectors.T

    @cached_property
    def _lattice(self) -> tuple[list[Array], Array]:
        """On each axis, a kernel between the distinct places; and each difference's place on their lattice."""
        axes, indices = zip(*(np.unique(x, return_inverse=True) for x in self.places.T))
        kernels = [np.exp(-np.minimum((np.subtract.outer(x, x) / _REACH) ** 2, 400) / 2) for x in axes]
        return kernels, np.asarray(np.ravel_multi_index(indices, [len(x) for x in axes]))

    def pooled(self, values: Array) -> Array:
        """For each difference, the sum of all their `values` under a normal kernel of their distance from it."""
        kernels, index = self._lattice
        shape = [len(kernel) for kernel in kernels]
        return contract(np.bincount(index, values, math.prod(shape)).reshape(shape), kernels).ravel()[index]


def first_fit(fit: Fitter, penalty: Penalty, start: Array, rival: float = -np.inf) -> dict[float, Mode]:
    """The fit at a middling smoothing."""
    prior, tolerance = penalty.even(penalty.middling), _TOLERANCE[len(penalty.spline.shape)]
    return {penalty.middling: fit(penalty.spline, prior, start, tolerance=tolerance, rival=rival)}


def over_smoothings(fit: Fitter, penalty: Penalty, first: dict[float, Mode], rival: float) -> dict[float, Mode]:
    """Fits at smoothings a fixed ratio apart, outwards from the first fit until the evidence has fallen away.

    Once past its peak, the evidence is measured against the `rival`, if that is higher.
    """
    d = len(penalty.spline.shape)
    modes = dict(first)
    for ratio in (1 / _RATIO, _RATIO):
        smoothing = penalty.middling
        while 1e-5 < smoothing < 1e6:
            last, best = modes[smoothing], max(mode.log_evidence for mode in modes.values())
            if last.log_evidence < min(best - _PAST, max(best, rival) - _HOPELESS):
                break
            smoothing *= ratio
            modes[smoothing] = fit(penalty.spline, penalty.even(smoothing), last, tolerance=_TOLERANCE[d])
    return dict(sorted(modes.items()))


def adapted(fit: Fitter, penalty: Penalty, smoothing: float, mode: Mode) -> Mode:
    """The fit whose smoothing varies from place to place, found from `mode`, the fit at one `smoothing`.

    Each round sets a difference's weight to the degrees of freedom that it and its neighbours use, over their squares.
    That is MacKay's update for the marginal likelihood.
    """
    d, weights, size = len(penalty.spline.shape), np.full(len(penalty.places), smoothing), len(penalty.mean)
    for _ in range(_ROUNDS[d]):
        before, after = (
            np.square(penalty.rows @ lapack.dtrtri(root, lower=True)[0].T[:size]).sum(axis=1)
            for root in (mode.prior.root, mode.root)
        )
        freedom, squares = weights * np.maximum(before - after, 0), (penalty.rows @ mode.coefficients[:size]) ** 2
        weights = (penalty.pooled(freedom) + _ANCHOR) / (penalty.pooled(squares) + _ANCHOR / smoothing)
        prior = penalty.local(weights.clip(1e-6, 1e7))
        mode, last = fit(penalty.spline, prior, mode, steps=3, tolerance=_TOLERANCE[d]), mode
        if abs(mode.log_evidence - last.log_evidence) < _SETTLED[d]:
            break
    return mode
