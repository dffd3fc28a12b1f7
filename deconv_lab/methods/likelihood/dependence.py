"""The size of a row's error as a covariate of X.

The chance of class c, among those of its block, is proportional to exp(α_c + s_c · h(x)), where s_c is the class's
standardised log error size. So the density of X in each class is one shared density, tilted. h is a cubic in the normal
score of x. Its prior is Student's law: it shrinks a dependence that the data hardly show, and lets a plain one through.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

from deconv_lab._types import Array
from deconv_lab.measurement.model import Measurement
from deconv_lab.numerics.knots import LEVELS, Pilot
from deconv_lab.numerics.scoring import Counts, Derivative, Family, Mode, Prior, fisher_scoring

_SCALE, _FREEDOM = 0.15, 1.0  # Of that prior, for the slope.
_LARGEST = 12.0  # The slope's prior sd where the size of the error all but fixes X.
_ROUNDS = 4


@dataclass(frozen=True, eq=False)
class Classes:
    """The model of a row's class. Its parameters are each class's α, and then the coefficients of h."""

    shares: Array
    blocks: Array  # (classes, classes): whether two are in one block.
    sizes: Array  # (classes, terms): the s that each term of h multiplies.
    terms: Array  # (terms, cells of X)

    @classmethod
    def of(cls, model: Measurement, points: Array, atom: bool) -> "Classes":
        """For cells of X at (d, cells) `points`, the last of which may be a point mass."""
        shares, blocks = model.shares + 1e-300, model.blocks[:, None] == model.blocks
        offsets = model.sizes - blocks @ (shares[:, None] * model.sizes) / (blocks @ shares)[:, None]
        scores = [_normal_scores(pilot, x) for pilot, x in zip(model.pilots, points)]
        sizes, terms = [], []
        for z, offset in zip(scores, offsets.T):
            if (sd := np.sqrt(shares @ offset**2)) > 1e-6:
                own = [
                    z,
                    0.35 * (z**2 - 1),
                    0.08 * (z**3 - 3 * z),
                    *(0.7 * other for other in scores if other is not z),
                ]
                terms += [*own, *[np.arange(len(z)) == len(z) - 1] * atom]
                sizes += [offset / sd] * (len(own) + atom)
        return cls(shares, blocks, np.reshape(sizes, (-1, len(shares))).T, np.reshape(terms, (-1, points.shape[1])))

    @property
    def none(self) -> Array:
        """The parameters at which the classes say nothing of X."""
        return np.zeros(len(self.shares) + len(self.terms))

    @cached_property
    def distinct_blocks(self) -> Array:
        return self.blocks[np.unique(self.blocks.argmax(axis=1))]

    def within(self, parameters: Array) -> Array:
        """The (classes, cells of X) chance of each class, among those of its block."""
        count = len(self.shares)
        logs = (np.log(self.shares) + parameters[:count])[:, None] + (self.sizes * parameters[count:]) @ self.terms
        chances = np.exp(np.maximum(logs - logs.max(axis=0), -600))
        return chances / (self.blocks @ chances)

    def chances(self, parameters: Array) -> Array:
        return (self.within(parameters) + 1e-9 * self.shares[:, None]) * (self.blocks @ self.shares)[:, None]

    def precisions(self, scale: float) -> Array:
        """Of the parameters, which are independent and centred on 0 in the prior."""
        # A tilt by a·s·z needs α near −a²s²/2, or −a·s²/2 once it is steep, to leave the classes their shares.
        spread = 1 + scale * (1 + np.square(self.sizes).max(axis=1))
        return np.concatenate([spread, np.full(len(self.terms), scale)]) ** -2.0

    def prior(self, scale: float) -> Prior:
        return Prior(self.none, np.diag(self.precisions(scale)))


@dataclass(frozen=True, eq=False)
class Dependent(Counts):
    """Counts whose matrix is `given` times the chance of each cell's class, with that model's parameters its own."""

    model: Classes = field(kw_only=True)
    classes: Array = field(kw_only=True)  # Of the cells.
    given: Array = field(kw_only=True)  # The chance of each cell within its class.
    values: Array = field(kw_only=True)

    @property
    def parameters(self) -> int:
        return len(self.values)

    def at(self, parameters: Array) -> "Dependent":
        matrix = self.given * self.model.chances(parameters)[self.classes]
        return replace(self, matrix=matrix, seen=None if self.seen is None else matrix.sum(axis=0), values=parameters)

    @cached_property
    def fixed(self) -> Counts:
        return Counts(self.counts, self.matrix, self.seen, self.reported, self.factored)

    def scores(self, masses: Array, derivative: Derivative, expected: Array) -> Array:
        return np.hstack([super().scores(masses, derivative, expected), self.own_scores(masses)])

    def own_scores(self, masses: Array) -> Array:
        model, within, count = self.model, self.model.within(self.values), len(self.model.shares)
        expected = (self.matrix @ masses)[:, None]
        means = self.matrix @ (np.vstack([within, model.terms]) * masses).T / expected
        offsets = np.eye(count)[self.classes] - means[:, :count] * model.blocks[self.classes]
        slopes = model.sizes[self.classes] * means[:, count:]
        for block in model.distinct_blocks:
            own, typical = block[self.classes], model.sizes[block].T @ within[block]
            slopes[own] -= (self.matrix @ (typical * model.terms * masses).T)[own] / expected[own]
        scores = np.hstack([offsets, slopes])
        return scores if self.seen is None else scores - self.expected(masses) @ scores


def fit(data: Dependent, family: Family, prior: Prior, start: Array, scale: float) -> tuple[Dependent, Mode, float]:
    """The data at the fitted dependence, the joint fit, and the prior's scale, which MacKay's updates start from."""
    count, start = len(data.model.terms), np.r_[start, data.values]
    for _ in range(_ROUNDS):
        used = scale
        mode = fisher_scoring(data, family, prior.beside(data.model.prior(used)), start, steps=12, tolerance=0.05)
        start, doubt = mode.coefficients, np.trace(mode.solve(np.eye(len(start))[:, -count:])[-count:])
        squares, freedom = start[-count:] @ start[-count:], max(count - doubt / used**2, 0)
        scale = min(np.sqrt((_FREEDOM * _SCALE**2 + squares) / (_FREEDOM + freedom)), _LARGEST)
        if abs(np.log(scale / used)) < 0.3:
            break
    return data.at(start[-data.parameters :]), mode, used


def strength(data: Dependent, mode: Mode) -> tuple[float, float]:
    """The χ² of the dependence beyond its degrees of freedom, and its slope in the first column that has one."""
    count = len(data.model.terms)
    values, covariance = data.values[-count:], mode.solve(np.eye(len(mode.coefficients))[:, -count:])[-count:]
    return float(values @ np.linalg.solve(covariance, values)) - count, float(values[0])


def _normal_scores(pilot: Pilot, x: Array) -> Array:
    """A smooth, increasing stand-in for Φ⁻¹(F(x))."""
    scores: Sequence[float] | Array = np.linspace(1, -1, int(np.clip(np.log2(pilot.n) - 2, 2, 11))) * ndtri(
        0.7 / pilot.n
    )
    places = np.interp(LEVELS * ndtr(scores), np.arange(LEVELS + 1), pilot.values) + 1e-6 * pilot.scale * np.array(
        scores
    )
    if pilot.n < 100:  # A few guesses say little of where X thins out.
        places = places + (1 - pilot.n / 100) * (pilot.centre + pilot.scale * np.array(scores) - places) / 2
    beyond = x - np.clip(x, places[0], places[-1])
    return np.interp(x, places, scores) + np.arcsinh(beyond / np.where(beyond < 0, *np.diff(places)[[0, -1]])) * 0.6
