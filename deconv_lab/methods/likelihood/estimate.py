"""The likelihood estimate: families for X, fitted through the measurement model and averaged by their evidence."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from deconv_lab._types import Array
from deconv_lab.distributions.gridded import Distribution, LinearBSplines
from deconv_lab.limits import require_memory
from deconv_lab.methods.base import Estimate, Settings, Traits
from deconv_lab.methods.likelihood import dependence
from deconv_lab.methods.likelihood.fitting import Problem
from deconv_lab.numerics.grid import difference
from deconv_lab.numerics.knots import midpoints


@dataclass(frozen=True, eq=False, kw_only=True)
class LikelihoodEstimate(Estimate):
    """An average of penalised-likelihood fits, each weighted by its marginal likelihood.

    `log_evidence` is that of the spline at each of `smoothings`, the weights of its roughness penalty, and `smoothing`
    is the best of them.
    """

    method: ClassVar[str] = "likelihood"
    takes: ClassVar[frozenset[str]] = frozenset({"grid", "point_mass"})
    max_dimension: ClassVar[int] = 2
    traits: ClassVar[Traits] = Traits(cross_checked=True)

    problem: Problem

    @classmethod
    def of(cls, problem: Problem, settings: Settings) -> "LikelihoodEstimate":
        edges, masses, place = problem.grid.edges, problem.average.masses, problem.grid.place
        if settings.grid is not None:
            edges, masses = _regridded(edges, masses, settings.grid)
        distribution = as_distribution(edges, masses, place)
        return cls(settings=settings, distribution=distribution, notes=tuple(_notes(problem)), problem=problem)

    @property
    def smoothings(self) -> Array:
        return np.array(list(self.problem.kinds[0].modes))

    @property
    def log_evidence(self) -> Array:
        return np.array([mode.log_evidence for mode in self.problem.kinds[0].modes.values()])

    @property
    def smoothing(self) -> float:
        return self.problem.kinds[0].smoothing


def as_distribution(edges: Sequence[Array], masses: Array, place: float | None) -> Distribution:
    """As `on_knots`, but a point mass of 0 gets no knots."""
    if place is not None and not masses[-1]:
        masses, place = masses[:-1], None
    return Distribution(*on_knots(edges, masses, place))


def on_knots(edges: Sequence[Array], masses: Array, place: float | None) -> tuple[tuple[Array, ...], Array]:
    """Masses in cells as a density that is linear between the cells' centres. Leading dimensions are a batch.

    With a `place`, the last mass is a point mass there.
    """
    if place is not None:
        (knots,), spread = on_knots(edges, masses[..., :-1] + 1e-300, None)
        basis, at = LinearBSplines(knots), int(np.searchsorted(knots, place))
        density = (spread @ basis.densities(np.array([place])).T).repeat(3, axis=-1)
        knots = np.r_[knots[:at], [place] * 3, knots[at:]]
        spread = np.concatenate(
            [(spread * basis.heights)[..., :at], density, (spread * basis.heights)[..., at:]], axis=-1
        )
        spread *= LinearBSplines(knots).areas * (1 - masses[..., -1:])
        spread[..., at + 1] = masses[..., -1]
        return (knots,), spread
    d = len(edges)
    axes = tuple(np.r_[axis[0], midpoints(axis), axis[-1]] for axis in edges)
    masses = masses.reshape(*masses.shape[:-1], *(len(axis) - 1 for axis in edges))
    for j, (axis, nodes) in enumerate(zip(edges, axes)):
        masses = np.moveaxis(_sharpened(np.moveaxis(masses, j - d, -1), np.diff(axis)), -1, j - d)
        cell = np.clip(np.arange(len(nodes)) - 1, 0, len(axis) - 2)
        factor = LinearBSplines(nodes).areas / np.diff(axis)[cell]
        masses = masses.take(cell, axis=j - d) * factor.reshape((-1,) + (1,) * (d - 1 - j))
    return axes, masses / masses.sum(axis=tuple(range(-d, 0)), keepdims=True)


def _sharpened(masses: Array, widths: Array) -> Array:
    """Move mass up the density's slope, by just enough to undo the variance that a tent has beyond its cell's.

    Where the cells widen, tents also lean to the wide side, and that is undone too.
    """
    flow = np.diff(masses / widths) * (np.minimum(widths[1:], widths[:-1]) / 24)
    flow, result = np.clip(flow, masses[..., 1:] / -3, masses[..., :-1] / 3), masses.copy()
    result += np.clip(np.gradient(widths) * np.gradient(masses / widths, axis=-1) / 4, masses / -4, masses / 4)
    result[..., 1:] += flow
    result[..., :-1] -= flow
    return result


def _regridded(edges: Sequence[Array], masses: Array, grid: Sequence[int]) -> tuple[tuple[Array, ...], Array]:
    """Cells that give `grid` knots, graded as the fit's own are, and their masses. A point mass stays last."""
    size = 32 * math.prod(grid) + 16_000 * max(grid)
    require_memory(size, f"A grid of {' × '.join(map(str, grid))} nodes", "Ask for a smaller grid.")
    new = tuple(np.interp(np.linspace(0, len(x) - 1, size - 1), np.arange(len(x)), x) for x, size in zip(edges, grid))
    spread, atom = np.split(masses, [math.prod(len(x) - 1 for x in edges)])
    shares = difference(Distribution(*on_knots(edges, spread, None)).cdf_grid([x[1:] for x in new]))
    return new, np.r_[np.maximum(shares, 0).ravel() * spread.sum(), atom]


def _notes(problem: Problem) -> Iterator[str]:
    yield from problem.model.notes
    if problem.grid.place is not None and problem.average.masses[-1]:
        yield "A peak narrower than the noise could look like the point mass; point_mass=False rules the mass out."
    if problem.joint is not None and problem.plainly_dependent:
        slope = dependence.strength(problem.data, problem.joint)[1]
        how = "grow with" if slope > 0.2 else "fall with" if slope < -0.2 else "depend on"
        yield f"Errors {how} the true value, which was allowed for."
