"""The law of one reading's error, learned from pairs of readings of the same row.

With ψ = log φ_ε, two readings whose difference is Δ and whose sum is S give

    log E cos(uΔ) = 2 Re ψ(u)        and        −½ E[Δ² exp(iuS)] / E exp(iuS) = ψ″(u).

The first is the size of φ_ε. The second, a form of Kotlarski's identity, holds its phase, and so its skew. Both are
linear in ψ, which is fitted as a sum, with weights of at least 0, of normal and centred Gamma terms along several
directions. Any such sum is a true law without zeros, and the normal, Laplace and Gamma laws are among them.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from deconv_lab._types import Array
from deconv_lab.measurement.laws.algebra import project
from deconv_lab.measurement.laws.base import Noise

_SCALES = np.array([0.15, 0.3, 0.5, 0.71, 1.0, 1.5, 2.3, 3.5, 6.0])  # Of the Gamma terms, in sd of the noise.
_TERMS = np.concatenate([[0.0], _SCALES, -_SCALES])  # Scale 0 is the normal term.
_SYMMETRY = 1.0  # The pull towards equal terms to the left and right, as the inverse of a prior sd.
_TABLE = 4097


@dataclass(frozen=True, eq=False)
class Pairs:
    """Pairs of readings projected on one direction, binned apart for each of a few random blocks of rows."""

    direction: Array
    gaps: Array  # The values of |Δ| at which
    by_gap: Array  # these (blocks, bins) weights lie.
    sums: Array  # The values of S at which
    by_sum: Array  # these weights lie, and
    squares_by_sum: Array  # these weights times Δ².
    n: float

    @property
    def variance(self) -> float:
        """Of one reading's error along the direction."""
        return float(self.by_gap.sum(axis=0) @ self.gaps**2 / self.by_gap.sum() / 2)


def directions(dimension: int) -> Array:
    """Unit vectors that cover the half-space: the axes first, then diagonals."""
    if dimension == 2:
        angles = np.array([0, 4, 2, 6, 1, 3, 5, 7]) * math.pi / 8
        return np.column_stack([np.cos(angles), np.sin(angles)]).round(12)
    signs = [v for v in itertools.product((1, 0, -1), repeat=dimension) if v > (0,) * dimension]
    vectors = np.array(sorted((v for v in signs if np.count_nonzero(v) in (1, 2, dimension)), key=np.count_nonzero))
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def _exponents(u: Array) -> Array:
    """ψ(u) of each term at unit variance, along a new last axis."""
    scaled = u[..., None] * _TERMS[1:]
    gammas = (-0.5 * np.log1p(scaled**2) + 1j * (np.arctan(scaled) - scaled)) / _TERMS[1:] ** 2
    return np.concatenate([-0.5 * u[..., None] ** 2, gammas], axis=-1)


class _Equations:
    """What the pairs along one direction say about ψ, block by block."""

    def __init__(self, pairs: Pairs, lines: Array) -> None:
        gaps, sums = pairs.by_gap.sum(axis=0) / pairs.by_gap.sum(), pairs.by_sum.sum(axis=0) / pairs.by_sum.sum()
        sd, root_n, along = math.sqrt(pairs.variance), math.sqrt(pairs.n), lines @ pairs.direction
        seen = gaps > 0

        u = np.geomspace(0.15, 12, 20) / sd
        cosines = np.cos(np.outer(pairs.gaps[seen], u))
        size = gaps[seen] @ cosines
        # Sizes are used while they fall and stand clear of their sampling error. Rounded readings make them rise again.
        used = np.minimum.accumulate((size > min(max(3 / root_n, 0.01), 0.5)) & (np.diff(size, prepend=1) < 0))
        used[0] = True
        error = np.sqrt(np.maximum(gaps[seen] @ (cosines - size) ** 2, 1e-12))[used] / (size[used] * root_n)
        self.cosines, self.totals = pairs.by_gap[:, seen] @ cosines[:, used], pairs.by_gap.sum(axis=1)
        sizes = 2 * _exponents(np.outer(u[used], along)).real

        centred = pairs.sums - sums @ pairs.sums
        u = np.linspace(0.3, 2.4, 8) / math.sqrt(max(sums @ centred**2, sd**2))
        waves = np.exp(1j * np.outer(centred, u))
        size = np.abs(sums @ waves)
        used = np.minimum.accumulate(size > max(0.1, 4 / root_n))
        wobble = math.sqrt(max(gaps @ (pairs.gaps**2 - 2 * sd**2) ** 2, sd**4))
        phase_error = (0.5 * wobble * np.sqrt((1 - size**4) / 2 + 0.01) / root_n)[used] / size[used]
        self.waves, self.squares = pairs.by_sum @ waves[:, used], pairs.squares_by_sum @ waves[:, used]
        phases = (-(along[:, None] ** 2) / (1 - 1j * np.outer(u[used], along)[..., None] * _TERMS) ** 2).imag

        self.errors = np.concatenate([error, phase_error])
        self.matrix = np.concatenate([sizes, phases]).reshape(len(self.errors), -1) / self.errors[:, None]

    def values(self, multipliers: Array) -> Array:
        sizes = np.log(np.maximum(multipliers @ self.cosines / (multipliers @ self.totals), 1e-3))
        phases = -0.5 * ((multipliers @ self.squares) / (multipliers @ self.waves)).imag
        return np.asarray(np.concatenate([sizes, phases]) / self.errors)


