"""The candidate models of X, fitted to one likelihood matrix and averaged by their posterior probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from deconv_lab._types import Array
from deconv_lab.latent import atom, edges, normal, peaks, smooth
from deconv_lab.latent.background import Background
from deconv_lab.latent.origin import Origin, Pinned
from deconv_lab.numerics.knots import Pilot, midpoints
from deconv_lab.numerics.scoring import Candidate, Counts, Family, Fitter, Mode, Prior, fisher_scoring
from deconv_lab.numerics.spline import Spline

_PARTS = {1: 4, 2: 3}  # By dimension: cells of X in each gap between knots.
_SPLINE_ODDS = -1.0  # The log prior odds of the spline at each smoothing,
_ADAPTED_ODDS = {1: -0.3, 2: -5.0}  # of the one with local smoothings, whose choice flatters its evidence,
_ATOM_ODDS = -0.3  # and of any model with a point mass against the same without. Exact nulls are usual in screens and
_SCREEN = 1000  # rare among a few studies, so those odds are multiplied by n / (n + this).
_HOPELESS = 7.0  # A kind of model is not pursued if its splines' evidence is this far below another kind's.
_UNLIKELY = 2.5  # A point mass this far behind gets no family but its splines.
_UNEVEN = 12.0  # On knots that are more even than this, a spline in their rank is much the same as one in x.
_TEMPER = 0.7  # The draws weigh models by this power of their probabilities, which take one of them to be true.
_CAUTION = 0.3  # The share of the draws that come from a spline far rougher than the best, and so less biased:
_ROUGHER = {1: 64.0, 2: 8.0}  # its smoothing is this many times less.


class Grid:
    """The cells of X, and the splines on them."""

    def __init__(self, knots: Sequence[Array], pilots: Sequence[Pilot], place: float | None) -> None:
        """`place` is that of a point mass, which is one more cell."""
        self.pilots, self.spline = pilots, Spline(knots, _PARTS[len(knots)])
        self.place = place if place is not None and knots[0][0] <= place <= knots[0][-1] else None
        self.edges = self.spline.edges
        self.points = self.spline.points if self.place is None else np.c_[self.spline.points, self.place]

    def nearest(self, edges: Array) -> Array:
        """In one column: this grid's cell at or nearest each of those between other `edges`, then any point mass."""
        cells = np.searchsorted(self.edges[0][1:-1], midpoints(edges))
        return cells if self.place is None else np.r_[cells, len(self.edges[0]) - 1]

    @cached_property
    def penalties(self) -> list[smooth.Penalty]:
        """For a spline in x, whose smoothest is a normal law, and one in the knots' rank, which follows the data."""
        knots, found = self.spline.knots, [smooth.Penalty(self.spline, self.pilots, 3)]
        if any(np.diff(k).max() > _UNEVEN * np.diff(k).min() for k in knots):
            spline = Spline([np.arange(len(k), dtype=float) for k in knots], _PARTS[len(knots)])
            found.append(smooth.Penalty(spline, [pilot.by_rank(k) for pilot, k in zip(self.pilots, knots)], 3))
        return found

    @cached_property
    def slopes(self) -> smooth.Penalty:
        """For a spline whose smoothest is an exponential law."""
        return smooth.Penalty(self.spline, self.pilots, 2)


@dataclass(frozen=True, eq=False)
class Splines:
    """One spline at a grid of smoothings, with or without a point mass."""

    penalty: smooth.Penalty
    odds: float | None  # The log odds of the point mass in a first fit; None without one.
    modes: dict[float, Mode]
    prior_odds: float = 0.0

    @property
    def smoothing(self) -> float:
        return max(self.modes, key=lambda smoothing: self.modes[smoothing].log_evidence)

    @property
    def first(self) -> Mode:
        return self.modes[self.penalty.middling]

    @property
    def best(self) -> Mode:
        return self.modes[self.smoothing]

    @property
    def score(self) -> float:
        return self.best.log_evidence + self.prior_odds

    def fitter(self, data: Counts) -> Fitter:
        cells = len(self.penalty.spline.log_volumes)
        if self.odds is not None:
            return atom.fitter(partial(fisher_scoring, data), self.odds)
        if data.matrix.shape[1] > cells:
            data = replace(data, matrix=data.matrix[:, :cells], seen=None if data.seen is None else data.seen[:cells])
        return partial(fisher_scoring, data)

    def model(self, cells: int) -> tuple[Family, Prior, Array]:
        """The family, the prior and the coefficients of the best fit, over all the cells of X."""
        spline, best = self.penalty.spline, self.best
        if self.odds is not None:
            return atom.with_atom(spline), best.prior, best.coefficients
        if cells == len(best.masses):
            return spline, best.prior, best.coefficients
        absent = Prior(np.array([-20.0]), np.eye(1))
        return atom.with_atom(spline), best.prior.beside(absent), np.r_[best.coefficients, absent.mean]


