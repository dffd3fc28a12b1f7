"""The family in which the law of a repeated reading's error is learned, and the law of a row's mean.

An error is a sum of a normal term and of centred Gamma terms to the left and to the right, at several scales. Any such
sum is a true law whose characteristic function has no zeros, and the normal, Laplace and Gamma laws are among them.
"""

import math
from dataclasses import dataclass

import numpy as np

from deconv_lab._types import Array
from deconv_lab.measurement.laws.algebra import project
from deconv_lab.measurement.laws.base import Noise

SCALES = np.array([0.35, 0.7, 1.5, 3.2])  # Of the Gamma terms on each side, in sds of the error.
_TERMS = np.concatenate([SCALES, -SCALES])
_TABLE = 4097


def exponents(u: Array) -> Array:
    """log φ(u) of each term at unit variance, along a new last axis. The normal term comes first."""
    scaled = u[..., None] * _TERMS
    gammas = (-0.5 * np.log1p(scaled**2) + 1j * (np.arctan(scaled) - scaled)) / _TERMS**2
    return np.concatenate([-0.5 * u[..., None] ** 2, gammas], axis=-1)


def rounding_variance(sds: Array, steps: Array, readings: Array) -> Array:
    """What rounding adds to the variance of a mean of so many readings.

    Readings whose noise is small beside the step are all rounded the same way. That part does not average out.
    """
    m, ratio = np.arange(1, 40), (sds / np.maximum(steps, 1e-100))[..., None]
    shared = (np.exp(-((2 * math.pi * m * ratio) ** 2)) / (2 * (math.pi * m) ** 2)).sum(axis=-1)
    return steps**2 * (shared + (1 / 12 - shared) / readings)


@dataclass(frozen=True, eq=False)
class Repeated(Noise):
    """The error of a row's mean, where `counts[k]` occasions have readings of the quantities in the bits of k + 1.

    On one occasion, the errors are `mixing` times independent parts of unit variance. Each part has its row of `shares`
    of that variance in each term. A part that makes up less of an error has rarer jumps, not smaller ones, so that
    mixing thins no tail. `steps` are those of the readings' rounding, whose error counts as normal.
    """

    mixing: Array
    shares: Array
    steps: Array
    counts: Array

    @property
    def dimension(self) -> int:
        return len(self.mixing)

    def _lines(self) -> tuple[list[tuple[Array, Array]], Array]:
        """For each kind of occasion, the parts' rates and directions; and the variance of the rounding error."""
        d = self.dimension
        masks = (np.arange(1, 2**d)[:, None] >> np.arange(d)) & 1
        readings = np.maximum(self.counts @ masks, 1)
        squares = self.mixing**2 + 1e-100
        squares /= squares.sum(axis=1, keepdims=True)
        rates = (squares**2).sum(axis=0) / squares.sum(axis=0)  # These keep the errors' fourth cumulants.
        parts = self.mixing.T / np.sqrt(rates)[:, None]
        lines = [(count * rates, parts * mask / readings) for count, mask in zip(self.counts, masks) if count]
        return lines, rounding_variance(np.linalg.norm(self.mixing, axis=1), self.steps, readings)

    def characteristic(self, *t: Array) -> Array:
        t, (kinds, rounding) = tuple(np.asarray(u, dtype=float) for u in t), self._lines()
        exponent = sum(-0.5 * variance * u**2 for variance, u in zip(rounding, t))
        for rates, lines in kinds:
            for rate, line, shares in zip(rates, lines, self.shares):
                exponent = exponent + _exponent_along(project(line, t), rate * shares)
        return np.asarray(np.exp(exponent))

    @property
    def cov(self) -> Array:
        kinds, rounding = self._lines()
        return np.asarray(sum(rates * lines.T @ lines for rates, lines in kinds) + np.diag(rounding))

    def _draw(self, size: int, rng: np.random.Generator) -> Array:
        kinds, rounding = self._lines()
        total = rng.normal(0, np.sqrt(rounding), (size, self.dimension))
        for rates, lines in kinds:
            shapes = rates[:, None] * self.shares[:, 1:] / _TERMS**2
            parts = (rng.gamma(shapes, size=(size, *shapes.shape)) - shapes) @ _TERMS
            total += (parts + rng.normal(0, np.sqrt(rates * self.shares[:, 0]), parts.shape)) @ lines
        return total

    def __repr__(self) -> str:
        return f"<Learned from repeated readings: sd {', '.join(f'{sd:.3g}' for sd in self.sd)}>"


def _exponent_along(u: Array, weights: Array) -> Array:
    """Σ weight × log φ(u). On a large mesh it is read from a table, as it depends on one number."""
    if u.size <= _TABLE or u.ndim == 1:
        return np.asarray(exponents(u) @ weights)
    nodes = np.linspace(-1, 1, _TABLE) * max(np.abs(u).max(), 1e-300)
    table = exponents(nodes) @ weights
    place = (u - nodes[0]) * ((1 - 1e-12) / (nodes[1] - nodes[0]))
    index = place.astype(np.intp)
    return np.asarray(table[index] + (place - index) * np.diff(table)[index])
