"""The penalised-likelihood estimate: smooth log densities, fitted through the noise and averaged by their evidence."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from deconv_lab._types import Array
from deconv_lab.distributions.gridded import Distribution, LinearBSplines
from deconv_lab.limits import require_memory
from deconv_lab.methods.base import Draws, Estimate, Settings
from deconv_lab.methods.binned.sample import BinnedData
from deconv_lab.methods.likelihood import posterior
from deconv_lab.methods.likelihood.pilot import Pilot, midpoints
from deconv_lab.methods.likelihood.readings import blur_of, fluctuations
from deconv_lab.methods.likelihood.strata import Stratum, fit_strata
from deconv_lab.numerics.grid import difference
from deconv_lab.numerics.threads import single_threaded

_REDRAWS = {1: 40, 2: 16}  # Copies of a learned noise law behind the draws.
_WIDENING = 1.1  # Of the draws, for what the normal approximation and the choice of model leave out.
_UNSEEN = 2.0  # The sd, in rows, of the mass at each far corner.
_SPIKE = (
    "Many true values seem to lie closer together than this noise lets the data resolve, so the peak's width is not "
    "known. Unless you expect a spike, the noise may be overstated, or may grow with the value and need a transform."
)
_SLICES = 64  # Quantiles that stand for one row's posterior.


@dataclass(frozen=True, eq=False, kw_only=True)
class LikelihoodEstimate(Estimate):
    """An average of penalised-likelihood fits, each weighted by its marginal likelihood.

    `log_evidence` is that of the spline at each of `smoothings`, the weights of its roughness penalty, and `smoothing`
    is the best of them. Where layers are fitted apart, the three describe the fit that holds the most rows.
    """

    method: ClassVar[str] = "likelihood"
    takes: ClassVar[frozenset[str]] = frozenset({"grid"})
    max_dimension: ClassVar[int] = 2

    smoothings: Array
    log_evidence: Array
    smoothing: float
    edges: tuple[Array, ...]  # Of the cells of X.
    strata: tuple[Stratum, ...]

    @classmethod
    @single_threaded()
    def fit(cls, sample: BinnedData, settings: Settings, previous: Estimate | None = None) -> "LikelihoodEstimate":
        if settings.grid is not None:
            if min(settings.grid) < 3:
                raise ValueError(f'method="likelihood" needs a grid of 3 nodes or more; got {min(settings.grid)}.')
            size = 32 * math.prod(settings.grid) + 16_000 * max(settings.grid)
            require_memory(size, f"A grid of {' × '.join(map(str, settings.grid))} nodes", "Ask for a smaller grid.")
        pilots = [Pilot.of(sample, j) for j in range(sample.dimension)]
        if isinstance(previous, cls) and previous.sample is sample:
            edges, fitted = previous.edges, previous.strata
        else:
            edges, fitted = fit_strata(sample, pilots)
        distribution = Distribution(*_on_knots(edges, _mixed(fitted)))
        if settings.grid is not None:
            distribution = _regridded(distribution, edges, settings.grid)
        largest = fitted[0].average
        return cls(
            sample=sample,
            settings=settings,
            distribution=distribution,
            notes=_notes(pilots, fitted),
            smoothings=largest.smoothings,
            log_evidence=largest.log_evidence,
            smoothing=float(largest.smoothings[np.argmax(largest.log_evidence)]),
            edges=edges,
            strata=fitted,
        )

    @single_threaded()
    def draws(self, count: int, rng: np.random.Generator) -> Draws:
        pools = [pool for stratum in self.strata for pool in stratum.pools]
        errors = fluctuations(self.sample, pools, count, rng)
        if self.sample.learned:
            # Noise that would raise a cell's expected count moves the fit as a fall in its count would.
            shifts = np.array(
                [
                    self._expected(self.sample.redrawn(int(seed)))
                    for seed in rng.integers(2**31, size=_REDRAWS[self.sample.dimension])
                ]
            )
            shifts -= shifts.mean(axis=0)
            errors -= rng.standard_normal((count, len(shifts))) @ shifts / math.sqrt(len(shifts) - 1)
        ends = np.cumsum([sum(len(pool.kept) + 1 for pool in stratum.pools) for stratum in self.strata])
        masses = sum(
            stratum.share * stratum.softened(stratum.average.draws(self.sample.n * own, rng))
            + own.sum(axis=1, keepdims=True) * stratum.masses
            for stratum, own in zip(self.strata, np.split(errors, ends[:-1], axis=1))
        )
        centre = np.sum([stratum.share * stratum.softened(stratum.average.centre) for stratum in self.strata], axis=0)
        # A first-order refit cannot put mass where the fit has none, so each far corner gains or loses a few rows.
        cells = np.arange(centre.size).reshape([len(edges) - 1 for edges in self.edges])
        corners = cells[np.ix_(*[[0, -1]] * cells.ndim)].ravel()
        unseen = rng.standard_normal((count, len(corners))) * (_UNSEEN / self.sample.n)
        masses = centre + _WIDENING * (masses - centre) - unseen.sum(axis=1, keepdims=True) * centre
        masses[:, corners] += unseen
        return Draws(*_on_knots(self.edges, centre), _on_knots(self.edges, masses)[1])

    def _expected(self, sample: BinnedData) -> Array:
        """Each cell's share of the readings, if X is as fitted and the noise is that of `sample`."""
        return np.concatenate(
            [pool.expected(sample, self.edges, stratum.masses) for stratum in self.strata for pool in stratum.pools]
        )

    def posterior(self, values: Array, layers: Array, level: float) -> tuple[Array, Array]:
        sample = self.sample
        levels = np.r_[(np.arange(_SLICES) + 0.5) / _SLICES, (1 - level) / 2, (1 + level) / 2]
        boxes = [[step] if rounded else [] for step, rounded in zip(sample.steps, sample.rounded)]
        # One prior for all rows: a stratum's own would count twice a bar that was worked out from the reading.
        prior = _mixed(self.strata).reshape([len(edges) - 1 for edges in self.edges])
        result = np.empty((*values.shape, len(levels)))
        for k in np.unique(layers):
            rows = np.flatnonzero(layers == k)
            result[rows] = posterior.quantiles(self.edges, prior, blur_of(sample, [k], boxes), values[rows], levels)
        return result[..., :_SLICES], result[..., _SLICES:]


