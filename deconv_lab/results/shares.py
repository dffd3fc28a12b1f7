"""The part of a fit that makes it a probability distribution, under SciPy's names."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from deconv_lab._types import Array, Seed
from deconv_lab.distributions.gridded import Distribution, as_points
from deconv_lab.distributions.product import Product
from deconv_lab.measurement.laws.base import generator


class Shares(ABC):
    """Points have shape (m,) for one column, else (m, d). They may lie anywhere; NaN gives NaN."""

    @property
    @abstractmethod
    def distribution(self) -> Distribution | Product: ...

    @property
    @abstractmethod
    def dimension(self) -> int: ...

    @abstractmethod
    def _points(self, x: Any) -> Any:
        """Points as plain numbers, in the order and the units of the columns."""

    def cdf(self, x: ArrayLike) -> Any:
        """The share at or below x, in every column at once.

        Parameters
        ----------
        x : points, of shape (m,) for one column, else (m, d)

        Examples
        --------
        >>> import deconv_lab as dl
        >>> fit = dl.deconvolve(dl.datasets.nhanes().filter(like="systolic"), "replicates")
        >>> print(f"{fit.cdf(130):.1f}")
        0.7
        """
        return self.distribution.cdf(self._points(x))

    def pdf(self, x: ArrayLike) -> Any:
        """The derivative of `cdf`. For a smooth picture of it, use `refit(target="density")` or another method.

        Parameters
        ----------
        x : points, of shape (m,) for one column, else (m, d)

        Examples
        --------
        >>> import deconv_lab as dl
        >>> fit = dl.deconvolve(dl.datasets.nhanes().filter(like="systolic"), "replicates")
        >>> print(f"{fit.pdf(120):.2f}")
        0.02
        """
        return self.distribution.pdf(self._points(x))

    def sf(self, x: ArrayLike) -> Any:
        """The share above x, in every column at once.

        Parameters
        ----------
        x : points, of shape (m,) for one column, else (m, d)

        Examples
        --------
        >>> import deconv_lab as dl
        >>> fit = dl.deconvolve(dl.datasets.nhanes().filter(like="systolic"), "replicates")
        >>> print(f"{fit.sf(130):.1f}")
        0.3
        """
        return 1 - self.cdf(x) if self.dimension == 1 else self.prob(x, None)

    def ppf(self, q: ArrayLike) -> Any:
        """The value that a share q lies below. For one column.

        Parameters
        ----------
        q : number or array, from 0 to 1

        Examples
        --------
        >>> import deconv_lab as dl
        >>> fit = dl.deconvolve(dl.datasets.nhanes().filter(like="systolic"), "replicates")
        >>> fit.ppf([0.1, 0.9]).round(-1)
        array([100., 150.])
        """
        return self.distribution.ppf(q)

    def isf(self, q: ArrayLike) -> Any:
        """The value that a share q lies above. For one column.

        Parameters
        ----------
        q : number or array, from 0 to 1

        Examples
        --------
        >>> import deconv_lab as dl
        >>> fit = dl.deconvolve(dl.datasets.nhanes().filter(like="systolic"), "replicates")
        >>> print(fit.isf(0.1).round(-1))
        150.0
        """
        return self.ppf(1 - np.asarray(q, dtype=float))

    def prob(self, lower: Any = None, upper: Any = None) -> Any:
        """The share between two values, or in the box between two corners. None is an open end.

        Parameters
        ----------
        lower, upper : numbers, or corners with one for each column

        Examples
        --------
        >>> import deconv_lab as dl
        >>> fit = dl.deconvolve(dl.datasets.nhanes().filter(like="systolic"), "replicates")
        >>> print(f"{fit.prob(120, 140):.1f}")
        0.3
        """
        low, high, shape = self._corners(lower, upper)
        return self.distribution.prob(low, high).reshape(shape)[()]

    def rvs(self, size: int | tuple[int, ...] = 1, rng: Seed = None, *, random_state: Seed = None) -> Array:
        """Random draws. `random_state` is SciPy's name for `rng`.

        Parameters
        ----------
        size : whole number, or a shape
        rng, random_state : seed

        Examples
        --------
        >>> import deconv_lab as dl
        >>> fit = dl.deconvolve(dl.datasets.nhanes().filter(like="systolic"), "replicates")
        >>> fit.rvs(1000, rng=0).shape
        (1000,)
        """
        return self.distribution.rvs(size, generator(rng, random_state))

    def mean(self) -> Any:
        """The mean of the true values: a number, or one for each column."""
        return self._each(self.distribution.mean())

    def median(self) -> Any:
        """The median of the true values: a number, or one for each column."""
        return self._each(np.array([self.distribution.marginal([j]).ppf(0.5) for j in range(self.dimension)]))

    def var(self) -> Any:
        """The variance of the true values: a number, or one for each column."""
        return self._each(np.array([self.distribution.marginal([j]).cov().item() for j in range(self.dimension)]))

    def std(self) -> Any:
        """The standard deviation of the true values: a number, or one for each column."""
        return self.var() ** 0.5

    def cov(self) -> Array:
        """The (d, d) covariance."""
        return self.distribution.cov()

    def _each(self, values: Array) -> Any:
        return float(values[0]) if self.dimension == 1 else values

    def _corners(self, lower: Any, upper: Any) -> tuple[Array, Array, tuple[int, ...]]:
        ends = []
        for corner, open_end in ((lower, -np.inf), (upper, np.inf)):
            values = np.asarray(self._points(corner))
            if values.dtype == object:
                values = np.where(np.equal(values, None), open_end, values)  # type: ignore[call-overload]
            ends.append(np.full(self.dimension, values) if self.dimension > 1 and not values.ndim else values)
        (low, shape), (high, _) = (as_points(end, self.dimension) for end in np.broadcast_arrays(*ends))
        return low, high, shape
