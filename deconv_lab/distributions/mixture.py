"""A mixture of normal laws, perhaps on a transformed scale for each column. It serves many columns, as no grid can."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import factorial, logsumexp, ndtr, ndtri, softmax

from deconv_lab._types import Array, Seed
from deconv_lab.distributions.gridded import as_points
from deconv_lab.limits import require_memory
from deconv_lab.numerics.grid import accumulate
from deconv_lab.numerics.normal import box_probability, correlations, mixture_quantile, sobol

_KNOTS = (600, 100, 30, 16)  # On each axis of a table of the distribution, by dimension.
_PAIRS = 2**18  # Of a point and a component, evaluated at a time.


class Transform(Protocol):
    """An increasing map from a column's values to the scale on which the components are normal."""

    def forward(self, x: Array, /) -> Array:
        """−inf below the column's range."""

    def inverse(self, z: Array, /) -> Array: ...


@dataclass(frozen=True, eq=False)
class Warp:
    """A transform that is linear between its knots, and goes on beyond them to the ends of the column's range.

    Where the x repeat, there is a point mass.
    """

    z: Array
    x: Array
    low: float
    high: float

    @cached_property
    def _slope(self) -> float:
        return float((self.x[-1] - self.x[0]) / (self.z[-1] - self.z[0]))

    def forward(self, x: Array) -> Array:
        z = np.interp(x, self.x, self.z) + (x - x.clip(self.x[0], self.x[-1])) / self._slope
        return np.where(x < self.low, -np.inf, np.where(x >= self.high, np.inf, z))

    def inverse(self, z: Array) -> Array:
        x = np.interp(z, self.z, self.x) + (z - np.clip(z, self.z[0], self.z[-1])) * self._slope
        return np.clip(x, self.low, self.high)