def _mixed(fitted: Sequence[Stratum]) -> Array:
    return np.asarray(sum(stratum.share * stratum.masses for stratum in fitted))


def _on_knots(edges: Sequence[Array], masses: Array) -> tuple[tuple[Array, ...], Array]:
    """Flat masses in cells as a density that is linear between the cells' centres. Leading dimensions are a batch."""
    d = len(edges)
    knots = tuple(np.r_[axis[0], midpoints(axis), axis[-1]] for axis in edges)
    masses = masses.reshape(*masses.shape[:-1], *(len(axis) - 1 for axis in edges))
    for j, (axis, nodes) in enumerate(zip(edges, knots)):
        cell = np.clip(np.arange(len(nodes)) - 1, 0, len(axis) - 2)
        factor = 1 / (np.diff(axis)[cell] * LinearBSplines(nodes).heights)
        masses = masses.take(cell, axis=j - d) * factor.reshape((-1,) + (1,) * (d - 1 - j))
    return knots, masses / masses.sum(axis=tuple(range(-d, 0)), keepdims=True)


def _regridded(distribution: Distribution, edges: Sequence[Array], grid: Sequence[int]) -> Distribution:
    """The distribution on `grid` knots, graded as the cells are."""
    new = [np.interp(np.linspace(0, len(x) - 1, size - 1), np.arange(len(x)), x) for x, size in zip(edges, grid)]
    masses = difference(distribution.cdf_grid([x[1:] for x in new]))
    return Distribution(*_on_knots(new, np.maximum(masses, 0).ravel()))


def _notes(pilots: Sequence[Pilot], fitted: Sequence[Stratum]) -> tuple[str, ...]:
    flat = [name for name, pilot in zip(("first", "second"), pilots) if not pilot.spread]
    if not flat:
        spiked = sum(stratum.share for stratum in fitted if stratum.spiked) > 0.1
        return (_SPIKE,) if spiked else ()
    where = f" in the {flat[0]} column" if len(flat) < len(pilots) else ""
    return (
        f"The data show no spread beyond the noise{where}: the true values may all be the same. "
        "Trust the fit's centre, but not its width or shape.",
    )
