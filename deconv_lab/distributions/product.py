"""The distribution of independent columns, which needs no joint table and so serves any number of them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from deconv_lab._types import Array, Seed
from deconv_lab.distributions.gridded import Distribution, as_points
from deconv_lab.limits import require_memory
from deconv_lab.numerics.grid import mesh


@dataclass(frozen=True, eq=False)
class Product:
    """A product of two or more 1-D distributions, with the methods of `Distribution`."""

    factors: tuple[Distribution, ...]

    @property
    def dimension(self) -> int:
        return len(self.factors)

    @property
    def knots(self) -> tuple[Array, ...]:
        return tuple(factor.knots[0] for factor in self.factors)

    @property
    def masses(self) -> Array:
        return _outer([factor.masses for factor in self.factors])

    def cdf(self, x: ArrayLike) -> Any:
        points, shape = as_points(x, self.dimension)
        return np.prod([factor.cdf(x) for factor, x in zip(self.factors, points.T)], axis=0).reshape(shape)[()]

    def pdf(self, x: ArrayLike) -> Any:
        points, shape = as_points(x, self.dimension)
        return np.prod([factor.pdf(x) for factor, x in zip(self.factors, points.T)], axis=0).reshape(shape)[()]

    def prob(self, lower: Array, upper: Array) -> Array:
        return np.prod([factor.prob(lower[:, [j]], upper[:, [j]]) for j, factor in enumerate(self.factors)], axis=0)

    def cdf_grid(self, axes: Sequence[Array]) -> Array:
        return _outer([factor.cdf_grid([x]) for factor, x in zip(self.factors, axes)])

    def pdf_grid(self, axes: Sequence[Array]) -> Array:
        return _outer([factor.pdf_grid([x]) for factor, x in zip(self.factors, axes)])

    def ppf(self, q: ArrayLike) -> Any:
        raise ValueError("ppf needs one column: take marginal(column) first.")

    def rvs(self, size: int | tuple[int, ...] = 1, rng: Seed = None) -> Array:
        generator = np.random.default_rng(rng)
        return np.stack([factor.rvs(size, generator) for factor in self.factors], axis=-1)

    def marginal(self, columns: Sequence[int]) -> "Distribution | Product":
        return product([self.factors[j] for j in columns])

    def mean(self) -> Array:
        return np.concatenate([factor.mean() for factor in self.factors])

    def cov(self) -> Array:
        return np.diag([factor.cov().item() for factor in self.factors])


def product(factors: Sequence[Distribution]) -> Distribution | Product:
    return factors[0] if len(factors) == 1 else Product(tuple(factors))


def _outer(vectors: Sequence[Array]) -> Array:
    size = 16.0 * math.prod(float(len(vector)) for vector in vectors)
    require_memory(size, f"A joint table of {len(vectors)} columns", "Take marginal() of fewer columns first.")
    return np.asarray(math.prod(mesh(vectors)))
