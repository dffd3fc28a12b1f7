"""One run of an estimator, brought back to the user's units. A joint fit has one; an independent fit, one a column."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from deconv_lab._types import Array
from deconv_lab.data.cleaning import RowCounts
from deconv_lab.data.progress import elapsed
from deconv_lab.distributions import tails
from deconv_lab.distributions.draws import Draws
from deconv_lab.distributions.gridded import Distribution
from deconv_lab.distributions.outliers import Outliers
from deconv_lab.measurement.standardisation import Standardisation
from deconv_lab.methods import estimator
from deconv_lab.methods.base import BinnedEstimate, Estimate, Settings
from deconv_lab.methods.kernel.estimate import KernelEstimate
from deconv_lab.methods.likelihood import draws as refits
from deconv_lab.methods.likelihood import fitting
from deconv_lab.methods.likelihood.estimate import LikelihoodEstimate, on_knots
from deconv_lab.methods.likelihood.fitting import Problem
from deconv_lab.numerics.threads import single_threaded
from deconv_lab.options import Options
from deconv_lab.results.sample import Sample

Support = tuple[tuple[float, float], ...]
_DRAWS = (400, 300, 120, 100)  # By dimension.


@dataclass(frozen=True, eq=False)
class ComponentFit:
    sample: Sample
    row_counts: RowCounts  # Of the rows that this method could use.
    frame: Standardisation
    outliers: Outliers  # In standard units, within the support.
    estimate: Estimate
    support: Support  # In the user's units.
    noise_factor: float
    place: float | None = None  # Of a possible point mass, in the user's units.

    @classmethod
    def fit(cls, sample: Sample, options: Options, columns: slice, previous: "ComponentFit | None") -> "ComponentFit":
        """`previous` is an earlier fit of the same rows, which may save work."""
        support, settings, factor = options.support[columns], options.settings, options.noise_factor
        settings = replace(
            settings, kernel=settings.kernel and settings.kernel[columns], grid=settings.grid and settings.grid[columns]
        )
        if options.method == "likelihood":
            return cls._by_likelihood(sample, support, factor, settings)
        reduction, kind = sample.reduction.with_noise_scaled(factor), estimator(options.method)
        binned, frame = reduction.sample, reduction.frame
        if settings.bandwidth is not None:
            settings = replace(settings, bandwidth=settings.bandwidth[columns] / frame.scale)
        readings = [(axis.nodes, binned.histogram(j)) for j, axis in enumerate(binned.axes)]
        bounds, earlier = standard_support(sample.names, frame, support, readings, binned.n), None
        assert issubclass(kind, BinnedEstimate)
        if previous is not None and isinstance(previous.estimate, kind):
            earlier, binned = previous.estimate, previous.estimate.sample
        elif bounds != binned.support:
            binned = replace(binned, support=bounds)
        estimate = kind.fit(binned, settings, earlier)
        return cls(sample, reduction.row_counts, frame, reduction.outliers.within(bounds), estimate, support, factor)

    @classmethod
    @single_threaded()
    def _by_likelihood(cls, sample: Sample, support: Support, factor: float, settings: Settings) -> "ComponentFit":
        key = support, factor, repr(settings.point_mass), settings.grid
        if found := sample.fits.get(key):
            return found
        model = sample.measured_at(factor)
        frame, named = model.frame, settings.point_mass
        readings = [(pilot.points, pilot.weights) for pilot in model.pilots]
        bounds = standard_support(sample.names, frame, support, readings, model.entries.n)
        possible = model.dimension == 1 and named is not False and not (named is None and frame.columns[0].transform)
        possible &= named is not None or model.visible[0, 0] <= frame.to_standard(0, 0) <= model.visible[0, 1]
        place = float(named or 0) if possible else None
        standard = None if place is None else float(frame.to_standard(0, place))
        estimate = LikelihoodEstimate.of(fitting.fit(model, bounds, standard, trust=factor != 1), settings)
        counts, outliers = sample.prepared.row_counts, model.strays.within(bounds)
        found = ComponentFit(sample, counts, frame, outliers, estimate, support, factor, place)
        sample.keep(key, found)
        return found

    @property
    def dimension(self) -> int:
        return len(self.support)

    def likelihood(self, columns: Sequence[int]) -> "tuple[ComponentFit, list[int]]":
        """A likelihood fit under the same assumptions that holds some columns, and their places in it.

        It is that of all columns if this is; else, of a lone column, that column's own.
        """
        if isinstance(self.estimate, LikelihoodEstimate):
            return self, list(columns)
        if len(columns) == 1:
            return self.alone(columns[0]), [0]
        return self._by_likelihood(self.sample, self.support, self.noise_factor, Settings()), list(columns)

    def alone(self, j: int) -> "ComponentFit":
        """The likelihood fit of one column by itself."""
        if self.dimension == 1 and isinstance(self.estimate, LikelihoodEstimate):
            return self
        return self._by_likelihood(self.sample.columns[j], self.support[j : j + 1], self.noise_factor, Settings())

    @property
    def problem(self) -> Problem:
        """Of a likelihood fit."""
        assert isinstance(self.estimate, LikelihoodEstimate)
        return self.estimate.problem

    def to_user(self, j: int, z: Array) -> Array:
        x = self.frame.to_user(j, z)
        if self.place is not None and (standard := self.problem.grid.place) is not None:  # Exactly, for `cdf`'s sake.
            x = np.where(
                z == standard, self.place, np.where(z < standard, np.fmin(x, self.place), np.fmax(x, self.place))
            )
        return np.clip(x, *self.support[j])

    def to_standard(self, points: Array, columns: Sequence[int]) -> Array:
        """(m, d) points in standard units, from points in some columns. The other columns are at +inf."""
        standard = np.full((len(points), self.dimension), np.inf)
        for j, x in zip(columns, points.T):
            standard[:, j] = self.frame.to_standard(j, x)
        return standard

    def whole(self, bulk: Distribution, *, outliers: bool = True) -> Distribution:
        """A distribution of the bulk in standard units, with the outliers, in the user's units."""
        maps = [partial(self.to_user, j) for j in range(bulk.dimension)]
        return (self.outliers.attached(bulk) if outliers else bulk).mapped(maps)

    @cached_property
    def distribution(self) -> Distribution:
        return self.whole(self.estimate.distribution)

    def raw_cdf(self, points: Array, columns: Sequence[int]) -> Array:
        """Of a kernel fit."""
        assert isinstance(self.estimate, KernelEstimate)
        standard, far = self.to_standard(points, columns), self.outliers
        values = (1 - far.share) * self.estimate.raw_cdf(np.nan_to_num(standard, posinf=np.inf, neginf=-np.inf))
        for point, mass in zip(far.points, far.masses):
            values += mass * (point <= standard).all(axis=1)
        return np.where(np.isnan(points).any(axis=1), np.nan, values)

    def draws(self, columns: Sequence[int], seed: int | None) -> Draws:
        """Of some columns, in the user's units. With no `seed` they are kept, so that all outputs agree."""
        joint = len(columns) > 1 and self.dimension > LikelihoodEstimate.max_dimension
        source, places = (self, list(columns)) if joint else self.likelihood(columns)
        draws = (source._kept_draws if seed is None else source._draws(seed)).marginal(places)
        return source._with_tails(draws, places[0]) if len(places) == 1 < source.dimension else draws

    def generators(self, seed: int | None) -> tuple[np.random.Generator, np.random.Generator]:
        """This fit's own random numbers, and those that it shares with all fits of the same survey."""
        own = np.random.SeedSequence(seed or 0, spawn_key=(0, *self.sample.stream))
        return np.random.default_rng(own), np.random.default_rng(seed or 0)

    @cached_property
    def kept_masses(self) -> tuple[Sequence[Array], Array]:
        """Of a likelihood fit: the edges of cells in standard units, and the kept draws' masses in them."""
        return self._masses(None)

    @single_threaded()
    @elapsed("Drawing intervals")
    def _masses(self, seed: int | None) -> tuple[Sequence[Array], Array]:
        return refits.masses(self.problem, _DRAWS[self.dimension - 1], *self.generators(seed))

    @cached_property
    def _kept_draws(self) -> Draws:
        return self._draws(None)

    @elapsed("Drawing intervals")
    def _draws(self, seed: int | None) -> Draws:
        rng, estimate = self.generators(seed)[0].spawn(1)[0], self.estimate
        if isinstance(estimate, LikelihoodEstimate):
            masses = self.kept_masses if seed is None else self._masses(seed)
            bulk = Draws(*on_knots(*masses, estimate.problem.grid.place))
        else:
            assert isinstance(estimate, BinnedEstimate)
            bulk = estimate.draws(_DRAWS[self.dimension - 1], rng)
        return self.whole_draws(bulk, rng)

    @single_threaded()
    def whole_draws(self, bulk: Draws, rng: np.random.Generator) -> Draws:
        """As `whole`, with the doubt about what the data cannot show and what replicates taught."""
        if isinstance(self.estimate, LikelihoodEstimate):
            bulk = self.problem.model.widened(bulk, rng)
        for j, quantity in self.sample.prepared.learned.items():
            usual, *changes = quantity.doubt
            places = self.frame.to_standard(j, usual)
            slopes = np.array(changes) * np.gradient(places) / np.maximum(np.gradient(usual), 1e-300)
            shifts = rng.standard_normal((len(bulk), len(slopes))) @ (slopes * np.isfinite(places))
            bulk = bulk.shifted(j, places, shifts)
        draws = self.outliers.drawn(bulk, rng).mapped([partial(self.to_user, j) for j in range(self.dimension)])
        return self._with_tails(draws, 0) if self.dimension == 1 else draws

    def _with_tails(self, draws: Draws, j: int) -> Draws:
        """Of one column of a likelihood fit."""
        low, high = self.to_user(j, np.clip(self.problem.support[j], -1e9, 1e9))
        return tails.carried_on(draws, self.problem.data.n, (low, high))

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def standard_support(
    names: Sequence[str], frame: Standardisation, support: Support, readings: Sequence[tuple[Array, Array]], n: float
) -> Support:
    """`readings` has each column's increasing values in standard units, and their shares."""
    result = []
    for name, scale, pair, (values, shares) in zip(names, frame.columns, support, readings):
        if np.isinf(pair).all():
            result.append((scale.floor, scale.ceiling))
            continue
        low, high = scale.to_standard(np.array(pair)).tolist()
        low, high = max(low, scale.floor), min(high, scale.ceiling)
        mean, slack = shares @ values, 0.5 + 4 / n**0.5
        if not min(high, values[-1] + slack) - max(low, values[0] - slack) > 1e-6:
            raise ValueError(f"support={pair} leaves out all the readings of {name!r}. It is in the data's own units.")
        if (
            not low - slack < mean < high + slack
        ):  # Noise may carry most readings out of the support, but not their mean.
            typical = float(scale.to_user(np.array(mean)))
            raise ValueError(f"support={pair} cannot be right: the readings of {name!r} centre on {typical:.4g}.")
        result.append((low, high))
    return tuple(result)
