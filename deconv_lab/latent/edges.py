"""Densities that end: a smooth one times (x − a)^α beyond an unknown point a, on one side or both."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from deconv_lab._types import Array
from deconv_lab.latent.background import Background
from deconv_lab.latent.origin import Origin
from deconv_lab.latent.smooth import Penalty
from deconv_lab.numerics.scoring import Candidate, Dense, Fitter, Mode, Prior, softmax
from deconv_lab.numerics.spline import Spline

_SMOOTHINGS = {1e3: 1.2, 100.0: -1.5}  # Of second differences, each with its log prior odds.
_SHIFTS = ndtri((np.arange(48) + 0.5) / 48)[:, None]
_TRUST = 300.0  # A start takes a first fit to be worth this many exact readings.
_HOPELESS = 10.0  # Neither less smoothing nor a sharper edge makes up so much log evidence.
_STEEP, _ALIKE = 0.3, 1.0  # No jump is tried at an edge whose log α is above the first, or so far above the other's.
_NEAR = 0.5  # A jump whose log evidence is less far behind a gentler edge's does as well.
_HARDEST = 3.0  # The most by which a draw's edge is pressed in, in lengths over which its soft tail fades,
_OUTWARD = (-0.6, 1.4)  # and the range of its shift, in units of that pressing.


class _Power(NamedTuple):
    """A prior for an edge's α: the log of its excess over `least` is normal."""

    least: float
    mean: float
    sd: float
    log_odds: float


_FREE, _JUMP, _POLE = _Power(0, 0, 1, 0), _Power(0, -8, 0.1, -1.3), _Power(-0.9, -0.7, 0.4, -1.3)


@dataclass(frozen=True, eq=False)
class Edged:
    """Coefficients are the terms', then each edge's a and log(α − least). Edges are softened over about one cell."""

    spline: Spline
    terms: Array  # (terms, cells): smooth curves, for the log density.
    slopes: Array  # (edges, 1): the inverse of each edge's softness; negative if the density lies below the edge.
    least: Array | float = 0.0

    def __call__(self, coefficients: Array) -> tuple[Array, Dense]:
        logs, derivative = self.logs(coefficients)
        return softmax(logs), derivative

    def logs(self, coefficients: Array) -> tuple[Array, Dense]:
        count, size = len(self.slopes), len(self.terms)
        excess = np.exp(np.minimum(coefficients[size + count :, None], 4))
        power = self.least + excess
        depth = self.slopes * (self.spline.points - coefficients[size : size + count, None])
        near = np.maximum(depth, -30)  # Beyond this, the logs of both the ramp and the step are the depth itself.
        ramp = np.logaddexp(0, near)
        shape = np.log(ramp / 50) + depth - near

        def rows() -> Array:
            step = np.exp(near - ramp)
            return np.concatenate([self.terms, self.slopes * (step - 1 - power * step / ramp), excess * shape])

        smooth = coefficients[:size] @ self.terms + self.spline.log_volumes
        return reduce(np.add, depth - ramp + power * shape, smooth), Dense(rows)

    def hardened(self, mode: Mode, count: int, rng: np.random.Generator) -> Array:
        """Where the cells' edges lie in `count` draws, which end more or less abruptly, and a little to either side.

        The fit cannot show how soft an edge is within a cell or two, nor where in them a hard one would lie.
        """
        cells, own = self.spline.edges[0], mode.coefficients[len(self.terms) :]
        places, logs = own[: 2 * len(self.slopes)].reshape(2, -1, 1)
        for place, rate in zip(places, self.slopes * np.minimum(1 + self.least + np.exp(logs), 1)):
            reach, outward = _HARDEST * (1 - rng.random((count, 1))) / rate, rng.uniform(*_OUTWARD, (count, 1))
            depth = np.logaddexp(0, (cells - place) / reach)
            cells = place + reach * (depth - outward * np.exp(-depth / 4))
        return cells

    def nearest(self, masses: Array, prior: Prior) -> Array:
        """Coefficients with the prior's edges, and the curve whose log masses between them are nearest to these."""
        basis, size = self.terms.T, len(self.terms)
        within = (self.slopes * (self.spline.points - prior.mean[size : size + len(self.slopes), None]) > 0).all(axis=0)
        weights, gaps = _TRUST * masses * within, np.log(masses + 1e-300) - self.logs(prior.mean)[0]
        basis = basis - weights @ basis / max(weights.sum(), 1e-300)  # A constant factor is free.
        change = np.linalg.solve((basis.T * weights) @ basis + prior.precision[:size, :size], (weights * gaps) @ basis)
        return np.append(prior.mean[:size] + change, prior.mean[size:])


