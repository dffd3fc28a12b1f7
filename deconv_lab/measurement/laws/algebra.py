"""Laws built from other laws."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from deconv_lab._types import Array
from deconv_lab.measurement.laws.base import Noise


@dataclass(frozen=True, eq=False)
class Composite(Noise):
    """A law that is as learned, and as uncertain, as its parts."""

    parts: tuple[Noise, ...]

    @property
    def learned(self) -> bool:
        return any(part.learned for part in self.parts)

    @property
    def may_vanish(self) -> bool:
        return any(part.may_vanish for part in self.parts)

    @property
    def sample_size(self) -> float:
        return min(part.sample_size for part in self.parts)

    def redrawn(self, seed: int) -> Noise:
        return replace(self, parts=tuple(part.redrawn(seed) for part in self.parts)) if self.learned else self


@dataclass(frozen=True, eq=False)
class Linear(Composite):
    """matrix @ ε + shift, for the one part ε."""

    matrix: Array
    shift: Array

    @property
    def dimension(self) -> int:
        return len(self.matrix)

    def characteristic(self, *t: Array) -> Array:
        value = self.parts[0].characteristic(*(project(column, t) for column in self.matrix.T))
        if np.count_nonzero(self.shift):
            value = value * np.exp(1j * project(self.shift, t))
        return value if all(map(any, self.matrix.tolist())) else np.broadcast_to(value, np.broadcast(*t).shape)

    @property
    def mean(self) -> Array:
        return self.matrix @ self.parts[0].mean + self.shift

    @property
    def cov(self) -> Array:
        return self.matrix @ self.parts[0].cov @ self.matrix.T

    @property
    def beta(self) -> float | Array:
        betas = np.where(self.matrix != 0, self.parts[0].beta, 0).sum(axis=1)
        return betas if self.dimension > 1 else float(betas[0])

    def _draw(self, size: int, rng: np.random.Generator) -> Array:
        return self.parts[0]._draw(size, rng).reshape(size, self.matrix.shape[1]) @ self.matrix.T + self.shift


class Independent(Composite):
    """One law for each column."""

    @property
    def dimension(self) -> int:
        return len(self.parts)

    def characteristic(self, *t: Array) -> Array:
        return reduce(np.multiply, (part.characteristic(u) for part, u in zip(self.parts, t)))

    @property
    def mean(self) -> Array:
        return np.concatenate([part.mean for part in self.parts])

    @property
    def cov(self) -> Array:
        return np.diag([part.cov[0, 0] for part in self.parts])

    @property
    def beta(self) -> Array:
        return np.array([part.beta for part in self.parts])

    def _draw(self, size: int, rng: np.random.Generator) -> Array:
        return np.column_stack([part._draw(size, rng) for part in self.parts])


@dataclass(frozen=True, eq=False)
class Mixture(Composite):
    """Each part with its own probability."""

    shares: Array

    @property
    def dimension(self) -> int:
        return self.parts[0].dimension

    def characteristic(self, *t: Array) -> Array:
        return reduce(np.add, (share * part.characteristic(*t) for share, part in zip(self.shares, self.parts)))

    @property
    def mean(self) -> Array:
        return self.shares @ np.array([part.mean for part in self.parts])

    @property
    def cov(self) -> Array:
        offsets = np.array([part.mean for part in self.parts]) - self.mean
        return np.tensordot(self.shares, [part.cov for part in self.parts], 1) + (offsets.T * self.shares) @ offsets

    @property
    def beta(self) -> float | Array:
        return np.array([part.beta for part in self.parts]).min(axis=0)


class Sum(Composite):
    """The sum of independent errors in the same columns."""

    @property
    def dimension(self) -> int:
        return self.parts[0].dimension

    def characteristic(self, *t: Array) -> Array:
        return reduce(np.multiply, (part.characteristic(*t) for part in self.parts))

    @property
    def mean(self) -> Array:
        return np.sum([part.mean for part in self.parts], axis=0)

    @property
    def cov(self) -> Array:
        return np.sum([part.cov for part in self.parts], axis=0)


class Correlated(Linear):
    """Noise that mixes independent parts: ε = mixing @ parts.

    `mixing` has a row for each column of the data and a column for each part. It is not a covariance: for that, use
    `Normal(cov=...)`. `laws` holds one law for each part, or one for all.

    Parameters
    ----------
    mixing : (d, d) matrix
    laws : a law, or one for each independent part

    Examples
    --------
    >>> from deconv_lab import Normal
    >>> Correlated(mixing=[[1, 0], [1, 1]], laws=Normal(sd=1)).cov.tolist()
    [[1.0, 1.0], [1.0, 2.0]]
    """

    def __init__(self, *, mixing: ArrayLike, laws: Noise | Sequence[Noise]) -> None:
        matrix = np.array(mixing, dtype=float)
        if matrix.ndim != 2 or not matrix.size or not np.isfinite(matrix).all():
            raise ValueError(f"mixing must be a matrix of finite numbers, with a row for each column; got {mixing!r}.")
        parts = tuple(laws) if isinstance(laws, Sequence) else (laws,) * matrix.shape[1]
        if len(parts) != matrix.shape[1]:
            raise ValueError(f"mixing has {matrix.shape[1]} columns, so it needs as many laws; got {len(parts)}.")
        for part in parts:
            if not isinstance(part, Noise) or part.per_row or part.dimension > 1:
                raise TypeError(f"Each of Correlated's laws must be one law for one column; got {part!r}.")
        super().__init__((Independent(parts),), matrix, np.zeros(len(matrix)))

    def redrawn(self, seed: int) -> Noise:
        return Linear(self.parts, self.matrix, self.shift).redrawn(seed)

    def __repr__(self) -> str:
        assert isinstance(self.parts[0], Independent)
        return f"Correlated(mixing={self.matrix.tolist()}, laws={list(self.parts[0].parts)})"


def project(direction: Array, t: Sequence[Array]) -> Array:
    """⟨direction, t⟩. Zero entries are skipped, so that the result is no larger than it has to be."""
    terms = [entry * u for entry, u in zip(direction.tolist(), t) if entry]
    return reduce(np.add, terms) if terms else np.zeros((1,) * np.ndim(t[0]))


def side_by_side(laws: Sequence[Noise]) -> Noise:
    return laws[0] if len(laws) == 1 else Independent(tuple(laws))


def mixed(laws: Sequence[Noise], weights: Array) -> Noise:
    return laws[0] if len(laws) == 1 else Mixture(tuple(laws), weights / math.fsum(weights))


def centred(law: Noise, factors: ArrayLike) -> Noise:
    """The law less its mean, with each column multiplied by a factor."""
    diagonal = np.full(law.dimension, factors, dtype=float)
    return Linear((law,), np.diag(diagonal), -diagonal * law.mean)


def marginal(law: Noise, column: int) -> Noise:
    """The law of one column."""
    if isinstance(law, Independent):
        return law.parts[column]
    return law if law.dimension == 1 else Linear((law,), np.eye(law.dimension)[[column]], np.zeros(1))