@dataclass(frozen=True, eq=False)
class Mixture:
    """The law of X, where the transformed columns follow Σ weights[k] N(means[k], covariances[k]).

    It has the methods of `Distribution`. Points have shape (m,) in one dimension, else (m, d). With a
    leading axis on its arrays it stands for several mixtures, which `prob` and `ppf` serve at once.
    """

    weights: Array  # (k,)
    means: Array  # (k, d)
    covariances: Array  # (k, d, d)
    transforms: tuple[Transform | None, ...] = ()  # Empty, or one for each column.
    grid: tuple[int, ...] = ()  # Likewise: the number of `knots`, if the user chose it.

    @property
    def dimension(self) -> int:
        return self.means.shape[-1]

    @property
    def point_mass(self) -> float:
        """The share of one column that lies exactly at 0, where a warp puts any there."""
        warped = any(isinstance(each, Warp) and np.count_nonzero(each.x == 0) > 2 for each in self.transforms)
        return float(self.cdf(0) - self.cdf(-1e-300)) if warped else 0.0

    def with_transforms(self, transforms: Mapping[int, Transform]) -> "Mixture":
        """In the place of those columns' own."""
        own = self.transforms or (None,) * self.dimension
        return replace(self, transforms=tuple(transforms.get(j, each) for j, each in enumerate(own)))

    @cached_property
    def knots(self) -> tuple[Array, ...]:
        """Points in each column at which to tabulate the distribution: quantiles, evenly spaced in normal scores."""
        counts = self.grid or (_KNOTS[min(self.dimension, len(_KNOTS)) - 1],) * self.dimension
        reach = 6 if self.dimension == 1 else 4
        levels = [ndtr(np.linspace(-reach, reach, count)) for count in counts]
        return tuple(np.unique(self.marginal([j]).ppf(q)) for j, q in enumerate(levels))

    @cached_property
    def _sds(self) -> Array:
        return np.sqrt(np.diagonal(self.covariances, axis1=-2, axis2=-1))

    @cached_property
    def _correlations(self) -> Array:
        return correlations(self.covariances)

    def forward(self, x: Array) -> Array:
        """Points, with the columns along the last axis, on the scale of the components."""
        return self._each_column("forward", x)

    def inverse(self, z: Array) -> Array:
        """Points on the scale of the components, as values of X."""
        return self._each_column("inverse", z)

    def _each_column(self, direction: str, points: Array) -> Array:
        mapped = np.array(points, dtype=float)
        for j, transform in enumerate(self.transforms):
            if transform is not None:
                mapped[..., j] = getattr(transform, direction)(mapped[..., j])
        return mapped

    def cdf(self, x: ArrayLike) -> Any:
        """P(X ≤ x), in every coordinate at once."""
        points, shape = as_points(x, self.dimension)
        return self.prob(np.full_like(points, -np.inf), points).reshape(shape)[()]

    def prob(self, lower: Array, upper: Array, points: int = 1024) -> Array:
        """The mass of each box between (m, d) corners, which may be infinite. An empty box has none.

        Several mixtures may each have their own corners, along a leading axis.
        """
        lower, upper = self.forward(lower), self.forward(np.maximum(lower, upper))
        own = np.flatnonzero(~np.all((lower == -np.inf) & (upper == np.inf), axis=tuple(range(lower.ndim - 1))))
        means, sds = self.means[..., None, own], self._sds[..., None, own]
        among, parts = self._correlations[..., own, :][..., own], []
        runs = 1 + lower.shape[-2] * self.weights.size // _PAIRS
        for corners in zip(*(np.array_split(each[..., None, :, own], runs, axis=-2) for each in (lower, upper))):
            low, high = ((corner - means) / sds for corner in corners)
            parts.append(np.sum(self.weights[..., None] * box_probability(low, high, among, points), axis=-2))
        return np.clip(np.concatenate(parts, axis=-1), 0, 1)

    def pdf(self, x: ArrayLike) -> Any:
        """The density: the derivative of `cdf`."""
        return np.exp(self.logpdf(x))

    def logpdf(self, x: ArrayLike) -> Any:
        points, shape = as_points(x, self.dimension)
        z = self.forward(points)
        outside = np.isinf(z).any(axis=1)
        z[outside] = self.means[0]
        density = logsumexp(self._log_terms(z), axis=0)
        if any(self.transforms):
            step = 1e-5 * self._sds.min(axis=0)
            slopes = (self.inverse(z + step) - self.inverse(z - step)) / (2 * step)
            density -= np.log(np.where(slopes > 0, slopes, np.inf)).sum(axis=1)
        return np.where(outside, -np.inf, density).reshape(shape)[()]

    def _log_terms(self, z: Array) -> Array:
        """The (k, m) logarithms of each component's weight times its density, at transformed points."""
        terms = []
        for weight, mean, sd, root in zip(self.weights, self.means, self._sds, np.linalg.cholesky(self._correlations)):
            white = (z - mean) / sd @ np.linalg.inv(root).T
            volume = np.log(np.sqrt(2 * np.pi) * sd * root.diagonal()).sum()
            terms.append(np.log(weight) - volume - np.einsum("mj,mj->m", white, white) / 2)
        return np.array(terms)

    def cdf_grid(self, axes: Sequence[Array], points: int = 2**16) -> Array:
        """`cdf` on the product of one vector of points for each column.

        Beyond two columns, so many quasi-random `points` of each component are counted.
        """
        mesh, shape = _mesh(axes), [len(axis) for axis in axes]
        if self.dimension <= 2:
            return self.cdf(mesh).reshape(shape)
        ends = [self.marginal([j]).forward(np.sort(axis)[:, None])[:, 0] for j, axis in enumerate(axes)]
        normal, cells = _normal_points(self.dimension, points), np.add(shape, 1)
        masses = np.zeros(cells.prod())
        for weight, mean, root in zip(self.weights, self.means, np.linalg.cholesky(self.covariances)):
            places = tuple(map(np.searchsorted, ends, mean[:, None] + root @ normal))
            masses += weight / points * np.bincount(np.ravel_multi_index(places, cells), minlength=len(masses))
        return accumulate(masses.reshape(cells))[np.ix_(*(np.argsort(np.argsort(axis)) for axis in axes))]

    def pdf_grid(self, axes: Sequence[Array]) -> Array:
        """`pdf` on the product of one vector of points for each column."""
        return self.pdf(_mesh(axes)).reshape([len(axis) for axis in axes])

    def ppf(self, q: ArrayLike) -> Any:
        """The inverse of `cdf`, in one dimension. Levels outside [0, 1] give NaN."""
        if self.dimension > 1:
            raise ValueError("ppf needs one column: take marginal(column) first.")
        levels, batch = np.asarray(q, dtype=float).ravel(), self.weights.shape[:-1]
        inside = (levels > 0) & (levels < 1)
        z = np.select([levels == 0, levels == 1], [-np.inf, np.inf], np.nan) + np.zeros((*batch, 1))
        parts = (np.moveaxis(each, -2, 0) for each in (self.weights[..., None], self.means, self._sds))
        z[..., inside] = mixture_quantile(levels[inside], *parts)
        return self.inverse(z[..., None]).reshape((*batch, *np.shape(q)))[()]

    def rvs(self, size: int | tuple[int, ...] = 1, rng: Seed = None) -> Array:
        """Random draws: shape `size` in one dimension, else with a last axis for the columns."""
        generator = np.random.default_rng(rng)
        labels = generator.choice(len(self.weights), int(np.prod(size)), p=self.weights)
        z = generator.standard_normal((len(labels), self.dimension))
        for k, root in enumerate(np.linalg.cholesky(self._correlations)):
            z[labels == k] = self.means[k] + z[labels == k] @ root.T * self._sds[k]
        draws = self.inverse(z)
        return draws.reshape(size) if self.dimension == 1 else draws.reshape(*np.atleast_1d(size), self.dimension)

    def marginal(self, columns: Sequence[int]) -> "Mixture":
        """The distribution of the chosen columns, in the order given."""
        kept = list(columns)
        own = (tuple(each[j] for j in kept) if each else () for each in (self.transforms, self.grid))
        return Mixture(self.weights, self.means[..., kept], self.covariances[..., kept, :][..., kept], *own)  # type: ignore[arg-type]

    def given(self, values: Mapping[int, float]) -> "Mixture":
        """The distribution of the other columns, where those named by position take these values."""
        known, rest = list(values), [j for j in range(self.dimension) if j not in values]
        fixed, free = self.marginal(known), self.marginal(rest)
        z = fixed.forward(np.array([[values[j] for j in known]]))
        if not np.isfinite(z).all():
            raise ValueError("The given values lie on the edge of their columns' support: give values within it.")
        weights = softmax(fixed._log_terms(z)[:, 0])
        between = self.covariances[:, known][:, :, rest]
        slopes = np.linalg.solve(fixed.covariances, between)
        means = free.means + np.einsum("kj,kjr->kr", z - fixed.means, slopes)
        covariances = free.covariances - between.mT @ slopes
        return replace(free, weights=np.maximum(weights, 1e-300), means=means, covariances=covariances)

    def affine(self, shift: Array, matrix: Array) -> "Mixture":
        """The mixture after z → shift + matrix @ z, on the scale of the components."""
        return replace(self, means=shift + self.means @ matrix.T, covariances=matrix @ self.covariances @ matrix.T)

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        """Each component's mean and covariance, as values of X."""
        if not any(self.transforms):
            return self.means, self.covariances
        nodes, weights, rule = _even_rule()
        values = self.inverse(self.means + nodes[:, None, None] * self._sds)
        coefficients = np.tensordot(rule, values, (0, 0))
        # Mehler's formula: Hermite polynomials of order n in two normal variables have covariance ρⁿ.
        powers = self._correlations ** np.arange(1, len(coefficients))[:, None, None, None]
        covariances = np.einsum("nki,nkj,nkij->kij", coefficients[1:], coefficients[1:], powers)
        np.einsum("kjj->kj", covariances)[:] = np.tensordot(weights, (values - coefficients[0]) ** 2, 1)
        return coefficients[0], covariances

    def mean(self) -> Array:
        return self.weights @ self._moments[0]

    def cov(self) -> Array:
        means, covariances = self._moments
        centred = means - self.mean()
        return np.tensordot(self.weights, covariances, 1) + centred.T * self.weights @ centred

    def var(self) -> Array:
        return np.diag(self.cov())

    def std(self) -> Array:
        return np.sqrt(self.var())


@cache
def _even_rule() -> tuple[Array, Array, Array]:
    """Nodes and weights for a standard normal, and the matrix that gives coefficients on its Hermite polynomials.

    The nodes are close and even, since a warp may jump to a lone far value, which Gauss's nodes would miss.
    """
    nodes, orders = np.linspace(-9, 9, 451), np.arange(32)
    weights = softmax(-(nodes**2) / 2)
    polynomials = np.polynomial.hermite_e.hermevander(nodes, orders[-1]) / np.sqrt(factorial(orders))
    return nodes, weights, polynomials * weights[:, None]


@cache
def _normal_points(dimension: int, count: int) -> Array:
    return ndtri(sobol(dimension, count))


def _mesh(axes: Sequence[Array]) -> Array:
    size = 64.0 * len(axes) * np.prod([float(len(axis)) for axis in axes])
    require_memory(size, f"A joint table of {len(axes)} columns", "Take marginal() of fewer columns first.")
    return np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