def fits(fit: Fitter, penalty: Penalty, background: Background, origin: Origin | None, rival: float) -> list[Candidate]:
    """Fits with an edge at either end or both, given the best log evidence of any with none."""
    spline, found, pinned = penalty.spline, [], []
    edges, running, (terms, roughness, vague) = spline.edges[0], np.r_[0, np.cumsum(background.body)], penalty.smoothest
    size = len(terms)

    def descend(sides: Array, laws: Sequence[_Power]) -> list[Candidate]:
        tails = np.where([law != _FREE for law in laws], 0.04, 0.01)
        places = np.interp(np.where(sides > 0, tails, 1 - tails), running, edges)
        slopes = 2 * sides / np.interp(places, spline.centres[0], np.diff(edges))
        family = Edged(spline, terms, slopes[:, None], np.array([[law.least] for law in laws]))
        mean = np.concatenate([np.zeros(size), places, [law.mean for law in laws]])
        precision = np.diag([0] * size + [4 / background.sds[0] ** 2] * len(sides) + [law.sd**-2 for law in laws])
        start: Array | Mode | None = None
        candidates, smeared = [], partial(_smeared, edges, size, len(sides))
        for smoothing, odds in _SMOOTHINGS.items():
            precision[:size, :size] = smoothing * roughness + vague
            prior = Prior(mean, precision.copy())
            start = family.nearest(background.body, prior) if start is None else start
            mode = background.under(fit, family, prior, start, rival)
            odds += min(law.log_odds for law in laws)
            candidates.append(Candidate("edged", mode, odds, smeared, range(len(mean)), family.hardened))
            start = mode
            if origin is not None:
                refit = partial(background.under, fit, family, start=mode, rival=rival)
                pinned.extend(origin.pinned(candidates[-1], prior, range(size, size + len(sides)), refit, rival))
            if mode.log_evidence < rival - _HOPELESS:
                break
        return candidates

    def sharpen(sides: Array, steep: Array, gentle: float) -> float:
        """Fit the `steep` edges as jumps, then as poles if that beats the `gentle` log evidence. Returns the jumps'."""
        found.extend(jumps := descend(sides, [_JUMP if each else _FREE for each in steep]))
        if (evidence := _evidence(jumps)) > gentle - _NEAR:
            found.extend(descend(sides, [_POLE if each else _FREE for each in steep]))
        return evidence

    for sides in map(np.array, ([1], [-1], [1, -1])):
        found += (free := descend(sides, [_FREE] * len(sides)))
        powers, gentle = free[0].mode.coefficients[size + len(sides) : size + 2 * len(sides)], _evidence(free)
        # The further an edge strains its prior, the more a sharper one can make up.
        if (steep := powers < _STEEP).any() and gentle > rival - _HOPELESS * max(1, -powers.min()):
            steep &= powers < powers.min() + _ALIKE
            if sharpen(sides, steep, gentle) < gentle - _NEAR and steep.sum() > 1:
                sharpen(sides, powers == powers.min(), gentle)
    return found + pinned


def _evidence(candidates: Sequence[Candidate]) -> float:
    return max(each.mode.log_evidence for each in candidates)


def _smeared(cells: Array, size: int, count: int, mode: Mode) -> Array:
    """The masses averaged over where each edge may lie, so that an edge is drawn no sharper than it is known.

    A shift of an edge stretches the distribution between it and the median. Only the doubt that is left when α is
    fixed counts, since a further edge with a higher power is much the same curve.
    """
    running = np.r_[0, np.cumsum(mode.masses[: len(cells) - 1])]
    median = np.interp(running[-1] / 2, running, cells)
    covariance = mode.solve(np.eye(len(mode.coefficients))[:, size:])[size:]
    for k, place in enumerate(mode.coefficients[size : size + count]):
        variance = covariance[k, k] - covariance[k, k + count] ** 2 / covariance[k + count, k + count]
        low, high = (cells[0], median) if place < median else (median, cells[-1])
        sd = min(np.sqrt(max(variance, 0)), (place - low) / 2.5, (high - place) / 2.5)
        if sd > 0:
            stretch = np.interp(cells, [low, place, high], [0, sd, 0])
            running = np.interp(cells + _SHIFTS * stretch, cells, running).mean(axis=0)
    return np.r_[np.maximum(np.diff(running), 0), mode.masses[len(cells) - 1 :]]