def splines(grid: Grid, data: Counts, earlier: Sequence[Splines] = (), *, quick: bool = False) -> list[Splines]:
    """The kinds of spline that have a chance, the best first. If `quick`, each has only a middling smoothing.

    The fits start from any `earlier` ones on this grid, and otherwise from each other.
    """
    kinds: list[Splines] = []
    starts = {(kind.penalty, kind.odds is None): kind.first.coefficients for kind in earlier}
    for penalty in grid.penalties[::-1]:
        kind, other = Splines(penalty, None, {}), next((each for each in [*kinds, *earlier] if each.odds is None), None)
        start = starts.get((penalty, True), penalty.start if other is None else penalty.nearest(other.first.masses))
        rival = max((kind.score for kind in kinds), default=-np.inf) - 20
        kinds.append(replace(kind, modes=smooth.first_fit(kind.fitter(data), penalty, start, rival)))
    if grid.place is not None:
        plain = max(kinds, key=lambda kind: kind.score)
        kind = Splines(plain.penalty, -1.0, {})
        start = starts.get((plain.penalty, False), np.append(plain.first.coefficients, -0.3 * np.log1p(data.n)))
        modes = smooth.first_fit(kind.fitter(data), plain.penalty, start)
        odds = float(modes[plain.penalty.middling].coefficients[-1])
        kinds.append(Splines(plain.penalty, odds, modes, _ATOM_ODDS - np.log1p(_SCREEN / data.n)))
    kinds.sort(key=lambda kind: -kind.score)
    if not quick:
        first, kinds = kinds, []
        for kind in first:
            if kind.score > first[0].score - (_HOPELESS if kind.odds is not None else 0.02 * data.n + _HOPELESS):
                rival = max((each.score for each in kinds), default=-np.inf) - kind.prior_odds
                modes = smooth.over_smoothings(kind.fitter(data), kind.penalty, kind.modes, rival)
                kinds.append(replace(kind, modes=modes))
    kinds.sort(key=lambda kind: -kind.score)
    return [kind for kind in kinds if kind.score > kinds[0].score - 3 * _HOPELESS]


@dataclass(frozen=True, eq=False)
class Average:
    """The fits that carry any weight, in the estimate or in its draws."""

    candidates: tuple[Candidate, ...]
    table: Array  # Their masses.
    weights: Array
    draw_weights: Array
    log_evidence: float  # Of all the models together.

    @property
    def masses(self) -> Array:
        return self.weights @ self.table

    @property
    def centre(self) -> Array:
        """The mean of the draws."""
        return self.draw_weights @ self.table


def _total(candidates: Sequence[Candidate]) -> float:
    """The log of the sum of their posterior probabilities, up to the constant in their scores."""
    return float(np.logaddexp.reduce([candidate.score for candidate in candidates]))


def _best(candidates: Sequence[Candidate]) -> float:
    return max(candidate.score for candidate in candidates)


def _odds(candidates: Sequence[Candidate], log_odds: float) -> list[Candidate]:
    return [replace(each, log_odds=each.log_odds + log_odds) for each in candidates]


def _of_splines(kinds: Sequence[Splines]) -> list[Candidate]:
    return [Candidate("spline", mode, _SPLINE_ODDS) for kind in kinds for mode in kind.modes.values()]


