"""The candidate models for one stratum of rows, averaged by their posterior probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from deconv_lab._types import Array
from deconv_lab.methods.likelihood import edges, peaks, smooth
from deconv_lab.methods.likelihood.background import Background
from deconv_lab.methods.likelihood.pilot import Pilot
from deconv_lab.methods.likelihood.spline import Spline
from deconv_lab.numerics.scoring import Candidate, Counts, Mode, fisher_scoring

_RUNG_ODDS = -1.0  # The log prior odds of the spline at each smoothing,
_ADAPTED_ODDS = {1: -0.3, 2: -5.0}  # and of the one with local smoothings, whose evidence is flattered by their choice.
_CAUTION = 0.3  # The share of the draws that come from a spline far rougher than the best, and so less biased:
_ROUGHER = {1: 64.0, 2: 8.0}  # its smoothing is this many times less.


@dataclass(frozen=True, eq=False)
class Average:
    """The fits that carry any weight, in the estimate or in its draws."""

    candidates: tuple[Candidate, ...]
    weights: Array
    draw_weights: Array
    smoothings: Array
    log_evidence: Array

    @property
    def masses(self) -> Array:
        return self.weights @ np.array([candidate.masses for candidate in self.candidates])

    @property
    def centre(self) -> Array:
        """The mean of the draws."""
        return self.draw_weights @ np.array([candidate.masses for candidate in self.candidates])

    def draws(self, errors: Array, rng: np.random.Generator) -> Array:
        """Masses refitted, to first order, to counts with each row of `errors` added, under a prior redrawn too.

        For unweighted rows, that is the normal approximation to each model's posterior.
        """
        result = np.empty((len(errors), len(self.candidates[0].mode.masses)))
        # Systematic sampling: each model gets its share of the draws, to within one.
        chosen = np.searchsorted(np.cumsum(self.draw_weights[:-1]), (rng.permutation(len(errors)) + 0.5) / len(errors))
        for k in np.unique(chosen):
            mode, rows = self.candidates[k].mode, np.flatnonzero(chosen == k)
            pulls = mode.prior.root @ rng.standard_normal((len(mode.coefficients), len(rows)))
            changes = mode.derivative.changes(mode.solve(mode.scores.T @ errors[rows].T + pulls).T)
            result[rows] = self.candidates[k].masses + mode.masses * (changes - (changes @ mode.masses)[:, None])
        return result


class Models:
    """Every model that is tried on a sample. They share one set of cells for X."""

    def __init__(self, spline: Spline, pilots: Sequence[Pilot]) -> None:
        self.pilots = pilots
        self.spline = spline
        self.penalty = smooth.Penalty(self.spline, pilots, 3)

    def average(self, data: Counts, rungs: dict[float, Mode], *, thorough: bool = True) -> Average:
        """Weigh the splines in `rungs` and, if `thorough`, the other families, which start from the best of them."""
        d = len(self.pilots)
        evidence = np.array([mode.log_evidence for mode in rungs.values()])
        top = int(np.argmax(evidence))
        smoothing, best = list(rungs.items())[top]
        candidates = [Candidate("spline", mode, _RUNG_ODDS) for mode in rungs.values()]
        if thorough:
            candidates.append(
                Candidate("adapted", smooth.adapted(data, self.penalty, smoothing, best), _ADAPTED_ODDS[d])
            )
            background = Background.of(self.spline, best.masses, data.n)
            candidates += peaks.fits(data, background, _best(candidates))
            if d == 1:
                slopes = smooth.Penalty(self.spline, self.pilots, 2)
                candidates += edges.fits(data, slopes, background, _best(candidates))
        scores = np.array([candidate.score for candidate in candidates])
        weights = np.exp(scores - scores.max())
        weights[weights < 1e-3] = 0
        weights /= weights.sum()
        start = list(rungs.values())[max(top - 2, 0)].coefficients
        rough = fisher_scoring(data, self.spline, self.penalty.even(smoothing / _ROUGHER[d]), start, steps=10)
        candidates.append(Candidate("spline", rough, -np.inf))
        weights, draw_weights = np.r_[weights, 0], np.r_[(1 - _CAUTION) * weights, _CAUTION]
        held = np.flatnonzero(draw_weights)
        return Average(
            tuple(candidates[k] for k in held), weights[held], draw_weights[held], np.array(list(rungs)), evidence
        )


def _best(candidates: Sequence[Candidate]) -> float:
    return max(candidate.score for candidate in candidates)
