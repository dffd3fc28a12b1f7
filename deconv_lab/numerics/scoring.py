"""Penalised maximum likelihood by Fisher scoring, and the Laplace approximation to the marginal likelihood."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, TypeAlias

import numpy as np
from scipy.linalg import lapack

from deconv_lab._types import Array
from deconv_lab.numerics.kronecker import Kronecker

# Where rows are selected, the prior is multiplied by the share that is kept, to this power. The likelihood alone has
# nothing against a crowd of values where none is ever seen.
_KEPT = 3.0
_POOR = 0.5  # A step that gains less than this share of what it promised is bent.
_MARGIN = 9.0  # A fit whose log evidence cannot come this near to its rival's would have no weight.


class Derivative(Protocol):
    """The (cells of X, coefficients) matrix G of the derivatives of log masses, which need not be formed.

    Any row may be added to all of its rows.
    """

    def sums(self, rows: Array | Kronecker, weights: Array) -> Array:
        """rows · diag(weights) · G."""

    def total(self, weights: Array) -> Array:
        """weights · G."""

    def changes(self, steps: Array) -> Array:
        """steps · Gᵀ: the first-order change in the log masses for each step."""


@dataclass(frozen=True, eq=False)
class Dense:
    """A `Derivative` held as the matrix Gᵀ, which is made only if it is needed: many steps are tried and not taken."""

    make: Callable[[], Array]

    @cached_property
    def transpose(self) -> Array:
        return self.make()

    def __getstate__(self) -> dict[str, Array]:
        return {"transpose": self.transpose}

    def sums(self, rows: Array | Kronecker, weights: Array) -> Array:
        return rows @ (self.transpose * weights).T

    def total(self, weights: Array) -> Array:
        return self.transpose @ weights

    def changes(self, steps: Array) -> Array:
        return steps @ self.transpose


# From coefficients to the mass in each cell of X, and the derivative of its log.
Family: TypeAlias = Callable[[Array], tuple[Array, Derivative]]
DenseFamily: TypeAlias = Callable[[Array], tuple[Array, Dense]]


@dataclass(frozen=True, eq=False)
class Counts:
    """Readings counted in cells, and the likelihood matrix. Counts need not be whole.

    A subclass may give the matrix parameters of its own, which follow a family's coefficients.
    """

    counts: Array
    matrix: Array  # (cells, cells of X): the chance of each cell of readings, given X.
    seen: Array | None = None  # The chance that a row is in the data at all, given X; by default 1.
    reported: Array | None = None  # If cells overlap: at least this share of each one's readings are counted in it.
    factored: Kronecker | None = None  # The same matrix in a form that is quicker to apply, if it has one.

    @cached_property
    def n(self) -> float:
        return float(self.counts.sum())

    @property
    def parameters(self) -> int:
        return 0

    @property
    def _operator(self) -> Array | Kronecker:
        return self.matrix if self.factored is None else self.factored

    def at(self, parameters: Array) -> "Counts":
        """The same counts, under these values of the matrix's own parameters."""
        return self

    def expected(self, masses: Array) -> Array:
        """Each cell's chance among the rows that are seen."""
        return self._operator @ (masses if self.seen is None else masses / (self.seen @ masses))

    def weights(self, expected: Array) -> Array:
        """Of each cell's squared scores in the information.

        Half Fisher's weights and half the counts: either alone overshoots in cells where the other is far larger.
        """
        if self.reported is None:
            return (self.n * expected + self.counts) / 2
        return np.maximum(self.n * expected * self.reported / 2, self.counts)

    def scores(self, masses: Array, derivative: Derivative, expected: Array) -> Array:
        """The derivative of the log of each cell's chance, in a family's coefficients and then the matrix's own."""
        seen = masses if self.seen is None else masses * self.seen
        scores = derivative.sums(self._operator, masses)
        scores *= 1 / expected[:, None]
        scores -= derivative.total(seen)
        return scores if self.seen is None else scores / seen.sum()


@dataclass(frozen=True, eq=False)
class Prior:
    """A normal law for the coefficients."""

    mean: Array
    precision: Array

    @cached_property
    def root(self) -> Array:
        return cholesky(self.precision)

    def beside(self, other: "Prior") -> "Prior":
        """This prior for the first coefficients, and the other for the rest."""
        size = len(self.mean)
        precision = np.zeros((size + len(other.mean),) * 2)
        precision[:size, :size], precision[size:, size:] = self.precision, other.precision
        return Prior(np.concatenate([self.mean, other.mean]), precision)


@dataclass(frozen=True, eq=False)
class Mode:
    """The coefficients of greatest posterior density, and the normal approximation round them."""

    derivative: Derivative
    prior: Prior
    coefficients: Array
    masses: Array
    scores: Array  # (cells, coefficients): the derivative of the log of each cell's chance.
    weights: Array  # Of the cells, in the information.
    information: Array  # The data's part of the posterior precision.
    root: Array  # The lower Cholesky factor of the posterior precision.
    objective: float

    @cached_property
    def log_evidence(self) -> float:
        return self.objective + float(np.log(self.prior.root.diagonal() / self.root.diagonal()).sum())

    def solve(self, vectors: Array) -> Array:
        """The posterior covariance times each column of `vectors`."""
        return lapack.dpotrs(self.root, vectors, lower=True)[0]