def _families(
    grid: Grid, data: Counts, kinds: Sequence[Splines], origin: Origin | None, rival: float
) -> tuple[list[Candidate], Background]:
    """These splines, and the other families, which start from the best of them and have a point mass if it has."""
    top, found = kinds[0], _of_splines(kinds)
    fit, body = top.fitter(data), top.best.masses[: len(grid.spline.log_volumes)]
    adapted = smooth.adapted(fit, top.penalty, top.smoothing, top.best)
    found.append(Candidate("adapted", adapted, _ADAPTED_ODDS[len(grid.pilots)]))
    background = Background.of(grid.spline, body / body.sum(), data.n * body.sum())
    found += peaks.fits(fit, background, origin, max(rival, _best(found)))
    found += normal.fits(fit, grid.spline) if grid.pilots[0].normal else []
    if len(grid.pilots) == 1:
        found += edges.fits(fit, grid.slopes, background, origin, max(rival, _best(found)))
    return found, background


def _hypotheses(grid: Grid, data: Counts, kinds: Sequence[Splines]) -> tuple[list[Candidate], ...]:
    """The fits with nothing special at the origin, those with a narrow peak there, and those with a point mass."""
    free = [kind for kind in kinds if kind.odds is None]
    massed = [kind for kind in kinds if kind.odds is not None and kind.score > kinds[0].score - _HOPELESS]
    if grid.place is None or not massed or massed[0].score < kinds[0].score - _UNLIKELY:
        plain = _families(grid, data, free, None, -np.inf)[0]
        # Any point mass can matter only to the draws. Its splines stand in for all its families there, and are
        # credited with what the other families add to the evidence without it.
        credit = _total(plain) - _total(_of_splines(free))
        return plain, [], _odds(_of_splines(massed), credit + massed[0].prior_odds) if massed else []
    top, origin, plain = massed[0], Origin(grid.place, 0.0), []
    atoms, background = _families(grid, data, massed, origin, -np.inf)
    offsets = (grid.edges[0] - grid.place) / max(grid.pilots[0].noise, 1e-9)
    fit = atom.peak_fitter(replace(top, odds=None).fitter(data), top.best.coefficients[-1] + 0.3, offsets)
    peaked = peaks.fits(fit, background, origin, best := _best(atoms))
    if any(each.family == "edged" and each.score > best - _UNLIKELY for each in atoms):
        peaked += edges.fits(fit, grid.slopes, background, origin, best)
    if free:
        origin = Origin(grid.place, top.prior_odds)  # A peak or an edge at 0 has the odds of a mass there.
        found = _families(grid, data, free, origin, _best(atoms + peaked) + top.prior_odds)[0]
        # Here a pinned fit only lends its evidence to the rest. It would otherwise pull a mean that is near 0 to 0.
        plain = [each for each in found if not isinstance(each, Pinned)]
        plain = _odds(plain, _total(found) - _total(plain))
    return plain, _odds(peaked, top.prior_odds), _odds(atoms, top.prior_odds)


def average(grid: Grid, data: Counts, kinds: Sequence[Splines]) -> Average:
    """Weigh the splines and the other families."""
    groups = _hypotheses(grid, data, kinds)
    candidates, rank = [each for group in groups for each in group], np.repeat(range(3), list(map(len, groups)))
    evidence = _total(candidates)
    posterior = np.exp(np.array([candidate.score for candidate in candidates]) - _best(candidates))
    posterior[posterior < 1e-3] = 0
    posterior /= posterior.sum()
    # The estimate rests on the median hypothesis: it has a point mass, or a peak, only if that is more likely than not.
    median = np.searchsorted(np.bincount(rank, posterior).cumsum(), 0.5)
    weights = posterior * (rank == median)
    top = next((kind for kind in kinds if (kind.odds is not None) == (median == 2)), kinds[0])
    start = list(top.modes.values())[max(list(top.modes).index(top.smoothing) - 2, 0)]
    prior = top.penalty.even(top.smoothing / _ROUGHER[len(grid.pilots)])
    candidates.append(Candidate("spline", top.fitter(data)(top.penalty.spline, prior, start, steps=10), -np.inf))
    doubted = posterior**_TEMPER / (posterior**_TEMPER).sum()
    weights, draw_weights = np.r_[weights / weights.sum(), 0], np.r_[(1 - _CAUTION) * doubted, _CAUTION]
    held = np.flatnonzero(draw_weights)
    table = np.array([np.pad(candidates[k].masses, (0, len(grid.points.T) - len(candidates[k].masses))) for k in held])
    return Average(tuple(candidates[k] for k in held), table, weights[held], draw_weights[held], evidence)