class Evidence:
    """All that the repeated readings teach, and bootstrap copies of it.

    `drifts` holds, for each block of rows, its pull on the estimated shift between occasions, as felt by a row's mean.
    """

    def __init__(self, pairs: Sequence[Pairs], drifts: Array) -> None:
        self.lines, self.drifts = _lines(pairs), drifts
        self._equations = [_Equations(each, self.lines) for each in pairs]
        count = len(_SCALES)
        lopsided = np.hstack([np.zeros((count, 1)), np.eye(count), -np.eye(count)])
        priors = [_SYMMETRY * np.kron(np.eye(len(self.lines)), lopsided), 0.01 * np.eye(len(self.lines) * len(_TERMS))]
        self._matrix = np.vstack([each.matrix for each in self._equations] + priors)
        self._fitted: dict[int | None, tuple[Array, Array]] = {}

    def fitted(self, seed: int | None) -> tuple[Array, Array]:
        """The (lines, terms) variances of the terms, and the error of the mean; from a bootstrap draw, given a seed."""
        from scipy.optimize import nnls

        if seed not in self._fitted:
            blocks = len(self.drifts)
            multipliers = np.ones(blocks) if seed is None else np.random.default_rng(seed).exponential(size=blocks)
            values = np.concatenate([each.values(multipliers) for each in self._equations])
            variances, _ = nnls(self._matrix, np.pad(values, (0, len(self._matrix) - len(values))), maxiter=50_000)
            self._fitted[seed] = variances.reshape(len(self.lines), -1), (multipliers - 1) @ self.drifts
        return self._fitted[seed]


def _lines(pairs: Sequence[Pairs]) -> Array:
    """The directions of the terms, each one sd of the noise long: spread round the axes, and round its ellipse."""
    dimension = len(pairs[0].direction)
    products = np.array([np.outer(each.direction, each.direction).ravel() for each in pairs])
    variances = np.array([each.variance for each in pairs])
    cov = np.linalg.lstsq(products / variances[:, None], np.ones(len(pairs)))[0].reshape(dimension, dimension)
    sd = np.sqrt(np.abs(np.diag(cov)))
    if dimension == 1:
        return sd[:, None]
    values, vectors = np.linalg.eigh(cov / np.outer(sd, sd))
    root = (vectors * np.sqrt(np.maximum(values, 1e-4))) @ vectors.T
    return np.asarray(
        np.vstack([np.eye(dimension), directions(dimension) @ root, directions(dimension) @ root @ root]) * sd
    )


@dataclass(frozen=True, eq=False)
class Repeated(Noise):
    """The error of a row's mean, where `counts[k]` occasions have readings of the quantities marked in `masks[k]`."""

    evidence: Evidence
    masks: Array
    counts: Array
    seed: int | None = None
    learned = True

    @property
    def dimension(self) -> int:
        return int(self.masks.shape[1])

    def _lines(self) -> list[tuple[float, Array]]:
        readings = self.counts @ self.masks
        return [(count, self.evidence.lines * mask / readings) for count, mask in zip(self.counts, self.masks) if count]

    def characteristic(self, *t: Array) -> Array:
        variances, drift = self.evidence.fitted(self.seed)
        t = tuple(np.asarray(u, dtype=float) for u in t)
        exponent = np.zeros(np.broadcast_shapes(*(u.shape for u in t)), dtype=complex) + 1j * project(drift, t)
        for count, lines in self._lines():
            for line, weights in zip(lines, variances):
                if weights.any():
                    exponent += _exponent_along(project(line, t), count * weights)
        return np.asarray(np.exp(exponent))

    @property
    def cov(self) -> Array:
        variances = self.evidence.fitted(self.seed)[0].sum(axis=1)
        return np.asarray(sum(count * (lines.T * variances) @ lines for count, lines in self._lines()))

    def redrawn(self, seed: int) -> Noise:
        return replace(self, seed=seed)


def _exponent_along(u: Array, weights: Array) -> Array:
    """Σ weight × ψ(u). On a large mesh it is read from a table, as it depends on one number."""
    if u.size <= _TABLE or u.ndim == 1:
        return np.asarray(_exponents(u) @ weights)
    nodes = np.linspace(-1, 1, _TABLE) * max(np.abs(u).max(), 1e-300)
    table = _exponents(nodes) @ weights
    place = (u - nodes[0]) * ((1 - 1e-12) / (nodes[1] - nodes[0]))
    index = place.astype(np.intp)
    return np.asarray(table[index] + (place - index) * np.diff(table)[index])