@dataclass(frozen=True, eq=False)
class Candidate:
    """A fitted model, and the log of its prior odds among the others."""

    family: str
    mode: Mode
    log_odds: float
    mean: Callable[[Mode], Array] | None = None  # Gives masses nearer to the posterior mean than the mode's are.
    moving: range = range(0)  # The coefficients that move mass along the axis, where the others reweight it.
    warp: Callable[[Mode, int, np.random.Generator], Array] | None = None  # Draws places for the cells' edges.

    @cached_property
    def masses(self) -> Array:
        return self.mode.masses if self.mean is None else self.mean(self.mode)

    @property
    def score(self) -> float:
        """The log of its posterior probability, up to a constant."""
        return self.mode.log_evidence + self.log_odds


# `fisher_scoring` with its data given: from a family, its prior and a start, to the mode.
Fitter: TypeAlias = Callable[..., Mode]


def softmax(logs: Array) -> Array:
    """Masses that add to 1, from their logs up to a constant. None is so small that arithmetic on it is slow."""
    masses = np.exp(np.maximum(logs - logs.max(), -200))
    return masses / masses.sum()


def cholesky(matrix: Array) -> Array:
    """The lower factor of a matrix that is positive definite, if perhaps not to rounding error."""
    root, failed = lapack.dpotrf(matrix, lower=True)
    jitter = 1e-14
    while failed and jitter < 1e3:
        root, failed = lapack.dpotrf(matrix + jitter * np.diag(matrix.diagonal()), lower=True)
        jitter *= 100
    return root


def fisher_scoring(
    data: Counts,
    family: Family,
    prior: Prior,
    start: Array | Mode,
    *,
    steps: int = 30,
    tolerance: float = 0.02,
    rival: float = -np.inf,
) -> Mode:
    """Raise the log posterior from `start`, for `steps` at most, until a step promises less than `tolerance`.

    A fit that has no prospect of the `rival` log evidence is given up early. A `start` that is a mode must be of the
    same family and data, and saves working out its scores again.
    """
    counts, size = data.counts, len(prior.mean) - data.parameters

    def evaluate(coefficients: Array) -> tuple[float, Array, Array, Array, Derivative, Counts]:
        (masses, derivative), current = family(coefficients[:size]), data.at(coefficients[size:])
        expected = current.expected(masses)
        offset = (coefficients - prior.mean) @ prior.root  # With the root, rounding cannot make a penalty negative.
        objective, pull = counts @ np.log(expected) - offset @ offset / 2, prior.root @ offset
        if data.seen is not None:
            kept = data.seen @ masses
            objective += _KEPT * np.log(kept)
            pull[:size] -= _KEPT * derivative.total((data.seen / kept - 1) * masses)
        return float(objective), masses, expected, pull, derivative, current

    coefficients, known = (start.coefficients, start) if isinstance(start, Mode) else (start, None)
    objective, masses, expected, pull, derivative, current = evaluate(coefficients)
    length, gain = 1.0, np.inf
    for taken in range(steps + 1):
        if known is None or taken:
            scores, weights = current.scores(masses, derivative, expected), data.weights(expected)
            weighted = scores * np.sqrt(weights)[:, None]
            information = weighted.T @ weighted
        else:
            scores, weights, information = known.scores, known.weights, known.information
        root, gradient = cholesky(information + prior.precision), counts @ scores - pull
        step = lapack.dpotrs(root, gradient, lower=True)[0]
        promise = float(gradient @ step) / 2
        mode = Mode(derivative, prior, coefficients, masses, scores, weights, information, root, objective)
        prospect = min((2 if taken else 5) * promise, 30 * gain) + _MARGIN
        if taken == steps or promise < tolerance or mode.log_evidence + prospect < rival:
            break
        trial, bend = evaluate(coefficients + length * step), np.zeros_like(step)
        if trial[0] - objective < _POOR * promise * length * (2 - length):
            # The valley curves away. The path is bent to undo what the step did to the readings beyond its first order.
            excess = np.log(trial[2] / expected) - scores @ (length * step)
            turn = mode.solve((weights * excess) @ scores) / -(length**2)
            if (other := evaluate(coefficients + length * step + length**2 * turn))[0] > trial[0]:
                trial, bend = other, turn
        while (gain := trial[0] - objective) <= 0.2 * length * promise:
            if (length := length / 3) < 1e-6:
                return mode
            trial = evaluate(coefficients + length * step + length**2 * bend)
        coefficients, length = coefficients + length * step + length**2 * bend, next_length(length, gain, 2 * promise)
        objective, masses, expected, pull, derivative, current = trial
    return mode


def next_length(length: float, gain: float, slope: float) -> float:
    """The share of a full step to try next: where the last one's parabola peaks, but at most twice its `length`.

    `slope` is the objective's along that full step, and `gain` is how far the objective rose. The share is a power
    of √2, so that rounding error in the objective does not grow from step to step.
    """
    peak = length / max(2 - 2 * gain / (length * slope), 0.5)
    return min(2 ** (round(2 * math.log2(peak)) / 2), 1.0)
