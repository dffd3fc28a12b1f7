"""The candidate models for one stratum of rows, each fitted and given its marginal likelihood."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from deconv_lab._types import Array
from deconv_lab.core.grid import mesh
from deconv_lab.core.likelihood.pilot import LEVELS, Pilot, graded
from deconv_lab.core.likelihood.scoring import Counts, Mode, Prior, climb
from deconv_lab.core.likelihood.spline import Spline
from deconv_lab.core.sample import Sample

_GAPS = {1: 70, 2: 18}
_PARTS = {1: 4, 2: 3}
_STEP = {1: 0.16, 2: 0.33}
_VAGUE = 10.0


def spline_for(sample: Sample, pilots: Sequence[Pilot]) -> Spline:
    """Knots that cover the readings within the support, as close as the data could tell apart."""
    d, knots = sample.dimension, []
    for axis, pilot, (floor, ceiling), step in zip(sample.axes, pilots, sample.support, sample.steps):
        margin = 0.5 * pilot.scale + step / 2
        low, high = max(floor, min(axis.low, ceiling) - margin), min(ceiling, max(axis.high, floor) + margin)
        scale = min(pilot.scale, (high - low) / 3)
        knots.append(
            graded(
                np.clip(pilot.values, low, high),
                low,
                high,
                scale=scale,
                n=sample.n,
                step=_STEP[d] * scale * min(1, (sample.n / 1e4) ** -0.1),
                least=max(min(pilot.noise, scale) / 5, step / 4, axis.step),
                most=_GAPS[d],
            )
        )
    return Spline(knots, _PARTS[d])


class Smoothness:
    """Priors on a spline: third differences small, and the quadratic that they leave free all but unconstrained."""

    def __init__(self, spline: Spline, pilots: Sequence[Pilot]) -> None:
        self.spline = spline
        self.rows, self.places = spline.differences(3)
        self.roughness = self.rows.T @ self.rows
        z = mesh([(x - pilot.centre) / pilot.scale for x, pilot in zip(spline.centres, pilots)])
        shares = [
            np.diff(np.interp(edges, pilot.values, np.arange(LEVELS + 1)).clip(LEVELS / 10, LEVELS * 0.9))
            for edges, pilot in zip(spline.edges, pilots)
        ]
        weights = reduce(np.multiply.outer, [share / LEVELS + 1e-6 for share in shares]).ravel()
        terms = np.array(
            [
                np.broadcast_to(a * b, spline.shape).ravel()
                for a, b in itertools.combinations_with_replacement([np.ones(1), *z], 2)
            ]
        )
        quadratic = np.linalg.solve(
            (terms * weights) @ terms.T + 1e-9 * np.eye(len(terms)), spline.sums(terms, weights, weights)
        )
        self.vague = quadratic.T @ quadratic / _VAGUE**2
        self.mean = spline.nearest(np.asarray(-sum(u**2 for u in z) / 2))
        self.start = spline.nearest(np.asarray(-3 * np.log1p(sum(u**2 for u in z) / 5)))

    def even(self, smoothing: float) -> Prior:
        return Prior(self.mean, smoothing * self.roughness + self.vague)


def ladder(data: Counts, smoothness: Smoothness) -> dict[float, Mode]:
    """Fits at smoothings a fixed ratio apart, outwards from a middling one until the evidence has fallen away."""
    modes = {10.0: climb(data, smoothness.spline, smoothness.even(10.0), smoothness.start)}
    for ratio in (4.0, 0.25):
        smoothing = 10.0
        while 1e-4 < smoothing < 1e6:
            start, smoothing = modes[smoothing].coefficients, smoothing * ratio
            modes[smoothing] = climb(data, smoothness.spline, smoothness.even(smoothing), start)
            if modes[smoothing].log_evidence < max(mode.log_evidence for mode in modes.values()) - 6:
                break
    return dict(sorted(modes.items()))


@dataclass(frozen=True, eq=False)
class Average:
    """Fits of one stratum, averaged by their posterior probabilities."""

    modes: tuple[Mode, ...]
    weights: Array
    smoothings: Array
    log_evidence: Array

    @classmethod
    def of(cls, data: Counts, smoothness: Smoothness) -> "Average":
        rungs = ladder(data, smoothness)
        evidence = np.array([mode.log_evidence for mode in rungs.values()])
        weights = np.exp(evidence - evidence.max())
        held = weights > 1e-3
        modes = tuple(itertools.compress(rungs.values(), held))
        return cls(modes, weights[held] / weights[held].sum(), np.array(list(rungs)), evidence)

    @property
    def masses(self) -> Array:
        return self.weights @ np.array([mode.masses for mode in self.modes])

    def draws(self, errors: Array, rng: np.random.Generator) -> Array:
        """Masses refitted, to first order, to counts with each row of `errors` added, under a prior redrawn too."""
        result = np.empty((len(errors), len(self.modes[0].masses)))
        # Systematic sampling: each model gets its share of the draws, to within one.
        chosen = np.searchsorted(np.cumsum(self.weights[:-1]), (rng.permutation(len(errors)) + 0.5) / len(errors))
        for k in np.unique(chosen):
            mode, rows = self.modes[k], np.flatnonzero(chosen == k)
            pulls = mode.prior.root @ rng.standard_normal((len(mode.coefficients), len(rows)))
            steps = mode.solve(mode.scores.T @ errors[rows].T + pulls).T
            changes = mode.family.changes(steps, mode.coefficients)
            result[rows] = mode.masses * (1 + changes - (changes @ mode.masses)[:, None])
        return result
