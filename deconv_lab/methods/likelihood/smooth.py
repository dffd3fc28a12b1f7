"""Spline log densities under a roughness penalty: one weight for the whole range, or weights that vary along it."""

import itertools
from collections.abc import Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy.linalg import lapack

from deconv_lab._types import Array
from deconv_lab.methods.binned.sample import BinnedData
from deconv_lab.methods.likelihood.pilot import LEVELS, Pilot, graded
from deconv_lab.methods.likelihood.spline import Spline
from deconv_lab.numerics.scoring import Counts, Mode, Prior, fisher_scoring

_GAPS = {1: 70, 2: 18}  # The most on one axis.
_PARTS = {1: 4, 2: 3}  # Cells of X in each gap.
_STEP = {1: 0.16, 2: 0.33}  # Between the central knots, in sds of X.
_VAGUE = 2.0  # The prior sd of the polynomial that a penalty leaves free, in units of X's sd.
_FIRST = {1: 16.0, 2: 1.0}  # The smoothing that is tried first.
_TOLERANCE = {1: 0.02, 2: 0.15}
_RATIO = 4.0  # From one smoothing to the next.
_HOPELESS = 5.0  # A ladder ends when the log evidence has fallen this far below its best.
_ROUNDS = {1: 6, 2: 4}  # Updates of the local smoothings.
_ANCHOR = 0.05  # The degrees of freedom by which each local smoothing leans to the global one.
_REACH = 0.8  # How far, in knots, a local smoothing looks to its neighbours.


def spline_for(sample: BinnedData, pilots: Sequence[Pilot], fineness: float) -> Spline:
    """Knots that cover the readings within the support, as close as the data could tell apart."""
    d, knots = sample.dimension, []
    for axis, pilot, (floor, ceiling), step in zip(sample.axes, pilots, sample.support, sample.steps):
        margin = (0.5 + 4 / np.sqrt(sample.n)) * pilot.scale + step / 2
        low, high = max(floor, min(axis.low, ceiling) - margin), min(ceiling, max(axis.high, floor) + margin)
        scale = min(pilot.scale, (high - low) / 3)
        knots.append(
            graded(
                np.clip(pilot.values, low, high),
                low,
                high,
                scale=scale,
                n=sample.n,
                step=_STEP[d] * scale * min(1, (sample.n / 1e4) ** -0.07) / fineness,
                least=max(min(pilot.noise, scale) / 5, step / 4, axis.step),
                most=int(_GAPS[d] * fineness**0.5),
            )
        )
    return Spline(knots, _PARTS[d])


class Penalty:
    """Priors that keep a spline's differences of one order small, and hardly bind the polynomial that has none."""

    def __init__(self, spline: Spline, pilots: Sequence[Pilot], order: int) -> None:
        from scipy.sparse import csr_array

        self.spline = spline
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

    def even(self, smoothing: float) -> Prior:
        return Prior(self.mean, smoothing * self.roughness + self.vague)

    def local(self, smoothings: Array) -> Prior:
        return Prior(self.mean, self.rows.T @ (smoothings[:, None] * self._dense) + self.vague)

    @cached_property
    def neighbours(self) -> Array:
        """How much each difference says about the smoothing of each other one."""
        return reduce(np.multiply, [np.exp(-((np.subtract.outer(x, x) / _REACH) ** 2) / 2) for x in self.places.T])


def ladder(data: Counts, penalty: Penalty) -> dict[float, Mode]:
    """Fits at smoothings a fixed ratio apart, outwards from a middling one until the evidence has fallen away."""
    spline = penalty.spline
    first, tolerance = _FIRST[len(spline.shape)], _TOLERANCE[len(spline.shape)]
    # The start has heavy tails, since a reading that a fit finds impossible has no pull on it.
    start = spline.nearest(-2.5 * np.log1p(penalty.squares / 4))
    modes = {first: fisher_scoring(data, spline, penalty.even(first), start, tolerance=tolerance)}
    for ratio in (1 / _RATIO, _RATIO):
        smoothing = first
        while 1e-5 < smoothing < 1e6:
            if modes[smoothing].log_evidence < max(mode.log_evidence for mode in modes.values()) - _HOPELESS:
                break
            start, smoothing = modes[smoothing].coefficients, smoothing * ratio
            modes[smoothing] = fisher_scoring(data, spline, penalty.even(smoothing), start, tolerance=tolerance)
    return dict(sorted(modes.items()))


def adapted(data: Counts, penalty: Penalty, smoothing: float, mode: Mode) -> Mode:
    """The fit whose smoothing varies from place to place, found from `mode`, the fit at one `smoothing`.

    Each round sets a difference's weight to the degrees of freedom that it and its neighbours use, over their squares.
    That is MacKay's update for the marginal likelihood.
    """
    d, weights = len(penalty.spline.shape), np.full(len(penalty.places), smoothing)
    for _ in range(_ROUNDS[d]):
        before, after = (
            np.square(penalty.rows @ lapack.dtrtri(root, lower=True)[0].T).sum(axis=1)
            for root in (mode.prior.root, mode.root)
        )
        freedom, squares = weights * np.maximum(before - after, 0), (penalty.rows @ mode.coefficients) ** 2
        weights = (penalty.neighbours @ freedom + _ANCHOR) / (penalty.neighbours @ squares + _ANCHOR / smoothing)
        mode = fisher_scoring(
            data,
            penalty.spline,
            penalty.local(weights.clip(1e-6, 1e7)),
            mode.coefficients,
            steps=3,
            tolerance=_TOLERANCE[d],
        )
    return mode
