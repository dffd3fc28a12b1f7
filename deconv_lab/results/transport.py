"""The 1-Wasserstein distance between fits."""

from collections.abc import Callable
from typing import Any

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data import tables, units
from deconv_lab.limits import JOINT_COLUMNS
from deconv_lab.numerics.grid import difference
from deconv_lab.results.fit import Fit

_CELLS = (50, 14, 7)  # On each axis of the transport problem, in 2, 3 and 4 dimensions.


def wasserstein(a: Any, b: Any, cost: str = "l1") -> float:
    """The least mean distance, in the ℓ¹ or ℓ² norm, that mass must move to turn one distribution into the other.

    It is exact for one column, where either side may also be a SciPy distribution or a sample, and between independent
    fits under the ℓ¹ cost. Otherwise both fits are put on one grid of about 2,500 cells, and POT solves the transport.

    Parameters
    ----------
    a, b : fits; in one column, also SciPy distributions or samples
    cost : "l1" or "l2"

    Examples
    --------
    >>> round(float(wasserstein([0, 1], [2, 3])), 6)
    2.0
    """
    if cost not in ("l1", "l2"):
        raise ValueError(f"cost must be 'l1' or 'l2'; got {cost!r}.")
    dimension, other = (side.dimension if isinstance(side, Fit) else 1 for side in (a, b))
    if dimension != other:
        raise ValueError(f"The two distributions must have as many columns; got {dimension} and {other}.")
    if isinstance(a, Fit) and isinstance(b, Fit):
        if a.names != b.names and sorted(a.names) == sorted(b.names):
            b = b.marginal(a.names)
        for one, another in zip(a._own_units, b._own_units):
            if one is not None and another is not None and one != another:
                raise ValueError(f"One fit is in {one} and the other in {another}: fit both in the same units.")
    if dimension == 1:
        fit = next((side for side in (a, b) if isinstance(side, Fit)), None)
        unit = fit._own_units[0] if fit else units.unit_of(a) or units.unit_of(b)
        return _between_curves(*_curve(a, unit), *_curve(b, unit))
    if cost == "l1" and a.parts and b.parts:
        return sum(map(wasserstein, a.parts, b.parts))
    if dimension > JOINT_COLUMNS:
        raise ValueError(f'Beyond {JOINT_COLUMNS} columns, only cost="l1" between independent fits can be computed.')
    return _by_transport(a, b, cost)


def _curve(side: Any, unit: Any) -> tuple[Array, Callable[[Array], Array]]:
    """Knots between which a CDF is quadratic, or as good as, and that CDF."""
    if isinstance(side, Fit):
        return side.distribution.knots[0], side.cdf
    if hasattr(side, "cdf"):
        knots = (getattr(side, "ppf", None) or side.icdf)(1 / (1 + np.exp(np.linspace(28, -28, 4001))))
        knots = knots[np.isfinite(knots)]
        if hasattr(side, "icdf") and hasattr(side, "pmf") and side.pmf(knots).any():
            return knots, lambda x: side.cdf(np.floor(x))  # SciPy's discrete variables interpolate between integers.
        return knots, side.cdf
    sample = tables.read(side, "A sample").owned()
    values = np.sort(units.converted(sample.columns[0], sample.units[0], unit, "A sample"))
    if len(sample.columns) > 1 or not len(values) or not np.isfinite(values).all():
        raise ValueError("A sample must be one column of finite numbers.")
    return values, lambda x: np.searchsorted(values, x, side="right") / len(values)


def _between_curves(knots: Array, cdf: Callable[[Array], Array], more: Array, other: Callable[[Array], Array]) -> float:
    """∫|F − G|, with the quadratic on each interval integrated between its roots."""
    knots = np.union1d(knots, more)
    widths = np.diff(knots)
    x = knots[:-1] + widths * np.array([[0.25], [0.5], [0.75]])
    left, c, right = cdf(x) - other(x)
    a, b = 8 * (left - 2 * c + right), 2 * (right - left)  # a u² + b u + c, for u from −½ to ½.
    with np.errstate(all="ignore"):
        half = -(b + np.copysign(np.sqrt(b * b - 4 * a * c), b)) / 2
        roots = np.clip(np.nan_to_num([half / a, c / half], nan=0.5), -0.5, 0.5)
    u = np.sort(np.vstack([roots, np.full_like(roots, 0.5) * [[-1], [1]]]), axis=0)
    return float(np.abs(np.diff(((a / 3 * u + b / 2) * u + c) * u, axis=0)).sum(axis=0) @ widths)


def _by_transport(a: Fit, b: Fit, cost: str) -> float:
    try:
        import ot
    except ImportError:
        raise ImportError("The distance between joint fits needs POT: pip install POT") from None
    cells, fine = _CELLS[a.dimension - 2], 64
    # Cells hold less mass towards the tails, where they would otherwise be wide.
    ends = np.round(cells * fine * (1 - np.cos(np.linspace(0, np.pi, cells + 1)))).astype(int)
    levels = (np.arange(cells * fine) + 0.5) / (cells * fine)
    edges, centres = [], []
    for j in range(a.dimension):
        pooled = np.sort(np.concatenate([side.marginal(j).ppf(levels) for side in (a, b)]))
        edges.append(np.append(pooled[ends[1:-1]], np.inf))
        centres.append(np.add.reduceat(pooled, ends[:-1]) / np.diff(ends))
    points = np.stack(np.meshgrid(*centres, indexing="ij"), axis=-1).reshape(-1, a.dimension)
    excess = difference(a.distribution.cdf_grid(edges) - b.distribution.cdf_grid(edges)).ravel()
    sources, sinks = excess > 1e-13, excess < -1e-13  # Mass that both have in a cell stays there.
    if not (sources.any() and sinks.any()):
        return 0.0
    distances = np.linalg.norm(points[sources, None] - points[sinks], ord=1 if cost == "l1" else 2, axis=2)
    moved, unit = excess[sources].sum(), distances.max()
    supply, demand = excess[sources] / moved, excess[sinks] / excess[sinks].sum()
    return float(moved * unit * ot.emd2(supply, demand, distances / unit, numItermax=10**7))
